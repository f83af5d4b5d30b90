/** Checks the data at the names of a namespace that has no manifest against the bucket counts that it may have. */
import { describe, PackError } from '../errors';
import { compact, expand } from '../format/compact';
import { toKey } from '../format/data';
import { decodeField } from '../format/field';
import { MAX_BUCKETS } from '../format/sizing';
import {
  bucketsAmong,
  type BucketSample,
  firstBuckets,
  fits,
  hashOfField,
  isHeader,
  namesInUse,
  scanNames,
  type ScannedNames,
} from '../storage/buckets';
import type { Location } from '../storage/location';
import { type Place, walkOnce, WALK_BUDGET } from '../storage/walk';

/** How many buckets are sampled within a layout's names, and how many past them. */
const ENOUGH_BUCKETS = 64;

/** Data written with 2,048 buckets looks right in the first 1,024, so this many names past the last are looked at. */
const NAMES_PAST_THE_END = 1024;

/** Hashes count as buckets if the odds that their fields fit by chance are at most one in this many. */
const CONVINCING_ODDS = 1000;

/** The most keys that are read to learn whether they are compact. */
const MOST_KEYS_READ = 200_000;

/** Entries that were found, and what they show of their layout. */
export interface ExistingData {
  readonly buckets: number;
  readonly hasGrown: boolean;
  readonly isCompressed: boolean;
  /** Undefined if no key has a compact form. */
  readonly compactKeys: boolean | undefined;
}

const gcd = (a: number, b: number): number => (b === 0 ? a : gcd(b, a % b));

const fieldsIn = (samples: readonly BucketSample[]) => samples.reduce((sum, { fields }) => sum + fields.length, 0);

/** In a real bucket, each field's hash minus the bucket's number is a multiple of the bucket count, and so is this. */
function commonMultiple(samples: readonly BucketSample[]): number {
  const distances = samples.flatMap(({ index, fields }) => fields.map((field) => hashOfField(field) - index));
  return distances.every((distance) => distance >= 0) ? distances.reduce(gcd, 0) : 1;
}

/** Whether one key shows compact keys to be on or off, if it shows either. */
function showsCompactKeys(field: Buffer): boolean | undefined {
  if (expand(field) !== undefined) return true;
  const key = toKey(decodeField(field));
  return typeof key === 'string' && compact(key) ? false : undefined;
}

/** Only keys that have a compact form show whether it is in use, so this reads on until it meets one. */
async function readCompactKeys(location: Location, samples: BucketSample[]): Promise<boolean | undefined> {
  const shownBy = (fields: readonly Buffer[]) => fields.map(showsCompactKeys).find((shown) => shown !== undefined);
  const layout = { location, settings: location.readingSettings };
  let shown = shownBy(samples.flatMap(({ fields }) => fields));
  let read = 0;
  for (const { index } of samples) {
    let place: Place = { bucket: index, position: 0 };
    while (shown === undefined && place.bucket === index && read < MOST_KEYS_READ) {
      const { next, found } = await walkOnce(layout, 'scan', place, index + 1, WALK_BUDGET, 'keys');
      [shown, place, read] = [shownBy(found.flat() as Buffer[]), next, read + found.length];
    }
  }
  return shown;
}

/** Whether most hashes among a layout's names are its buckets, with too many fields for that to be chance. */
function isProven(location: Location, samples: BucketSample[], count: number, freeFields = 0): boolean {
  const within = samples.filter(({ index, fields }) => index < count && fields.length > 0);
  const fitting = within.filter((sample) => fits(location, sample, count));
  return 2 * fitting.length >= within.length && count ** (fieldsIn(fitting) - freeFields) >= CONVINCING_ODDS;
}

/** The proven bucket count that most of the data fits. Each pair of neighbours suggests one, so a stray hash spoils few. */
function countWritten(location: Location, samples: BucketSample[]): number | undefined {
  const support = (count: number) => samples.filter((sample) => fits(location, sample, count)).length;
  const suggested = new Set(samples.map((_, i) => commonMultiple(samples.slice(i, i + 2))));
  // Any one field fits some count, so the first proves nothing.
  const proven = [...suggested].filter((count) => count <= MAX_BUCKETS && isProven(location, samples, count, 1));
  return proven.sort((a, b) => support(b) - support(a) || b - a)[0];
}

/**
 * The count of a layout that all the samples fit, although they are too few to prove it. Two records with the same
 * fields cannot both fit, and a lone one fits only as the single bucket `<ns>:0`, unless by chance.
 */
function countSuspected(location: Location, samples: BucketSample[]): number | undefined {
  const count = samples.length === 1 ? 1 : commonMultiple(samples);
  return count <= MAX_BUCKETS && samples.every((sample) => fits(location, sample, count)) ? count : undefined;
}

async function sampleNames(location: Location, end: number, scanned: ScannedNames): Promise<BucketSample[]> {
  const far = location.names.bySlot ? end : end + NAMES_PAST_THE_END;
  const lists = [
    namesInUse(location, end, scanned),
    namesInUse(location, far, scanned, end),
    [bucketsAmong(location, scanned).filter((index) => index >= far)],
  ];
  return (await Promise.all(lists.map((list) => firstBuckets(location, list, ENOUGH_BUCKETS)))).flat();
}

function otherLayout({ name, names }: Location, { index }: BucketSample, written: number | undefined): PackError {
  return new PackError(
    'LAYOUT_CONFLICT',
    `The key ${names.nameOf(index)} looks like a bucket of a namespace that has no manifest, and the options do not give its ` +
      `bucket count. Open the data with packDefine(${describe(name)}, ` +
      `{ buckets: ${written ?? '<the count it was written with>'} }), or choose another namespace`,
  );
}

function taken({ name, names }: Location, { index, kind }: BucketSample): PackError {
  return new PackError(
    'NAMESPACE_TAKEN',
    `The key ${names.nameOf(index)} is named like a bucket of the namespace ${describe(name)}, and holds ` +
      `${kind === 'hash' ? 'a hash that is none of its buckets' : `a ${kind}`}. ` +
      `Choose another namespace, such as ${describe(`${name}:packed`)}` +
      (kind === 'hash' ? ', or give packDefine the buckets option that this data was written with' : ''),
  );
}

/** What the options say of a location's names. */
interface Expectation {
  /** The bucket counts that entries may have, the likeliest first. */
  readonly counts: readonly number[];
  /** Whether the user has given those counts, so that data which fits one needs no further proof. */
  readonly areGiven: boolean;
  /** Whether new entries are to go there, so that the application's keys are in the way. */
  readonly needsNames: boolean;
}

/**
 * The entries at a location's bucket names, under the first of `counts` that they fit, or undefined for no entries.
 * Throws if they fit none.
 */
export async function findEntries(
  location: Location,
  { counts, areGiven, needsNames }: Expectation,
  scanned: ScannedNames,
): Promise<ExistingData | undefined> {
  const samples = await sampleNames(location, Math.max(...counts), scanned);
  const written = countWritten(location, samples);
  // Applications have keys such as `users:17`, so a hash of that name has to prove that it is a bucket.
  const proven = counts.filter(
    (count) =>
      isProven(location, samples, count) || (areGiven && samples.every((sample) => fits(location, sample, count))),
  );
  const isBucket = (sample: BucketSample) =>
    isHeader(sample) ||
    (sample.kind === 'hash' && location.names.scheme === 'own') ||
    [...proven, written ?? 0].some((count) => fits(location, sample, count));
  const [found, others] = [samples.filter(isBucket), samples.filter((sample) => !isBucket(sample))];
  if (!found[0]) {
    const suspected = countSuspected(location, others);
    if (others[0] && suspected) throw otherLayout(location, others[0], suspected);
    if (others[0] && needsNames) throw taken(location, others[0]);
    return undefined;
  }

  const buckets = counts.find((count) => found.every((sample) => fits(location, sample, count)));
  if (buckets === undefined) throw otherLayout(location, found[0], written ?? countSuspected(location, found));
  if (others[0] && others[0].index < buckets) throw taken(location, others[0]);
  return {
    buckets,
    hasGrown: found.some(isHeader),
    isCompressed: found.some(({ kind }) => kind === 'coded header'),
    compactKeys: await readCompactKeys(location, found),
  };
}

/** Like `findEntries`, for a namespace whose bucket count is known. */
export async function findOwnEntries(location: Location, buckets: number): Promise<ExistingData | undefined> {
  return findEntries(location, { counts: [buckets], areGiven: true, needsNames: true }, await scanNames(location));
}
