import { createServer } from 'node:net';
import { resolve } from 'node:path';
import type { ConnectionOptions } from 'node:tls';
import { ignore, PackError } from '../errors';
import { BOOLEAN, checkOptions, FUNCTION, type Rule, STRING } from '../namespace/options';
import type { RoutePlan } from '../routes/plan';
import { type Address, parseAddress } from '../server/address';
import { Backend, KEEP_ALIVE } from './backend';
import { listenOn, placeOf } from './listen';
import { Relay } from './relay';

/** The options of `serve`. */
export interface ProxyOptions {
  /** The server, as in `redis://user:password@host:6379`. Its credentials serve only the proxy's own upkeep. */
  url: string | undefined;
  /** The plan, as `packRoute` takes it. */
  routes: RoutePlan;
  /** A port, `host:port`, or the path of a socket. Default: a free port on 127.0.0.1. */
  listen?: string | number;
  /** Allows an address that is not a loopback one. The proxy speaks no TLS to its clients. */
  allowRemote?: boolean;
  /** The settings for TLS to the server. A `rediss://` URL needs none. */
  tls?: ConnectionOptions;
  /** The `keyPrefix` of the ioredis clients that share the plan. The proxy's clients send whole names. */
  keyPrefix?: string;
  /** How many seconds to wait for a connection to the server, and for each answer to the proxy itself. Default 10. */
  timeout?: number;
  /** Is told why the server cannot be reached, or why a client cannot be accepted. The proxy goes on. */
  onError?: (error: Error) => void;
}

/** A proxy that is running. */
export interface PackProxy {
  /** The URL for a client. It repeats the credentials and the database of the `url` option. */
  readonly url: string;
  /** `host:port`, or the path of the socket. */
  readonly address: string;
  /** Stops listening, answers the requests that have come, and closes every connection. */
  close(): Promise<void>;
}

const isObject = (value: unknown) => typeof value === 'object' && value !== null;

const RULES: Record<keyof ProxyOptions, Rule> = {
  url: STRING,
  routes: ["a plan, such as require('./routes.json')", isObject],
  listen: ['a port, host:port or a path', (value) => typeof value === 'string' || typeof value === 'number'],
  allowRemote: BOOLEAN,
  tls: ['an object', isObject],
  keyPrefix: STRING,
  timeout: [
    'a number of seconds from 0.001 to 1000000',
    (value) => typeof value === 'number' && value >= 0.001 && value <= 1e6,
  ],
  onError: FUNCTION,
};

/** After this many milliseconds, `close` stops waiting for a client that does not read or a server that does not answer. */
const LONGEST_CLOSING = 10_000;

function urlOf(address: string, isPath: boolean, { access: { username, password }, db }: Address): string {
  const credentials =
    password || username ? `${[username, password].map((part) => encodeURIComponent(part ?? '')).join(':')}@` : '';
  if (isPath) return `unix://${credentials}${encodeURI(resolve(address))}${db === 0 ? '' : `?db=${db}`}`;
  return `redis://${credentials}${address}${db === 0 ? '' : `/${db}`}`;
}

/**
 * Starts a proxy through which any Redis client can use the packed keys of a plan's routes.
 *
 * @example
 * const proxy = await serve({ url: process.env.REDIS_URL, routes: { 'packed:sess': { match: 'sess:*' } } });
 * await proxy.close();
 */
export async function serve(options: ProxyOptions): Promise<PackProxy> {
  const given = checkOptions<ProxyOptions>(options, RULES);
  const { url, routes, listen = 0, allowRemote = false, timeout = 10, onError = ignore } = given;
  if (!url?.trim())
    throw new PackError('INVALID_OPTION', 'The option url is missing. It names the server, as in redis://host:6379');
  const parsed = parseAddress(url.trim());
  const tls = (given.tls ?? parsed.access.tls) && { ...parsed.access.tls, ...given.tls };
  const server = { ...parsed, access: { ...parsed.access, tls }, keyPrefix: given.keyPrefix ?? parsed.keyPrefix };
  const place = await placeOf(listen, allowRemote);
  const backend = new Backend(server, routes, timeout);

  const relays = new Set<Relay>();
  const settings = { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE };
  const listener = createServer(settings, (socket) => {
    const relay = new Relay(socket, backend);
    relays.add(relay);
    void relay.closed.then(() => relays.delete(relay));
  });
  let address: string;
  try {
    await backend.start(onError);
    address = await listenOn(listener, place);
  } catch (error) {
    backend.stop();
    throw error;
  }
  listener.on('error', onError);

  async function close(): Promise<void> {
    listener.close();
    const timer = setTimeout(() => relays.forEach((relay) => relay.destroy()), LONGEST_CLOSING);
    await Promise.all([...relays].map((relay) => (relay.finish(), relay.closed)));
    clearTimeout(timer);
    backend.stop();
  }
  let closing: Promise<void> | undefined;
  return { url: urlOf(address, place.path !== undefined, server), address, close: () => (closing ??= close()) };
}
