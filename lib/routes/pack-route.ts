/** Gives a client its routes, and passes them on to its duplicates. */
import { isDeepStrictEqual } from 'node:util';
import { dispatcherOf, sessionOf } from '../api/sessions';
import type { PackCommands } from '../api/types';
import { ignore } from '../errors';
import { type Client, isMock, type Methods } from '../ioredis/internals';
import type { PackLayout } from '../namespace/layout';
import { Route } from './route';
import { Router } from './router';

function routerOf(client: object, routes: Route[] = []): Router {
  const dispatcher = dispatcherOf(client);
  if (dispatcher.routing instanceof Router) return dispatcher.routing;
  const router = (dispatcher.routing = new Router(dispatcher.session, routes));
  dispatcher.session.connection.forEachNode((node) => dispatcher.listenTo(node));
  // This goes on the client and not on its class, so that it also wraps a subclass's own `duplicate`.
  const real = dispatcher.session.connection.client as unknown as Methods;
  const { duplicate } = real;
  real.duplicate = function (...args) {
    return routeAlike(duplicate?.apply(this, args) as Client, routes);
  };
  return router;
}

/** Gives a duplicate the routes of its original. */
function routeAlike(twin: Client, routes: readonly Route[]): Client {
  const { prefix } = sessionOf(twin).connection;
  try {
    routerOf(
      twin,
      routes.flatMap((route) => route.under(prefix)),
    );
    return twin;
  } catch (error) {
    twin.disconnect();
    throw error;
  }
}

/** The method `packRoute`. It connects a client with `lazyConnect` only if its result is awaited. */
export function packRoute(this: object, ...args: unknown[]): PromiseLike<PackLayout> {
  const [namespace, pattern, options] = args;
  // A mock keeps its ordinary commands, and has no layout to wait for.
  if (isMock(this)) return { then: (...next) => (this as PackCommands).packDefine(namespace as string).then(...next) };
  const session = sessionOf(this);
  const wanted = new Route(namespace as string, pattern, options, session.connection);
  const { routes } = routerOf(this);
  const route =
    routes.find((other) => other.namespace === namespace && isDeepStrictEqual(other.options, wanted.options)) ?? wanted;
  if (route === wanted) {
    for (const other of routes) {
      route.refuseOverlap(other);
      other.refuseOverlap(route);
    }
    routes.push(route);
  }

  let opened: Promise<PackLayout> | undefined;
  const open = () =>
    (opened ??= session.track(async () =>
      (await session.namespace(namespace).whenOpen(false, route.options)).describe(),
    ));
  // A failure here is reported again by each routed command.
  if (session.connection.client.status !== 'wait') open().catch(ignore);
  return { then: (fulfilled, rejected) => open().then(fulfilled, rejected) };
}
