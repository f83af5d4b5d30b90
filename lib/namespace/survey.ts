import { describe, PackError } from '../errors';
import { decodeField } from '../format/codec';
import { compact, expand } from '../format/compact';
import { toKey } from '../format/data';
import { hashKey } from '../format/fnv1a';
import type { Manifest } from '../format/manifest';
import { MAX_BUCKETS } from '../format/sizing';
import { fanOut, ranges } from '../server/fan-out';
import { dictionariesOf, joinDictionaries, type PackOptions } from './options';
import type { Site } from './site';

/** Data written with 2,048 buckets looks right in the first 1,024, so the survey looks further. */
const pastTheLast = (buckets: number) => Math.min(Math.max(buckets, 64), 2048);

const CONVINCING_ODDS = 1e6;

const gcd = (a: number, b: number): number => (b === 0 ? a : gcd(b, a % b));

/** What stands at one of the namespace's names. */
interface Finding {
  readonly index: number;
  /** A Redis type, or 'grown' for one of our headers. */
  readonly kind: string;
  /**
   * A field in bucket i has a hash of i plus a multiple of the bucket count. So the count
   * divides this number, and is above `index`. NaN if a field can be in no such bucket.
   */
  readonly multiple: number;
  /** Whether its fields show compact keys to be on or off, if they show either. */
  readonly compactKeys: boolean | undefined;
  readonly fields: number;
}

function examine(index: number, kind: string, fields: Buffer[]): Finding {
  let multiple = kind === 'hash' || kind === 'grown' ? 0 : NaN;
  let compactKeys: boolean | undefined;
  try {
    for (const field of fields) {
      const key = toKey(decodeField(field));
      multiple = hashKey(key) < index || Number.isNaN(multiple) ? NaN : gcd(multiple, hashKey(key) - index);
      if (typeof key === 'string' && compact(key)) compactKeys = expand(field) !== undefined;
    }
  } catch {
    // A field that no version writes.
    multiple = NaN;
  }
  return { index, kind, multiple, compactKeys, fields: fields.length };
}

async function look(site: Site, [from, to]: [number, number]): Promise<Finding[]> {
  const args = [site.link.isCluster ? 'c' : '', '0', '0'];
  const rows = (await site.run('survey', { keys: site.buckets(from, to), args })) as [
    number | string,
    Buffer,
    Buffer[],
  ][];
  return rows.map(([offset, kind, fields]) => examine(from + Number(offset), kind.toString(), fields));
}

/** Whether any of the namespace's buckets exists. */
export async function holdsData(site: Site, buckets: number): Promise<boolean> {
  let found = 0;
  await fanOut(ranges(buckets, site.span), site.concurrency, async (range) => {
    if (found === 0 && (await look(site, range)).length > 0) found++;
  });
  return found > 0;
}

const couldBeBucket = ({ index, multiple }: Finding) => multiple === 0 || multiple > index;

/** Beyond the last bucket the names are not ours, and only a bucket of a larger layout matters. */
const fits = (finding: Finding, buckets: number) =>
  finding.index < buckets ? finding.multiple % buckets === 0 : !couldBeBucket(finding);

/** What the findings so far add up to, in constant space. */
class Tally {
  /** For each bucket count that is ruled out, the first name that rules it out. */
  readonly misfits = new Map<number, Finding>();
  /** The first hash in range, and whether the application numbers other keys in this way too. */
  firstHash: Finding | undefined;
  strangers = false;
  fields = 0;
  multiple = 0;
  grown = false;
  compactKeys: boolean | undefined;

  constructor(private readonly candidates: readonly number[]) {}

  add(finding: Finding): void {
    for (const buckets of this.candidates) {
      const first = this.misfits.get(buckets)?.index ?? Infinity;
      if (finding.index < first && !fits(finding, buckets)) this.misfits.set(buckets, finding);
    }
    this.strangers ||= !couldBeBucket(finding);
    if (!couldBeBucket(finding)) return;
    if (finding.kind === 'hash') this.firstHash ??= finding;
    this.fields += finding.fields;
    this.multiple = gcd(this.multiple, finding.multiple);
    this.grown ||= finding.kind === 'grown';
    this.compactKeys ??= finding.compactKeys;
  }
}

function refusal(site: Site, buckets: number, misfit: Finding, tally: Tally): PackError {
  const key = site.names.bucket(misfit.index);
  const likely = tally.multiple > misfit.index && tally.multiple <= MAX_BUCKETS ? tally.multiple : undefined;
  if (couldBeBucket(misfit) && (likely !== undefined || misfit.kind === 'grown')) {
    return new PackError(
      'LAYOUT_CONFLICT',
      `The key ${key} is a bucket of another layout than the ${buckets} buckets asked for. Open the data with ` +
        `packDefine(${describe(site.name)}, { buckets: ${likely ?? '<the count it was written with>'} }), or choose another namespace`,
    );
  }
  return taken(site, buckets, misfit);
}

function taken(site: Site, buckets: number, misfit: Finding): PackError {
  const key = site.names.bucket(misfit.index);
  const what =
    misfit.kind === 'hash' ? `a hash that is no bucket of a layout with ${buckets} buckets` : `a ${misfit.kind}`;
  return new PackError(
    'NAMESPACE_TAKEN',
    `The namespace ${describe(site.name)} needs the key ${key}, which holds ${what}. ` +
      `Choose another namespace, such as ${describe(`${site.name}:packed`)}` +
      (misfit.kind === 'hash' ? ', or give packDefine the buckets option that this data was written with' : ''),
  );
}

/**
 * The manifest for a namespace that has none: the first of the candidate bucket counts that
 * the data at its names agrees with. Throws if those names hold anything else. Writes nothing.
 */
export async function survey(
  site: Site,
  candidates: readonly [number, ...number[]],
  options: PackOptions,
): Promise<Manifest> {
  const tally = new Tally(candidates);
  const most = Math.max(...candidates);
  await fanOut(ranges(most + pastTheLast(most), site.span), site.concurrency, async (range) => {
    for (const finding of await look(site, range)) tally.add(finding);
  });

  const buckets = candidates.find((count) => !tally.misfits.has(count)) ?? candidates[0];
  const misfit = tally.misfits.get(buckets);
  if (misfit) throw refusal(site, buckets, misfit, tally);
  // Among few buckets, any hash may fit by chance. Its neighbours then show whose it is.
  if (tally.firstHash && tally.strangers && buckets ** tally.fields < CONVINCING_ODDS) {
    throw taken(site, buckets, tally.firstHash);
  }

  const compactKeys = tally.compactKeys ?? options.compactKeys ?? false;
  const grow = options.grow ?? true;
  const conflict = (stored: string, asked: string) =>
    new PackError(
      'LAYOUT_CONFLICT',
      `The data in ${describe(site.name)} was written with ${stored}, and the options say ${asked}. ` +
        'Leave the option out, or copy the data to a new namespace',
    );
  if (compactKeys !== (options.compactKeys ?? compactKeys)) {
    throw conflict(`compactKeys: ${compactKeys}`, `compactKeys: ${!compactKeys}`);
  }
  if (!grow && (tally.grown || compactKeys)) throw conflict('grow: true', 'grow: false');
  return { buckets, grow, compactKeys, dictionaries: joinDictionaries(dictionariesOf(options), []) };
}
