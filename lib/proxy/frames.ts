/** Finds where each of the server's replies ends, in RESP2 and RESP3, without decoding it. */
import { CR, Input } from './input';

/** The first bytes of the types that the proxy looks for. */
export const [STATUS, ERROR, ARRAY, MAP, PUSH] = [43, 45, 42, 37, 62];

const [BULK, VERBATIM, BULK_ERROR, SET, ATTRIBUTES, ZERO] = [36, 61, 33, 126, 124, 48];

export const hasLength = (type: number | undefined) => type === BULK || type === VERBATIM || type === BULK_ERROR;

/** How many values follow for each that a type's count counts. */
export function valuesPerCount(type: number | undefined): number {
  return type === ARRAY || type === SET || type === PUSH ? 1 : type === MAP || type === ATTRIBUTES ? 2 : 0;
}

/** Attributes are no value of their own. They stand before one. */
export const isAttributes = (type: number | undefined) => type === ATTRIBUTES;

/** The count of a line, which is -1 for a null. */
export function countAt(bytes: Buffer, from: number, to: number): number {
  let count = 0;
  for (let at = from; at < to; at++) count = 10 * count + (bytes[at] as number) - ZERO;
  return count < 0 ? -1 : count;
}

export class FrameReader {
  readonly input = new Input();
  /** Of the unfinished frame: how far it has been read, and how many values are missing. */
  private at = 0;
  private missing = 1;

  /** Gives undefined until a whole frame has come. */
  next(): Buffer | undefined {
    const { input } = this;
    const { bytes, start } = input;
    while (this.missing > 0) {
      const end = input.find(CR, this.at);
      if (end < 0) return undefined;
      const type = bytes[start + this.at];
      const values = valuesPerCount(type);
      const count = values > 0 || hasLength(type) ? countAt(bytes, start + this.at + 1, start + end) : -1;
      const next = end + 2 + (values === 0 && count >= 0 ? count + 2 : 0);
      if (next > input.length) return undefined;
      this.at = next;
      this.missing += values * Math.max(count, 0) - (isAttributes(type) ? 0 : 1);
    }
    const frame = input.take(this.at);
    [this.at, this.missing] = [0, 1];
    return frame;
  }
}
