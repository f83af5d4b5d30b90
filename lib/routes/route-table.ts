import { isDeepStrictEqual } from 'node:util';
import type { Data } from '../format/data';
import type { Session } from '../namespace/session';
import { refuseOverlap, withStoredExceptions } from './overlap';
import type { Route } from './route';

/** The routes of one client, and which of them a key belongs to. */
export class RouteTable {
  routes: readonly Route[] = [];
  /** For each route, its form for the keys that another route covers too. */
  private shared = new Map<Route, Route>();
  /** For each ASCII character, the routes that can cover a name which has it just after the `keyPrefix`. */
  private byCharacter: (readonly Route[])[] = [];
  private readonly characterAt: number;

  constructor(readonly session: Session) {
    this.characterAt = session.connection.prefix.length;
  }

  /** Adds all of these routes, or throws and adds none. One that it has already counts once. Gives them, to be opened. */
  add(wanted: readonly Route[]): Route[] {
    const routes = [...this.routes];
    const added = wanted.map((route) => {
      const { namespace, options } = route;
      const known = routes.find((other) => other.namespace === namespace && isDeepStrictEqual(other.options, options));
      if (known) return known;
      refuseOverlap(route, routes, this.session.connection.prefix);
      routes.push(route);
      return route;
    });
    if (routes.length > this.routes.length) {
      this.routes = routes;
      this.shared = new Map(routes.map((route) => [route, withStoredExceptions(route, routes, this.session)]));
      const at = this.characterAt;
      this.byCharacter = Array.from({ length: 128 }, (_, code) =>
        routes.filter(({ prefix }) => prefix.length <= at || prefix.charCodeAt(at) === code),
      );
    }
    return added.map((route) => this.shared.get(route) ?? route);
  }

  /** A key is left to Redis alone only once its exception is known to be stored. Until then it may be packed. */
  routeOf(name: Data): Route | undefined {
    const route = this.routeOver(name);
    return route?.excepts(name) && this.session.namespace(route.namespace).layout?.isExcepted(name) ? undefined : route;
  }

  /** The route that a name belongs to, whatever exceptions are stored. The gate goes by this, because it never changes. */
  routeOver(name: Data): Route | undefined {
    const code = typeof name === 'string' && name.length > this.characterAt ? name.charCodeAt(this.characterAt) : 128;
    const routes = (code < 128 && this.byCharacter[code]) || this.routes;
    for (const route of routes) if (route.covers(name)) return this.choose(name, route, routes);
    return undefined;
  }

  /** Among the routes that cover a name, the one to which the others leave it. */
  private choose(name: Data, first: Route, candidates: readonly Route[]): Route | undefined {
    if (candidates.length === 1) return first;
    const covering = candidates.filter((route) => route === first || route.covers(name));
    if (covering.length === 1) return first;
    return this.shared.get(covering.find((route) => !covering.some((other) => route.leavesTo(other))) ?? first);
  }
}
