import { Session } from '../namespace/session';
import { IoredisLink, type RawClient } from './internals';

export type ClientSession = Session & { readonly link: IoredisLink };

const sessions = new WeakMap<object, ClientSession>();

/** A client costs nothing until its first pack call. */
export function sessionOf(client: object): ClientSession {
  let session = sessions.get(client);
  if (!session) {
    session = new Session(new IoredisLink(client as RawClient)) as ClientSession;
    sessions.set(client, session);
  }
  return session;
}

export function existingSession(client: object): Session | undefined {
  return sessions.get(client);
}
