/** Reads the address of a server, in any form that ioredis takes. */
import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { Redis, type RedisOptions } from 'ioredis';
import { PackError } from '../errors';

export interface Address {
  /** Names the server in a message. It never holds a password. */
  readonly where: string;
  readonly place: { host: string; port: number; path?: string };
  readonly db: number;
  readonly keyPrefix: string | undefined;
  /** What every node of a Cluster needs too. */
  readonly access: Pick<RedisOptions, 'username' | 'password' | 'family'> & { tls?: ConnectionOptions };
}

const FORMS =
  'The address must look like redis://user:password@host:6379/0, rediss://… for TLS, or /path/to/redis.sock';

/** What may be wrong with an address that does not parse. */
const HINTS: [sign: RegExp, hint: string][] = [
  [/^["']/, 'This one starts with a quotation mark'],
  [/\s/, 'This one has white space in it'],
  [/@/, 'In a password, write / as %2F, # as %23, ? as %3F and % as %25'],
];

/** The text as ioredis should get it, or undefined if it names no server. Throws if it is not a URL. */
function normalize(text: string): string | undefined {
  const socket = /^(?:unix:(?:\/\/)?)?(\/(?!\/).*)$/i.exec(text)?.[1];
  if (socket !== undefined || /^\d+$/.test(text)) return socket ?? text;

  const [, scheme = 'redis:', rest = ''] = /^(?:([a-z][\w+.-]*:)?\/\/)?(.*)$/is.exec(text) ?? [];
  const secure = /^(?:redis|valkey)(s?):$/i.exec(scheme)?.[1]?.toLowerCase();
  const url = new URL(`redis${secure ?? ''}://${rest}`);
  // An @ after the host ends a password with a bare / or ? in it, whose first part would be taken for the host.
  const splitsPassword = /[/?#].*@/.test(rest.replace(/([?&](?:password|username|path)=)[^&]*/g, '$1'));
  const hasServer = url.hostname !== '' || ['host', 'port', 'path'].some((name) => url.searchParams.has(name));
  return secure !== undefined && hasServer && !splitsPassword && /^\/?\d*\/?$/.test(url.pathname)
    ? url.href
    : undefined;
}

function parse(text: string): RedisOptions | undefined {
  try {
    const normal = normalize(text);
    return normal === undefined ? undefined : new Redis(normal, { lazyConnect: true }).options;
  } catch {
    return undefined;
  }
}

/** No part of the text goes into an error, since a URL that does not parse hides where its password is. */
export function parseAddress(text: string): Address {
  const options = parse(text);
  if (!options || Number.isNaN(options.db) || Number.isNaN(options.port)) {
    const hints = HINTS.filter(([sign]) => sign.test(text)).map(([, hint]) => hint);
    throw new PackError('INVALID_OPTION', [FORMS, ...hints].join('. '));
  }
  const { host = 'localhost', port = 6379, path, db = 0, keyPrefix, username, password, family, tls } = options;
  return {
    where: path ?? `${host}:${port}`,
    place: { host, port, path },
    db,
    keyPrefix,
    access: {
      username,
      password,
      family: Number(family),
      tls: tls ? { ...(typeof tls === 'object' && tls) } : undefined,
    },
  };
}

/** The name for the TLS handshake. Node sends one only if told to, and some hosts route by it. */
export const serverNameOf = (host: string) => (isIP(host) ? undefined : host);
