/** Decides a namespace's manifest and stores it, while other clients may be doing the same. */
import { describe, PackError } from '../errors';
import { FORMAT_2_HEADER, type Manifest, parseManifest, serializeManifest } from '../format/manifest';
import { DEFAULT_LISTPACK_ENTRIES } from '../format/sizing';
import { SLOTS } from '../format/slots';
import type { ServerFacts } from '../server/facts';
import { holdsData } from './findings';
import { sizeBuckets } from './options';
import { dictionariesOf, joinDictionaries, type OpenOptions } from './reconcile';
import type { Reading, Site } from './site';
import { survey } from './survey';

/** Buckets grow, so a few suit any number of keys. Several servers need more, to share the keys evenly. */
const compressedBuckets = (site: Site) => (site.isSpread ? 64 : 4);

/** The bucket counts that existing data may have. The first is the one for a new namespace. */
async function candidateCounts(
  site: Site,
  server: ServerFacts,
  options: OpenOptions,
  compress: boolean,
): Promise<[number, ...number[]]> {
  if (site.names.bySlot) return [SLOTS];
  if (options.buckets !== undefined) return [options.buckets];
  // The second count is for data that was written before `compress` was switched on.
  if (options.expectedKeys === undefined)
    return compress ? [compressedBuckets(site), sizeBuckets({})] : [sizeBuckets({})];
  await server.askLimits(site.db);
  const entries = options.maxListpackEntries ?? Math.min(server.limits?.entries ?? Infinity, DEFAULT_LISTPACK_ENTRIES);
  // redis-packhash sizes for 512 entries whatever the server allows, so its data may have the second count.
  return [sizeBuckets({ ...options, maxListpackEntries: entries }), sizeBuckets(options)];
}

/** The manifest for a namespace that has none. Throws if its names are taken. */
export async function proposeNew(home: Site, server: ServerFacts, options: OpenOptions): Promise<Manifest> {
  const site = home.addressed(options.route?.bySlot);
  const wantsCompress = options.compress ?? options.prefersCompress ?? false;
  const candidates = await candidateCounts(site, server, options, wantsCompress);
  const found = await survey(site, candidates, options, options.buckets === undefined ? [compressedBuckets(site)] : []);
  const compress = wantsCompress || found.compressed;
  return {
    buckets: found.buckets,
    grow: options.grow ?? true,
    compactKeys: found.compactKeys ?? (compress && (found.compressed || found.buckets === candidates[0])),
    compress,
    route: options.route && found.hasData ? { ...options.route, state: 'mixed' } : options.route,
    dictionaries: joinDictionaries(dictionariesOf(options), []),
    models: [],
  };
}

/** The manifest that a client knew, to be stored again. Throws if the names hold something else by now. */
export async function proposeAgain(home: Site, known: Manifest, start = known.route): Promise<Manifest> {
  const { buckets, grow, compactKeys, route } = known;
  const { hasData } = await survey(home.addressed(route?.bySlot), [buckets], { grow, compactKeys });
  if (!route || !start) return known;
  // A route that has been moved back stays plain, whatever it started as.
  const stateIfEmpty = route.state === 'plain' ? 'plain' : start.state;
  return { ...known, route: { ...route, state: hasData ? 'mixed' : stateIfEmpty } };
}

/** A route is added only to an empty namespace, whose keys cannot be mistaken for the routed ones. */
export async function addRoute(site: Site, stored: Manifest, options: OpenOptions): Promise<Manifest> {
  const { route } = options;
  if (!route || stored.route) return stored;
  if (await holdsData(site, stored.buckets)) {
    throw new PackError(
      'LAYOUT_CONFLICT',
      `The namespace ${describe(site.name)} already has entries, so it cannot get a route. Give the route a new namespace`,
    );
  }
  const compress = options.compress ?? true;
  return {
    ...stored,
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
  site: Site,
  found: Reading,
  create: boolean,
  decide: (stored: Manifest | undefined) => Promise<Manifest> | Manifest,
): Promise<Reading & { manifest: Manifest }> {
  for (let reading = found; ;) {
    const stored = reading.text === undefined ? undefined : parseManifest(site.names.manifest, reading.text);
    let manifest: Manifest;
    try {
      manifest = await decide(stored);
    } catch (error) {
      // What the survey found may be the first writes of a process that created the namespace meanwhile.
      if (stored || !(error instanceof PackError) || (reading = await site.manifest()).text === undefined) throw error;
      continue;
    }
    const wanted = serializeManifest(manifest);
    if (!create || (stored && wanted === serializeManifest(stored))) return { ...reading, manifest };
    if (manifest.route?.bySlot && !stored?.route) await site.exchange(site.names.bucket(0), undefined, FORMAT_2_HEADER);
    reading = await site.manifest(reading.text, wanted);
    if (reading.text === wanted) return { ...reading, manifest };
  }
}
