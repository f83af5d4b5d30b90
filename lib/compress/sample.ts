import { randomInt } from 'node:crypto';
import { type Codec, MOST_MODELLED_BYTES } from './codec';
import { isPlaceholder } from '../format/types';
import type { Reply } from '../ioredis/connection';
import { fanOut, ranges } from '../fan-out';
import type { CompressedLayout } from './layout';
import { inSlices } from './slices';

/** How many values one script picks, which bounds how long it holds the server. */
const VALUES_PER_SCRIPT = 256;

export interface Sample {
  /** An estimate for the whole namespace. */
  readonly entries: number;
  readonly values: readonly Buffer[];
}

/** About `wanted` values from all over a namespace, in their stored form, each of at most `mostBytes`. */
export async function sampleStored(
  { location, settings, manifest }: CompressedLayout,
  wanted: number,
  mostBytes: number,
): Promise<Sample> {
  const visited = Math.min(manifest.buckets, Math.ceil(wanted / 4));
  const each = Math.min(Math.ceil(wanted / visited), VALUES_PER_SCRIPT);
  const first = randomInt(manifest.buckets);
  const bucketAt = (visit: number) => (first + Math.floor((visit * manifest.buckets) / visited)) % manifest.buckets;
  const values: Buffer[] = [];
  let entries = 0;
  // A namespace with few buckets is sampled several times, until half of its entries have been picked.
  for (let asked = 0; asked < wanted && 2 * values.length <= entries; asked += visited * each) {
    entries = 0;
    // Where each bucket needs a script, EXISTS spares those for the buckets that are not there.
    const chosen = Array.from({ length: visited }, (_, visit) => bucketAt(visit));
    const indexes = location.isSpread ? await location.existing(chosen) : chosen;
    const groups = ranges(indexes.length, Math.min(location.span, Math.floor(VALUES_PER_SCRIPT / each)));
    await fanOut(groups, Math.min(location.concurrency, 4), async ([from, to]) => {
      const keys = indexes.slice(from, to).map((index) => location.names.bucket(index));
      const args = [settings, String(each), String(mostBytes), String(randomInt(2 ** 30))];
      const [held, ...picked] = (await location.run('sample', { keys, args, readOnly: true })) as [Reply, ...Buffer[]];
      entries += (Number(held) * manifest.buckets) / visited;
      values.push(...picked);
    });
  }
  return { entries: Math.round(entries), values };
}

/** The value, unless it is longer than `mostBytes` or cannot be read. */
export function tryDecoding(codec: Codec, stored: Buffer, mostBytes: number): Buffer | undefined {
  try {
    const value = codec.decodeValue(stored, mostBytes);
    return value.length <= mostBytes ? value : undefined;
  } catch {
    return undefined;
  }
}

function* decodeAll(codec: Codec, picked: readonly Buffer[]): Generator<void, Buffer[]> {
  const values: Buffer[] = [];
  for (const stored of picked) {
    const value = tryDecoding(codec, stored, MOST_MODELLED_BYTES);
    // A copy, so that it keeps no network buffer alive.
    if (value && !isPlaceholder(stored)) values.push(Buffer.from(value));
    yield;
  }
  return values;
}

/** About `wanted` values from all over a namespace, of those that a model can code. */
export async function sample(layout: CompressedLayout, wanted: number, isUrgent?: () => boolean): Promise<Sample> {
  const { entries, values } = await sampleStored(layout, wanted, MOST_MODELLED_BYTES);
  return { entries, values: await inSlices(decodeAll(layout.codec, values), isUrgent) };
}

/** Roughly how many entries a namespace has. It looks at 16 buckets at most, and reads no value. */
export async function estimateEntries(layout: CompressedLayout): Promise<number> {
  return (await sampleStored(layout, 64, 0)).entries;
}
