/** Finds the leaves that no header leads to, as after an eviction or a stray `DEL users:17`. */
import { escapeGlob } from '../format/glob';
import type { Server } from '../ioredis/connection';
import { CLUSTER_CONCURRENCY, fanOut } from '../fan-out';
import type { Layout } from '../namespace/layout';

/** Resolves to their number, or to null if a server refuses SCAN. */
export async function orphans(
  { location, settings }: Layout,
  action: 'count' | 'delete',
  servers: Server[] = location.servers,
): Promise<number | null> {
  const filter = ['MATCH', `${escapeGlob(location.names.bucketStem)}*}*`, 'COUNT', '1000', 'TYPE', 'hash'];
  // SCAN may give a name twice.
  const found = new Set<string>();
  for (const server of servers) {
    let cursor = '0';
    do {
      const page = (await server('scan', cursor, ...filter)) as [Buffer, Buffer[]] | null;
      if (!page) return null;
      cursor = page[0].toString();
      await fanOut(page[1].map(String).values(), CLUSTER_CONCURRENCY, async (key) => {
        const place = location.names.parse(key);
        if (place?.leaf === undefined) return;
        const keys = [location.names.bucket(place.bucket), key];
        const payload = { keys, args: [settings, String(place.leaf), action], readOnly: action === 'count' };
        if (Number(await location.run('orphan', payload)) === 1) found.add(key);
      });
    } while (cursor !== '0');
  }
  return found.size;
}
