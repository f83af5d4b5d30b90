import { hasCode, ignoreRefusal } from '../errors';
import { escapeGlob } from '../format/glob';
import type { Location } from '../storage/location';
import { Shelves } from './shelves';

/** A drop that is killed keeps other clients from restoring models for this long. */
const NOTICE_MS = '60000';

/** The keys of models, copies and indexes that SCAN finds. */
async function scanModels(location: Location): Promise<string[]> {
  const start = location.names.model('');
  const keys: string[] = [];
  for (const server of location.servers) {
    for (let cursor = ''; cursor !== '0';) {
      const page = await server('scan', cursor || '0', 'MATCH', `${escapeGlob(start)}*`, 'COUNT', '5000');
      const [next = '0', found = []] = (page ?? []) as [Buffer?, Buffer[]?];
      cursor = next.toString();
      keys.push(...found.map(String).filter((key) => /^.{6}(?:\{\d+\})?$/.test(key.slice(start.length))));
    }
  }
  return keys;
}

/** Deletes these models and those in the indexes, from every master. Resolves to all their ids. */
async function dropModels(location: Location, known: readonly string[]): Promise<string[]> {
  const ids = new Set(known);
  for (const shelf of await new Shelves(location).current()) {
    const dropped = await shelf.drop(known).catch((error: unknown) => {
      if (!location.isSpread || location.connection.isCluster) throw error;
      // Shards that keep a script from the models have no copies.
      if (!hasCode(error, 'SLOT_MOVING')) ignoreRefusal(error);
      return [];
    });
    for (const id of dropped) ids.add(id);
  }
  for (const id of ids) await location.run('drop', { keys: [location.names.model(id)], args: [] });
  return [...ids];
}

/**
 * Like `dropModels`, and also deletes what a killed learner, a lost manifest or resharding has left unlisted.
 * It puts up the drop notice, which the caller deletes once the manifest has gone.
 */
export async function dropAllModels(location: Location, known: readonly string[]): Promise<string[]> {
  const keys = await scanModels(location);
  const { connection, db, names } = location;
  // A full server refuses the notice, and refuses to store a model too.
  await connection.ask(db, names.dropNotice, 'set', names.dropNotice, '1', 'PX', NOTICE_MS);
  const ids = await dropModels(location, known);
  for (const key of keys) await location.run('drop', { keys: [key], args: [] });
  return ids;
}
