import { ignore } from './errors';

/** Runs work one piece at a time, in the order in which it is handed in. */
export class Mutex {
  private unfinished = 0;
  private last: Promise<unknown> = Promise.resolve();

  get isIdle(): boolean {
    return this.unfinished === 0;
  }

  run<T>(work: () => Promise<T>): Promise<T> {
    this.unfinished++;
    const result = this.last.then(work).finally(() => this.unfinished--);
    this.last = result.catch(ignore);
    return result;
  }
}
