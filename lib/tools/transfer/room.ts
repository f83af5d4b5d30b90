/** How much memory entries take as ordinary keys, and how much the servers can still give without evicting. */
import type { Entry } from '../../commands/scan';
import { decodeHash } from '../../format/hash';
import type { KeyType } from '../../format/types';
import type { Connection } from '../../ioredis/connection';

/** The memory that a tool needs, against what there is. */
export interface Room {
  /** An estimate of how many bytes the servers' memory grows by. */
  needed: number;
  /** The bytes left below `maxmemory`, less a reserve. Null if there is no limit, or INFO is denied. */
  free: number | null;
}

/** Left free for the application's writes and for the buffers of clients: a share of `maxmemory`, and some bytes. */
const [RESERVED_SHARE, RESERVED_BYTES] = [0.02, 512 * 1024];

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
export class Memory {
  private constructor(
    private readonly infos: string[],
    private readonly db: number,
  ) {}

  static async read(connection: Connection, db: number): Promise<Memory> {
    const infos = await Promise.all(connection.askMasters(db).map((server) => server('info')));
    return new Memory(
      infos.map((info) => (info as Buffer | null)?.toString() ?? ''),
      db,
    );
  }

  get isKnown(): boolean {
    return this.infos.every((info) => /^maxmemory:/m.test(info));
  }

  get evicted(): number {
    return this.numbers('evicted_keys:').reduce((sum, count) => sum + count, 0);
  }

  /** Keys spread evenly over a Cluster, so its fullest master decides. */
  get free(): number | null {
    const [used, uncounted] = [this.numbers('used_memory:'), this.numbers('mem_not_counted_for_evict:')];
    const left = this.numbers('maxmemory:').flatMap((most, i) =>
      most > 0 ? most * (1 - RESERVED_SHARE) - RESERVED_BYTES - (used[i] ?? 0) + (uncounted[i] ?? 0) : [],
    );
    return left.length > 0 ? Math.max(0, Math.floor(Math.min(...left) * this.infos.length)) : null;
  }

  /** What the database's tables of keys and of deadlines grow by. */
  growthFor(keys: number, timed: number): number {
    const growth = (start: string, added: number) =>
      this.numbers(start).reduce((sum, count) => sum + tableGrowth(count, added / this.infos.length), 0);
    return growth(`db${this.db}:keys=`, keys) + growth(`db${this.db}:keys=\\d+,expires=`, timed);
  }

  /** For each master, the number that follows this start of a line. */
  private numbers(start: string): number[] {
    return this.infos.map((info) => Number(new RegExp(`^${start}(\\d+)`, 'm').exec(info)?.[1] ?? 0));
  }
}
