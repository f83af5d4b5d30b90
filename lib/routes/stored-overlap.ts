/** Finds the stored routes that a route overlaps, and says how to part two routes. overlap.ts has the rule. */
import { dispatcherOf } from '../api/sessions';
import { describe, PackError } from '../errors';
import { escapeGlob, literalStart, overlaps } from '../format/glob';
import { patternOf, type StoredRoute } from '../format/manifest';
import type { Location } from '../storage/location';
import { type Namespaces, visibleNamespaces } from '../storage/namespaces';

/** A new route's commands wait for the search for stored routes, so it ends after this many keys of each server. */
const MOST_KEYS_SEARCHED = 100_000;

interface Overlap {
  readonly code: 'OVERLAP';
  readonly message: string;
  readonly remedy: string;
}

/** A client's route, or a stored one. The pattern has the `keyPrefix`. */
interface Named {
  readonly namespace: string;
  readonly pattern: string;
}

/** The pattern as a client with this `keyPrefix` writes it, in quotes. */
export function quoted(pattern: string, keyPrefix: string): string {
  const start = escapeGlob(keyPrefix);
  return JSON.stringify(pattern.startsWith(start) ? pattern.slice(start.length) : pattern);
}

export const nameOf = ({ pattern, namespace }: Named) => `route ${describe(pattern)} of ${describe(namespace)}`;

/** Says which `except` parts two routes. It goes to the one that looks broader, and among equals to the added one. */
export function describeOverlap(added: Named, other: Named, keyPrefix: string): Omit<Overlap, 'code'> {
  const start = ({ pattern }: Named) => literalStart(pattern).text.length;
  const isNarrower = (start(added) - start(other) || added.pattern.length - other.pattern.length) > 0;
  const [broad, narrow] = isNarrower ? [other, added] : [added, other];
  const line = quoted(narrow.pattern, keyPrefix);
  return {
    message: `The ${nameOf(added)} overlaps the ${nameOf(other)}, and a key can have only one route`,
    remedy:
      added.pattern === other.pattern
        ? 'Use one namespace for these keys'
        : `Add "except": [${line}] to the route of ${describe(broad.namespace)}. ` +
          'If that is packed already, also give the pattern to its move --except',
  };
}

/** Another process may have a route that this one has never seen. The stored routes are what all of them share. */
export function storedOverlaps({ name, connection }: Location, route: StoredRoute, stored: Namespaces): Overlap[] {
  const own = { namespace: name, pattern: patternOf(route) };
  return [...stored].flatMap(([namespace, { routePattern: pattern, routeExcept }]): Overlap[] => {
    if (namespace === name || pattern === undefined || !overlaps(own.pattern, pattern)) return [];
    if (route.except.includes(pattern) || routeExcept.includes(own.pattern)) return [];
    const { message, remedy } = describeOverlap(own, { namespace, pattern }, connection.prefix);
    const orDrop = `If nothing uses ${describe(namespace)} any more, move it back and drop it`;
    return [{ code: 'OVERLAP', message, remedy: `${remedy}. ${orDrop}` }];
  });
}

/**
 * A route that starts packed has no move to check it, so this rejects if it overlaps a stored route that the client
 * lacks. It misses one that is out of its sight, or is stored in the same moment. `stats` reports those.
 */
export async function refuseStoredOverlap(location: Location, route: StoredRoute): Promise<void> {
  const stored = new Map(await visibleNamespaces(location, MOST_KEYS_SEARCHED));
  // `refuseOverlap` and `withStoredExceptions` keep the client's own routes apart.
  for (const { namespace } of dispatcherOf(location.connection.client).routing?.routes ?? []) stored.delete(namespace);
  const [overlap] = storedOverlaps(location, route, stored);
  if (overlap) throw new PackError('LAYOUT_CONFLICT', `${overlap.message}. ${overlap.remedy}`);
}
