import { describe, PackError } from '../errors';
import { Coverage } from '../format/coverage';
import { type Data, toKey } from '../format/data';
import { compileGlob, escapeGlob, literalStart, overlaps, startingWith } from '../format/glob';
import { patternOf, type StoredRoute } from '../format/manifest';
import { hashTag, Names } from '../format/names';
import { isKeyType, type KeyType } from '../format/types';
import { type PackOptions, type Rule, splitOptions } from '../namespace/options';
import type { OpenOptions } from '../namespace/reconcile';
import { refuseStoredOverlap } from './stored-overlap';

interface OwnOptions {
  /**
   * Patterns of keys that stay ordinary keys, such as those that a library's own Lua scripts use.
   * @example redis.packRoute('sessions', 'sess:*', { except: ['sess:*:lock'] });
   */
  except?: string | readonly string[];
  /**
   * The state in which a new route starts. With the default, `plain`, nothing is packed until `packhash move`.
   * Give `packed` only if no process without the route uses these keys.
   * @example redis.packRoute('sessions', 'sess:*', { start: 'packed' });
   */
  start?: 'plain' | 'packed';
  /**
   * The types of key to pack. Default `['string']`. A type that is added to a packed route is packed by the next move.
   * @example redis.packRoute('packed:user', 'user:*', { types: ['string', 'hash'] });
   */
  types?: readonly KeyType[];
}

/** The options of `packRoute`, which include those of `packDefine`. `compress` is on by default. */
export type RouteOptions = OwnOptions & PackOptions;

const isPattern = (value: unknown) => typeof value === 'string' && value !== '';

export const PATTERNS: Rule = ['a pattern or an array of patterns', (value) => [value].flat().every(isPattern)];

export const ROUTE_RULES: Record<keyof OwnOptions, Rule> = {
  except: PATTERNS,
  start: ["'plain' or 'packed'", (value) => value === 'plain' || value === 'packed'],
  types: [
    "['string'] or ['string', 'hash']",
    (value) => Array.isArray(value) && value.includes('string') && value.every(isKeyType),
  ],
};

/** A pattern as it is stored, with the `keyPrefix`. */
function parsePattern(namespace: string, pattern: unknown, keyPrefix: string): Pick<StoredRoute, 'prefix' | 'match'> {
  const { text, rest } = literalStart(typeof pattern === 'string' ? pattern : '');
  const [prefix, endsInStar] = [keyPrefix + text, /^\*+$/.test(rest)];
  if (endsInStar && text !== '') return { prefix };
  if (!endsInStar && rest !== '') return { prefix, match: escapeGlob(prefix) + rest };
  const hint = /[*?]/.test(namespace) ? ". The namespace comes first, as in packRoute('packed:sess', 'sess:*')" : '';
  throw new PackError(
    'INVALID_ARGUMENT',
    `A route's pattern must have a wildcard and be more than *, such as 'sess:*' or '*:profile', not ${describe(pattern)}${hint}`,
  );
}

/** The patterns of an `except` option as they are stored: with the `keyPrefix`, and in order. */
export function exceptionsOf(given: OwnOptions['except'], keyPrefix: string, pattern: string): string[] {
  const except = [...new Set([given ?? []].flat())].map((glob) => escapeGlob(keyPrefix) + glob).sort();
  const idle = except.find((glob) => !overlaps(pattern, glob));
  if (idle === undefined) return except;
  throw new PackError(
    'INVALID_OPTION',
    `The except pattern ${describe(idle)} matches no key of the route ${describe(pattern)}. ` +
      "It is compared with the whole key, so start it as the route's pattern starts",
  );
}

/** What a route has to know of its client. */
export interface RouteClient {
  readonly prefix: string;
  readonly isCluster: boolean;
}

/** Which keys of a client belong to one namespace. All names here include the client's `keyPrefix`. */
export class Route {
  readonly pattern: string;
  /** The literal start of the pattern, which a packed key does without. */
  readonly prefix: string;
  readonly names: Names;
  readonly options: OpenOptions & { readonly route: StoredRoute };
  private readonly coverage: Coverage;
  private readonly exceptions: ((key: Data) => boolean)[];

  constructor(
    readonly namespace: string,
    pattern: unknown,
    given: unknown,
    client: RouteClient,
  ) {
    this.names = new Names(client.prefix, namespace);
    const keys = parsePattern(namespace, pattern, client.prefix);
    [this.pattern, this.prefix, this.coverage] = [patternOf(keys), keys.prefix, new Coverage(keys)];
    const [own, rest] = splitOptions<OwnOptions>(given, ROUTE_RULES);
    const except = exceptionsOf(own.except, client.prefix, this.pattern);
    this.exceptions = except.map(compileGlob);

    // A hash tag in the keyPrefix already keeps the keys and the buckets in one slot.
    const bySlot = client.isCluster && hashTag(client.prefix) === undefined;
    const refuse = (why: string) => new PackError('INVALID_OPTION', why);
    if (rest.grow === false) throw refuse('A route does not go with grow: false');
    if (bySlot && rest.buckets !== undefined)
      throw refuse('On a Cluster a route has one bucket per slot, so it takes no buckets option');
    if (bySlot && this.names.tag !== undefined) {
      throw new PackError(
        'INVALID_NAMESPACE',
        `On a Cluster a route's namespace cannot have a hash tag, as ${describe(namespace)} has`,
      );
    }
    const route = { ...keys, except, bySlot, state: own.start ?? 'plain', moves: 0 };
    const types = [...new Set(own.types)].filter((type) => type !== 'string').sort();
    if (types.length > 0) Object.assign(route, { types, packs: own.start === 'packed' ? types : undefined });
    this.options = { ...rest, route, prefersCompress: true, beforeStartingPacked: refuseStoredOverlap };
  }

  /** A copy that differs in these members. */
  with(members: Partial<Pick<Route, 'namespace' | 'options'>>): Route {
    return Object.assign(Object.create(Route.prototype) as Route, this, members);
  }

  /** The same route for a duplicate with another `keyPrefix`, or nothing if that client can name none of its keys. */
  under(keyPrefix: string): Route[] {
    const whole = this.names.stem.slice(0, -1);
    if (whole.startsWith(keyPrefix) && whole !== keyPrefix)
      return [this.with({ namespace: whole.slice(keyPrefix.length) })];
    if (!overlaps(this.pattern, startingWith(keyPrefix))) return [];
    throw new PackError(
      'INVALID_OPTION',
      `A duplicate with the keyPrefix ${describe(keyPrefix)} has keys in the route ${describe(this.pattern)}, ` +
        `but cannot reach its namespace ${describe(whole)}. Use a shorter keyPrefix`,
    );
  }

  /** An exception may still apply to a name that it covers. */
  covers(name: Data): boolean {
    return this.coverage.has(name);
  }

  /** Whether this client's own `except` has the name. It is the stored list that is in force. */
  excepts(name: Data): boolean {
    return this.exceptions.length > 0 && this.exceptions.some((matches) => matches(name));
  }

  /** Whether this client's own `except` leaves to the other route the keys that match both. */
  leavesTo(other: Route): boolean {
    return this.options.route.except.includes(other.pattern);
  }

  /** The packed key of a name that it covers. */
  keyOf(name: Data): Data {
    const { prefix } = this;
    return typeof name === 'string' ? name.slice(prefix.length) : toKey(name.subarray(Buffer.byteLength(prefix)));
  }
}
