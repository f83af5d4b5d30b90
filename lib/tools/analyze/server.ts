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

const REDIS_7: Costs = { key: 50, listed: 4, expiry: 28, field: 50, element: 5, member: 5, slot: 75 };
const REDIS_8: Costs = {
  key: 26,
  listed: 5,
  expiry: 7,
  field: 36,
  element: -17,
  member: -17,
  slot: 100,
  omitsRounding: true,
};
const VALKEY: Costs = { key: 26, listed: 3, expiry: 3, field: 26, element: 0, member: 0, slot: 125 };

/** A Redis 6 Cluster lists each key again, in its index of slots. */
const SLOT_INDEX_BYTES = 48;

/** What a first route and its move cost a master: the scripts and Lua's heap, and from Redis 7 on latency histograms. */
const [SCRIPT_BYTES, HISTOGRAM_BYTES] = [700_000, 700_000];

const USUAL_LIMITS: Limits = { entries: DEFAULT_LISTPACK_ENTRIES, bytes: 64, source: 'assumed' };

export interface Server {
  readonly isCluster: boolean;
  readonly keyPrefix: string;
  readonly limits: Limits;
  readonly costs: Costs;
  /** How many keys the database has, or 0 where INFO is denied. */
  readonly keys: number;
  /** The first master's listpack limits and `notify-keyspace-events`. Empty where CONFIG is denied. */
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
  const perTable = keys / masters.filter((master) => master.keys > 0).length / (base === VALKEY ? 7 : 1);
  const pointers = hasSlotTables || keys < 100 ? 12 : (8 * 2 ** Math.ceil(Math.log2(perTable))) / perTable;

  const [first] = connection.askMasters(db);
  const settings = first ? await Promise.all([configOf(first, '*-max-*'), configOf(first, 'notify-*')]) : [];
  const namespaces = await findNamespaces(keyspace);
  return {
    isCluster,
    keyPrefix: connection.prefix,
    limits: (await askLimits(connection, db)) ?? USUAL_LIMITS,
    costs: {
      ...base,
      listed: base.listed + pointers + (isCluster && isRedis6 ? SLOT_INDEX_BYTES : 0),
      expiry: base.expiry + pointers,
      member: base === REDIS_7 && isFrom('redis', '7.2') ? REDIS_8.member : base.member,
      slot: hasSlotTables ? base.slot : 0,
    },
    keys,
    config: new Map(settings.flatMap((some) => [...some])),
    indexed: await indexedPrefixes(connection, db),
    policy: masters.find(({ maxmemory }) => maxmemory)?.fields.get('maxmemory_policy'),
    namespaces,
    setupBytes: namespaces.size > 0 ? 0 : masters.length * (SCRIPT_BYTES + (isRedis6 ? 0 : HISTOGRAM_BYTES)),
  };
}
