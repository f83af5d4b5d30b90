import type { Call, Caller } from '../commands/call';
import { isRefusal } from '../errors';
import { inlineTransactionError } from '../ioredis/client-state';
import type { Session } from '../namespace/session';
import { type Trace, trace } from './diagnostics';

/** A call whose arguments have been read, and that is yet to be made. */
export interface ParsedCall {
  /** For the diagnostics channel. */
  readonly namespace: unknown;
  readonly commandName: string;
  /** Throws if the arguments are wrong. */
  makeCall(caller: Caller): Call;
}

/** Passes the result of a call on, reports it on the diagnostics channel, and makes `quit` wait until then. */
export class Pending implements Caller {
  private readonly trace: Trace | undefined;

  /** Throws if the client is quitting, unless the command has been called before that. */
  constructor(
    private readonly session: Session,
    namespace: unknown,
    commandName: string,
    private readonly caller: Caller,
    wasCalled = false,
  ) {
    session.begin(wasCalled);
    this.trace = trace(namespace, commandName);
  }

  get isCommand(): boolean {
    return this.caller.isCommand ?? true;
  }

  resolve(result: unknown): void {
    this.caller.resolve(result);
    this.trace?.(null, result);
    this.session.end();
  }

  reject(error: unknown): void {
    this.caller.reject(error);
    this.trace?.(error);
    this.session.end();
  }
}

/** Makes a call for the application. If that fails, the caller gets the error, and there is no call. */
export function begin(session: Session, parsed: ParsedCall, caller: Caller): Call | undefined {
  let pending: Caller = caller;
  try {
    pending = new Pending(session, parsed.namespace, parsed.commandName, caller);
    if (session.connection.state.inTransaction) throw inlineTransactionError();
    return parsed.makeCall(pending);
  } catch (error) {
    pending.reject(error);
    return undefined;
  }
}

/** Like `begin`, for a call that takes several round trips. */
export function run(
  session: Session,
  namespace: unknown,
  name: string,
  work: () => Promise<unknown>,
): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const pending = new Pending(session, namespace, name, { resolve, reject });
    const start = async () => {
      if (session.connection.state.inTransaction) throw inlineTransactionError();
      return work();
    };
    start().then(
      (result) => pending.resolve(result),
      (error: unknown) => {
        pending.reject(error);
        if (isRefusal(error)) session.connection.reconnectOn(error as Error, String(namespace));
      },
    );
  });
}
