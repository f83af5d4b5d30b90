import type { Callback, ClientContext, Result } from 'ioredis';
import type { EitherOrder, MayCall, PackKey, PackValue, Time, Word } from './arguments';

type Lifetime = Time | [keep: Word<'KEEPTTL'>];
type Condition = [condition: Word<'NX' | 'XX'>] | [condition: Word<'IFEQ' | 'IFNE'>, comparedWith: PackValue];
type Conditional = Condition | EitherOrder<Condition, Lifetime>;
type Get = [get: Word<'GET'>];

type SetAlways = MayCall<[] | Lifetime, 'OK'>;
type SetIf = MayCall<Conditional, 'OK' | null>;
type SetAndGet<Text> = MayCall<
  | Get
  | EitherOrder<Get, Lifetime | Conditional>
  | [...Condition, ...Get, ...Lifetime]
  | [...Lifetime, ...Get, ...Condition],
  Text | null
>;
type SetOptions<Text> = SetAlways | SetIf | SetAndGet<Text>;

export interface WriteCommands<Context extends ClientContext> {
  /**
   * Sets a key's value, like `SET`. The options are a TTL (`EX`, `PX`, `EXAT` or `PXAT` and a time, or `KEEPTTL`), a
   * condition (`NX`, `XX`, or `IFEQ` or `IFNE` and a value), and `GET`.
   *
   * @example
   * await redis.packSet('users', 42, JSON.stringify({ name: 'Ada' }));
   * await redis.packSet('sessions', 'f3a9', '42', 'EX', 1800);
   */
  packSet(namespace: string, key: PackKey, value: PackValue, ...options: SetAlways): Result<'OK', Context>;
  /**
   * Sets a key's value if the key is missing (`NX`), exists (`XX`), holds a given value (`IFEQ`) or does not (`IFNE`).
   * Returns null if the condition fails.
   *
   * @example
   * const locked = await redis.packSet('locks', 'report', 'worker-1', 'NX', 'PX', 30_000);
   */
  packSet(namespace: string, key: PackKey, value: PackValue, ...options: SetIf): Result<'OK' | null, Context>;
  /**
   * Sets a key's value and returns the old one, or null if the key did not exist, like `SET` with `GET`.
   *
   * @example
   * const oldName = await redis.packSet('users', 42, 'Ada', 'GET');
   */
  packSet(
    namespace: string,
    key: PackKey,
    value: PackValue,
    ...options: SetAndGet<string>
  ): Result<string | null, Context>;
  packSet(
    namespace: string,
    key: PackKey,
    value: PackValue,
    ...options: SetOptions<string>
  ): Result<string | null, Context>;

  /** Sets a key's value, as `packSet` does. With `GET`, it returns the old value as a Buffer. */
  packSetBuffer(namespace: string, key: PackKey, value: PackValue, ...options: SetAlways): Result<'OK', Context>;
  packSetBuffer(namespace: string, key: PackKey, value: PackValue, ...options: SetIf): Result<'OK' | null, Context>;
  packSetBuffer(
    namespace: string,
    key: PackKey,
    value: PackValue,
    ...options: SetAndGet<Buffer>
  ): Result<Buffer | null, Context>;
  packSetBuffer(
    namespace: string,
    key: PackKey,
    value: PackValue,
    ...options: SetOptions<Buffer>
  ): Result<Buffer | 'OK' | null, Context>;

  /** Sets a key's value with a TTL in seconds, like `SETEX`. */
  packSetex(
    namespace: string,
    key: PackKey,
    seconds: number | string,
    value: PackValue,
    callback?: Callback<'OK'>,
  ): Result<'OK', Context>;

  /** Sets a key's value with a TTL in milliseconds, like `PSETEX`. */
  packPsetex(
    namespace: string,
    key: PackKey,
    milliseconds: number | string,
    value: PackValue,
    callback?: Callback<'OK'>,
  ): Result<'OK', Context>;

  /** Sets a key's value only if the key does not exist, like `SETNX`. Returns 1 if it was set, and 0 if not. */
  packSetnx(namespace: string, key: PackKey, value: PackValue, callback?: Callback<number>): Result<number, Context>;

  /** Sets a key's value, removes its TTL and returns the old value or null, like `GETSET`. */
  packGetset(
    namespace: string,
    key: PackKey,
    value: PackValue,
    callback?: Callback<string | null>,
  ): Result<string | null, Context>;

  /** Sets a key's value, removes its TTL and returns the old value as a Buffer, or null. */
  packGetsetBuffer(
    namespace: string,
    key: PackKey,
    value: PackValue,
    callback?: Callback<Buffer | null>,
  ): Result<Buffer | null, Context>;

  /**
   * Deletes a key, like `DELEX`. With `IFEQ` or `IFNE`, it first compares the key's value. Returns 1 if the key was
   * deleted, and 0 if not.
   *
   * @example
   * const released = await redis.packDelex('locks', 'report', 'IFEQ', 'worker-1');
   */
  packDelex(namespace: string, key: PackKey, callback?: Callback<number>): Result<number, Context>;
  packDelex(
    namespace: string,
    key: PackKey,
    condition: Word<'IFEQ' | 'IFNE'>,
    value: PackValue,
    callback?: Callback<number>,
  ): Result<number, Context>;
}
