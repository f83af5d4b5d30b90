import { PackError } from '../errors';
import { stateOf } from '../ioredis/client-state';
import { Connection } from '../ioredis/connection';
import { attach, attached, type Client, isMock } from '../ioredis/internals';
import { Session } from '../namespace/session';
import { Dispatcher } from './dispatcher';

const DISPATCHER = Symbol('dispatcher');

const existingDispatcher = (client: object) => attached(client, DISPATCHER) as Dispatcher | undefined;

/** A client costs nothing until its first pack call. From then on, all its commands go through its dispatcher. */
export function dispatcherOf(client: object): Dispatcher {
  const dispatcher = existingDispatcher(client);
  if (dispatcher) return dispatcher;
  const real = stateOf(checkClient(client)).client;
  return attach(real, DISPATCHER, new Dispatcher(new Session(new Connection(real))));
}

export const sessionOf = (client: object): Session => dispatcherOf(client).session;

export const existingSession = (client: object): Session | undefined => existingDispatcher(client)?.session;

function checkClient(client: object): Client {
  if (!isMock(client)) return client as Client;
  throw new PackError(
    'UNSUPPORTED_CALL',
    'Pack commands need a real ioredis client and a real server, and this client is a mock. ' +
      'Start a Redis server for the test, or mock the pack methods too',
  );
}
