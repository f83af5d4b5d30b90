import { checkOptions, type Rule } from '../../namespace/options';
import { ALL_FIELDS, Strays } from '../../namespace/strays';
import { outside, visibleNamespaces } from '../../storage/namespaces';
import { orphans } from '../../storage/orphans';
import { walk } from '../../storage/walk';
import type { Session } from '../../namespace/session';
import { holdsData } from '../../storage/buckets';
import { type LostModel, lostModels } from '../lost-models';
import { type Conflict, ordinaryKeys } from '../ordinary-keys';
import { type Keep, KEEP_CHOICES, resolveConflicts } from './resolve';

/** The options of `packRepair`. */
export interface RepairOptions {
  /**
   * What to keep where a client without the route has created an ordinary key beside a packed one. `both` merges two
   * hashes, and a field that is in both keeps its ordinary value. Without this option, such keys are only named.
   */
  keep?: Keep;
}

const KEEP: Rule = ["'packed', 'ordinary' or 'both'", (value) => KEEP_CHOICES.some((choice) => choice === value)];

/** What `packRepair` did, and what it had to leave. */
export interface RepairResult {
  /** Buckets and leaves that are listpacks again. */
  repaired: number;
  /** Buckets that do not fit a listpack, in a namespace with `grow: false`. */
  needGrow: number;
  /** Leaves and overflows that no header led to, now deleted. */
  orphans: number;
  /** Only if there are any: names of the namespace that hold other data, and that it has left alone. */
  strays?: string[];
  /** Only if there are any: the models that are gone although entries need them. Those entries are left alone. */
  lostModels?: LostModel[];
  /** Only if there are any: how many conflicts between an ordinary and a packed key the option `keep` has ended. */
  resolved?: number;
  /** Only if there are any: the keys that are still both ordinary and packed. */
  conflicts?: string[];
}

export async function repair(session: Session, name: unknown, [given]: unknown[]): Promise<RepairResult> {
  const { keep } = checkOptions<RepairOptions>(given, { keep: KEEP });
  const namespace = session.namespace(name);
  const found = await session.open(namespace, false);
  const strays = await new Strays(found).find(ALL_FIELDS);
  // A repair fails if the server refuses SCAN.
  const removed = await orphans(found, 'delete', session.connection.masters(found.db));
  const result: RepairResult = { repaired: 0, needGrow: 0, orphans: removed ?? 0 };
  if (strays.all.size > 0) result.strays = strays.names;
  // Opening it for writing would create a namespace that is not there.
  if (!(await holdsData(found.location, found.manifest.buckets))) return result;
  // The limits may have been lowered a moment ago, or `grow` switched on.
  await Promise.all([session.server.recheckLimits(found.db), namespace.refreshed()]);
  const layout = await session.open(namespace, true);
  const lost = await lostModels(namespace, layout, strays.all);
  if (lost.length > 0) result.lostModels = lost;
  await walk(
    layout,
    'repair',
    ([repaired, left]) => {
      result.repaired += Number(repaired ?? 0);
      result.needGrow += Number(left ?? 0);
    },
    strays.all,
  );

  async function resolve(conflicts: Conflict[]): Promise<Conflict[]> {
    const left = keep ? await resolveConflicts(namespace, keep, conflicts) : conflicts;
    if (left.length < conflicts.length) result.resolved = (result.resolved ?? 0) + conflicts.length - left.length;
    return left;
  }
  if (!layout.isRouted) return result;
  const isOrdinary = outside(await visibleNamespaces(layout.location), session.connection.prefix);
  const ordinary = await ordinaryKeys(layout, isOrdinary, resolve);
  if (ordinary?.conflicts.length) result.conflicts = ordinary.conflicts;
  return result;
}
