/** A model of what keys and namespaces add to `used_memory`, on a 64-bit server with jemalloc. */
import type { Data } from '../../format/data';
import { SLOTS } from '../../format/slots';
import type { Limits } from '../../server/limits';
import { allocated, type Costs } from './costs';

const DEADLINE_BYTES = 7;

/** What the longer name of a leaf adds. */
const LEAF_NAME_BYTES = 24;

/** What the tag in the names of a route's buckets on a Cluster adds to each key. */
const SLOT_TAG_BYTES = 8;

/** An empty hash table, with its smallest array. */
const TABLE_BYTES = 100;

/** How full a leaf is on average, as a share of the size at which leaves split. */
const LEAF_FILL = 0.7;

/** The widths of a listpack's integers in bits, and their sizes. */
const INTEGERS = [
  [13, 3],
  [16, 4],
  [24, 5],
  [32, 6],
  [64, 10],
] as const;

function inListpack(data: Data, extra: number): number {
  const length = Buffer.byteLength(data) + extra;
  const text = extra === 0 && length <= 20 ? data.toString() : '';
  if (/^(?:0|-?[1-9]\d*)$/.test(text)) {
    const number = Number(text);
    const size = number >= 0 && number < 128 ? 2 : INTEGERS.find(([bits]) => Math.abs(number) < 2 ** (bits - 1))?.[1];
    if (size) return size;
  }
  return length + (length < 64 ? 2 : length < 126 ? 3 : 4);
}

/** The sizes of a sampled entry as it would be stored, and how many keys it stands for. */
export interface Entry {
  readonly field: number;
  readonly value: number;
  readonly inListpack: number;
  readonly expires: boolean;
  readonly keys: number;
}

/** The sizes of an entry without its field, which `withField` adds. */
export function entryOf(value: Data, expires: boolean, keys: number): Entry {
  const extra = expires ? DEADLINE_BYTES : 0;
  return { field: 0, value: Buffer.byteLength(value) + extra, inListpack: inListpack(value, extra), expires, keys };
}

export function withField(entry: Entry, field: Data): Entry {
  return { ...entry, field: Buffer.byteLength(field), inListpack: entry.inListpack + inListpack(field, 0) };
}

export const fitsListpack = ({ field, value }: Entry, limits: Limits) => Math.max(field, value) <= limits.bytes;

export const sum = <T>(items: readonly T[], of: (item: T) => number) =>
  items.reduce((total, item) => total + of(item), 0);

/** How many of `places` are in use after `items` have gone to places at random. */
const occupied = (places: number, items: number) => places * (1 - (1 - 1 / places) ** items);

/** The memory of a listpack of about this many bytes, averaged over the spread of sizes among its peers. */
function listpackOf(bytes: number, entries: number): number {
  const spread = Math.min(0.5, 1.7 / Math.sqrt(Math.max(entries, 1)));
  const offsets = [-1, -0.6, -0.3, -0.1, 0.1, 0.3, 0.6, 1];
  return sum(offsets, (offset) => allocated(7 + bytes * (1 + offset * spread))) / offsets.length;
}

/** A group's part of the tables of the Cluster slots that it uses, which it shares with the database's other keys. */
export function slotTables(count: number, expiring: number, slots: number, costs: Costs): number {
  const share = count / Math.max(count, costs.keys);
  const { keys, expiries } = costs.perSlot;
  return share * (keys * occupied(slots, count / share) + expiries * occupied(slots, expiring / share));
}

interface Plan {
  readonly buckets: number;
  /** A bucket then has a header and a leaf, however few its entries are. */
  readonly compress: boolean;
  readonly bySlot?: boolean;
}

/** The memory of a namespace with these entries. */
export function estimatePacked(entries: readonly Entry[], plan: Plan, limits: Limits, costs: Costs): number {
  const { buckets, compress, bySlot } = plan;
  const keysOf = (some: readonly Entry[]) => sum(some, ({ keys }) => keys);
  const short = entries.filter((entry) => fitsListpack(entry, limits));
  const long = entries.filter((entry) => !fitsListpack(entry, limits));
  const count = keysOf(entries);
  const expiring = keysOf(entries.filter(({ expires }) => expires));
  const shortBytes = sum(short, (entry) => entry.keys * entry.inListpack) / count;
  const longBytes = sum(long, ({ keys, field, value }) => keys * costs.inTable(field, value));
  const chanceOfAny = (matching: number, among: number) => 1 - Math.max(0, 1 - matching / count) ** among;

  const key = costs.key + costs.perKey + (bySlot ? SLOT_TAG_BYTES : 0);
  const used = occupied(buckets, count);
  const perBucket = count / used;
  const plainBucket = key + listpackOf(shortBytes * perBucket, perBucket);

  const leaves = Math.max(1, perBucket / (LEAF_FILL * Math.min(128, limits.entries / 2)));
  const perLeaf = perBucket / leaves;
  // A hash has a TTL of its own if all of its entries have one.
  const hash = key + LEAF_NAME_BYTES + (1 - chanceOfAny(count - expiring, perLeaf)) * costs.perExpiry;
  const leaf = chanceOfAny(keysOf(short), perLeaf) * (hash + listpackOf(shortBytes * perLeaf, 16));
  const overflow = chanceOfAny(keysOf(long), perLeaf) * (hash + TABLE_BYTES);
  const grownBucket = key + leaves * (leaf + overflow);

  const grown = compress ? 1 : chanceOfAny(count - keysOf(short.filter(({ expires }) => !expires)), perBucket);
  const slots = slotTables(count, expiring, Math.min(buckets, SLOTS), costs);
  return used * (grown * grownBucket + (1 - grown) * plainBucket) + longBytes + slots;
}
