import { holdsData } from '../../storage/buckets';
import type { Layout } from '../../namespace/layout';
import { storedOverlaps } from '../../routes/stored-overlap';
import { outside, visibleNamespaces } from '../../storage/namespaces';
import { orphans } from '../../storage/orphans';
import type { Session } from '../../namespace/session';
import { ALL_FIELDS, Strays } from '../../namespace/strays';
import { walk } from '../../storage/walk';
import { info } from '../../server/info';
import { openAfresh } from '../access';
import { lostModels } from '../lost-models';
import { ordinaryKeys } from '../ordinary-keys';
import { compressionOf } from './compress';
import type { PackStats, PackWarning } from './stats-types';
import { warningsFor } from './warnings';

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
        const [live = 0, held = 0, promoted = 0, bytes = 0, placeholders = 0] = numbers.map(Number);
        const kind = name.toString();
        stats.entries += live - placeholders;
        stats.expiredEntries += held - live;
        stats.bytes = add(stats.bytes, bytes);
        if (kind === 'empty header') stats.emptyBuckets++;
        if (kind === 'mixed header') onMixed?.();
        if (kind.endsWith('header')) stats.grownBuckets++;
        else if (kind === 'overflow') stats.overflowEntries += live - placeholders;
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

  const { route } = layout.manifest;
  if (route) {
    const namespaces = await visibleNamespaces(layout.location);
    measured.ordinary = await ordinaryKeys(layout, outside(namespaces, session.connection.prefix));
    measured.warnings.push(...storedOverlaps(layout.location, route, namespaces));
  }
  if (layout.manifest.compress) measured.compression = await compressionOf(layout);
  const limits = await session.server.limitsWithoutWriting(layout.db, layout.location.names);
  const policies = await info(session.connection.askMasters(layout.db), 'memory', 'maxmemory_policy');
  const assumesLimits = limits?.source === 'assumed' && !namespace.givesLimits;
  const coded = measured.compression ?? (measured.dictionaries.length > 0 ? await compressionOf(layout) : undefined);
  const { types = [], packs = [] } = route ?? {};
  const facts = {
    hasNewTypes: types.length > packs.length,
    coded,
    lost,
    policies,
    strays: strays.names,
    assumesLimits,
    mixedBuckets,
  };
  return { ...measured, warnings: [...measured.warnings, ...warningsFor(measured, facts)] };
}
