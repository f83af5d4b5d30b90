/** Wraps one client's methods, so that commands on routed keys become pack calls. Other clients are not touched. */
import { isDeepStrictEqual } from 'node:util';
import type { Methods, RawClient, RawCommand, RawPipeline } from '../ioredis/internals';
import { type Method, promised, settle } from '../api/methods';
import { packed } from '../api/pipeline';
import type { CallMaker } from '../api/pipeline-step';
import { isMock, sessionOf } from '../api/sessions';
import type { PackCommands } from '../api/types';
import type { Caller, Form } from '../commands/call';
import { wrongArity } from '../commands/arguments';
import { ignore } from '../errors';
import type { Data } from '../format/data';
import type { PackLayout } from '../namespace/layout';
import { Guard } from './guard';
import { Route } from './route';
import { asSent, ROUTABLE, Router } from './router';
import { RoutedScan } from './scan';

/** Takes the arguments of a method. Gives undefined, and leaves them as they are, if they name no routed key. */
type Diversion = (args: unknown[]) => Promise<unknown> | undefined;

const routers = new WeakMap<object, Router>();
const routedNodes = new WeakSet<object>();

function divertCommand(router: Router, client: RawClient, name: string, form: Form): Diversion {
  const command = ROUTABLE.get(name);
  const prefix = client.options.keyPrefix?.toString() ?? '';
  if (!command) return divertScan(router, client, name, form);
  return (args) => {
    if (command.keys === 'first' && typeof args[0] === 'string' && !router.routeOf(prefix + args[0])) return undefined;
    const sent = asSent(typeof args.at(-1) === 'function' ? args.slice(0, -1) : args, command.keys === 'pairs');
    const route = router.firstRoute(command, sent, prefix);
    if (!route) return undefined;
    const prepare = () => router.prepare(route, name, sent, prefix, form);
    return promised(router.client, route.namespace, name, args, prepare, router.send);
  };
}

function divertScan(router: Router, client: RawClient, name: string, form: Form): Diversion {
  const convert = (data: Data) => (form === 'text' ? data.toString() : Buffer.from(data));
  const run = async (args: Data[]) => {
    if (args.length === 0 || (name === 'keys' && args.length > 1)) throw wrongArity(name);
    const scan = new RoutedScan(router, client);
    if (name === 'keys') return (await scan.all(args[0] as Data)).map(convert);
    const [cursor, keys] = await scan.step(args);
    return [convert(cursor), keys.map(convert)];
  };
  const prepare = (args: unknown[]) => asSent(args).map((arg) => (typeof arg === 'number' ? String(arg) : arg));
  return (args) => promised(router.client, '', name, args, prepare, (sent, caller) => settle(caller, run(sent)));
}

/** For a command that ioredis has already built, with its keys prefixed. */
function toCallMaker(router: Router, command: RawCommand): [namespace: string, name: string, CallMaker] | undefined {
  const name = command.name.toLowerCase();
  const declared = ROUTABLE.get(name);
  const route = declared && router.firstRoute(declared, command.args, '');
  const form = command.replyEncoding ? 'text' : 'all binary';
  return (
    route && [route.namespace, name, (db, caller) => router.prepare(route, name, command.args, '', form)(db, caller)]
  );
}

/** Settles ioredis's own command, which has the application's callback. */
function callerOf(command: RawCommand): Caller {
  command.promise.catch(ignore);
  return { resolve: (result) => command.resolve(result as never), reject: (error) => command.reject(error as Error) };
}

/** Wraps the methods of a client, or of a Cluster's node. */
function divertMethods(router: Router, guard: Guard, client: RawClient): void {
  const methods = client as unknown as Methods;
  const { connection } = router.session;
  // The wrappers go on a prototype, because V8 slows down an object with a hundred more properties of its own.
  const layer = Object.create(Object.getPrototypeOf(client) as object) as Methods;
  Object.setPrototypeOf(client, layer);
  const wrap = (method: string, make: (native: Method) => Method) => {
    const native = methods[method];
    if (native) (Object.hasOwn(client, method) ? methods : layer)[method] = make(native);
  };
  for (const [suffix, form] of [
    ['', 'text'],
    ['Buffer', 'all binary'],
  ] as const) {
    const diversions = new Map(
      [...ROUTABLE.keys(), 'scan', 'keys'].map((name) => [name, divertCommand(router, client, name, form)]),
    );
    for (const [name, divert] of diversions)
      wrap(
        name + suffix,
        (native) =>
          (...args) =>
            divert(args) ?? native.apply(client, args),
      );
    for (const method of suffix ? ['callBuffer'] : ['call', 'send_command']) {
      wrap(
        method,
        (native) =>
          (name, ...args) =>
            diversions.get(String(name).toLowerCase())?.(args) ?? native.call(client, name, ...args),
      );
    }
  }

  function addToPipeline(this: RawPipeline, command: RawCommand): unknown {
    const routed = toCallMaker(router, command);
    if (!routed) {
      if (!connection.isOwn(command)) guard.check(command);
      return (Object.getPrototypeOf(this) as RawPipeline).sendCommand.call(this, command);
    }
    const caller = callerOf(command);
    packed(this, router.session).add(...routed, (error, result) =>
      error ? caller.reject(error) : caller.resolve(result),
    );
    return this;
  }
  for (const method of ['pipeline', 'multi']) {
    wrap(method, (native) => (...args) => {
      if (method === 'multi') guard.beforeTransaction();
      if (args.some((arg) => (arg as { pipeline?: boolean } | undefined)?.pipeline === false))
        return native.apply(client, args);
      const pipeline = native.call(client) as RawPipeline;
      pipeline.sendCommand = addToPipeline;
      return Array.isArray(args[0]) ? pipeline.addBatch(args[0]) : pipeline;
    });
  }
}

function routerOf(client: RawClient, routes: Route[] = []): Router {
  const known = routers.get(client);
  if (known) return known;
  const router = new Router(sessionOf(client), routes);
  const { session } = router;
  const guard = new Guard(router);
  routers.set(client, router);
  divertMethods(router, guard, client);

  const methods = client as unknown as Methods;
  const { duplicate, nodes } = methods;
  const prototype = Object.getPrototypeOf(client) as RawClient;
  client.sendCommand = (command, stream, node) => {
    // The commands of a pipeline were looked at when they were added to it.
    const isNew = !stream && !session.connection.isOwn(command);
    const routed = isNew && toCallMaker(router, command);
    if (isNew && !routed) guard.check(command);
    if (!routed) return prototype.sendCommand.call(client, command, stream, node);
    const [namespace, name, makeCall] = routed;
    settle(
      callerOf(command),
      promised(client, namespace, name, [], () => makeCall, router.send),
    );
    return command.promise;
  };
  methods.duplicate = (...args) => routeAlike(duplicate?.apply(client, args) as RawClient, routes);
  if (client.isCluster) {
    methods.nodes = (...args) => {
      const found = nodes?.apply(client, args) as RawClient[];
      for (const node of found.filter((each) => !routedNodes.has(each))) {
        routedNodes.add(node);
        divertMethods(router, guard, node);
      }
      return found;
    };
  }
  return router;
}

/** Gives a duplicate the routes of its original. */
function routeAlike(twin: RawClient, routes: readonly Route[]): RawClient {
  const { prefix } = sessionOf(twin).connection;
  try {
    return routerOf(
      twin,
      routes.flatMap((route) => route.under(prefix)),
    ).client;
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
  const { client } = session.connection;
  const wanted = new Route(namespace as string, pattern, options, session.connection);
  const { routes } = routerOf(client);
  const route =
    routes.find((other) => other.namespace === namespace && isDeepStrictEqual(other.wishes, wanted.wishes)) ?? wanted;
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
      (await session.namespace(namespace).whenOpen(false, route.wishes)).describe(),
    ));
  // A failure here is reported again by each routed command.
  if (client.status !== 'wait') open().catch(ignore);
  return { then: (fulfilled, rejected) => open().then(fulfilled, rejected) };
}
