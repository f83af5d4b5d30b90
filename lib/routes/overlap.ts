/**
 * Two routes may match the same key only where the stored `except` of one holds the other's pattern. An order of
 * precedence would let a new route hide keys that an old one has packed.
 */
import { describe, PackError } from '../errors';
import { overlaps } from '../format/glob';
import type { Layout } from '../namespace/layout';
import type { Session } from '../namespace/session';
import type { Route } from './route';
import { describeOverlap, nameOf, quoted } from './stored-overlap';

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
