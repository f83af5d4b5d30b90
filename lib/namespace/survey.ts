/** Works out the layout of a namespace that has no manifest, from the data at its names. */
import { describe, PackError } from '../errors';
import { MAX_BUCKETS } from '../format/sizing';
import { type Finding, gcd, look, namesInUse, scanNames, showsCompactKeys } from '../storage/buckets';
import type { PackOptions } from './options';
import type { Location } from '../storage/location';
import { type Place, stride, WALK_BUDGET } from '../storage/walk';

/** Data written with 2,048 buckets looks right in the first 1,024, so the survey looks further. */
const pastTheLast = (buckets: number) => Math.min(Math.max(buckets, 64), 2048);

/** Fields count as entries if the odds that they fit their buckets by chance are below one in this many. */
const CONVINCING_ODDS = 1e6;

/** The survey examines this many names beyond that range, and reads this many keys to learn if they are compact. */
const MOST_FAR_NAMES = 64;
const MOST_KEYS_READ = 200_000;

const couldBeBucket = ({ index, multiple }: Finding) => multiple === 0 || multiple > index;

/** Beyond the last bucket the names are not ours, and only a bucket of a larger layout matters. */
const fits = (finding: Finding, buckets: number) =>
  finding.index < buckets ? finding.multiple % buckets === 0 : !couldBeBucket(finding);

/** Says that a namespace's names hold the application's keys, and no entries. */
export class NamesInUse extends PackError {}

/** What the findings so far add up to, in constant space. */
class Tally {
  /** For each bucket count that is ruled out, the first name that rules it out. */
  readonly misfits = new Map<number, Finding>();
  /** The first hash that could be a bucket. */
  firstHash: Finding | undefined;
  /** How many names could be buckets, and how many of their fields were read. */
  names = 0;
  fields = 0;
  multiple = 0;
  grown = false;
  compressed = false;
  separates = false;
  /** The first name that holds what cannot be a bucket. */
  stranger: Finding | undefined;
  /** The highest name that could be a bucket, or -1. */
  last = -1;
  compactKeys: boolean | undefined;

  constructor(private readonly candidates: readonly number[]) {}

  add(finding: Finding): void {
    for (const buckets of this.candidates) {
      const first = this.misfits.get(buckets)?.index ?? Infinity;
      if (finding.index < first && !fits(finding, buckets)) this.misfits.set(buckets, finding);
    }
    if (!couldBeBucket(finding)) return void (this.stranger ??= finding);
    if (finding.kind === 'hash') this.firstHash ??= finding;
    this.names++;
    this.fields += finding.fields.length;
    this.multiple = gcd(this.multiple, finding.multiple);
    this.grown ||= finding.kind !== 'hash';
    this.compressed ||= finding.kind.includes('coded');
    this.separates ||= finding.kind.endsWith('3');
    this.last = Math.max(this.last, finding.index);
    this.compactKeys ??= finding.compactKeys;
  }
}

/** Beside the application's keys, some names may hold entries. The fields of a few hashes can look so by chance. */
const classFor = ({ grown, multiple, fields }: Tally) =>
  grown || (fields > 1 && multiple ** (fields - 1) >= CONVINCING_ODDS) ? PackError : NamesInUse;

/** The bucket count that the data points to, if it has enough keys for that. */
const likelyCount = ({ multiple }: Tally, { index }: Finding) =>
  multiple > index && multiple <= MAX_BUCKETS ? multiple : undefined;

function otherLayout(location: Location, buckets: number, misfit: Finding, tally: Tally): PackError {
  const count = likelyCount(tally, misfit) ?? '<the count it was written with>';
  return new (classFor(tally))(
    'LAYOUT_CONFLICT',
    `The key ${location.names.bucket(misfit.index)} is a bucket of another layout than the ${buckets} buckets asked for. ` +
      `Open the data with packDefine(${describe(location.name)}, { buckets: ${count} }), or choose another namespace`,
  );
}

function refusal(location: Location, buckets: number, misfit: Finding, tally: Tally): PackError {
  const isOurs = couldBeBucket(misfit) && (likelyCount(tally, misfit) !== undefined || misfit.kind !== 'hash');
  return isOurs ? otherLayout(location, buckets, misfit, tally) : taken(location, buckets, misfit, tally);
}

function taken(location: Location, buckets: number, misfit: Finding, tally: Tally): PackError {
  const key = location.names.bucket(misfit.index);
  const what =
    misfit.kind === 'hash' ? `a hash that is no bucket of a layout with ${buckets} buckets` : `a ${misfit.kind}`;
  return new (classFor(tally))(
    'NAMESPACE_TAKEN',
    `The namespace ${describe(location.name)} needs the key ${key}, which holds ${what}. ` +
      `Choose another namespace, such as ${describe(`${location.name}:packed`)}` +
      (misfit.kind === 'hash' ? ', or give packDefine the buckets option that this data was written with' : ''),
  );
}

function beside(location: Location, { index }: Finding): PackError {
  return new NamesInUse(
    'NAMESPACE_TAKEN',
    `The key ${location.names.bucket(index)} is named like a bucket of the namespace ${describe(location.name)}, so a command ` +
      `that is meant for another such key could delete a bucket. Choose another namespace, such as ${describe(`${location.name}:packed`)}`,
  );
}

/** Adopting it could destroy an application's record, and passing over it could hide entries, so the user has to say. */
function eitherKind(location: Location, buckets: number, { index }: Finding): PackError {
  return new PackError(
    'NAMESPACE_TAKEN',
    `The hash ${location.names.bucket(index)} may be the application's, or a bucket whose manifest is lost. ` +
      `Choose another namespace, such as ${describe(`${location.name}:packed`)}, or adopt it by adding buckets: ${buckets} to the options`,
  );
}

/** A much larger layout with few keys may use only names beyond the surveyed range. `far` are those that SCAN found. */
async function refuseLargerLayout(location: Location, buckets: number, far: number[]): Promise<Tally> {
  const tally = new Tally([buckets]);
  for (const finding of await look(location, far.slice(0, MOST_FAR_NAMES))) tally.add(finding);
  const misfit = tally.misfits.get(buckets);
  if (!misfit || (tally.stranger && !tally.grown)) return tally;
  for (let parts = 1; tally.multiple / parts > tally.last; parts++) {
    if (tally.multiple % parts === 0 && tally.multiple / parts <= MAX_BUCKETS)
      throw otherLayout(location, buckets, misfit, tally);
  }
  return tally;
}

/** Only keys that have a compact form show whether it is in use, and a sample may have none. */
async function readCompactKeys(location: Location, buckets: number): Promise<boolean | undefined> {
  const layout = { location, settings: location.readingSettings, manifest: { buckets } };
  let place: Place = { bucket: 0, position: 0 };
  for (let read = 0; place.bucket < buckets && read < MOST_KEYS_READ;) {
    const { next, found } = await stride(layout, 'scan', place, buckets, WALK_BUDGET, 'keys');
    const shown = (found as Buffer[]).map(showsCompactKeys).find((shows) => shows !== undefined);
    if (shown !== undefined) return shown;
    place = next;
    read += found.length + (location.isSpread ? 32 : location.span / 16);
  }
  return undefined;
}

/** What the data at a namespace's names says of its layout. */
interface Surveyed {
  readonly buckets: number;
  readonly hasData: boolean;
  /** Whether it holds values of format 2. */
  readonly compressed: boolean;
  /** Whether it has headers of format 3. */
  readonly separates: boolean;
  /** Undefined if no key shows it, and the options do not say. */
  readonly compactKeys: boolean | undefined;
}

/**
 * Takes the first of the candidate bucket counts that the data agrees with. Throws if the names hold
 * anything else, or if the data contradicts the options. `ofFormat2` are further counts for compressed data.
 * `isNew`: also refuses names that lie among the application's keys, if they hold no entries yet.
 */
export async function survey(
  location: Location,
  candidates: readonly [number, ...number[]],
  options: PackOptions,
  ofFormat2: readonly number[] = [],
  isNew = false,
): Promise<Surveyed> {
  const tally = new Tally([...candidates, ...ofFormat2]);
  const most = Math.max(...candidates);
  const end = location.names.bySlot ? most : most + pastTheLast(most);
  const scanned = await scanNames(location);
  for await (const indexes of namesInUse(location, end, scanned)) {
    for (const finding of await look(location, indexes)) tally.add(finding);
  }

  const counts =
    tally.compressed || (location.names.scheme === 'own' && options.compress === undefined)
      ? [...ofFormat2, ...candidates]
      : candidates;
  const buckets = counts.find((count) => !tally.misfits.has(count)) ?? candidates[0];
  const misfit = tally.misfits.get(buckets);
  if (misfit) throw refusal(location, buckets, misfit, tally);
  const far = await refuseLargerLayout(
    location,
    buckets,
    scanned.indexes.filter((index) => index >= end),
  );

  const hasData = tally.last >= 0;
  const neighbour = tally.stranger ?? far.stranger;
  const isGuess = isNew && location.names.scheme !== 'own' && (options.buckets ?? options.expectedKeys) === undefined;
  // With few buckets, an application's hash may fit by chance. If other names hold foreign data, assume that it does.
  if (tally.firstHash && buckets ** tally.fields < CONVINCING_ODDS) {
    if (tally.stranger) throw taken(location, buckets, tally.firstHash, tally);
    // Records have several fields, and two with the same fields cannot both fit.
    if (isGuess && tally.names === 1 && tally.fields > 1) throw eitherKind(location, buckets, tally.firstHash);
  }
  if (neighbour && !hasData && isNew) throw beside(location, neighbour);
  const shown = tally.compactKeys ?? (hasData ? await readCompactKeys(location, tally.last + 1) : undefined);
  const compactKeys = shown ?? options.compactKeys;
  const conflict = (stored: string, asked: string) =>
    new PackError(
      'LAYOUT_CONFLICT',
      `The data in ${describe(location.name)} was written with ${stored}, and the options say ${asked}. ` +
        'Leave the option out, or copy the data to a new namespace',
    );
  if (compactKeys !== (options.compactKeys ?? compactKeys)) {
    throw conflict(`compactKeys: ${compactKeys}`, `compactKeys: ${!compactKeys}`);
  }
  if (options.grow === false && (tally.grown || compactKeys)) throw conflict('grow: true', 'grow: false');
  if (options.compress === false && tally.compressed) throw conflict('compress: true', 'compress: false');
  return { buckets, hasData, compressed: tally.compressed, separates: tally.separates, compactKeys };
}
