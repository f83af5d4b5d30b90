import { hasCode, ignoreRefusal } from '../errors';
import { escapeGlob } from '../format/glob';
import { scan } from '../server/scan';
import type { Location } from '../storage/location';
import { Copies } from './copies';

/** A drop that is killed keeps other clients from restoring models for this long. */
const NOTICE_MS = '60000';

/** An id has six characters. So has `stored`, under which version 2.0 keeps a hash of ids. */
const ID_AND_TAG = /^(.{6})(?:\{\d+\})?$/;

/**
 * Deletes the listed models, and all others that SCAN finds, from every master. Resolves to whether there were any.
 * It puts up the drop notice, which the caller deletes once the manifest has gone.
 */
export async function dropModels(location: Location, listed: readonly string[]): Promise<boolean> {
  const { connection, db, names, isSpread } = location;
  const isProxy = isSpread && !connection.isCluster;
  const masters = await new Copies(location).onMasters();
  const servers = isProxy ? [...location.servers, ...masters.map(({ scanner }) => scanner)] : location.servers;

  const start = names.model('');
  const [ids, keys] = [new Set(listed), new Set(listed.map((id) => names.model(id)))];
  await scan(servers, { match: `${escapeGlob(start)}*`, count: 5000 }, (page) => {
    for (const key of page.map(String)) {
      const id = ID_AND_TAG.exec(key.slice(start.length))?.[1];
      if (id === undefined) continue;
      ids.add(id);
      keys.add(key);
    }
  });
  if (ids.size === 0) return false;

  // A full server refuses the notice, and refuses to store a model too.
  await connection.ask(db, names.dropNotice, 'set', names.dropNotice, '1', 'PX', NOTICE_MS);
  for (const master of masters) {
    await master.drop([...ids, 'stored']).catch((error: unknown) => {
      if (!isProxy) throw error;
      // Shards that keep a script from the models have no copies.
      if (!hasCode(error, 'SLOT_MOVING')) ignoreRefusal(error);
    });
  }
  for (const key of keys) await location.run('drop', { keys: [key], args: [] });
  return true;
}
