import { clear, type ClientCall, count, define, drop, sweep } from '../commands/namespaces';
import { scan } from '../commands/scan';
import { type CommandRow, COMMANDS } from '../commands/table';
import { TOGETHER } from '../commands/together';
import { update } from '../commands/update';
import { toKey } from '../format/data';
import { hashKey } from '../format/fnv1a';
import type { OpenOptions } from '../namespace/reconcile';
import { isMock, type Method, type Methods } from '../ioredis/internals';
import { overrideClient, overridePipeline } from '../ioredis/overrides';
import {
  CLIENT,
  clientCallMethod,
  commandMethod,
  entriesMethod,
  type Receiver,
  refusingMethod,
  stepMethod,
  streamMethod,
  OPTIONS,
} from './methods';
import { existingSession, sessionOf } from './sessions';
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
  methods<CommandRow>(COMMANDS, (_, { givesValues }) => givesValues, make);

type View = Required<Receiver>;

const VIEW_METHODS = {
  together: commandMethod('multi', TOGETHER, false),
  offerDefaults(this: View, name: string) {
    if (isMock(this[CLIENT])) return;
    const { manifests } = sessionOf(this[CLIENT]).namespace(name);
    manifests.defaults = { ...manifests.defaults, ...this[OPTIONS] };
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
            .slice(layout.location.connection.prefix.length),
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
  };
  function makeView(this: object, options: OpenOptions): unknown {
    return Object.assign(Object.create(viewMethods) as object, { [CLIENT]: this, [OPTIONS]: options });
  }
  return {
    addToClient(prototype: object): void {
      if (INSTALLED in prototype) return;
      Object.assign(prototype, clientMethods, { [MAKE_VIEW]: makeView, [INSTALLED]: true });
      overrideClient(prototype, existingSession);
    },
    addToPipeline(prototype: object): void {
      if (INSTALLED in prototype) return;
      Object.assign(prototype, pipelineMethods, { [INSTALLED]: true });
      overridePipeline(prototype);
    },
  };
}
