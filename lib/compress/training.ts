/** Learns a model, and judges whether it is worth storing. */
import { ignore } from '../errors';
import type { Codec } from './codec';
import { learn } from './model/learn';
import { Model } from './model/model';
import type { Sample } from './sample';
import { inSlices } from './slices';
import { MOST_SHARE } from './thrift';

/** A model may take this share of the bytes of the values that it serves, within these bounds. */
const SHARE = 1 / 16;
const [LEAST_BYTES, MOST_BYTES] = [1024, 32 * 1024];

/** One value in this many is kept from learning, to judge the model by. */
const HELD_OUT = 6;
const FEWEST_SAMPLES = 24;

/** A new model has to save twice its own size, with about this much for its key. */
const KEY_OVERHEAD = 150;

function budgetFor(entries: number, meanBytes: number): number {
  return Math.round(Math.min(Math.max(entries * meanBytes * SHARE, LEAST_BYTES), MOST_BYTES));
}

export const bytesOf = (values: readonly Buffer[]) => values.reduce((sum, { length }) => sum + length, 0);

/** How many bytes these values take when they are written with a model, or with none. */
export function* storedBytes(
  values: readonly Buffer[],
  codec: Codec,
  model: Model | undefined,
): Generator<void, number> {
  let bytes = 0;
  for (const value of values) {
    bytes += codec.encodeValue(value, model).length;
    yield;
  }
  return bytes;
}

export interface Trained {
  readonly model: Model;
  readonly entries: number;
  /** Stored bytes per byte of value, on values that it has not seen. */
  readonly ratio: number;
}

/** How the namespace stores values today. A new model has to do better. */
interface Rival {
  readonly codec: Codec;
  readonly model: Model | undefined;
}

function* trainingSteps(
  { values: samples, entries }: Sample,
  { codec, model: current }: Rival,
  mostShare: number,
): Generator<void, Trained | undefined> {
  if (samples.length < FEWEST_SAMPLES) return undefined;
  const unseen = samples.filter((_, i) => i % HELD_OUT === 0);
  const seen = samples.filter((_, i) => i % HELD_OUT !== 0);
  const bytes = yield* learn(seen, budgetFor(entries, bytesOf(samples) / samples.length));
  if (!bytes) return undefined;
  yield;
  const model = new Model(bytes);
  yield;
  const before = yield* storedBytes(unseen, codec, current);
  const after = yield* storedBytes(unseen, codec, model);
  const saved = ((before - after) / unseen.length) * entries;
  const pays = after < before * mostShare && saved > 2 * (bytes.length + KEY_OVERHEAD);
  return pays ? { model, entries, ratio: Number((after / bytesOf(unseen)).toFixed(3)) } : undefined;
}

let previous: Promise<unknown> = Promise.resolve();

/** A model of the sample, if it pays to replace the rival's. Training takes much memory, so a process does one at a time. */
export function train(sample: Sample, rival: Rival, mostShare = MOST_SHARE): Promise<Trained | undefined> {
  const run = () => inSlices(trainingSteps(sample, rival, mostShare));
  const trained = previous.then(run);
  previous = trained.then(ignore, ignore);
  return trained;
}
