import { bucketsFor, DEFAULT_LISTPACK_ENTRIES } from '../../format/sizing';
import { checkOptions, FUNCTION, STRING, wholeNumber } from '../../namespace/options';
import type { Session } from '../../namespace/session';
import type { RoutePlan } from '../../routes/plan';
import { Keyspace } from '../../server/keyspace';
import { timing } from '../../timing';
import type { Progress } from '../pager';
import { Advisor, matcherOf, pays, type RouteAdvice, savingOf, touches, type Verdict, WORTHWHILE } from './advice';
import { estimatePacked, fitsListpack, sum } from './estimate';
import { type Group, groupKeys } from './grouping';
import { type KeyReader, readerOf } from './inspect';
import type { Obstacle } from './obstacle';
import { type Profile, profileOf } from './profile';
import { describeServer, type Server } from './server';
import { raise, type SettingAdvice } from './settings';
import { NO_USAGE, type Usage, watchUsage } from './usage';

/** The options of `packAnalyze`. */
export interface AnalyzeOptions {
  /** Looks only at the keys that match this SCAN pattern. Default `*`. */
  match?: string;
  /** How many keys of each group to read. Default 1,000. */
  samples?: number;
  /** For how many seconds to watch the traffic, for keys that scripts or `WATCH` use. The default is 5, and 0 is not at all. */
  watch?: number;
  /** Called with the number of keys that have been looked at so far. */
  onProgress?: Progress;
}

/** Keys of one type and shape, and what packing would make of them. Sizes are estimates of `used_memory`. */
export interface KeyGroup {
  /** What `TYPE` says of the keys, such as `string` or `zset`. */
  type: string;
  /** The keys' fixed text, with `<id>` for each part that varies: `user:<id>:email`. */
  shape: string;
  /** The text before the first id. Other groups may have it too. */
  prefix: string;
  /** A pattern for `packImport` that takes this group and no other, or null if there is none. */
  match: string | null;
  /** How many keys the group has. */
  count: number;
  /** The share, from 0 to 1, whose key or value is too long for a listpack. */
  overLimit: number;
  /** The memory that they take as plain keys. */
  bytes: number;
  /** The memory that they would take after an import into `namespace` with `options`. It takes only strings. */
  packedBytes: number;
  /** The same with `compress: true`, or null if that is not clearly smaller. */
  compressedBytes: number | null;
  /** Whether `packedBytes` is enough of a saving to be worth the move. */
  pays: boolean;
  /** A suggested namespace for an import. */
  namespace: string;
  /** Suggested options for that namespace. They give a size, so it is compressed only if `compress: true` is added. */
  options: { expectedKeys: number; compactKeys?: true };
  /** The recommended route, which may cover other groups too. Null if there is none, and `obstacle` says why. */
  route: RouteAdvice | null;
  /** The group's part of the memory of that route's namespace. */
  routedBytes: number | null;
  /** Why no route is recommended, or null if one is. */
  obstacle: Obstacle | null;
  /** A server setting that would shrink these keys with nothing packed, or null if there is none. */
  setting: SettingAdvice | null;
}

export interface Analysis {
  /** Largest first. */
  groups: KeyGroup[];
  /** The recommended routes, with the largest saving first. */
  plan: RoutePlan;
  /** By how much the plan would lower `used_memory`, after `setupBytes`. */
  saving: number;
  /** What packing would cost the servers once. */
  setupBytes: number;
  /** Busy keys that are not packed, and that no pattern can leave out of a route. */
  shared: { match: string; type: string; namespace: string; writesPerSecond: number }[];
  /** The patterns of the routes on whose keys the watch saw no command. */
  idle: string[];
  /** Why the traffic was not watched, or not all of it. */
  watchFailure: string | undefined;
  /** The memory of the namespaces that exist. */
  namespaceBytes: number;
  /** False where MEMORY is denied, so that sizes are worked out from lengths. */
  isMeasured: boolean;
  /** The `maxmemory-policy` of a server that has a `maxmemory`. */
  policy: string | undefined;
  /** The server's `notify-keyspace-events`. */
  notifications: string | undefined;
  /** The `used_memory` of all masters. Null where INFO is denied. */
  serverBytes: number | null;
  /** A higher `hash-max-listpack-value` that would pay, and how much more the routes would save under it. */
  higherLimit: SettingAdvice | null;
}

/** What an import of the group would give. */
function asImport({ group, count, bytes, packing }: Profile, server: Server) {
  const { keyPrefix, limits } = server;
  const { prefix } = group.shape;
  const strip = Buffer.byteLength(keyPrefix + prefix);
  const maxListpackEntries = Math.min(limits.entries, DEFAULT_LISTPACK_ENTRIES);
  const buckets = bucketsFor({ expectedKeys: count, maxListpackEntries });
  const size = (compactKeys: boolean, compress = false) => {
    if (group.type !== 'string') return bytes;
    const { entries, extra } = packing(strip, { compactKeys, compress });
    return Math.round(estimatePacked(entries, buckets, compress, server) + extra);
  };
  const compactKeys = size(true) < size(false) * 0.95;
  const [packedBytes, compressed] = [size(compactKeys), size(true, true)];
  const { entries } = packing(strip, { compactKeys: false, compress: false });
  const name = prefix.replace(/[{}]|[:/|_.=-]$/g, '');
  return {
    overLimit: Math.min(1, sum(entries, (entry) => (fitsListpack(entry, server) ? 0 : entry.keys)) / count),
    packedBytes,
    compressedBytes: compressed < Math.min(packedBytes, bytes) * WORTHWHILE ? compressed : null,
    pays: pays(bytes, packedBytes) && bytes - packedBytes > server.setupBytes,
    namespace: name === '' ? 'packed' : `${name}:packed`,
    options: compactKeys ? { expectedKeys: count, compactKeys } : { expectedKeys: count },
  };
}

function describeGroup(profile: Profile, verdict: Verdict, all: Group[], server: Server): KeyGroup {
  const { group, count, bytes, setting } = profile;
  const { label, prefix, narrowPattern: pattern } = group.shape;
  const isExact =
    group.type === 'string' &&
    !all.some((other) => other !== group && other.type === 'string' && touches(pattern, other, server));
  return {
    type: group.type,
    shape: label,
    prefix,
    match: isExact ? pattern : null,
    count,
    bytes,
    ...asImport(profile, server),
    route: verdict.route,
    routedBytes: verdict.route ? verdict.bytes : null,
    obstacle: verdict.route ? null : verdict.obstacle,
    setting,
  };
}

/** How much less the groups take under the second advice than under the first, counting only clear gains. */
function gain(first: Map<Profile, Verdict>, second: Map<Profile, Verdict>): number {
  const size = (profile: Profile, verdict?: Verdict) => (verdict?.route ? verdict.bytes : profile.bytes);
  const sizes = [...first].map(([one, verdict]) => [size(one, verdict), size(one, second.get(one))] as const);
  return sum(sizes, ([before, after]) => (pays(before, after) ? before - after : 0));
}

function planOf(verdicts: Map<Profile, Verdict>): RoutePlan {
  const saving = (route: RouteAdvice) => savingOf(new Map([...verdicts].filter(([, one]) => one.route === route)));
  const routes = [...new Set([...verdicts.values()].flatMap(({ route }) => route ?? []))];
  return Object.fromEntries(
    routes
      .sort((a, b) => saving(b) - saving(a))
      .map(({ namespace, pattern, except, types }) => [
        namespace,
        { match: pattern, ...(except.length > 0 && { except }), ...(types && { types }) },
      ]),
  );
}

/** Fewer writes in a second cost the server too little to mention. */
const BUSY = 10;

/** A key's type is not in the traffic, so the written keys that a route covers are looked up. */
async function busyOthers(reader: KeyReader, plan: RoutePlan, server: Server, { written }: Usage) {
  const shared: Analysis['shared'] = [];
  for (const [namespace, { match, except = [], types = ['string'] }] of Object.entries(plan)) {
    const exceptions = [except].flat().map((pattern) => matcherOf(pattern, server));
    const names = written.names.filter(matcherOf(match, server)).filter((name) => !exceptions.some((is) => is(name)));
    const found = await reader.inspect(names, '');
    for (const type of new Set(found.map((key) => key.type))) {
      const writesPerSecond = Math.round(written.rate * found.filter((key) => key.type === type).length);
      if (writesPerSecond >= BUSY && !types.some((own) => own === type))
        shared.push({ match, type, namespace, writesPerSecond });
    }
  }
  return shared;
}

/** Groups the reader's keys, and gives the advice for them on this server. */
export async function analyzeKeys(
  reader: KeyReader,
  server: Server,
  options: AnalyzeOptions,
  usage = NO_USAGE,
): Promise<Omit<Analysis, 'serverBytes'>> {
  const { match = '*', samples = 1000, onProgress } = options;
  const { groups, ...found } = await groupKeys(reader, server, usage.scripted, { match, samples, onProgress });
  const profiles: Profile[] = [];
  for (const group of groups) if (group.measured > 0) profiles.push(await profileOf(reader, group, server));

  const adviceAt = (bytes: number) =>
    new Advisor(groups, profiles, { ...server, limits: { ...server.limits, bytes } }).verdicts;
  const verdicts = adviceAt(server.limits.bytes);
  const notable = 0.02 * sum(profiles, ({ bytes }) => bytes);
  const described = [...verdicts].map(([profile, verdict]) => describeGroup(profile, verdict, groups, server));
  const plan = planOf(verdicts);
  return {
    ...found,
    groups: described.sort((a, b) => b.bytes - a.bytes),
    plan,
    saving: Math.max(0, savingOf(verdicts) - server.setupBytes),
    setupBytes: server.setupBytes,
    shared: await busyOthers(reader, plan, server, usage),
    idle: Object.values(plan).flatMap(({ match }) =>
      usage.used?.some(matcherOf(match, server)) === false ? match : [],
    ),
    watchFailure: usage.failure,
    policy: server.policy,
    notifications: server.config.get('notify-keyspace-events'),
    higherLimit: raise('hash-max-listpack-value', server.limits.bytes, notable, (to) => gain(verdicts, adviceAt(to))),
  };
}

export async function analyzeDatabase({ connection }: Session, given: unknown): Promise<Analysis> {
  const rules = { match: STRING, samples: wholeNumber(1, 10_000), watch: wholeNumber(0, 86_400), onProgress: FUNCTION };
  const options = checkOptions<AnalyzeOptions>(given, rules);
  const keyspace = new Keyspace(connection);
  const server = await describeServer(keyspace, connection);
  const milliseconds = options.watch === undefined ? timing.watch : 1000 * options.watch;
  const usage = milliseconds > 0 ? await watchUsage(connection, server, milliseconds) : NO_USAGE;
  const found = await analyzeKeys(readerOf(keyspace), server, options, usage);
  return { ...found, serverBytes: await keyspace.usedMemory() };
}

export async function analyze(session: Session, given: unknown): Promise<KeyGroup[]> {
  return (await analyzeDatabase(session, given)).groups;
}
