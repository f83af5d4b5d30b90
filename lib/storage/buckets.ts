/** Reads what is stored at a namespace's bucket names. Writes nothing. */
import { fanOut, ranges } from '../fan-out';
import { toKey } from '../format/data';
import { decodeField } from '../format/field';
import { hashKey } from '../format/fnv1a';
import { escapeGlob } from '../format/glob';
import { MAX_BUCKETS } from '../format/sizing';
import type { Reply } from '../ioredis/connection';
import { scan } from '../server/scan';
import type { Location } from './location';

const [NAMES_AT_ONCE, NAMES_PER_SCRIPT] = [4096, 512];

/** How many fields are read of a hash that may be a bucket. */
export const SAMPLED_FIELDS = 32;

/** What is stored at one bucket name. */
export interface BucketSample {
  readonly index: number;
  /** A Redis type, or for one of our headers `header` or, if values may be compressed, `coded header`. */
  readonly kind: string;
  readonly fields: readonly Buffer[];
}

export const isHeader = ({ kind }: BucketSample) => kind.endsWith('header');

/** The number that decides a field's bucket. NaN for a field that no version writes. */
export function hashOfField(field: Buffer): number {
  try {
    return hashKey(toKey(decodeField(field)));
  } catch {
    return NaN;
  }
}

/** Whether a namespace with this many buckets could have written what was sampled. */
export function fits({ names }: Location, sample: BucketSample, buckets: number): boolean {
  const { index, kind, fields } = sample;
  if (index >= buckets || !(kind === 'hash' || isHeader(sample))) return false;
  return fields.map(hashOfField).every((hash) => (names.bySlot ? hash >= 0 : hash % buckets === index));
}

/** Samples the buckets among `indexes` that exist: `plain` fields of a hash, and `grown` fields of a grown bucket. */
export async function sampleBuckets(
  location: Location,
  indexes: readonly number[],
  plain = SAMPLED_FIELDS,
  grown = plain,
): Promise<BucketSample[]> {
  const samples: BucketSample[] = [];
  const args = [location.readingSettings, String(plain), String(grown)];
  await fanOut(
    ranges(indexes.length, Math.min(location.span, NAMES_PER_SCRIPT)),
    location.concurrency,
    async ([from, to]) => {
      const keys = indexes.slice(from, to).map((index) => location.names.nameOf(index));
      const rows = (await location.run('survey', { keys, args, readOnly: true })) as [Reply, Buffer, Buffer[]][];
      for (const [offset, kind, fields] of rows) {
        samples.push({ index: indexes[from + Number(offset)] as number, kind: kind.toString(), fields });
      }
    },
  );
  return samples.sort((a, b) => a.index - b.index);
}

/** The names that a short SCAN has found, and whether it has seen every key. */
export interface ScannedNames {
  readonly names: readonly string[];
  readonly isComplete: boolean;
}

/** Looks for the namespace's buckets under every way of naming them, among the first 10,000 keys of each server. */
export async function scanNames({ connection, names, servers, isSpread }: Location): Promise<ScannedNames> {
  const found = new Set<string>();
  const filter = { match: `${escapeGlob(names.stem)}[0-9p]*`, count: 5000, mostCalls: 2 };
  const sawAll = await scan(servers, filter, (page) => page.forEach((name) => found.add(name.toString())));
  // A proxy may send SCAN to one of its shards only.
  return { names: [...found], isComplete: sawAll && (connection.isCluster || !isSpread) };
}

/** The numbers of the buckets among scanned names, in order. */
export function bucketsAmong({ names }: Location, scanned: ScannedNames): number[] {
  const places = scanned.names.flatMap((name) => names.parse(name) ?? []);
  const buckets = places.filter(({ bucket, leaf }) => leaf === undefined && bucket < MAX_BUCKETS);
  return buckets.map(({ bucket }) => bucket).sort((a, b) => a - b);
}

/** Yields lists of bucket numbers from `start` to below `end`. They include every bucket that exists, and perhaps others. */
export async function* namesInUse(
  location: Location,
  end: number,
  scanned?: ScannedNames,
  start = 0,
): AsyncGenerator<number[]> {
  const known = scanned ?? (location.isSpread ? await scanNames(location) : undefined);
  if (known?.isComplete) {
    yield bucketsAmong(location, known).filter((index) => index >= start && index < end);
    return;
  }
  for (const [from, to] of ranges(end - start, NAMES_AT_ONCE)) {
    const indexes = Array.from({ length: to - from }, (_, i) => start + from + i);
    // One script can look at many names on one server. Elsewhere, EXISTS spares a script for each unused name.
    yield location.isSpread ? await location.existing(indexes) : indexes;
  }
}

/** Samples the buckets that exist among these lists of numbers, and stops once it has `enough`. */
export async function firstBuckets(
  location: Location,
  lists: AsyncIterable<number[]> | Iterable<number[]>,
  enough: number,
  fields = SAMPLED_FIELDS,
): Promise<BucketSample[]> {
  const samples: BucketSample[] = [];
  for await (const indexes of lists) {
    for (const [from, to] of ranges(indexes.length, location.isSpread ? enough : NAMES_PER_SCRIPT)) {
      samples.push(...(await sampleBuckets(location, indexes.slice(from, to), fields)));
      if (samples.length >= enough) return samples;
    }
  }
  return samples;
}

/** Whether any of the namespace's buckets exists. */
export async function holdsData(location: Location, buckets: number): Promise<boolean> {
  return (await firstBuckets(location, namesInUse(location, buckets), 1, 0)).length > 0;
}
