import { setTimeout as sleep } from 'node:timers/promises';
import { ignore, PackError } from '../errors';
import { type Data, toBuffer } from '../format/data';
import { type ModelNote, parseManifest } from '../format/manifest';
import type { Location } from '../storage/location';
import { timing } from '../timing';
import { Copies, type ModelKeys } from './copies';
import type { CompressedLayout } from './layout';
import { Model } from './model/model';
import { unused } from './usage';

const ABSENT = new Error('The server does not have the model');

/** Where one model was found, and where it was missing. A server that did not answer is in neither list. */
interface Whereabouts {
  readonly id: string;
  readonly having: ModelKeys[];
  readonly lacking: ModelKeys[];
  bytes: number;
}

/** The models of one namespace that this client holds. While the namespace is in use, they are kept on every master. */
export class ModelStore {
  readonly held = new Map<string, Model>();
  /** The length of each model that is listed or held, and that a server had at the last `sync`. */
  stored = new Map<string, number>();
  private readonly copies: Copies;
  /**
   * No value may be stored whose model is not on the server. So the script that stores it looks for the model. Where
   * scripts cannot look, the client trusts a model that it saw a moment ago.
   */
  private scriptsCanLook = true;
  private syncedAt = -Infinity;
  private touches = 0;
  /** The reads of the listed models that the last `sync` has begun. */
  private loading: Promise<unknown> | undefined;
  private readonly fetching = new Map<string, Promise<void>>();

  /** Models are taken from `shared` if it can get them, so that many clients hold one copy. */
  constructor(
    private readonly location: Location,
    private readonly layout: () => CompressedLayout | undefined,
    private readonly shared?: ModelStore,
  ) {
    this.copies = new Copies(location);
  }

  /** The key that a script has to find before it stores a value of this model in this bucket, if it can look. */
  proofOf({ id }: Model, bucket: Data): string | undefined {
    return this.scriptsCanLook ? this.copies.nameBeside(bucket, id) : undefined;
  }

  mayWriteWith({ id }: Model): boolean {
    return this.scriptsCanLook || (this.stored.has(id) && performance.now() - this.syncedAt < timing.modelTrusted);
  }

  /** Fetches the listed models, touches them and all that are held, and restores or lets go of any that is missing. */
  async sync(notes: readonly ModelNote[]): Promise<void> {
    const asked = performance.now();
    const listed = notes.map(({ id }) => id);
    const [found] = await Promise.all([
      this.locate([...new Set([...listed, ...this.held.keys()])]),
      (this.loading = Promise.allSettled(listed.map((id) => this.load(id, [this.copies.original(id)])))),
    ]);
    this.stored = new Map(found.filter(({ bytes }) => bytes > 0).map(({ id, bytes }) => [id, bytes]));
    this.syncedAt = asked;

    await Promise.allSettled(found.map(({ id, having }) => this.load(id, having)));
    const incomplete = found.filter(({ id, lacking }) => lacking.length > 0 && this.held.has(id));
    // After a failure, the next sync tries again.
    if (incomplete.length > 0) await this.restore(incomplete).catch(ignore);
  }

  /** Counts as a use of the model's own key, and of the next master's copies. Resolves to whether both had the model. */
  async touch(id: string): Promise<boolean> {
    const masters = await this.copies.onMasters();
    const found = await Promise.all([
      masters[this.touches++ % masters.length]?.lengths([...new Set([id, ...this.stored.keys()])]),
      this.location.isSpread ? this.copies.original(id).lengths([id]) : undefined,
    ]);
    return found.every((lengths) => lengths?.has(id) ?? true);
  }

  /** Stores a new model under its own key. Resolves to `taken` if another model has its id. */
  async store({ id, bytes }: Model, evenIfFull = false): Promise<'created' | 'present' | 'taken'> {
    const { found = '' } = await this.location.exchange(this.location.names.model(id), undefined, bytes, evenIfFull);
    if (!bytes.equals(toBuffer(found))) return 'taken';
    // With no copy beside them, values could reach their replica before the model reaches its own.
    await this.locate([id]);
    if (!this.scriptsCanLook) await sleep(timing.replication, undefined, { ref: false });
    return found === bytes ? 'created' : 'present';
  }

  /** Loads the model into `held`, if any master has it. Rejects if it may be on one that does not answer. */
  fetch(id: string): Promise<void> {
    const fetching = this.fetching.get(id) ?? this.search(id).finally(() => this.fetching.delete(id));
    this.fetching.set(id, fetching);
    return fetching;
  }

  /** Looks for these models under their own keys and on every master, and so finds out whether scripts can look. */
  private async locate(ids: readonly string[]): Promise<Whereabouts[]> {
    if (ids.length === 0) return [];
    const { copies, location } = this;
    const found = ids.map((id): Whereabouts => ({ id, having: [], lacking: [], bytes: 0 }));
    const look = async (keys: ModelKeys, models: Whereabouts[]) => {
      const lengths = await keys.lengths(models.map(({ id }) => id));
      for (const model of models) {
        model[lengths.has(model.id) ? 'having' : 'lacking'].push(keys);
        model.bytes ||= lengths.get(model.id) ?? 0;
      }
    };
    const [looks, areOutOfReach] = await Promise.all([
      Promise.allSettled((await copies.onMasters()).map((keys) => look(keys, found))),
      copies.areOutOfReach(ids[0] as string),
      Promise.allSettled(location.isSpread ? found.map((model) => look(copies.original(model.id), [model])) : []),
    ]);
    // Some proxies' shards refuse a key that the script has not declared.
    const isProxy = location.isSpread && !location.connection.isCluster;
    this.scriptsCanLook = isProxy ? looks.every(({ status }) => status === 'fulfilled') : !areOutOfReach;
    return found;
  }

  /** Stores each of these models where it is missing, or lets go of it if it has been dropped. */
  private async restore(incomplete: readonly Whereabouts[]): Promise<void> {
    for (const id of await this.dropped(incomplete.map(({ id }) => id))) this.held.delete(id);
    await Promise.allSettled(
      incomplete.flatMap(({ id, lacking }) => {
        const model = this.held.get(id);
        return model ? lacking.map((keys) => keys.store(id, model.bytes)) : [];
      }),
    );
  }

  /**
   * Of these missing models, those that have to stay gone. An eviction or a stray DEL leaves the manifest that lists a
   * model, or entries that need it. `packDrop` leaves neither, and shows a notice until it has finished.
   */
  private async dropped(missing: readonly string[]): Promise<readonly string[]> {
    const { location } = this;
    if (await location.touch(location.names.dropNotice)) return missing;
    const { text } = await location.manifest();
    const listed = text === undefined ? [] : parseManifest(location.names.manifest, text).models;
    const unlisted = missing.filter((id) => !listed.some((note) => note.id === id));
    const layout = this.layout();
    return layout && unlisted.length > 0 ? unused(layout, unlisted) : unlisted;
  }

  private async search(id: string): Promise<void> {
    const { location, copies } = this;
    await this.loading;
    const original = this.load(id, [copies.original(id)]);
    await original.catch(ignore);
    if (location.isSpread && !this.held.has(id)) {
      await this.load(id, [...(await copies.onMasters()), ...copies.former()]).catch((error: unknown) => {
        if (this.scriptsCanLook) throw error;
      });
    }
    if (!this.held.has(id)) await original;
  }

  /** Holds the first sound copy that arrives. With none, it rejects if a server failed or has a damaged one. */
  private async load(id: string, from: readonly ModelKeys[]): Promise<void> {
    if (this.held.has(id)) return;
    if (this.shared?.held.has(id) === false) await this.shared.fetch(id).catch(ignore);
    const lent = this.shared?.held.get(id);
    if (lent) return void this.held.set(id, lent);
    const take = async (keys: ModelKeys) => {
      const found = await keys.read(id);
      if (!found) throw ABSENT;
      // A copy, so that it keeps no network buffer alive.
      const model = this.held.get(id) ?? new Model(Buffer.from(found));
      if (model.id === id) this.held.set(id, model);
      else throw new PackError('DAMAGED_VALUE', `The key ${keys.nameOf(id)} does not hold the model of that name`);
    };
    await Promise.any(from.map(take)).catch((all: unknown) => {
      for (const error of (all as AggregateError).errors) if (error !== ABSENT) throw error;
    });
  }
}
