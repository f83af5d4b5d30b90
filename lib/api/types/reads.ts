import type { Callback, ClientContext, Result } from 'ioredis';
import type { MayCall, PackKey, Time, Word } from './arguments';

type GetexOptions<Text> = MayCall<[] | Time | [persist: Word<'PERSIST'>], Text | null>;

export interface ReadCommands<Context extends ClientContext> {
  /** Gets a key's value, or null if the key does not exist, like `GET`. */
  packGet(namespace: string, key: PackKey, callback?: Callback<string | null>): Result<string | null, Context>;

  /** Gets a key's value as a Buffer, or null if the key does not exist. */
  packGetBuffer(namespace: string, key: PackKey, callback?: Callback<Buffer | null>): Result<Buffer | null, Context>;

  /** Deletes a key and returns its value, or null if the key did not exist, like `GETDEL`. */
  packGetdel(namespace: string, key: PackKey, callback?: Callback<string | null>): Result<string | null, Context>;

  /** Deletes a key and returns its value as a Buffer, or null if the key did not exist. */
  packGetdelBuffer(namespace: string, key: PackKey, callback?: Callback<Buffer | null>): Result<Buffer | null, Context>;

  /**
   * Gets a key's value and changes its TTL, like `GETEX`. Takes `EX`, `PX`, `EXAT` or `PXAT` and a time, or `PERSIST`.
   *
   * @example
   * const session = await redis.packGetex('sessions', 'f3a9', 'EX', 1800);
   */
  packGetex(namespace: string, key: PackKey, ...options: GetexOptions<string>): Result<string | null, Context>;

  /** Gets a key's value as a Buffer and changes its TTL. Takes the options of `packGetex`. */
  packGetexBuffer(namespace: string, key: PackKey, ...options: GetexOptions<Buffer>): Result<Buffer | null, Context>;

  /** Gets the length of a key's value in bytes, or 0 if the key does not exist, like `STRLEN`. */
  packStrlen(namespace: string, key: PackKey, callback?: Callback<number>): Result<number, Context>;
}
