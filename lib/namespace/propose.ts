/** Decides the manifest of a namespace that has none. */
import { FORMAT } from '../format/constants';
import { describe, PackError } from '../errors';
import { type Manifest } from '../format/manifest';
import { type Scheme, schemeOf } from '../format/names';
import { DEFAULT_LISTPACK_ENTRIES } from '../format/sizing';
import { SLOTS } from '../format/slots';
import type { ServerFacts } from '../server/facts';
import { bucketsAmong, holdsData, scanNames } from '../storage/buckets';
import type { Location } from '../storage/location';
import { type ExistingData, findEntries, findOwnEntries } from './existing-data';
import { sizeBuckets } from './options';
import { dictionariesOf, joinDictionaries, type OpenOptions } from './reconcile';

/** Buckets grow, so a few suit any number of keys. Several servers need more, to share the keys evenly. */
export const fewBuckets = (isSpread: boolean) => (isSpread ? 64 : 4);

/** How a new namespace names its buckets, and whether it compresses. */
function defaultsFor(options: OpenOptions): { scheme: Scheme; compress: boolean } {
  const { route, grow = true, numberedNames = false } = options;
  const hasSize = (options.buckets ?? options.expectedKeys) !== undefined;
  const prefersCompress = options.prefersCompress ?? !(hasSize || numberedNames || options.dictionaries?.length);
  const compress = grow && (options.compress ?? prefersCompress);
  const ownNames = grow && !numberedNames && (compress || route !== undefined || !hasSize);
  return { scheme: schemeOf({ ownNames, route }), compress };
}

/** The bucket counts that the options give. The first is the one for a new namespace. Empty if they give no size. */
async function countsGiven(location: Location, server: ServerFacts, options: OpenOptions): Promise<number[]> {
  if (options.route?.bySlot) return [SLOTS];
  if (options.buckets !== undefined) return [options.buckets];
  if (options.expectedKeys === undefined) return [];
  await server.askLimits(location.db);
  const entries = options.maxListpackEntries ?? Math.min(server.limits?.entries ?? Infinity, DEFAULT_LISTPACK_ENTRIES);
  // redis-packhash sizes for 512 entries whatever the server allows, so its data may have the second count.
  return [sizeBuckets({ ...options, maxListpackEntries: entries }), sizeBuckets(options)];
}

/** Throws if the options contradict what the data shows. */
function checkAgainst(name: string, data: ExistingData, hasOwnNames: boolean, options: OpenOptions): void {
  const refuse = (option: 'compactKeys' | 'grow' | 'compress') => {
    throw new PackError(
      'LAYOUT_CONFLICT',
      `The data in ${describe(name)} was written with ${option}: ${!options[option]}, and the options say ` +
        `${option}: ${options[option]}. Leave the option out, or copy the data to a new namespace`,
    );
  };
  if (data.compactKeys !== undefined && options.compactKeys === !data.compactKeys) refuse('compactKeys');
  if (options.grow === false && (data.hasGrown || data.compactKeys || hasOwnNames)) refuse('grow');
  if (options.compress === false && data.isCompressed) refuse('compress');
}

const hasEntries = ({ name }: Location) =>
  new PackError(
    'LAYOUT_CONFLICT',
    `The namespace ${describe(name)} already has entries, so it cannot get a route. Give the route a new namespace`,
  );

/** The manifest of the data that is there or, with no data, the one that the options give. Throws if neither can be. */
export async function proposeNew(location: Location, server: ServerFacts, options: OpenOptions): Promise<Manifest> {
  const { route, grow = true } = options;
  const wanted = defaultsFor(options);
  const [given, scanned] = await Promise.all([countsGiven(location, server, options), scanNames(location)]);
  const few = fewBuckets(location.isSpread);
  const countsOf = (scheme: Scheme) => (given.length > 0 ? given : scheme === 'own' ? [few] : [sizeBuckets({}), few]);
  if (wanted.scheme !== 'by slot' && bucketsAmong(location.addressed('by slot'), scanned).length > 0) {
    throw new PackError(
      'LAYOUT_CONFLICT',
      `The data in ${describe(location.name)} belongs to a route, and has no manifest. Open it with packRoute`,
    );
  }

  let { scheme } = wanted;
  let data: ExistingData | undefined;
  for (const candidate of scheme === 'by slot' ? [scheme] : (['own', 'numbered'] as const)) {
    const expected = { counts: countsOf(candidate), areGiven: given.length > 0, needsNames: candidate === scheme };
    data = await findEntries(location.addressed(candidate), expected, scanned);
    if (!data) continue;
    if (candidate === 'numbered' && route?.match !== undefined) throw hasEntries(location);
    checkAgainst(location.name, data, candidate === 'own', options);
    scheme = candidate;
    break;
  }

  // Data under the numbered names was written without compression, unless it shows otherwise.
  const isPlainData = data !== undefined && scheme === 'numbered' && !data.isCompressed;
  const compress = isPlainData
    ? grow && (options.compress ?? options.prefersCompress ?? false)
    : wanted.compress || data?.isCompressed === true;
  return {
    format: FORMAT,
    ownNames: scheme === 'own',
    buckets: data?.buckets ?? (countsOf(scheme)[0] as number),
    grow,
    compactKeys: data?.compactKeys ?? options.compactKeys ?? (compress && !isPlainData),
    compress,
    route: route && data ? { ...route, state: 'mixed' } : route,
    dictionaries: joinDictionaries(dictionariesOf(options), []),
    models: [],
  };
}

/** The manifest that a client knew, to be stored again. Throws if the names hold something else by now. */
export async function proposeAgain(location: Location, known: Manifest, start = known.route): Promise<Manifest> {
  const { buckets, grow, compactKeys, route } = known;
  const data = await findOwnEntries(location.addressed(schemeOf(known)), buckets);
  if (data) checkAgainst(location.name, data, known.ownNames, { grow, compactKeys });
  if (!route || !start) return known;
  // A route that has been moved back stays plain, whatever it started as.
  const stateIfEmpty = route.state === 'plain' ? 'plain' : start.state;
  return { ...known, route: { ...route, state: data ? 'mixed' : stateIfEmpty } };
}

/** A route is added only to an empty namespace, whose keys cannot be mistaken for the routed ones. */
export async function addRoute(location: Location, stored: Manifest, options: OpenOptions): Promise<Manifest> {
  const { route } = options;
  if (!route || stored.route) return stored;
  if (await holdsData(location.addressed(schemeOf(stored)), stored.buckets)) throw hasEntries(location);
  const compress = stored.compress || (options.compress ?? true);
  // A pattern could not tell a bucket `<ns>:<n>` from the application's keys.
  const ownNames = stored.ownNames || (route.match !== undefined && !route.bySlot);
  return { ...stored, grow: true, compress, ownNames, buckets: route.bySlot ? SLOTS : stored.buckets, route };
}
