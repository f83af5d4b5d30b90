import type { Callback, ClientContext, Result } from 'ioredis';
import type { PackKey, PackValue, ThenCall } from './arguments';

type Keys = PackKey | readonly PackKey[];
type Entries = readonly PackValue[] | object | ReadonlyMap<PackKey, PackValue>;
type Pairs = PackValue[] | [entries: Entries];

export interface BulkCommands<Context extends ClientContext> {
  /**
   * Deletes keys and returns how many existed, like `DEL`. Takes keys, or an array of them.
   *
   * @example
   * const deleted = await redis.packDel('users', 42, 43);
   */
  packDel(namespace: string, keys: Keys, ...moreKeys: Keys[]): Result<number, Context>;
  packDel(namespace: string, keys: Keys, ...moreKeys: ThenCall<Keys[], number>): Result<number, Context>;
  packDel(namespace: string, ...keys: ThenCall<Keys[], number>): Result<number, Context>;
  packDel(namespace: string, ...keys: Keys[]): Result<number, Context>;

  /**
   * Deletes keys and returns how many existed, like `UNLINK`. Takes keys, or an array of them.
   *
   * @example
   * const deleted = await redis.packUnlink('users', [42, 43]);
   */
  packUnlink(namespace: string, keys: Keys, ...moreKeys: Keys[]): Result<number, Context>;
  packUnlink(namespace: string, keys: Keys, ...moreKeys: ThenCall<Keys[], number>): Result<number, Context>;
  packUnlink(namespace: string, ...keys: ThenCall<Keys[], number>): Result<number, Context>;
  packUnlink(namespace: string, ...keys: Keys[]): Result<number, Context>;

  /**
   * Counts how many of these keys exist, like `EXISTS`. Takes keys, or an array of them.
   *
   * @example
   * const isKnown = (await redis.packExists('users', 42)) === 1;
   */
  packExists(namespace: string, keys: Keys, ...moreKeys: Keys[]): Result<number, Context>;
  packExists(namespace: string, keys: Keys, ...moreKeys: ThenCall<Keys[], number>): Result<number, Context>;
  packExists(namespace: string, ...keys: ThenCall<Keys[], number>): Result<number, Context>;
  packExists(namespace: string, ...keys: Keys[]): Result<number, Context>;

  /**
   * Gets the values of several keys in order, with null for each missing key, like `MGET`.
   *
   * @example
   * const [ada, grace] = await redis.packMget('users', [42, 43]);
   */
  packMget(namespace: string, keys: Keys, ...moreKeys: Keys[]): Result<(string | null)[], Context>;
  packMget(
    namespace: string,
    keys: Keys,
    ...moreKeys: ThenCall<Keys[], (string | null)[]>
  ): Result<(string | null)[], Context>;
  packMget(namespace: string, ...keys: ThenCall<Keys[], (string | null)[]>): Result<(string | null)[], Context>;
  packMget(namespace: string, ...keys: Keys[]): Result<(string | null)[], Context>;

  /**
   * Gets the values of several keys in order as Buffers, with null for each missing key.
   *
   * @example
   * const [home, search] = await redis.packMgetBuffer('icons', ['home', 'search']);
   */
  packMgetBuffer(namespace: string, keys: Keys, ...moreKeys: Keys[]): Result<(Buffer | null)[], Context>;
  packMgetBuffer(
    namespace: string,
    keys: Keys,
    ...moreKeys: ThenCall<Keys[], (Buffer | null)[]>
  ): Result<(Buffer | null)[], Context>;
  packMgetBuffer(namespace: string, ...keys: ThenCall<Keys[], (Buffer | null)[]>): Result<(Buffer | null)[], Context>;
  packMgetBuffer(namespace: string, ...keys: Keys[]): Result<(Buffer | null)[], Context>;

  /**
   * Sets several keys, like `MSET`. Takes keys and values in turn, an array of those, an object or a `Map`.
   *
   * @example
   * await redis.packMset('users', { 42: 'Ada', 43: 'Grace' });
   */
  packMset(namespace: string, key: PackKey, value: PackValue, ...more: PackValue[]): Result<'OK', Context>;
  packMset(namespace: string, entries: Entries, callback?: Callback<'OK'>): Result<'OK', Context>;
  packMset(namespace: string, ...keysAndValues: ThenCall<Pairs, 'OK'>): Result<'OK', Context>;
  packMset(namespace: string, ...keysAndValues: Pairs): Result<'OK', Context>;
  packMset(namespace: string, ...keysAndValues: PackValue[]): Result<'OK', Context>;

  /**
   * Sets several keys only if none of them exists, like `MSETNX`. Takes the arguments of `packMset`. Returns 1 if the
   * keys were set, and 0 if not.
   *
   * @example
   * const booked = await redis.packMsetnx('{seats}', { '12A': 'Ada', '12B': 'Grace' });
   */
  packMsetnx(namespace: string, key: PackKey, value: PackValue, ...more: PackValue[]): Result<number, Context>;
  packMsetnx(namespace: string, entries: Entries, callback?: Callback<number>): Result<number, Context>;
  packMsetnx(namespace: string, ...keysAndValues: ThenCall<Pairs, number>): Result<number, Context>;
  packMsetnx(namespace: string, ...keysAndValues: Pairs): Result<number, Context>;
  packMsetnx(namespace: string, ...keysAndValues: PackValue[]): Result<number, Context>;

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
    key: PackKey,
    value: PackValue,
    ...more: PackValue[]
  ): Result<number, Context>;
  packMsetex(
    namespace: string,
    numkeys: number | string,
    key: PackKey,
    value: PackValue,
    ...more: ThenCall<PackValue[], number>
  ): Result<number, Context>;
  packMsetex(
    namespace: string,
    numkeys: number | string,
    ...pairsAndOptions: ThenCall<PackValue[], number>
  ): Result<number, Context>;
  packMsetex(namespace: string, numkeys: number | string, ...pairsAndOptions: PackValue[]): Result<number, Context>;
}
