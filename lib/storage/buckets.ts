/** Reads what is stored at a namespace's names. Writes nothing. */
import { decodeField } from '../format/field';
import { compact, expand } from '../format/compact';
import { toKey } from '../format/data';
import { hashKey } from '../format/fnv1a';
import { escapeGlob } from '../format/glob';
import { MAX_BUCKETS } from '../format/sizing';
import type { Reply } from '../ioredis/connection';
import { fanOut, ranges } from '../fan-out';
import type { Location } from './location';

/** The search for a namespace's names stops after this many SCAN calls per server, each with this COUNT. */
const [SCANS, SCAN_COUNT] = [2, '5000'];

const NAMES_AT_ONCE = 4096;

/** How many fields are read of a hash that may be a bucket. */
export const SAMPLED_FIELDS = 32;

export const gcd = (a: number, b: number): number => (b === 0 ? a : gcd(b, a % b));

/** What is stored at one of the namespace's names. */
export interface Finding {
  readonly index: number;
  /** A Redis type, or for one of our headers what lua/survey.lua gives, which starts with 'grown'. */
  readonly kind: string;
  /**
   * The greatest common divisor of `hash - index` over the fields. In a real bucket, every hash modulo the bucket
   * count is `index`, so the count divides this number. NaN if the key cannot be a bucket.
   */
  readonly multiple: number;
  /** Whether its fields show compact keys to be on or off, if they show either. */
  readonly compactKeys: boolean | undefined;
  readonly fields: readonly Buffer[];
}

/** Whether a field shows compact keys to be on or off, if it shows either. */
export function showsCompactKeys(field: Buffer): boolean | undefined {
  if (expand(field) !== undefined) return true;
  const key = toKey(decodeField(field));
  return typeof key === 'string' && compact(key) ? false : undefined;
}

export function examine(location: Location, index: number, kind: string, fields: Buffer[]): Finding {
  let multiple = kind === 'hash' || kind.startsWith('grown') ? 0 : NaN;
  let compactKeys: boolean | undefined;
  try {
    for (const field of fields) {
      const hash = location.names.bySlot ? index : hashKey(toKey(decodeField(field)));
      multiple = hash < index || Number.isNaN(multiple) ? NaN : gcd(multiple, hash - index);
      compactKeys ??= showsCompactKeys(field);
    }
  } catch {
    // A field that no version writes.
    multiple = NaN;
  }
  return { index, kind, multiple, compactKeys, fields };
}

/**
 * Describes the buckets among `indexes` that exist. It reads `plain` fields of a hash and `grown` of a grown bucket.
 */
export async function look(
  location: Location,
  indexes: readonly number[],
  plain = SAMPLED_FIELDS,
  grown = plain,
): Promise<Finding[]> {
  const findings: Finding[] = [];
  const args = [location.readingSettings, String(plain), String(grown)];
  await fanOut(ranges(indexes.length, Math.min(location.span, 256)), location.concurrency, async ([from, to]) => {
    const keys = indexes.slice(from, to).map((index) => location.names.bucket(index));
    const rows = (await location.run('survey', { keys, args, readOnly: true })) as [Reply, Buffer, Buffer[]][];
    for (const [offset, kind, fields] of rows) {
      findings.push(examine(location, indexes[from + Number(offset)] as number, kind.toString(), fields));
    }
  });
  return findings;
}

/** The bucket numbers that a short SCAN finds in use, and whether it has seen every key. */
export async function scanNames(location: Location): Promise<{ indexes: number[]; isComplete: boolean }> {
  const { connection, names } = location;
  const found = new Set<number>();
  const filter = ['MATCH', `${escapeGlob(names.bucketStem)}[0-9]*`, 'COUNT', SCAN_COUNT];
  const ends = await Promise.all(
    location.servers.map(async (server) => {
      let cursor = '0';
      for (let scans = 0; scans < SCANS; scans++) {
        const reply = (await server('scan', cursor, ...filter)) as [Buffer, Buffer[]] | null;
        if (!reply) return false;
        for (const key of reply[1]) {
          const { bucket = MAX_BUCKETS, leaf } = names.parse(key.toString()) ?? {};
          if (leaf === undefined && bucket < MAX_BUCKETS) found.add(bucket);
        }
        if ((cursor = reply[0].toString()) === '0') return true;
      }
      return false;
    }),
  );
  // A proxy may send SCAN to one of its shards only.
  const reachesAll = connection.isCluster || !location.isSpread;
  return {
    indexes: [...found].sort((a, b) => a - b),
    isComplete: reachesAll && ends.length > 0 && ends.every(Boolean),
  };
}

/** Yields lists of bucket numbers below `end`. They include every bucket that exists, and perhaps others. */
export async function* namesInUse(
  location: Location,
  end: number,
  scanned?: Awaited<ReturnType<typeof scanNames>>,
): AsyncGenerator<number[]> {
  const known = scanned ?? (location.isSpread ? await scanNames(location) : undefined);
  if (known?.isComplete) {
    yield known.indexes.filter((index) => index < end);
    return;
  }
  for (const [from, to] of ranges(end, NAMES_AT_ONCE)) {
    const indexes = Array.from({ length: to - from }, (_, i) => from + i);
    // One script can look at many names on one server. Elsewhere, EXISTS spares a script for each unused name.
    yield location.isSpread ? await location.existing(indexes) : indexes;
  }
}

/** Whether any of the namespace's buckets exists. */
export async function holdsData(location: Location, buckets: number): Promise<boolean> {
  for await (const indexes of namesInUse(location, buckets)) {
    for (const [from, to] of ranges(indexes.length, location.span)) {
      if ((await look(location, indexes.slice(from, to), 0)).length > 0) return true;
    }
  }
  return false;
}
