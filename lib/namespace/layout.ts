import { Codec } from '../compress/codec';
import { Coverage } from '../format/coverage';
import { type Data, toBuffer } from '../format/data';
import { compileGlob } from '../format/glob';
import { formatOf, type Manifest, patternOf, type RouteState, serializeManifest } from '../format/manifest';
import type { Model } from '../compress/model/model';
import { schemeOf } from '../format/names';
import type { KeyType } from '../format/types';
import { encodeSettings } from '../format/settings';
import { DEFAULT_LISTPACK_ENTRIES } from '../format/sizing';
import { slotOf } from '../format/slots';
import type { Limits } from '../server/limits';
import { NativeReads } from '../send/native-read';
import type { ScriptLayout } from '../send/operation';
import type { ServerFacts } from '../server/facts';
import type { ModelStore } from '../compress/model-store';
import type { PackOptions } from './options';
import type { Location } from '../storage/location';
import { timing } from '../timing';

/** How a namespace is stored. Every client of the namespace follows this layout. */
export interface PackLayout {
  /** The version of the stored format. It is 3 once this version has written, or 4 if a route is more than a prefix. */
  format: number;
  /** How many buckets the keys are spread over. */
  buckets: number;
  /** Whether a bucket may spread over several hashes. */
  grow: boolean;
  /** Whether UUIDs, ULIDs and hex digests in keys are stored as raw bytes. */
  compactKeys: boolean;
  /** The ids of its dictionaries. New writes use the first. */
  dictionaries: string[];
  /** Only with `compress`: the ids of its models. New writes use the first. */
  models?: string[];
  /** Only with `compress`. */
  compress?: true;
  /** Only under a route. */
  route?: { pattern: string; except: string[]; state: RouteState; types?: KeyType[] };
}

/** Every script reads the manifest, unless dictionaries have made it longer than this. */
const MOST_CHECKED_BYTES = 16 * 1024;

/** A native read gets the manifest in its reply, so with a longer one the script is cheaper. */
const MOST_RETURNED_BYTES = 2048;

/**
 * Options may only lower the server's limits: higher ones would turn buckets into hash tables. The
 * limits are 0 while they are unknown, which is enough for reads and deletes.
 */
function limitsInForce(server: Limits | undefined, grow: boolean, options: PackOptions): Limits {
  const { maxListpackEntries: entries, maxListpackValue: bytes } = options;
  const given = entries !== undefined && bytes !== undefined;
  const found: Limits =
    server && !(given && server.source === 'assumed')
      ? server
      : { entries: entries ?? 0, bytes: bytes ?? 0, source: 'options' };
  // Growing a bucket rehashes all of it, which has to stay quick.
  const most = grow ? DEFAULT_LISTPACK_ENTRIES : Infinity;
  return {
    entries: Math.min(found.entries, entries ?? DEFAULT_LISTPACK_ENTRIES, most),
    bytes: Math.min(found.bytes, bytes ?? Infinity),
    source: found.source,
  };
}

/** All that a call needs to know of an open namespace. When any of it changes, the namespace makes a new one. */
export class Layout implements ScriptLayout {
  readonly location: Location;
  readonly db: number;
  readonly salt: number;
  readonly reshardTimeout: number;
  readonly codec: Codec;
  readonly serverLimits: Limits | undefined;
  readonly limits: Limits;
  /** What lua/includes/parse_settings.lua reads. */
  readonly settings: string;
  readonly mayTouchAnyKey: boolean;
  readonly isRouted: boolean;
  readonly nativeReads: NativeReads | undefined;
  /** Whether its buckets have usually grown, which makes it worth hashing a field for the script. */
  readonly expectsLeaves: boolean;
  /** The target that makes the script store a new key as an ordinary one, as for a key that no route covers. */
  readonly outside: ScriptLayout;
  /** The `Operation.group` of all its buckets, if they are sure to be on one server. Else each bucket has its own. */
  private readonly group: string | undefined;
  /** Whether its scripts compare the manifest themselves. */
  readonly isChecked: boolean;
  isStale = false;
  /** When the manifest was last read by the server's clock, and when that read was sent by this process's. */
  readAt = { server: 0, here: -Infinity };
  private readonly coverage: Coverage | undefined;
  private readonly exceptions: ((key: Data) => boolean)[];
  /** How the manifest starts. Scripts compare this with the stored one. */
  private readonly start: string;

  constructor(
    home: Location,
    readonly manifest: Manifest,
    server: ServerFacts,
    options: PackOptions,
    private readonly models: ModelStore,
  ) {
    const { grow, compress, compactKeys, dictionaries, route } = manifest;
    const location = (this.location = home.addressed(schemeOf(manifest)));
    this.db = location.db;
    this.salt = location.names.salt;
    this.reshardTimeout = location.reshardTimeout;
    this.codec = new Codec(compactKeys, dictionaries, models.held, compress);
    this.serverLimits = server.limits;
    const { entries, bytes } = (this.limits = limitsInForce(server.limits, grow, options));
    this.mayTouchAnyKey = grow;
    this.isRouted = route !== undefined;
    this.expectsLeaves = compress;
    // Behind a proxy with shards, a hash tag chooses the shard. A route is never there, so its tag does not matter.
    const tag = route || server.holdsEverything ? undefined : location.names.tag;
    this.group = location.isSpread ? undefined : (tag ?? '');

    this.coverage = route && new Coverage(route);
    this.exceptions = route?.except.map(compileGlob) ?? [];

    const text = serializeManifest(manifest);
    const ifMissing = route ? undefined : dictionaries.length + manifest.models.length > 0 ? 'refuse' : 'restore';
    this.isChecked = !location.isSpread && text.length <= MOST_CHECKED_BYTES;
    this.start = text.slice(0, text.lastIndexOf('"dictionaries":['));
    const compared = this.isChecked ? { name: location.names.manifest, start: Buffer.from(this.start) } : undefined;
    // A proxy in front of shards may not take MULTI.
    const takesMulti = location.connection.isCluster || !location.isSpread;
    const isCheap = !this.isChecked || text.length <= MOST_RETURNED_BYTES;
    this.nativeReads = takesMulti && isCheap ? new NativeReads(location.connection, compared) : undefined;

    const common = { isCluster: location.connection.isCluster, grow, entries, bytes };
    this.settings = encodeSettings({ ...common, route: route?.state, ifMissing });
    this.outside = {
      db: this.db,
      salt: this.salt,
      reshardTimeout: this.reshardTimeout,
      isStale: false,
      mayTouchAnyKey: true,
      isRouted: true,
      introduce: (args) => args.push(encodeSettings({ ...common, route: 'plain' }), '', '0'),
    };
  }

  /** The newest model, if this client holds it. */
  get model(): Model | undefined {
    return this.models.held.get(this.manifest.models.at(-1)?.id ?? '');
  }

  /** Whether the route's state was read recently enough to act on. See timing.routeTrusted. */
  get isTrusted(): boolean {
    return performance.now() - this.readAt.here < timing.routeTrusted * 0.75;
  }

  /**
   * Whether even an idle client has to read the manifest at every beat. That is so if its scripts cannot see a change
   * themselves, and while a route waits for a move, which knows routed clients by those reads.
   */
  get needsEveryCheck(): boolean {
    const { route } = this.manifest;
    const awaitsMove = route !== undefined && (route.state !== 'packed' || route.types?.length !== route.packs?.length);
    return !this.isChecked || awaitsMove;
  }

  /** The types of ordinary keys that are to be packed in the state `packed`. */
  get packedTypes(): KeyType[] {
    return ['string', ...(this.manifest.route?.packs ?? [])];
  }

  /** Whether ordinary keys of this type are to be packed now. */
  packs(type: KeyType): boolean {
    return this.manifest.route?.state === 'packed' && this.packedTypes.includes(type);
  }

  /** False under a route that no move has begun on. */
  get mayHoldEntries(): boolean {
    return this.manifest.route?.state !== 'plain';
  }

  /** Whether a move may have begun since the route's state was read. */
  get isOutdated(): boolean {
    return performance.now() - this.readAt.here >= timing.routeTrusted;
  }

  /** The model to write with now, or none if the server may have lost it, which would make the value unreadable. */
  modelToWrite(): Model | undefined {
    const { model } = this;
    return model && this.models.mayWriteWith(model) ? model : undefined;
  }

  /** The bytes of all stored models, with each counted once. */
  get modelBytes(): number {
    return [...this.models.stored.values()].reduce((sum, bytes) => sum + bytes, 0);
  }

  /** Under a route, the name that a key has while it is an ordinary one. */
  plainName(key: Data): Data | undefined {
    const prefix = this.manifest.route?.prefix;
    if (prefix === undefined) return undefined;
    return typeof key === 'string' ? prefix + key : Buffer.concat([toBuffer(prefix), key]);
  }

  /** Whether the stored route covers a name. An exception may still apply to it. */
  covers(plainName: Data): boolean {
    return this.coverage?.has(plainName) === true;
  }

  /** Whether the stored route leaves this key an ordinary one. */
  isExcepted(plainName: Data): boolean {
    return this.exceptions.length > 0 && this.exceptions.some((matches) => matches(plainName));
  }

  bucketOf(hash: number, plainName: Data | undefined): string {
    const { names } = this.location;
    return names.bucket(names.bySlot && plainName !== undefined ? slotOf(plainName) : hash % this.manifest.buckets);
  }

  /** Buckets of different routes on a Cluster can share a script if they are in one slot. */
  groupOf(bucket: string): string {
    return this.group ?? (this.location.names.bySlot ? bucket.slice(bucket.lastIndexOf('{')) : bucket);
  }

  introduce(args: Data[], declared: Data[], storesIn: Data | undefined): void {
    const { location, model } = this;
    const { route, grow } = this.manifest;
    if (this.isChecked) args.push(this.settings, location.names.manifest, this.start);
    else args.push(this.settings, '', route ? String(this.readAt.server + timing.routeTrusted) : '');
    // With grow: false, a script touches no key that it has not declared.
    if (!grow && this.isChecked && !location.connection.isCluster) declared.push(location.names.manifest);
    const proof = storesIn && model && this.models.proofOf(model, storesIn);
    if (proof) args.push('model', proof);
  }

  /** Whether the other layout puts every key in the same place. */
  addressesLike({ manifest: other }: Layout): boolean {
    const { buckets, compactKeys, ownNames, route } = this.manifest;
    const routesAlike =
      route?.prefix === other.route?.prefix &&
      route?.match === other.route?.match &&
      route?.except.length === other.route?.except.length;
    return buckets === other.buckets && compactKeys === other.compactKeys && ownNames === other.ownNames && routesAlike;
  }

  describe(): PackLayout {
    const { buckets, grow, compactKeys, compress, dictionaries, models, route } = this.manifest;
    return {
      format: formatOf(this.manifest),
      buckets,
      grow,
      compactKeys,
      dictionaries: dictionaries.map(({ id }) => id),
      ...(compress && { compress, models: models.map(({ id }) => id).reverse() }),
      ...(route && {
        route: {
          pattern: patternOf(route),
          except: [...route.except],
          state: route.state,
          ...(route.types && { types: ['string' as const, ...route.types] }),
        },
      }),
    };
  }
}
