import { isDeepStrictEqual } from 'node:util';
import { PackError } from '../errors';
import { type Manifest, parseManifest, serializeManifest } from '../format/manifest';
import { isReadOnly } from '../server/failures';
import { DEFAULT_RESHARD_TIMEOUT } from '../server/retry';
import { establish, proposeNew } from './establish';
import { Heartbeat } from './heartbeat';
import { Layout } from './layout';
import { dictionariesOf, joinDictionaries, type PackOptions } from './options';
import { ServerLimits } from './server-limits';
import type { Site } from './site';
import { holdsData, survey } from './survey';

const ignore = () => undefined;

/** A read of the manifest, shared by the calls that were made before it was sent. */
interface Attempt {
  readonly sent: number;
  readonly done: Promise<Layout>;
}

/** One client's knowledge of one namespace in one database, and how it comes by it. */
export class Namespace {
  /** The last call that waits for this namespace, behind which newer ones queue. */
  tail: Promise<unknown> | undefined;

  /**
   * `unstored`: there is no manifest, so each read looks for one first. `readable`: there is one.
   * `writable`: it also has this client's options in it.
   */
  private state: 'closed' | 'unstored' | 'readable' | 'writable' = 'closed';
  private current: Layout | undefined;
  /** The manifest as it was last seen stored. */
  private text: string | undefined;
  /** Set once this client has written or defined. It then restores a manifest that goes. */
  private restores = false;
  /** Whether reads may go by the last look at the names, while there is no manifest. */
  private surveyed = false;
  private options: PackOptions = {};
  private hints = new WeakSet<PackOptions>();
  private readonly limits: ServerLimits;

  private clock = 0;
  /** The latest for calls that store, and for those that do not. */
  private readonly attempts = new Map<boolean, Attempt>();
  private opening = 0;
  private checking: Promise<void> | undefined;
  private readonly heartbeat = new Heartbeat(() => {
    if (this.site.link.isReady) this.recheck().catch(ignore);
  });

  constructor(readonly site: Site) {
    this.limits = new ServerLimits(site, () => {
      if (this.current) this.install(this.current.manifest);
    });
  }

  /** The layout that was last in force, if there has been one. */
  get latest(): Layout | undefined {
    return this.current;
  }

  /** Whether it knows nothing that a new one would not. */
  get isBlank(): boolean {
    return this.state === 'closed' && Object.keys(this.options).length === 0;
  }

  /** The layout, if a call can use it right now. */
  ready(stores: boolean): Layout | undefined {
    const open = this.state === 'writable' ? !stores || this.limits.fresh : this.state === 'readable' && !stores;
    if (!open) return undefined;
    this.heartbeat.used();
    return this.current;
  }

  /** Marks the moment of a call, for `prepare`. */
  now(): number {
    return ++this.clock;
  }

  /** The layout for a call that was made at `called`, opening the namespace as far as the call needs. */
  async prepare(stores: boolean, called: number): Promise<Layout> {
    const ready = this.ready(stores);
    if (ready) return ready;
    let attempt = this.attempts.get(stores);
    if (!attempt || attempt.sent < called) {
      attempt = { sent: this.clock, done: stores ? this.open(this.options, true, true) : this.openToRead() };
      this.attempts.set(stores, attempt);
    }
    return attempt.done;
  }

  /** Like `prepare`, for deleting. With no manifest, the application may have taken a name since the last look. */
  prepareToErase(): Promise<Layout> {
    this.surveyed = false;
    return this.prepare(false, this.now());
  }

  async define(given: PackOptions): Promise<Layout> {
    const options = Object.keys(given).length > 0 ? { ...this.options, ...given } : this.options;
    try {
      return await this.open(options, true, false);
    } catch (error) {
      if (!isReadOnly(error)) throw error;
      return this.open(options, false, false);
    }
  }

  /** Takes options for the next call to open the namespace with. Giving the same object again costs nothing. */
  hint(options: PackOptions): void {
    if (this.hints.has(options)) return;
    this.hints.add(options);
    const merged = { ...this.options, ...options };
    if (isDeepStrictEqual(merged, this.options)) return;
    this.options = merged;
    this.close();
  }

  /** Forgets all, as the manifest is about to be deleted. Resolves when nothing can restore it any more. */
  async forget(): Promise<void> {
    this.options = {};
    this.hints = new WeakSet();
    this.close();
    await this.checking?.catch(ignore);
  }

  connectionLost(): void {
    this.limits.fresh = false;
  }

  connectionFound(): void {
    if (this.state === 'writable') this.limits.discover(this.options).catch(ignore);
  }

  /** Follows the stored manifest if it has changed, and restores it if it has gone. */
  private recheck(): Promise<void> {
    this.checking ??= this.check().finally(() => {
      this.checking = undefined;
    });
    return this.checking;
  }

  /** The layout as of a read of the manifest that starts no earlier than now. */
  async refreshed(): Promise<Layout | undefined> {
    await this.checking?.catch(ignore);
    await this.recheck();
    return this.current;
  }

  private close(): void {
    this.state = 'closed';
    this.restores = this.surveyed = false;
    this.current = this.text = undefined;
    this.attempts.clear();
    this.opening++;
  }

  private install(manifest: Manifest): Layout {
    this.site.reshardTimeout = this.options.reshardTimeout ?? DEFAULT_RESHARD_TIMEOUT;
    return (this.current = new Layout(this.site, manifest, this.limits.known, this.options));
  }

  private openToRead(): Promise<Layout> {
    const readOnly = () => this.open(this.options, false, false);
    // A replica or a full server cannot restore the manifest, and has to serve the read all the same.
    return this.restores ? this.open(this.options, true, false).catch(readOnly) : readOnly();
  }

  private async open(options: PackOptions, create: boolean, needsLimits: boolean): Promise<Layout> {
    const { site } = this;
    this.opening++;
    const found = await site.manifest();
    if (create && !this.limits.fresh) {
      // A replica or a full server refuses the probe. That only matters to a write.
      await this.limits.discover(options).catch((error: unknown) => {
        if (needsLimits) throw error;
      });
    }

    const { manifest, text } = await establish(site, found, options, create, () => this.propose(options, create));

    this.opening++;
    this.options = options;
    this.text = text ?? this.text;
    this.heartbeat.checked();
    this.state = text === undefined ? 'unstored' : create ? 'writable' : 'readable';
    this.restores ||= create;
    this.surveyed = true;
    this.heartbeat.used();
    return this.install(manifest);
  }

  private async propose(options: PackOptions, create: boolean): Promise<Manifest> {
    // Other clients may still go by the layout that this one had, so that comes back, unless there are new options.
    const known = options === this.options ? this.current?.manifest : undefined;
    if (known && !create && this.surveyed) return known;
    if (known && this.text !== undefined) {
      await survey(this.site, [known.buckets], { grow: known.grow, compactKeys: known.compactKeys });
      return known;
    }
    return proposeNew(this.site, options, this.limits);
  }

  private async check(): Promise<void> {
    const { site, current, opening } = this;
    if (!current) return;
    this.heartbeat.checked();
    const writes = this.state === 'writable';
    const outdated = () => this.opening !== opening;
    try {
      let text = await site.manifest(this.text);
      if (writes && this.limits.fromConfig) await this.limits.ask();
      // With no data left, the namespace may have been dropped. Only a further call brings it back then.
      if (writes && text === undefined && (await holdsData(site, current.manifest.buckets)) && !outdated()) {
        text = await site.manifest(undefined, serializeManifest(current.manifest));
      }
      if (outdated()) return;
      if (text === undefined) this.state = 'unstored';
      else if (text !== this.text) await this.follow(text, writes);
    } catch (error) {
      // The next call opens the namespace anew, and reports what is wrong with it.
      if (error instanceof PackError && /^(NAMESPACE_TAKEN|UNSUPPORTED_FORMAT)$/.test(error.code) && !outdated()) {
        this.close();
      }
      throw error;
    }
  }

  /** Another client may have restored the manifest without the dictionaries that this application has. */
  private async follow(text: string, writes: boolean): Promise<void> {
    const stored = parseManifest(this.site.names.manifest, text);
    const own = stored.grow ? dictionariesOf(this.options) : [];
    const manifest = { ...stored, dictionaries: joinDictionaries(stored.dictionaries, own) };
    this.text = text;
    this.install(manifest);
    if (writes && manifest.dictionaries.length > stored.dictionaries.length) {
      await this.site.manifest(text, serializeManifest(manifest));
    }
  }
}
