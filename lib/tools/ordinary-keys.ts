/**
 * Measures the ordinary keys of a route, and finds its conflicts. A conflict is an ordinary key that is no string and
 * hides a packed entry. Only a client without the route makes one, as with HINCRBY on a packed hash. Neither side is
 * then the whole truth, so only `repair` removes one, when it is told which.
 */
import { describe, someOf } from '../errors';
import { type Data, toKey } from '../format/data';
import { hashKey } from '../format/fnv1a';
import { patternOf } from '../format/manifest';
import type { Reply } from '../ioredis/connection';
import { inScripts } from '../namespace/pack-keys';
import type { Layout } from '../namespace/layout';
import { SMALL_PAGE, scan } from '../server/scan';

/** The keys that a route covers and that are not packed. */
export interface OrdinaryKeys {
  /** How many there are, of any type. */
  keys: number;
  /** The sum of their MEMORY USAGE. Null where MEMORY is denied. */
  bytes: number | null;
  /** Those that a client without the route has created beside a packed key, which they hide. With the `keyPrefix`. */
  conflicts: string[];
  /** A few of the strings that such a client has written in place of a packed key. The ordinary string counts. */
  replaced: string[];
}

const MOST_REPLACED = 100;

export interface Conflict {
  readonly name: Buffer;
  /** The stored value of the hidden entry. Empty if that is a string. */
  readonly stored: Buffer;
}

export const CONFLICT_REMEDY =
  'Give that client the route or the proxy. Then run npx ioredis-packhash repair with --keep packed, --keep ordinary or --keep both';

export const describeConflicts = (names: readonly string[]) =>
  `A client without the route has written to ${someOf(names.map(describe))}. ` +
  'Each is now an ordinary key that hides the packed one, and both are kept';

/** Whether the route covers a name, and has no exception for it. */
export const covers = (layout: Layout, name: Buffer) => layout.covers(name) && !layout.isExcepted(name);

/** Where the entry of a routed name is. */
export function placeOf(layout: Layout, name: Buffer): { bucket: string; field: Data } {
  const key = toKey(name.subarray(Buffer.byteLength(layout.manifest.route?.prefix ?? '')));
  return { bucket: layout.bucketOf(hashKey(key), name), field: layout.codec.encodeKey(key) };
}

async function inspect(layout: Layout, names: Buffer[]): Promise<Reply[]> {
  const keys: Data[] = [];
  const args: Data[] = [layout.settings];
  for (const name of names) {
    const { bucket, field } = placeOf(layout, name);
    keys.push(bucket);
    args.push(field, name);
  }
  return (await layout.location.run('route_inspect', { keys, args, readOnly: true })) as Reply[];
}

/**
 * Looks at the names that `takes` accepts, and gives null where SCAN is denied. `resolve` takes some conflicts at a time,
 * and gives those that are left.
 */
export async function ordinaryKeys(
  layout: Layout,
  takes: (name: Buffer) => boolean,
  resolve?: (conflicts: Conflict[]) => Promise<Conflict[]>,
): Promise<OrdinaryKeys | null> {
  const { location, manifest } = layout;
  const found: Omit<OrdinaryKeys, 'conflicts'> = { keys: 0, bytes: 0, replaced: [] };
  const left = new Set<string>();
  const filter = { match: patternOf(manifest.route ?? { prefix: '' }), count: SMALL_PAGE };
  const isComplete = await scan(location.servers, filter, async (page) => {
    const names = page.filter((name) => covers(layout, name) && takes(name));
    const items = await inScripts(location, names, (group) => inspect(layout, group));
    const conflicts: Conflict[] = [];
    for (const [i, name] of names.entries()) {
      const [bytes, stored] = [Number(items[2 * i]), items[2 * i + 1]];
      if (bytes !== 0) found.keys++;
      found.bytes = found.bytes === null || bytes < 0 ? null : found.bytes + bytes;
      if (Buffer.isBuffer(stored)) conflicts.push({ name, stored });
      else if (stored && found.replaced.length < MOST_REPLACED) found.replaced.push(name.toString());
    }
    for (const { name } of resolve ? await resolve(conflicts) : conflicts) left.add(name.toString());
  });
  return isComplete ? { ...found, conflicts: [...left].sort() } : null;
}
