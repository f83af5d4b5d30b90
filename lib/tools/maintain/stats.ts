import { holdsData } from '../../storage/buckets';
import type { Layout, PackLayout } from '../../namespace/layout';
import { orphans } from '../../storage/orphans';
import type { Session } from '../../namespace/session';
import { ALL_FIELDS, Strays } from '../../namespace/strays';
import { walk } from '../../storage/walk';
import { info } from '../../server/info';
import { openAfresh } from '../access';
import { lostModels } from '../lost-models';
import { type Compression, compressionOf } from './compress';
import { type PackWarning, warningsFor } from './warnings';

/** A namespace's layout, entries and memory, as `packStats` measures them. */
export interface PackStats extends PackLayout {
  /** Live entries. A hash that is unpacked for a write still counts. */
  entries: number;
  /** Entries that have expired and still take memory. */
  expiredEntries: number;
  /** Buckets that keep their entries in leaves. */
  grownBuckets: number;
  /** Grown buckets that hold nothing but their header. */
  emptyBuckets: number;
  /** The hashes that hold the grown buckets' entries. */
  leaves: number;
  /** Leaves and overflows that no header leads to. They count in no other figure. Null where SCAN is denied. */
  orphans: number | null;
  /** Live entries that are stored outside a listpack, usually because they are too long. */
  overflowEntries: number;
  /** Buckets and leaves that are hash tables. Null where OBJECT is denied. */
  promoted: number | null;
  /** The sum of MEMORY USAGE over buckets, leaves and overflows, and the bytes of the models. Null where MEMORY is denied. */
  bytes: number | null;
  /** How many leaves, and buckets that have not grown, hold from `from` to `to` entries. */
  fill: { from: number; to: number; hashes: number }[];
  /** Only with `compress`. */
  compression?: Compression;
  /** What needs attention, each with its remedy. */
  warnings: PackWarning[];
}

type Row = [kind: Buffer, ...numbers: (number | string)[]];

/** A denied figure comes as -1, and leaves the sum unknown. */
const add = (sum: number | null, part: number) => (sum === null || part < 0 ? null : sum + part);

export async function measure(layout: Layout, strays?: ReadonlySet<number>, onMixed?: () => void): Promise<PackStats> {
  const stats: PackStats = {
    ...layout.describe(),
    entries: 0,
    expiredEntries: 0,
    grownBuckets: 0,
    emptyBuckets: 0,
    leaves: 0,
    orphans: null,
    overflowEntries: 0,
    promoted: 0,
    bytes: 0,
    fill: [],
    warnings: [],
  };
  const byPowerOfTwo: number[] = [];
  await walk(
    layout,
    'stats',
    (rows) => {
      for (const [name, ...numbers] of rows as Row[]) {
        const [live = 0, held = 0, promoted = 0, bytes = 0] = numbers.map(Number);
        const kind = name.toString();
        stats.entries += live;
        stats.expiredEntries += held - live;
        stats.bytes = add(stats.bytes, bytes);
        if (kind === 'empty header') stats.emptyBuckets++;
        if (kind === 'mixed header') onMixed?.();
        if (kind.endsWith('header')) stats.grownBuckets++;
        else if (kind === 'overflow') stats.overflowEntries += live;
        else {
          if (kind === 'leaf') stats.leaves++;
          stats.promoted = add(stats.promoted, promoted);
          const power = Math.floor(Math.log2(held));
          byPowerOfTwo[power] = (byPowerOfTwo[power] ?? 0) + 1;
        }
      }
    },
    strays,
  );
  stats.bytes = add(stats.bytes, layout.modelBytes);
  stats.fill = byPowerOfTwo.flatMap((hashes, power) => ({ from: 2 ** power, to: 2 ** (power + 1) - 1, hashes }));
  return stats;
}

/** A warning if there is neither a manifest nor data. */
export async function absence({ location, manifest }: Layout): Promise<PackWarning | undefined> {
  if ((await location.manifest()).text !== undefined || (await holdsData(location, manifest.buckets))) return undefined;
  return {
    code: 'NO_NAMESPACE',
    message: 'There is no namespace of this name',
    remedy: 'Check the name, the database and the key prefix',
  };
}

export async function stats(session: Session, name: unknown): Promise<PackStats> {
  const namespace = session.namespace(name);
  const layout = await openAfresh(session, namespace);
  const strays = await new Strays(layout).find(ALL_FIELDS);
  let mixedBuckets = 0;
  const lost = await lostModels(namespace, layout, strays.all);
  const measured = await measure(layout, strays.foreign, () => mixedBuckets++);
  measured.entries -= strays.fieldsAmong;
  measured.orphans = await orphans(layout, 'count');
  const absent = await absence(layout);
  if (absent && !measured.orphans) return { ...measured, warnings: [absent] };

  if (layout.manifest.compress) measured.compression = await compressionOf(layout);
  const limits = await session.server.limitsWithoutWriting(layout.db, layout.location.names);
  const policies = await info(session.connection.askMasters(layout.db), 'memory', 'maxmemory_policy');
  const assumesLimits = limits?.source === 'assumed' && !namespace.givesLimits;
  const coded = measured.compression ?? (measured.dictionaries.length > 0 ? await compressionOf(layout) : undefined);
  const { types = [], packs = [] } = layout.manifest.route ?? {};
  const facts = {
    hasNewTypes: types.length > packs.length,
    coded,
    lost,
    policies,
    strays: strays.names,
    assumesLimits,
    mixedBuckets,
  };
  return { ...measured, warnings: [...warningsFor(measured, facts)] };
}
