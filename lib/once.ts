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
