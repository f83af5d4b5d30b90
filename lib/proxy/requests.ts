/**
 * Reads a client's requests by the rules of Redis's own parser. A request goes to the server as the bytes that came,
 * so the two have to agree on where it ends.
 */
import type { Data } from '../format/data';
import { encode } from '../ioredis/wire';
import { wordsOf } from './inline';
import { CR, Input, LF } from './input';

export interface Request {
  /** In lower case. */
  readonly name: string;
  readonly args: Data[];
  readonly frame: Buffer;
}

/** Its message is what Redis says after "Protocol error: ". */
export class ProtocolError extends Error {}

const [STAR, DOLLAR, MINUS, ZERO] = [42, 36, 45, 48];

const LONGEST_LINE = 65_536;

/** The default of `client-query-buffer-limit`. It bounds one request, and all those of a transaction. */
export const MOST_BYTES = 2 ** 30;

/** About what an argument takes in memory beside its bytes. */
const BYTES_PER_ARGUMENT = 128;

export const costOf = ({ frame, args }: Request) => frame.length + BYTES_PER_ARGUMENT * (args.length + 1);

/** What Redis takes from a client that has not authenticated. */
const [MOST_WORDS_OF_STRANGER, MOST_BYTES_OF_STRANGER] = [10, 16_384];

/** The plugin is quicker with strings, so a word of up to this many ASCII characters becomes one. */
const LONGEST_TEXT = 256;

function wordAt(bytes: Buffer, from: number, to: number): Data {
  let all = to - from > LONGEST_TEXT ? 0xff : 0;
  for (let at = from; at < to && all < 0x80; at++) all |= bytes[at] as number;
  return all < 0x80 ? bytes.toString('latin1', from, to) : bytes.subarray(from, to);
}

/** NaN unless it is written as Redis demands: with no plus, no space and no leading zero. */
function integerAt(bytes: Buffer, from: number, to: number): number {
  const first = bytes[from] === MINUS ? from + 1 : from;
  if (first === to || to - first > 18 || (bytes[first] === ZERO && to - from > 1)) return NaN;
  let value = 0;
  for (let at = first; at < to; at++) {
    const digit = (bytes[at] as number) - ZERO;
    value = digit >= 0 && digit <= 9 ? 10 * value + digit : NaN;
  }
  return first > from ? -value : value;
}

export class RequestReader {
  readonly input = new Input();
  /** If the unfinished request is larger than Redis takes before AUTH, the protocol error for that. */
  ifUnauthenticated: string | undefined;
  /** Of the unfinished request: how far it has been read, how many words are missing, and where the others lie. */
  private at = 0;
  private missing = 0;
  private bounds: number[] = [];
  /** The line that starts at `at` does not end before this place. */
  private searched = 0;

  /** `longestBulk` is the server's `proto-max-bulk-len`. */
  constructor(private readonly longestBulk: number) {}

  /** Gives undefined until a whole request has come. Throws a `ProtocolError`. */
  next(): Request | undefined {
    const { input } = this;
    while (this.missing === 0) {
      if (input.length === 0) return undefined;
      const isInline = input.bytes[input.start] !== STAR;
      const end = isInline ? this.lineEnd(LF, 'inline request') : this.lineEnd(CR, 'mbulk count string');
      if (end < 0) return undefined;
      if (!isInline) {
        this.readCount(end);
        continue;
      }
      const words = wordsOf(this.take(end + 1).toString('latin1'));
      if (!words) throw new ProtocolError('unbalanced quotes in request');
      const [name, ...args] = words;
      if (name) return { name: name.toString('latin1').toLowerCase(), args, frame: encode(words) };
    }
    while (this.missing > 0) if (!this.readWord()) return undefined;

    const { bounds } = this;
    const frame = this.take(this.at);
    const args: Data[] = [];
    for (let i = 2; i < bounds.length; i += 2) args.push(wordAt(frame, bounds[i] as number, bounds[i + 1] as number));
    return { name: frame.toString('latin1', bounds[0], bounds[1]).toLowerCase(), args, frame };
  }

  /** Like Redis, it takes the byte after a CR for an LF without looking. Gives -1 until that byte has come. */
  private lineEnd(byte: number, what: string): number {
    const { input, at } = this;
    const end = input.find(byte, Math.max(at, this.searched));
    this.searched = end < 0 ? input.length : end;
    if (this.searched - at > LONGEST_LINE) throw new ProtocolError(`too big ${what}`);
    return byte === CR && end + 2 > input.length ? -1 : end;
  }

  private readCount(end: number): void {
    const { bytes, start } = this.input;
    const count = integerAt(bytes, start + 1, start + end);
    if (!(count * BYTES_PER_ARGUMENT <= MOST_BYTES)) throw new ProtocolError('invalid multibulk length');
    if (count > MOST_WORDS_OF_STRANGER) this.ifUnauthenticated = 'unauthenticated multibulk length';
    if (count > 0) [this.at, this.missing, this.bounds] = [end + 2, count, []];
    else this.take(end + 2);
  }

  /** Gives whether the word was all there. */
  private readWord(): boolean {
    const { input, at, bounds } = this;
    const end = this.lineEnd(CR, 'bulk count string');
    if (end < 0) return false;
    const { bytes, start } = input;
    const mark = bytes[start + at] as number;
    if (mark !== DOLLAR) throw new ProtocolError(`expected '$', got '${String.fromCharCode(mark)}'`);
    const length = integerAt(bytes, start + at + 1, start + end);
    const fits = end + length + (BYTES_PER_ARGUMENT * bounds.length) / 2 <= MOST_BYTES;
    if (!(length >= 0 && length <= this.longestBulk && fits)) throw new ProtocolError('invalid bulk length');
    if (length > MOST_BYTES_OF_STRANGER) this.ifUnauthenticated ??= 'unauthenticated bulk length';
    if (end + length + 4 > input.length) return false;
    bounds.push(end + 2, end + 2 + length);
    this.at = end + length + 4;
    this.missing--;
    return true;
  }

  private take(length: number): Buffer {
    this.at = this.searched = 0;
    this.ifUnauthenticated = undefined;
    return this.input.take(length);
  }
}

/** A request of the proxy's own. */
export const requestOf = (name: string, ...args: string[]): Request => ({
  name,
  args,
  frame: encode([name, ...args]),
});
