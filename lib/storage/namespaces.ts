/** Finds the namespaces of a database by their manifests. */
import { escapeGlob } from '../format/glob';
import { isBookkeeping, patternOf } from '../format/manifest';
import type { Keyspace, PlainKey } from '../server/keyspace';
import { scan } from '../server/scan';
import type { Location } from './location';

const MANIFEST = ':packhash';

/** One call of SCAN over this many keys holds the server for a few milliseconds. */
const KEYS_PER_SCAN = 5000;

export interface FoundNamespace {
  /** How many of the names `<ns>:<n>` are its own. */
  readonly buckets: number;
  /** Whether its buckets are named `<ns>:<n>{<tag>}`, so that `<ns>:<n>` is the application's. */
  readonly bySlot?: boolean;
  /** The pattern of its route, and the stored exceptions, with the `keyPrefix`. */
  readonly routePattern: string | undefined;
  readonly routeExcept: readonly string[];
}

/** By name, and in order. */
export type Namespaces = ReadonlyMap<string, FoundNamespace>;

/** Reads no more of a manifest than it must, so that a namespace of a newer format is found too. */
function readLeniently(manifest: Buffer): FoundNamespace {
  let members: { buckets?: unknown; ownNames?: unknown; route?: Record<string, unknown> | null } = {};
  try {
    members = JSON.parse(manifest.toString()) as typeof members;
  } catch {
    // A damaged manifest still marks the names as a namespace's.
  }
  const { buckets, ownNames, route } = members;
  const [prefix, match] = [route?.prefix, route?.match].map((text) => (typeof text === 'string' ? text : undefined));
  return {
    buckets: ownNames === true ? 0 : typeof buckets === 'number' ? buckets : Infinity,
    bySlot: route?.bySlot === true,
    routePattern: prefix === undefined ? undefined : patternOf({ prefix, match }),
    routeExcept: Array.isArray(route?.except) ? route.except.map(String) : [],
  };
}

/** The namespaces whose manifests are among these keys. */
function namespacesAmong(keys: readonly { name: Buffer; value: unknown }[], keyPrefix: string): Namespaces {
  const skip = Buffer.byteLength(keyPrefix);
  const found = keys.flatMap(({ name, value }): [string, FoundNamespace][] =>
    Buffer.isBuffer(value) && isBookkeeping(name, value)
      ? [[name.toString('utf8', skip, name.length - MANIFEST.length), readLeniently(value)]]
      : [],
  );
  return new Map(found.sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** All namespaces under the `keyPrefix`. It rejects if the server refuses to show them. */
export async function findNamespaces(keyspace: Keyspace): Promise<Namespaces> {
  const found: PlainKey[] = [];
  for await (const page of keyspace.scan(`?*${MANIFEST}`, 'string'))
    await keyspace.read(page, {}, (keys) => void found.push(...keys));
  return namespacesAmong(found, keyspace.keyPrefix);
}

/** The namespaces that this user may scan for and read, as far as `mostKeys` keys of each server show them. */
export async function visibleNamespaces({ connection, db }: Location, mostKeys = Infinity): Promise<Namespaces> {
  const names: Buffer[] = [];
  const match = `${escapeGlob(connection.prefix)}?*${MANIFEST}`;
  const filter = { match, type: 'string', count: KEYS_PER_SCAN, mostCalls: mostKeys / KEYS_PER_SCAN };
  await scan(connection.askMasters(db), filter, (page) => void names.push(...page));
  const read = async (name: Buffer) => ({ name, value: await connection.ask(db, name, 'get', name) });
  return namespacesAmong(await Promise.all(names.map(read)), connection.prefix);
}

/** Whether a key, without its `keyPrefix`, is a bucket, a leaf or the bookkeeping of one of these namespaces. */
export function belongsTo(namespaces: Namespaces, key: string): boolean {
  if (namespaces.size === 0) return false;
  for (const { index, 1: mark, 2: bucket } of key.matchAll(/:(?=(packhash)(?::|$)|(\d+)$|\d+\{)/g)) {
    const found = namespaces.get(key.slice(0, index));
    if (found?.bySlot && bucket !== undefined) continue;
    if (found && (mark !== undefined || Number(bucket ?? 0) < found.buckets)) return true;
  }
  return false;
}

/** Tests that a name, with its `keyPrefix`, is of none of these namespaces. Only a manifest shows that `users:17` is a bucket. */
export function outside(namespaces: Namespaces, keyPrefix: string): (name: Buffer) => boolean {
  const skip = Buffer.byteLength(keyPrefix);
  return (name) => !belongsTo(namespaces, name.toString('utf8', skip));
}
