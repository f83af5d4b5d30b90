import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster, Redis } from 'ioredis';
import { closedError } from '../errors';

/** What ioredis says when `commandTimeout` is over. */
export const TIMED_OUT = 'Command timed out';

/** The server could not be reached, or did not let the client in. */
export class ConnectError extends Error {
  constructor(
    where: string,
    seconds: number,
    override readonly cause: Error & { reason?: string },
  ) {
    // OpenSSL's messages have its source file and line in them.
    const { message, reason = message } = cause;
    const why =
      message === TIMED_OUT
        ? `no answer within ${seconds} s. Check the address and whether it needs rediss://`
        : reason.replace(/[.:\s]+$/, '') || 'no answer';
    super(`Cannot connect to ${where}: ${why}`);
  }
}

/** Connects a client that has `lazyConnect`, or disconnects it and throws a `ConnectError`. */
export async function open<Client extends Redis | Cluster>(
  client: Client,
  where: string,
  seconds: number,
): Promise<Client> {
  // ioredis rejects with "Connection is closed", and emits the reason.
  let reason: Error | undefined;
  let ofNode: Error | undefined;
  client.on('error', (error: Error) => (reason ??= error));
  client.on('node error', (error: Error) => (ofNode ??= error));
  const giveUp = async () => {
    await sleep(1000 * seconds, undefined, { ref: false });
    throw new Error(TIMED_OUT);
  };
  try {
    // ioredis 5 calls a connection ready before the server has checked the password.
    await Promise.race([client.connect().then(() => client.ping().catch(() => undefined)), giveUp()]);
    if (reason) throw reason;
    if (client.status === 'end') throw closedError();
    return client;
  } catch (error) {
    client.disconnect();
    throw new ConnectError(where, seconds, ofNode ?? reason ?? (error as Error));
  }
}

/** Whether the client has reached a node of a Cluster. Undefined if the server does not tell. */
export function isClusterNode(redis: Redis): Promise<boolean | undefined> {
  return redis.cluster('INFO').then(
    () => true,
    (error: unknown) => {
      const { message } = error as Error;
      if (message.startsWith('NOAUTH') || message === TIMED_OUT) throw error;
      return message.includes('cluster support disabled') ? false : undefined;
    },
  );
}
