import { bucketsFor, DEFAULT_LISTPACK_ENTRIES } from '../../format/sizing';
import { checkOptions, FUNCTION, STRING, wholeNumber } from '../../namespace/options';
import type { Session } from '../../namespace/session';
import { askLimits, type Limits } from '../../server/limits';
import {
  advise,
  type Obstacle,
  pays,
  type RouteAdvice,
  type Server,
  touches,
  type Verdict,
  WORTHWHILE,
} from './advice';
import { costsOf } from './costs';
import { estimatePacked, fitsListpack, sum } from './estimate';
import { type Group, groupKeys, type OtherTypes } from './grouping';
import { Keyspace } from '../keyspace';
import type { Progress } from '../pager';
import { type Profile, profileOf } from './profile';

/** The options of `packAnalyze`. */
export interface AnalyzeOptions {
  /** Looks only at the keys that match this SCAN pattern. Default `*`. */
  match?: string;
  /** How many keys of each group to read. Default 1,000. */
  samples?: number;
  /** Called with the number of keys that have been looked at so far. */
  onProgress?: Progress;
}

/** String keys of one shape, and what packing would make of them. Sizes are estimates of `used_memory`. */
export interface KeyGroup {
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
  /** The memory that they would take after an import into `namespace` with `options`. */
  packedBytes: number;
  /** The same with `compress: true`, or null if that is not clearly smaller. */
  compressedBytes: number | null;
  /** Whether `packedBytes` is enough of a saving to be worth the move. */
  pays: boolean;
  /** A suggested namespace for an import. */
  namespace: string;
  /** Suggested options for that namespace. */
  options: { expectedKeys: number; compactKeys?: true };
  /** The recommended route, which may cover other groups too. Null if there is none, and `obstacle` says why. */
  route: RouteAdvice | null;
  /** The group's part of the memory of that route's namespace. */
  routedBytes: number | null;
  /** Why no route is recommended, or null if one is. */
  obstacle: Obstacle | null;
}

export interface Analysis {
  /** Largest first. */
  groups: KeyGroup[];
  otherTypes: OtherTypes;
  /** The `used_memory` of all masters. Null where INFO is denied. */
  serverBytes: number | null;
  /** A higher `hash-max-listpack-value` that would pay, and how much more the routes would save under it. */
  higherLimit: { from: number; to: number; saving: number } | null;
}

const USUAL_LIMITS: Limits = { entries: DEFAULT_LISTPACK_ENTRIES, bytes: 64, source: 'assumed' };

/** Above these, a lookup in a listpack gets slow. */
const HIGHER_LIMITS = [128, 256, 512];

/** What an import of the group would give. */
function asImport({ group, count, bytes, packing }: Profile, { keyPrefix, limits, costs }: Server) {
  const { prefix } = group.shape;
  const strip = Buffer.byteLength(keyPrefix + prefix);
  const maxListpackEntries = Math.min(limits.entries, DEFAULT_LISTPACK_ENTRIES);
  const buckets = bucketsFor({ expectedKeys: count, maxListpackEntries });
  const size = (compactKeys: boolean, compress = false) => {
    const { entries, extra } = packing(strip, { compactKeys, compress });
    return Math.round(estimatePacked(entries, { buckets, compress }, limits, costs) + extra);
  };
  const compactKeys = size(true) < size(false) * 0.95;
  const [packedBytes, compressed] = [size(compactKeys), size(true, true)];
  const { entries } = packing(strip, { compactKeys: false, compress: false });
  const name = prefix.replace(/[{}]|[:/|_.=-]$/g, '');
  return {
    overLimit: entries.filter((entry) => !fitsListpack(entry, limits)).length / entries.length,
    packedBytes,
    compressedBytes: compressed < Math.min(packedBytes, bytes) * WORTHWHILE ? compressed : null,
    pays: pays(bytes, packedBytes),
    namespace: name === '' ? 'packed' : `${name}:packed`,
    options: compactKeys ? { expectedKeys: count, compactKeys } : { expectedKeys: count },
  };
}

function describeGroup(profile: Profile, verdict: Verdict, all: Group[], server: Server): KeyGroup {
  const { group, count, bytes } = profile;
  const { label, prefix, pattern } = group.shape;
  const isExact = !all.some((other) => other !== group && touches(pattern, other, server.keyPrefix));
  return {
    shape: label,
    prefix,
    match: isExact ? pattern : null,
    count,
    bytes,
    ...asImport(profile, server),
    route: verdict.route,
    routedBytes: verdict.route ? verdict.bytes : null,
    obstacle: verdict.route ? null : verdict.obstacle,
  };
}

/** The lowest limit that brings nearly all that the highest would, if that is worth a change of the server's settings. */
function higherLimit(groups: Group[], now: Map<Profile, Verdict>, server: Server): Analysis['higherLimit'] {
  const profiles = [...now.keys()];
  const after = (profile: Profile, verdict?: Verdict) => (verdict?.route ? verdict.bytes : profile.bytes);
  const from = server.limits.bytes;
  const offers = HIGHER_LIMITS.filter((to) => to > from).map((to) => {
    const then = advise(groups, profiles, { ...server, limits: { ...server.limits, bytes: to } });
    const sizes = profiles.map((one) => [after(one, now.get(one)), after(one, then.get(one))] as const);
    return { from, to, saving: sum(sizes, ([before, raised]) => (pays(before, raised) ? before - raised : 0)) };
  });
  const least = Math.max(
    0.9 * Math.max(...offers.map(({ saving }) => saving)),
    0.02 * sum(profiles, ({ bytes }) => bytes),
  );
  return offers.find(({ saving }) => saving > least) ?? null;
}

export async function analyzeDatabase(session: Session, given: unknown): Promise<Analysis> {
  const {
    match = '*',
    samples = 1000,
    onProgress,
  } = checkOptions<AnalyzeOptions>(given, {
    match: STRING,
    samples: wholeNumber(1, 10_000),
    onProgress: FUNCTION,
  });
  const { connection } = session;
  const keyspace = new Keyspace(connection);
  const { groups, otherTypes, namespaces } = await groupKeys(keyspace, connection.prefix, match, samples, onProgress);

  const server: Server = {
    isCluster: connection.isCluster,
    keyPrefix: connection.prefix,
    limits: (await askLimits(connection, connection.db)) ?? USUAL_LIMITS,
    costs: await costsOf(keyspace, connection),
    namespaces,
  };
  const profiles: Profile[] = [];
  for (const group of groups) {
    const profile = group.asked ? await profileOf(keyspace, group, samples, server.costs) : undefined;
    if (profile) profiles.push(profile);
  }
  const verdicts = advise(groups, profiles, server);
  const serverBytes = await keyspace.usedMemory();
  return {
    groups: [...verdicts]
      .map(([profile, verdict]) => describeGroup(profile, verdict, groups, server))
      .sort((a, b) => b.bytes - a.bytes),
    otherTypes,
    serverBytes,
    higherLimit: higherLimit(groups, verdicts, server),
  };
}

export async function analyze(session: Session, given: unknown): Promise<KeyGroup[]> {
  return (await analyzeDatabase(session, given)).groups;
}
