import { walk } from '../commands/walk';
import type { Layout, PackLayout } from '../namespace/layout';
import type { Session } from '../namespace/session';
import { holdsData } from '../namespace/survey';
import { Keyspace } from './keyspace';

export interface PackWarning {
  code: 'NO_NAMESPACE' | 'PROMOTED' | 'MOSTLY_OVERFLOW' | 'EXPIRED' | 'SPARSE' | 'EVICTION_POLICY';
  message: string;
  remedy: string;
}

export interface PackStats extends PackLayout {
  /** Live entries. */
  entries: number;
  /** Entries that have expired and still take memory. */
  expiredEntries: number;
  grownBuckets: number;
  leaves: number;
  overflowEntries: number;
  /** Buckets and leaves that are hash tables. Null where OBJECT is denied. */
  promoted: number | null;
  /** The sum of MEMORY USAGE over buckets, leaves and overflows. Null where MEMORY is denied. */
  bytes: number | null;
  /** How many plain buckets and leaves hold from `from` to `to` entries. */
  fill: { from: number; to: number; hashes: number }[];
  warnings: PackWarning[];
}

type Row = [kind: Buffer, ...numbers: (number | string)[]];

/** A denied figure comes as -1, and leaves the sum unknown. */
const add = (sum: number | null, part: number) => (sum === null || part < 0 ? null : sum + part);

export async function measure(layout: Layout): Promise<PackStats> {
  const stats: PackStats = {
    ...layout.describe(),
    entries: 0,
    expiredEntries: 0,
    grownBuckets: 0,
    leaves: 0,
    overflowEntries: 0,
    promoted: 0,
    bytes: 0,
    fill: [],
    warnings: [],
  };
  const byPowerOfTwo: number[] = [];
  await walk(layout, 'stats', (rows) => {
    for (const [name, ...numbers] of rows as Row[]) {
      const [live = 0, held = 0, promoted = 0, bytes = 0] = numbers.map(Number);
      const kind = name.toString();
      stats.entries += live;
      stats.expiredEntries += held - live;
      stats.bytes = add(stats.bytes, bytes);
      if (kind === 'header') stats.grownBuckets++;
      else if (kind === 'overflow') stats.overflowEntries += live;
      else {
        if (kind === 'leaf') stats.leaves++;
        stats.promoted = add(stats.promoted, promoted);
        const power = Math.floor(Math.log2(held));
        byPowerOfTwo[power] = (byPowerOfTwo[power] ?? 0) + 1;
      }
    }
  });
  stats.fill = byPowerOfTwo.flatMap((hashes, power) => ({ from: 2 ** power, to: 2 ** (power + 1) - 1, hashes }));
  return stats;
}

function* warningsFor(stats: PackStats, policies: string[]): Generator<PackWarning> {
  const { entries, promoted, overflowEntries, expiredEntries, buckets } = stats;
  if (promoted) {
    yield {
      code: 'PROMOTED',
      message: `${promoted} buckets or leaves are hash tables, which take more memory than listpacks`,
      remedy: 'Run packhash repair, or call packRepair',
    };
  }
  if (overflowEntries > entries / 2) {
    yield {
      code: 'MOSTLY_OVERFLOW',
      message: `${overflowEntries} of ${entries} entries are too long for a listpack, and save little`,
      remedy: 'Copy them to a namespace with a dictionary or compactKeys, or after raising hash-max-listpack-value',
    };
  }
  if (expiredEntries > entries / 2) {
    yield {
      code: 'EXPIRED',
      message: `${expiredEntries} expired entries still take memory`,
      remedy: 'Run packhash sweep, or call packSweep',
    };
  }
  if (buckets > 1024 && entries > 0 && entries < 2 * buckets) {
    yield {
      code: 'SPARSE',
      message: `${entries} entries in ${buckets} buckets share too little overhead to save memory`,
      remedy: 'If no more are coming, copy them to a namespace with a smaller expectedKeys',
    };
  }
  const risky = policies.find((policy) => policy.startsWith('allkeys-') && policy !== 'allkeys-lfu');
  if (risky) {
    yield {
      code: 'EVICTION_POLICY',
      message: `Under maxmemory-policy ${risky}, Redis evicts whole buckets, the entries in use with the rest`,
      remedy: 'Use noeviction for data that must stay; for a cache, allkeys-lfu and a small loadFactor',
    };
  }
}

/** A warning if there is neither a manifest nor data. */
export async function absence({ site, manifest }: Layout): Promise<PackWarning | undefined> {
  if ((await site.manifest()) !== undefined || (await holdsData(site, manifest.buckets))) return undefined;
  return {
    code: 'NO_NAMESPACE',
    message: 'There is no namespace of this name',
    remedy: 'Check the name, the database and the key prefix',
  };
}

export async function stats(session: Session, name: unknown): Promise<PackStats> {
  const keyspace = new Keyspace(session.link);
  const layout = await session.open(session.namespace(name), false);
  const measured = await measure(layout);
  const absent = await absence(layout);
  const policies = await keyspace.info('memory', 'maxmemory_policy');
  return { ...measured, warnings: absent ? [absent] : [...warningsFor(measured, policies)] };
}
