import type { Callback, ClientContext, Result } from 'ioredis';
import type { PackLayout } from '../namespace/layout';
import type { PackOptions } from '../namespace/options';

export type PackKey = string | number | Buffer;
export type PackValue = string | number | Buffer;

type Word<T extends string> = T | Lowercase<T> | Capitalize<Lowercase<T>>;
type Amount = number | string;
type EitherOrder<A extends unknown[], B extends unknown[]> = [...A, ...B] | [...B, ...A];

type Time = [unit: Word<'EX' | 'PX' | 'EXAT' | 'PXAT'>, time: Amount];
type Lifetime = Time | [keep: Word<'KEEPTTL'>];
type Condition = [condition: Word<'NX' | 'XX'>];
type Get = [get: Word<'GET'>];

type SetAlways = [] | Lifetime;
type SetIf = Condition | EitherOrder<Condition, Lifetime>;
type SetAndGet =
  Get | EitherOrder<Get, Lifetime | SetIf> | [...Condition, ...Get, ...Lifetime] | [...Lifetime, ...Get, ...Condition];
type ExpireCondition = Word<'NX' | 'XX' | 'GT' | 'LT'>;
type Match = [match: Word<'MATCH'>, pattern: string | Buffer];
type Count = [count: Word<'COUNT'>, keys: Amount];

type Key = [key: PackKey];
type Keys = PackKey[] | [keys: readonly PackKey[]];
type Pairs = PackValue[] | [pairs: readonly PackValue[] | object | ReadonlyMap<PackKey, PackValue>];
type Expire = [...Key, time: Amount, ...conditions: [] | [ExpireCondition] | [ExpireCondition, ExpireCondition]];
type Getex = [...Key, ...options: [] | Time | [persist: Word<'PERSIST'>]];
type Scan = [cursor: Amount | Buffer, ...options: [] | Match | Count | EitherOrder<Match, Count>];

type Then<Args extends unknown[], Reply> = [...Args, callback: Callback<Reply> | undefined];

interface Signatures<Args extends unknown[], Reply, Returns> {
  (namespace: string, ...args: Args): Returns;
  (namespace: string, ...args: Then<Args, Reply>): Returns;
}

/** A command that takes a namespace, these arguments and perhaps a callback. */
type PackCommand<Args extends unknown[], Reply, Context extends ClientContext> = Signatures<
  Args,
  Reply,
  Result<Reply, Context>
>;

type Pair = [...Key, value: PackValue];

interface SetSignatures<Text, Always, If, AndGet> {
  (namespace: string, ...args: [...Pair, ...SetAlways]): Always;
  (namespace: string, ...args: [...Pair, ...SetIf]): If;
  (namespace: string, ...args: [...Pair, ...SetAndGet]): AndGet;
  (namespace: string, ...args: Then<[...Pair, ...SetAlways], 'OK'>): Always;
  (namespace: string, ...args: Then<[...Pair, ...SetIf], 'OK' | null>): If;
  (namespace: string, ...args: Then<[...Pair, ...SetAndGet], Text | null>): AndGet;
}

type SetCommand<Text, Context extends ClientContext> = SetSignatures<
  Text,
  Result<'OK', Context>,
  Result<'OK' | null, Context>,
  Result<Text | null, Context>
>;

/** On a pipeline, such a method cannot be called. */
export type OnClient<Context extends ClientContext, Method> = Context extends { type: 'pipeline' } ? never : Method;

export type PackClientCall<Args extends unknown[], Reply, Context extends ClientContext> = OnClient<
  Context,
  PackCommand<Args, Reply, { type: 'default' }>
>;

/** The methods that the import adds. Each takes a namespace, then the arguments of the plain command. */
export interface PackCommands<Context extends ClientContext = { type: 'default' }> {
  packSet: SetCommand<string, Context>;
  packSetBuffer: SetCommand<Buffer, Context>;
  packGet: PackCommand<Key, string | null, Context>;
  packGetBuffer: PackCommand<Key, Buffer | null, Context>;
  packGetdel: PackCommand<Key, string | null, Context>;
  packGetdelBuffer: PackCommand<Key, Buffer | null, Context>;
  packGetex: PackCommand<Getex, string | null, Context>;
  packGetexBuffer: PackCommand<Getex, Buffer | null, Context>;
  packDel: PackCommand<Keys, number, Context>;
  packExists: PackCommand<Keys, number, Context>;
  packMset: PackCommand<Pairs, 'OK', Context>;
  packMget: PackCommand<Keys, (string | null)[], Context>;
  packMgetBuffer: PackCommand<Keys, (Buffer | null)[], Context>;

  packIncr: PackCommand<Key, number, Context>;
  packDecr: PackCommand<Key, number, Context>;
  packIncrby: PackCommand<[...Key, increment: Amount], number, Context>;
  packDecrby: PackCommand<[...Key, decrement: Amount], number, Context>;
  packIncrbyfloat: PackCommand<[...Key, increment: Amount], string, Context>;

  packExpire: PackCommand<Expire, number, Context>;
  packPexpire: PackCommand<Expire, number, Context>;
  packExpireat: PackCommand<Expire, number, Context>;
  packPexpireat: PackCommand<Expire, number, Context>;
  packPersist: PackCommand<Key, number, Context>;
  packTtl: PackCommand<Key, number, Context>;
  packPttl: PackCommand<Key, number, Context>;

  /** Creates or opens a namespace, and resolves to the layout in force. Optional. */
  packDefine: PackClientCall<[] | [options: PackOptions | undefined], PackLayout, Context>;
  packScan: PackClientCall<Scan, [cursor: string, keys: string[]], Context>;
  packScanBuffer: PackClientCall<Scan, [cursor: Buffer, keys: Buffer[]], Context>;
  /** Every live entry, with SCAN's guarantee. */
  packEntries: OnClient<Context, (namespace: string) => AsyncGenerator<[key: string, value: string], void>>;
  packEntriesBuffer: OnClient<Context, (namespace: string) => AsyncGenerator<[key: Buffer, value: Buffer], void>>;
  /** The number of live entries. */
  packCount: PackClientCall<[], number, Context>;
  /** Frees the memory of expired entries, and resolves to their number. */
  packSweep: PackClientCall<[], number, Context>;
  /** Deletes the entries, and keeps the layout. */
  packClear: PackClientCall<[], 'OK', Context>;
  /** Deletes the entries and the layout. */
  packDrop: PackClientCall<[], 'OK', Context>;
}
