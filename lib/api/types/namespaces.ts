import type { Readable } from 'node:stream';
import type { Callback, ClientContext } from 'ioredis';
import type { PackLayout } from '../../namespace/layout';
import type { PackOptions } from '../../namespace/options';
import type { EitherOrder, MayCall, OnClient, PackClientCall, Word } from './arguments';

/** The options of `packScanStream`. */
export interface PackScanStreamOptions {
  /** Gives only the keys that match this glob pattern. By default it gives all. */
  match?: string;
  /** About how many keys to look at in each round trip, like `SCAN`'s `COUNT`. */
  count?: number;
}

type Cursor = number | string | Buffer;
type Match = [match: Word<'MATCH'>, pattern: string | Buffer];
type Count = [count: Word<'COUNT'>, keys: number | string];
type ScanOptions = [] | Match | Count | EitherOrder<Match, Count>;

type Scan<Page> = (namespace: string, cursor: Cursor, ...options: MayCall<ScanOptions, Page>) => Promise<Page>;

export interface NamespaceCalls<Context extends ClientContext> {
  /**
   * Creates or opens a namespace with these options, and resolves to the layout in force. The call is optional: the
   * first write to a namespace creates it with the defaults.
   *
   * @example
   * await redis.packDefine('users', { expectedKeys: 1_000_000 });
   */
  packDefine: PackClientCall<[options?: PackOptions | Callback<PackLayout> | undefined], PackLayout, Context>;

  /**
   * Gets one page of a namespace's keys and the next cursor, like `SCAN`. Start at cursor 0, and stop when 0 comes
   * back. Takes `MATCH` and a pattern, and `COUNT` and a number. A key may be returned more than once.
   *
   * @example
   * const [cursor, keys] = await redis.packScan('pages', 0, 'MATCH', '/blog/*', 'COUNT', 100);
   */
  packScan: OnClient<Context, Scan<[cursor: string, keys: string[]]>>;

  /** Gets one page of a namespace's keys and the next cursor, as Buffers. */
  packScanBuffer: OnClient<Context, Scan<[cursor: Buffer, keys: Buffer[]]>>;

  /**
   * Streams a namespace's keys in arrays, like ioredis's `scanStream`. A key may be given more than once.
   *
   * @example
   * for await (const keys of redis.packScanStream('pages', { match: '/blog/*' })) console.log(keys);
   */
  packScanStream: OnClient<Context, (namespace: string, options?: PackScanStreamOptions) => Readable>;

  /** Streams a namespace's keys in arrays of Buffers. A key may be given more than once. */
  packScanBufferStream: OnClient<Context, (namespace: string, options?: PackScanStreamOptions) => Readable>;

  /**
   * Iterates over a namespace's keys and values. An entry that exists throughout is given at least once.
   *
   * @example
   * for await (const [id, name] of redis.packEntries('users')) console.log(id, name);
   */
  packEntries: OnClient<Context, (namespace: string) => AsyncGenerator<[key: string, value: string], void>>;

  /** Iterates over a namespace's keys and values as Buffers. An entry that exists throughout is given at least once. */
  packEntriesBuffer: OnClient<Context, (namespace: string) => AsyncGenerator<[key: Buffer, value: Buffer], void>>;

  /** Counts a namespace's entries, leaving out those that have expired. It visits every bucket. */
  packCount: PackClientCall<[], number, Context>;

  /** Frees the memory of a namespace's expired entries, and resolves to their number. */
  packSweep: PackClientCall<[], number, Context>;

  /** Deletes all of a namespace's entries, and keeps its layout. */
  packClear: PackClientCall<[], 'OK', Context>;

  /** Deletes all of a namespace's entries and its layout, so that it can be defined again with other options. */
  packDrop: PackClientCall<[], 'OK', Context>;
}
