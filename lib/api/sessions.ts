import { PackError } from '../errors';
import { Connection } from '../ioredis/connection';
import { type Client, isMock } from '../ioredis/internals';
import { Session } from '../namespace/session';
import { Dispatcher } from './dispatcher';

const dispatchers = new WeakMap<object, Dispatcher>();

/** A client costs nothing until its first pack call. From then on, all its commands go through its dispatcher. */
export function dispatcherOf(client: object): Dispatcher {
  let dispatcher = dispatchers.get(client);
  if (!dispatcher)
    dispatchers.set(client, (dispatcher = new Dispatcher(new Session(new Connection(checkClient(client))))));
  return dispatcher;
}

export const sessionOf = (client: object): Session => dispatcherOf(client).session;

export const existingSession = (client: object): Session | undefined => dispatchers.get(client)?.session;

function checkClient(client: object): Client {
  if (!isMock(client)) return client as Client;
  throw new PackError(
    'UNSUPPORTED_CALL',
    'Pack commands need a real ioredis client and a real server, and this client is a mock. ' +
      'Start a Redis server for the test, or mock the pack methods too',
  );
}
