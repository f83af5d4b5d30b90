/** Learns a model, and judges whether it is worth storing. */
import { Mutex } from '../mutex';
import type { Codec } from './codec';
import { learn } from './model/learn';
import { Model } from './model/model';
import type { Sample } from './sample';
import { inSlices } from './slices';

/** A model may take this share of the bytes of the values that it serves, within these bounds. */
const SHARE = 1 / 16;
const [LEAST_BYTES, MOST_BYTES] = [1024, 32 * 1024];

/** One value in this many is kept from learning, to judge the model by. */
const HELD_OUT = 6;
const FEWEST_SAMPLES = 24;

/** A sample shows too little of the values that a model is judged on, if they are less than this share of it. */
const LEAST_JUDGED = 1 / 25;

/** A new model has to save twice its own size, with about this much for its key. */
const KEY_OVERHEAD = 150;

function budgetFor(entries: number, meanBytes: number): number {
  return Math.round(Math.min(Math.max(entries * meanBytes * SHARE, LEAST_BYTES), MOST_BYTES));
}

const sum = (numbers: readonly number[]) => numbers.reduce((total, number) => total + number, 0);

export const bytesOf = (values: readonly Buffer[]) => sum(values.map(({ length }) => length));

/** How many bytes each of these values takes when it is written with a model, or with none. */
function* storedSizes(values: readonly Buffer[], codec: Codec, model: Model | undefined): Generator<void, number[]> {
  const sizes: number[] = [];
  for (const value of values) {
    sizes.push(codec.encodeValue(value, model).length);
    yield;
  }
  return sizes;
}

/** What a new model has to achieve. */
export interface Goal {
  /**
   * It is judged on the values that now take more stored bytes per byte than this. After a drift those are the new
   * values, which may still be few among the old.
   */
  readonly aboveRatio: number;
  /** It may need at most this share of the bytes that they take now. */
  readonly mostShare: number;
}

export const ANY_SAVING: Goal = { aboveRatio: 0, mostShare: 0.94 };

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
  { aboveRatio, mostShare }: Goal,
): Generator<void, Trained | undefined> {
  if (samples.length < FEWEST_SAMPLES) return undefined;
  const unseen = samples.filter((_, i) => i % HELD_OUT === 0);
  const seen = samples.filter((_, i) => i % HELD_OUT !== 0);
  const before = yield* storedSizes(unseen, codec, current);
  const isJudged = unseen.map(({ length }, i) => (before[i] ?? 0) > length * aboveRatio);
  const judged = (sizes: number[]) => sizes.filter((_, i) => isJudged[i]);
  if (judged(before).length < unseen.length * LEAST_JUDGED) return undefined;

  const bytes = yield* learn(seen, budgetFor(entries, bytesOf(samples) / samples.length));
  if (!bytes) return undefined;
  yield;
  const model = new Model(bytes);
  yield;
  const after = yield* storedSizes(unseen, codec, model);
  const saved = ((sum(before) - sum(after)) / unseen.length) * entries;
  const pays = sum(judged(after)) < sum(judged(before)) * mostShare && saved > 2 * (bytes.length + KEY_OVERHEAD);
  return pays ? { model, entries, ratio: Number((sum(after) / bytesOf(unseen)).toFixed(3)) } : undefined;
}

/** Training takes much memory, so a process does one at a time. */
const training = new Mutex();

/** A model of the sample, if it pays to replace the rival's. */
export function train(
  sample: Sample,
  rival: Rival,
  goal = ANY_SAVING,
  isUrgent?: () => boolean,
): Promise<Trained | undefined> {
  return training.run(() => inSlices(trainingSteps(sample, rival, goal), isUrgent));
}
