import { walk } from '../commands/walk';
import { escapeGlob } from '../format/glob';
import type { Layout } from '../namespace/layout';
import type { Session } from '../namespace/session';
import { holdsData } from '../namespace/survey';
import { CLUSTER_CONCURRENCY, fanOut } from '../server/fan-out';
import { Keyspace } from './keyspace';

export interface RepairResult {
  /** Buckets and leaves that are listpacks again. */
  repaired: number;
  /** Buckets that do not fit a listpack, in a namespace with `grow: false`. */
  needGrow: number;
  /** Leaves and overflows that no header led to, now deleted. */
  orphans: number;
}

async function removeOrphans(keyspace: Keyspace, { site, route }: Layout): Promise<number> {
  let removed = 0;
  for await (const page of keyspace.scan(`${escapeGlob(site.name)}:*}*`, 'hash')) {
    await fanOut(page.map(String).values(), CLUSTER_CONCURRENCY, async (key) => {
      const place = site.names.parse(key);
      if (place?.leaf === undefined) return;
      const keys = [site.names.bucket(place.bucket), key];
      const reply = await site.run('orphan', { keys, args: [...route.settings, String(place.leaf)] });
      removed += Number(reply);
    });
  }
  return removed;
}

export async function repair(session: Session, name: unknown): Promise<RepairResult> {
  const keyspace = new Keyspace(session.link);
  const namespace = session.namespace(name);
  const found = await session.open(namespace, false);
  const result = { repaired: 0, needGrow: 0, orphans: await removeOrphans(keyspace, found) };
  // Opening it for writing would create a namespace that is not there.
  if (!(await holdsData(found.site, found.manifest.buckets))) return result;
  const opened = await session.open(namespace, true);
  // The limits may have been lowered a moment ago.
  const layout = (await namespace.refreshed()) ?? opened;
  await walk(layout, 'repair', ([repaired, left]) => {
    result.repaired += Number(repaired ?? 0);
    result.needGrow += Number(left ?? 0);
  });
  return result;
}
