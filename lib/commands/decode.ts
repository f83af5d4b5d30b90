/** Decodes stored values whose model or dictionary this client may not hold yet. */
import { modelIdOf } from '../compress/model/model';
import { hasCode } from '../errors';
import { untyped } from '../format/types';
import type { Server } from '../ioredis/connection';
import type { Layout } from '../namespace/layout';
import type { Namespace } from '../namespace/namespace';
import { infoOf } from '../server/info';

/** Fetches what the value needs. Rejects if the servers do not have that. */
export async function decodeLate(namespace: Namespace, stored: Buffer): Promise<Buffer> {
  const decode = (layout: Layout) => layout.codec.decodeValue(stored);
  const known = namespace.layout ?? (await namespace.open(false));
  try {
    return decode(known);
  } catch (error) {
    if (hasCode(error, 'UNKNOWN_DICTIONARY')) return decode((await namespace.refreshed()) ?? known);
    if (!hasCode(error, 'UNKNOWN_MODEL')) throw error;
  }
  await namespace.models.fetch(modelIdOf(untyped(stored)));
  return decode(known);
}

/** Whether the master of the value's model may evict any key, and has evicted some. False where INFO is refused. */
export async function mayBeEvicted(
  { location: { connection, db, names } }: Namespace,
  stored: Buffer,
): Promise<boolean> {
  const model = names.model(modelIdOf(untyped(stored)));
  const master: Server = async (...words) => (await connection.ask(db, model, ...words)) ?? null;
  const [memory, stats] = await Promise.all([infoOf(master, 'memory'), infoOf(master, 'stats')]);
  return memory.get('maxmemory_policy')?.startsWith('allkeys-') === true && Number(stats.get('evicted_keys')) > 0;
}
