import { PackError } from '../errors';
import { Connection } from '../ioredis/connection';
import { type Client, isMock } from '../ioredis/internals';
import { Session } from '../namespace/session';
import { Intake } from './intake';

const intakes = new WeakMap<object, Intake>();

/** A client costs nothing until its first pack call. From then on, all its commands go through its intake. */
export function intakeOf(client: object): Intake {
  let intake = intakes.get(client);
  if (!intake) intakes.set(client, (intake = new Intake(new Session(new Connection(checkClient(client))))));
  return intake;
}

export const sessionOf = (client: object): Session => intakeOf(client).session;

export const existingSession = (client: object): Session | undefined => intakes.get(client)?.session;

function checkClient(client: object): Client {
  if (!isMock(client)) return client as Client;
  throw new PackError(
    'UNSUPPORTED_CALL',
    'Pack commands need a real ioredis client and a real server, and this client is a mock. ' +
      'Start a Redis server for the test, or mock the pack methods too',
  );
}
