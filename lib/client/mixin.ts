import * as bulk from '../commands/bulk';
import { start } from '../commands/call';
import * as counters from '../commands/counters';
import * as expiry from '../commands/expiry';
import * as namespaces from '../commands/namespaces';
import type { Command } from '../commands/request';
import { entries, scan } from '../commands/scan';
import * as strings from '../commands/strings';
import { PackError } from '../errors';
import type { Session } from '../namespace/session';
import { popCallback, withCallback } from './callbacks';
import {
  forwardHiddenCommand,
  inInlineTransaction,
  inlineTransactionError,
  type RawPipeline,
  usesWatch,
  withCallerStack,
} from './internals';
import { queueInPipeline } from './pipeline';
import { existingSession, sessionOf } from './sessions';

/** A call on a whole namespace. It takes several round trips, so it cannot be a step of a pipeline. */
export type ClientCall = (session: Session, name: unknown, args: unknown[], binary: boolean) => Promise<unknown>;

type Methods = Record<string, (this: object, ...args: never[]) => unknown>;

const COMMANDS: Record<string, Command> = {
  packGet: strings.get,
  packSet: strings.set,
  packGetdel: strings.getdel,
  packGetex: strings.getex,
  packDel: bulk.del,
  packExists: bulk.exists,
  packMget: bulk.mget,
  packMset: bulk.mset,
  packIncr: counters.incr,
  packDecr: counters.decr,
  packIncrby: counters.incrby,
  packDecrby: counters.decrby,
  packIncrbyfloat: counters.incrbyfloat,
  packExpire: expiry.expire,
  packPexpire: expiry.pexpire,
  packExpireat: expiry.expireat,
  packPexpireat: expiry.pexpireat,
  packPersist: expiry.persist,
  packTtl: expiry.ttl,
  packPttl: expiry.pttl,
};

const CLIENT_CALLS: Record<string, ClientCall> = {
  packDefine: namespaces.define,
  packScan: scan,
  packCount: namespaces.count,
  packSweep: namespaces.sweep,
  packClear: namespaces.clear,
  packDrop: namespaces.drop,
};

const WITH_BUFFER_TWIN = new Set([
  'packGet',
  'packSet',
  'packGetdel',
  'packGetex',
  'packMget',
  'packScan',
  'packEntries',
]);

/** One method for each form of each declaration. */
function methods<T>(
  declared: Record<string, T>,
  make: (declaration: T, binary: boolean, name: string) => Methods[string],
): Methods {
  const made: Methods = {};
  for (const [name, declaration] of Object.entries(declared)) {
    made[name] = make(declaration, false, name);
    if (WITH_BUFFER_TWIN.has(name)) made[`${name}Buffer`] = make(declaration, true, name);
  }
  return made;
}

function commandMethod(command: Command, binary: boolean) {
  return function (this: object, name: unknown, ...args: unknown[]) {
    const callback = popCallback(args);
    const promise = new Promise((resolve, reject) => {
      if (inInlineTransaction.has(this)) throw inlineTransactionError();
      const session = sessionOf(this);
      const namespace = session.namespace(name);
      const request = command(args);
      session.begin();
      start(
        session,
        namespace,
        request,
        binary,
        (result) => {
          resolve(result);
          session.end();
        },
        (error) => {
          reject(error);
          session.end();
        },
      );
    });
    return withCallback(withCallerStack(this, promise), callback);
  };
}

function clientCallMethod(call: ClientCall, binary: boolean) {
  return function (this: object, name: unknown, ...args: unknown[]) {
    const callback = popCallback(args);
    const session = sessionOf(this);
    const promise = session.track(() => call(session, name, args, binary));
    return withCallback(withCallerStack(this, promise), callback);
  };
}

function iteratorMethod(iterate: typeof entries, binary: boolean) {
  return function (this: object, name: unknown) {
    const session = sessionOf(this);
    return iterate(session, name, session.link.db, binary);
  };
}

function stepMethod(command: Command, binary: boolean) {
  return function (this: object, name: unknown, ...args: unknown[]) {
    queueInPipeline(this as RawPipeline, command, binary, name, args);
    return this;
  };
}

function refusingMethod(_call: unknown, _binary: boolean, name: string) {
  return () => {
    throw new PackError(
      'UNSUPPORTED_CALL',
      `${name} takes several round trips. Call it on the client, not in a pipeline`,
    );
  };
}

/** The native methods that have to know of pack calls, or that pack calls have to know of. */
function overrides(prototype: object): Methods {
  const { quit, watch, multi, exec, execBuffer, discard } = prototype as Record<
    'quit' | 'watch' | 'multi' | 'exec' | 'execBuffer' | 'discard',
    (...args: unknown[]) => Promise<unknown>
  >;
  const endsTransaction = (native: typeof exec) =>
    function (this: object, ...args: unknown[]) {
      inInlineTransaction.delete(this);
      return native.apply(this, args);
    };
  return {
    quit(...args: unknown[]) {
      const session = existingSession(this);
      if (!session) return quit.apply(this, args);
      const callback = popCallback(args);
      return withCallback(
        session.whenIdle(() => quit.call(this)),
        callback,
      );
    },
    watch(...args: unknown[]) {
      usesWatch.add(this);
      return watch.apply(this, args);
    },
    multi(...args: ({ pipeline?: boolean } | null | undefined)[]) {
      if (args.some((arg) => arg?.pipeline === false)) {
        existingSession(this)?.dispatcher.flush();
        inInlineTransaction.add(this);
      } else if (Array.isArray(args[0])) {
        // ioredis would add a batch before the pipeline has become a transaction, which a pack step has to see.
        return (multi.call(this) as unknown as RawPipeline).addBatch(args[0]);
      }
      return multi.apply(this, args);
    },
    exec: endsTransaction(exec),
    execBuffer: endsTransaction(execBuffer),
    discard: endsTransaction(discard),
  };
}

/** Adds the pack commands, and any further client calls, to the classes of one copy of ioredis. */
export function createMixin(moreCalls: Record<string, ClientCall>) {
  const calls = { ...CLIENT_CALLS, ...moreCalls };
  const clientMethods = {
    ...methods(COMMANDS, commandMethod),
    ...methods(calls, clientCallMethod),
    ...methods({ packEntries: entries }, iteratorMethod),
  };
  const pipelineMethods = {
    ...methods(COMMANDS, stepMethod),
    ...methods({ ...calls, packEntries: entries }, refusingMethod),
  };
  const has = (prototype: object, own: Methods) => (prototype as Methods).packGet === own.packGet;
  return {
    addToClient(prototype: object): void {
      if (!has(prototype, clientMethods)) Object.assign(prototype, clientMethods, overrides(prototype));
    },
    addToPipeline(prototype: object): void {
      if (has(prototype, pipelineMethods)) return;
      Object.assign(prototype, pipelineMethods);
      forwardHiddenCommand(prototype);
    },
  };
}
