import type { Callback, ClientContext, Result } from 'ioredis';
import type { ListOf, PackKey, PackValue } from './arguments';

type Keys = PackKey | readonly PackKey[];
/** An object whose members are values. Unlike a `Record`, this also fits a type that is declared as an interface. */
type ValuesIn<Entries> = object & { readonly [Key in keyof Entries]: PackValue };
type EntryList = readonly PackValue[] | ReadonlyMap<PackKey, PackValue>;

export interface BulkCommands<Context extends ClientContext> {
  /** Deletes keys and returns how many existed, like `DEL`. Takes keys, or an array of them. */
  packDel(namespace: string, ...keys: ListOf<Keys, number>): Result<number, Context>;

  /** Deletes keys and returns how many existed, like `UNLINK`. Takes keys, or an array of them. */
  packUnlink(namespace: string, ...keys: ListOf<Keys, number>): Result<number, Context>;

  /** Counts how many of these keys exist, like `EXISTS`. Takes keys, or an array of them. */
  packExists(namespace: string, ...keys: ListOf<Keys, number>): Result<number, Context>;

  /** Gets the values of several keys in order, with null for each missing key, like `MGET`. */
  packMget(namespace: string, ...keys: ListOf<Keys, (string | null)[]>): Result<(string | null)[], Context>;

  /** Gets the values of several keys in order as Buffers, with null for each missing key. */
  packMgetBuffer(namespace: string, ...keys: ListOf<Keys, (Buffer | null)[]>): Result<(Buffer | null)[], Context>;

  /**
   * Sets several keys, like `MSET`. Takes keys and values in turn, an array of those, an object or a `Map`.
   *
   * @example
   * await redis.packMset('users', { 42: 'Ada', 43: 'Grace' });
   */
  packMset<Entries extends ValuesIn<Entries>>(
    namespace: string,
    entries: Entries | EntryList,
    callback?: Callback<'OK'>,
  ): Result<'OK', Context>;
  packMset(namespace: string, ...keysAndValues: ListOf<PackValue, 'OK'>): Result<'OK', Context>;

  /**
   * Sets several keys only if none of them exists, like `MSETNX`. Takes the arguments of `packMset`. Returns 1 if the
   * keys were set, and 0 if not.
   */
  packMsetnx<Entries extends ValuesIn<Entries>>(
    namespace: string,
    entries: Entries | EntryList,
    callback?: Callback<number>,
  ): Result<number, Context>;
  packMsetnx(namespace: string, ...keysAndValues: ListOf<PackValue, number>): Result<number, Context>;

  /**
   * Sets `numkeys` keys with one TTL, like `MSETEX`. After the keys and values come `NX` or `XX`, and `EX`, `PX`,
   * `EXAT` or `PXAT` and a time, or `KEEPTTL`. Returns 1 if the keys were set, and 0 if the condition fails.
   *
   * @example
   * await redis.packMsetex('quotes', 2, 'EUR', 1.08, 'GBP', 1.27, 'EX', 60);
   */
  packMsetex(
    namespace: string,
    numkeys: number | string,
    ...pairsAndOptions: ListOf<PackValue, number>
  ): Result<number, Context>;
}
