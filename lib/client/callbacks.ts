export type Callback = (error: unknown, result?: unknown) => void;

/** Takes a trailing callback off the arguments. */
export function popCallback(args: unknown[]): Callback | undefined {
  return typeof args[args.length - 1] === 'function' ? (args.pop() as Callback) : undefined;
}

/** The callback runs outside the promise, so that what it throws is not swallowed. */
export function withCallback<T>(promise: Promise<T>, callback: unknown): Promise<T> {
  if (typeof callback === 'function') {
    promise.then(
      (result) => {
        process.nextTick(callback, null, result);
      },
      (error: unknown) => {
        process.nextTick(callback, error);
      },
    );
  }
  return promise;
}
