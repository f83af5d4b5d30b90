/** Turns ordinary commands on routed keys into pack calls. */
import type { RawClient } from '../ioredis/internals';
import type { CallMaker } from '../api/pipeline-step';
import type { ClientSession } from '../api/sessions';
import { alternating } from '../commands/arguments';
import { Call, type Caller, type Form } from '../commands/call';
import type { Request } from '../commands/request';
import { type Command, COMMANDS, ROUTED_ONLY } from '../commands/table';
import { type Data, toBuffer } from '../format/data';
import type { Route } from './route';

export const ROUTABLE = new Map<string, Command>(Object.entries({ ...COMMANDS, ...ROUTED_ONLY }));

const isSimple = (arg: unknown) => typeof arg === 'string' || typeof arg === 'number' || Buffer.isBuffer(arg);

/** The arguments as ioredis would send them. */
export function asSent(args: unknown[], takesPairs = false): (Data | number)[] {
  if (args.every(isSimple)) return args;
  return (takesPairs ? alternating(args.flat()) : args.flat()).map((arg) =>
    // eslint-disable-next-line @typescript-eslint/no-base-to-string -- ioredis also sends an object as [object Object].
    isSimple(arg) ? arg : String(arg ?? ''),
  );
}

function prefixed(prefix: string, key: Data | number): Data {
  if (typeof key !== 'object') return prefix + String(key);
  return prefix === '' ? key : Buffer.concat([toBuffer(prefix), key]);
}

/** The routes of one client. */
export class Router {
  constructor(
    readonly session: ClientSession,
    readonly routes: Route[],
  ) {}

  get client(): RawClient {
    return this.session.connection.client;
  }

  routeOf(name: Data): Route | undefined {
    for (const route of this.routes) if (route.covers(name)) return route;
    return undefined;
  }

  /** The route of a command's first routed key. `prefix` is the `keyPrefix` that its keys still lack. */
  firstRoute({ keys }: Command, args: readonly (Data | number)[], prefix: string): Route | undefined {
    const isCounted = keys === 'counted pairs';
    const end = Math.min(args.length, keys === 'first' ? 1 : isCounted ? 2 * Number(args[0]) : Infinity);
    for (let i = isCounted ? 1 : 0; i < end; i += keys === 'all' ? 1 : 2) {
      const route = this.routeOf(prefixed(prefix, args[i] as Data | number));
      if (route) return route;
    }
    return undefined;
  }

  /** Reads a command whose first routed key is in `first`. Its other keys may have other routes, or none. */
  prepare(first: Route, name: string, args: unknown[], prefix: string, form: Form): CallMaker {
    const { session } = this;
    const request: Request = (ROUTABLE.get(name) as Command).parse(args, name);
    const routes = request.steps.map((step) => {
      const whole = prefixed(prefix, step.key);
      const route = request.steps.length === 1 ? first : this.routeOf(whole);
      step.key = route ? route.keyOf(whole) : whole;
      step.isOutside = !route;
      return route ?? first;
    });
    return (db, caller) => {
      const call = new Call(session, session.namespace(first.namespace, db), first.wishes, request, form, caller);
      request.steps.forEach((step, i) => {
        const route = routes[i] as Route;
        if (route === first) return;
        const namespace = (step.namespace = session.namespace(route.namespace, db));
        if (!call.others?.some(([other]) => other === namespace)) (call.others ??= []).push([namespace, route.wishes]);
      });
      return call;
    };
  }

  /** Sends a routed call. If its namespace has to be opened first, the client's later commands wait. */
  readonly send = (makeCall: CallMaker, caller: Caller): void => {
    const call = makeCall(this.session.connection.db, caller);
    const layout = call.readyLayout();
    if (layout) return call.start(layout);
    this.session.whenOpen([call], ([opened]) =>
      !opened || 'message' in opened ? call.reject(opened) : call.start(opened),
    );
  };
}
