export type Callback = (error: unknown, result?: unknown) => void;

/** Takes a trailing callback off the arguments. */
export function popCallback(args: unknown[]): Callback | undefined {
  return typeof args[args.length - 1] === 'function' ? (args.pop() as Callback) : undefined;
}

/** What a callback throws is an uncaught exception, as in ioredis, and not swallowed by the promise. */
function invoke(callback: Callback, ...outcome: Parameters<Callback>): void {
  try {
    callback(...outcome);
  } catch (error) {
    process.nextTick(() => {
      throw error;
    });
  }
}

export function withCallback<T>(promise: Promise<T>, callback: unknown): Promise<T> {
  if (typeof callback === 'function') {
    promise.then(
      (result) => invoke(callback as Callback, null, result),
      (error: unknown) => invoke(callback as Callback, error),
    );
  }
  return promise;
}
