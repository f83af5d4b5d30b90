import type { Data } from '../format/data';
import type { Session } from '../namespace/session';
import type { Route } from './route';

/** The routes of one client, and which of them a key belongs to. */
export class RouteTable {
  constructor(
    readonly session: Session,
    readonly routes: Route[],
  ) {}

  /** A key is left to Redis alone only once its exception is known to be stored. Until then it may be packed. */
  routeOf(name: Data): Route | undefined {
    const route = this.routeOver(name);
    return route?.excepts(name) && this.session.namespace(route.namespace).layout?.isExcepted(name) ? undefined : route;
  }

  /** The route that covers a name, whatever its exceptions. The gate goes by this, because it never changes. */
  routeOver(name: Data): Route | undefined {
    for (const route of this.routes) if (route.covers(name)) return route;
    return undefined;
  }
}
