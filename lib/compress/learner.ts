import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../errors';
import { Backlog } from './backlog';
import { MOST_MODELLED_BYTES } from './codec';
import { type Data, toBuffer } from '../format/data';
import { LISTED_MODELS, type Manifest, type ModelNote } from '../format/manifest';
import type { Layout } from '../namespace/layout';
import type { ModelStore } from './model-store';
import { type Sample, sample } from './sample';
import { inSlices } from './slices';
import { isOutgrown, MOST_SHARE, Thrift } from './thrift';
import { bytesOf, storedBytes, train, type Trained } from './training';
import { timing } from '../timing';

export const SAMPLES = 2400;
const GLANCE = 64;

/** The learner samples the server at this client's first write, this many writes later, and then as writes double. */
const SECOND_LOOK = 64;
const LONGEST_BETWEEN_LOOKS = 2 ** 18;

/** A namespace with fewer writes than this gets no model, because too few more may follow to repay its size. */
const FEWEST_WRITES = 256;

/** Values have drifted when they take at least this much more than the model promised, over this many writes. */
const DRIFT = 1.1;
const WINDOW = 512;
const LONGEST_REST = 512;

/** After a drift, the values of the next writes are kept to learn from, until one of these limits is reached. */
const MOST_KEPT_WRITES = 2048;
const MOST_KEPT_BYTES = 512 * 1024;
const LONGEST_KEEPING_MS = 600_000;

interface Taught {
  readonly layout: Layout | undefined;
  readonly models: ModelStore;
  readonly location: { readonly connection: object };
  refreshed(): Promise<Layout | undefined>;
  amend(edit: (manifest: Manifest) => Manifest): Promise<Manifest>;
}

const newest = ({ models }: Manifest) => models.at(-1);

/** Decides when a compressed namespace needs a new model, and learns it. No call waits for this. */
export class Learner {
  private writes = 0;
  private nextLook = 1;
  private hadModel = false;
  /** Whether background learning is under way, or waits for values or for its turn. */
  private isEngaged = false;
  private running: Promise<unknown> | undefined;
  /** Totals for the latest writes. */
  private window = { writes: 0, raw: 0, stored: 0 };
  /** Takes the values that are written, while they are being kept. */
  private keep: ((keyHash: number, value: Data) => void) | undefined;
  /** How many drifting windows to skip. It doubles after each attempt, so data that no model suits costs little. */
  private rest = { left: 0, next: 1 };
  private readonly thrift = new Thrift();

  constructor(private readonly namespace: Taught) {}

  /** Takes each value that is written, and the bytes that it is stored in. */
  saw(layout: Layout, keyHash: number, value: Data, stored: Data): void {
    // A namespace that has lost its model, as by a drop, learns as soon as a new one would.
    if (this.hadModel && !layout.model) [this.writes, this.nextLook] = [0, 1];
    this.hadModel = layout.model !== undefined;
    if (++this.writes >= this.nextLook && !this.isEngaged && !this.running) {
      this.nextLook = this.writes + Math.min(Math.max(this.writes, SECOND_LOOK), LONGEST_BETWEEN_LOOKS);
      this.engage(() => this.inTurn((current) => this.look(current)));
    }
    if (value.length > MOST_MODELLED_BYTES) return;
    this.keep?.(keyHash, value);
    const { window } = this;
    window.raw += Buffer.byteLength(value);
    window.stored += Buffer.byteLength(stored);
    if (++window.writes >= WINDOW) this.judgeWindow(layout);
  }

  /** Learns from samples of `entries` values. Resolves to whether the namespace has a new model afterwards. */
  async learnFrom(values: readonly Buffer[], entries: number): Promise<boolean> {
    const { layout } = this.namespace;
    if (!layout?.manifest.compress) return false;
    const trained = await train({ values, entries }, layout);
    return trained !== undefined && this.publish(trained, layout);
  }

  /** Runs `work` after the learner's current work. No background learning starts until it has finished. */
  alone<T>(work: () => Promise<T>): Promise<T> {
    const result = (this.running ?? Promise.resolve()).then(work);
    const running: Promise<unknown> = (this.running = result.then(ignore, ignore).then(() => {
      if (this.running === running) this.running = undefined;
    }));
    return result;
  }

  /** Makes a model the successor of the newest in `layout`. Resolves to whether that has a successor afterwards. */
  private async publish({ model, entries, ratio }: Trained, layout: Layout): Promise<boolean> {
    const { models } = this.namespace;
    // Many processes may have learned at once. The first to list its model wins, and the others take that.
    const isFirst = (manifest: Manifest) => manifest.compress && newest(manifest)?.id === newest(layout.manifest)?.id;
    const fresh = await this.namespace.refreshed();
    if (!fresh || !isFirst(fresh.manifest)) return fresh !== undefined;
    const stored = await models.store(model);
    if (stored === 'taken') return false;
    if (layout.location.isSpread) await sleep(timing.replication, undefined, { ref: false });
    let isListed = false;
    try {
      const note = { id: model.id, entries, ratio };
      const withNote = (notes: readonly ModelNote[]) =>
        [...notes.filter(({ id }) => id !== note.id), note].slice(-LISTED_MODELS);
      const manifest = await this.namespace.amend((found) =>
        isFirst(found) ? { ...found, models: withNote(found.models) } : found,
      );
      isListed = manifest.models.some(({ id }) => id === model.id);
    } catch (error) {
      // After any other failure the model may have been listed.
      if ((error as { code?: string }).code !== 'LAYOUT_CONFLICT') throw error;
    }
    if (isListed && !models.held.has(model.id)) {
      // A full cache has evicted it already. Once this client holds it, it stores it again.
      models.held.set(model.id, model);
      await this.namespace.refreshed();
    } else if (!isListed && stored === 'created') {
      await layout.location.run('drop', { keys: [layout.location.names.model(model.id)], args: [] });
    }
    return true;
  }

  private get backlog(): Backlog {
    return Backlog.of(this.namespace.location.connection);
  }

  private engage(work: () => Promise<void>): void {
    this.isEngaged = true;
    void sleep(1, undefined, { ref: false })
      .then(work)
      .catch(ignore)
      .then(() => (this.isEngaged = false));
  }

  /** Samples and trains in the client's turn, so a namespace holds no sample while it waits. */
  private async inTurn(learn: (layout: Layout) => Promise<Trained | undefined>): Promise<void> {
    const endTurn = await this.backlog.turn();
    const { layout } = this.namespace;
    if (this.running || !layout?.manifest.compress || !layout.location.connection.isReady) {
      endTurn();
      return;
    }
    await this.alone(async () => {
      const trained = await learn(layout).finally(endTurn);
      if (trained) await this.publish(trained, layout);
    });
  }

  /** The ratio above which values have drifted far enough for a new model to be worth trying. */
  private driftedRatio(note: ModelNote): number {
    return note.ratio * Math.max(DRIFT, 1 / this.thrift.mostShare(note));
  }

  private train(found: Sample, layout: Layout): Promise<Trained | undefined> {
    const note = layout.model && newest(layout.manifest);
    return train(found, layout, note && !isOutgrown(note, found.entries) ? this.thrift.mostShare(note) : MOST_SHARE);
  }

  /** Samples from the server, because one process may see too few values, or only one kind. */
  private async look(layout: Layout): Promise<Trained | undefined> {
    const { entries, values } = await sample(layout, GLANCE);
    const note = layout.model && newest(layout.manifest);
    if (note && !isOutgrown(note, entries)) {
      const ratio = (await inSlices(storedBytes(values, layout.codec, layout.model))) / bytesOf(values);
      // The extra margin is for the small sample, whose ratio can be off by a tenth.
      if (!(ratio > this.driftedRatio(note) * 1.15)) return undefined;
    }
    if (Math.max(entries, this.writes) < FEWEST_WRITES || values.length === 0) return undefined;
    return this.train(await sample(layout, SAMPLES), layout);
  }

  private judgeWindow(layout: Layout): void {
    const { raw, stored } = this.window;
    this.window = { writes: 0, raw: 0, stored: 0 };
    // A lost model counts as drift. A model that is only briefly out of use (see `modelToWrite`) does not.
    const note = layout.model === layout.modelToWrite() ? newest(layout.manifest) : undefined;
    const hasDrifted = note !== undefined && stored / raw > this.driftedRatio(note);
    if (!hasDrifted || this.isEngaged || this.running || --this.rest.left >= 0) return;
    this.rest = { left: this.rest.next, next: Math.min(2 * this.rest.next, LONGEST_REST) };
    this.engage(() => this.followDrift(note));
  }

  /** Learns from the next writes and the stored values. With no place to keep writes, the stored values have to do. */
  private async followDrift(from: ModelNote): Promise<void> {
    const hasPlace = this.backlog.takePlace();
    try {
      const kept = hasPlace ? await this.nextValues() : [];
      await this.inTurn(async (layout) => {
        if (newest(layout.manifest)?.id !== from.id) return undefined;
        // Stored values are added, or the model would fit only this minute's timestamps and this process's values.
        const { entries, values } = await sample(layout, hasPlace ? Math.max(GLANCE, kept.length >> 1) : SAMPLES);
        return this.train({ entries, values: [...kept.map((text) => Buffer.from(text, 'latin1')), ...values] }, layout);
      });
    } finally {
      if (hasPlace) this.backlog.leavePlace();
    }
  }

  /** The values that are written from now on, as Latin-1 strings. A small Buffer would keep its whole pool alive. */
  private nextValues(): Promise<string[]> {
    return new Promise((resolve) => {
      // Only one value is kept per key. A model would learn a secret that many versions of one value repeat.
      const kept = new Map<number, string>();
      let [writes, bytes] = [0, 0];
      const finish = () => {
        clearTimeout(timer);
        this.keep = undefined;
        resolve([...kept.values()]);
      };
      const timer = setTimeout(finish, LONGEST_KEEPING_MS).unref();
      this.keep = (keyHash, value) => {
        const text = toBuffer(value).toString('latin1');
        bytes += text.length - (kept.get(keyHash)?.length ?? 0);
        kept.set(keyHash, text);
        if (++writes >= MOST_KEPT_WRITES || bytes >= MOST_KEPT_BYTES) finish();
      };
    });
  }
}
