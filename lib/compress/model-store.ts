import { ignore, PackError } from '../errors';
import { type Data, toBuffer } from '../format/data';
import { type ModelNote, parseManifest } from '../format/manifest';
import type { Layout } from '../namespace/layout';
import type { Location } from '../storage/location';
import { timing } from '../timing';
import { Model } from './model/model';
import { type Shelf, Shelves, type Stock } from './shelves';
import { unused } from './usage';

/** A shelf, and what it has. That is undefined if its server did not answer. */
type Sight = readonly [Shelf, Stock | undefined];

interface Gap {
  readonly id: string;
  readonly having: readonly Shelf[];
  readonly lacking: readonly Shelf[];
  readonly isIndexed: boolean;
}

const see = async (shelf: Shelf, ids: Iterable<string>): Promise<Sight> => [
  shelf,
  await shelf.look(ids).catch(() => undefined),
];

/** The models of one namespace that this client holds. While the namespace is in use, they are kept on every master. */
export class ModelStore {
  readonly held = new Map<string, Model>();
  /** The length of each model that the servers had at the last `sync`, whether the manifest lists it or not. */
  stored = new Map<string, number>();
  readonly shelves: Shelves;
  /** False behind a proxy whose shards do not let a script reach a model. */
  private isReachable = true;
  private syncedAt = -Infinity;
  private touches = 0;
  private readonly fetching = new Map<string, Promise<void>>();

  constructor(
    private readonly location: Location,
    private readonly layout: () => Layout | undefined,
  ) {
    this.shelves = new Shelves(location);
  }

  /** The key that a script has to find before it stores a value of this model in this bucket, if it can look. */
  proofOf({ id }: Model, bucket: Data): string | undefined {
    return this.isReachable ? this.shelves.nameBeside(bucket, id) : undefined;
  }

  /** Where no script can check that the model is stored, this client must have seen it there a moment ago. */
  mayWriteWith({ id }: Model): boolean {
    return this.isReachable || (this.stored.has(id) && performance.now() - this.syncedAt < timing.modelTrusted);
  }

  /** Fetches the listed models, touches all that are stored, and stores each wherever it is missing. */
  async sync(notes: readonly ModelNote[]): Promise<void> {
    const listed = notes.map(({ id }) => id);
    // After a failure, the next check tries again.
    if ((await this.findGaps(listed)).length > 0) await this.mend(listed).catch(ignore);
  }

  /** Counts as a use of the model's own key, and of the next master's copies. Resolves to whether all were there. */
  async touch(id: string): Promise<boolean> {
    const all = await this.shelves.current();
    const next = all[this.touches++ % all.length];
    const stocks = await Promise.all([
      next?.look(this.stored.keys()),
      this.location.isSpread ? this.shelves.home(id).look([id]) : undefined,
    ]);
    return stocks.every((stock) => stock?.has(id) ?? true);
  }

  /** Stores a new model under its own key. Resolves to `taken` if another model has its id. */
  async store({ id, bytes }: Model): Promise<'created' | 'present' | 'taken'> {
    const { found = '' } = await this.location.exchange(this.location.names.model(id), undefined, bytes);
    return found === bytes ? 'created' : bytes.equals(toBuffer(found)) ? 'present' : 'taken';
  }

  /** Loads the model into `held`, if any master has it. Rejects if it may be on one that does not answer. */
  fetch(id: string): Promise<void> {
    const fetching = this.fetching.get(id) ?? this.search(id).finally(() => this.fetching.delete(id));
    this.fetching.set(id, fetching);
    return fetching;
  }

  private async mend(listed: readonly string[]): Promise<void> {
    const { location, held } = this;
    const isDropping = await location.touch(location.names.dropNotice);
    // The first look may have seen the middle of a drop that has ended since.
    const gaps = await this.findGaps(listed);
    const lost = gaps.map(({ id }) => id).filter((id) => !this.stored.has(id));
    for (const id of isDropping ? lost : await this.dropped(lost)) held.delete(id);
    if (isDropping) return;
    await Promise.allSettled(
      gaps.map(async ({ id, having, lacking, isIndexed }) => {
        await this.load(id, having);
        const model = held.get(id);
        if (model) await Promise.allSettled(lacking.map((shelf) => shelf.store(id, model.bytes, isIndexed)));
      }),
    );
  }

  /** Looks at every shelf. Gives the models that some lack, and that this client or another shelf has. */
  private async findGaps(listed: readonly string[]): Promise<Gap[]> {
    const { location, shelves, held } = this;
    const asked = performance.now();
    const ids = new Set([...held.keys(), ...listed]);
    if (ids.size === 0) {
      this.stored.clear();
      return [];
    }
    const [copies] = await Promise.all([
      shelves.current().then((all) => Promise.all(all.map((shelf) => see(shelf, ids)))),
      Promise.allSettled(listed.map((id) => this.load(id, [shelves.home(id)]))),
    ]);
    this.isReachable = !location.isSpread || location.connection.isCluster || copies.every(([, stock]) => stock);
    for (const [, stock] of copies) for (const id of stock?.keys() ?? []) ids.add(id);

    const stored = new Map<string, number>();
    const gaps: Gap[] = [];
    await Promise.all(
      [...ids].map(async (id) => {
        const sights = location.isSpread ? [await see(shelves.home(id), [id]), ...copies] : copies;
        const bytes = sights.map(([, stock]) => stock?.get(id)?.bytes).find(Boolean);
        if (bytes) stored.set(id, bytes);
        // On one server the manifest is index enough, for the models that it lists.
        const isIndexed = location.isSpread || !listed.includes(id);
        const having = sights.flatMap(([shelf, stock]) => (stock?.has(id) ? [shelf] : []));
        const lacking = sights.flatMap(([shelf, stock]) => {
          const copy = stock?.get(id);
          return stock && (!copy || (isIndexed && shelf.hasIndex && !copy.isIndexed)) ? [shelf] : [];
        });
        if (lacking.length > 0 && (bytes || held.has(id))) gaps.push({ id, having, lacking, isIndexed });
      }),
    );
    [this.stored, this.syncedAt] = [stored, asked];
    return gaps;
  }

  private async search(id: string): Promise<void> {
    const { location, shelves } = this;
    const atHome = this.load(id, [shelves.home(id)]);
    await atHome.catch(ignore);
    if (location.isSpread && !this.held.has(id)) {
      const copies = [...(await shelves.current()), ...shelves.former()];
      await this.load(id, copies).catch((error: unknown) => {
        if (this.isReachable) throw error;
      });
    }
    if (!this.held.has(id)) await atHome;
  }

  /** Takes the first sound copy that arrives. With none, it rejects if a shelf failed or has a damaged one. */
  private async load(id: string, from: readonly Shelf[]): Promise<void> {
    if (this.held.has(id)) return;
    const failures: unknown[] = [];
    const take = async (shelf: Shelf) => {
      const found = await shelf.read(id);
      if (!found || this.held.has(id)) return;
      // A copy, so that it keeps no network buffer alive.
      const model = new Model(Buffer.from(found));
      if (model.id === id) this.held.set(id, model);
      else throw new PackError('DAMAGED_VALUE', `The key ${shelf.nameOf(id)} does not hold the model of that name`);
    };
    await new Promise<void>((resolve) => {
      const tries = from.map(async (shelf) => {
        await take(shelf).catch((error: unknown) => failures.push(error));
        if (this.held.has(id)) resolve();
      });
      void Promise.all(tries).then(() => resolve());
    });
    if (!this.held.has(id) && failures.length > 0) throw failures[0];
  }

  /**
   * Of the models that no master has, those that have to stay gone. An eviction or a stray DEL leaves the manifest that
   * lists a model, or entries that need it. `packDrop` leaves neither, and no script stores such an entry afterwards.
   */
  private async dropped(lost: readonly string[]): Promise<string[]> {
    const layout = this.layout();
    if (lost.length === 0 || !layout) return [];
    const { text } = await this.location.manifest();
    const listed = text === undefined ? [] : parseManifest(this.location.names.manifest, text).models;
    const unlisted = lost.filter((id) => !listed.some((note) => note.id === id));
    return unlisted.length === 0 ? [] : unused(layout, unlisted);
  }
}
