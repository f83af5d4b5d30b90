/** Makes each form of a command or a call: on a client, with a callback, with Buffers, and in a pipeline. */
import type { ClientCall } from '../commands/namespaces';
import { entries, scan, scanStream } from '../commands/scan';
import type { CommandRow } from '../commands/table';
import { PackError } from '../errors';
import type { Data } from '../format/data';
import { type Callback, popCallback, withCallback, withCallerStack } from '../ioredis/callbacks';
import type { Client, Method } from '../ioredis/internals';
import { clientOf } from '../ioredis/pipelines';
import type { OpenOptions } from '../namespace/reconcile';
import { PackCall, PipelinedCall } from './pack-call';
import { begin, run } from './pending';
import { sessionOf } from './sessions';

/** The properties of a view (see view.ts): its client, and its options. */
export const CLIENT = Symbol('client');
export const OPTIONS = Symbol('options');

export interface Receiver {
  [CLIENT]?: object;
  [OPTIONS]?: OpenOptions;
}

/** A class, for the reason given at `listOf`. */
class Settlers {
  constructor(
    readonly resolve: (result: unknown) => void,
    readonly reject: (error: unknown) => void,
  ) {}
}

function answered(client: object, callback: Callback | undefined, promise: Promise<unknown>): Promise<unknown> {
  const { options } = client as Partial<Client>;
  return withCallback(withCallerStack(options?.showFriendlyErrorStack, promise), callback);
}

export function commandMethod(name: string, row: CommandRow, binary: boolean): Method {
  const form = binary ? 'binary' : 'text';
  return function (this: Receiver, namespace, ...args) {
    const client = this[CLIENT] ?? this;
    const callback = popCallback(args);
    const promise = new Promise((resolve, reject) => {
      const session = sessionOf(client);
      const parsed = new PackCall(session, namespace, name, row, args, form, this[OPTIONS]);
      const call = begin(session, parsed, new Settlers(resolve, reject));
      if (call) session.gate.enter(call);
    });
    return answered(client, callback, promise);
  };
}

export function clientCallMethod(name: string, call: ClientCall, binary: boolean): Method {
  return function (this: Receiver, namespace, ...args) {
    const client = this[CLIENT] ?? this;
    // The function that packUpdate takes is no callback.
    const callback = name === 'update' && args.length === 2 ? undefined : popCallback(args);
    const start = async () => {
      const session = sessionOf(client);
      return run(session, namespace, name, () => call(session, namespace, args, { binary, options: this[OPTIONS] }));
    };
    return answered(client, callback, start());
  };
}

export function entriesMethod(binary: boolean): Method {
  return function (this: Receiver, namespace) {
    const session = sessionOf(this[CLIENT] ?? this);
    return entries(session, namespace, session.connection.db, { binary, options: this[OPTIONS] });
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

export function stepMethod(name: string, row: CommandRow, binary: boolean): Method {
  const form = binary ? 'binary' : 'text';
  return function (namespace, ...args) {
    const callback = popCallback(args);
    new PipelinedCall(
      this,
      new PackCall(sessionOf(clientOf(this)), namespace, name, row, args, form, undefined),
      callback,
    );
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
