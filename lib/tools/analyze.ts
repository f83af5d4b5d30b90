import { Codec } from '../format/codec';
import { MAX_KEY_BYTES, toKey } from '../format/data';
import { Dictionary } from '../format/dictionary';
import { isBookkeeping } from '../format/manifest';
import { bucketsFor, DEFAULT_LISTPACK_ENTRIES } from '../format/sizing';
import { DEFAULT_DICTIONARY_BYTES, train } from '../format/train';
import { checkOptions, FUNCTION, STRING, wholeNumber } from '../namespace/options';
import type { Session } from '../namespace/session';
import { askLimits, type Limits } from '../server/limits';
import { estimatePacked, estimatePlain, fitsListpack } from './estimate';
import { Keyspace, type Progress } from './keyspace';
import { Reservoir } from './reservoir';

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

/** Bounds on memory. Beyond the first, new prefixes are cut to their first part; beyond the second, to nothing. */
const MOST_GROUPS = [250, 500] as const;
const MOST_SAMPLE_BYTES = 16 * 1024 * 1024;

const FEW_KEYS = 30;

const USUAL_LIMITS: Limits = { entries: DEFAULT_LISTPACK_ENTRIES, bytes: 64 };

const looksLikeId = (part: string) => /^\d+.$|@/.test(part) || (part.length > 8 && /\d/.test(part));

/** The leading parts of a key, up to the first that looks like an id. */
function prefixParts(key: string): string[] {
  const parts =
    /^(?:[^:/|\ufffd]{0,64}[:/|]){1,8}|^[a-z]{1,16}[_.=-](?![\da-f]{4}-)/i.exec(key)?.[0].split(/(?<=[:/|])/) ?? [];
  const id = parts.findIndex(looksLikeId);
  return id < 0 ? parts : parts.slice(0, id);
}

async function groupNames(
  keyspace: Keyspace,
  skip: number,
  { match = '*', samples = 1000, onProgress }: AnalyzeOptions,
) {
  const groups = new Map<string, Reservoir<Buffer>>();
  const offer = (prefix: string, name: Buffer) => {
    const group = groups.get(prefix) ?? new Reservoir<Buffer>(samples);
    groups.set(prefix, group);
    // A copy, as the name is a slice of a large network buffer.
    group.offer(() => Buffer.from(name));
  };
  let done = 0;
  for await (const page of keyspace.scan(match, 'string')) {
    for (const name of page) {
      const parts = prefixParts(name.toString('utf8', skip));
      const prefix =
        [parts.join(''), parts[0] ?? ''].find(
          (choice, i) => groups.has(choice) || groups.size < (MOST_GROUPS[i] ?? 0),
        ) ?? '';
      offer(prefix, name);
    }
    onProgress?.((done += page.length));
  }
  // A few keys under a long prefix are most likely one id's keys, as in user:ada:name.
  for (const [prefix, few] of [...groups]) {
    const parent = prefixParts(prefix)[0] ?? '';
    if (few.seen > Math.min(FEW_KEYS, samples) || parent === prefix) continue;
    groups.delete(prefix);
    for (const name of few.items) offer(parent, name);
  }
  return groups;
}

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

function assess(prefix: string, samples: Sample[], count: number, limits: Limits, embeds: boolean): KeyGroup {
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
  const size = (codec: Codec, some = samples) => estimatePacked(shapes(codec, some), count, buckets, limits, embeds);

  const [raw, compacted] = [size(new Codec(false, [])), size(new Codec(true, []))];
  const compactKeys = compacted < raw * 0.95;
  const packedBytes = compactKeys ? compacted : raw;

  // A dictionary flatters the values that it was trained on, so it is tried on the other half.
  const training = samples.filter(({ value }, i) => i % 2 === 1 && value.length > 0).map(({ value }) => value);
  const dictionaries = training.length > 0 ? [new Dictionary(train(training, DEFAULT_DICTIONARY_BYTES))] : [];
  const compressed = size(
    new Codec(compactKeys, dictionaries),
    samples.filter((_, i) => i % 2 === 0),
  );

  const bytes = Math.round((samples.reduce((sum, { memory }) => sum + memory, 0) / samples.length) * count);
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

export async function analyze(session: Session, given: unknown): Promise<KeyGroup[]> {
  const options = checkOptions<AnalyzeOptions>(given, {
    match: STRING,
    samples: wholeNumber(1, 10_000),
    onProgress: FUNCTION,
  });
  const { link } = session;
  const keyspace = new Keyspace(link);
  const skip = Buffer.byteLength(link.prefix);
  const groups = await groupNames(keyspace, skip, options);

  const limits = (await askLimits(link, link.db)) ?? USUAL_LIMITS;
  const versions = [
    ...(await keyspace.info('server', 'redis_version')),
    ...(await keyspace.info('server', 'valkey_version')),
  ];
  const embeds = versions.some((version) => parseInt(version) >= 8);
  const found: KeyGroup[] = [];
  for (const [prefix, names] of groups) {
    const [samples, share] = await readSamples(keyspace, names.items, skip + Buffer.byteLength(prefix));
    if (samples.length > 0) found.push(assess(prefix, samples, Math.round(names.seen * share), limits, embeds));
  }
  return found.sort((a, b) => b.bytes - a.bytes);
}
