import { Cluster, Redis } from 'ioredis';
import { type Address, parseAddress } from '../server/address';
import { ConnectError, isClusterNode, open, TIMED_OUT } from '../server/connect';
import { type TlsFlags, tlsRemedy, tlsSettings } from './tls';
import { UsageError } from './usage-error';

export interface ConnectionFlags extends TlsFlags {
  url?: string;
  cluster?: boolean;
  keyPrefix?: string;
  /** In seconds. */
  timeout: number;
}

/** Adds the flag that may help to the error of a connection or of a command. */
export function withRemedy(error: unknown, flags: ConnectionFlags): unknown {
  if (error instanceof ConnectError) {
    const tls = tlsRemedy(error.cause, addressOf(flags).access.tls !== undefined);
    const remedy = error.cause.message === TIMED_OUT ? ', or raise --timeout' : tls && `. ${tls}`;
    return new Error(error.message + (remedy ?? ''), { cause: error });
  }
  if (!(error instanceof Error) || error.message !== TIMED_OUT) return error;
  return new Error(`The server gave no answer within ${flags.timeout} s. If it is only busy, raise --timeout`, {
    cause: error,
  });
}

/** The server that the flags name, and how to reach it. */
export function addressOf(flags: ConnectionFlags): Address {
  const url = flags.url?.trim();
  if (!url) throw new UsageError('Name the server with --url redis://host:port, or in REDIS_URL');
  let address: Address;
  try {
    address = parseAddress(url);
  } catch (error) {
    throw new UsageError((error as Error).message);
  }
  const { place, access, keyPrefix } = address;
  const tls = tlsSettings(flags, place.host, access.tls);
  return { ...address, access: { ...access, tls }, keyPrefix: flags.keyPrefix ?? keyPrefix };
}

export async function connect(flags: ConnectionFlags): Promise<Redis | Cluster> {
  const { cluster = false, timeout } = flags;
  const { where, place, db, keyPrefix, access } = addressOf(flags);
  const limits = { commandTimeout: 1000 * timeout, connectTimeout: 0, disconnectTimeout: 100 };
  // A command stops at a lost connection. Each of them is safe to run again.
  const once = { lazyConnect: true, enableReadyCheck: false, keyPrefix };
  let client: Redis | Cluster = new Redis({ ...place, ...access, ...limits, ...once, retryStrategy: null });
  try {
    await open(client, where, timeout);
    // Unlike the db option, which carries on in database 0, this fails for a database that does not exist.
    if (db !== 0) await client.select(db);
    const isCluster = (await isClusterNode(client)) ?? cluster;
    if (isCluster && place.path) throw new UsageError(`${where} is a node of a Cluster. Give its host and port`);
    if (isCluster && !cluster) throw new UsageError(`${where} is a node of a Cluster. Add --cluster`);
    if (cluster && !isCluster) throw new UsageError(`${where} is not a node of a Cluster. Leave out --cluster`);
    if (!cluster) return client;

    client.disconnect();
    client = new Cluster([{ host: place.host, port: place.port }], {
      ...once,
      // ioredis selects the database of `redisOptions` on each node. The plugin reads this one.
      ...{ db },
      redisOptions: { ...access, ...limits, db, enableReadyCheck: false },
      clusterRetryStrategy: () => null,
      dnsLookup: (host, done) => done(null, host),
    });
    await open(client, where, timeout);
    // A node that lacks the database would carry on in database 0.
    if (db !== 0) await Promise.all(client.nodes('master').map((node) => node.select(db)));
    return client;
  } catch (error) {
    if (!(error instanceof ConnectError)) client.disconnect();
    throw withRemedy(error, flags);
  }
}
