/** Chooses the routes that would save memory. A route has the pattern of a group, and covers only groups that were asked for. */
import { compileGlob, escapeGlob, literalStart, overlaps, startingWith } from '../../format/glob';
import { SLOTS } from '../../format/slots';
import { fewBuckets } from '../../namespace/propose';
import { namespaceFor } from '../../routes/plan';
import { estimatePacked, sum } from './estimate';
import { FEW_KEYS, type Group, SCRIPTED } from './grouping';
import { TYPES } from './inspect';
import type { Obstacle } from './obstacle';
import type { Profile } from './profile';
import type { Server } from './server';
import { ANY } from './shapes';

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

/** The default prefixes of Bull, BullMQ, rate-limiter-flexible and rate-limit-redis, which run Lua even if no watch sees it. */
const [QUEUES, RATE_LIMITERS] = [/^\{?bull\}?:/, /^\{?(?:rlflx|rl)\}?:/];

/** Tells whether a name, which has the `keyPrefix`, matches a pattern that has not. */
export const matcherOf = (pattern: string, { keyPrefix }: Server) => compileGlob(escapeGlob(keyPrefix) + pattern);

/** Whether a pattern matches any of the sampled names of a group. */
export const touches = (pattern: string, { names }: Group, server: Server) =>
  names.items.some(matcherOf(pattern, server));

/** Why scripts are likely to use a group's keys. A route refuses a script whatever the type of its key. */
function scriptsOn({ type, shape }: Group): Obstacle | undefined {
  if (shape.isLock) return 'lock';
  if (QUEUES.test(shape.label)) return 'queue';
  return type === SCRIPTED || RATE_LIMITERS.test(shape.label) ? 'scripts' : undefined;
}

/** `groups` are all that a route could cover; `profiles` are of those that were asked for. */
export class Advisor {
  readonly verdicts = new Map<Profile, Verdict>();
  private readonly routes: RouteAdvice[] = [];
  private readonly profiles: Map<Group, Profile>;
  /** The patterns of the routes that the server has, without the `keyPrefix`. */
  private readonly stored: string[];
  /** The groups that would be smaller packed, however few their keys are, and that no route has taken yet. */
  private readonly wanted = new Set<Group>();

  constructor(
    private readonly groups: readonly Group[],
    profiles: readonly Profile[],
    private readonly server: Server,
  ) {
    const start = escapeGlob(server.keyPrefix);
    this.profiles = new Map(profiles.map((profile) => [profile.group, profile]));
    this.stored = [...server.namespaces.values()].flatMap(({ routePattern }) =>
      routePattern?.startsWith(start) ? routePattern.slice(start.length) : [],
    );
    for (const profile of profiles) {
      const obstacle = this.dangerOf(profile) ?? profile.stays ?? this.drawbackOf(profile);
      if (!obstacle) this.wanted.add(profile.group);
      this.leave(profile, obstacle ?? 'few');
    }
    // The widest patterns go first, so that user:* also takes user:<id>:email.
    // A group of leftovers goes last, because its pattern says little of its keys.
    const rank = ({ group: { shape, pattern } }: Profile) =>
      shape.tokens.includes(ANY) ? Number.MAX_SAFE_INTEGER : pattern.replaceAll('*', '').length;
    for (const profile of profiles.toSorted((a, b) => rank(a) - rank(b) || b.bytes - a.bytes)) {
      if (this.wanted.has(profile.group) && profile.count >= FEW_KEYS) this.tryRoute(profile);
    }
    if (savingOf(this.verdicts) > server.setupBytes) return;
    for (const [profile, { route }] of this.verdicts) if (route) this.leave(profile, 'few');
  }

  private leave(profile: Profile, obstacle: Obstacle): void {
    this.verdicts.set(profile, { route: null, obstacle });
  }

  private isIndexed(pattern: string): boolean {
    const { indexed, keyPrefix } = this.server;
    return indexed.some((prefix) => overlaps(escapeGlob(keyPrefix) + pattern, startingWith(prefix)));
  }

  /** Why a group's keys must stay plain, whatever packing would save. */
  private dangerOf({ group, danger }: Profile): Obstacle | undefined {
    if (!TYPES[group.type]?.pack) return 'type';
    return scriptsOn(group) ?? (group.type === 'hash' && this.isIndexed(group.pattern) ? 'indexed' : danger);
  }

  private drawbackOf(profile: Profile): Obstacle | undefined {
    const { group, count, bytes } = profile;
    if (this.stored.some((pattern) => touches(pattern, group, this.server))) return 'routed';
    return count >= FEW_KEYS && this.routedBytes([profile], group.pattern, 1) >= bytes * WORTHWHILE
      ? 'large'
      : undefined;
  }

  private routedBytes(members: readonly Profile[], pattern: string, buckets: number): number {
    const strip = Buffer.byteLength(this.server.keyPrefix + literalStart(pattern).text);
    const packings = members.map(({ packing }) => packing(strip, { compactKeys: true, compress: true }));
    const entries = packings.flatMap((packing) => packing.entries);
    return estimatePacked(entries, buckets, true, this.server) + sum(packings, ({ extra }) => extra);
  }

  /** What a route with this pattern and these types would cover, or why it cannot cover `seed`. */
  private draft(match: string, seed: Group, types: string[]) {
    const { server } = this;
    const matches = matcherOf(match, server);
    const under = this.groups.filter(({ names }) => names.items.some(matches));
    const mustStay = (group: Group) => {
      const profile = this.profiles.get(group);
      return scriptsOn(group) ?? (types.includes(group.type) && (!profile || this.dangerOf(profile)) && 'mixed');
    };
    const staying = under.filter(mustStay);
    const blocker = staying.find(({ pattern }) => touches(pattern, seed, server));
    if (blocker) return blocker.type === SCRIPTED ? 'scripts' : 'mixed';

    const rivals = this.routes.filter(({ except }) => !except.includes(match)).map(({ pattern }) => pattern);
    const except = [...this.stored, ...rivals].filter((pattern) => overlaps(pattern, match));
    if (except.some((pattern) => touches(pattern, seed, server))) return 'mixed';
    except.push(...staying.map(({ pattern }) => pattern));

    const isCovered = (group: Group) => !except.some((pattern) => touches(pattern, group, server));
    const fits = (group: Group) => types.includes(group.type) && group.names.items.every(matches);
    const taken = under.filter((group) => this.wanted.has(group) && fits(group) && isCovered(group));
    // The other groups gain nothing and their writes would cost more, so they are left out where a pattern can do that.
    for (const other of under.filter((group) => !taken.includes(group) && isCovered(group))) {
      if (!taken.some((group) => touches(other.pattern, group, server))) except.push(other.pattern);
    }
    const members = under
      .filter((group) => fits(group) && isCovered(group))
      .flatMap((group) => this.profiles.get(group) ?? []);
    const [slots, now] = [sum(members, (member) => member.slots), sum(members, (member) => member.bytes)];
    const buckets = server.isCluster ? Math.min(SLOTS, slots) : fewBuckets(false);
    return { members, except: [...new Set(except)].sort(), now, bytes: this.routedBytes(members, match, buckets) };
  }

  private tryRoute(seed: Profile): void {
    const { type } = seed.group;
    // All keys of one Keyv start with its namespace and `::`, and the store's `takeOver` routes them as one.
    const pattern = seed.group.pattern.replace(/^([^*?[]+?::).*/s, '$1*');
    if (!/[^*]/.test(pattern)) return this.leave(seed, 'no-prefix');
    // Taking hashes can lose more than it gains, because the `except` pattern for other hashes may match strings too.
    const choices = [['string'], ...(this.isIndexed(pattern) ? [] : [['string', 'hash']])];
    const drafts = choices
      .filter((types) => types.includes(type))
      .map((types) => this.draft(pattern, seed.group, types));
    const [best] = drafts.filter((one) => typeof one !== 'string').sort((a, b) => b.now - b.bytes - (a.now - a.bytes));
    if (!best) return this.leave(seed, drafts.includes('scripts') ? 'scripts' : 'mixed');
    const { members, except, now, bytes } = best;
    if (!pays(now, bytes)) return this.leave(seed, this.server.isCluster ? 'cluster' : 'few');

    const route: RouteAdvice = { namespace: this.nameFor(pattern), pattern, except };
    if (members.some(({ group }) => group.type === 'hash')) route.types = ['string', 'hash'];
    this.routes.push(route);
    const alone = new Map(members.map((member) => [member, this.routedBytes([member], pattern, 1)]));
    const total = sum([...alone.values()], (own) => own);
    for (const [member, own] of alone) {
      this.wanted.delete(member.group);
      this.verdicts.set(member, { route, bytes: Math.round((bytes * own) / total) });
    }
  }

  /** A namespace that does not exist, that no other route has, and that does not start as the keys of a route do. */
  private nameFor(pattern: string): string {
    const patterns = [...this.stored, ...this.routes.map((route) => route.pattern), pattern];
    const starts = [...patterns, ...[...this.wanted].map((group) => group.pattern)]
      .map((other) => literalStart(other).text)
      .filter((start) => start !== '');
    for (let attempt = 1; ; attempt++) {
      const name = (attempt > 1 ? `${attempt}-` : '') + namespaceFor(pattern);
      const isTaken = this.server.namespaces.has(name) || this.routes.some((route) => route.namespace === name);
      if (!isTaken && !starts.some((start) => `${name}:`.startsWith(start) || start.startsWith(`${name}:`)))
        return name;
    }
  }
}

/** What the routes save on their keys. */
export const savingOf = (verdicts: Advisor['verdicts']) =>
  sum([...verdicts], ([{ bytes }, verdict]) => (verdict.route ? bytes - verdict.bytes : 0));
