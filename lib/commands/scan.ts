import { Readable } from 'node:stream';
import { replyError } from '../errors';
import { decodeField } from '../format/field';
import { type Data, toBuffer, toKey, toValue } from '../format/data';
import { compileGlob } from '../format/glob';
import { isPlaceholder, type KeyType, typeOf } from '../format/types';
import type { Layout } from '../namespace/layout';
import type { Namespace } from '../namespace/namespace';
import type { OpenOptions } from '../namespace/reconcile';
import type { Session } from '../namespace/session';
import { type Place, walkOnce, WALK_BUDGET } from '../storage/walk';
import type { Reply } from '../ioredis/connection';
import { Operation } from '../send/operation';
import { integer, spread, syntaxError, text, word, wrongArity } from './arguments';
import { Call, decodeOrEvict } from './call';
import { decodeLate } from './decode';
import { NamespaceHandle } from './namespace-handle';
import type { Manner } from './namespaces';
import { Request } from './request';

const DEFAULT_COUNT = 10;
export const MAX_COUNT = 10_000;

/** Like SCAN, a call gives up after this many empty buckets per key asked for. */
const BUCKETS_PER_KEY = 10;
const MOST_BUCKETS = 1024;

const MOST_PAGE_BYTES = 4 * 1024 * 1024;

/** A cursor is `position * buckets + bucket`, with the position's sign moved into its lowest bit. */
function toCursor({ bucket, position }: Place, buckets: number): string {
  if (bucket >= buckets) return '0';
  return String(BigInt(position < 0 ? -2 * position - 1 : 2 * position) * BigInt(buckets) + BigInt(bucket));
}

function toPlace(cursor: bigint, buckets: number): Place {
  const folded = Number(cursor / BigInt(buckets));
  return { bucket: Number(cursor % BigInt(buckets)), position: folded % 2 === 1 ? -(folded + 1) / 2 : folded / 2 };
}

function parseScan(args: unknown[]): { cursor: bigint; count: number; matches: (key: Buffer) => boolean } {
  if (args.length === 0) throw wrongArity('scan');
  const digits = text(args[0]);
  if (!/^\d{1,20}$/.test(digits) || BigInt(digits) >= 2n ** 64n) throw replyError('invalid cursor');
  let count = DEFAULT_COUNT;
  let pattern: Data = '*';
  const options = spread(args, 1);
  for (let i = 0; i < options.length; i += 2) {
    const name = i + 1 < options.length ? word(options[i]) : '';
    if (name === 'MATCH') pattern = toValue(options[i + 1]);
    else if (name === 'COUNT') count = Number(integer(options[i + 1]));
    if (count < 1 || (name !== 'MATCH' && name !== 'COUNT')) throw syntaxError();
  }
  return { cursor: BigInt(digits), count, matches: compileGlob(toBuffer(pattern)) };
}

/** Reads on from `start` until it has about `count` entries, or has passed enough empty buckets. */
async function page(
  layout: Layout,
  start: Place,
  count: number,
  what: 'keys' | 'entries' | KeyType,
  wanted?: (bucket: number) => boolean,
) {
  const end = Math.min(layout.manifest.buckets, start.bucket + Math.min(count * BUCKETS_PER_KEY, MOST_BUCKETS));
  const width = what === 'entries' ? 3 : 1;
  let items: Reply[] = [];
  let place = start;
  let bytes = 0;
  let isWorthReading = wanted;
  let hasLookedAhead = !layout.location.isSpread;
  // Expired entries and empty leaves cost work and yield nothing, so the steps are bounded too.
  for (let steps = 0; place.bucket < end && items.length < count * width && bytes < count * 1024;) {
    if (isWorthReading?.(place.bucket) === false) {
      place = { bucket: place.bucket + 1, position: 0 };
      continue;
    }
    const budget = Math.min(count - items.length / width, WALK_BUDGET);
    const { next, found } = await walkOnce(layout, 'scan', place, end, budget, what);
    items = items.concat(found);
    for (const item of found) if (Buffer.isBuffer(item)) bytes += item.length;
    const spentBudget = next.position !== 0 || next.bucket < Math.min(end, place.bucket + layout.location.span);
    place = next;
    // When each bucket needs its own script and one was empty, a single round of EXISTS skips the other empty ones.
    if (found.length === 0 && place.position === 0 && !hasLookedAhead) {
      const ahead = Array.from({ length: end - place.bucket }, (_, i) => place.bucket + i);
      const existing = new Set(await layout.location.existing(wanted ? ahead.filter(wanted) : ahead));
      [isWorthReading, hasLookedAhead] = [(bucket) => existing.has(bucket), true];
    }
    if (spentBudget && ++steps * WALK_BUDGET >= count) break;
  }
  return { next: place, items };
}

/** Those of these keys that exist, in either form. It goes past the gate, where a routed SCAN holds up later commands. */
async function existing(session: Session, { location }: Layout, keys: Buffer[], type?: KeyType): Promise<Buffer[]> {
  if (keys.length === 0) return keys;
  const operations = keys.map((key) => new Operation('type', toKey(key)));
  const request = new Request((replies) => replies.map(String), operations);
  const handle = new NamespaceHandle(session.namespace(location.name, location.db), undefined);
  await handle.open(false).opening;
  const types = await new Promise<string[]>((resolve, reject) => {
    new Call(session, [handle], request, 'binary', { resolve, reject }).sendNow();
  });
  return keys.filter((_, i) => (type ? types[i] === type : types[i] !== 'none'));
}

/**
 * One step of a scan, in the buckets that are `wanted`. Gives the next cursor, and the keys of this type or of any.
 * The hashes that are unpacked for the moment are among them.
 */
export async function scanKeys(
  session: Session,
  layout: Layout,
  cursor: bigint,
  count: number,
  wanted?: (bucket: number) => boolean,
  type?: KeyType,
): Promise<[string, Buffer[]]> {
  const { buckets } = layout.manifest;
  const start = toPlace(cursor, buckets);
  const { next, items } = await page(layout, start, Math.min(count, MAX_COUNT), type ?? 'keys', wanted);
  const packed = items.filter((item) => Buffer.isBuffer(item)).map(decodeField);
  const placed = (items.filter(Array.isArray).flat() as Buffer[]).map(decodeField);
  return [toCursor(next, buckets), packed.concat(await existing(session, layout, placed, type))];
}

export async function scan(
  session: Session,
  name: unknown,
  args: unknown[],
  { binary, options }: Manner,
): Promise<[Data, Data[]]> {
  const namespace = session.namespace(name);
  const { cursor, count, matches } = parseScan(args);
  const [following, found] = await scanKeys(session, await session.open(namespace, false, options), cursor, count);
  const keys = found.filter(matches);
  return binary ? [Buffer.from(following), keys] : [following, keys.map(String)];
}

/** Like ioredis's `scanStream`: each chunk is a list of keys, and `close` ends the stream early. */
export function scanStream(
  step: (args: unknown[]) => Promise<[Data, Data[]]>,
  options?: { match?: Data; count?: number },
): Readable {
  const filter = [
    ...(options?.match === undefined ? [] : ['MATCH', options.match]),
    ...(options?.count ? ['COUNT', options.count] : []),
  ];
  let isClosed = false;
  async function* pages() {
    for (let cursor = ''; cursor !== '0' && !isClosed;) {
      const [next, keys] = await step([cursor || '0', ...filter]);
      cursor = next.toString();
      yield keys;
    }
  }
  return Object.assign(Readable.from(pages()), { close: () => (isClosed = true) });
}

export interface Entry {
  readonly key: Buffer;
  readonly type: KeyType;
  readonly value: Buffer;
  readonly stored: Buffer;
  /** In milliseconds since 1970, or 0 for none. */
  readonly deadline: number;
}

export interface Listing {
  readonly options?: OpenOptions;
  /** Decodes a value whose model or dictionary is not at hand. It gives null to leave the entry out. */
  readonly decode?: (stored: Buffer, key: Data) => Promise<Buffer | null>;
  readonly withPlaceholders?: boolean;
}

/** Every live entry, a page at a time. Compressed values can be a thousand times their size, which shortens a page. */
export async function* entryPages(
  session: Session,
  namespace: Namespace,
  { options, decode = (stored) => decodeLate(namespace, stored), withPlaceholders }: Listing = {},
): AsyncGenerator<Entry[]> {
  const layout = await session.open(namespace, false, options);
  for (let place: Place = { bucket: 0, position: 0 }; place.bucket < layout.manifest.buckets;) {
    const { next, items } = await page(layout, place, WALK_BUDGET, 'entries');
    place = next;
    for (let at = 0; at < items.length;) {
      const found: Entry[] = [];
      for (let bytes = 0; at < items.length && bytes < MOST_PAGE_BYTES; at += 3) {
        const [key, stored] = [decodeField(items[at] as Buffer), items[at + 1] as Buffer];
        if (isPlaceholder(stored) && !withPlaceholders) continue;
        let value: Buffer | null;
        try {
          value = (namespace.layout ?? layout).codec.decodeValue(stored);
        } catch {
          value = await decode(stored, toKey(key));
        }
        if (value) found.push({ key, type: typeOf(stored), value, stored, deadline: Number(items[at + 2]) });
        bytes += value?.length ?? 0;
      }
      if (found.length > 0) yield found;
    }
  }
}

export async function* entries(
  session: Session,
  name: unknown,
  db: number,
  { binary, options }: Manner,
): AsyncGenerator<[Data, Data]> {
  const namespace = session.namespace(name, db);
  const decode = (stored: Buffer, key: Data) => decodeOrEvict(session, namespace, key, stored);
  for await (const found of entryPages(session, namespace, { options, decode })) {
    for (const { key, type, value } of found) {
      if (type === 'string') yield binary ? [key, value] : [key.toString(), value.toString()];
    }
  }
}
