/** A model of what keys and namespaces add to `used_memory`, on a 64-bit server with jemalloc. */
import { CROWDED_OVERFLOW } from '../../format/constants';
import type { Data } from '../../format/data';
import { SLOTS } from '../../format/slots';
import type { Sample } from './inspect';
import type { Server } from './server';

/** jemalloc has four sizes per doubling, so an allocation is about this much larger than was asked for. */
const ROUNDING = 1.09;

export const DEADLINE_BYTES = 7;

/** The usual names of a bucket and of a leaf, with the smallest header or listpack. */
const [BUCKET_BYTES, LEAF_BYTES] = [32, 56];

/** An empty hash table, with its smallest array. */
const TABLE_BYTES = 100;

/** How full a leaf is on average, as a share of the size at which leaves split. */
const LEAF_FILL = 0.7;

/** A guess at one element of a hash, a set or the like, for servers that deny MEMORY. */
const ELEMENT_BYTES = 32;

export const sum = <T>(items: readonly T[], of: (item: T) => number) =>
  items.reduce((total, item) => total + of(item), 0);

/** How many of `places` are in use after `items` have gone to places at random. */
const occupied = (places: number, items: number) => places * (1 - (1 - 1 / places) ** items);

/** The size of a listpack's element, with `extra` bytes in front. Integers are stored in binary. */
export function inListpack(data: Data, extra = 0): number {
  const length = Buffer.byteLength(data) + extra;
  if (extra > 0 || length > 19 || !/^(?:0|-?[1-9]\d*)$/.test(data.toString())) return length + (length < 64 ? 2 : 3);
  const bits = Math.log2(Math.abs(Number(data.toString())) + 1);
  return bits <= 7 ? 2 : bits <= 12 ? 3 : bits <= 31 ? 2 + Math.ceil((bits + 1) / 8) : 10;
}

const inTables = ({ expires }: Sample, { costs }: Server) => costs.listed + (expires ? costs.expiry : 0);

/** The memory of an ordinary key. */
export function plainBytes(sample: Sample, server: Server): number {
  const { name, type, memory, isTable, length } = sample;
  const { key, element, member, omitsRounding } = server.costs;
  const guess = key + name.length + ROUNDING * length * (type === 'string' ? 1 : ELEMENT_BYTES);
  const corrected = isTable
    ? memory + length * (type === 'set' ? member : element)
    : memory * (omitsRounding && type === 'hash' ? ROUNDING : 1);
  return (memory > 0 ? corrected : guess) + inTables(sample, server);
}

/** The memory of an ordinary key if its items were in a listpack. */
export const asListpack = (sample: Sample, server: Server) =>
  server.costs.key + sample.name.length + ROUNDING * (7 + sum(sample.items, inListpack)) + inTables(sample, server);

/** Some keys' part of the tables of the Cluster slots that they use, which they share with the database's other keys. */
export function slotTables(count: number, expiring: number, slots: number, { keys, costs }: Server): number {
  const share = count / Math.max(count, keys);
  return share * costs.slot * (occupied(slots, count / share) + occupied(slots, expiring / share));
}

/** The sizes of a sampled entry as it would be stored, and how many keys it stands for. */
export interface Entry {
  readonly field: number;
  readonly value: number;
  readonly inListpack: number;
  readonly expires: boolean;
  readonly keys: number;
}

export const fitsListpack = ({ field, value }: Entry, { limits }: Server) => Math.max(field, value) <= limits.bytes;

/** The memory of a namespace with these entries: their bytes, and the Redis keys that hold them. */
export function estimatePacked(entries: readonly Entry[], buckets: number, compress: boolean, server: Server): number {
  const { costs, limits } = server;
  const fits = (entry: Entry) => fitsListpack(entry, server);
  const keysThat = (test: (entry: Entry) => boolean) => sum(entries.filter(test), ({ keys }) => keys);
  const count = keysThat(() => true);
  if (count === 0) return 0;
  const contents = sum(entries, (entry) => {
    return (
      entry.keys * (fits(entry) ? ROUNDING * entry.inListpack : costs.field + entry.field + ROUNDING * entry.value)
    );
  });
  const key = costs.key + costs.listed;
  const slots = slotTables(
    count,
    keysThat(({ expires }) => expires),
    Math.min(buckets, SLOTS),
    server,
  );
  const bytes = contents + slots + occupied(buckets, count) * (key + BUCKET_BYTES);
  if (!compress && keysThat((entry) => entry.expires || !fits(entry)) < buckets / 2) return bytes;

  // The buckets have grown leaves. A leaf has a hash for each kind of entry: short or long, with a deadline or without.
  const long = keysThat((entry) => !fits(entry));
  const fullLeaves = Math.max(count / Math.min(128, limits.entries / 2), long / CROWDED_OVERFLOW);
  const leaves = Math.max(buckets, fullLeaves / LEAF_FILL);
  const hashes = (short: boolean, timed: boolean) => {
    const keys = keysThat((entry) => fits(entry) === short && entry.expires === timed);
    return occupied(leaves, keys) * (key + LEAF_BYTES + (short ? 0 : TABLE_BYTES) + (timed ? costs.expiry : 0));
  };
  return bytes + sum([true, false], (short) => hashes(short, true) + hashes(short, false));
}
