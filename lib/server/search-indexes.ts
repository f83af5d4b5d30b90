/** The search indexes of Redis's and Valkey's search modules. An index loses a hash that is packed. */
import type { Connection } from '../ioredis/connection';

/** A member of a map, which RESP2 gives as a flat array, and RESP3 may give as an object. */
function member(map: unknown, name: string): unknown {
  const flat: unknown[] = Array.isArray(map) ? map : Object.entries(map ?? {}).flat();
  return flat.find((_, i) => i % 2 === 1 && String(flat[i - 1]) === name);
}

/**
 * What the names of indexed hashes start with, `keyPrefix` included. The prefix '' stands for every hash: an index
 * has no prefix, or the server does not describe it. Empty if the server has no search module, or denies FT._LIST.
 */
export async function indexedPrefixes(connection: Connection, db: number): Promise<string[]> {
  const prefixes = new Set<string>();
  for (const server of connection.askMasters(db)) {
    for (const index of ((await server('ft._list')) ?? []) as Buffer[]) {
      const definition = member(await server('ft.info', index), 'index_definition');
      if (String(member(definition, 'key_type')) === 'JSON') continue;
      const own = (member(definition, 'prefixes') ?? []) as Buffer[];
      for (const prefix of own.length > 0 ? own : ['']) prefixes.add(prefix.toString());
    }
  }
  return [...prefixes];
}
