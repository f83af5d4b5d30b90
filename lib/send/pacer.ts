import { BATCH_OPERATIONS } from './batch';

/** With fewer calls under way than this, splitting them into two scripts costs more than it gains. */
const FEWEST_TO_HALVE = 32;

/** The load counts as steady after this many replies in a row that were followed by new calls at once. */
const STEADY_REPLIES = 8;
const AT_ONCE_MS = 1;

/** Schedules a microtask. It is a promise because test frameworks fake `nextTick` and `queueMicrotask`. */
const soon = Promise.resolve();

const waiting = new Set<() => void>();

// ioredis writes a command even if the process exits in the same tick, and so do we.
process.on('exit', () => {
  for (const flush of waiting) flush();
});

/**
 * Decides when gathered calls are sent. With auto-pipelining, that is at the end of the event loop's turn, as
 * in ioredis. Without it, they are sent at once on an idle connection, and else after the pending microtasks.
 *
 * Under a steady load, calls are sent as soon as half of the usual number have gathered. If they all shared
 * one script, the client would be idle while the server works, and the server while the client does.
 */
export class Pacer {
  private gathered = 0;
  private underWay = 0;
  private isScheduled = false;
  private load = 0;
  private streak = 0;
  private answeredAt = 0;
  private enough = BATCH_OPERATIONS;

  constructor(
    private readonly autoPipelines: boolean,
    private readonly flush: () => void,
  ) {}

  added(operations: number): void {
    if (this.gathered === 0) {
      if (this.underWay === 0 && performance.now() - this.answeredAt > AT_ONCE_MS) this.streak = 0;
      this.enough = this.streak >= STEADY_REPLIES ? Math.ceil(this.load / 2) : Infinity;
      if (this.underWay === 0 && this.streak === 0 && !this.autoPipelines) this.enough = 1;
    }
    this.gathered += operations;
    if (this.gathered >= this.enough) {
      this.flush();
    } else if (!this.isScheduled) {
      this.isScheduled = true;
      waiting.add(this.flush);
      if (this.autoPipelines) setImmediate(this.onTime);
      else void soon.then(this.onTime);
    }
  }

  flushed(): void {
    this.gathered = 0;
  }

  sent(operations: number): void {
    this.underWay += operations;
  }

  answered(operations: number): void {
    // Scripts that left together are answered together, and count as one reply.
    const now = performance.now();
    const load = this.underWay + this.gathered;
    this.load = load >= this.load || now - this.answeredAt > AT_ONCE_MS ? load : (this.load * 63 + load) / 64;
    this.streak = this.load >= FEWEST_TO_HALVE ? this.streak + 1 : 0;
    this.underWay -= operations;
    this.answeredAt = now;
  }

  private readonly onTime = () => {
    this.isScheduled = false;
    waiting.delete(this.flush);
    this.flush();
  };
}
