import type { Callback, ClientContext, Result } from 'ioredis';
import type { MayCall, PackKey, Word } from './arguments';

type Condition = Word<'NX' | 'XX' | 'GT' | 'LT'>;
type Conditions = MayCall<[] | [condition: Condition] | [condition: Condition, secondCondition: Condition], number>;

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

  /**
   * Sets a key's TTL in milliseconds, like `PEXPIRE`. Returns 1, or 0 if the key does not exist or a condition (`NX`,
   * `XX`, `GT` or `LT`) fails.
   */
  packPexpire(
    namespace: string,
    key: PackKey,
    milliseconds: number | string,
    ...conditions: Conditions
  ): Result<number, Context>;

  /**
   * Makes a key expire at a Unix time in seconds, like `EXPIREAT`. Returns 1, or 0 if the key does not exist or a
   * condition (`NX`, `XX`, `GT` or `LT`) fails.
   */
  packExpireat(
    namespace: string,
    key: PackKey,
    unixSeconds: number | string,
    ...conditions: Conditions
  ): Result<number, Context>;

  /**
   * Makes a key expire at a Unix time in milliseconds, like `PEXPIREAT`. Returns 1, or 0 if the key does not exist or a
   * condition (`NX`, `XX`, `GT` or `LT`) fails.
   */
  packPexpireat(
    namespace: string,
    key: PackKey,
    unixMilliseconds: number | string,
    ...conditions: Conditions
  ): Result<number, Context>;

  /** Removes a key's TTL, like `PERSIST`. Returns 1, or 0 if the key does not exist or has no TTL. */
  packPersist(namespace: string, key: PackKey, callback?: Callback<number>): Result<number, Context>;

  /**
   * Gets the seconds until a key expires, like `TTL`. Returns -1 if the key has no TTL, and -2 if it does not exist.
   */
  packTtl(namespace: string, key: PackKey, callback?: Callback<number>): Result<number, Context>;

  /**
   * Gets the milliseconds until a key expires, like `PTTL`. Returns -1 if the key has no TTL, and -2 if it does not
   * exist.
   */
  packPttl(namespace: string, key: PackKey, callback?: Callback<number>): Result<number, Context>;

  /**
   * Gets the Unix time in seconds at which a key expires, like `EXPIRETIME`. Returns -1 if the key has no TTL, and -2
   * if it does not exist.
   */
  packExpiretime(namespace: string, key: PackKey, callback?: Callback<number>): Result<number, Context>;

  /**
   * Gets the Unix time in milliseconds at which a key expires, like `PEXPIRETIME`. Returns -1 if the key has no TTL,
   * and -2 if it does not exist.
   */
  packPexpiretime(namespace: string, key: PackKey, callback?: Callback<number>): Result<number, Context>;
}
