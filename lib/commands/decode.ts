/** Decodes stored values whose model or dictionary this client may not hold yet. */
import { modelIdOf } from '../compress/model/model';
import { hasCode } from '../errors';
import { untyped } from '../format/types';
import type { Layout } from '../namespace/layout';
import type { Namespace } from '../namespace/namespace';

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
  const ask = async (section: string) =>
    (
      (await connection.ask(db, names.model(modelIdOf(untyped(stored))), 'info', section)) as Buffer | undefined
    )?.toString();
  const [memory = '', stats = ''] = await Promise.all([ask('memory'), ask('stats')]);
  return /^maxmemory_policy:allkeys-/m.test(memory) && /^evicted_keys:[1-9]/m.test(stats);
}
