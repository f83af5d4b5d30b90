import type { Callback, ClientContext, Result } from 'ioredis';
import type { MayCall, PackKey, ThenCall, Time, Word } from './arguments';

type GetexOptions = [] | Time | [persist: Word<'PERSIST'>];

export interface ReadCommands<Context extends ClientContext> {
  /**
   * Gets a key's value, or null if the key does not exist, like `GET`.
   *
   * @example
   * const name = await redis.packGet('users', 42);
   */
  packGet(namespace: string, key: PackKey, callback?: Callback<string | null>): Result<string | null, Context>;

  /**
   * Gets a key's value as a Buffer, or null if the key does not exist.
   *
   * @example
   * const bytes = await redis.packGetBuffer('icons', 'home');
   */
  packGetBuffer(namespace: string, key: PackKey, callback?: Callback<Buffer | null>): Result<Buffer | null, Context>;

  /**
   * Deletes a key and returns its value, or null if the key did not exist, like `GETDEL`.
   *
   * @example
   * const userId = await redis.packGetdel('resets', 'f3a9');
   */
  packGetdel(namespace: string, key: PackKey, callback?: Callback<string | null>): Result<string | null, Context>;

  /**
   * Deletes a key and returns its value as a Buffer, or null if the key did not exist.
   *
   * @example
   * const bytes = await redis.packGetdelBuffer('challenges', 'f3a9');
   */
  packGetdelBuffer(namespace: string, key: PackKey, callback?: Callback<Buffer | null>): Result<Buffer | null, Context>;

  /**
   * Gets a key's value and changes its TTL, like `GETEX`. Takes `EX`, `PX`, `EXAT` or `PXAT` and a time, or `PERSIST`.
   *
   * @example
   * const session = await redis.packGetex('sessions', 'f3a9', 'EX', 1800);
   */
  packGetex(namespace: string, key: PackKey, ...options: GetexOptions): Result<string | null, Context>;
  packGetex(
    namespace: string,
    key: PackKey,
    ...options: ThenCall<GetexOptions, string | null>
  ): Result<string | null, Context>;
  packGetex(
    namespace: string,
    ...args: MayCall<[key: PackKey, ...GetexOptions], string | null>
  ): Result<string | null, Context>;
  packGetex(
    namespace: string,
    key: PackKey,
    ...options: MayCall<GetexOptions, string | null>
  ): Result<string | null, Context>;

  /**
   * Gets a key's value as a Buffer and changes its TTL. Takes the options of `packGetex`.
   *
   * @example
   * const bytes = await redis.packGetexBuffer('icons', 'home', 'EX', 3600);
   */
  packGetexBuffer(namespace: string, key: PackKey, ...options: GetexOptions): Result<Buffer | null, Context>;
  packGetexBuffer(
    namespace: string,
    key: PackKey,
    ...options: ThenCall<GetexOptions, Buffer | null>
  ): Result<Buffer | null, Context>;
  packGetexBuffer(
    namespace: string,
    ...args: MayCall<[key: PackKey, ...GetexOptions], Buffer | null>
  ): Result<Buffer | null, Context>;
  packGetexBuffer(
    namespace: string,
    key: PackKey,
    ...options: MayCall<GetexOptions, Buffer | null>
  ): Result<Buffer | null, Context>;

  /**
   * Gets the length of a key's value in bytes, or 0 if the key does not exist, like `STRLEN`.
   *
   * @example
   * const length = await redis.packStrlen('users', 42);
   */
  packStrlen(namespace: string, key: PackKey, callback?: Callback<number>): Result<number, Context>;
}
