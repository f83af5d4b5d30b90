import { connect as connectPlainly, type Socket } from 'node:net';
import { connect as connectSecurely } from 'node:tls';
import { Redis } from 'ioredis';
import { sessionOf } from '../api/sessions';
import { PackError } from '../errors';
import '../install';
import type { Server } from '../ioredis/connection';
import type { Session } from '../namespace/session';
import { type RoutePlan, routesOf } from '../routes/plan';
import type { Route } from '../routes/route';
import { type Address, serverNameOf } from '../server/address';
import { isClusterNode, open } from '../server/connect';
import { configOf } from '../server/info';

/** The default of `proto-max-bulk-len`. */
const LONGEST_BULK = 512 * 2 ** 20;

/** A dead peer is noticed after this many milliseconds of silence, as Redis does by default. */
export const KEEP_ALIVE = 300_000;

/**
 * The server behind a proxy, and what all the proxy's clients share. Its own connection has the credentials of the
 * URL, and does the upkeep. No client's command runs on it.
 */
export class Backend {
  longestBulk = LONGEST_BULK;
  readonly keyPrefix: string | undefined;
  readonly hasCertificate: boolean;
  readonly routes: readonly Route[];
  readonly session: Session;
  private readonly redis: Redis;
  private readonly tls: Address['access']['tls'];

  /** `timeout` is in seconds. Throws if the plan is wrong. */
  constructor(
    private readonly address: Address,
    private readonly plan: RoutePlan,
    private readonly timeout: number,
  ) {
    const { place, access, keyPrefix } = address;
    this.tls = access.tls && { servername: serverNameOf(place.host), ...access.tls };
    this.hasCertificate = Boolean(this.tls?.cert ?? this.tls?.pfx);
    this.keyPrefix = keyPrefix;
    this.routes = routesOf(plan, { prefix: keyPrefix ?? '', isCluster: false });
    this.redis = new Redis({
      ...{ ...place, ...access, tls: this.tls, keyPrefix },
      ...{ lazyConnect: true, enableOfflineQueue: false, commandTimeout: 1000 * timeout, disconnectTimeout: 100 },
    });
    this.session = sessionOf(this.redis);
  }

  /** Connects, and opens the routes. From then on, `onError` hears of each new reason why the server cannot be reached. */
  async start(onError: (error: Error) => void): Promise<void> {
    const { redis, session, address } = this;
    await open(redis, address.where, this.timeout);
    if (await isClusterNode(redis)) {
      throw new PackError(
        'UNSUPPORTED_SERVER',
        `${address.where} is a node of a Cluster, which the proxy does not support. Use a routed ioredis Cluster client`,
      );
    }
    if (address.db !== 0) await redis.select(address.db);
    await redis.packRoute(this.plan);
    const [server] = session.connection.askMasters(address.db) as [Server];
    const settings = await configOf(server, 'proto-max-bulk-len');
    this.longestBulk = Number(settings.get('proto-max-bulk-len') ?? LONGEST_BULK);

    let reported: string | undefined;
    redis.on('ready', () => (reported = undefined));
    redis.on('error', ({ message }) => {
      // ioredis's own error may hold the command, and so the password.
      if (message !== reported) onError(new Error(`Cannot reach ${address.where}: ${(reported = message)}`));
    });
  }

  /** A new connection, which has not authenticated. */
  connect(): Socket {
    const { place, access } = this.address;
    const target = place.path ? { path: place.path } : { host: place.host, port: place.port, family: access.family };
    const socket = this.tls ? connectSecurely({ ...target, ...this.tls }) : connectPlainly(target);
    const timer = setTimeout(() => socket.destroy(), 1000 * this.timeout).unref();
    socket.once(this.tls ? 'secureConnect' : 'connect', () => clearTimeout(timer));
    return socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE);
  }

  stop(): void {
    this.redis.disconnect();
  }
}
