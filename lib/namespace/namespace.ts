import { FORMAT } from '../format/constants';
import { Learner } from '../compress/learner';
import { ModelStore } from '../compress/model-store';
import { hasCode, ignore } from '../errors';
import { type Manifest } from '../format/manifest';
import { Mutex } from '../mutex';
import { OneAtATime } from '../once';
import type { ServerFacts } from '../server/facts';
import { isReadOnly } from '../server/failures';
import type { Location } from '../storage/location';
import { timing } from '../timing';
import type { Layout } from './layout';
import { type Intent, ManifestStore } from './manifest-store';
import type { OpenOptions } from './reconcile';

/**
 * The manifest and a model are read once in this many calls. The beat of the upkeep is not enough for a busy cache: LFU
 * ranks keys by their share of the traffic, and LRU can replace all its keys between two beats.
 */
const CALLS_PER_TOUCH = 100;

/** A route's state is read again if the reply took too long to act on, but a slow network must not stop every call. */
const MOST_READS = 3;

/** An attempt to open the namespace that has not begun. */
interface Attempt {
  readonly stores: boolean;
  readonly options: OpenOptions | undefined;
  readonly layout: Promise<Layout>;
}

/** One namespace in one database, for one client. It gives calls their layout, in the order of the calls. */
export class Namespace {
  readonly manifests: ManifestStore;
  readonly models: ModelStore;
  readonly learner: Learner;
  /** When a call last opened the namespace, or a check of its manifest last began. */
  checkedAt = performance.now();
  /** When a call last used the namespace, or upkeep last found work in it. */
  activeAt = performance.now();

  /** The fetching of the models that an opening for reading has begun. */
  readonly fetching = new OneAtATime();

  /** Keeps opening, defining and erasing in the order in which the application called them. */
  private readonly order = new Mutex();
  private attempts: Attempt[] = [];
  private readonly checking = new OneAtATime();
  private readonly touching = new OneAtATime();
  private calls = 0;
  private isShared = false;

  /** `shared` is the same namespace in the client that fetches models, learns and sweeps for this one. */
  constructor(
    readonly location: Location,
    private readonly server: ServerFacts,
    readonly shared?: Namespace,
  ) {
    if (shared) shared.isShared = true;
    this.models = new ModelStore(location, () => this.layout, shared?.models);
    this.manifests = new ManifestStore(location, server, this.models);
    this.learner = shared?.learner ?? new Learner(this);
  }

  /** The layout that was last in force, if there has been one. */
  get layout(): Layout | undefined {
    return this.manifests.layout;
  }

  /** Whether a client loses nothing by letting go of it: it has no manifest, no options and no work under way. */
  get isBlank(): boolean {
    const { exists, wasEverStored, isWriter, options, defaults } = this.manifests;
    const isAbsent = exists === false || !wasEverStored;
    return (
      this.order.isIdle &&
      isAbsent &&
      !isWriter &&
      !this.isShared &&
      Object.keys({ ...options, ...defaults }).length === 0
    );
  }

  /**
   * Whether the namespace has gone from the server. A write may land just after a check has found nothing, so a writer
   * believes only a check that began a whole beat after its last call.
   */
  get isGone(): boolean {
    const { exists, isWriter } = this.manifests;
    return exists === false && !(isWriter && this.activeAt > this.checkedAt - timing.recheckInterval);
  }

  /** Whether the options state both listpack limits. */
  get givesLimits(): boolean {
    return givesLimits(this.manifests.options);
  }

  /** The layout, if a call can use it right now. */
  ready(stores: boolean, options?: OpenOptions): Layout | undefined {
    const { manifests, server } = this;
    const { layout } = manifests;
    if (!layout || !manifests.exists || (options && !manifests.accepts(options, stores))) return undefined;
    if (!stores) return layout;
    if (!manifests.isWriter || layout.manifest.format < FORMAT || this.fetching.ended) return undefined;
    if (layout.serverLimits !== server.limits || !server.knowsLimits(this.givesLimits)) return undefined;
    // With an old state the script would create ordinary keys, so the manifest is read again first.
    return layout.manifest.route?.state === 'packed' && !layout.isChecked && !layout.isTrusted ? undefined : layout;
  }

  /** The layout for a call, unless the call has to wait for `whenOpen`. */
  openNow(stores: boolean, options?: OpenOptions): Layout | undefined {
    const layout = this.order.isIdle ? this.ready(stores, options) : undefined;
    if (layout) this.countCall(layout);
    return layout;
  }

  /** The layout for a call, after what is under way for earlier calls. Calls with the same needs share an attempt. */
  whenOpen(stores: boolean, options?: OpenOptions): Promise<Layout> {
    this.activeAt = performance.now();
    const shared = this.attempts.find((attempt) => attempt.stores === stores && attempt.options === options);
    if (shared) return shared.layout;
    const layout: Promise<Layout> = this.order.run(async () => {
      this.attempts = this.attempts.filter((attempt) => attempt.layout !== layout);
      return this.ready(stores, options) ?? this.open(stores, options);
    });
    this.attempts.push({ stores, options, layout });
    return layout;
  }

  /** Runs `work` after earlier calls have their layout. Later calls get theirs after it. */
  alone<T>(work: () => Promise<T>): Promise<T> {
    this.attempts = [];
    return this.order.run(work);
  }

  /** Reads the manifest. For a call that stores, it also creates or raises one, and finds the server's limits. */
  async open(stores: boolean, options?: OpenOptions): Promise<Layout> {
    // A server that cannot hold the data is refused before a manifest is stored.
    if (stores) await this.findLimits(options);
    const intent: Intent = { options, raises: stores, stores: stores ? 'always' : options?.route && 'if allowed' };
    let layout = await this.openWith(intent);
    for (let reads = 1; layout.isRouted && !layout.isTrusted && reads < MOST_READS; reads++) {
      layout = await this.openWith(intent);
    }
    if (!stores) return layout;
    // The connection may have been lost meanwhile, and the limits with it.
    await Promise.all([this.findLimits(), this.fetching.ended]);
    return layout.serverLimits === this.server.limits
      ? layout
      : this.manifests.install((this.layout ?? layout).manifest);
  }

  define(options: OpenOptions): Promise<Layout> {
    return this.alone(async () => {
      await this.findLimits(options).catch((error: unknown) => {
        // A replica or a full server refuses the probe. That only matters to a write.
        if (hasCode(error, 'UNSUPPORTED_SERVER')) throw error;
      });
      return this.openWith({ options, stores: 'always' }).catch((error: unknown) => {
        if (!isReadOnly(error)) throw error;
        return this.openWith({ options });
      });
    });
  }

  /** Opens the namespace for deleting. With no manifest, it checks again that the names hold no application data. */
  openToErase(options?: OpenOptions): Promise<Layout> {
    if (!this.manifests.wasEverStored) this.manifests.forget();
    return this.open(false, options);
  }

  /** Changes the stored manifest, and resolves to the result. If another client changes it first, `edit` is called again. */
  async amend(edit: (manifest: Manifest) => Manifest): Promise<Manifest> {
    return (await this.openWith({ edit, stores: 'always' })).manifest;
  }

  /** Resets the namespace before its manifest is deleted. Resolves once no background work can store it or a model. */
  async forget(): Promise<void> {
    await this.learner.storing.run(() => this.manifests.reset());
    this.models.held.clear();
    await Promise.all([this.checking.ended, this.fetching.ended]);
  }

  /** The layout as of a read of the manifest that starts no earlier than now. A manifest that has gone is restored. */
  async refreshed(): Promise<Layout | undefined> {
    await this.sync({});
    return this.layout;
  }

  /** Refreshes in the background, unless that is under way. It does not reject. */
  check(): Promise<void> {
    return this.checking.run(() => this.refreshed());
  }

  private async sync(intent: Intent): Promise<Layout | undefined> {
    this.checkedAt = performance.now();
    const layout = await this.manifests.sync(intent);
    if (this.manifests.exists) this.wakeShared(intent.options);
    // This is outside the manifest's queue, so that a master that hangs holds up no read of the manifest.
    const syncing = this.layout?.manifest.compress ? this.models.sync(layout?.manifest.models ?? []) : undefined;
    // A read does not wait for the models, because they arrive before its reply.
    if (syncing && intent.opens && intent.stores !== 'always')
      void Promise.all([syncing, this.fetching.run(() => syncing)]).catch(ignore);
    else await syncing;
    return layout;
  }

  /** The shared client looks after a database only once a client with its own rights has found or stored a manifest there. */
  private wakeShared(options: OpenOptions | undefined): void {
    const { shared } = this;
    if (!shared) return;
    shared.activeAt = this.activeAt;
    if (!shared.layout && options) shared.whenOpen(false, { ...options, beforeOpening: undefined }).catch(ignore);
  }

  private async openWith(intent: Intent): Promise<Layout> {
    if (intent.options?.beforeOpening) await intent.options.beforeOpening(this.location.db);
    const layout = await this.sync({ ...intent, opens: true });
    return this.layout ?? (layout as Layout);
  }

  private findLimits(options?: OpenOptions): Promise<void> {
    const { db, names } = this.location;
    return this.server.findLimits(db, names, givesLimits({ ...this.manifests.options, ...options }));
  }

  /** Starts the reads that a namespace in use needs. They are sent after the call that is counted. */
  private countCall({ isChecked, manifest: { models } }: Layout): void {
    const unchecked = (this.activeAt = performance.now()) - this.checkedAt;
    if (!this.location.connection.isReady) return;
    if (unchecked > timing.recheckInterval) void this.check();
    // Upkeep has backed off, so the limits are as old as the manifest.
    if (unchecked > 2 * timing.recheckInterval) void this.server.recheckLimits(this.location.db);
    if (++this.calls % CALLS_PER_TOUCH !== 0) return;
    // Every other touch goes to the newest model, and the rest to all of them in turn.
    const round = this.calls / CALLS_PER_TOUCH;
    const model = models.at(round % 2 === 0 ? -1 : ((round - 1) / 2) % models.length);
    void this.touching.run(async () => {
      await Promise.resolve();
      const found = await Promise.all([
        isChecked || this.location.touch(this.location.names.manifest),
        !model || !this.models.held.has(model.id) || this.models.touch(model.id),
      ]);
      if (found.includes(false)) await this.check();
    });
  }
}

const givesLimits = (options: OpenOptions) =>
  options.maxListpackEntries !== undefined && options.maxListpackValue !== undefined;
