import { clear, type ClientCall, count, define, drop, sweep } from '../commands/namespaces';
import { scan } from '../commands/scan';
import { type Command, COMMANDS } from '../commands/table';
import { TOGETHER } from '../commands/together';
import { update } from '../commands/update';
import { toKey } from '../format/data';
import { hashKey } from '../format/fnv1a';
import type { Wishes } from '../namespace/reconcile';
import { popCallback, withCallback } from './callbacks';
import { ENTRIES, forwardEntries, type Methods, type RawClient, type RawPipeline } from '../ioredis/internals';
import {
  CLIENT,
  clientCallMethod,
  commandMethod,
  entriesMethod,
  type Method,
  type Receiver,
  refusingMethod,
  stepMethod,
  streamMethod,
  WISHES,
} from './methods';
import { existingSession, isMock, sessionOf } from './sessions';
import { watchCommands } from '../ioredis/traffic';
import { MAKE_VIEW, type PackView } from './view';

const CLIENT_CALLS: Record<string, ClientCall> = { define, scan, count, sweep, clear, drop, update };

/** Marks a prototype that has the methods. If the package is loaded twice, the first copy's stay. */
const INSTALLED = Symbol.for('ioredis-packhash.installed');

const methodName = (name: string) => `pack${name.charAt(0).toUpperCase()}${name.slice(1)}`;

/** A method for each declaration, and a Buffer twin for those that have one. */
function methods<T>(
  declared: Record<string, T>,
  hasTwin: (name: string, declaration: T) => unknown,
  make: (name: string, declaration: T, binary: boolean) => Method,
): Methods {
  const made: Methods = {};
  for (const [name, declaration] of Object.entries(declared)) {
    made[methodName(name)] = make(name, declaration, false);
    if (hasTwin(name, declaration)) made[`${methodName(name)}Buffer`] = make(name, declaration, true);
  }
  return made;
}

const commandMethods = (make: typeof commandMethod) =>
  methods<Command>(COMMANDS, (_, { givesValues }) => givesValues, make);

/** Wraps the native methods that have to take pack calls into account. */
function overrides(prototype: object): Methods {
  const { quit, multi, sendCommand } = prototype as Record<'quit' | 'multi' | 'sendCommand', Method>;
  return {
    sendCommand: watchCommands(sendCommand) as Method,
    quit(...args) {
      const session = existingSession(this);
      if (!session) return quit.apply(this, args);
      const callback = popCallback(args);
      return withCallback(
        session.whenIdle(() => quit.call(this) as Promise<unknown>),
        callback,
      );
    },
    multi(...args) {
      // ioredis adds a batch before it makes the pipeline a transaction. Pack steps need the opposite order.
      const isBatch = Array.isArray(args[0]) && (args[1] as { pipeline?: boolean } | undefined)?.pipeline !== false;
      return isBatch ? (multi.call(this) as RawPipeline).addBatch(args[0] as unknown[]) : multi.apply(this, args);
    },
  };
}

type View = Required<Receiver> & { [CLIENT]: RawClient };

const VIEW_METHODS = {
  together: commandMethod('multi', TOGETHER, false),
  hint(this: View, name: string) {
    if (isMock(this[CLIENT])) return;
    const namespace = sessionOf(this[CLIENT]).namespace(name);
    namespace.hints = { ...namespace.hints, ...this[WISHES] };
  },
  inForce(this: View, name: string): ReturnType<PackView['inForce']> {
    const session = existingSession(this[CLIENT]);
    const layout = session?.namespace(name).layout;
    return (
      layout && {
        buckets: layout.manifest.buckets,
        maxListpackEntries: layout.serverLimits && layout.limits.entries,
        bucketOf: (key) =>
          layout
            .bucketOf(hashKey(toKey(key)), layout.plainName(toKey(key)))
            .slice(layout.site.connection.prefix.length),
      }
    );
  },
};

/** Adds the pack commands, the calls of higher layers and any `extras` to the classes of one copy of ioredis. */
export function createMixin(moreCalls: Record<string, ClientCall>, extras: Methods) {
  const clientOnly: Methods = {
    ...methods({ ...CLIENT_CALLS, ...moreCalls }, (name) => name === 'scan' || name === 'update', clientCallMethod),
    packEntries: entriesMethod(false),
    packEntriesBuffer: entriesMethod(true),
    packScanStream: streamMethod(false),
    packScanBufferStream: streamMethod(true),
    ...extras,
  };
  const clientMethods = { ...commandMethods(commandMethod), ...clientOnly };
  const viewMethods = { ...clientMethods, ...VIEW_METHODS };
  const pipelineMethods = {
    ...commandMethods(stepMethod),
    ...Object.fromEntries(Object.keys(clientOnly).map((name) => [name, refusingMethod(name)])),
    [ENTRIES]: forwardEntries,
  };
  function makeView(this: object, wishes: Wishes): unknown {
    return Object.assign(Object.create(viewMethods) as object, { [CLIENT]: this, [WISHES]: wishes });
  }
  return {
    addToClient(prototype: object): void {
      if (INSTALLED in prototype) return;
      Object.assign(prototype, clientMethods, { [MAKE_VIEW]: makeView, [INSTALLED]: true });
      // A mock may lack the native methods, and its own need no overriding.
      if ('sendCommand' in prototype && !('_isMockFunction' in (prototype.sendCommand as object)))
        Object.assign(prototype, overrides(prototype));
    },
    addToPipeline(prototype: object): void {
      if (!(INSTALLED in prototype)) Object.assign(prototype, pipelineMethods, { [INSTALLED]: true });
    },
  };
}
