/** Numbers, names and tables as the commands print them. */

export const number = (value: number) => value.toLocaleString('en');

export function size(bytes: number | null): string {
  if (bytes === null) return 'unknown';
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return `${(bytes / 1000 ** power).toFixed(power === 0 ? 0 : 1)} ${['B', 'kB', 'MB', 'GB', 'TB'][power]}`;
}

/** A name from the server, in JSON's quotes if it is empty or could be misread. */
export const printable = (name: string) => (/^"|^$|\p{Cc}/u.test(name) ? JSON.stringify(name) : name);

/** Rows in columns. `align` has a letter for each column: l for left, r for right. */
export function columns(rows: string[][], align: string): string {
  const widths = align.split('').map((_, i) => rows.reduce((most, row) => Math.max(most, row[i]?.length ?? 0), 0));
  const pad = (cell: string, i: number) => cell[align[i] === 'r' ? 'padStart' : 'padEnd'](widths[i] ?? 0);
  return rows.map((row) => row.map(pad).join('  ').trimEnd()).join('\n');
}

export type Row = [label: string, value: string | number];

export function table(rows: Row[], indent = ''): string {
  const cell = (value: Row[1]) => (typeof value === 'number' ? number(value) : value);
  return columns(
    rows.map(([label, value]) => [indent + label, cell(value)]),
    'll',
  );
}

export const nonZero = (rows: Row[]) => rows.filter(([, value]) => value !== 0);

const WIDTH = 80;

/** Joins words into lines. Lines after the first start with `indent`, and those before the last end with `end`. */
export function fill(words: string[], indent = '', end = ''): string {
  const lines: string[] = [];
  for (const word of words) {
    const last = lines.at(-1);
    if (last === undefined) lines.push(word);
    else if (last.length + 1 + word.length + end.length <= WIDTH) lines[lines.length - 1] = `${last} ${word}`;
    else lines.push(indent + word);
  }
  return lines.join(`${end}\n`);
}

export const paragraph = (text: string, indent = '') => fill(text.split(' '), indent);
