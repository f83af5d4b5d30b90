/** Finds the leaves that no header leads to, as after an eviction or a stray `DEL users:17`. */
import { escapeGlob } from '../format/glob';
import type { Server } from '../ioredis/connection';
import { CLUSTER_CONCURRENCY, fanOut } from '../send/fan-out';
import { serversOf } from './findings';
import type { Layout } from './layout';

/** Resolves to their number, or to null if a server refuses SCAN. */
export async function orphans(
  { site, settings }: Layout,
  action: 'count' | 'delete',
  servers: Server[] = serversOf(site),
): Promise<number | null> {
  const filter = ['MATCH', `${escapeGlob(site.names.bucketStem)}*}*`, 'COUNT', '1000', 'TYPE', 'hash'];
  // SCAN may give a name twice.
  const found = new Set<string>();
  for (const server of servers) {
    let cursor = '0';
    do {
      const page = (await server('scan', cursor, ...filter)) as [Buffer, Buffer[]] | null;
      if (!page) return null;
      cursor = page[0].toString();
      await fanOut(page[1].map(String).values(), CLUSTER_CONCURRENCY, async (key) => {
        const place = site.names.parse(key);
        if (place?.leaf === undefined) return;
        const keys = [site.names.bucket(place.bucket), key];
        const payload = { keys, args: [settings, String(place.leaf), action], readOnly: action === 'count' };
        if (Number(await site.run('orphan', payload)) === 1) found.add(key);
      });
    } while (cursor !== '0');
  }
  return found.size;
}
