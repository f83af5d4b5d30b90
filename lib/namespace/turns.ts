import { ignore } from '../errors';
import type { Layout } from './layout';
import type { OpenOptions } from './reconcile';

interface Attempt {
  readonly stores: boolean;
  readonly options: OpenOptions | undefined;
  readonly layout: Promise<Layout>;
}

/** Runs the work that decides a namespace's layout, such as opening or defining it, one piece at a time. */
export class Turns {
  private unfinished = 0;
  private last: Promise<unknown> = Promise.resolve();
  /** The attempts to open that have not begun, and that no other work comes after. */
  private attempts: Attempt[] = [];

  constructor(private readonly onIdle: () => void) {}

  get isIdle(): boolean {
    return this.unfinished === 0;
  }

  /** Runs `work` after what is already under way. Calls that are made meanwhile get their layout after it. */
  take<T>(work: () => Promise<T>): Promise<T> {
    this.attempts = [];
    return this.queue(work);
  }

  /** Calls with the same needs share one attempt to open, and its failure, if they are made before it begins. */
  share(stores: boolean, options: OpenOptions | undefined, open: () => Promise<Layout>): Promise<Layout> {
    const known = this.attempts.find((attempt) => attempt.stores === stores && attempt.options === options);
    if (known) return known.layout;
    const layout: Promise<Layout> = this.queue(() => {
      this.attempts = this.attempts.filter((attempt) => attempt.layout !== layout);
      return open();
    });
    this.attempts.push({ stores, options, layout });
    return layout;
  }

  private queue<T>(work: () => Promise<T>): Promise<T> {
    this.unfinished++;
    const result = this.last.then(work).finally(() => {
      if (--this.unfinished === 0) this.onIdle();
    });
    this.last = result.catch(ignore);
    return result;
  }
}
