import { FORMAT } from '../format/constants';
import type { ModelStore } from '../compress/model-store';
import { hasCode, isRefusal, PackError } from '../errors';
import { type Manifest, parseManifest, serializeManifest } from '../format/manifest';
import { Mutex } from '../mutex';
import type { ServerFacts } from '../server/facts';
import { DEFAULT_RESHARD_TIMEOUT } from '../server/retry';
import { holdsData } from '../storage/buckets';
import type { Location, Reading } from '../storage/location';
import { Layout } from './layout';
import { addRoute, proposeAgain, proposeNew } from './propose';
import { complete, type OpenOptions, reconcile } from './reconcile';
import { warnOfFlush } from './warnings';

/** What a caller wants of the manifest. With nothing set, this is a check in the background. */
export interface Intent {
  /** Whether a call needs a layout, so that one is proposed if there is no manifest. */
  readonly opens?: boolean;
  /** The options that the call gives. */
  readonly options?: OpenOptions | undefined;
  /** Whether a new or changed manifest is stored. `if allowed` goes on where the server refuses, as a replica does. */
  readonly stores?: 'always' | 'if allowed' | undefined;
  /** Changes the stored manifest. It is called again if another client changes that first. */
  readonly edit?: (manifest: Manifest) => Manifest;
  /** Whether entries are about to be written, so that an older format is raised. */
  readonly raises?: boolean;
}

/** A manifest as it is stored. */
interface Stored {
  readonly text: string;
  readonly manifest: Manifest;
}

/** The one owner of a namespace's manifest in a client. One `sync` at a time reads it, changes it and installs it. */
export class ManifestStore {
  /** The layout that was last in force, if there has been one. */
  layout: Layout | undefined;
  /** Whether the server had a manifest at the last read. Undefined until that has been read on this connection. */
  exists: boolean | undefined;
  /** Set once this client has written or defined. It then restores a manifest that goes missing. */
  isWriter = false;
  /** All options that have been accepted so far. */
  options: OpenOptions = {};
  /** Options that count only if this client creates the namespace. */
  defaults: OpenOptions = {};

  /** The manifest as it was last seen stored, and the one in force, which may add what this client knows. */
  private stored: Stored | undefined;
  private known: Manifest | undefined;
  /** Each store's accepted options: true if they have been stored, false if they only agree with the manifest. */
  private accepted = new WeakMap<OpenOptions, boolean>();
  private readonly queue = new Mutex();

  constructor(
    private readonly location: Location,
    private readonly server: ServerFacts,
    private readonly models: ModelStore,
  ) {}

  get wasEverStored(): boolean {
    return this.stored !== undefined;
  }

  /** Options are checked the first time they are given. From then on the stored manifest decides. */
  accepts(options: OpenOptions, stores: boolean): boolean {
    return stores ? this.accepted.get(options) === true : this.accepted.has(options);
  }

  /** Brings the layout up to date with the server. Resolves to it, or to undefined if a check finds no namespace. */
  sync(intent: Intent): Promise<Layout | undefined> {
    return this.queue.run(() =>
      this.exchange(intent).catch((error: unknown) => {
        // The next call opens the namespace anew, and reports what is wrong with it.
        const isForeign = hasCode(error, 'NAMESPACE_TAKEN') || hasCode(error, 'UNSUPPORTED_FORMAT');
        if (isForeign && !intent.opens) this.forget();
        throw error;
      }),
    );
  }

  /** The next command may reach another server. The known manifest counts there only for data that has lost its own. */
  disconnected(): void {
    this.exists = undefined;
  }

  /** Forgets what the server had. The layout stays, for the calls that are under way. */
  forget(): void {
    this.exists = this.stored = this.known = undefined;
  }

  /** Forgets the options too. Resolves once no earlier `sync` can restore the manifest. */
  reset(): Promise<void> {
    return this.queue.run(() => {
      this.forget();
      this.accepted = new WeakMap();
      [this.layout, this.isWriter, this.options, this.defaults] = [undefined, false, {}, {}];
      return Promise.resolve();
    });
  }

  /** Makes the layout anew, with the server's limits as they are known now. */
  install(manifest: Manifest): Layout {
    const previous = this.layout;
    this.location.reshardTimeout = this.options.reshardTimeout ?? DEFAULT_RESHARD_TIMEOUT;
    const layout = (this.layout = new Layout(this.location, manifest, this.server, this.options, this.models));
    const [before, after] = [previous?.manifest.route, manifest.route];
    // A move back counts as a move, and a flush does not. A proxy's own connection warns for its clients.
    if (
      before?.state === 'packed' &&
      after?.state === 'plain' &&
      after.moves <= before.moves &&
      !this.location.connection.isProxied
    )
      warnOfFlush(this.location);
    if (previous?.addressesLike(layout)) {
      layout.readAt = previous.readAt;
    } else if (previous) {
      previous.isStale = true;
      this.accepted = new WeakMap();
    }
    return layout;
  }

  private async exchange(intent: Intent): Promise<Layout | undefined> {
    const { location } = this;
    if (!intent.opens && !this.layout) return undefined;
    let stores = intent.stores ?? (this.isWriter ? 'if allowed' : undefined);
    // An edit starts from the manifest that was last seen, so that it usually takes one command.
    let reading = intent.edit && this.exists ? undefined : await this.read();
    if (intent.options?.route && location.isSpread && !location.connection.isCluster) {
      throw new PackError(
        'UNSUPPORTED_SERVER',
        'A route needs one server or a Cluster client. This endpoint has shards behind it',
      );
    }
    for (let text = reading ? reading.text : this.stored?.text; ; text = reading.text) {
      const stored = text === undefined ? undefined : this.parse(text);
      let manifest: Manifest | undefined;
      try {
        manifest = await (stored ? this.follow(stored.manifest, intent) : this.propose(intent, stores !== undefined));
        if (stores && manifest?.route?.state === 'packed' && !stored?.manifest.route)
          await { ...this.options, ...intent.options }.beforeStartingPacked?.(location, manifest.route);
      } catch (error) {
        // The refusal may rest on an old manifest, or on the first writes of a client that has just stored one.
        if (!(error instanceof PackError) || (reading = await location.manifest(text)).text === text) throw error;
        continue;
      }
      if (!manifest) {
        this.exists = false;
        return undefined;
      }

      const raised = { ...manifest, format: FORMAT };
      const isChanged = !stored || (manifest !== stored.manifest && !sameText(manifest, stored.manifest));
      const isWanted = stores && (isChanged || (intent.raises && manifest.format < FORMAT));
      const wanted = isWanted ? serializeManifest(raised) : undefined;
      if (wanted !== undefined || !reading) {
        try {
          reading = await location.manifest(text, wanted);
        } catch (error) {
          if (stores === 'always' || !reading || !isRefusal(error)) throw error;
          stores = undefined;
          continue;
        }
        if (reading.text !== (wanted ?? text)) continue;
      }

      this.isWriter ||= stores !== undefined;
      this.stored = wanted === undefined ? (stored ?? this.stored) : { text: wanted, manifest: raised };
      const layout = this.adopt(wanted === undefined ? manifest : raised, intent.options, stores !== undefined);
      this.exists = reading.text !== undefined;
      layout.readAt = { server: reading.time, here: reading.sentAt };
      return layout;
    }
  }

  /** The first read on a connection shares its round trip with the search for shards. */
  private async read(): Promise<Reading> {
    const { location, server } = this;
    if (this.exists !== undefined) return location.manifest(this.stored?.text);
    await server.findAbilities(location.db, location.names);
    const [reading, isSpread] = await Promise.all([
      location.manifest(this.stored?.text),
      server.isSpread(location.db, location.names),
    ]);
    location.isSpread = isSpread;
    return reading;
  }

  private parse(text: string): Stored {
    const { stored, location } = this;
    return text === stored?.text ? stored : { text, manifest: parseManifest(location.names.manifest, text) };
  }

  private adopt(manifest: Manifest, given: OpenOptions | undefined, isStored: boolean): Layout {
    const { known } = this;
    const isNew = given !== undefined && !this.accepts(given, isStored);
    if (isNew) this.options = { ...this.options, ...given };
    this.known = manifest;
    const isSame = !isNew && this.exists !== undefined && known && (known === manifest || sameText(known, manifest));
    const layout = isSame && this.layout ? this.layout : this.install(manifest);
    if (given) this.accepted.set(given, isStored || this.accepts(given, true));
    return layout;
  }

  /** What this client makes of a stored manifest. */
  private async follow(stored: Manifest, { options, edit }: Intent): Promise<Manifest> {
    // What this client has only proposed, or has seen on another server, says nothing about this manifest.
    const known = this.stored && this.exists !== undefined ? await this.remembered(stored) : undefined;
    let manifest = stored === this.known ? stored : complete(stored, known, this.options);
    // A route has to hold on whichever server the client has reached, so it is checked each time.
    const given = options && this.accepts(options, true) ? options.route && { route: options.route } : options;
    if (given) manifest = reconcile(this.location.name, await addRoute(this.location, manifest, given), given);
    return edit ? edit(manifest) : manifest;
  }

  /** What this client puts in place of a missing manifest. */
  private async propose({ opens, options, edit }: Intent, stores: boolean): Promise<Manifest | undefined> {
    const { location, layout } = this;
    if (edit) throw new PackError('LAYOUT_CONFLICT', `The manifest ${location.names.manifest} has been deleted`);
    const all = { ...this.defaults, ...this.options, ...options };
    const hasData = async () => layout !== undefined && holdsData(layout.location, layout.manifest.buckets);
    if (this.exists === undefined && this.known && !(await hasData())) this.forget();
    const known = await this.remembered(undefined);
    // With no data left, the namespace may have been dropped. Then only a new call restores the manifest.
    if (!opens) return stores && known && this.stored && (await hasData()) ? proposeAgain(location, known) : undefined;
    // Other clients may still use the layout that this client knew, so it is restored unless there are new options.
    const hasNewOptions = options !== undefined && Object.keys(options).length > 0 && !this.accepts(options, false);
    if (known && !hasNewOptions && !stores) return known;
    if (known && !hasNewOptions && this.stored) return proposeAgain(location, known, all.route);
    return proposeNew(location, this.server, all);
  }

  /** The manifest that this client knew, without any models that have been dropped since. */
  private async remembered(stored: Manifest | undefined): Promise<Manifest | undefined> {
    const [{ known }, listed] = [this, stored?.models ?? []];
    if (!known || known.models.every(({ id }) => listed.some((note) => note.id === id))) return known;
    await this.models.sync(listed);
    return { ...known, models: known.models.filter(({ id }) => this.models.held.has(id)) };
  }
}

const sameText = (one: Manifest, other: Manifest) => serializeManifest(one) === serializeManifest(other);
