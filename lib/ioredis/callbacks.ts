export type Callback = (error: unknown, result?: unknown) => void;

/** Takes a trailing callback off the arguments. */
export function popCallback(args: unknown[]): Callback | undefined {
  return typeof args[args.length - 1] === 'function' ? (args.pop() as Callback) : undefined;
}

/** What a callback throws is an uncaught exception, as in ioredis, and not swallowed by the promise. */
export function invoke(callback: Callback, ...outcome: Parameters<Callback>): void {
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

/** Under `showFriendlyErrorStack`, a failure gets the stack of the call that is being made now. */
export function withCallerStack<T>(isWanted: boolean | undefined, promise: Promise<T>): Promise<T> {
  if (!isWanted) return promise;
  const call = new Error();
  Error.captureStackTrace(call, withCallerStack);
  return promise.catch((error: unknown) => {
    if (error instanceof Error) error.stack = call.stack?.replace(/.*/, () => String(error));
    throw error;
  });
}
