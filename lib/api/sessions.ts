import type { Call } from '../commands/call';
import { PackError } from '../errors';
import type { Layout } from '../namespace/layout';
import { Session } from '../namespace/session';
import { Adapter } from '../ioredis/adapter';
import type { RawClient } from '../ioredis/internals';
import type { ScriptCommand } from '../ioredis/wire';

/** A session, with what only `client/` knows of it. */
export class ClientSession extends Session {
  declare readonly connection: Adapter;

  constructor(client: RawClient) {
    super(new Adapter(client));
    this.connection.traffic.beforeWrite = (command, isAlone) => {
      // SELECT and MULTI change the connection's state, so calls that wait in an auto-pipeline have to leave first.
      if (isAlone && /^(?:select|multi)$/i.test(command.name)) this.queue.flushAll();
      else this.queue.flush();
      (command as Partial<ScriptCommand>).seal?.();
    };
  }

  /** Holds back the client's later commands until the function that it returns is called. */
  hold(): () => void {
    // Earlier commands that still wait in an auto-pipeline must not be held, or the caller's would pass them.
    this.queue.flush();
    this.connection.sendCollected();
    return this.connection.traffic.hold();
  }

  /** Calls `send` with each call's layout or error. While a namespace is being opened, later commands are held back. */
  whenOpen(calls: readonly Call[], send: (layouts: (Layout | Error)[]) => void): void {
    const layouts = calls.map((call) => call.readyLayout());
    if (layouts.every((layout) => layout !== undefined)) return send(layouts);
    const release = this.hold();
    void Promise.all(calls.map((call) => call.openLayout().catch((error: unknown) => error as Error)))
      .then(send)
      .finally(release);
  }
}

const sessions = new WeakMap<object, ClientSession>();

/** A client costs nothing until its first pack call. */
export function sessionOf(client: object): ClientSession {
  let session = sessions.get(client);
  if (!session) sessions.set(client, (session = new ClientSession(checkClient(client))));
  return session;
}

export function existingSession(client: object): ClientSession | undefined {
  return sessions.get(client);
}

/** Whether the client is a mock. Routes and stores can still be set up on one, as modules do that while they load. */
export function isMock(client: object): boolean {
  const { scriptsSet, _autoPipelines } = client as Partial<RawClient>;
  return !(scriptsSet && _autoPipelines);
}

function checkClient(client: object): RawClient {
  if (!isMock(client)) return client as RawClient;
  throw new PackError(
    'UNSUPPORTED_CALL',
    'Pack commands need a real ioredis client and a real server, and this client is a mock. ' +
      'Start a Redis server for the test, or mock the pack methods too',
  );
}
