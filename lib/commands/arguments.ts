/** Reads single arguments as Redis and ioredis do. */
import { isMap } from 'node:util/types';
import { LATEST_DEADLINE } from '../format/constants';
import { replyError } from '../errors';
import { toData } from '../format/data';
import { listOf } from '../young';

export const INT64_MIN = -(2n ** 63n);
const INT64_MAX = 2n ** 63n - 1n;

export const syntaxError = () => replyError('syntax error');
export const wrongArity = (command: string) => replyError(`wrong number of arguments for '${command}' command`);

/** An argument as the text that ioredis would send for it. */
export function text(arg: unknown): string {
  return arg === undefined || arg === null ? '' : toData(arg).toString();
}

/** An option's name. Like Redis, this folds ASCII letters only. */
export function word(arg: unknown): string {
  const name = text(arg);
  return /[a-z]/.test(name) ? name.replace(/[a-z]/g, (letter) => letter.toUpperCase()) : name;
}

/** The arguments from `from` on, with arrays spread as ioredis does, and without a callback that was left undefined. */
export function spread(args: readonly unknown[], from = 0): unknown[] {
  const items = listOf<unknown>();
  const end = args.at(-1) === undefined ? args.length - 1 : args.length;
  for (let i = from; i < end; i++) {
    const arg = args[i];
    // Unlike `flat`, this keeps the holes of an array, to be refused as undefined.
    if (Array.isArray(arg)) for (const item of arg) items.push(item);
    else items.push(arg);
  }
  return items;
}

/** Keys and values in turn, from any of the shapes that ioredis's `mset` takes. */
export function alternating(args: readonly unknown[]): unknown[] {
  const [first] = args;
  const isAlone = args.length === 1 || (args.length === 2 && args[1] === undefined);
  if (!isAlone || typeof first !== 'object' || first === null || Array.isArray(first) || Buffer.isBuffer(first)) {
    const items = spread(args);
    // An undefined that completes a pair is a missing value, and no callback.
    return items.length % 2 === 1 && args.at(-1) === undefined ? [...items, undefined] : items;
  }
  const items: unknown[] = [];
  for (const [key, value] of isMap(first) ? first : Object.entries(first)) items.push(key, value);
  return items;
}

/** Whether Redis takes this for a 64-bit integer. */
export function isInteger(arg: unknown): boolean {
  const digits = text(arg);
  return /^(?:0|-?[1-9]\d{0,18})$/.test(digits) && BigInt(digits) >= INT64_MIN && BigInt(digits) <= INT64_MAX;
}

export function integer(arg: unknown, complaint = 'value is not an integer or out of range'): bigint {
  if (!isInteger(arg)) throw replyError(complaint);
  return BigInt(text(arg));
}

export type TimeUnit = 'EX' | 'PX' | 'EXAT' | 'PXAT';

export function isTimeUnit(name: string | undefined): name is TimeUnit {
  return name === 'EX' || name === 'PX' || name === 'EXAT' || name === 'PXAT';
}

/** What becomes of a key's deadline, as lua/includes/deadline_for.lua takes it. */
export class Lifetime {
  constructor(
    readonly unit: 'PX' | 'PXAT' | 'KEEPTTL' | '',
    readonly milliseconds = '',
    /** Whether it ends after the latest deadline of a packed key. */
    readonly isTooLong = false,
  ) {}
}

export const FOREVER = new Lifetime('');
export const KEEP = new Lifetime('KEEPTTL');
/** Takes milliseconds since 1970, or 0 for no deadline. */
export const until = (deadline: number) => (deadline ? new Lifetime('PXAT', String(deadline)) : FOREVER);

/** SET and GETEX want a time above zero. The EXPIRE family takes any. */
export function lifetime(command: string, unit: TimeUnit, arg: unknown, positive = true): Lifetime {
  const relative = unit === 'EX' || unit === 'PX';
  const scale = unit === 'EX' || unit === 'EXAT' ? 1000 : 1;
  // The usual time needs no 64-bit arithmetic.
  const usual = typeof arg === 'string' && /^[1-9]\d{0,8}$/.test(arg) ? Number(arg) : arg;
  if (relative && typeof usual === 'number' && usual > 0 && (usual | 0) === usual)
    return new Lifetime('PX', String(usual * scale));

  const given = integer(arg);
  const milliseconds = given * BigInt(scale);
  // The server's clock decides the deadline. The local clock only detects an overflow.
  const absolute = relative ? milliseconds + BigInt(Date.now()) : milliseconds;
  if ((positive && given <= 0n) || milliseconds < INT64_MIN || absolute > INT64_MAX) {
    throw replyError(`invalid expire time in '${command}' command`);
  }
  return new Lifetime(relative ? 'PX' : 'PXAT', String(milliseconds), milliseconds > LATEST_DEADLINE);
}
