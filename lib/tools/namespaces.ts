/** Finds the namespaces of a database by their manifests. */
import { isBookkeeping, patternOf } from '../format/manifest';
import type { Keyspace } from '../server/keyspace';

const MANIFEST = ':packhash';

export interface FoundNamespace {
  /** How many of the names `<ns>:<n>` are its own. */
  readonly buckets: number;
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
    routePattern: prefix === undefined ? undefined : patternOf({ prefix, match }),
    routeExcept: Array.isArray(route?.except) ? route.except.map(String) : [],
  };
}

export async function findNamespaces(keyspace: Keyspace): Promise<Namespaces> {
  const skip = Buffer.byteLength(keyspace.keyPrefix);
  const found: [name: string, FoundNamespace][] = [];
  for await (const page of keyspace.scan(`?*${MANIFEST}`, 'string')) {
    await keyspace.read(page, {}, (keys) => {
      for (const { name, value } of keys) {
        if (!value || !isBookkeeping(name, value)) continue;
        found.push([name.toString('utf8', skip, name.length - MANIFEST.length), readLeniently(value)]);
      }
    });
  }
  return new Map(found.sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Whether a key, without its `keyPrefix`, is a bucket, a leaf or the bookkeeping of one of these namespaces. */
export function belongsTo(namespaces: Namespaces, key: string): boolean {
  if (namespaces.size === 0) return false;
  for (const { index, 1: mark, 2: bucket } of key.matchAll(/:(?=(packhash)(?::|$)|(\d+)$|\d*\{)/g)) {
    const found = namespaces.get(key.slice(0, index));
    if (found && (mark !== undefined || Number(bucket ?? 0) < found.buckets)) return true;
  }
  return false;
}
