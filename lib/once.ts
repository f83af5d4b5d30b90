import { ignore } from './errors';

/** Shares one run of `work` among its callers. Its result is kept, and a failure is not. */
export class Once<T> {
  private result: Promise<T> | undefined;

  get(work: () => Promise<T>): Promise<T> {
    const result = (this.result ??= work());
    result.catch(() => {
      if (this.result === result) this.result = undefined;
    });
    return result;
  }
}

/** Runs background work, unless an earlier run has not ended. So work does not pile up behind a slow server. */
export class OneAtATime {
  /** Resolves when the run that is under way ends, however it does. Undefined between runs. */
  ended: Promise<void> | undefined;

  run(work: () => Promise<unknown>): Promise<void> {
    return (this.ended ??= work()
      .catch(ignore)
      .then(() => (this.ended = undefined)));
  }
}
