import type { Writable } from 'node:stream';

/** Few enough that the server is not left waiting for the rest of a long tick. */
const KEYS_PER_WRITE = 16;

/**
 * A system call per command is most of the client's cost without auto-pipelining. While the server
 * has earlier commands to answer anyway, this lets one tick's commands share a few. Their order stays.
 */
export class Coalescer {
  private corked: Writable | undefined;
  private waiting = 0;

  /** Takes the number of keys in the command that is about to be written. */
  beforeWrite(stream: Writable, keys: number): void {
    this.waiting += keys;
    if (this.waiting > KEYS_PER_WRITE) {
      this.release();
    } else if (!this.corked) {
      this.corked = stream;
      stream.cork();
      process.nextTick(this.release);
    }
  }

  private readonly release = () => {
    this.corked?.uncork();
    this.corked = undefined;
    this.waiting = 0;
  };
}
