import { ALL_FIELDS, Strays } from '../../namespace/strays';
import { walk } from '../../namespace/walk';
import { escapeGlob } from '../../format/glob';
import type { Layout } from '../../namespace/layout';
import type { Session } from '../../namespace/session';
import { holdsData } from '../../namespace/findings';
import { CLUSTER_CONCURRENCY, fanOut } from '../../send/fan-out';
import { Keyspace } from '../keyspace';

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
}

async function removeOrphans(
  keyspace: Keyspace,
  { site, settings }: Layout,
  strays: ReadonlySet<number>,
): Promise<number> {
  let removed = 0;
  for await (const page of keyspace.scan(`${escapeGlob(site.name)}:*}*`, 'hash')) {
    await fanOut(page.map(String).values(), CLUSTER_CONCURRENCY, async (key) => {
      const place = site.names.parse(key);
      if (place?.leaf === undefined || strays.has(place.bucket)) return;
      const keys = [site.names.bucket(place.bucket), key];
      const reply = await site.run('orphan', { keys, args: [settings, String(place.leaf)] });
      removed += Number(reply);
    });
  }
  return removed;
}

export async function repair(session: Session, name: unknown): Promise<RepairResult> {
  const keyspace = new Keyspace(session.connection);
  const namespace = session.namespace(name);
  const found = await session.open(namespace, false);
  const strays = await new Strays(found).find(ALL_FIELDS);
  const result: RepairResult = { repaired: 0, needGrow: 0, orphans: await removeOrphans(keyspace, found, strays.all) };
  if (strays.all.size > 0) result.strays = strays.names;
  // Opening it for writing would create a namespace that is not there.
  if (!(await holdsData(found.site, found.manifest.buckets))) return result;
  // The limits may have been lowered a moment ago, or `grow` switched on.
  await Promise.all([session.server.recheckLimits(found.db), namespace.refreshed()]);
  const layout = await session.open(namespace, true);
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
