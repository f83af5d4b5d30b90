import { ALL_FIELDS, Strays } from '../../namespace/strays';
import { orphans } from '../../storage/orphans';
import { walk } from '../../storage/walk';
import type { Session } from '../../namespace/session';
import { holdsData } from '../../storage/buckets';
import { type LostModel, lostModels } from '../lost-models';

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
}

export async function repair(session: Session, name: unknown): Promise<RepairResult> {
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
  return result;
}
