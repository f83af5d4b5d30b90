import { hasCode, ignoreRefusal } from '../errors';
import { escapeGlob } from '../format/glob';
import { serversOf } from '../namespace/findings';
import type { Site } from '../namespace/site';
import { Shelves } from './shelves';

/** A drop that is killed keeps other clients from restoring models for this long. */
const NOTICE_MS = '60000';

/** The keys of models, copies and indexes that SCAN finds. */
async function scanModels(site: Site): Promise<string[]> {
  const start = site.names.model('');
  const keys: string[] = [];
  for (const server of serversOf(site)) {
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
async function dropModels(site: Site, known: readonly string[]): Promise<string[]> {
  const ids = new Set(known);
  for (const shelf of await new Shelves(site).current()) {
    const dropped = await shelf.drop(known).catch((error: unknown) => {
      if (!site.isSpread || site.connection.isCluster) throw error;
      // Shards that keep a script from the models have no copies.
      if (!hasCode(error, 'SLOT_MOVING')) ignoreRefusal(error);
      return [];
    });
    for (const id of dropped) ids.add(id);
  }
  for (const id of ids) await site.run('drop', { keys: [site.names.model(id)], args: [] });
  return [...ids];
}

/**
 * Like `dropModels`, and also deletes what a killed learner, a lost manifest or resharding has left unlisted.
 * It puts up the drop notice, which the caller deletes once the manifest has gone.
 */
export async function dropAllModels(site: Site, known: readonly string[]): Promise<string[]> {
  const keys = await scanModels(site);
  const { connection, db, names } = site;
  // A full server refuses the notice, and refuses to store a model too.
  await connection.ask(db, names.dropNotice, 'set', names.dropNotice, '1', 'PX', NOTICE_MS);
  const ids = await dropModels(site, known);
  for (const key of keys) await site.run('drop', { keys: [key], args: [] });
  return ids;
}
