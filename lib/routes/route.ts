import { describe, PackError } from '../errors';
import { type Data, MAX_KEY_BYTES, toBuffer, toKey } from '../format/data';
import { compileGlob, escapeGlob, literalStart } from '../format/glob';
import { hashTag, Names } from '../format/names';
import { isKeyType, type KeyType } from '../format/types';
import { type PackOptions, type Rule, splitOptions } from '../namespace/options';
import type { OpenOptions } from '../namespace/reconcile';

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
    "an array of 'string' and, if wanted, 'hash'",
    (value) => Array.isArray(value) && value.includes('string') && value.every(isKeyType),
  ],
};

function prefixOf(namespace: string, pattern: unknown): string {
  const { text, rest } = literalStart(typeof pattern === 'string' ? pattern : '');
  if (text !== '' && rest === '*') return text;
  const hint = namespace.endsWith('*')
    ? "The namespace comes first, as in packRoute('packed:sess', 'sess:*')"
    : 'To leave some keys out, use the except option';
  throw new PackError(
    'INVALID_ARGUMENT',
    `A route's pattern must be a prefix followed by one *, such as 'sess:*', not ${describe(pattern)}. ${hint}`,
  );
}

function mayMatch(prefix: string, pattern: string): boolean {
  const { text } = literalStart(pattern);
  return text.startsWith(prefix) || prefix.startsWith(text);
}

/** The patterns of an `except` option as they are stored: with the `keyPrefix`, and in order. */
export function exceptionsOf(given: OwnOptions['except'], keyPrefix: string, routePrefix: string): string[] {
  const except = [...new Set([given ?? []].flat())].map((glob) => escapeGlob(keyPrefix) + glob).sort();
  const idle = except.find((glob) => !mayMatch(routePrefix, glob));
  if (idle === undefined) return except;
  throw new PackError(
    'INVALID_OPTION',
    `The except pattern ${describe(idle)} matches no key of the route ${describe(`${routePrefix}*`)}. ` +
      "It is compared with the whole key, so start it with the route's prefix",
  );
}

/** Which keys of a client belong to one namespace. All names here include the client's `keyPrefix`. */
export class Route {
  readonly prefix: string;
  readonly names: Names;
  readonly options: OpenOptions;
  private readonly prefixBytes: Buffer;
  private readonly exceptions: ((key: Buffer) => boolean)[];

  constructor(
    readonly namespace: string,
    pattern: unknown,
    given: unknown,
    client: { prefix: string; isCluster: boolean },
  ) {
    this.names = new Names(client.prefix, namespace);
    this.prefix = client.prefix + prefixOf(namespace, pattern);
    this.prefixBytes = Buffer.from(this.prefix);
    const [own, rest] = splitOptions<OwnOptions>(given, ROUTE_RULES);
    const except = exceptionsOf(own.except, client.prefix, this.prefix);
    this.exceptions = except.map((glob) => compileGlob(Buffer.from(glob)));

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
    this.refuseOverlap(this);
    const route = { prefix: this.prefix, except, bySlot, state: own.start ?? 'plain', moves: 0 };
    const types = [...new Set(own.types)].filter((type) => type !== 'string').sort();
    if (types.length > 0) Object.assign(route, { types, packs: own.start === 'packed' ? types : undefined });
    this.options = { ...rest, route, prefersCompress: true };
  }

  /** The same route for a duplicate with another `keyPrefix`, or nothing if that client can name none of its keys. */
  under(keyPrefix: string): Route[] {
    const whole = this.names.stem.slice(0, -1);
    if (whole.startsWith(keyPrefix) && whole !== keyPrefix)
      return [
        Object.assign(Object.create(Route.prototype) as Route, this, { namespace: whole.slice(keyPrefix.length) }),
      ];
    if (!this.mayMatch(escapeGlob(keyPrefix))) return [];
    throw new PackError(
      'INVALID_OPTION',
      `A duplicate with the keyPrefix ${describe(keyPrefix)} has keys in the route ${describe(`${this.prefix}*`)}, ` +
        `but cannot reach its namespace ${describe(whole)}. Use a shorter keyPrefix`,
    );
  }

  /** Throws if this route covers the names of the other's namespace, or if two routes share keys or a namespace. */
  refuseOverlap(other: Route): void {
    const pattern = describe(`${this.prefix}*`);
    if (other.names.overlaps(this.prefix)) {
      throw new PackError(
        'INVALID_NAMESPACE',
        `The pattern ${pattern} covers the keys of the namespace ${describe(other.namespace)} itself. ` +
          `Choose a namespace that starts differently, such as ${describe(`packed:${other.namespace}`)}`,
      );
    }
    if (other !== this && (other.namespace === this.namespace || other.prefix.startsWith(this.prefix))) {
      throw new PackError(
        'LAYOUT_CONFLICT',
        `The route ${pattern} of ${describe(this.namespace)} overlaps the route ${describe(`${other.prefix}*`)} of ` +
          `${describe(other.namespace)}. A key can have only one route, and a namespace only one`,
      );
    }
  }

  /** Whether a name has the route's prefix, and is short enough to be packed. An exception may still apply to it. */
  covers(name: Data): boolean {
    const { prefix, prefixBytes } = this;
    const starts =
      typeof name === 'string' ? name.startsWith(prefix) : prefixBytes.equals(name.subarray(0, prefixBytes.length));
    return (
      starts && (name.length * 3 <= MAX_KEY_BYTES || Buffer.byteLength(name) - prefixBytes.length <= MAX_KEY_BYTES)
    );
  }

  /** Whether this client's own `except` has the name. It is the stored list that is in force. */
  excepts(name: Data): boolean {
    return this.exceptions.length > 0 && this.exceptions.some((matches) => matches(toBuffer(name)));
  }

  /** The packed key of a name that it covers. */
  keyOf(name: Data): Data {
    return typeof name === 'string' ? name.slice(this.prefix.length) : toKey(name.subarray(this.prefixBytes.length));
  }

  /** False if no key that matches the pattern can be one of its own. */
  mayMatch(pattern: string): boolean {
    return mayMatch(this.prefix, pattern);
  }
}
