/** What `move` checks before it packs keys. */
import { describe, someOf } from '../../errors';
import { escapeGlob, overlaps, startingWith } from '../../format/glob';
import { patternOf } from '../../format/manifest';
import type { Server } from '../../ioredis/connection';
import type { Layout } from '../../namespace/layout';
import type { Session } from '../../namespace/session';
import { longestIdleWait } from '../../namespace/upkeep';
import { isUnused } from '../../namespace/usage';
import { configOf, membersOf } from '../../server/info';
import { Keyspace } from '../../server/keyspace';
import { indexedPrefixes } from '../../server/search-indexes';
import { timing } from '../../timing';
import { openAfresh } from '../access';
import { exceptionsFor } from '../analyze/exceptions';
import type { Finding } from './findings';
import type { PlainSource } from './plain-source';
import { type Call, watchTraffic } from './traffic';
import { Watch } from './watch';

/** A command that needs a real string key, with one routed key that the application has used it on. */
interface Blocker {
  command: string;
  key: string;
}

/** The fields of one line of CLIENT LIST. */
type ClientInfo = Partial<Record<string, string>>;

/** A route whose traffic has to be checked before its keys are packed. */
export interface RouteToWatch {
  readonly layout: Layout;
  /** The ordinary keys that the move would pack. */
  readonly source: PlainSource;
  readonly isRouted: (name: Buffer) => boolean;
}

/** What the checks go by. */
interface Evidence extends RouteToWatch {
  readonly watch: Watch;
  /** Why the watch did not take place, or has gaps. */
  readonly watchFailure: string | undefined;
  /** Each gives null for a command that it refuses. */
  readonly servers: Server[];
  /** By address. Undefined if a server will not list them. */
  readonly clients: Map<string, ClientInfo> | undefined;
}

type Check = (evidence: Evidence) => Promise<Finding[]> | Finding[];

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

const addExcept = (patterns: string[]) =>
  `add "except": ${JSON.stringify(patterns)} to the route and deploy that, or give each pattern to npx ioredis-packhash move --except`;

/** The end of a remedy, which gives the patterns that would leave these keys out of the route. */
async function leaveOut({ location, manifest }: Layout, keys: string[]): Promise<string> {
  const route = manifest.route ?? { prefix: '' };
  const patterns = await exceptionsFor(new Keyspace(location.connection, location.db), patternOf(route), keys);
  return patterns.length > 0
    ? addExcept(patterns)
    : 'take the route out. An except pattern for those keys would cover the rest of the route too';
}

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
  const { layout, watch, watchFailure } = evidence;
  const findings: Finding[] = [];
  const bypasses = await watch.bypasses();
  for (const isUndeclared of [false, true]) {
    const some = bypasses.filter((one) => one.isUndeclared === isUndeclared);
    const byClient = new Map<string, string[]>();
    for (const { address, command, key } of some) {
      byClient.set(address, [...(byClient.get(address) ?? []), `${command} on ${describe(key)}`]);
    }
    const except =
      some.length > 0
        ? await leaveOut(
            layout,
            some.map(({ key }) => key),
          )
        : '';
    const viaProxy = layout.location.connection.isCluster ? '' : 'or point it at npx ioredis-packhash proxy, ';
    for (const [address, commands] of byClient) {
      const [client, used] = [nameOf(address, evidence), someOf(commands)];
      findings.push(
        isUndeclared
          ? {
              code: 'UNDECLARED_KEY',
              message: `A script of the client ${client} builds key names itself, and cannot find packed keys: ${used}`,
              remedy: `Stop that script, or ${except}`,
            }
          : {
              code: 'UNROUTED_CLIENT',
              message: `The client ${client} has no route, and cannot find packed keys: ${used}`,
              remedy: `Give it the packRoute line if it uses ioredis, ${viaProxy}or ${except}`,
            },
      );
    }
  }
  if (watchFailure === undefined) return findings;
  return [
    ...findings,
    `Could not check for clients without the route, or for scripts that build key names. MONITOR failed: ${watchFailure}`,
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
      message: `No client with the route has used a key ${describe(patternOf(route))}, so these keys may belong to another client`,
      remedy: 'Give the client that uses them the packRoute line or the proxy, and let the application run for a while',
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
  const { route } = manifest;
  if (!route?.types) return [];
  const skip = escapeGlob(location.connection.prefix).length;
  return (await indexedPrefixes(location.connection, location.db))
    .filter((other) => overlaps(patternOf(route), startingWith(other)) && !route.except.includes(startingWith(other)))
    .map((other) => ({
      code: 'SEARCH_INDEX',
      message: `A search index covers the hashes ${describe(`${other}*`)}, and would lose those that are packed`,
      remedy: `Drop that index, or ${route.prefix.startsWith(other) ? 'pack only strings' : addExcept([startingWith(other).slice(skip)])}`,
    }));
}

const CHECKS: Check[] = [bypassesOfRoute, unusedRoute, notifications, tracking, searchIndexes];

/** Watches the traffic once for routes of one database, and then runs every check. It gives the findings of each route. */
export async function checkTraffic(session: Session, routes: RouteToWatch[], seconds?: number): Promise<Finding[][]> {
  const db = routes[0]?.layout.db ?? session.connection.db;
  const servers = session.connection.askMasters(db);
  const watched = routes.map((route) => ({ ...route, watch: new Watch(session, route.layout, route.isRouted) }));
  let watchFailure: string | undefined;
  async function watchFor(milliseconds: number): Promise<void> {
    const see = (call: Call) => watched.forEach(({ watch }) => watch.see(call));
    const failure = await watchTraffic(session.connection, db, milliseconds, see);
    watchFailure ??= failure;
  }

  // A client may hang up during the watch.
  const earlier = await listClients(servers);
  const milliseconds = seconds ? seconds * 1000 : timing.watch;
  await watchFor(milliseconds);
  // Only its reads of the manifest may show that a client has the route. One that tracks prefixes may be idle.
  const isUnknown = (address: string) => watched.some(({ watch }) => !watch.hasRoute(address));
  const bypasses = (await Promise.all(watched.map(({ watch }) => watch.bypasses()))).flat();
  if (earlier?.some(([address, { flags }]) => flags?.includes('B') && isUnknown(address))) {
    await watchFor(longestIdleWait() + 2 * timing.recheckInterval);
  } else if (milliseconds < timing.watch && bypasses.some(({ isSuspect }) => isSuspect)) {
    await watchFor(timing.watch - milliseconds);
  }
  const later = await listClients(servers);
  const clients = later && new Map([...(earlier ?? []), ...later]);

  const all: Finding[][] = [];
  for (const route of watched) {
    const layout = await openAfresh(session, session.namespace(route.layout.location.name, db));
    const findings: Finding[] = [];
    for (const check of CHECKS) findings.push(...(await check({ ...route, layout, watchFailure, servers, clients })));
    all.push(findings);
  }
  return all;
}

/** The commands that routed clients have recorded, less those on keys that are excepted by now. */
export async function blockersOf(layout: Layout): Promise<Blocker[]> {
  const { connection, db, names } = layout.location;
  const log = membersOf(await connection.send(db, names.routeLog, 'hgetall', names.routeLog)) as Map<string, Buffer>;
  return [...log]
    .filter(([, key]) => !layout.isExcepted(key))
    .map(([kind, key]) => ({ command: (kind.split(' ')[0] ?? '').toUpperCase(), key: key.toString() }));
}

export async function needsRealKey(layout: Layout, blockers: Blocker[]): Promise<Finding[]> {
  if (blockers.length === 0) return [];
  const shown = someOf(blockers.map(({ command, key }) => `${command} on ${describe(key)}`));
  return [
    {
      code: 'NEEDS_REAL_KEY',
      message: `The application uses commands that need a real string key, and would be refused after the move: ${shown}`,
      remedy: `To go on, ${await leaveOut(
        layout,
        blockers.map(({ key }) => key),
      )}`,
    },
  ];
}
