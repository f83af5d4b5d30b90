/** Decides a namespace's manifest and stores it, while other clients may be doing the same. */
import { toBuffer } from '../format/data';
import { schemeOf } from '../format/names';
import { describe, hasCode, PackError } from '../errors';
import { fenceOf, type Manifest, parseManifest, serializeManifest } from '../format/manifest';
import { DEFAULT_LISTPACK_ENTRIES } from '../format/sizing';
import { SLOTS } from '../format/slots';
import type { ServerFacts } from '../server/facts';
import { info } from '../server/info';
import { holdsData, look } from '../storage/buckets';
import { sizeBuckets } from './options';
import { dictionariesOf, joinDictionaries, type OpenOptions } from './reconcile';
import type { Reading, Location } from '../storage/location';
import { NamesInUse, survey } from './survey';

const OWN_NAMES_FENCE = fenceOf({ separates: true, ownNames: true }) as Buffer;

function unlessTaken(error: unknown): undefined {
  if (!hasCode(error, 'NAMESPACE_TAKEN')) throw error;
}

/** Buckets grow, so a few suit any number of keys. Several servers need more, to share the keys evenly. */
const compressedBuckets = (location: Location) => (location.isSpread ? 64 : 4);

/** The bucket counts that existing data may have. The first is the one for a new namespace. */
async function candidateCounts(
  location: Location,
  server: ServerFacts,
  options: OpenOptions,
  compress: boolean,
): Promise<[number, ...number[]]> {
  if (location.names.bySlot) return [SLOTS];
  if (options.buckets !== undefined) return [options.buckets];
  // The second count is for data that was written before `compress` was switched on.
  if (options.expectedKeys === undefined)
    return compress ? [compressedBuckets(location), sizeBuckets({})] : [sizeBuckets({})];
  await server.askLimits(location.db);
  const entries = options.maxListpackEntries ?? Math.min(server.limits?.entries ?? Infinity, DEFAULT_LISTPACK_ENTRIES);
  // redis-packhash sizes for 512 entries whatever the server allows, so its data may have the second count.
  return [sizeBuckets({ ...options, maxListpackEntries: entries }), sizeBuckets(options)];
}

/** Whether a namespace that has no manifest has had buckets with names of their own. */
async function hadOwnNames(home: Location): Promise<boolean> {
  const location = home.addressed('own');
  const [fence, buckets] = await Promise.all([
    home.exchange(home.names.fence).catch(unlessTaken),
    look(
      location,
      Array.from({ length: 4 }, (_, index) => index),
      0,
    ),
  ]);
  return buckets.length > 0 || (fence?.found !== undefined && toBuffer(fence.found).equals(OWN_NAMES_FENCE));
}

/** The manifest for a namespace that has none. It follows any data that is there, and throws if the names are taken. */
export async function proposeNew(home: Location, server: ServerFacts, options: OpenOptions): Promise<Manifest> {
  const { route, grow = true } = options;
  const wantsCompress = options.compress ?? options.prefersCompress ?? false;
  const wantsOwnNames = (wantsCompress || route !== undefined) && !route?.bySlot;
  const [hadOwn, policies] = await Promise.all([
    !route?.bySlot && hadOwnNames(home),
    wantsCompress || !grow ? [] : info(home.servers, 'memory', 'maxmemory_policy'),
  ]);
  const location = home.addressed(schemeOf({ ownNames: hadOwn, route }));
  const candidates = await candidateCounts(location, server, options, wantsCompress);
  const others = options.buckets === undefined ? [compressedBuckets(location)] : [];
  const found = await survey(location, candidates, options, others, true).catch((error: unknown) => {
    if (error instanceof NamesInUse && wantsOwnNames && !hadOwn) return undefined;
    throw error;
  });
  if (hadOwn && !grow)
    throw new PackError('LAYOUT_CONFLICT', `The namespace ${describe(location.name)} was made with grow: true`);

  const { hasData = false, compressed = false } = found ?? {};
  const buckets = found && (hasData || hadOwn) ? found.buckets : candidates[0];
  const compress = wantsCompress || compressed || (hadOwn && options.compress !== false);
  // A namespace that has data keeps its format, because processes of an older release may be using it.
  const isVolatile = policies.some((policy) => policy.startsWith('volatile-'));
  const separates =
    hadOwn ||
    found?.separates === true ||
    route?.types !== undefined ||
    (!hasData && (wantsCompress || route !== undefined || isVolatile));
  return {
    separates,
    ownNames: hadOwn || (wantsOwnNames && !hasData),
    buckets,
    grow,
    compactKeys:
      found?.compactKeys ?? options.compactKeys ?? (compress && (compressed || hadOwn || buckets === candidates[0])),
    compress,
    route: route && hasData ? { ...route, state: 'mixed' } : route,
    dictionaries: joinDictionaries(dictionariesOf(options), []),
    models: [],
  };
}

/** The manifest that a client knew, to be stored again. Throws if the names hold something else by now. */
export async function proposeAgain(home: Location, known: Manifest, start = known.route): Promise<Manifest> {
  const { buckets, grow, compactKeys, route } = known;
  const { hasData } = await survey(home.addressed(schemeOf(known)), [buckets], { grow, compactKeys });
  if (!route || !start) return known;
  // A route that has been moved back stays plain, whatever it started as.
  const stateIfEmpty = route.state === 'plain' ? 'plain' : start.state;
  return { ...known, route: { ...route, state: hasData ? 'mixed' : stateIfEmpty } };
}

/** A route is added only to an empty namespace, whose keys cannot be mistaken for the routed ones. */
export async function addRoute(location: Location, stored: Manifest, options: OpenOptions): Promise<Manifest> {
  const { route } = options;
  if (!route || stored.route) return stored;
  if (await holdsData(location.addressed(schemeOf(stored)), stored.buckets)) {
    throw new PackError(
      'LAYOUT_CONFLICT',
      `The namespace ${describe(location.name)} already has entries, so it cannot get a route. Give the route a new namespace`,
    );
  }
  const compress = options.compress ?? true;
  return {
    ...stored,
    separates: stored.separates || route.types !== undefined,
    grow: true,
    compress: stored.compress || compress,
    buckets: route.bySlot ? SLOTS : stored.buckets,
    route,
  };
}

/**
 * Starts from the manifest that was `found`, and gives what `decide` makes of it. With `create` that is
 * also stored, and if another client gets in first, this starts over from that client's manifest.
 */
export async function establish(
  location: Location,
  found: Reading,
  create: boolean,
  decide: (stored: Manifest | undefined) => Promise<Manifest> | Manifest,
): Promise<Reading & { manifest: Manifest }> {
  for (let reading = found; ;) {
    const stored = reading.text === undefined ? undefined : parseManifest(location.names.manifest, reading.text);
    let manifest: Manifest;
    try {
      manifest = await decide(stored);
    } catch (error) {
      // What the survey found may be the first writes of a process that created the namespace meanwhile.
      if (stored || !(error instanceof PackError) || (reading = await location.manifest()).text === undefined)
        throw error;
      continue;
    }
    const wanted = serializeManifest(manifest);
    if (!create || (stored && wanted === serializeManifest(stored))) return { ...reading, manifest };
    // If the application has a key of that name, an older release refuses the namespace too.
    const [fence, old] = [fenceOf(manifest), stored && fenceOf(stored)];
    if (fence && !old?.equals(fence)) await location.exchange(location.names.fence, old, fence).catch(unlessTaken);
    reading = await location.manifest(reading.text, wanted);
    if (reading.text === wanted) return { ...reading, manifest };
  }
}
