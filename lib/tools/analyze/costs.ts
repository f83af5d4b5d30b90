/** What keys cost on the server at hand, beyond their own bytes. The figures are fitted to `used_memory`. */
import type { Connection } from '../../ioredis/connection';
import type { Keyspace } from '../keyspace';

/** jemalloc rounds up to one of four sizes per doubling. */
export function allocated(bytes: number): number {
  const step = bytes <= 64 ? 8 : Math.max(16, 2 ** Math.ceil(Math.log2(bytes)) / 8);
  return Math.ceil(bytes / step) * step;
}

/** The memory of a Redis string of this length. */
export const sds = (bytes: number) => allocated(bytes + (bytes < 32 ? 2 : bytes < 256 ? 4 : bytes < 65536 ? 6 : 10));

/** Newer servers keep a field and its value in one allocation, if together they are shorter than this. */
const EMBEDDED_BYTES = 120;

/** The pointers per key of a table that doubles when it is full. */
const pointers = (keys: number) => (8 * 2 ** Math.ceil(Math.log2(keys))) / keys;

/** What a server's data structures cost. */
interface Structures {
  /** A top-level hash with a short name, less its contents and its place in the table of keys. */
  readonly key: number;
  /** An entry of a hash that is a hash table. */
  readonly inTable: (field: number, value: number) => number;
  /** What MEMORY USAGE would say of a string key, for servers that deny it. */
  readonly string: (name: number, value: number) => number;
  /** A key's place in the table of keys, and in the table of expiries, given their sizes. */
  readonly inKeys: (keys: number) => number;
  readonly inExpiries: (keys: number) => number;
  /** Each of those tables for one Cluster slot, while it is nearly empty. */
  readonly perSlot: { readonly keys: number; readonly expiries: number };
}

const REDIS_7: Structures = {
  key: 72,
  inTable: (field, value) => 36 + sds(field) + sds(value),
  string: (name, value) => 24 + sds(name) + (value <= 44 ? allocated(20 + value) : 16 + sds(value)),
  inKeys: pointers,
  inExpiries: (keys) => 24 + pointers(keys),
  perSlot: { keys: 75, expiries: 75 },
};

const keyWithValue = (name: number, value: number) =>
  name + value <= 41 ? allocated(23 + name + value) : allocated(19 + name) + sds(value);

const REDIS_8: Structures = {
  key: 48,
  inTable: (field, value) => 42 + field + (field + value < EMBEDDED_BYTES ? value : 6 + sds(value)),
  string: keyWithValue,
  inKeys: (keys) => 5 + pointers(keys),
  inExpiries: (keys) => 7 + pointers(keys),
  perSlot: { keys: 100, expiries: 65 },
};

/** Valkey keeps seven keys in a block of 64 bytes. */
const blocks = (keys: number) => 2 + (8 / 7) * pointers(keys / 7);

const VALKEY: Structures = {
  key: 48,
  inTable: (field, value) =>
    14 + (field + value < EMBEDDED_BYTES ? allocated(field + value + 8) : sds(field + 8) + sds(value)),
  string: keyWithValue,
  inKeys: blocks,
  inExpiries: blocks,
  perSlot: { keys: 125, expiries: 125 },
};

/** The size at which a table has the average number of pointers per key. */
const AVERAGE_TABLE = 22_000;

/** Redis's own jemalloc has a size of 24 bytes. That of Debian and Ubuntu gives 32, and MEMORY USAGE still counts 24. */
async function entryPadding(connection: Connection): Promise<number> {
  const reply = await connection.askMasters(connection.db)[0]?.('memory', 'malloc-stats');
  return Buffer.isBuffer(reply) && reply.includes('Quantum size: 16') ? 8 : 0;
}

export interface Costs extends Pick<Structures, 'key' | 'inTable' | 'string'> {
  /** What MEMORY USAGE leaves out for each key, and again for each key with a TTL. */
  readonly perKey: number;
  readonly perExpiry: number;
  /** The copies of a name that MEMORY USAGE leaves out. A Redis 6 Cluster has one, in its index of slots. */
  readonly nameCopies: number;
  /** What MEMORY USAGE counts for an integer below 10,000, although the server shares one copy of it. */
  readonly sharedInteger: number;
  /** Newer Clusters have a table of keys, and one of expiries, for each slot in use. This is what each costs. */
  readonly perSlot: Structures['perSlot'];
  /** How many keys the database has, or 0 if INFO is denied. */
  readonly keys: number;
}

export async function costsOf(keyspace: Keyspace, connection: Connection): Promise<Costs> {
  const { isCluster, db } = connection;
  const isFrom = async (field: string, version: string) =>
    (await keyspace.info('server', field)).some((own) => own.localeCompare(version, 'en', { numeric: true }) >= 0);
  const structures = (await isFrom('valkey_version', '8.1'))
    ? VALKEY
    : (await isFrom('redis_version', '8.2'))
      ? REDIS_8
      : REDIS_7;
  const hasSlotTables = isCluster && ((await isFrom('valkey_version', '8')) || (await isFrom('redis_version', '7.4')));

  const lines = await keyspace.info('keyspace', `db${db}`);
  const total = (field: RegExp) => lines.reduce((sum, line) => sum + Number(field.exec(line)?.[1] ?? 0), 0);
  const [keys, expiries] = [total(/^keys=(\d+)/), total(/,expires=(\d+)/)];
  const tableOf = (count: number) => (hasSlotTables || count < 100 ? AVERAGE_TABLE : count / lines.length);

  // Evicting by use needs a clock in each value, so such a server shares no integers.
  const hasLimit = (await keyspace.info('memory', 'maxmemory')).some((bytes) => bytes !== '0');
  const evictsByUse = hasLimit && /lru|lfu/.test((await keyspace.info('memory', 'maxmemory_policy')).join());
  const hasSlotIndex = isCluster && (await isFrom('redis_version', '6')) && !(await isFrom('redis_version', '7'));
  // Redis 7.0 and 7.2 link the keys of a slot, with two pointers in each.
  const slotLinks = isCluster && !hasSlotIndex && !hasSlotTables ? 16 : 0;
  const padding = structures === REDIS_7 ? await entryPadding(connection) : 0;
  return {
    ...structures,
    key: structures.key + slotLinks,
    inTable: (field, value) => structures.inTable(field, value) + padding,
    perKey: structures.inKeys(tableOf(keys)) + padding + (hasSlotIndex ? 35 : 0),
    nameCopies: Number(hasSlotIndex),
    perExpiry: structures.inExpiries(tableOf(expiries)) + padding,
    sharedInteger: structures === REDIS_7 && !evictsByUse ? 16 : 0,
    perSlot: hasSlotTables ? structures.perSlot : { keys: 0, expiries: 0 },
    keys,
  };
}
