import { isIP } from 'node:net';
import { Cluster, Redis } from 'ioredis';

export interface ConnectionFlags {
  url?: string;
  cluster?: boolean;
  keyPrefix?: string;
}

/** A mistake in what was typed, as against a failure of the work. */
export class UsageError extends Error {}

const URL_FORM =
  'The URL must look like redis://user:password@host:6379/0, or rediss:// for TLS. ' +
  'In a password, write / as %2F, # as %23, ? as %3F and % as %25';

/** No part of the text goes into an error, since a URL that does not parse hides where its password is. */
function parseUrl(text: string) {
  try {
    const url = new URL(text.includes('://') ? text : `redis://${text}`);
    const scheme = /^(?:redis|valkey)(s?):$/.exec(url.protocol);
    if (scheme && url.hostname && /^\/?\d*\/?$/.test(url.pathname) && !url.search && !url.hash) {
      const host = url.hostname.replace(/^\[(.*)\]$/, '$1');
      return {
        address: { host, port: Number(url.port || 6379) },
        db: Number(url.pathname.replaceAll('/', '')),
        access: {
          username: decodeURIComponent(url.username) || undefined,
          password: decodeURIComponent(url.password) || undefined,
          // Node names the server in the handshake only if told to, and some hosts route by that.
          tls: scheme[1] ? { servername: isIP(host) ? undefined : host } : undefined,
        },
      };
    }
  } catch {
    // Reported below.
  }
  throw new UsageError(URL_FORM);
}

async function open<Client extends Redis | Cluster>(client: Client, where: string): Promise<Client> {
  // ioredis rejects with "Connection is closed", and emits the reason.
  let reason: Error | undefined;
  client.on('error', (error: Error) => (reason ??= error));
  try {
    await client.connect();
    return client;
  } catch (error) {
    client.disconnect();
    throw new Error(`Cannot connect to ${where}: ${(reason ?? (error as Error)).message || 'no answer'}`, {
      cause: error,
    });
  }
}

export async function connect({ url, cluster = false, keyPrefix }: ConnectionFlags): Promise<Redis | Cluster> {
  if (!url?.trim()) throw new UsageError('Name the server with --url redis://host:port, or in REDIS_URL');
  const { address, db, access } = parseUrl(url.trim());
  const where = `${address.host}:${address.port}`;
  // A command stops at a lost connection. Each of them is safe to run again.
  const once = { lazyConnect: true, enableReadyCheck: false, keyPrefix };
  const redis = await open(new Redis({ ...address, ...access, ...once, retryStrategy: null }), where);
  try {
    // Unlike the db option, which carries on in database 0, this fails for a database that does not exist.
    if (db !== 0) await redis.select(db);
    const isCluster = await redis.cluster('INFO').then(
      () => true,
      (error: unknown) => {
        if ((error as Error).message.startsWith('NOAUTH')) throw error;
        return (error as Error).message.includes('cluster support disabled') ? false : cluster;
      },
    );
    if (isCluster && !cluster) throw new UsageError(`${where} is a node of a Cluster. Add --cluster`);
    if (cluster && !isCluster) throw new UsageError(`${where} is not a node of a Cluster. Leave out --cluster`);
    if (!cluster) return redis;
  } catch (error) {
    redis.disconnect();
    throw error;
  }
  redis.disconnect();
  const options = { ...once, redisOptions: { ...access, enableReadyCheck: false }, clusterRetryStrategy: () => null };
  return open(new Cluster([address], { ...options, dnsLookup: (host, done) => done(null, host) }), where);
}
