/** Learns a model from a sample across all the data, and rewrites stored values with it. */
import { MAX_VALUE_BYTES } from '../../format/constants';
import { KEEP } from '../../commands/arguments';
import { type Entry, entryPages } from '../../commands/scan';
import { setOperation } from '../../commands/writes';
import { MOST_MODELLED_BYTES } from '../../compress/codec';
import { describe, PackError } from '../../errors';
import { escape, toBuffer, toKey } from '../../format/data';
import { isBookkeeping } from '../../format/manifest';
import { type KeyType, typed, typeOf, untyped } from '../../format/types';
import type { Layout } from '../../namespace/layout';
import { SAMPLES } from '../../compress/learner';
import type { Namespace } from '../../namespace/namespace';
import { checkOptions, FUNCTION } from '../../namespace/options';
import { sample, sampleStored, tryDecoding } from '../../compress/sample';
import type { Session } from '../../namespace/session';
import { inSlices } from '../../compress/slices';
import { bytesOf } from '../../compress/training';
import { Condition, Operation } from '../../send/operation';
import { sendOperations } from '../access';
import type { Keyspace } from '../../server/keyspace';
import { requireModels } from '../lost-models';
import { Pager, type Progress } from '../pager';
import { Reservoir } from '../reservoir';

/** The options of `packCompress`. */
export interface CompressOptions {
  /** Called with the number of entries that have been looked at so far. */
  onProgress?: Progress;
}

/** What `packCompress` did. */
export interface CompressResult {
  /** Whether the namespace got a new model. It gets none if that would save too little. */
  learned: boolean;
  /** How many entries were looked at. */
  entries: number;
  /** Entries that are now stored in fewer bytes. */
  rewritten: number;
  /** The stored bytes of all values before the rewrite. */
  bytesBefore: number;
  /** The stored bytes of all values afterwards. */
  bytesAfter: number;
}

/** How well a namespace's values are compressed, measured on a sample of them. */
export interface Compression {
  /** How many times smaller the values are stored than they were given. */
  ratio: number;
  /** What that would be if all were written with the newest model. */
  ratioIfRewritten: number;
  /** How many bytes smaller a value is stored, on average. */
  savedPerValue: number;
  /** The bytes of all models, without their copies. */
  modelBytes: number;
}

const STATS_SAMPLES = 512;

/** One refresh restores a lost model, and the next sees it stored. */
const MOST_TRIES = 4;

function* weigh({ codec, model }: Layout, picked: readonly Buffer[]) {
  const bytes = { raw: 0, now: 0, rewritten: 0 };
  for (const stored of picked) {
    const value = tryDecoding(codec, stored, MAX_VALUE_BYTES);
    if (!value) continue;
    bytes.raw += value.length;
    bytes.now += stored.length;
    bytes.rewritten += Math.min(stored.length, typed(typeOf(stored), codec.encodeValue(value, model)).length);
    yield;
  }
  return bytes;
}

export async function compressionOf(layout: Layout): Promise<Compression> {
  let { values } = await sampleStored(layout, STATS_SAMPLES, MAX_VALUE_BYTES);
  // A sample takes four values from a bucket, and can miss all the entries of a sparse namespace.
  const ofAllBuckets = 4 * layout.manifest.buckets;
  if (values.length === 0) ({ values } = await sampleStored(layout, ofAllBuckets, MAX_VALUE_BYTES));
  const { raw, now, rewritten } = await inSlices(weigh(layout, values));
  const times = (stored: number) => (stored > 0 ? Number((raw / stored).toFixed(2)) : 1);
  const savedPerValue = Math.round((raw - now) / Math.max(values.length, 1));
  return { ratio: times(now), ratioIfRewritten: times(rewritten), savedPerValue, modelBytes: layout.modelBytes };
}

/** Gives a compressed namespace a model of the plain keys that are about to go into it. */
export async function learnFromPlain(
  namespace: Namespace,
  keyspace: Keyspace,
  pattern: string,
  takes: (name: Buffer) => boolean,
  types: readonly KeyType[] = ['string'],
): Promise<void> {
  if (!namespace.layout?.manifest.compress) return;
  const names = new Reservoir<Buffer>(SAMPLES);
  for (const type of types) {
    for await (const page of keyspace.scanFor(pattern, takes, type)) {
      for (const name of page) names.offer(() => Buffer.from(name));
    }
  }
  const values: Buffer[] = [];
  await keyspace.read(names.items, { types }, (keys) => {
    for (const { name, value } of keys) {
      if (value && value.length <= MOST_MODELLED_BYTES && !isBookkeeping(name, value)) values.push(Buffer.from(value));
    }
  });
  await namespace.learner.learnFrom(values, names.seen);
}

/**
 * Each value is replaced only if its stored bytes are still the same, and keeps its deadline. Resolves to the entries
 * that were stored uncompressed instead, as a script does when it cannot find the model.
 */
async function shorten(session: Session, namespace: Namespace, entries: Entry[], result: CompressResult) {
  const layout = await namespace.whenOpen(true);
  const shorter = entries.filter(
    ({ stored, value }) => layout.codec.encodeValue(value, layout.model).length < untyped(stored).length,
  );
  if (layout.model && !layout.modelToWrite()) return shorter;
  const writes = shorter.map(({ key, type, value, stored }) =>
    setOperation(toKey(key), value, new Condition('STORED', stored), KEEP).of(type),
  );
  const replies = await sendOperations(session, namespace, writes);
  const done = shorter.filter((_, i) => replies[i] !== null);
  const reads = done.map(({ key, type }) => new Operation('mget', toKey(key)).of(type));
  const found = await sendOperations(session, namespace, reads, { isRaw: true });
  return done.flatMap((entry, i) => {
    const stored = found[i];
    if (!Buffer.isBuffer(stored)) return [];
    result.bytesAfter += stored.length - entry.stored.length;
    if (untyped(stored).equals(toBuffer(escape(entry.value)))) return [{ ...entry, stored }];
    result.rewritten++;
    return [];
  });
}

async function rewrite(session: Session, namespace: Namespace, page: Entry[], result: CompressResult): Promise<void> {
  const bytes = bytesOf(page.map(({ stored }) => stored));
  result.entries += page.length;
  result.bytesBefore += bytes;
  result.bytesAfter += bytes;
  let left = await shorten(session, namespace, page, result);
  for (let tries = 1; left.length > 0; tries++) {
    if (tries === MOST_TRIES) {
      throw new PackError(
        'UNKNOWN_MODEL',
        `Values of ${describe(namespace.location.name)} stay uncompressed, because their server does not have the ` +
          'model, or keeps scripts from reading its key. No value is lost',
      );
    }
    // This stores the model again where it is missing.
    await namespace.refreshed();
    left = await shorten(session, namespace, left, result);
  }
}

export async function compress(session: Session, name: unknown, [given]: unknown[]): Promise<CompressResult> {
  const options = checkOptions<CompressOptions>(given, { onProgress: FUNCTION });
  const namespace = session.namespace(name);
  await requireModels(namespace, await namespace.define({ compress: true }));
  return namespace.learner.mutex.run(async () => {
    const { values, entries } = await sample(await session.open(namespace, true), 2 * SAMPLES);
    const learned = await namespace.learner.learnFrom(values, entries);
    const result = { learned, entries: 0, rewritten: 0, bytesBefore: 0, bytesAfter: 0 };
    await new Pager(options).each(entryPages(session, namespace), (page) => rewrite(session, namespace, page, result));
    return result;
  });
}
