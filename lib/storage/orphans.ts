/** Finds the leaves that no header leads to, as after an eviction or a stray `DEL users:17`. */
import { CLUSTER_CONCURRENCY, fanOut } from '../fan-out';
import { escapeGlob } from '../format/glob';
import type { Server } from '../ioredis/connection';
import { scan } from '../server/scan';
import type { Walkable } from './walk';

/** Resolves to their number, or to null if a server refuses SCAN. */
export async function orphans(
  { location, settings }: Walkable,
  action: 'count' | 'delete',
  servers: Server[] = location.servers,
): Promise<number | null> {
  const { names } = location;
  // SCAN may give a name twice.
  const found = new Set<string>();
  const check = async (key: string) => {
    const place = names.parse(key);
    if (place?.leaf === undefined) return;
    const keys = [names.bucket(place.bucket), key];
    const payload = { keys, args: [settings, String(place.leaf), action], readOnly: action === 'count' };
    if (Number(await location.run('orphan', payload)) === 1) found.add(key);
  };
  const filter = { match: `${escapeGlob(names.bucketStem)}*}*`, type: 'hash' };
  const sawAll = await scan(servers, filter, (page) => fanOut(page.map(String).values(), CLUSTER_CONCURRENCY, check));
  return sawAll ? found.size : null;
}
