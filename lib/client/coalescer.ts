import type { Writable } from 'node:stream';

/** Few enough that the server is not left waiting for the rest of a long tick. */
const KEYS_PER_WRITE = 16;

/** A promise, because test frameworks fake `nextTick`, and the socket would then stay corked. */
const soon = Promise.resolve();

const holding = new Set<Coalescer>();

// What ioredis was given is written even if the process exits in the same tick.
process.on('exit', () => {
  for (const coalescer of holding) coalescer.release();
});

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
      holding.add(this);
      stream.cork();
      void soon.then(this.release);
    }
  }

  readonly release = () => {
    this.corked?.uncork();
    this.corked = undefined;
    this.waiting = 0;
    holding.delete(this);
  };
}
