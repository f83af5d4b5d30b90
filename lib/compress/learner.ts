import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode, ignore } from '../errors';
import type { Data } from '../format/data';
import { LISTED_MODELS, type Manifest } from '../format/manifest';
import { Mutex } from '../mutex';
import { MOST_MODELLED_BYTES } from './codec';
import { type CompressedLayout, noteOf } from './layout';
import type { ModelStore } from './model-store';
import type { Model } from './model/model';
import { isOutgrown, RequiredSaving } from './required-saving';
import { estimateEntries, sample } from './sample';
import { train, type Trained } from './training';

export const SAMPLES = 2400;

/** The first model comes from fewer, so that it comes soon. It counts as a model for no more entries than that. */
const FIRST_SAMPLES = 500;

/** Reviews come at the first write, and then as the writes double, with this many between two. */
const [LEAST_GAP, MOST_GAP] = [64, 1024];

/** After each try that gives no model the gap doubles, up to this. So data that suits no model costs little. */
const MOST_GAP_AFTER_TRY = 2 ** 18;

/** A namespace with fewer entries and writes than this gets no model, because too few may follow to repay its size. */
const FEWEST_WRITES = 256;

/** What the learner needs of its namespace. */
interface LearningNamespace {
  readonly layout: CompressedLayout | undefined;
  readonly models: ModelStore;
  readonly location: { readonly connection: object };
  refreshed(): Promise<CompressedLayout | undefined>;
  amend(edit: (manifest: Manifest) => Manifest): Promise<Manifest>;
}

/** A client holds one sample at a time, however many namespaces it has. One whose server hangs holds up no other. */
const samplers = new WeakMap<object, Mutex>();

/**
 * Gives a compressed namespace a model in the background. It reviews this client's writes now and then, and learns from
 * a sample of the stored values if the namespace has no model, has outgrown it, or the writes have drifted from it.
 */
export class Learner {
  /** Background learning passes over a namespace while other work holds this. */
  readonly mutex = new Mutex();
  /** Held while the result of learning is stored, so that a drop comes wholly before that or after it. */
  readonly storing = new Mutex();
  private readonly required = new RequiredSaving();
  private isReviewing = false;
  /** The model of the latest write. The counts start again when it changes. */
  private model: Model | undefined;
  private writes = 0;
  private nextReview = 1;
  private tries = 0;
  /** The bytes of the values that were written since the last review, as they were given and as they were stored. */
  private givenBytes = 0;
  private storedBytes = 0;

  constructor(private readonly namespace: LearningNamespace) {}

  /** Takes each value that is written, and the bytes that it is stored in. */
  saw(layout: CompressedLayout, value: Data, stored: Data): void {
    const { model } = layout;
    if (model !== this.model) {
      this.model = model;
      this.writes = this.tries = this.givenBytes = this.storedBytes = 0;
      this.nextReview = 1;
    }
    if (value.length <= MOST_MODELLED_BYTES) {
      this.givenBytes += Buffer.byteLength(value);
      this.storedBytes += Buffer.byteLength(stored);
    }
    if (++this.writes >= this.nextReview && !this.isReviewing) this.review(layout);
  }

  /**
   * Learns from samples of `entries` values. Resolves to whether the namespace has a new model afterwards. A tool calls
   * this before it frees memory with the model, so a full server stores that too.
   */
  async learnFrom(values: readonly Buffer[], entries: number): Promise<boolean> {
    const { layout } = this.namespace;
    if (!layout?.manifest.compress) return false;
    const trained = await train({ values, entries }, layout);
    if (trained) return this.storing.run(() => this.publish(trained, layout, true));
    await this.storing.run(() => this.keepModel(layout, entries)).catch(ignore);
    return false;
  }

  private review(layout: CompressedLayout): void {
    const note = noteOf(layout);
    const ratio = this.writes > LEAST_GAP ? this.storedBytes / this.givenBytes : 0;
    const hasDrifted = note !== undefined && ratio > this.required.after(note).aboveRatio;
    this.givenBytes = this.storedBytes = 0;
    this.nextReview = this.writes + Math.min(Math.max(this.writes, LEAST_GAP), MOST_GAP);
    // Most reviews end here, with no word to the server.
    if (note && !hasDrifted && !isOutgrown(note, Infinity)) return;

    const [{ model }, { connection }] = [layout, this.namespace.location];
    const sampler = samplers.get(connection) ?? new Mutex();
    samplers.set(connection, sampler);
    const learn = async () => {
      if (this.mutex.isIdle) await this.mutex.run(() => this.learnIfNeeded(model, hasDrifted));
    };
    this.isReviewing = true;
    // The write that set off the review is sent first.
    void sleep(1, undefined, { ref: false })
      .then(() => sampler.run(learn))
      .catch(ignore)
      .then(() => (this.isReviewing = false));
  }

  /** It samples the server, because one process may see too few values, or only one kind. */
  private async learnIfNeeded(reviewed: Model | undefined, hasDrifted: boolean): Promise<void> {
    const { layout } = this.namespace;
    if (!layout?.manifest.compress || layout.model !== reviewed || !layout.location.connection.isReady) return;
    const note = noteOf(layout);
    const entries = await estimateEntries(layout);
    const goal = note && !isOutgrown(note, entries) ? this.required.after(note) : undefined;
    if ((goal && !hasDrifted) || Math.max(entries, this.writes) < FEWEST_WRITES) return;

    // Values that are written before the first model stay uncompressed, so the first try hurries if many pass it by.
    const { writes } = this;
    const isUrgent = () => !note && this.tries === 0 && this.writes > writes + FEWEST_WRITES;
    const found = await sample(layout, note ? SAMPLES : FIRST_SAMPLES, isUrgent);
    const trained = await train(found, layout, goal, isUrgent);
    // A new model starts the counts again, so this gap holds only if none comes of the try.
    this.nextReview = this.writes + Math.min(FEWEST_WRITES * 2 ** ++this.tries, MOST_GAP_AFTER_TRY);
    if (!trained) return this.storing.run(() => this.keepModel(layout, entries));
    const result = note ? trained : { ...trained, entries: Math.min(trained.entries, FIRST_SAMPLES) };
    await this.storing.run(() => this.publish(result, layout));
  }

  /** Notes that an outgrown model is as good as a new one for this many entries, so that no client tries again. */
  private async keepModel(layout: CompressedLayout, entries: number): Promise<void> {
    const note = noteOf(layout);
    if (!note || !isOutgrown(note, entries) || !this.namespace.layout) return;
    await this.namespace.amend((found) => ({
      ...found,
      models: found.models.map((one) => (one.id === note.id ? { ...one, entries } : one)),
    }));
    this.tries = 0;
  }

  /** Makes a model the successor of the newest in `layout`. Resolves to whether that has a successor afterwards. */
  private async publish(
    { model, entries, ratio }: Trained,
    { manifest, location }: CompressedLayout,
    evenIfFull = false,
  ): Promise<boolean> {
    const { namespace } = this;
    // Many processes may have learned at once. The first to list its model wins, and the others take that.
    const isFirst = ({ compress, models }: Manifest) => compress && models.at(-1)?.id === manifest.models.at(-1)?.id;
    const fresh = await namespace.refreshed();
    if (!fresh || !isFirst(fresh.manifest)) return fresh !== undefined;
    const stored = await namespace.models.store(model, evenIfFull);
    if (stored === 'taken') return false;

    const list = (found: Manifest): Manifest => {
      const models = [...found.models.filter(({ id }) => id !== model.id), { id: model.id, entries, ratio }];
      return isFirst(found) ? { ...found, models: models.slice(-LISTED_MODELS) } : found;
    };
    const amended = await namespace.amend(list).catch((error: unknown) => {
      // After any other failure the model may have been listed.
      if (!hasCode(error, 'LAYOUT_CONFLICT')) throw error;
    });
    const isListed = amended?.models.some(({ id }) => id === model.id);
    if (isListed && !namespace.models.held.has(model.id)) {
      // A full cache has evicted it already. Once this client holds it, it stores it again.
      namespace.models.held.set(model.id, model);
      await namespace.refreshed();
    } else if (!isListed && stored === 'created') {
      await location.run('drop', { keys: [location.names.model(model.id)], args: [] });
    }
    return true;
  }
}
