/** What `move` checks before it packs keys. */
import { describe, someOf } from '../../errors';
import { escapeGlob } from '../../format/glob';
import type { Server } from '../../ioredis/connection';
import type { Layout } from '../../namespace/layout';
import type { Session } from '../../namespace/session';
import { longestIdleWait } from '../../namespace/upkeep';
import { isUnused } from '../../namespace/usage';
import { configOf, membersOf } from '../../server/info';
import { indexedPrefixes } from '../../server/search-indexes';
import { timing } from '../../timing';
import { openAfresh } from '../access';
import type { Finding } from './findings';
import type { PlainSource } from './plain-source';
import { Watch } from './watch';

/** A command that needs a real string key, with one routed key that the application has used it on. */
interface Blocker {
  command: string;
  key: string;
}

/** The fields of one line of CLIENT LIST. */
type ClientInfo = Partial<Record<string, string>>;

/** What the checks go by. */
interface Evidence {
  readonly layout: Layout;
  /** The ordinary keys that the move would pack. */
  readonly source: PlainSource;
  readonly isRouted: (name: Buffer) => boolean;
  readonly watch: Watch;
  /** Each gives null for a command that it refuses. */
  readonly servers: Server[];
  /** By address. Undefined if a server will not list them. */
  readonly clients: Map<string, ClientInfo> | undefined;
}

type Check = (evidence: Evidence) => Promise<Finding[]> | Finding[];

const EXCEPT = 'leave those keys out with the except option of packRoute, or with packhash move --except';

/** The classes of `notify-keyspace-events`, and the events, that a string or a hash can have. */
const STRING_CLASSES = /[Ag$xemnoc]/;
const [HASH_CLASSES, HASH_EVENTS] = [/[Ah]/, /^h[a-z]+$/];
const STRING_EVENTS =
  /^(?:set\w*|incr\w*|append|del|expired?|persist|evicted|new|keymiss|overwritten|type_changed|restore|pfadd|\w+_(?:from|to))$/;

/** The classes that choose the channels for keys, and those of Redis 8.8 that choose the channels for a hash's fields. */
const [KEY_CHANNELS, FIELD_CHANNELS] = [/[KE]/, /[STIV]/];

/** Splits a channel of notifications into its kind, and the event or key that follows. */
const CHANNEL = /^__(\w+)@\d+__:(.*)$/s;

/** Two kinds of channel name a field after the key, or an event before it. */
const BESIDE_KEY: Partial<Record<string, RegExp>> = { subkeyspaceitem: /\n.*/s, subkeyspaceevent: /^\w+\|/ };

async function listClients(servers: Server[]): Promise<[string, ClientInfo][] | undefined> {
  const lists = (await Promise.all(servers.map((server) => server('client', 'list')))) as (Buffer | null)[];
  if (lists.includes(null)) return undefined;
  return lists
    .flatMap((list) => String(list).trim().split('\n'))
    .map((line) => Object.fromEntries(line.split(' ').map((field) => field.split(/=(.*)/, 2))) as ClientInfo)
    .map((client) => [client.addr ?? '', client]);
}

function nameOf(address: string, { clients }: Evidence): string {
  const { name, 'lib-name': library } = clients?.get(address) ?? {};
  const details = [name && `named ${name}`, library].filter(Boolean).join(', ');
  return details ? `${address} (${details})` : address;
}

async function bypassesOfRoute(evidence: Evidence): Promise<Finding[]> {
  const { watch } = evidence;
  const findings: Finding[] = [];
  const bypasses = await watch.bypasses();
  for (const isUndeclared of [false, true]) {
    const byClient = new Map<string, string[]>();
    for (const { address, command, key } of bypasses.filter((one) => one.isUndeclared === isUndeclared)) {
      byClient.set(address, [...(byClient.get(address) ?? []), `${command} on ${describe(key)}`]);
    }
    for (const [address, commands] of byClient) {
      const [client, used] = [nameOf(address, evidence), someOf(commands)];
      findings.push(
        isUndeclared
          ? {
              code: 'UNDECLARED_KEY',
              message: `A script of the client ${client} builds key names itself, and cannot find packed keys: ${used}`,
              remedy: `Stop that script, or ${EXCEPT}`,
            }
          : {
              code: 'UNROUTED_CLIENT',
              message: `The client ${client} has no route, and cannot find packed keys: ${used}`,
              remedy: `Give it the packRoute line, which needs ioredis, or ${EXCEPT}`,
            },
      );
    }
  }
  if (watch.failure === undefined) return findings;
  return [
    ...findings,
    `Could not check for clients without the route, or for scripts that build key names. MONITOR failed: ${watch.failure}`,
  ];
}

async function unusedRoute({ layout: { manifest }, watch, source }: Evidence): Promise<Finding[]> {
  const { route } = manifest;
  if (route?.state !== 'plain' || route.used || watch.sawUse || (await source.isEmpty())) return [];
  if (!isUnused(manifest)) {
    return ['Could not check that the application uses the route. It was quiet, and a route of format 2 keeps no note'];
  }
  return [
    {
      code: 'UNUSED_ROUTE',
      message: `No client with the route has used a key ${describe(`${route.prefix}*`)}, so these keys may belong to another client`,
      remedy: 'Put the packRoute line on the client that uses them, and let the application run for a while',
    },
  ];
}

async function notifications({ layout, servers, isRouted }: Evidence): Promise<Finding[]> {
  const hasHashes = layout.manifest.route?.types !== undefined;
  const mayConcern = (classes: string) =>
    (KEY_CHANNELS.test(classes) && STRING_CLASSES.test(classes)) ||
    (hasHashes && HASH_CLASSES.test(classes) && (KEY_CHANNELS.test(classes) || FIELD_CHANNELS.test(classes)));
  const isAffected = (channel: string) => {
    const [, kind = '', rest = ''] = CHANNEL.exec(channel) ?? [];
    if (kind.startsWith('sub') && !hasHashes) return false;
    if (kind.endsWith('keyevent')) return STRING_EVENTS.test(rest) || (hasHashes && HASH_EVENTS.test(rest));
    const key = rest.replace(BESIDE_KEY[kind] ?? '', '');
    return kind.includes('keyspace') && isRouted(Buffer.from(key));
  };
  const heard = new Set<string>();
  let isSure = true;
  for (const server of servers) {
    const classes = (await configOf(server, 'notify-keyspace-events')).get('notify-keyspace-events');
    if (classes !== undefined && !mayConcern(classes)) continue;
    const channels = (await server('pubsub', 'channels', `__*key*@${layout.db}__:*`)) as Buffer[] | null;
    for (const channel of channels?.map(String).filter(isAffected) ?? []) heard.add(describe(channel));
    const hasPatterns = Number(await server('pubsub', 'numpat')) > 0;
    if (hasPatterns && classes) heard.add('a pattern, which Redis does not show');
    if (!channels || (hasPatterns && !classes)) isSure = false;
  }
  if (heard.size === 0) {
    return isSure ? [] : ['Could not check for listeners to keyspace notifications: CONFIG or PUBSUB is denied'];
  }
  return [
    {
      code: 'NOTIFICATIONS',
      message:
        `A client may listen to keyspace notifications: there is a subscription to ${someOf([...heard])}. ` +
        'A packed key sends no events, not even when it expires, and the move sends a rename_from event for each key',
      remedy: 'Stop that listener, or switch off notify-keyspace-events. Force the move only if it ignores these keys',
    },
  ];
}

function tracking(evidence: Evidence): Finding[] {
  const { clients, watch } = evidence;
  if (!clients) return ['Could not check for clients that track keys: CLIENT LIST is denied'];
  // A routed client records it if a prefix that it tracks could cover routed keys.
  const trackers = [...clients].filter(
    ([address, { flags = '' }]) => flags.includes('t') && !(flags.includes('B') && watch.hasRoute(address)),
  );
  return trackers.map(([address]) => ({
    code: 'TRACKING',
    message: `The client ${nameOf(address, evidence)} has CLIENT TRACKING on, and would not be told when a packed key changes`,
    remedy: 'Switch off its client-side cache. Force the move only if it caches none of these keys',
  }));
}

async function searchIndexes({ layout: { location, manifest } }: Evidence): Promise<Finding[]> {
  const { prefix = '', types } = manifest.route ?? {};
  const indexed = types ? await indexedPrefixes(location.connection, location.db) : [];
  return indexed
    .filter((other) => other.startsWith(prefix) || prefix.startsWith(other))
    .filter((other) => !manifest.route?.except.includes(`${escapeGlob(other)}*`))
    .map((other) => ({
      code: 'SEARCH_INDEX',
      message: `A search index covers the hashes ${describe(`${other}*`)}, and would lose those that are packed`,
      remedy: `Drop that index, or ${EXCEPT}`,
    }));
}

const CHECKS: Check[] = [bypassesOfRoute, unusedRoute, notifications, tracking, searchIndexes];

/** Watches the traffic for this long, and then runs every check. */
export async function checkTraffic(
  session: Session,
  before: Layout,
  source: PlainSource,
  isRouted: Evidence['isRouted'],
  milliseconds: number,
): Promise<Finding[]> {
  const servers = session.connection.askMasters(before.db);
  const watch = new Watch(session, before, isRouted);
  // A client may hang up during the watch.
  const earlier = await listClients(servers);
  await watch.run(milliseconds);
  // Only its reads of the manifest show that a client which tracks prefixes has the route, and it may be idle.
  const mayBeIdle = earlier?.some(([address, { flags }]) => flags?.includes('B') && !watch.hasRoute(address));
  if (mayBeIdle) await watch.run(longestIdleWait() + 2 * timing.recheckInterval);
  const later = await listClients(servers);
  const clients = later && new Map([...(earlier ?? []), ...later]);
  const layout = await openAfresh(session, session.namespace(before.location.name, before.db));
  const findings: Finding[] = [];
  for (const check of CHECKS) findings.push(...(await check({ layout, source, isRouted, watch, servers, clients })));
  return findings;
}

/** The commands that routed clients have recorded, less those on keys that are excepted by now. */
export async function blockersOf(layout: Layout): Promise<Blocker[]> {
  const { connection, db, names } = layout.location;
  const log = membersOf(await connection.send(db, names.routeLog, 'hgetall', names.routeLog)) as Map<string, Buffer>;
  return [...log]
    .filter(([, key]) => !layout.isExcepted(key))
    .map(([kind, key]) => ({ command: (kind.split(' ')[0] ?? '').toUpperCase(), key: key.toString() }));
}

export function needsRealKey(blockers: Blocker[]): Finding[] {
  if (blockers.length === 0) return [];
  const shown = someOf(blockers.map(({ command, key }) => `${command} on ${describe(key)}`));
  return [
    {
      code: 'NEEDS_REAL_KEY',
      message: `The application uses commands that need a real string key, and would be refused after the move: ${shown}`,
      remedy: 'Add those keys to the except option of packRoute and deploy that',
    },
  ];
}
