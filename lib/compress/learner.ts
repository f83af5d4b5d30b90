import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../errors';
import { MOST_MODELLED_BYTES } from './codec';
import { type Data, toBuffer } from '../format/data';
import type { Manifest } from '../format/manifest';
import type { Layout } from '../namespace/layout';
import type { Models } from './models';
import { sample } from './sample';
import { inSlices } from './slices';
import { bytesOf, storedBytes, train } from './training';
import { timing } from '../timing';

/** No model is ever dropped, because some client may still write with it. So learning stops at this many. */
export const MOST_MODELS = 32;

export const SAMPLES = 2400;
const GLANCE = 64;

/** The learner samples the server at this client's first write, this many writes later, and then as writes double. */
const SECOND_LOOK = 64;
const LONGEST_BETWEEN_LOOKS = 2 ** 18;

/** A namespace with fewer writes than this gets no model, because too few more may follow to repay its size. */
const FEWEST_WRITES = 256;

/** A new model is learned when the namespace has grown this many times, unless the last had over LARGE entries. */
const GROWTH = 3;
const LARGE = 5000;

/** Values have drifted when they take this much more than the model promised, over this many writes. */
const DRIFT = 1.1;
const WINDOW = 2048;
const MOST_KEPT_BYTES = 512 * 1024;
const LONGEST_REST = 512;

interface Taught {
  readonly layout: Layout | undefined;
  readonly models: Models;
  refreshed(): Promise<Layout | undefined>;
  amend(edit: (manifest: Manifest) => Manifest): Promise<Manifest>;
}

const newest = ({ models }: Manifest) => models.at(-1);

/** Decides when a compressed namespace needs a new model, and learns it. No call waits for this. */
export class Learner {
  private writes = 0;
  private nextLook = 1;
  private running: Promise<unknown> | undefined;
  /** Totals for the latest writes. After a window has shown drift, the next also keeps each key's latest value. */
  private window = { writes: 0, raw: 0, stored: 0, kept: undefined as Map<number, Buffer> | undefined };
  /** How many drifting windows to skip. It doubles after each attempt, so changing data cannot use up MOST_MODELS. */
  private rest = { left: 0, next: 1 };

  constructor(private readonly namespace: Taught) {}

  /** Takes each value that is written, and the bytes that it is stored in. */
  saw(layout: Layout, keyHash: number, value: Data, stored: Data): void {
    if (++this.writes >= this.nextLook && !this.running) {
      this.nextLook = this.writes + Math.min(Math.max(this.writes, SECOND_LOOK), LONGEST_BETWEEN_LOOKS);
      this.inBackground(() => this.look());
    }
    if (value.length > MOST_MODELLED_BYTES) return;
    const { window } = this;
    window.raw += Buffer.byteLength(value);
    window.stored += Buffer.byteLength(stored);
    // Only one value is kept per key. A model would learn a secret that many versions of one value repeat.
    if (window.raw < MOST_KEPT_BYTES) window.kept?.set(keyHash, Buffer.from(toBuffer(value)));
    if (++window.writes >= (window.kept ? WINDOW : WINDOW / 4)) this.judgeWindow(layout);
  }

  /** Learns from samples of `entries` values. Resolves to whether the namespace has a new model afterwards. */
  async learnFrom(samples: readonly Buffer[], entries: number): Promise<boolean> {
    const { layout, models } = this.namespace;
    if (!layout?.manifest.compress || layout.manifest.models.length >= MOST_MODELS) return false;
    const trained = await train({ values: samples, entries }, layout);
    if (!trained) return false;

    // Many processes may have learned at once. The first to list its model wins, and the others take that.
    const isFirst = (manifest: Manifest) => manifest.compress && newest(manifest)?.id === newest(layout.manifest)?.id;
    const { model, ratio } = trained;
    const fresh = await this.namespace.refreshed();
    if (!fresh || !isFirst(fresh.manifest)) return fresh !== undefined;
    const stored = await models.store(model);
    if (stored === 'taken') return false;
    if (layout.site.isSpread) await sleep(timing.replication, undefined, { ref: false });
    let isListed = false;
    try {
      const note = { id: model.id, entries, ratio };
      const manifest = await this.namespace.amend((found) =>
        isFirst(found) ? { ...found, models: [...found.models.filter(({ id }) => id !== note.id), note] } : found,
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
      await layout.site.run('drop', { keys: [layout.site.names.model(model.id)], args: [] });
    }
    return true;
  }

  /** Runs `work` after the learner's current work. No background learning starts until it has finished. */
  alone<T>(work: () => Promise<T>): Promise<T> {
    const result = (this.running ?? Promise.resolve()).then(work);
    const running: Promise<unknown> = (this.running = result.then(ignore, ignore).then(() => {
      if (this.running === running) this.running = undefined;
    }));
    return result;
  }

  private inBackground(work: () => Promise<unknown>): void {
    this.alone(() => sleep(1, undefined, { ref: false }).then(work)).catch(ignore);
  }

  /** Samples from the server, because one process may see too few values, or only one kind. */
  private async look(): Promise<void> {
    const { layout } = this.namespace;
    if (!layout?.site.connection.isReady || layout.manifest.models.length >= MOST_MODELS) return;
    const { entries, values } = await sample(layout, GLANCE);
    const note = layout.model && newest(layout.manifest);
    if (note && (note.entries > LARGE || entries < note.entries * GROWTH)) {
      const ratio = (await inSlices(storedBytes(values, layout.codec, layout.model))) / bytesOf(values);
      // The extra margin is for the small sample, whose ratio can be off by a tenth.
      if (!(ratio > note.ratio * DRIFT * 1.15)) return;
    }
    if (Math.max(entries, this.writes) < FEWEST_WRITES || values.length === 0) return;
    const found = await sample(layout, SAMPLES);
    await this.learnFrom(found.values, found.entries);
  }

  private judgeWindow(layout: Layout): void {
    const { raw, stored, kept } = this.window;
    // A lost model counts as drift. A model that is only briefly out of use (see `modelToWrite`) does not.
    const note = layout.model === layout.modelToWrite() ? newest(layout.manifest) : undefined;
    const hasDrifted = note !== undefined && !this.running && stored / raw > note.ratio * DRIFT;
    const keeps = hasDrifted && !kept && --this.rest.left < 0;
    this.window = { writes: 0, raw: 0, stored: 0, kept: keeps ? new Map() : undefined };
    if (!hasDrifted || !kept || layout.manifest.models.length >= MOST_MODELS) return;
    this.rest = { left: this.rest.next, next: Math.min(2 * this.rest.next, LONGEST_REST) };
    this.inBackground(async () => {
      // Stored values are added, or the model would fit only this minute's timestamps and this process's values.
      const { entries, values } = await sample(layout, Math.max(GLANCE, kept.size >> 1));
      await this.learnFrom([...kept.values(), ...values], entries);
    });
  }
}
