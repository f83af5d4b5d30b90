import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster, Redis } from 'ioredis';
import { closedError } from '../errors';
import { parseAddress } from './address';
import { type TlsFlags, tlsRemedy, tlsSettings } from './tls';
import { UsageError } from './usage-error';

export interface ConnectionFlags extends TlsFlags {
  url?: string;
  cluster?: boolean;
  keyPrefix?: string;
  /** In seconds. */
  timeout: number;
}

/** What ioredis says when `commandTimeout` is over. */
const TIMED_OUT = 'Command timed out';

const silence = (seconds: number) =>
  `no answer within ${seconds} s. Check the address and whether it needs rediss://, or raise --timeout`;

/** The error to show for a failed command. The one of ioredis for a timeout names neither cause nor remedy. */
export function explainTimeout(error: unknown, { timeout }: ConnectionFlags): unknown {
  if (!(error instanceof Error) || error.message !== TIMED_OUT) return error;
  return new Error(`The server gave no answer within ${timeout} s. If it is only busy, raise --timeout`, {
    cause: error,
  });
}

async function open<Client extends Redis | Cluster>(
  client: Client,
  where: string,
  seconds: number,
  usesTls: boolean,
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
    const cause = ofNode ?? reason ?? (error as Error);
    // OpenSSL's messages have its source file and line in them.
    const { message, reason: brief = message } = cause as Error & { reason?: string };
    const why = message === TIMED_OUT ? silence(seconds) : brief.replace(/[.:\s]+$/, '') || 'no answer';
    const remedy = tlsRemedy(cause, usesTls);
    throw new Error(`Cannot connect to ${where}: ${why}${remedy ? `. ${remedy}` : ''}`, { cause: error });
  }
}

export async function connect(flags: ConnectionFlags): Promise<Redis | Cluster> {
  const { url, cluster = false, timeout } = flags;
  if (!url?.trim()) throw new UsageError('Name the server with --url redis://host:port, or in REDIS_URL');
  const { where, place, db, keyPrefix, access: ofUrl } = parseAddress(url.trim());
  const access = { ...ofUrl, tls: tlsSettings(flags, place.host, ofUrl.tls) };
  const usesTls = access.tls !== undefined;
  const limits = { commandTimeout: 1000 * timeout, connectTimeout: 0, disconnectTimeout: 100 };
  // A command stops at a lost connection. Each of them is safe to run again.
  const once = { lazyConnect: true, enableReadyCheck: false, keyPrefix: flags.keyPrefix ?? keyPrefix };
  const redis = await open(
    new Redis({ ...place, ...access, ...limits, ...once, retryStrategy: null }),
    where,
    timeout,
    usesTls,
  );
  try {
    // Unlike the db option, which carries on in database 0, this fails for a database that does not exist.
    if (db !== 0) await redis.select(db);
    const isCluster = await redis.cluster('INFO').then(
      () => true,
      (error: unknown) => {
        const { message } = error as Error;
        if (message.startsWith('NOAUTH') || message === TIMED_OUT) throw error;
        return message.includes('cluster support disabled') ? false : cluster;
      },
    );
    if (isCluster && place.path) throw new UsageError(`${where} is a node of a Cluster. Give its host and port`);
    if (isCluster && !cluster) throw new UsageError(`${where} is a node of a Cluster. Add --cluster`);
    if (cluster && !isCluster) throw new UsageError(`${where} is not a node of a Cluster. Leave out --cluster`);
    if (!cluster) return redis;
  } catch (error) {
    redis.disconnect();
    throw explainTimeout(error, flags);
  }
  redis.disconnect();
  const client = new Cluster([{ host: place.host, port: place.port }], {
    ...once,
    // ioredis selects the database of `redisOptions` on each node. The plugin reads this one.
    ...{ db },
    redisOptions: { ...access, ...limits, db, enableReadyCheck: false },
    clusterRetryStrategy: () => null,
    dnsLookup: (host, done) => done(null, host),
  });
  await open(client, where, timeout, usesTls);
  try {
    // A node that lacks the database would carry on in database 0.
    if (db !== 0) await Promise.all(client.nodes('master').map((node) => node.select(db)));
    return client;
  } catch (error) {
    client.disconnect();
    throw explainTimeout(error, flags);
  }
}
