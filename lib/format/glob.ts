/** Patterns as SCAN's MATCH reads them. They work on bytes, so `?` takes one byte and not one character. */
import { type Data, toBuffer } from './data';

const [STAR, ANY, OPEN, CLOSE, NOT, RANGE, BACKSLASH] = Buffer.from('*?[]^-\\');

const ALL_BYTES = Array.from({ length: 256 }, (_, byte) => byte);

/** Redis compares the ends of a range as C `char`s, which are signed on x86. */
const signed = (byte: number) => (byte << 24) >> 24;

/** The bytes that one element of a pattern accepts, or `null` for a star. */
type Element = readonly number[] | null;

function parseClass(pattern: Buffer, from: number): [Element, next: number] {
  const negated = pattern[from] === NOT;
  const ranges: [number, number][] = [];
  let at = negated ? from + 1 : from;
  for (; at < pattern.length && pattern[at] !== CLOSE; at++) {
    const escaped = pattern[at] === BACKSLASH && at + 1 < pattern.length;
    if (escaped) at++;
    const first = signed(pattern.readUInt8(at));
    if (!escaped && pattern[at + 1] === RANGE && at + 2 < pattern.length) at += 2;
    const last = signed(pattern.readUInt8(at));
    ranges.push([Math.min(first, last), Math.max(first, last)]);
  }
  const isListed = (byte: number) => ranges.some(([low, high]) => signed(byte) >= low && signed(byte) <= high);
  return [ALL_BYTES.filter((byte) => isListed(byte) !== negated), at + 1];
}

function parseElement(pattern: Buffer, at: number): [Element, next: number] {
  if (pattern[at] === STAR) return [null, at + 1];
  if (pattern[at] === ANY) return [ALL_BYTES, at + 1];
  if (pattern[at] === OPEN) return parseClass(pattern, at + 1);
  const literal = pattern[at] === BACKSLASH && at + 1 < pattern.length ? at + 1 : at;
  return [[pattern.readUInt8(literal)], literal + 1];
}

function parse(pattern: Data): Element[] {
  const [bytes, elements] = [toBuffer(pattern), [] as Element[]];
  for (let at = 0, element: Element; at < bytes.length; elements.push(element)) [element, at] = parseElement(bytes, at);
  return elements;
}

/** The runs of ASCII text between the other elements. The first starts every match, and the last ends it. */
function literalsOf(elements: readonly Element[]): string[] {
  const isAscii = (element: Element) => element?.length === 1 && (element[0] as number) < 0x80;
  return elements
    .map((element) => String.fromCharCode(isAscii(element) ? (element?.[0] as number) : 0x80))
    .join('')
    .split('\x80');
}

/**
 * A compiled pattern. It reads each byte of a key once, and never goes back: bit n of its state says that the bytes so
 * far match the first n elements that are no stars. So a byte costs one step for each 32 elements of the pattern.
 */
export class Glob {
  private readonly start: string;
  private readonly end: string;
  private readonly middle: string;
  /** The first character of `start` and the last of `end`, or -1 where that is empty. */
  private readonly first: number;
  private readonly last: number;
  /** How many elements are no stars, which is the length of the shortest match. */
  private readonly least: number;
  private readonly most: number;
  private readonly matchesEmpty: boolean;
  private readonly state: Int32Array;
  /** For each byte, the bits that it can advance to. */
  private readonly advances: Int32Array;
  /** The bits that a star follows, which stay set whatever the byte. */
  private readonly stays: Int32Array;

  constructor(pattern: Data) {
    const elements = parse(pattern);
    const literals = literalsOf(elements);
    [this.start, this.end] = [literals[0] ?? '', literals.at(-1) ?? ''];
    this.first = this.start === '' ? -1 : this.start.charCodeAt(0);
    this.last = this.end === '' ? -1 : this.end.charCodeAt(this.end.length - 1);
    this.middle = literals.slice(1, -1).reduce((longest, text) => (text.length > longest.length ? text : longest), '');
    this.least = elements.filter((element) => element !== null).length;
    this.most = this.least === elements.length ? this.least : Infinity;
    // Redis lets the empty key match one star, but not two.
    this.matchesEmpty = this.least === 0 && elements.length <= 1;

    const words = (this.least >> 5) + 1;
    [this.state, this.stays, this.advances] = [
      new Int32Array(words),
      new Int32Array(words),
      new Int32Array(256 * words),
    ];
    let bit = 0;
    for (const element of elements) {
      if (element === null) (this.stays[bit >> 5] as number) |= 1 << bit;
      else bit++;
      for (const byte of element ?? []) (this.advances[byte * words + (bit >> 5)] as number) |= 1 << bit;
    }
  }

  /** Most strings that do not match are told by their length or by a missing text, which needs no bytes. */
  matches(key: Data): boolean {
    const { first, last, start, end, middle } = this;
    if (key.length === 0) return this.matchesEmpty;
    if (key.length > this.most) return false;
    if (typeof key !== 'string') return this.run(key);
    if (first >= 0 && (key.charCodeAt(0) !== first || !key.startsWith(start))) return false;
    if (last >= 0 && (key.charCodeAt(key.length - 1) !== last || !key.endsWith(end))) return false;
    if (start.length === this.least) return true;
    return (middle.length === 0 || key.includes(middle)) && this.run(key);
  }

  private run(key: Data): boolean {
    const { state, stays, advances, least } = this;
    const [words, last] = [state.length, least >> 5];
    for (let word = 0; word < words; word++) state[word] = word === 0 ? 1 : 0;
    for (let at = 0; at < key.length; at++) {
      const byte = typeof key === 'string' ? key.charCodeAt(at) : (key[at] as number);
      if (byte >= 0x80 && typeof key === 'string') return this.run(Buffer.from(key));
      let alive = 0;
      for (let word = 0, carry = 0; word < words; word++) {
        const bits = state[word] as number;
        const advanced = ((bits << 1) | carry) & (advances[byte * words + word] as number);
        alive |= state[word] = advanced | (bits & (stays[word] as number));
        carry = bits >>> 31;
      }
      if (alive === 0) return false;
      // A star at the end takes whatever is left.
      if ((state[last] as number) & (stays[last] as number) & (1 << least)) return true;
    }
    return ((state[last] as number) & (1 << least)) !== 0;
  }
}

export function compileGlob(pattern: Data): (key: Data) => boolean {
  const glob = new Glob(pattern);
  return (key) => glob.matches(key);
}

/** Whether some key matches both patterns. */
export function overlaps(patternA: Data, patternB: Data): boolean {
  const [first, second] = [parse(patternA), parse(patternB)];
  // Row i of the table says, for each j, whether one text can lead to element i of the first and element j of the second.
  let row: boolean[] = [true];
  for (let i = 0; ; i++) {
    const [a, next] = [first[i], [] as boolean[]];
    for (let j = 0; j <= second.length; j++) {
      const b = second[j];
      if (!row[j]) continue;
      // A star ends here, or takes a byte that the other pattern's element accepts.
      if (a === null || (b === null && a?.length)) next[j] = true;
      if (b === null || (a === null && b?.length)) row[j + 1] = true;
      if (a && b && a.some((byte) => b.includes(byte))) next[j + 1] = true;
    }
    if (i === first.length) return row[second.length] === true;
    row = next;
  }
}

/** A pattern that matches exactly this text. */
export function escapeGlob(text: string): string {
  return text.replace(/[*?[\]\\]/g, '\\$&');
}

/** A pattern that matches the keys that start with this text. */
export const startingWith = (text: string) => `${escapeGlob(text)}*`;

/** The text that every match of a pattern starts with, and the rest of the pattern. */
export function literalStart(pattern: string): { text: string; rest: string } {
  const [start = ''] = /^(?:\\.|[^*?[\\])*/s.exec(pattern) ?? [];
  return { text: start.replace(/\\(.)/gs, '$1'), rest: pattern.slice(start.length) };
}
