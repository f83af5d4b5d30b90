import { setImmediate } from 'node:timers';

/** With fewer calls under way than this, splitting them into two scripts costs more than it gains. */
const FEWEST_TO_HALVE = 32;

/** The load counts as steady after this many replies in a row that were followed by new calls at once. */
const STEADY_REPLIES = 4;

/** Scripts that left together are answered within this many milliseconds, and count as one reply. */
const TOGETHER_MS = 1;

/**
 * Under a steady load, tells when half of the usual number of calls have gathered. If they all shared one script,
 * the client would be idle while the server works, and the server while the client does.
 */
export class Pacer {
  private gathered = 0;
  private underWay = 0;
  private load = 0;
  private streak = 0;
  private answeredAt = 0;
  /** Set for the rest of the event loop's turn in which a script was answered. */
  private isAnswering = false;

  get isBusy(): boolean {
    return this.underWay > 0;
  }

  get hasEnough(): boolean {
    return this.streak >= STEADY_REPLIES && 2 * this.gathered >= this.load;
  }

  added(operations: number): void {
    if (!this.isAnswering && this.gathered + this.underWay === 0) this.streak = 0;
    this.gathered += operations;
  }

  /** Gives how many operations have left. */
  sent(): number {
    const { gathered } = this;
    this.underWay += gathered;
    this.gathered = 0;
    return gathered;
  }

  answered(operations: number): void {
    const now = performance.now();
    const load = this.underWay + this.gathered;
    this.load = load >= this.load || now - this.answeredAt > TOGETHER_MS ? load : (this.load * 63 + load) / 64;
    this.streak = this.load >= FEWEST_TO_HALVE ? this.streak + 1 : 0;
    this.underWay -= operations;
    this.answeredAt = now;
    if (this.streak > 0 && !this.isAnswering) {
      this.isAnswering = true;
      setImmediate(() => (this.isAnswering = false));
    }
  }
}
