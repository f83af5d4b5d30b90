import { replyError } from '../errors';
import { toBuffer, toKey, toValue, type Data } from '../format/data';
import { deadlineTooLate, LATEST_DEADLINE } from '../server/failures';

export const INT64_MIN = -(2n ** 63n);
const INT64_MAX = 2n ** 63n - 1n;

export const syntaxError = () => replyError('syntax error');
export const wrongArity = (command: string) => replyError(`wrong number of arguments for '${command}' command`);

/** An argument as the text that ioredis would send for it. */
export function text(arg: unknown): string {
  return arg === undefined || arg === null ? '' : toBuffer(toValue(arg)).toString();
}

/** An option's name. Like Redis, this folds ASCII letters only. */
export function word(arg: unknown): string {
  return text(arg).replace(/[a-z]/g, (letter) => letter.toUpperCase());
}

/** The arguments from `from` on, arrays spread as ioredis does, without a callback that was left undefined. */
export function rest(args: unknown[], from: number): unknown[] {
  const tail = args.slice(from).flat();
  if (tail.at(-1) === undefined) tail.pop();
  return tail;
}

/** The key of a command that takes exactly `arity` arguments. */
export function soleKey(command: string, args: unknown[], arity = 1): Data {
  const key = toKey(args[0]);
  if (args.length < arity || (args.length > arity && rest(args, arity).length > 0)) throw wrongArity(command);
  return key;
}

/** Reads a 64-bit integer as strictly as Redis does. */
export function integer(arg: unknown): bigint {
  const digits = text(arg);
  const value = /^(?:0|-?[1-9]\d{0,18})$/.test(digits) ? BigInt(digits) : undefined;
  if (value === undefined || value < INT64_MIN || value > INT64_MAX) {
    throw replyError('value is not an integer or out of range');
  }
  return value;
}

export type TimeUnit = 'EX' | 'PX' | 'EXAT' | 'PXAT';

export function isTimeUnit(name: string): name is TimeUnit {
  return /^[EP]X(?:AT)?$/.test(name);
}

/** A deadline as the entries script takes it. */
export interface When {
  readonly flag: 'r' | 'a';
  readonly milliseconds: string;
  /** Whether it may have passed already, which deletes the entry. */
  readonly mayHavePassed: boolean;
}

/** If the server's clock is further ahead than this, a full server may let one merged batch through. */
const CLOCK_SKEW = 2000;

/** SET and GETEX want a time above zero. The EXPIRE family takes any. */
export function when(command: string, unit: TimeUnit, arg: unknown, positive: boolean): When {
  const given = integer(arg);
  const milliseconds = unit.startsWith('E') ? given * 1000n : given;
  const relative = !unit.endsWith('AT');
  // The server's clock decides the deadline. This one only tells an overflow from a late date, and what may merge.
  const absolute = relative ? milliseconds + BigInt(Date.now()) : milliseconds;
  if ((positive && given <= 0n) || milliseconds < INT64_MIN || absolute > INT64_MAX) {
    throw replyError(`invalid expire time in '${command}' command`);
  }
  if (milliseconds > LATEST_DEADLINE) throw deadlineTooLate();
  return {
    flag: relative ? 'r' : 'a',
    milliseconds: String(milliseconds),
    mayHavePassed: absolute <= Date.now() + (relative ? 0 : CLOCK_SKEW),
  };
}
