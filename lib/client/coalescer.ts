import type { Writable } from 'node:stream';

/** Few enough that the server is not left waiting for the rest of a long tick. */
const COMMANDS_PER_WRITE = 16;

/**
 * A system call per command is most of the client's cost without auto-pipelining. While the server
 * has earlier commands to answer anyway, this lets one tick's commands share a few. Their order stays.
 */
export class Coalescer {
  private corked: Writable | undefined;
  private waiting = 0;

  beforeWrite(stream: Writable): void {
    if (!this.corked) {
      this.corked = stream;
      stream.cork();
      process.nextTick(this.release);
    } else if (++this.waiting % COMMANDS_PER_WRITE === 0) {
      this.corked.uncork();
      this.corked.cork();
    }
  }

  private readonly release = () => {
    this.corked?.uncork();
    this.corked = undefined;
    this.waiting = 0;
  };
}
