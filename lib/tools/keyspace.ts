import { MAX_VALUE_BYTES } from '../format/data';
import { escapeGlob } from '../format/glob';
import { BATCH_OPERATIONS } from '../send/batch';
import { CLUSTER_CONCURRENCY, fanOut, ranges } from '../send/fan-out';
import type { Connection, Payload, Reply, ScriptName } from '../ioredis/connection';
import { runScript } from '../send/retry';
import { info } from '../server/facts';

const SCAN_COUNT = '1000';

/** A plain string key as it was read. */
export interface PlainKey {
  /** With the client's `keyPrefix`. */
  readonly name: Buffer;
  /** Undefined if it is past the limit of a packed value. */
  readonly value: Buffer | undefined;
  /** In milliseconds since 1970, or 0 for none. */
  readonly deadline: number;
  /** From MEMORY USAGE, or 0. */
  readonly memory: number;
}

/** The ordinary keys of one database, on one server or a whole Cluster. */
export class Keyspace {
  constructor(
    private readonly connection: Connection,
    private readonly db = connection.db,
    /** Set if there are shards behind the endpoint. */
    private readonly isSpread = false,
  ) {}

  /** A Cluster knows its masters only once it has served a command. */
  async ready(): Promise<void> {
    if (!this.connection.isReady) await this.run('identify', { keys: [`${this.connection.prefix}packhash`], args: [] });
  }

  /** Pages of the names that match a pattern behind the `keyPrefix`. */
  async *scan(pattern: string, type?: string): AsyncGenerator<Buffer[]> {
    await this.ready();
    const filter = [
      'MATCH',
      escapeGlob(this.connection.prefix) + pattern,
      'COUNT',
      SCAN_COUNT,
      ...(type ? ['TYPE', type] : []),
    ];
    for (const server of this.connection.masters(this.db)) {
      let cursor = '0';
      do {
        const [next, names] = (await server('scan', cursor, ...filter)) as [Buffer, Buffer[]];
        cursor = next.toString();
        if (names.length > 0) yield names;
      } while (cursor !== '0');
    }
  }

  /** The same pages, with only the names that `takes` accepts. */
  async *scanFor(pattern: string, takes: (name: Buffer) => boolean, type?: string): AsyncGenerator<Buffer[]> {
    for await (const page of this.scan(pattern, type)) yield page.filter(takes);
  }

  /** Hands on the string keys among `names`, about a megabyte at a time. Resolves to how many were of another type. */
  async read(
    names: readonly Buffer[],
    flags: '' | 't' | 'tm',
    use: (keys: PlainKey[]) => Promise<void> | void,
  ): Promise<number> {
    let otherTypes = 0;
    await this.inGroups(names, async (group) => {
      for (let left = group; left.length > 0;) {
        const items = (await this.run('plain_read', { keys: left, args: [String(MAX_VALUE_BYTES), flags] })) as Reply[];
        const keys: PlainKey[] = [];
        for (const [i, name] of left.slice(0, items.length / 3).entries()) {
          const item = items[3 * i];
          const value = Buffer.isBuffer(item) ? item : undefined;
          if (!value && Number(item) < 0) otherTypes++;
          else if (item !== null)
            keys.push({ name, value, deadline: Number(items[3 * i + 1]), memory: Number(items[3 * i + 2]) });
        }
        left = left.slice(items.length / 3);
        await use(keys);
      }
    });
    return otherTypes;
  }

  /** What the INFO of each master gives for a field. Empty where INFO is denied. */
  info(section: string, field: string): Promise<string[]> {
    return info(this.connection, this.db, section, field);
  }

  /** The `used_memory` of all masters together. Null where INFO is denied. */
  async usedMemory(): Promise<number | null> {
    const sizes = await this.info('memory', 'used_memory');
    return sizes.length > 0 ? sizes.reduce((sum, size) => sum + Number(size), 0) : null;
  }

  /** Works through items in groups that one script can take: on a Cluster that is one key. */
  inGroups<T>(items: readonly T[], work: (group: T[]) => Promise<void>): Promise<void> {
    const [size, width] = this.connection.isCluster || this.isSpread ? [1, CLUSTER_CONCURRENCY] : [BATCH_OPERATIONS, 2];
    return fanOut(ranges(items.length, size), width, ([from, to]) => work(items.slice(from, to)));
  }

  run(script: ScriptName, payload: Payload): Promise<Reply> {
    return runScript(this.connection, script, this.db, payload);
  }
}
