/** Inline commands, as people type them into telnet. The text has one character for each byte. */

const ESCAPES: Partial<Record<string, string>> = { n: '\n', r: '\r', t: '\t', b: '\b', a: '\x07' };

/** A word ends with its quoted part, if it has one, and a space has to follow that. */
const WORD = /([^ \n\r\t"']*)(?:(?:"((?:\\.|[^"\\])*)"|'((?:\\'|\\(?!')|[^'\\])*)')(?![^ \t-\r])|(?![^ \n\r\t]))/sy;
const SPACES = /[ \t-\r]*/y;

const unescaped = (text: string) =>
  text.replace(/\\(?:x([\da-fA-F]{2})|(.))/gs, (_, hex: string | undefined, character: string) =>
    hex ? String.fromCharCode(parseInt(hex, 16)) : (ESCAPES[character] ?? character),
  );

/** Splits a line as Redis does. Gives undefined if its quotes are unbalanced. */
export function wordsOf(line: string): Buffer[] | undefined {
  const words: Buffer[] = [];
  for (let at = 0; ; at = WORD.lastIndex) {
    SPACES.lastIndex = at;
    SPACES.test(line);
    if (SPACES.lastIndex === line.length) return words;
    WORD.lastIndex = SPACES.lastIndex;
    const [, bare, double = '', single = ''] = WORD.exec(line) ?? [];
    if (bare === undefined) return undefined;
    words.push(Buffer.from(bare + unescaped(double) + single.replaceAll("\\'", "'"), 'latin1'));
  }
}
