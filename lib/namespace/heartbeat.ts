/** How often a namespace that is in use looks at its manifest. */
export const RECHECK_INTERVAL = 2000;

/** Calls `check` now and then while something is in use, with no timer that keeps the process alive. */
export class Heartbeat {
  private checkedAt = 0;
  private armed = false;

  constructor(private readonly check: () => void) {}

  checked(): void {
    this.checkedAt = performance.now();
  }

  /** A use arms one check, so what is idle sends nothing. After a pause, a check also starts at once. */
  used(): void {
    if (this.armed) return;
    this.armed = true;
    setTimeout(() => {
      this.armed = false;
      this.check();
    }, RECHECK_INTERVAL).unref();
    if (performance.now() - this.checkedAt > RECHECK_INTERVAL) queueMicrotask(this.check);
  }
}
