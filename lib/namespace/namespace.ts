import { hasCode, ignore, PackError } from '../errors';
import { type Manifest, parseManifest } from '../format/manifest';
import { isReadOnly } from '../server/failures';
import { DEFAULT_RESHARD_TIMEOUT } from '../server/retry';
import type { ServerFacts } from '../server/facts';
import { addRoute, establish, proposeAgain, proposeNew } from './establish';
import { holdsData } from '../storage/buckets';
import { Layout } from './layout';
import { Learner } from '../compress/learner';
import { ModelStore } from '../compress/model-store';
import { complete, reconcile, type OpenOptions } from './reconcile';
import type { Reading, Location } from '../storage/location';
import { Turns } from './turns';
import type { Upkeep } from './upkeep';
import { timing } from '../timing';

/**
 * The manifest and a model are read once in this many calls. The beat of the upkeep is not enough for a busy cache: LFU
 * ranks keys by their share of the traffic, and LRU can replace all its keys between two beats.
 */
const CALLS_PER_TOUCH = 100;

/**
 * `closed`: nothing is known. `unstored`: there is no manifest, so each call looks for one first.
 * `readable`: there is one. `writable`: there is one, and this client has written or defined.
 */
type State = 'closed' | 'unstored' | 'readable' | 'writable';

/** Opens one namespace in one database for one client, and keeps its layout up to date. */
export class Namespace {
  /** The layout that was last in force, if there has been one. */
  layout: Layout | undefined;
  isInUse = false;
  /** Options that count only if this client creates the namespace. */
  defaults: OpenOptions = {};
  readonly turns: Turns;
  readonly models: ModelStore;
  readonly learner: Learner;

  private state: State = 'closed';
  /** Set once this client has written or defined. It then restores a manifest that goes missing. */
  private isRestoring = false;
  /** The manifest as it was last seen stored. */
  private text: string | undefined;
  /** All options that have been accepted so far. */
  private options: OpenOptions = {};
  /** Each store's accepted options: true if they have been stored, false if they only agree with the manifest. */
  private accepted = new WeakMap<OpenOptions, boolean>();
  /** Rises whenever the layout is decided again, so that the reply to an earlier read of the manifest is ignored. */
  private version = 0;
  /** The version of the reading that the layout comes from. */
  private adopted = 0;
  private checking: Promise<void> | undefined;
  private calls = 0;
  private isTouching = false;

  constructor(
    readonly location: Location,
    private readonly server: ServerFacts,
    private readonly upkeep: Upkeep,
    onBlank: () => void = ignore,
  ) {
    this.models = new ModelStore(location, () => this.layout);
    this.learner = new Learner(this);
    this.turns = new Turns(() => {
      if (this.state === 'closed' && Object.keys({ ...this.options, ...this.defaults }).length === 0) onBlank();
    });
  }

  /** Whether it is open, and had a manifest when this client last looked. */
  get isStored(): boolean {
    return this.state === 'readable' || this.state === 'writable';
  }

  /** Whether the options state both listpack limits. */
  get givesLimits(): boolean {
    return givesLimits(this.options);
  }

  /** The layout, if a call can use it right now. */
  ready(stores: boolean, options?: OpenOptions): Layout | undefined {
    let { layout } = this;
    if (!layout || !(this.state === 'writable' || (this.state === 'readable' && !stores))) return undefined;
    if (options && !(stores ? this.accepted.get(options) : this.accepted.has(options))) return undefined;
    if (stores) {
      if (!this.server.knowsLimits(this.givesLimits)) return undefined;
      // With an old state the script would create ordinary keys, so the manifest is read again first.
      if (layout.manifest.route?.state === 'packed' && !layout.isChecked && !layout.isTrusted) return undefined;
      if (layout.serverLimits !== this.server.limits) layout = this.install(layout.manifest);
    }
    if (!this.isInUse) this.resume(layout);
    if (++this.calls % CALLS_PER_TOUCH === 0) this.touch(layout);
    return layout;
  }

  /** Like `ready`, unless the namespace is being opened, defined or cleared for an earlier call. */
  openNow(stores: boolean, options?: OpenOptions): Layout | undefined {
    return this.turns.isIdle ? this.ready(stores, options) : undefined;
  }

  /** The layout for a call, after what is under way for earlier calls. */
  whenOpen(stores: boolean, options?: OpenOptions): Promise<Layout> {
    return this.turns.share(stores, options, async () => this.ready(stores, options) ?? this.open(stores, options));
  }

  /** Reads the manifest. For a call that stores, it also creates one, and finds the server's limits. */
  async open(stores: boolean, options?: OpenOptions): Promise<Layout> {
    // A server that cannot hold the data is refused before a manifest is stored.
    if (stores && this.state === 'closed') await this.findLimits(options);
    const create = stores || options?.route !== undefined || (this.state === 'unstored' && this.isRestoring);
    const layout = await this.settle(options, create).catch((error: unknown) => {
      // A replica or a full server cannot store a manifest, and has to serve a read all the same.
      if (stores || !create || error instanceof PackError) throw error;
      return this.settle(options, false);
    });
    if (!stores) return layout;
    await this.findLimits();
    return this.install((this.layout ?? layout).manifest);
  }

  define(options: OpenOptions): Promise<Layout> {
    return this.turns.take(async () => {
      try {
        await this.findLimits(options).catch((error: unknown) => {
          // A replica or a full server refuses the probe. That only matters to a write.
          if (hasCode(error, 'UNSUPPORTED_SERVER')) throw error;
        });
        return await this.settle(options, true);
      } catch (error) {
        if (!isReadOnly(error)) throw error;
        return this.settle(options, false);
      }
    });
  }

  /** Opens the namespace for deleting. With no manifest, it checks again that the names hold no application data. */
  openToErase(options?: OpenOptions): Promise<Layout> {
    if (this.state === 'unstored' && this.text === undefined) this.state = 'closed';
    return this.open(false, options);
  }

  /** Changes the stored manifest, and resolves to the result. If another client changes it first, `edit` is called again. */
  async amend(edit: (manifest: Manifest) => Manifest): Promise<Manifest> {
    const settled = await establish(this.location, await this.location.manifest(this.text), true, async (stored) => {
      if (stored) return edit(complete(stored, await this.remembered(stored), this.options));
      throw new PackError('LAYOUT_CONFLICT', `The manifest ${this.location.names.manifest} has been deleted`);
    });
    await this.adopt(settled);
    return settled.manifest;
  }

  /** Resets the namespace before its manifest is deleted. Resolves once no check can restore that manifest. */
  async forget(): Promise<void> {
    this.options = {};
    this.defaults = {};
    this.close();
    await this.checking?.catch(ignore);
  }

  /** Follows the stored manifest if it has changed, and restores it if it has gone. */
  check(): Promise<void> {
    return (this.checking ??= this.follow().finally(() => {
      this.checking = undefined;
    }));
  }

  /** The layout as of a read of the manifest that starts no earlier than now. */
  async refreshed(): Promise<Layout | undefined> {
    await this.checking?.catch(ignore);
    await this.check();
    return this.layout;
  }

  private async findLimits(options?: OpenOptions): Promise<void> {
    await this.server.findLimits(this.location.db, this.location.names, givesLimits({ ...this.options, ...options }));
  }

  private resume(layout: Layout): void {
    this.upkeep.noteUse(this);
    const wasIdle = performance.now() - layout.readAt.here > timing.recheckInterval;
    if (wasIdle) this.recheck().catch(ignore);
  }

  private async recheck(): Promise<void> {
    // Lets the call that ended the idle time be sent first.
    await Promise.resolve();
    if (this.location.connection.isReady) await this.check();
  }

  private touch({ isChecked, manifest: { models } }: Layout): void {
    if (this.isTouching || (isChecked && models.length === 0) || !this.location.connection.isReady) return;
    // Every other touch goes to the newest model, and the rest to all of them in turn.
    const round = this.calls / CALLS_PER_TOUCH;
    const model = models.at(round % 2 === 0 ? -1 : ((round - 1) / 2) % models.length);
    this.isTouching = true;
    void Promise.resolve()
      .then(() =>
        Promise.allSettled([
          isChecked
            ? undefined
            : this.location.touch(this.location.names.manifest).then((found) => (found ? undefined : this.check())),
          model && this.models.held.has(model.id)
            ? this.models.touch(model.id).then((found) => (found ? undefined : this.check()))
            : undefined,
        ]),
      )
      .then(() => (this.isTouching = false));
  }

  private close(): void {
    this.state = 'closed';
    this.isRestoring = false;
    this.layout = this.text = undefined;
    this.accepted = new WeakMap();
    this.models.held.clear();
    this.version++;
  }

  private install(manifest: Manifest): Layout {
    const previous = this.layout;
    this.location.reshardTimeout = this.options.reshardTimeout ?? DEFAULT_RESHARD_TIMEOUT;
    const layout = (this.layout = new Layout(this.location, manifest, this.server, this.options, this.models));
    if (previous?.addressesLike(layout)) {
      layout.readAt = previous.readAt;
    } else if (previous) {
      previous.isStale = true;
      this.accepted = new WeakMap();
    }
    return layout;
  }

  /** Resolves once this reading, or a later one, is in force. */
  private async adopt({ manifest, text, time }: Reading & { manifest: Manifest }): Promise<Layout> {
    const [version, here] = [++this.version, performance.now()];
    if (manifest.compress) await this.models.sync(manifest.models);
    if (version < this.adopted && this.layout) return this.layout;
    this.adopted = version;
    this.text = text ?? this.text;
    const layout = this.install(manifest);
    layout.readAt = { server: time, here };
    return layout;
  }

  /** Decides the layout. Options are checked the first time they are given; later the stored manifest decides. */
  private async settle(asked: OpenOptions | undefined, create: boolean): Promise<Layout> {
    const { location } = this;
    this.version++;
    location.isSpread = await this.server.isSpread(location.db, location.names);
    const options = { ...this.options, ...asked };
    const given = asked && !this.accepted.get(asked) ? asked : {};
    if (options.route && location.isSpread && !location.connection.isCluster) {
      throw new PackError(
        'UNSUPPORTED_SERVER',
        'A route needs one server or a Cluster client. This endpoint has shards behind it',
      );
    }
    const settled = await establish(location, await location.manifest(), create, async (stored) => {
      if (!stored) return this.propose(options, given, create);
      const known = await addRoute(location, complete(stored, await this.remembered(stored), this.options), given);
      return reconcile(location.name, known, given);
    });

    this.options = options;
    this.isRestoring ||= create;
    const layout = await this.adopt(settled);
    this.state = settled.text === undefined ? 'unstored' : this.isRestoring ? 'writable' : 'readable';
    if (asked) this.accepted.set(asked, create || this.accepted.get(asked) === true);
    if (!this.isInUse) this.upkeep.noteUse(this);
    return layout;
  }

  /** The manifest that this client knew, without any models that have been dropped since. */
  private async remembered(stored: Manifest | undefined): Promise<Manifest | undefined> {
    const [known, listed] = [this.layout?.manifest, stored?.models ?? []];
    if (!known || known.models.every(({ id }) => listed.some((note) => note.id === id))) return known;
    await this.models.sync(listed);
    return { ...known, models: known.models.filter(({ id }) => this.models.held.has(id)) };
  }

  private async propose(options: OpenOptions, given: OpenOptions, create: boolean): Promise<Manifest> {
    const known = this.state === 'closed' ? undefined : await this.remembered(undefined);
    const isNews = Object.keys(given).length > 0 && !this.accepted.has(given);
    // Other clients may still use the layout that this client knew, so it is restored unless there are new options.
    if (known && !isNews && !create) return known;
    if (known && !isNews && this.text !== undefined) return proposeAgain(this.location, known, options.route);
    return proposeNew(this.location, this.server, { ...this.defaults, ...options });
  }

  private async follow(): Promise<void> {
    const { location, version } = this;
    if (!this.layout) return;
    const restores = this.state === 'writable';
    const asked = performance.now();
    try {
      const found = await location.manifest(this.text);
      // An earlier reading may have been adopted meanwhile, so the layout is taken only now.
      const { layout } = this;
      if (version !== this.version) return;
      if (found.text !== undefined && found.text === this.text) {
        layout.readAt = { server: found.time, here: asked };
        if (!layout.manifest.compress) return;
        await this.models.sync(layout.manifest.models);
        if (!layout.model && layout === this.layout) this.install(layout.manifest);
        return;
      }
      // With no data left, the namespace may have been dropped. Then only a new call restores the manifest.
      const isKept =
        found.text !== undefined || (restores && (await holdsData(layout.location, layout.manifest.buckets)));
      if (version !== this.version) return;
      if (!isKept) {
        this.state = 'unstored';
        await this.models.sync([]);
        return;
      }
      const decide = async (stored: Manifest | undefined): Promise<Manifest> => {
        const manifest = (await this.remembered(stored)) ?? layout.manifest;
        return stored
          ? complete(stored, manifest, this.options)
          : { ...manifest, route: manifest.route && { ...manifest.route, state: 'mixed' } };
      };
      const settled = await establish(location, found, restores, decide).catch(async (error: unknown) => {
        if (found.text === undefined || error instanceof PackError) throw error;
        return { ...found, manifest: await decide(parseManifest(location.names.manifest, found.text)) };
      });
      if (version === this.version) await this.adopt(settled);
    } catch (error) {
      // The next call opens the namespace anew, and reports what is wrong with it.
      const isForeign = error instanceof PackError && /^(NAMESPACE_TAKEN|UNSUPPORTED_FORMAT)$/.test(error.code);
      if (isForeign && version === this.version) this.close();
      throw error;
    }
  }
}

const givesLimits = (options: OpenOptions) =>
  options.maxListpackEntries !== undefined && options.maxListpackValue !== undefined;
