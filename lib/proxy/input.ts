const EMPTY = Buffer.alloc(0);

export const [CR, LF] = [13, 10];

/** The bytes that a socket has given and that have not been taken yet. Bytes that were taken are never overwritten. */
export class Input {
  /** The bytes are those from `start` to `end`. Any room after that is for the next chunks. */
  bytes: Buffer = EMPTY;
  start = 0;
  end = 0;

  get length(): number {
    return this.end - this.start;
  }

  append(chunk: Buffer): void {
    const { length } = this;
    if (length === 0) {
      [this.bytes, this.start, this.end] = [chunk, 0, chunk.length];
      return;
    }
    if (this.end + chunk.length > this.bytes.length) {
      // Doubling keeps the copying linear in the length of a frame.
      const larger = Buffer.allocUnsafe(2 * length + chunk.length);
      this.bytes.copy(larger, 0, this.start, this.end);
      [this.bytes, this.start, this.end] = [larger, 0, length];
    }
    this.end += chunk.copy(this.bytes, this.end);
  }

  /** Where the byte next stands from `from` on, or -1. Both places count from `start`. */
  find(byte: number, from: number): number {
    const { bytes, start, end } = this;
    for (let at = start + from; at < end; at++) if (bytes[at] === byte) return at - start;
    return -1;
  }

  take(length: number): Buffer {
    const { bytes, start } = this;
    this.start += length;
    // An idle connection keeps no buffer.
    if (this.start === this.end) [this.bytes, this.start, this.end] = [EMPTY, 0, 0];
    return length === bytes.length ? bytes : bytes.subarray(start, start + length);
  }
}
