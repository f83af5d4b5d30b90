/** What the estimates and the advice need to know of the server at hand. */
import { DEFAULT_LISTPACK_ENTRIES } from '../../format/sizing';
import type { Connection } from '../../ioredis/connection';
import { askLimits, type Limits } from '../../server/limits';
import { indexedPrefixes } from '../../server/search-indexes';
import type { Keyspace } from '../../server/keyspace';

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
}

async function configOf(connection: Connection, pattern: string): Promise<[string, string][]> {
  // RESP3 may give the settings as an object.
  const reply = (await connection.askMasters(connection.db)[0]?.('config', 'GET', pattern)) ?? [];
  const flat = (Array.isArray(reply) ? reply : Object.entries(reply).flat()).map(String);
  return flat.flatMap((name, i) => (i % 2 === 0 ? [[name, flat[i + 1] ?? '']] : []));
}

export async function describeServer(keyspace: Keyspace, connection: Connection): Promise<Server> {
  const { isCluster, db } = connection;
  const isFrom = async (product: string, version: string) =>
    (await keyspace.info('server', `${product}_version`)).some(
      (own) => own.localeCompare(version, 'en', { numeric: true }) >= 0,
    );
  const base = (await isFrom('valkey', '8.1')) ? VALKEY : (await isFrom('redis', '8.2')) ? REDIS_8 : REDIS_7;
  const hasSlotTables = isCluster && ((await isFrom('valkey', '8')) || (await isFrom('redis', '7.4')));
  const hasSlotIndex = isCluster && (await isFrom('redis', '6')) && !(await isFrom('redis', '7'));

  const lines = await keyspace.info('keyspace', `db${db}`);
  const keys = lines.reduce((sum, line) => sum + Number(/^keys=(\d+)/.exec(line)?.[1] ?? 0), 0);
  // A table doubles when it is full, so a key has between one and two pointers.
  const perTable = keys / lines.length / (base === VALKEY ? 7 : 1);
  const pointers = hasSlotTables || keys < 100 ? 12 : (8 * 2 ** Math.ceil(Math.log2(perTable))) / perTable;

  const hasLimit = (await keyspace.info('memory', 'maxmemory')).some((bytes) => bytes !== '0');
  return {
    isCluster,
    keyPrefix: connection.prefix,
    limits: (await askLimits(connection, db)) ?? USUAL_LIMITS,
    costs: {
      ...base,
      listed: base.listed + pointers + (hasSlotIndex ? SLOT_INDEX_BYTES : 0),
      expiry: base.expiry + pointers,
      member: base === REDIS_7 && (await isFrom('redis', '7.2')) ? REDIS_8.member : base.member,
      slot: hasSlotTables ? base.slot : 0,
    },
    keys,
    config: new Map([...(await configOf(connection, '*-max-*')), ...(await configOf(connection, 'notify-*'))]),
    indexed: await indexedPrefixes(connection, db),
    policy: hasLimit ? (await keyspace.info('memory', 'maxmemory_policy'))[0] : undefined,
  };
}
