import { FORMAT, HEADER_BYTES, HEADER_MAGIC } from './constants';
import { PackError } from '../errors';
import { Dictionary } from './dictionary';
import { startingWith } from './glob';
import { MAX_BUCKETS } from './sizing';
import { SLOTS } from './slots';
import { isKeyType, type KeyType } from './types';

const COMPACT_KEYS = 1;

/** The format of a manifest whose route has a `match`. Version 2 would go by the prefix alone, and refuses this. */
const MATCH_FORMAT = 4;

const ROUTE_STATES = ['plain', 'mixed', 'packed'] as const;
export type RouteState = (typeof ROUTE_STATES)[number];

export interface StoredRoute {
  /** What the routed keys start with, which may be nothing. It and all patterns include the client's `keyPrefix`. */
  readonly prefix: string;
  /** The whole pattern, unless that is the prefix and one star. */
  readonly match?: string;
  readonly except: readonly string[];
  /** Whether a key's bucket is the one in its Cluster slot. */
  readonly bySlot: boolean;
  readonly state: RouteState;
  /** How often a move has begun or changed the state. A scan starts over when this does, and an older move stops. */
  readonly moves: number;
  /** Set once a routed client has called a command on the keys in the state `plain`. */
  readonly used?: boolean;
  /** The types beside strings that the route covers, and those of them that a move has packed. */
  readonly types?: readonly KeyType[];
  readonly packs?: readonly KeyType[];
}

/** The keys of a route as a pattern, with the `keyPrefix`. */
export const patternOf = ({ prefix, match }: Pick<StoredRoute, 'prefix' | 'match'>) => match ?? startingWith(prefix);

/** A new model pushes the oldest off a list of this many. That one stays stored, and readers fetch it by its id. */
export const LISTED_MODELS = 32;

/** A model in the manifest's list, with what the namespace was like when it was learned. */
export interface ModelNote {
  readonly id: string;
  /** Roughly how many entries there were. */
  readonly entries: number;
  /** Stored bytes per byte of value, on values that it had not seen. */
  readonly ratio: number;
}

/** What every client of a namespace has to agree on. */
export interface Manifest {
  /** The format of its entries. The first write raises it to `FORMAT`. */
  readonly format: number;
  /** Whether its buckets are named `<ns>:packhash:<n>`. */
  readonly ownNames: boolean;
  readonly buckets: number;
  readonly grow: boolean;
  readonly compactKeys: boolean;
  readonly compress: boolean;
  readonly route?: StoredRoute;
  readonly dictionaries: readonly Dictionary[];
  /** The last is the one to write with. */
  readonly models: readonly ModelNote[];
}

const MARK = '{"packhash":';

/** The format that the stored manifest states. */
export const formatOf = ({ format, route }: Manifest) => (route?.match === undefined ? format : MATCH_FORMAT);

/** The order of the members is fixed, because the scripts compare the text up to `dictionaries`. */
export function serializeManifest(manifest: Manifest): string {
  const { buckets, grow, compactKeys, compress, route, dictionaries, models } = manifest;
  const format = formatOf(manifest);
  return JSON.stringify({
    packhash: format,
    buckets,
    grow,
    compactKeys: compactKeys ? COMPACT_KEYS : 0,
    compress: format === 1 ? undefined : compress,
    ownNames: manifest.ownNames || undefined,
    route: route && {
      prefix: route.prefix,
      match: route.match,
      except: route.except,
      bySlot: route.bySlot,
      state: route.state,
      moves: route.moves,
      used: route.used,
      types: route.types,
      packs: route.packs,
    },
    dictionaries: dictionaries.map(({ bytes }) => bytes.toString('base64')),
    models: models.length > 0 ? models : undefined,
  });
}

/** Whether a string key is the manifest, a model, or the header of a bucket, of any namespace. */
export function isBookkeeping(key: Buffer, value: Buffer): boolean {
  const name = key.toString();
  if (/:packhash:model:[\da-f]{6}(?:\{\d+\})?$/.test(name)) return true;
  if (value.length === HEADER_BYTES) {
    return value.toString('latin1', 0, 4) === HEADER_MAGIC && /:\d+(?:\{\w+\})?$/.test(name);
  }
  return value[0] === 0x7b && value.toString('latin1', 0, MARK.length) === MARK && name.endsWith(':packhash');
}

const membersOf = (value: unknown): Record<string, unknown> => ({ ...(value as object) });

function parseMembers(text: string): Record<string, unknown> {
  try {
    return membersOf(JSON.parse(text));
  } catch {
    return {};
  }
}

const isText = (value: unknown): value is string => typeof value === 'string' && value !== '';

function isRoute(value: unknown): value is StoredRoute {
  const { prefix, match, except, bySlot, state, moves, types = [], packs = [] } = membersOf(value);
  return (
    typeof prefix === 'string' &&
    isText(match ?? prefix) &&
    Array.isArray(except) &&
    except.every(isText) &&
    typeof bySlot === 'boolean' &&
    ROUTE_STATES.includes(state as RouteState) &&
    Number.isInteger(moves) &&
    [types, packs].every((list) => Array.isArray(list) && list.every(isKeyType))
  );
}

function isModelNote(value: unknown): value is ModelNote {
  const { id, entries, ratio } = membersOf(value);
  return isText(id) && /^[\da-f]{6}$/.test(id) && typeof entries === 'number' && typeof ratio === 'number';
}

export function parseManifest(name: string, text: string): Manifest {
  const {
    packhash,
    buckets,
    grow,
    compactKeys,
    compress = false,
    ownNames = false,
    route,
    dictionaries,
    models = [],
  } = parseMembers(text);
  const newer = (what: string, stored: number, known: number) =>
    new PackError(
      'UNSUPPORTED_FORMAT',
      `${name} has ${what} ${stored}, and this version of ioredis-packhash reads up to ${what} ${known}. Upgrade it`,
    );
  if (typeof packhash === 'number' && packhash > MATCH_FORMAT) throw newer('format', packhash, MATCH_FORMAT);
  if (typeof compactKeys === 'number' && compactKeys > COMPACT_KEYS) {
    throw newer('compact keys version', compactKeys, COMPACT_KEYS);
  }
  const valid =
    (packhash === 1 || packhash === 2 || packhash === 3 || packhash === 4) &&
    (packhash === MATCH_FORMAT) === (membersOf(route).match !== undefined) &&
    (ownNames === false || (ownNames === true && packhash >= 3)) &&
    typeof buckets === 'number' &&
    Number.isInteger(buckets) &&
    buckets >= 1 &&
    buckets <= MAX_BUCKETS &&
    typeof grow === 'boolean' &&
    (compactKeys === 0 || compactKeys === COMPACT_KEYS) &&
    typeof compress === 'boolean' &&
    (route === undefined || (isRoute(route) && (!route.bySlot || buckets === SLOTS))) &&
    Array.isArray(dictionaries) &&
    dictionaries.every(isText) &&
    Array.isArray(models) &&
    models.every(isModelNote);
  if (!valid) {
    throw new PackError(
      'NAMESPACE_TAKEN',
      `The key ${name} holds something that is not a manifest. Choose another namespace, or rename that key`,
    );
  }
  return {
    format: Math.min(packhash, FORMAT),
    ownNames,
    buckets,
    grow,
    compactKeys: compactKeys === COMPACT_KEYS,
    compress,
    route,
    dictionaries: dictionaries.map((entry) => new Dictionary(Buffer.from(entry, 'base64'))),
    models,
  };
}
