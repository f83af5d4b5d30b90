/** A model of the memory that a namespace takes, on a 64-bit server with jemalloc. */
import type { Data } from '../format/data';
import type { Limits } from '../server/limits';

/** An entry as it would be stored. */
export interface Shape {
  readonly field: Data;
  readonly value: Data;
  readonly expires: boolean;
}

const DEADLINE_BYTES = 7;

/** What the longer name of a leaf adds. */
const LEAF_NAME_BYTES = 24;

/** An empty hash table, with its smallest array. */
const TABLE_BYTES = 100;

/** How full a leaf is on average, as a share of the size at which leaves split. */
const LEAF_FILL = 0.7;

/** jemalloc rounds up to one of four sizes per doubling. */
function allocated(bytes: number): number {
  const step = bytes <= 64 ? 8 : Math.max(16, 2 ** Math.ceil(Math.log2(bytes)) / 8);
  return Math.ceil(bytes / step) * step;
}

const sds = (bytes: number) => allocated(bytes + (bytes < 32 ? 2 : bytes < 256 ? 4 : bytes < 65536 ? 6 : 10));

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

/** The costs that differ between servers, fitted to MEMORY USAGE. */
export interface Costs {
  /** A top-level key with a short name. */
  readonly key: number;
  /** An entry of a hash table. */
  inTable(field: number, value: number): number;
}

/** Newer servers keep a field and its value in one allocation, if together they are shorter than this. */
const EMBEDDED_BYTES = 120;

export const COSTS = {
  redis7: { key: 72, inTable: (field, value) => 36 + sds(field) + sds(value) },
  redis8: {
    key: 40,
    inTable: (field, value) => 42 + field + (field + value < EMBEDDED_BYTES ? value : 6 + sds(value)),
  },
  valkey: {
    key: 64,
    inTable: (field, value) =>
      14 + (field + value < EMBEDDED_BYTES ? allocated(field + value + 8) : sds(field + 8) + sds(value)),
  },
} satisfies Record<string, Costs>;

/** The memory of a listpack of about this many bytes, averaged over the spread of sizes among its peers. */
function listpackOf(bytes: number, entries: number): number {
  const spread = Math.min(0.5, 1.7 / Math.sqrt(Math.max(entries, 1)));
  const sizes = [-1, -0.6, -0.3, -0.1, 0.1, 0.3, 0.6, 1].map((offset) => allocated(7 + bytes * (1 + offset * spread)));
  return sizes.reduce((sum, size) => sum + size) / sizes.length;
}

export function fitsListpack({ field, value, expires }: Shape, limits: Limits): boolean {
  return Math.max(Buffer.byteLength(field), Buffer.byteLength(value) + (expires ? DEADLINE_BYTES : 0)) <= limits.bytes;
}

/** The bytes that `count` entries like the sample take in `buckets` buckets. */
export function estimatePacked(
  sample: readonly Shape[],
  count: number,
  buckets: number,
  limits: Limits,
  costs: Costs,
): number {
  let [shortBytes, longBytes, long, growing] = [0, 0, 0, 0];
  for (const shape of sample) {
    const extra = shape.expires ? DEADLINE_BYTES : 0;
    const fits = fitsListpack(shape, limits);
    if (fits) shortBytes += inListpack(shape.field, 0) + inListpack(shape.value, extra);
    else longBytes += costs.inTable(Buffer.byteLength(shape.field), Buffer.byteLength(shape.value) + extra);
    if (!fits) long++;
    if (!fits || shape.expires) growing++;
  }
  const [perBucket, perSample] = [count / buckets, 1 / sample.length];
  const plainBucket = costs.key + listpackOf(shortBytes * perSample * perBucket, perBucket);

  const leaves = Math.max(1, perBucket / (LEAF_FILL * Math.min(128, limits.entries / 2)));
  const perLeaf = perBucket / leaves;
  const chanceOfAny = (matching: number, entries: number) => 1 - (1 - matching * perSample) ** entries;
  const leaf =
    chanceOfAny(sample.length - long, perLeaf) *
    (costs.key + LEAF_NAME_BYTES + listpackOf(shortBytes * perSample * perLeaf, 16));
  const overflow = chanceOfAny(long, perLeaf) * (costs.key + LEAF_NAME_BYTES + TABLE_BYTES);
  const grownBucket = costs.key + leaves * (leaf + overflow);

  const grown = chanceOfAny(growing, perBucket);
  return Math.round(buckets * (grown * grownBucket + (1 - grown) * plainBucket) + longBytes * perSample * count);
}

/** A plain key on Redis 7, for servers that deny MEMORY. */
export function estimatePlain(name: number, value: number): number {
  return 24 + sds(name) + (value <= 44 ? allocated(20 + value) : 16 + sds(value));
}
