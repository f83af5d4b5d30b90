import type { Callback, ClientContext, Result } from 'ioredis';
import type { ListOf, PackKey, TimeUnit, Word } from './arguments';

type Byfloat = Word<'BYFLOAT'>;
type IntegerWord = Word<'BYINT' | 'SATURATE' | 'LBOUND' | 'UBOUND' | TimeUnit | 'PERSIST' | 'ENX'>;
/** An option that is known not to be `BYFLOAT`. */
type IntegerOption = IntegerWord | number | `${number}`;
/** An amount may be any string. With `& {}`, the editor still suggests the words. */
type IncrexOption = IntegerWord | Byfloat | number | (string & {});

type Integers = [value: number, added: number];
type Floats = [value: string, added: string];

/** Floats if one of the options is `BYFLOAT`. Either kind if that is not known until the program runs. */
type IncrexReply<Options extends unknown[]> = Options extends [infer First, ...infer Rest]
  ? First extends Byfloat
    ? Floats
    : IncrexReply<Rest>
  : Options extends IntegerOption[]
    ? Integers
    : Integers | Floats;

export interface CounterCommands<Context extends ClientContext> {
  /** Adds 1 to a counter and returns the new value, like `INCR`. A missing key counts as 0. */
  packIncr(namespace: string, key: PackKey, callback?: Callback<number>): Result<number, Context>;

  /** Subtracts 1 from a counter and returns the new value, like `DECR`. A missing key counts as 0. */
  packDecr(namespace: string, key: PackKey, callback?: Callback<number>): Result<number, Context>;

  /** Adds a whole number to a counter and returns the new value, like `INCRBY`. */
  packIncrby(
    namespace: string,
    key: PackKey,
    increment: number | string,
    callback?: Callback<number>,
  ): Result<number, Context>;

  /** Subtracts a whole number from a counter and returns the new value, like `DECRBY`. */
  packDecrby(
    namespace: string,
    key: PackKey,
    decrement: number | string,
    callback?: Callback<number>,
  ): Result<number, Context>;

  /** Adds a floating-point number to a counter and returns the new value as a string, like `INCRBYFLOAT`. */
  packIncrbyfloat(
    namespace: string,
    key: PackKey,
    increment: number | string,
    callback?: Callback<string>,
  ): Result<string, Context>;

  /**
   * Adds to a counter within bounds and sets its TTL in one step, like `INCREX`. Returns the counter's value and the
   * amount added, as numbers, or as strings with `BYFLOAT`. The options go in any order:
   *
   * - `BYINT` or `BYFLOAT` and an amount. The default is to add 1.
   * - `LBOUND` or `UBOUND` and a bound. A call that would cross it adds nothing, or with `SATURATE` stops at the bound.
   * - `EX`, `PX`, `EXAT` or `PXAT` and a time, or `PERSIST`. With `ENX`, a key that has a TTL keeps it.
   *
   * @example
   * // At most 100 requests a minute.
   * const [count, added] = await redis.packIncrex('limits', 'user-42', 'UBOUND', 100, 'EX', 60, 'ENX');
   * const isAllowed = added > 0;
   */
  packIncrex<Options extends IncrexOption[]>(
    namespace: string,
    key: PackKey,
    ...options: Options
  ): Result<IncrexReply<Options>, Context>;
  packIncrex(namespace: string, key: PackKey, ...options: ListOf<IntegerOption, Integers>): Result<Integers, Context>;
  packIncrex(
    namespace: string,
    key: PackKey,
    ...options: ListOf<IncrexOption, Integers | Floats>
  ): Result<Integers | Floats, Context>;
  packIncrex(namespace: string, key: PackKey, ...options: IncrexOption[]): Result<Integers | Floats, Context>;
}
