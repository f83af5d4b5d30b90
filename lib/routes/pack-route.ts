/** Gives a client its routes, and passes them on to its duplicates. */
import { dispatcherOf, sessionOf } from '../api/sessions';
import type { PackCommands } from '../api/types';
import { ignore, PackError } from '../errors';
import { type Client, isMock, type Methods } from '../ioredis/internals';
import { requirePathOf, routesOf } from './plan';
import { Route } from './route';
import { Router } from './router';

/** The key under which each client has `withPack`. */
export const WITH_PACK = Symbol.for('ioredis-packhash.withPack');

export function routerOf(client: object): Router {
  const dispatcher = dispatcherOf(client);
  if (dispatcher.routing instanceof Router) return dispatcher.routing;
  const router = (dispatcher.routing = new Router(dispatcher.session));
  dispatcher.session.connection.forEachNode((node) => {
    // The nodes of a Cluster from another copy of ioredis are of a class that the plugin may not have met.
    (client as Record<symbol, ((node: Client) => void) | undefined>)[WITH_PACK]?.(node);
    dispatcher.listenTo(node);
  });
  // This goes on the client and not on its class, so that it also wraps a subclass's own `duplicate`.
  const real = dispatcher.session.connection.client as unknown as Methods;
  const { duplicate } = real;
  real.duplicate = function (...args) {
    return routeAlike(duplicate?.apply(this, args) as Client, router.routes);
  };
  return router;
}

/** Gives a duplicate the routes of its original. */
function routeAlike(twin: Client, routes: readonly Route[]): Client {
  const { prefix } = sessionOf(twin).connection;
  try {
    routerOf(twin).add(routes.flatMap((route) => route.under(prefix)));
    return twin;
  } catch (error) {
    twin.disconnect();
    throw error;
  }
}

/** For each namespace, what opens it and gives its layout. */
type Openers = [namespace: string, open: () => Promise<unknown>][];

function addRoutes(client: object, isPlan: boolean, [first, pattern, options]: unknown[]): Openers {
  // A mock keeps its ordinary commands, and has no layout to wait for.
  if (isMock(client)) {
    const names = isPlan ? Object.keys(first as object) : [first as string];
    return names.map((name) => [name, () => (client as PackCommands).packDefine(name)]);
  }
  const session = sessionOf(client);
  const { connection } = session;
  const wanted = isPlan ? routesOf(first, connection) : [new Route(first as string, pattern, options, connection)];
  return routerOf(client)
    .add(wanted)
    .map(({ namespace, options }) => [
      namespace,
      () => session.track(async () => (await session.namespace(namespace).whenOpen(false, options)).describe()),
    ]);
}

/** The method `packRoute`, for one route or a plan. It connects a client with `lazyConnect` only if its result is awaited. */
export function packRoute(this: object, ...args: unknown[]): PromiseLike<unknown> {
  const isPlan = typeof args[0] === 'object' && args[0] !== null;
  if (isPlan && args[1] !== undefined)
    throw new PackError(
      'INVALID_ARGUMENT',
      "A plan is the only argument of packRoute. Put each route's options in its entry",
    );
  if (typeof args[0] === 'string' && /\.json$/i.test(args[0]) && args[1] === undefined) {
    throw new PackError(
      'INVALID_ARGUMENT',
      `packRoute takes a plan, and not the name of its file. Pass require(${JSON.stringify(requirePathOf(args[0]))})`,
    );
  }
  const openers = addRoutes(this, isPlan, args);

  async function openAll(): Promise<unknown> {
    const layouts = await Promise.all(openers.map(async ([namespace, open]) => [namespace, await open()] as const));
    return isPlan ? Object.fromEntries(layouts) : layouts[0]?.[1];
  }
  let opened: Promise<unknown> | undefined;
  // A failure here is reported again by each routed command.
  if (!isMock(this) && sessionOf(this).connection.client.status !== 'wait') (opened = openAll()).catch(ignore);
  return { then: (fulfilled, rejected) => (opened ??= openAll()).then(fulfilled, rejected) };
}
