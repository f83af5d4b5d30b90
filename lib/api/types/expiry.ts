import type { Callback, ClientContext, Result } from 'ioredis';
import type { MayCall, PackKey, ThenCall, Word } from './arguments';

type Condition = Word<'NX' | 'XX' | 'GT' | 'LT'>;
type Conditions = [] | [condition: Condition] | [condition: Condition, secondCondition: Condition];
type ExpireArguments = MayCall<[key: PackKey, time: number | string, ...Conditions], number>;

export interface ExpiryCommands<Context extends ClientContext> {
  /**
   * Sets a key's TTL in seconds, like `EXPIRE`. Returns 1, or 0 if the key does not exist or a condition (`NX`, `XX`,
   * `GT` or `LT`) fails.
   *
   * @example
   * await redis.packExpire('sessions', 'f3a9', 1800);
   */
  packExpire(
    namespace: string,
    key: PackKey,
    seconds: number | string,
    ...conditions: Conditions
  ): Result<number, Context>;
  packExpire(
    namespace: string,
    key: PackKey,
    seconds: number | string,
    ...conditions: ThenCall<Conditions, number>
  ): Result<number, Context>;
  packExpire(namespace: string, ...args: ExpireArguments): Result<number, Context>;
  packExpire(
    namespace: string,
    key: PackKey,
    seconds: number | string,
    condition?: Condition,
    callback?: Callback<number>,
  ): Result<number, Context>;

  /**
   * Sets a key's TTL in milliseconds, like `PEXPIRE`. Returns 1, or 0 if the key does not exist or a condition (`NX`,
   * `XX`, `GT` or `LT`) fails.
   *
   * @example
   * await redis.packPexpire('locks', 'report', 30_000, 'GT');
   */
  packPexpire(
    namespace: string,
    key: PackKey,
    milliseconds: number | string,
    ...conditions: Conditions
  ): Result<number, Context>;
  packPexpire(
    namespace: string,
    key: PackKey,
    milliseconds: number | string,
    ...conditions: ThenCall<Conditions, number>
  ): Result<number, Context>;
  packPexpire(namespace: string, ...args: ExpireArguments): Result<number, Context>;
  packPexpire(
    namespace: string,
    key: PackKey,
    milliseconds: number | string,
    condition?: Condition,
    callback?: Callback<number>,
  ): Result<number, Context>;

  /**
   * Makes a key expire at a Unix time in seconds, like `EXPIREAT`. Returns 1, or 0 if the key does not exist or a
   * condition (`NX`, `XX`, `GT` or `LT`) fails.
   *
   * @example
   * await redis.packExpireat('offers', 'spring', Date.parse('2040-06-01') / 1000);
   */
  packExpireat(
    namespace: string,
    key: PackKey,
    unixSeconds: number | string,
    ...conditions: Conditions
  ): Result<number, Context>;
  packExpireat(
    namespace: string,
    key: PackKey,
    unixSeconds: number | string,
    ...conditions: ThenCall<Conditions, number>
  ): Result<number, Context>;
  packExpireat(namespace: string, ...args: ExpireArguments): Result<number, Context>;
  packExpireat(
    namespace: string,
    key: PackKey,
    unixSeconds: number | string,
    condition?: Condition,
    callback?: Callback<number>,
  ): Result<number, Context>;

  /**
   * Makes a key expire at a Unix time in milliseconds, like `PEXPIREAT`. Returns 1, or 0 if the key does not exist or a
   * condition (`NX`, `XX`, `GT` or `LT`) fails.
   *
   * @example
   * await redis.packPexpireat('offers', 'spring', Date.parse('2040-06-01'));
   */
  packPexpireat(
    namespace: string,
    key: PackKey,
    unixMilliseconds: number | string,
    ...conditions: Conditions
  ): Result<number, Context>;
  packPexpireat(
    namespace: string,
    key: PackKey,
    unixMilliseconds: number | string,
    ...conditions: ThenCall<Conditions, number>
  ): Result<number, Context>;
  packPexpireat(namespace: string, ...args: ExpireArguments): Result<number, Context>;
  packPexpireat(
    namespace: string,
    key: PackKey,
    unixMilliseconds: number | string,
    condition?: Condition,
    callback?: Callback<number>,
  ): Result<number, Context>;

  /**
   * Removes a key's TTL, like `PERSIST`. Returns 1, or 0 if the key does not exist or has no TTL.
   *
   * @example
   * await redis.packPersist('sessions', 'f3a9');
   */
  packPersist(namespace: string, key: PackKey, callback?: Callback<number>): Result<number, Context>;

  /**
   * Gets the seconds until a key expires, like `TTL`. Returns -1 if the key has no TTL, and -2 if it does not exist.
   *
   * @example
   * const seconds = await redis.packTtl('sessions', 'f3a9');
   */
  packTtl(namespace: string, key: PackKey, callback?: Callback<number>): Result<number, Context>;

  /**
   * Gets the milliseconds until a key expires, like `PTTL`. Returns -1 if the key has no TTL, and -2 if it does not
   * exist.
   *
   * @example
   * const milliseconds = await redis.packPttl('locks', 'report');
   */
  packPttl(namespace: string, key: PackKey, callback?: Callback<number>): Result<number, Context>;

  /**
   * Gets the Unix time in seconds at which a key expires, like `EXPIRETIME`. Returns -1 if the key has no TTL, and -2
   * if it does not exist.
   *
   * @example
   * const unixSeconds = await redis.packExpiretime('offers', 'spring');
   */
  packExpiretime(namespace: string, key: PackKey, callback?: Callback<number>): Result<number, Context>;

  /**
   * Gets the Unix time in milliseconds at which a key expires, like `PEXPIRETIME`. Returns -1 if the key has no TTL,
   * and -2 if it does not exist.
   *
   * @example
   * const unixMilliseconds = await redis.packPexpiretime('offers', 'spring');
   */
  packPexpiretime(namespace: string, key: PackKey, callback?: Callback<number>): Result<number, Context>;
}
