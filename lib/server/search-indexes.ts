/** The search indexes of Redis's and Valkey's search modules. An index loses a hash that is packed. */
import type { Connection } from '../ioredis/connection';
import { membersOf } from './info';

/**
 * What the names of indexed hashes start with, `keyPrefix` included. The prefix '' stands for every hash: an index
 * has no prefix, or the server does not describe it. Empty if the server has no search module, or denies FT._LIST.
 */
export async function indexedPrefixes(connection: Connection, db: number): Promise<string[]> {
  const prefixes = new Set<string>();
  for (const server of connection.askMasters(db)) {
    for (const index of ((await server('ft._list')) ?? []) as Buffer[]) {
      const definition = membersOf(membersOf(await server('ft.info', index)).get('index_definition'));
      if (String(definition.get('key_type')) === 'JSON') continue;
      const own = (definition.get('prefixes') ?? []) as Buffer[];
      for (const prefix of own.length > 0 ? own : ['']) prefixes.add(prefix.toString());
    }
  }
  return [...prefixes];
}
