/** Reads a sample of a group's keys, and works out their sizes now and in each way of packing them. */
import { Codec } from '../../compress/codec';
import { type Data, escape, MAX_KEY_BYTES, toKey } from '../../format/data';
import { isBookkeeping } from '../../format/manifest';
import { SLOTS } from '../../format/slots';
import { compressorFor } from './compress-trial';
import { allocated, type Costs, sds } from './costs';
import { type Entry, entryOf, slotTables, sum, withField } from './estimate';
import { type Group, LONG_VALUE_BYTES } from './grouping';
import type { Keyspace } from '../keyspace';

const MOST_SAMPLE_BYTES = 16 * 1024 * 1024;

const [PLAIN_KEYS, COMPACT_KEYS] = [new Codec(false, []), new Codec(true, [])];

interface Sample {
  readonly name: Buffer;
  readonly value: Buffer;
  readonly expires: boolean;
  /** From MEMORY USAGE, or 0. */
  readonly memory: number;
}

/** One way to store a group. */
interface Packing {
  readonly entries: Entry[];
  /** The bytes that the entries do not show: the model, and long values that the sample has too few or many of. */
  readonly extra: number;
}

export interface Profile {
  readonly group: Group;
  readonly count: number;
  /** The memory of the plain keys. */
  readonly bytes: number;
  /** About how many Cluster slots the keys can be in. Hash tags make them fewer. */
  readonly slots: number;
  readonly isHyperLogLog: boolean;
  /** `strip` is how many bytes of each name, `keyPrefix` included, are not stored. */
  readonly packing: (strip: number, options: { compactKeys: boolean; compress: boolean }) => Packing;
}

/** The sampled keys that could be packed, and their share of all that were read. */
async function readSamples(keyspace: Keyspace, names: Buffer[]): Promise<[Sample[], share: number]> {
  const samples: Sample[] = [];
  let [read, bytes] = [0, 0];
  for (; read < names.length && bytes < MOST_SAMPLE_BYTES; read += 64) {
    await keyspace.read(names.slice(read, read + 64), 'tm', (keys) => {
      for (const { name, value, deadline, memory } of keys) {
        if (!value || name.length > MAX_KEY_BYTES || isBookkeeping(name, value)) continue;
        bytes += value.length;
        samples.push({ name, value, expires: deadline > 0, memory });
      }
    });
  }
  return [samples, samples.length / Math.min(read, names.length)];
}

const isLong = ({ value }: Sample) => value.length > LONG_VALUE_BYTES;

/** The memory per key that some samples miss, or overstate, by having fewer or more long values than their group. */
function missedBy(samples: Sample[], { measured, longBytes }: Group): number {
  const sampled = sum(samples.filter(isLong), ({ value }) => sds(value.length)) / samples.length;
  return measured === 0 ? 0 : longBytes / measured - sampled;
}

function plainBytes({ name, value, expires, memory }: Sample, costs: Costs): number {
  const shared = value.length <= 4 && /^(?:0|[1-9]\d*)$/.test(value.toString()) ? costs.sharedInteger : 0;
  const unreported = costs.perKey + costs.nameCopies * name.length + (expires ? costs.perExpiry : 0);
  return (memory || costs.string(name.length, value.length)) + unreported - shared;
}

function slotsOf(samples: Sample[], count: number): number {
  const tags = new Set(samples.map(({ name }) => /^[^{]*\{([^}]+)\}/.exec(name.toString())?.[1] ?? name));
  // If the sample has met each tag several times, it has met nearly all of them.
  return tags.size < samples.length / 2 && samples.length < count ? tags.size : SLOTS;
}

/** The sizes of samples with their values stored by `encode`. It keeps no value, so many groups fit in memory. */
function store(samples: Sample[], group: Group, count: number, encode: (value: Buffer) => Data) {
  const stored = samples.map((sample) => ({
    name: Buffer.from(sample.name),
    size: entryOf(encode(sample.value), sample.expires, count / samples.length),
    longBytes: isLong(sample) ? sample.value.length : 0,
  }));
  const long = stored.filter(({ longBytes }) => longBytes > 0);
  const ratio = long.length > 0 ? sum(long, ({ size }) => size.value) / sum(long, ({ longBytes }) => longBytes) : 1;
  return { stored, extra: missedBy(samples, group) * count * ratio };
}

function packingsOf(raw: ReturnType<typeof store>, compressed: ReturnType<typeof store>): Profile['packing'] {
  return (strip, { compactKeys, compress }) => {
    const { stored, extra } = compress ? compressed : raw;
    const codec = compactKeys ? COMPACT_KEYS : PLAIN_KEYS;
    return {
      entries: stored.map(({ name, size }) => withField(size, codec.encodeKey(toKey(name.subarray(strip))))),
      extra,
    };
  };
}

/** Resolves to undefined if none of the sampled keys could be packed, or all are gone. */
export async function profileOf(
  keyspace: Keyspace,
  group: Group,
  most: number,
  costs: Costs,
): Promise<Profile | undefined> {
  const [samples, share] = await readSamples(keyspace, group.names.items.slice(0, most));
  if (samples.length === 0) return undefined;
  const count = Math.round(group.names.seen * share);
  const raw = store(samples, group, count, escape);

  // A model does best on the values that it learned from, so it is measured on the other half.
  const training = samples.filter((_, i) => i % 2 === 1).map(({ value }) => value);
  const { encode, modelBytes } = await compressorFor(training, count);
  const trial = samples.filter((_, i) => i % 2 === 0);
  const compressed = store(trial, group, count, encode);
  compressed.extra += allocated(modelBytes);

  const slots = slotsOf(samples, count);
  const mean = (of: (sample: Sample) => number) => sum(samples, of) / samples.length;
  const tables = slotTables(count, count * mean(({ expires }) => Number(expires)), slots, costs);
  return {
    group,
    count,
    bytes: Math.round(count * mean((sample) => plainBytes(sample, costs)) + raw.extra + tables),
    slots,
    isHyperLogLog: samples.some(({ value }) => value.toString('latin1', 0, 4) === 'HYLL'),
    packing: packingsOf(raw, compressed),
  };
}
