import { Codec } from '../format/codec';
import { MAX_KEY_BYTES, toKey } from '../format/data';
import { Dictionary } from '../format/dictionary';
import { isBookkeeping } from '../format/manifest';
import { bucketsFor, DEFAULT_LISTPACK_ENTRIES } from '../format/sizing';
import { DEFAULT_DICTIONARY_BYTES, train } from '../format/train';
import { checkOptions, FUNCTION, STRING, wholeNumber } from '../namespace/options';
import type { Session } from '../namespace/session';
import { askLimits, type Limits } from '../server/limits';
import { COSTS, type Costs, estimatePacked, estimatePlain, fitsListpack } from './estimate';
import { type Group, groupKeys } from './grouping';
import { Keyspace, type Progress } from './keyspace';

export interface AnalyzeOptions {
  /** A pattern as SCAN takes it. Default `*`. */
  match?: string;
  /** How many keys of each group to read. Default 1,000. */
  samples?: number;
  onProgress?: Progress;
}

/** String keys that share a prefix, and what packing would make of them. */
export interface KeyGroup {
  prefix: string;
  count: number;
  /** The share, from 0 to 1, whose key or value is too long for a listpack. */
  overLimit: number;
  bytes: number;
  /** With the recommended options. */
  packedBytes: number;
  /** With a dictionary too, where that is clearly smaller. */
  compressedBytes: number | null;
  /** Whether `packedBytes` is enough of a saving to be worth the move. */
  pays: boolean;
  namespace: string;
  options: { expectedKeys: number; compactKeys?: true };
}

/** Packing costs the server CPU, so a smaller saving is no bargain. */
const WORTHWHILE = 0.85;
const LEAST_SAVING = 4096;

const MOST_SAMPLE_BYTES = 16 * 1024 * 1024;

/** What the allocator's size classes add to large values, on average. */
const ALLOCATED_PER_BYTE = 1.08;

const USUAL_LIMITS: Limits = { entries: DEFAULT_LISTPACK_ENTRIES, bytes: 64 };

interface Sample {
  readonly key: Buffer;
  readonly value: Buffer;
  readonly expires: boolean;
  readonly memory: number;
}

/** The sampled keys that could be packed, and their share of all that were read. */
async function readSamples(keyspace: Keyspace, names: Buffer[], skip: number): Promise<[Sample[], share: number]> {
  const samples: Sample[] = [];
  let [read, bytes] = [0, 0];
  for (; read < names.length && bytes < MOST_SAMPLE_BYTES; read += 64) {
    await keyspace.read(names.slice(read, read + 64), 'tm', (keys) => {
      for (const { name, value, deadline, memory } of keys) {
        if (!value || name.length - skip > MAX_KEY_BYTES || isBookkeeping(name, value)) continue;
        bytes += value.length;
        samples.push({
          key: name.subarray(skip),
          value,
          expires: deadline > 0,
          memory: memory || estimatePlain(name.length, value.length),
        });
      }
    });
  }
  return [samples, samples.length / Math.min(read, names.length)];
}

/** The memory per key that some samples miss, or overstate, by having fewer or more large values than their group. */
function missedBy(samples: Sample[], { measured, measuredBytes }: Group): number {
  const sampled = samples.reduce((sum, { value }) => sum + value.length, 0) / samples.length;
  return measured === 0 ? 0 : (measuredBytes / measured - sampled) * ALLOCATED_PER_BYTE;
}

function assess(
  prefix: string,
  group: Group,
  samples: Sample[],
  count: number,
  limits: Limits,
  costs: Costs,
): KeyGroup {
  const buckets = bucketsFor({
    expectedKeys: count,
    maxListpackEntries: Math.min(limits.entries, DEFAULT_LISTPACK_ENTRIES),
  });
  const shapes = (codec: Codec, some = samples) =>
    some.map(({ key, value, expires }) => ({
      field: codec.encodeKey(toKey(key)),
      value: codec.encodeValue(value),
      expires,
    }));
  const size = (codec: Codec, some = samples) => estimatePacked(shapes(codec, some), count, buckets, limits, costs);
  const missed = Math.round(missedBy(samples, group) * count);

  const [raw, compacted] = [size(new Codec(false, [])) + missed, size(new Codec(true, [])) + missed];
  const compactKeys = compacted < raw * 0.95;
  const packedBytes = compactKeys ? compacted : raw;

  // A dictionary flatters the values that it was trained on, so it is tried on the other half.
  const training = samples.filter(({ value }, i) => i % 2 === 1 && value.length > 0).map(({ value }) => value);
  const dictionaries = training.length > 0 ? [new Dictionary(train(training, DEFAULT_DICTIONARY_BYTES))] : [];
  const trial = samples.filter((_, i) => i % 2 === 0);
  const ratio = size(new Codec(compactKeys, dictionaries), trial) / size(new Codec(compactKeys, []), trial);
  const compressed = Math.round(packedBytes * ratio);

  const bytes = Math.round((samples.reduce((sum, { memory }) => sum + memory, 0) / samples.length) * count) + missed;
  const name = prefix.replace(/[{}]|[:/|_.=-]$/g, '');
  return {
    prefix,
    count,
    overLimit: shapes(new Codec(false, [])).filter((shape) => !fitsListpack(shape, limits)).length / samples.length,
    bytes,
    packedBytes,
    compressedBytes: compressed < Math.min(packedBytes, bytes) * WORTHWHILE ? compressed : null,
    pays: packedBytes < bytes * WORTHWHILE && bytes - packedBytes >= LEAST_SAVING,
    namespace: name === '' ? 'packed' : `${name}:packed`,
    options: compactKeys ? { expectedKeys: count, compactKeys } : { expectedKeys: count },
  };
}

async function costsOf(keyspace: Keyspace): Promise<Costs> {
  const isFrom8 = async (field: string) => (await keyspace.info('server', field)).some((text) => parseInt(text) >= 8);
  if (await isFrom8('valkey_version')) return COSTS.valkey;
  return (await isFrom8('redis_version')) ? COSTS.redis8 : COSTS.redis7;
}

export async function analyze(session: Session, given: unknown): Promise<KeyGroup[]> {
  const options = checkOptions<AnalyzeOptions>(given, {
    match: STRING,
    samples: wholeNumber(1, 10_000),
    onProgress: FUNCTION,
  });
  const { link } = session;
  const keyspace = new Keyspace(link);
  const skip = Buffer.byteLength(link.prefix);
  const groups = await groupKeys(keyspace, skip, options.match ?? '*', options.samples ?? 1000, options.onProgress);

  const limits = (await askLimits(link, link.db)) ?? USUAL_LIMITS;
  const costs = await costsOf(keyspace);
  const found: KeyGroup[] = [];
  for (const [prefix, group] of groups) {
    const [samples, share] = await readSamples(keyspace, group.names.items, skip + Buffer.byteLength(prefix));
    if (samples.length > 0)
      found.push(assess(prefix, group, samples, Math.round(group.names.seen * share), limits, costs));
  }
  return found.sort((a, b) => b.bytes - a.bytes);
}
