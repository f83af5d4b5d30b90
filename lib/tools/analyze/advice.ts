/** Chooses the routes that would save memory. A route covers only groups that the user asked about. */
import { compileGlob, escapeGlob } from '../../format/glob';
import { SLOTS } from '../../format/slots';
import { fewBuckets } from '../../namespace/propose';
import { estimatePacked, sum } from './estimate';
import { FEW_KEYS, type Group } from './grouping';
import type { FoundNamespace } from '../namespaces';
import { TYPES } from './inspect';
import type { Obstacle } from './obstacle';
import type { Profile } from './profile';
import type { Server } from './server';

/** The arguments of `packRoute`. */
export interface RouteAdvice {
  namespace: string;
  pattern: string;
  except: string[];
  /** Present if the route should pack more than strings. */
  types?: ('string' | 'hash')[];
}

/** What would become of a group. */
export type Verdict = { route: RouteAdvice; bytes: number } | { route: null; obstacle: Obstacle };

/** Packing costs the server CPU, so a smaller saving is no bargain. */
export const WORTHWHILE = 0.85;
const LEAST_SAVING = 4096;

export const pays = (bytes: number, packed: number) => packed < bytes * WORTHWHILE && bytes - packed >= LEAST_SAVING;

/** The default prefixes of Bull, BullMQ, rate-limiter-flexible and rate-limit-redis, which run Lua on their keys. */
const SCRIPTED = /^\{?(?:bull|rlflx|rl)\}?:/;

/** Whether a pattern matches any of the sampled names of a group. */
export function touches(pattern: string, { names }: Group, keyPrefix: string): boolean {
  return names.items.some(compileGlob(Buffer.from(escapeGlob(keyPrefix) + pattern)));
}

const overlap = (prefix: string, other: string) => prefix.startsWith(other) || other.startsWith(prefix);

const isIndexed = (prefix: string, { indexed, keyPrefix }: Server) =>
  indexed.some((other) => overlap(keyPrefix + prefix, other));

/** Why a group's keys must stay plain, whatever packing would save. */
function dangerOf({ group: { type, shape }, danger }: Profile, server: Server): Obstacle | undefined {
  if (!TYPES[type]?.pack) return 'type';
  if (shape.isLock) return 'lock';
  if (SCRIPTED.test(shape.label)) return 'scripts';
  return type === 'hash' && isIndexed(shape.prefix, server) ? 'indexed' : danger;
}

/** `groups` are all that a route could cover; `profiles` are of those that were asked for. */
export class Advisor {
  readonly verdicts = new Map<Profile, Verdict>();
  private readonly routes: { prefix: string; namespace: string }[] = [];
  private readonly profiles: Map<Group, Profile>;

  constructor(
    private readonly groups: readonly Group[],
    profiles: readonly Profile[],
    private readonly server: Server,
  ) {
    this.profiles = new Map(profiles.map((profile) => [profile.group, profile]));
    const candidates = new Set<Profile>();
    for (const profile of profiles) {
      const obstacle = dangerOf(profile, server) ?? profile.stays ?? this.drawbackOf(profile);
      if (!obstacle) candidates.add(profile);
      this.verdicts.set(profile, { route: null, obstacle: obstacle ?? 'mixed' });
    }
    // Routes may not overlap, so the route of a short prefix also takes the groups of longer ones.
    const prefixes = [...new Set([...candidates].map(({ group }) => group.shape.prefix))].sort();
    for (const prefix of prefixes) {
      if (!this.routes.some((route) => prefix.startsWith(route.prefix))) this.tryRoute(prefix, candidates, prefixes);
    }
  }

  private routedBytes(members: readonly Profile[], prefix: string, buckets: number): number {
    const strip = Buffer.byteLength(this.server.keyPrefix + prefix);
    const packings = members.map(({ packing }) => packing(strip, { compactKeys: true, compress: true }));
    const entries = packings.flatMap((packing) => packing.entries);
    return estimatePacked(entries, buckets, true, this.server) + sum(packings, ({ extra }) => extra);
  }

  private drawbackOf(profile: Profile): Obstacle | undefined {
    const { prefix } = profile.group.shape;
    const { keyPrefix } = this.server;
    const isTaken = ({ routePrefix }: FoundNamespace) => routePrefix && overlap(keyPrefix + prefix, routePrefix);
    if (prefix !== '' && [...this.server.namespaces.values()].some(isTaken)) return 'routed';
    if (profile.count < FEW_KEYS) return 'few';
    if (this.routedBytes([profile], prefix, 1) >= profile.bytes * WORTHWHILE) return 'large';
    return prefix === '' ? 'no-prefix' : undefined;
  }

  /** Splits the groups that have keys with this prefix into those that a route covers, and its `except` patterns. */
  private part(prefix: string, types: string[], candidates: ReadonlySet<Profile>): [Profile[], except: string[]] {
    const { keyPrefix } = this.server;
    const under = this.groups.filter(
      (group) => types.includes(group.type) && touches(`${escapeGlob(prefix)}*`, group, keyPrefix),
    );
    const hits = (group: Group, other: Profile) => touches(group.shape.pattern, other.group, keyPrefix);
    const mayGo = (group: Group) => {
      const profile = this.profiles.get(group);
      return profile && !dangerOf(profile, this.server) && group.shape.label.startsWith(prefix) ? [profile] : [];
    };

    const staying = under.filter((group) => mayGo(group).length === 0);
    const free = under.flatMap(mayGo).filter((profile) => !staying.some((group) => hits(group, profile)));
    let members = free.filter((profile) => candidates.has(profile));
    // A group that saves nothing is packed too, if an `except` pattern for it would also exclude a group that pays.
    for (let before = 0; members.length > before;) {
      before = members.length;
      members = free.filter((one) => members.some((other) => one === other || hits(one.group, other)));
    }
    const caught = (group: Group) => mayGo(group).some((profile) => !free.includes(profile));
    const left = under.filter((group) => !members.some((member) => member.group === group));
    const needed = left.filter((group) => !caught(group) || !members.some((member) => hits(group, member)));
    const leaks = left.some((group) => !needed.includes(group) && !this.allMatch(group, needed));
    return leaks ? [[], []] : [members, [...new Set(needed.map(({ shape }) => shape.pattern))].sort()];
  }

  /** Whether the patterns of other groups match all the sampled names of this one. */
  private allMatch({ names }: Group, others: Group[]): boolean {
    const tests = others.map(({ shape }) =>
      compileGlob(Buffer.from(escapeGlob(this.server.keyPrefix) + shape.pattern)),
    );
    return names.items.every((name) => tests.some((test) => test(name)));
  }

  /** What a route with this prefix and these types would cover, and the memory of that `now` and as `bytes` packed. */
  private plan(prefix: string, types: string[], candidates: ReadonlySet<Profile>) {
    const [members, except] = this.part(prefix, types, candidates);
    if (!members.some(({ group }) => group.shape.prefix === prefix)) return undefined;
    const [slots, now] = [sum(members, (member) => member.slots), sum(members, (member) => member.bytes)];
    const bytes = this.routedBytes(members, prefix, this.server.isCluster ? Math.min(SLOTS, slots) : fewBuckets(false));
    return { members, except, now, bytes };
  }

  private tryRoute(prefix: string, candidates: ReadonlySet<Profile>, prefixes: string[]): void {
    const { isCluster } = this.server;
    // Taking hashes can lose more than it gains, because the `except` pattern for other hashes may match strings too.
    const choices = isIndexed(prefix, this.server) ? [['string']] : [['string'], ['string', 'hash']];
    const plans = choices.flatMap((types) => this.plan(prefix, types, candidates) ?? []);
    const [best] = plans.sort((a, b) => b.now - b.bytes - (a.now - a.bytes));
    if (!best) return;
    const { members, except, now, bytes } = best;
    if (!pays(now, bytes)) {
      for (const member of members) {
        if (candidates.has(member)) this.verdicts.set(member, { route: null, obstacle: isCluster ? 'cluster' : 'few' });
      }
      return;
    }
    const namespace = this.nameFor(prefix, prefixes);
    this.routes.push({ prefix, namespace });
    const route: RouteAdvice = { namespace, pattern: `${escapeGlob(prefix)}*`, except };
    if (members.some(({ group }) => group.type === 'hash')) route.types = ['string', 'hash'];
    const alone = new Map(members.map((member) => [member, this.routedBytes([member], prefix, 1)]));
    const total = sum([...alone.values()], (own) => own);
    for (const [member, own] of alone) this.verdicts.set(member, { route, bytes: Math.round((bytes * own) / total) });
  }

  /** A namespace that does not exist, that no other route has, and whose own keys no route covers. */
  private nameFor(prefix: string, prefixes: string[]): string {
    const name = prefix.match(/[\p{L}\p{N}]+/gu)?.join('-') ?? 'keys';
    const { keyPrefix } = this.server;
    const covered = [
      ...prefixes.map((other) => keyPrefix + other),
      ...[...this.server.namespaces.values()]
        .flatMap(({ routePrefix }) => routePrefix ?? [])
        .filter((other) => other.length > keyPrefix.length),
    ];
    for (let attempt = 0; ; attempt++) {
      const namespace = `${attempt === 0 ? 'packed' : `${attempt + 1}-packed`}:${name}`;
      const isTaken =
        this.server.namespaces.has(namespace) || this.routes.some((route) => route.namespace === namespace);
      if (!isTaken && !covered.some((other) => overlap(`${keyPrefix}${namespace}:`, other))) return namespace;
    }
  }
}
