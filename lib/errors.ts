import { ReplyError } from 'ioredis';

/** The kind of a `PackError`. Codes are stable across releases, while messages may change. */
export type PackErrorCode =
  | 'INVALID_ARGUMENT'
  | 'INVALID_NAMESPACE'
  | 'INVALID_OPTION'
  | 'KEY_TOO_LARGE'
  | 'VALUE_TOO_LARGE'
  | 'DEADLINE_TOO_LATE'
  | 'NAMESPACE_TAKEN'
  | 'LAYOUT_CONFLICT'
  | 'UNSUPPORTED_FORMAT'
  | 'BUCKET_FULL'
  | 'ENTRY_TOO_LONG'
  | 'NEEDS_GROW'
  | 'SLOT_MOVING'
  | 'IMPORT_RUNNING'
  | 'NO_ROOM'
  | 'UNKNOWN_DICTIONARY'
  | 'DAMAGED_VALUE'
  | 'UNKNOWN_MODEL'
  | 'UNDECIDED'
  | 'TOO_MANY_CONFLICTS'
  | 'ROUTED_KEY'
  | 'UNSUPPORTED_SERVER'
  | 'UNSUPPORTED_CALL';

/**
 * A failure that is particular to packing, with a stable `code`. An error that the plain command would also give is
 * ioredis's `ReplyError` instead.
 */
export class PackError extends Error {
  override readonly name = 'PackError';

  constructor(
    readonly code: PackErrorCode,
    message: string,
    options?: { cause?: unknown },
  ) {
    super(message, options);
  }

  /** If two copies of the package are loaded, one may raise an error that the other's class has to recognise. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    const isSubclass = this !== PackError;
    if (isSubclass) return Function.prototype[Symbol.hasInstance].call(this, value);
    return (value as Partial<Error> | null | undefined)?.name === 'PackError';
  }
}

export function hasCode(error: unknown, code: PackErrorCode): error is PackError {
  return error instanceof PackError && error.code === code;
}

/** The error that the plain command gives for the same arguments. */
export function replyError(message: string, kind = 'ERR'): Error {
  return new (ReplyError as new (message: string) => Error)(`${kind} ${message}`);
}

/** What ioredis gives a command that is called after `quit`. */
export const closedError = () => new Error('Connection is closed.');

/** Whether the server answered with an error, as against a timeout or a lost connection. */
export function isRefusal(error: unknown): boolean {
  return (error as Error).name === 'ReplyError';
}

export function ignoreRefusal(error: unknown): undefined {
  if (!isRefusal(error)) throw error;
}

/** Like `ignoreRefusal`, where the answer is kept. A server that is busy or loading has not said what it allows. */
export function ignoreLastingRefusal(error: unknown): undefined {
  if (!isRefusal(error) || /^(?:BUSY|LOADING) /.test((error as Error).message)) throw error;
}

/** Names a wrong argument in a message, briefly. */
export function describe(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value.length > 60 ? `${value.slice(0, 60)}…` : value);
  if (typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean') return String(value);
  if (value === null) return 'null';
  if (value === undefined) return 'undefined';
  if (Buffer.isBuffer(value)) return 'a Buffer';
  if (Array.isArray(value)) return 'an array';
  return typeof value === 'object' ? 'an object' : `a ${typeof value}`;
}

/** For a result or a failure that needs no handling. */
export const ignore = () => undefined;

/** The first few names, for a message. */
export function someOf(names: readonly string[]): string {
  return names.slice(0, 5).join(', ') + (names.length > 5 ? ` and ${names.length - 5} more` : '');
}
