/** What the estimates and the advice need to know of the server at hand. */
import { DEFAULT_LISTPACK_ENTRIES } from '../../format/sizing';
import type { Connection } from '../../ioredis/connection';
import { configOf } from '../../server/info';
import { askLimits, type Limits } from '../../server/limits';
import { indexedPrefixes } from '../../server/search-indexes';
import type { Keyspace } from '../../server/keyspace';
import { findNamespaces, type Namespaces } from '../../storage/namespaces';

/** What a server's structures cost in bytes, beyond the names and values in them. Fitted to `used_memory`. */
export interface Costs {
  /** A key, as MEMORY USAGE counts it. */
  readonly key: number;
  /** What MEMORY USAGE leaves out: a key's place in the table of keys, and in the table of expiries. */
  readonly listed: number;
  readonly expiry: number;
  /** What a key takes in either table only if another key has the same place there. */
  readonly collision?: number;
  /** A field of a hash that is a hash table. */
  readonly field: number;
  /** What MEMORY USAGE leaves out for each element of a hash table. Negative where it counts too much. */
  readonly element: number;
  /** The same for a set. */
  readonly member: number;
  /** Whether MEMORY USAGE gives the length of a hash's listpack, and not the size of its allocation. */
  readonly omitsRounding?: true;
  /** Newer Clusters have both tables for each slot in use. This is one of them, nearly empty. */
  readonly slot: number;
}

const REDIS_7: Costs = { key: 50, listed: 0, expiry: 24, field: 50, element: 5, member: 5, slot: 75 };
const REDIS_8: Costs = {
  key: 26,
  listed: 0,
  expiry: 0,
  collision: 16,
  field: 36,
  element: -14,
  member: -17,
  slot: 100,
  omitsRounding: true,
};
const VALKEY: Costs = { key: 26, listed: 3, expiry: 3, field: 26, element: 0, member: 0, slot: 125 };

/** A jemalloc that allocates in steps of 16 bytes, as Debian's does, adds this to each entry of a table of Redis 6 or 7. */
const PADDING_BYTES = 8;

/** A Redis 6 Cluster lists each key again, in its index of slots. */
const SLOT_INDEX_BYTES = 48;

/** What a first route and its move add to a master's `used_memory`, beyond what the analysis itself has added. */
const SCRIPT_BYTES = 200_000;
/** Only Redis, from 7.4 on, counts Lua's heap. */
const LUA_HEAP_BYTES = 150_000;
/** With `latency-tracking`, each command gets a histogram of 24 kB at its first use, and packing brings about 17. */
const HISTOGRAM_BYTES = 400_000;

const USUAL_LIMITS: Limits = { entries: DEFAULT_LISTPACK_ENTRIES, bytes: 64, source: 'assumed' };

export interface Server {
  readonly isCluster: boolean;
  readonly keyPrefix: string;
  readonly limits: Limits;
  readonly costs: Costs;
  /** How many keys the database has, or 0 where INFO is denied. */
  readonly keys: number;
  /** The first master's listpack limits, `latency-tracking` and `notify-keyspace-events`. Empty where CONFIG is denied. */
  readonly config: ReadonlyMap<string, string>;
  /** The `maxmemory-policy` of a server that has a `maxmemory`. */
  readonly policy: string | undefined;
  /** What the names of hashes under a search index start with. */
  readonly indexed: readonly string[];
  readonly namespaces: Namespaces;
  /** What the masters need once, for packing of any kind. 0 if they have a namespace already. */
  readonly setupBytes: number;
}

export async function describeServer(keyspace: Keyspace, connection: Connection): Promise<Server> {
  const { isCluster, db } = connection;
  await keyspace.ready();
  const masters = await keyspace.status();
  const isFrom = (product: string, version: string) =>
    masters.some(
      ({ fields }) => (fields.get(`${product}_version`) ?? '').localeCompare(version, 'en', { numeric: true }) >= 0,
    );
  const base = isFrom('valkey', '8.1') ? VALKEY : isFrom('redis', '8.2') ? REDIS_8 : REDIS_7;
  const hasSlotTables = isCluster && (isFrom('valkey', '8') || isFrom('redis', '7.4'));
  const isRedis6 = isFrom('redis', '6') && !isFrom('redis', '7');

  const keys = masters.reduce((sum, master) => sum + master.keys, 0);
  // A table doubles when it is full, so a key has between one and two pointers.
  function bytesIn(table: 'keys' | 'expires'): number {
    const total = masters.reduce((sum, master) => sum + master[table], 0);
    const each = total / masters.filter((master) => master[table] > 0).length / (base === VALKEY ? 7 : 1);
    const pointers = hasSlotTables || total < 100 ? 1.5 : 2 ** Math.ceil(Math.log2(each)) / each;
    const colliding = 1 - pointers * (1 - Math.exp(-1 / pointers));
    return 8 * pointers + colliding * (base.collision ?? 0);
  }

  const [first] = connection.askMasters(db);
  const wanted = ['*-max-*', 'notify-*', 'latency-tracking'];
  const settings = first ? await Promise.all(wanted.map((pattern) => configOf(first, pattern))) : [];
  const config = new Map(settings.flatMap((some) => [...some]));
  const hasHistograms = !isRedis6 && config.get('latency-tracking') !== 'no';
  const setup = SCRIPT_BYTES + (isFrom('redis', '7.4') ? LUA_HEAP_BYTES : 0) + (hasHistograms ? HISTOGRAM_BYTES : 0);
  const allocator = base === REDIS_7 ? await first?.('memory', 'malloc-stats') : undefined;
  const padding = Buffer.isBuffer(allocator) && allocator.includes('Quantum size: 16') ? PADDING_BYTES : 0;
  const namespaces = await findNamespaces(keyspace);
  return {
    isCluster,
    keyPrefix: connection.prefix,
    limits: (await askLimits(connection, db)) ?? USUAL_LIMITS,
    costs: {
      ...base,
      listed: base.listed + padding + bytesIn('keys') + (isCluster && isRedis6 ? SLOT_INDEX_BYTES : 0),
      expiry: base.expiry + padding + bytesIn('expires'),
      member: base === REDIS_7 && isFrom('redis', '7.2') ? REDIS_8.member : base.member,
      slot: hasSlotTables ? base.slot : 0,
    },
    keys,
    config,
    indexed: await indexedPrefixes(connection, db),
    policy: masters.find(({ maxmemory }) => maxmemory)?.fields.get('maxmemory_policy'),
    namespaces,
    setupBytes: namespaces.size > 0 ? 0 : masters.length * setup,
  };
}
