/**
 * The shape of a key is its fixed words and separators, with a mark in place of each id:
 * user:17:email and user:18:email have the shape user:<id>:email.
 */
import { escapeGlob } from '../../format/glob';

/** The marks are control characters. A key's own control characters never become fixed text. */
const ID = '\x01';
/** The rest of a key, whatever it is. */
export const ANY = '\x02';

const MOST_TOKENS = 24;
const LONGEST_WORD = 40;
const LONG_ID = 16;

/** A word that fewer sampled keys have is rare. Among more than this many other words, a rare one is an id. */
const COMMON_KEYS = 30;
const MANY_WORDS = 20;
/** After the first word, a word must also have this share of the keys, or each tenant's name would be a shape. */
const COMMON_SHARE = 0.02;
/** More words than this that have the same word after them are ids, however common, as in t:acme:sess and t:zeta:sess. */
const MANY_TENANTS = 3;

const UUID = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/i;
const WORD_OR_SIGN = new RegExp(String.raw`${UUID.source}|[\p{L}\p{N}]+|.`, 'gisu');

/** These characters always separate the parts of a key. The weak separators also occur inside ids. */
const SEGMENT = /[:/|{}#]|[^:/|{}#]+/g;
const WEAK_SEPARATOR = /^[-_.=+]$/;

const LOCK = /^(?:(?:[Rr]ed)?[Ll]ocks?|LOCKS?|[Mm]utex|MUTEX|semaphore|lease)$|[a-z]Lock$/;

const isWord = (token: string) => /^[\p{L}\p{N}]/u.test(token);

/** Names such as oauth2, v3 and i18n have a digit or two, and start with a letter. */
const isId = (word: string) =>
  word.length > LONGEST_WORD || /^\d(?!fa$)|\d{4}|\d\D+\d+\D+\d/.test(word) || /^[\da-f]{8,}$/i.test(word);

/** A mail address, or random characters such as base64, in which separators mean nothing. */
const isOpaque = (text: string) =>
  /.@.+\./.test(text) ||
  (text.length >= LONG_ID && (text.match(/[a-z][A-Z\d]|\d[a-z]|[A-Z]{2}(?=[a-z])/g)?.length ?? 0) >= text.length / 7);

/** The digits of job17 and sha256 are a word of their own, which the vocabulary takes for an id if it varies. */
function wordTokens(word: string): string[] {
  const numbered = /^[\da-f]{8,}$/i.test(word) ? null : /^([a-z]{1,16})(\d+)$/i.exec(word);
  return numbered ? numbered.slice(1) : [isId(word) ? ID : word];
}

function segmentTokens(segment: string): string[] {
  const words = (text: string) => (text.match(WORD_OR_SIGN) ?? []).flatMap(wordTokens);
  const start = segment.includes('@') ? '' : (/^(?:[a-z]{2,}[-_.=])*/.exec(segment)?.[0] ?? '');
  const end = /[-_.][a-z]{4,}$/.exec(segment.slice(start.length))?.[0] ?? '';
  const middle = segment.slice(start.length, segment.length - end.length);
  if (isOpaque(middle) && !UUID.test(middle)) return [...words(start), ID, ...words(end)];
  return words(segment);
}

/** Appends a token. Ids with a weak separator between them, as in a date or an IP address, are one id. */
function append(tokens: string[], token: string): void {
  if (token === ID && tokens.at(-2) === ID && WEAK_SEPARATOR.test(tokens.at(-1) ?? '')) tokens.pop();
  else if (token !== ID || tokens.at(-1) !== ID) tokens.push(token);
}

/** Ends a shape early. A dropped word such as `lock` is kept, so that no route is advised for the key. */
export function cutShort(kept: readonly string[], dropped: readonly string[]): string[] {
  const [lock] = dropped.flatMap((word) => LOCK.exec(word)?.[0] ?? []);
  return lock === undefined ? [...kept, ANY] : [...kept, ANY, lock, ANY];
}

/** The words, separators and evident ids of a key. */
function tokenize(key: string): string[] {
  const binary = key.search(/[\p{Cc}\ufffd]/u);
  // Random bytes may start with letters, so binary data is taken to start at the separator before them.
  const text = binary < 0 ? key.slice(0, 1024) : (/^.*[:/|_-]/s.exec(key.slice(0, Math.min(binary, 1024)))?.[0] ?? '');
  const tokens: string[] = [];
  for (const segment of text.match(SEGMENT) ?? []) for (const token of segmentTokens(segment)) append(tokens, token);
  if (text === key && tokens.length <= MOST_TOKENS) return tokens;
  const unread = key.slice(text.length).match(/[a-z]+/gi) ?? [];
  return cutShort(tokens.slice(0, MOST_TOKENS), [...tokens.slice(MOST_TOKENS), ...unread]);
}

function groupBy<T>(items: readonly T[], nameOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const name = nameOf(item);
    if (!groups.get(name)?.push(item)) groups.set(name, [item]);
  }
  return groups;
}

/** Learns from a sample of keys which words are fixed and which are ids, as `ada` is in user:ada:email. */
export class Vocabulary {
  /** For each start of a shape after which words are ids, the words that are not. */
  private readonly fixedAfter = new Map<string, Set<string>>();
  private readonly common = new Set<string>();
  /** The common shapes whose last id is long and always as long. Now and then such an id looks like words. */
  private readonly templates: { text: string; length: number; after: string }[] = [];

  constructor(sample: readonly string[]) {
    this.learn('', sample.map(tokenize), 0);
    for (const [text, keys] of groupBy(sample, (key) => this.byWords(key).join(''))) {
      if (keys.length < COMMON_KEYS) continue;
      this.common.add(text);
      const [after = '', before, ...earlier] = text.split(ID).reverse();
      if (before === undefined) continue;
      const startOf = (key: string) =>
        earlier.length > 0 ? key.lastIndexOf(before, key.length - after.length - 2) : 0;
      const [length = 0, ...others] = new Set(keys.map((key) => key.length - startOf(key) - (before + after).length));
      if (length >= LONG_ID && others.length === 0) this.templates.push({ text, length, after });
    }
  }

  /** The shape of a key, in tokens. */
  shapeOf(key: string): string[] {
    const shape = this.byWords(key);
    if (this.common.has(shape.join('')) || shape.some((token) => LOCK.test(token))) return shape;
    for (const { text, length, after } of this.templates) {
      const start = key.length - after.length - length;
      if (start < 0 || !key.endsWith(after) || !/^[\w+=-]+$/.test(key.slice(start, start + length))) continue;
      const withEvidentId = this.byWords(`${key.slice(0, start)}0${after}`);
      if (withEvidentId.join('') === text) return withEvidentId;
    }
    return shape;
  }

  private byWords(key: string): string[] {
    const shape: string[] = [];
    let path = '';
    for (const word of tokenize(key)) {
      const token = this.read(path, word);
      path += token;
      append(shape, token);
    }
    return shape;
  }

  private read(path: string, token: string): string {
    return this.fixedAfter.get(path)?.has(token) === false && isWord(token) && !LOCK.test(token) ? ID : token;
  }

  private learn(path: string, keys: string[][], at: number): void {
    const longer = keys.filter((tokens) => at < tokens.length);
    const words = [...groupBy(longer, (tokens) => tokens[at] ?? '')].filter(([token]) => isWord(token));
    const common = Math.max(COMMON_KEYS, at === 0 ? 0 : COMMON_SHARE * keys.length);
    const rare = words.filter(([, some]) => some.length < common).map(([word]) => word);
    const pairs = words.flatMap(([word, some]) =>
      [...new Set(some.map((tokens) => tokens[at + 2] ?? ''))].filter(isWord).map((next) => ({ word, next })),
    );
    const tenants = [...groupBy(pairs, ({ next }) => next).values()]
      .filter(({ length }) => length > (at === 0 ? MANY_WORDS : MANY_TENANTS))
      .flatMap((some) => some.map(({ word }) => word));
    const ids = new Set([...tenants, ...(rare.length > MANY_WORDS || tenants.length > 0 ? rare : [])]);
    if (ids.size > 0) this.fixedAfter.set(path, new Set(words.map(([word]) => word).filter((word) => !ids.has(word))));
    for (const [token, some] of groupBy(longer, (tokens) => this.read(path, tokens[at] ?? ''))) {
      this.learn(path + token, some, at + 1);
    }
  }
}

/** Patterns for an id at the end of a key, narrowest first. They tell user:17 from user:17:email. */
const ENDINGS = [
  [new RegExp(`^${UUID.source}$`, 'i'), '????????-????-????-????-????????????'],
  [new RegExp(`${UUID.source}$`, 'i'), '*????????-????-????-????-????????????'],
  [/\d$/, '*[0-9]'],
] as const;

/** A pattern for names that are nothing but ids, by their form. It is `*` if they share no form. */
function formOf(keys: readonly string[]): string {
  const all = (form: RegExp) => keys.every((key) => form.test(key));
  const length = keys[0]?.length ?? 0;
  if (all(ENDINGS[0][0])) return ENDINGS[0][1];
  if (length >= LONG_ID && all(new RegExp(`^[\\da-f]{${length}}$`)))
    return '[0-9a-f]'.repeat(4) + '?'.repeat(length - 4);
  return all(/^\d/) ? '[0-9]*' : '*';
}

export class Shape {
  /** The endings that every key so far has had. */
  private endings: readonly (typeof ENDINGS)[number][] = ENDINGS;

  constructor(
    /** Fixed text before the tokens, which the user spelled out. */
    private readonly given: string,
    readonly tokens: readonly string[],
  ) {}

  get label(): string {
    return this.given + this.tokens.join('').replaceAll(ID, '<id>').replaceAll(ANY, '<any>');
  }

  /** The fixed text before the first id. For a shape with no id, the text up to its last separator. */
  get prefix(): string {
    const id = this.tokens.findIndex((token) => token === ID || token === ANY);
    const end = id >= 0 ? id : this.tokens.findLastIndex((token) => !isWord(token)) + 1;
    return this.given + this.tokens.slice(0, end).join('');
  }

  /** Whether a word of the shape says that its keys are locks. */
  get isLock(): boolean {
    return [...tokenize(this.given), ...this.tokens].some((token) => LOCK.test(token));
  }

  /** Takes note of a key of this shape, less the given text, for `narrowPattern`. */
  add(key: string): void {
    const fromId = key.slice(this.prefix.length - this.given.length);
    this.endings = this.endings.filter(([form]) => form.test(fromId));
  }

  /** The pattern of a route or an exception for these keys, which also matches those that are still to come. */
  patternFor(keys: readonly string[]): string {
    return this.given !== '' || this.tokens.some(isWord) ? this.patternEnding('*') : formOf(keys);
  }

  /** A pattern that matches every key that was added, and as few others as a pattern can. */
  get narrowPattern(): string {
    return this.patternEnding(this.endings[0]?.[1] ?? '*');
  }

  private patternEnding(lastId: string): string {
    const parts = this.tokens.map((token, i) => {
      if (token === ID) return i === this.tokens.length - 1 ? lastId : '*';
      return token === ANY ? '*' : escapeGlob(token);
    });
    return escapeGlob(this.given) + parts.join('');
  }
}
