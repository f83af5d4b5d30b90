import { MAX_VALUE_BYTES } from '../format/constants';
import { escapeGlob } from '../format/glob';
import type { KeyType } from '../format/types';
import { CLUSTER_CONCURRENCY, fanOut, ranges } from '../fan-out';
import type { Connection, Payload, Reply, ScriptName } from '../ioredis/connection';
import { runScript } from './retry';
import { infoOf } from './info';
import { scanPages } from './scan';

/** This bounds how long one script holds the server. */
const KEYS_PER_SCRIPT = 256;

/** An ordinary key as it was read. */
export interface PlainKey {
  /** With the client's `keyPrefix`. */
  readonly name: Buffer;
  readonly type: KeyType;
  /** Undefined if it is past the limits of a packed value, or is a hash with field TTLs. */
  readonly value: Buffer | undefined;
  /** In milliseconds since 1970, or 0 for none. */
  readonly deadline: number;
}

export interface Reading {
  readonly types?: readonly KeyType[];
  readonly withDeadlines?: boolean;
  /** Gives only the first bytes of each value, and no deadline. */
  readonly onlyStart?: boolean | undefined;
}

/** The ordinary keys of one database, on one server or a whole Cluster. */
export class Keyspace {
  constructor(
    private readonly connection: Connection,
    private readonly db = connection.db,
    /** Set if there are shards behind the endpoint. */
    private readonly isSpread = false,
  ) {}

  get keyPrefix(): string {
    return this.connection.prefix;
  }

  /** A Cluster knows its masters only once it has served a command. */
  async ready(): Promise<void> {
    if (!this.connection.isReady) await this.run('identify', { keys: [`${this.connection.prefix}packhash`], args: [] });
  }

  /** Pages of the names that match a pattern behind the `keyPrefix`. */
  async *scan(pattern: string, type?: string, count?: number): AsyncGenerator<Buffer[]> {
    await this.ready();
    yield* scanPages(this.connection.masters(this.db), { match: escapeGlob(this.keyPrefix) + pattern, type, count });
  }

  /** The same pages, with only the names that `takes` accepts. */
  async *scanFor(
    pattern: string,
    takes: (name: Buffer) => boolean,
    type?: string,
    count?: number,
  ): AsyncGenerator<Buffer[]> {
    for await (const page of this.scan(pattern, type, count)) yield page.filter(takes);
  }

  /** Hands on the keys of these types among `names`, one script's reply at a time. Resolves to how many had another type. */
  async read(
    names: readonly Buffer[],
    { types = ['string'], withDeadlines, onlyStart }: Reading,
    use: (keys: PlainKey[]) => Promise<void> | void,
  ): Promise<number> {
    const args = [String(MAX_VALUE_BYTES), onlyStart ? 's' : withDeadlines ? 't' : '', ...types];
    let otherTypes = 0;
    await this.inGroups(names, async (group) => {
      for (let left = group; left.length > 0;) {
        const items = (await this.run('plain_read', { keys: left, args })) as (Buffer | null)[];
        const keys: PlainKey[] = [];
        for (const [i, name] of left.slice(0, items.length / 3).entries()) {
          const [found, value, deadline] = items.slice(3 * i, 3 * i + 3);
          const type = types.find((wanted) => wanted === String(found));
          if (type) keys.push({ name, type, value: value ?? undefined, deadline: Number(deadline) });
          else if (String(found) !== 'none') otherTypes++;
        }
        left = left.slice(items.length / 3);
        await use(keys);
      }
    });
    return otherTypes;
  }

  /** What the INFO of each master says of its memory and of this database. Where INFO is denied, `fields` is empty. */
  async status() {
    const infos = await Promise.all(this.connection.askMasters(this.db).map((server) => infoOf(server)));
    return infos.map((fields) => {
      const number = (name: string) => (fields.has(name) ? Number(fields.get(name)) : undefined);
      const [, keys = 0, expires = 0] = /^keys=(\d+),expires=(\d+)/.exec(fields.get(`db${this.db}`) ?? '') ?? [];
      return {
        fields,
        used: number('used_memory'),
        /** The part of that which counts against `maxmemory`. */
        counted: (number('used_memory') ?? 0) - (number('mem_not_counted_for_evict') ?? 0),
        maxmemory: number('maxmemory'),
        evicted: number('evicted_keys') ?? 0,
        keys: Number(keys),
        expires: Number(expires),
      };
    });
  }

  /** The `used_memory` of all masters together. Null where INFO is denied. */
  async usedMemory(): Promise<number | null> {
    const sizes = (await this.status()).flatMap(({ used }) => used ?? []);
    return sizes.length > 0 ? sizes.reduce((sum, size) => sum + size) : null;
  }

  /** How many keys all masters together have evicted. */
  async evictions(): Promise<number> {
    return (await this.status()).reduce((sum, { evicted }) => sum + evicted, 0);
  }

  /** Works through items in groups that one script can take: on a Cluster that is one key. */
  inGroups<T>(items: readonly T[], work: (group: T[], from: number) => Promise<void>): Promise<void> {
    const [size, width] = this.connection.isCluster || this.isSpread ? [1, CLUSTER_CONCURRENCY] : [KEYS_PER_SCRIPT, 2];
    return fanOut(ranges(items.length, size), width, ([from, to]) => work(items.slice(from, to), from));
  }

  run(script: ScriptName, payload: Payload): Promise<Reply> {
    return runScript(this.connection, script, this.db, payload);
  }
}
