/** Keeps a move back, an export or a copy from making the server evict. */
import type { Entry } from '../../commands/scan';
import { PackError } from '../../errors';
import { decodeHash } from '../../format/hash';
import { isPlaceholder, type KeyType } from '../../format/types';
import type { Keyspace } from '../../server/keyspace';
import type { Finding } from './findings';
import type { PackedSource } from './packed-source';
import type { Sink } from './transfer';

/** The memory that a tool needs, against what there is. */
export interface Room {
  /** An estimate of how many bytes the servers' memory grows by. */
  needed: number;
  /** The bytes left below `maxmemory`, less a reserve. Null if there is no limit, or INFO is denied. */
  free: number | null;
}

export const MAKE_ROOM = 'Raise maxmemory or free some memory, and run it again';

/** Left free for the application's writes and for the buffers of clients: a share of `maxmemory`, and some bytes. */
const [RESERVED_SHARE, RESERVED_BYTES] = [0.02, 512 * 1024];

const megabytes = (bytes: number) => `${(bytes / 1e6).toFixed(1)} MB`;

/** What jemalloc gives for a request: there are four sizes between two powers of two. */
function allocated(bytes: number): number {
  const step = Math.max(16, 2 ** Math.floor(Math.log2(bytes)) / 4);
  return Math.ceil(bytes / step) * step;
}

/** With Redis's default limits, a hash is a listpack unless it has an item of over 64 bytes. */
function valueBytes(type: KeyType, value: Buffer): number {
  if (type === 'string') return allocated(value.length + 6);
  const items = decodeHash(value);
  if (items.every(({ length }) => length <= 64)) return allocated(value.length + items.length + 7);
  return items.reduce((sum, { length }) => sum + 20 + allocated(length + 4), 96);
}

/** An ordinary key, without its slots in the database's tables. */
export const plainBytes = (prefix: string, { key, type, value, deadline }: Entry) =>
  32 + allocated(prefix.length + key.length + 4) + valueBytes(type, value) + (deadline ? 24 : 0);

/** An entry whose value is stored in this many bytes. A long one lies in an overflow, which is a hash table. */
export const packedBytes = ({ key, deadline }: Entry, stored: number) =>
  key.length + stored + (deadline ? 7 : 0) + (stored > 64 ? 48 : 5);

/** The bytes of the new table that Redis makes, all at once, when its keys pass a power of two. */
function tableGrowth(count: number, added: number): number {
  const slots = (keys: number) => 2 ** Math.ceil(Math.log2(Math.max(keys, 4)));
  return slots(count + added) > slots(count) ? 8 * slots(count + added) : 0;
}

/** The state of the masters' memory at one moment. */
async function readMemory(keyspace: Keyspace) {
  const masters = await keyspace.status();
  // Keys spread evenly over a Cluster, so its fullest master decides.
  const left = masters.flatMap(({ maxmemory, counted }) =>
    maxmemory ? maxmemory * (1 - RESERVED_SHARE) - RESERVED_BYTES - counted : [],
  );
  return {
    isKnown: masters.every(({ maxmemory }) => maxmemory !== undefined),
    evicted: masters.reduce((sum, { evicted }) => sum + evicted, 0),
    free: left.length > 0 ? Math.max(0, Math.floor(Math.min(...left) * masters.length)) : null,
    /** What the database's tables of keys and of deadlines grow by. */
    growthFor: (added: number, timed: number) =>
      masters.reduce(
        (sum, { keys, expires }) =>
          sum + tableGrowth(keys, added / masters.length) + tableGrowth(expires, timed / masters.length),
        0,
      ),
  };
}

/** A sink for packed entries, with what it adds to the server's memory. */
export interface SizedSink extends Sink<Entry> {
  /** Whether each entry becomes a Redis key. */
  readonly makesKeys: boolean;
  /** The bytes by which writing an entry makes the server's memory grow. */
  cost(entry: Entry): number;
}

const countTimed = (entries: Entry[]) => entries.filter(({ deadline }) => deadline > 0).length;

/**
 * Estimates what the source's entries would take in the sink. It reads them only in a dry run, or if the server has a
 * limit. It throws if a model is lost.
 */
export async function forecast(keyspace: Keyspace, source: PackedSource, sink: SizedSink, dryRun: boolean) {
  await source.requireModels();
  const { isKnown, free, growthFor } = await readMemory(keyspace);
  let [entries, timed, bytes] = [0, 0, 0];
  for await (const page of dryRun || free !== null ? source.pages() : []) {
    const taken = page.filter(({ stored }) => !isPlaceholder(stored));
    entries += taken.length;
    timed += countTimed(taken);
    for (const entry of taken) bytes += sink.cost(entry);
  }
  const needed = Math.max(0, bytes) + (sink.makesKeys ? growthFor(entries, timed) : 0);
  const findings: Finding[] = isKnown ? [] : ['Could not check that the server has room: INFO is denied'];
  if (free !== null && needed > free) {
    const message = `The keys need about ${megabytes(needed)} more memory, and ${megabytes(free)} can be used below maxmemory`;
    findings.push({ code: 'NO_ROOM', message, remedy: MAKE_ROOM });
  }
  if (dryRun && source.failure) findings.push(source.failure.message);
  return { entries, room: { needed, free }, findings };
}

/** The same sink, which throws in place of a write that there is no room for, and once the server has evicted. */
export async function withinRoom(keyspace: Keyspace, sink: SizedSink): Promise<Sink<Entry>> {
  const start = await readMemory(keyspace);

  async function requireRoom(entries: Entry[]): Promise<void> {
    const now = await readMemory(keyspace);
    const evicted = now.evicted - start.evicted;
    if (evicted > 0) {
      throw new PackError('NO_ROOM', `Stopped, because the server has evicted ${evicted} keys meanwhile. ${MAKE_ROOM}`);
    }
    // For a moment a value is in the query buffer, in the script's arguments and in its new place.
    const bytes = entries.reduce(
      (sum, { key, value, stored }) => sum + 3 * (key.length + value.length + 64) + stored.length,
      0,
    );
    if (bytes + (sink.makesKeys ? now.growthFor(entries.length, countTimed(entries)) : 0) > (now.free ?? Infinity)) {
      throw new PackError('NO_ROOM', `Stopped before the server reaches maxmemory. No key is lost. ${MAKE_ROOM}`);
    }
  }

  return {
    isSerial: start.free !== null,
    write: (entries) => requireRoom(entries).then(() => sink.write(entries)),
    end: () => requireRoom([]),
  };
}
