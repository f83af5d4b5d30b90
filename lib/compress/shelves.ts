/** Where a namespace's models are stored. Each master has them all, so that it can lose nothing but its own entries. */
import type { Data } from '../format/data';
import type { Reply } from '../ioredis/connection';
import type { Location } from '../storage/location';
import { runScript } from '../server/retry';

/** The search for a hash tag on each master stops here. It finds a master that has a single slot 49 times in 50. */
const MOST_TAGS = 65_536;

/** After resharding, copies are looked for under this many tags for each master. */
const FORMER_TAGS = 16;

/** A proxy's shards are found by asking where this many bucket names lead. */
const BUCKETS_ASKED = 64;
const SHARDS_TRUSTED_MS = 60_000;

/** The models that a shelf has, by id. */
export type Stock = Map<string, { isIndexed: boolean; bytes: number }>;

/** Models that one script can reach. */
export class Shelf {
  constructor(
    private readonly location: Location,
    /** A key that leads to the server. */
    private readonly anchor: string,
    private readonly suffix = '',
    /** The hash that lists the shelf's ids, so that a model is found although the manifest does not list it. */
    private readonly index = location.names.modelIndex + suffix,
  ) {}

  get hasIndex(): boolean {
    return this.index !== '';
  }

  nameOf(id: string): string {
    return this.location.names.model(id) + this.suffix;
  }

  /** Looks for these models and those in the index. That counts as a use of each, so that a full cache keeps them. */
  async look(ids: Iterable<string>): Promise<Stock> {
    const rows = (await this.run('look', [...ids])) as [Buffer, Reply, Reply][];
    return new Map(rows.map(([id, is, bytes]) => [String(id), { isIndexed: Number(is) === 1, bytes: Number(bytes) }]));
  }

  async read(id: string): Promise<Buffer | null> {
    return ((await this.run('read', [id])) as [Buffer | null])[0];
  }

  async store(id: string, bytes: Buffer, isIndexed: boolean): Promise<void> {
    await this.run('store', [id, bytes], isIndexed ? this.index : '');
  }

  /** Deletes these models, those in the index, and the index. Resolves to all their ids. */
  async drop(ids: Iterable<string>): Promise<string[]> {
    return ((await this.run('drop', [...ids])) as Buffer[]).map(String);
  }

  private run(action: 'look' | 'read' | 'store' | 'drop', rest: Data[], index = this.index): Promise<Reply> {
    const { connection, db, names, readingSettings, reshardTimeout } = this.location;
    const args = [readingSettings, action, index, names.model(''), this.suffix, ...rest];
    const payload = { keys: [this.anchor], args, readOnly: action === 'look' || action === 'read' };
    // Only a drop waits for a shelf whose slot is moving. A model is read from its own key, and the next check mends.
    return runScript(connection, 'shelf', db, payload, action === 'drop' || !this.hasIndex ? reshardTimeout : 0);
  }
}

export class Shelves {
  /** By master, as they were last found. */
  private known = new Map<string | undefined, Shelf>();
  private foundAt = -Infinity;

  constructor(private readonly location: Location) {}

  /** The model's own key, where every version looks for it. */
  home(id: string): Shelf {
    return new Shelf(this.location, this.location.names.model(id), '', '');
  }

  /** The name under which the server of this bucket should have the model. */
  nameBeside(bucket: Data, id: string): string {
    const { connection, isSpread, names } = this.location;
    const shelf = isSpread && connection.isCluster ? this.known.get(connection.masterOf(bucket)) : undefined;
    return shelf?.nameOf(id) ?? names.model(id);
  }

  /** One shelf for each master that can hold the namespace's entries. */
  async current(): Promise<Shelf[]> {
    const { location } = this;
    if (!location.isSpread) return [new Shelf(location, location.names.modelIndex)];
    if (location.connection.isCluster) this.known = this.onMasters();
    else if (performance.now() - this.foundAt > SHARDS_TRUSTED_MS) await this.findShards();
    return [...this.known.values()];
  }

  /** Where a Cluster may have copies from before it was resharded. */
  former(): Shelf[] {
    const { connection, db, isSpread } = this.location;
    const length = isSpread && connection.isCluster ? FORMER_TAGS * connection.masters(db).length : 0;
    return Array.from({ length }, (_, tag) => this.tagged(tag));
  }

  private tagged(tag: number): Shelf {
    return new Shelf(this.location, `${this.location.names.modelIndex}{${tag}}`, `{${tag}}`);
  }

  /** Each master's copies have the smallest number as their hash tag that leads to that master. */
  private onMasters(): Map<string | undefined, Shelf> {
    const { connection, db } = this.location;
    const [found, masters] = [new Map<string | undefined, Shelf>(), connection.masters(db).length];
    for (let tag = 0; found.size < masters && tag < MOST_TAGS; tag++) {
      const master = connection.masterOf(String(tag));
      if (master !== undefined && !found.has(master)) found.set(master, this.tagged(tag));
    }
    return found;
  }

  /** A proxy sends a script to the shard of its first key. There the copies have the model's own name. */
  private async findShards(): Promise<void> {
    const { location } = this;
    const asked = await Promise.allSettled(
      location.buckets(0, BUCKETS_ASKED).map(async (bucket) => {
        const [identity] = (await location.run('identify', { keys: [bucket], args: [], readOnly: true })) as [Buffer];
        return [String(identity), new Shelf(location, bucket)] as const;
      }),
    );
    this.known = new Map(asked.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : [])));
    if (asked.every(({ status }) => status === 'fulfilled')) this.foundAt = performance.now();
  }
}
