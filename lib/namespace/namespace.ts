import { isDeepStrictEqual } from 'node:util';
import { PackError } from '../errors';
import { type Manifest, parseManifest, serializeManifest } from '../format/manifest';
import { DEFAULT_LISTPACK_ENTRIES } from '../format/sizing';
import { isReadOnly } from '../server/failures';
import { DEFAULT_RESHARD_TIMEOUT } from '../server/retry';
import { Layout } from './layout';
import { dictionariesOf, joinDictionaries, type PackOptions, reconcile, sizeBuckets } from './options';
import { ServerLimits } from './server-limits';
import type { Site } from './site';
import { holdsData, survey } from './survey';

/** How often a namespace that is in use looks at its manifest. */
export const RECHECK_INTERVAL = 2000;

const ignore = () => undefined;

/** A read of the manifest, shared by the calls that were made before it was sent. */
interface Attempt {
  readonly sent: number;
  readonly stores: boolean;
  readonly done: Promise<unknown>;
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
  private readonly limits: ServerLimits;

  private clock = 0;
  private attempt: Attempt | undefined;
  private opening = 0;
  private checking: Promise<void> | undefined;
  private checkedAt = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor(readonly site: Site) {
    this.limits = new ServerLimits(site);
  }

  /** The layout that was last in force, if there has been one. */
  get latest(): Layout | undefined {
    return this.current;
  }

  /** The layout, if a call can use it right now. */
  ready(stores: boolean): Layout | undefined {
    const open = this.state === 'writable' ? !stores || this.limits.known : this.state === 'readable' && !stores;
    if (!open) return undefined;
    if (!this.timer) this.keepFresh();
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
    if (!this.attempt || this.attempt.sent < called || this.attempt.stores !== stores) {
      this.attempt = {
        sent: this.clock,
        stores,
        done: stores ? this.open(this.options, true, true) : this.openToRead(),
      };
    }
    return (await this.attempt.done) as Layout;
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

  /** Takes options for the next call to open the namespace with. */
  hint(options: PackOptions): void {
    const merged = { ...this.options, ...options };
    if (isDeepStrictEqual(merged, this.options)) return;
    this.options = merged;
    this.close();
  }

  /** Forgets all, as the manifest is about to be deleted. Resolves when nothing can restore it any more. */
  async forget(): Promise<void> {
    this.options = {};
    this.close();
    await this.checking?.catch(ignore);
  }

  connectionLost(): void {
    this.limits.known = undefined;
  }

  connectionFound(): void {
    if (this.state !== 'writable') return;
    this.limits.discover(this.options).then(() => {
      this.rebuild();
    }, ignore);
  }

  /** Follows the stored manifest if it has changed, and restores it if it has gone. */
  recheck(): Promise<void> {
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
    this.current = this.text = this.attempt = undefined;
    this.opening++;
  }

  private install(manifest: Manifest): Layout {
    this.site.reshardTimeout = this.options.reshardTimeout ?? DEFAULT_RESHARD_TIMEOUT;
    return (this.current = new Layout(this.site, manifest, this.limits.known, this.options));
  }

  private rebuild(): void {
    if (this.current) this.install(this.current.manifest);
  }

  private openToRead(): Promise<Layout> {
    const readOnly = () => this.open(this.options, false, false);
    // A replica or a full server cannot restore the manifest, and has to serve the read all the same.
    return this.restores ? this.open(this.options, true, false).catch(readOnly) : readOnly();
  }

  private async open(options: PackOptions, create: boolean, needsLimits: boolean): Promise<Layout> {
    const { site } = this;
    this.opening++;
    let text = await site.manifest();
    if (create && !this.limits.known) {
      // A replica or a full server refuses the probe. That only matters to a write.
      await this.limits.discover(options).catch((error: unknown) => {
        if (needsLimits) throw error;
      });
    }

    let manifest: Manifest;
    for (;;) {
      const stored = text === undefined ? undefined : parseManifest(site.names.manifest, text);
      try {
        manifest = stored ? reconcile(site.name, stored, options) : await this.propose(options, create);
      } catch (error) {
        // What the survey found may be the first writes of a process that created the namespace meanwhile.
        if (stored || !(error instanceof PackError) || (text = await site.manifest()) === undefined) throw error;
        continue;
      }
      const wanted = serializeManifest(manifest);
      if (!create || (stored && wanted === serializeManifest(stored))) break;
      text = await site.manifest(text, wanted);
      if (text === wanted) break;
    }

    this.opening++;
    this.options = options;
    this.text = text ?? this.text;
    this.checkedAt = performance.now();
    this.state = text === undefined ? 'unstored' : create ? 'writable' : 'readable';
    this.restores ||= create;
    this.surveyed = true;
    this.keepFresh();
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
    if (options.buckets !== undefined) return survey(this.site, [options.buckets], options);
    if (options.expectedKeys === undefined) return survey(this.site, [sizeBuckets({})], options);

    const server = this.limits.known ?? (await this.limits.ask());
    const entries = options.maxListpackEntries ?? Math.min(server?.entries ?? Infinity, DEFAULT_LISTPACK_ENTRIES);
    // redis-packhash sizes for 512 entries whatever the server allows, so its data may have the second count.
    return survey(this.site, [sizeBuckets({ ...options, maxListpackEntries: entries }), sizeBuckets(options)], options);
  }

  /** A use arms one check, so an idle namespace sends nothing. After a pause, a check also starts at once. */
  private keepFresh(): void {
    if (this.timer) return;
    const check = () => {
      if (this.site.link.isReady) this.recheck().catch(ignore);
    };
    this.timer = setTimeout(() => {
      this.timer = undefined;
      check();
    }, RECHECK_INTERVAL).unref();
    if (performance.now() - this.checkedAt > RECHECK_INTERVAL) queueMicrotask(check);
  }

  private async check(): Promise<void> {
    const { site, current, opening } = this;
    if (!current) return;
    this.checkedAt = performance.now();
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
      this.rebuild();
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
