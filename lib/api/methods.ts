/** Makes each form of a command or a call: on a client, with a callback, with Buffers, and in a pipeline. */
import { Call, type Caller, checkSizes } from '../commands/call';
import type { ClientCall } from '../commands/namespaces';
import type { Request } from '../commands/request';
import { entries, scan, scanStream } from '../commands/scan';
import type { Command } from '../commands/table';
import { PackError } from '../errors';
import type { Data } from '../format/data';
import type { Wishes } from '../namespace/reconcile';
import { popCallback, withCallback, withCallerStack } from './callbacks';
import { type Trace, trace } from './diagnostics';
import type { Methods, RawClient, RawPipeline } from '../ioredis/internals';
import { packed } from './pipeline';
import { type ClientSession, sessionOf } from './sessions';
import { inlineTransactionError } from '../ioredis/traffic';

export type Method = Methods[string];

/** The properties of a view (see view.ts): its client, and its options, which its pipelines also carry. */
export const CLIENT = Symbol('client');
export const WISHES = Symbol('options');

export interface Receiver {
  [CLIENT]?: object;
  [WISHES]?: Wishes;
}

/** Settles the promise of a call, and makes `quit` wait until then. */
class Promised implements Caller {
  constructor(
    private readonly session: ClientSession,
    private readonly fulfil: (result: unknown) => void,
    private readonly fail: (error: unknown) => void,
    private readonly trace: Trace | undefined,
  ) {
    session.begin();
  }

  resolve(result: unknown): void {
    this.fulfil(result);
    this.trace?.(null, result);
    this.session.end();
  }

  reject(error: unknown): void {
    this.fail(error);
    this.trace?.(error);
    this.session.end();
  }

  /** Whatever `send` throws becomes the failure of the call. */
  attempt<T>(send: (prepared: T, caller: Caller, session: ClientSession) => void, prepared: T): void {
    try {
      if (this.session.connection.traffic.inTransaction) throw inlineTransactionError();
      send(prepared, this, this.session);
    } catch (error) {
      this.reject(error);
    }
  }
}

/**
 * Gives the promise of a call. `prepare` reads its arguments now, because the application may change
 * them afterwards. `send` gets the result when it is the call's turn among the client's commands.
 */
export function promised<T>(
  client: object,
  namespace: unknown,
  name: string,
  args: unknown[],
  prepare: (args: unknown[]) => T,
  send: (prepared: T, caller: Caller, session: ClientSession) => void,
): Promise<unknown> {
  const callback = popCallback(args);
  const promise = new Promise((resolve, reject) => {
    const session = sessionOf(client);
    const caller = new Promised(session, resolve, reject, trace(namespace, name));
    const { traffic } = session.connection;
    let prepared: T;
    try {
      prepared = prepare(args);
    } catch (error) {
      return caller.reject(error);
    }
    if (traffic.isHolding) traffic.enter(() => caller.attempt(send, prepared));
    else caller.attempt(send, prepared);
  });
  const { options } = client as Partial<RawClient>;
  return withCallback(withCallerStack(options?.showFriendlyErrorStack, promise), callback);
}

/** Passes the outcome of a promise on. */
export function settle(caller: Caller, promise: Promise<unknown>): void {
  promise.then(
    (result) => caller.resolve(result),
    (error: unknown) => caller.reject(error),
  );
}

export function commandMethod(name: string, command: Command, binary: boolean): Method {
  const form = binary ? 'binary' : 'text';
  const parse = (args: unknown[]) => checkSizes(command.parse(args, name));
  return function (this: Receiver, namespace, ...args) {
    return promised(this[CLIENT] ?? this, namespace, name, args, parse, (request, caller, session) =>
      new Call(session, session.namespace(namespace), this[WISHES], request, form, caller).send(),
    );
  };
}

export function clientCallMethod(name: string, call: ClientCall, binary: boolean): Method {
  return function (this: Receiver, namespace, ...args) {
    // The function that packUpdate takes is no callback.
    if (name === 'update' && args.length === 2) args.push(undefined);
    return promised(
      this[CLIENT] ?? this,
      namespace,
      name,
      args,
      () => args,
      (_, caller, session) => settle(caller, call(session, namespace, args, { binary, wishes: this[WISHES] })),
    );
  };
}

export function entriesMethod(binary: boolean): Method {
  return function (this: Receiver, namespace) {
    const session = sessionOf(this[CLIENT] ?? this);
    return entries(session, namespace, session.connection.db, { binary, wishes: this[WISHES] });
  };
}

export function streamMethod(binary: boolean): Method {
  const step = clientCallMethod('scan', scan, binary);
  return function (this: Receiver, namespace, options) {
    return scanStream(
      (args) => step.call(this, namespace, ...args) as Promise<[Data, Data[]]>,
      options as object | undefined,
    );
  };
}

export function stepMethod(name: string, command: Command, binary: boolean): Method {
  const form = binary ? 'binary' : 'text';
  return function (namespace, ...args) {
    const pipeline = this as RawPipeline;
    const session = sessionOf(pipeline.redis);
    const callback = popCallback(args);
    let request: Request | undefined;
    let failure: unknown;
    try {
      request = checkSizes(command.parse(args, name));
    } catch (error) {
      failure = error;
    }
    const makeCall = (db: number, caller: Caller) => {
      if (!request) throw failure;
      return new Call(session, session.namespace(namespace, db), undefined, request, form, caller);
    };
    packed(pipeline, session).add(namespace, name, makeCall, callback);
    return this;
  };
}

export function refusingMethod(method: string): Method {
  return () => {
    throw new PackError(
      'UNSUPPORTED_CALL',
      `${method} takes several round trips. Call it on the client, not in a pipeline`,
    );
  };
}
