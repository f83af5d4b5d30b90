/** Where a namespace's models are stored. Each master has them all, so that it can lose nothing but its own entries. */
import { hasCode, isRefusal } from '../errors';
import type { Data } from '../format/data';
import type { Reply, Server } from '../ioredis/connection';
import { codeOf } from '../server/failures';
import { runScript } from '../server/retry';
import type { Location } from '../storage/location';

/** The search for a hash tag on each master stops here. It finds a master that has a single slot 49 times in 50. */
const MOST_TAGS = 65_536;

/** After resharding, copies are looked for under this many tags for each master. */
const FORMER_TAGS = 16;

/** A proxy's shards are found by asking where this many bucket names lead. */
const BUCKETS_ASKED = 64;
const SHARDS_TRUSTED_MS = 60_000;

/** From how many slots a client first tries to reach the copies of a Cluster that shows one master. */
const FIRST_SLOTS_TRIED = 16;

/** The keys of models on one server, which one script can reach. */
export class ModelKeys {
  constructor(
    private readonly location: Location,
    /** The key that the script declares, which decides the server. */
    private readonly declared: string,
    /** What follows the id in each name. */
    private readonly tag = '',
  ) {}

  nameOf(id: string): string {
    return this.location.names.model(id) + this.tag;
  }

  /** The lengths of those of these models that are there. It counts as a use of each, so that a full cache keeps them. */
  async lengths(ids: readonly string[]): Promise<Map<string, number>> {
    const lengths = (await this.run('lengths', ids)) as Reply[];
    return new Map(ids.map((id, i) => [id, Number(lengths[i])] as const).filter(([, length]) => length > 0));
  }

  async read(id: string): Promise<Buffer | null> {
    return ((await this.run('read', [id])) as [Buffer | null])[0];
  }

  async store(id: string, bytes: Buffer): Promise<void> {
    await this.run('store', [id, bytes]);
  }

  async drop(ids: readonly string[]): Promise<void> {
    await this.run('drop', ids);
  }

  /** Sends SCAN to the server, and gives null if that fails. */
  readonly scanner: Server = (_scan, ...args) => this.run('scan', args).catch(() => null);

  private run(action: 'lengths' | 'read' | 'store' | 'drop' | 'scan', rest: readonly Data[]): Promise<Reply> {
    const { connection, db, names, readingSettings, reshardTimeout } = this.location;
    const args = [readingSettings, action, names.model(''), this.tag, ...rest];
    const payload = { keys: [this.declared], args, readOnly: action !== 'store' && action !== 'drop' };
    // Only a drop waits for copies whose slot is moving. A model is read from its own key, and the next sync restores.
    const waits = action === 'drop' || this.declared === this.nameOf(String(rest[0]));
    return runScript(connection, 'models', db, payload, waits ? reshardTimeout : 0);
  }
}

/** Finds the keys of a namespace's models on each master. */
export class Copies {
  /** By master, as they were last found. */
  private known = new Map<string | undefined, ModelKeys>();
  private foundAt = -Infinity;
  private slotsTried = 0;
  private hidesShards = false;

  constructor(private readonly location: Location) {}

  /** The model's own key, where a reader looks first. On one server it is the only copy. */
  original(id: string): ModelKeys {
    return new ModelKeys(this.location, this.location.names.model(id));
  }

  /** The name under which the server of this bucket should have the model. */
  nameBeside(bucket: Data, id: string): string {
    const { connection, isSpread, names } = this.location;
    const keys = isSpread && connection.isCluster ? this.known.get(connection.masterOf(bucket)) : undefined;
    return keys?.nameOf(id) ?? names.model(id);
  }

  /** The copies on each master that can hold the namespace's entries. */
  async onMasters(): Promise<ModelKeys[]> {
    const { location } = this;
    if (!location.isSpread) return [new ModelKeys(location, location.names.model(''))];
    if (location.connection.isCluster) this.findTags();
    else if (performance.now() - this.foundAt > SHARDS_TRUSTED_MS) await this.findShards();
    return [...this.known.values()];
  }

  /**
   * Whether a Cluster's one master stands for shards that cannot reach each other's keys, as on ElastiCache Serverless.
   * Shards can be added at any time, so each call tries to reach this model's copy from one more slot.
   */
  async areOutOfReach(id: string): Promise<boolean> {
    const { location } = this;
    const { connection, db, isSpread, names } = location;
    if (!isSpread || !connection.isCluster || connection.masters(db).length !== 1) return (this.hidesShards = false);
    const tryNextSlot = () =>
      new ModelKeys(location, names.model(`{${++this.slotsTried}}`), '{0}').lengths([id]).catch((error: unknown) => {
        this.hidesShards ||= isRefusal(error) ? codeOf(error) === 'ERR' : hasCode(error, 'SLOT_MOVING');
      });
    if (!this.hidesShards)
      await Promise.all(Array.from({ length: this.slotsTried ? 1 : FIRST_SLOTS_TRIED }, tryNextSlot));
    return this.hidesShards;
  }

  /** Where a Cluster may have copies from before it was resharded. */
  former(): ModelKeys[] {
    const { connection, db, isSpread } = this.location;
    const length = isSpread && connection.isCluster ? FORMER_TAGS * connection.masters(db).length : 0;
    return Array.from({ length }, (_, tag) => this.tagged(tag));
  }

  private tagged(tag: number): ModelKeys {
    return new ModelKeys(this.location, this.location.names.model(`{${tag}}`), `{${tag}}`);
  }

  /** On a Cluster, each master's copies have the smallest number as their hash tag that leads to that master. */
  private findTags(): void {
    const { connection, db } = this.location;
    const masters = connection.masters(db).length;
    this.known = new Map();
    for (let tag = 0; this.known.size < masters && tag < MOST_TAGS; tag++) {
      const master = connection.masterOf(String(tag));
      if (master !== undefined && !this.known.has(master)) this.known.set(master, this.tagged(tag));
    }
  }

  /** A proxy sends a script to the shard of its first key. There the copies have the model's own name. */
  private async findShards(): Promise<void> {
    const { location } = this;
    const asked = await Promise.allSettled(
      location.buckets(0, BUCKETS_ASKED).map(async (bucket) => {
        const [identity] = (await location.run('identify', { keys: [bucket], args: [], readOnly: true })) as [Buffer];
        return [String(identity), new ModelKeys(location, bucket)] as const;
      }),
    );
    this.known = new Map(asked.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : [])));
    if (asked.every(({ status }) => status === 'fulfilled')) this.foundAt = performance.now();
  }
}
