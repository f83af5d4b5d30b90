/**
 * Two routes may match the same key only where the stored `except` of one holds the other's pattern. An order of
 * precedence would let a new route hide keys that an old one has packed.
 */
import { describe, PackError } from '../errors';
import { escapeGlob, literalStart, overlaps } from '../format/glob';
import type { Layout } from '../namespace/layout';
import type { Session } from '../namespace/session';
import type { Route } from './route';

/** A client's route, or a stored one. The pattern has the `keyPrefix`. */
interface Named {
  readonly namespace: string;
  readonly pattern: string;
}

/** The pattern as a client with this `keyPrefix` writes it, in quotes. */
function quoted(pattern: string, keyPrefix: string): string {
  const start = escapeGlob(keyPrefix);
  return JSON.stringify(pattern.startsWith(start) ? pattern.slice(start.length) : pattern);
}

const nameOf = ({ pattern, namespace }: Named) => `route ${describe(pattern)} of ${describe(namespace)}`;

/** Says which `except` parts two routes. It goes to the one that looks broader, and among equals to the added one. */
export function describeOverlap(added: Named, other: Named, keyPrefix: string): { message: string; remedy: string } {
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

/** A pattern that is more than a prefix leaves out a namespace's own keys by their names. */
function refuseOwnKeys(route: Route, { names, namespace }: Route): void {
  if (route.options.route.match !== undefined || !names.overlaps(route.prefix)) return;
  throw new PackError(
    'INVALID_NAMESPACE',
    `The pattern ${describe(route.pattern)} covers the keys of the namespace ${describe(namespace)} itself. ` +
      `Choose a namespace that starts differently, such as ${describe(`packed:${namespace}`)}`,
  );
}

/** Throws if a client cannot have this route beside the others. */
export function refuseOverlap(route: Route, others: readonly Route[], keyPrefix: string): void {
  refuseOwnKeys(route, route);
  for (const other of others) {
    refuseOwnKeys(route, other);
    refuseOwnKeys(other, route);
    if (other.namespace === route.namespace) {
      throw new PackError(
        'LAYOUT_CONFLICT',
        `The ${nameOf(route)} overlaps the ${nameOf(other)}, and a namespace can have only one route`,
      );
    }
    const isParted = route.pattern !== other.pattern && (route.leavesTo(other) || other.leavesTo(route));
    if (isParted || !overlaps(route.pattern, other.pattern)) continue;
    const { message, remedy } = describeOverlap(route, other, keyPrefix);
    throw new PackError('LAYOUT_CONFLICT', `${message}. ${remedy}`);
  }
}

/**
 * The route as it serves the keys that other routes leave to it. Its namespace opens only once their exceptions are
 * stored, because until then they may hold such keys packed.
 */
export function withStoredExceptions(route: Route, routes: readonly Route[], session: Session): Route {
  const leaving = routes.filter((other) => other !== route && other.leavesTo(route));
  const isStored = (layout: Layout | undefined) => layout?.manifest.route?.except.includes(route.pattern);
  async function beforeOpening(db: number): Promise<void> {
    for (const other of leaving) {
      const namespace = session.namespace(other.namespace, db);
      if (isStored(namespace.ready(false, other.options)) || isStored(await namespace.open(false, other.options)))
        continue;
      throw new PackError(
        'LAYOUT_CONFLICT',
        `The ${nameOf(other)} may have packed keys of the ${nameOf(route)}, because its exception is not stored. ` +
          `Run npx ioredis-packhash move ${JSON.stringify(other.namespace)} --except ${quoted(route.pattern, session.connection.prefix)}`,
      );
    }
  }
  return leaving.length === 0 ? route : route.with({ options: { ...route.options, beforeOpening } });
}
