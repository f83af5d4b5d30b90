/**
 * Decides when unpacked keys are packed again. A server may have been shrunk to fit the packed data, so a client bounds
 * the memory that its unpacked keys take, and packs those of other clients that have ended without doing so.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore, isRefusal } from '../errors';
import { ranges } from '../fan-out';
import { type Data, MAX_KEY_BYTES, toKey } from '../format/data';
import { decodeField } from '../format/field';
import type { Reply } from '../ioredis/connection';
import { Mutex } from '../mutex';
import { infoOf } from '../server/info';
import { walk } from '../storage/walk';
import { timing } from '../timing';
import type { Namespace } from './namespace';
import { repack } from './repack';
import { list, listed } from './unpacked-list';
import type { Job } from './upkeep';

/**
 * A client's unpacked keys may take this share of its part of a master's free memory, within these bounds in bytes.
 * The rest is for the buffers that the scripts and their replies need on the server.
 */
const [SHARE_OF_PART, LEAST_BYTES, MOST_BYTES] = [1 / 6, 4 * 1024, 1024 * 1024];

/** About what an ordinary key, its placeholder and its place in the list take beside the value. */
const BYTES_PER_KEY = 256;

/** While nothing can be packed, the keys past this number are left to the list on the server. */
const MOST_WAITING = 8192;

/** Keys are let through in groups. The first is small, because neither their sizes nor the free memory are known. */
const [FIRST_GROUP, LARGEST_GROUP] = [8, 512];

/** How many milliseconds a group holds up a later one at most. On a Cluster it may be waiting for a node that is down. */
const [LONGEST_HOLD, LONGEST_CLUSTER_HOLD] = [10_000, 1000];

/** After this many rests, any client packs a listed key. The client that wrote it has had its turn by then. */
const RESTS_UNTIL_ABANDONED = 2.5;

/** A client that may not write looks at the list this many times less often. */
const LOOKS_AFTER_REFUSAL = 60;

interface Waiting {
  readonly key: Data;
  readonly writtenAt: number;
  readonly bytes: number;
  /** A script gives a new key no placeholder during a move, or if the route's state that it was sent is too old to trust. */
  readonly mayLackPlaceholder: boolean;
}

/** A key that is not UTF-8 goes by its bytes in hexadecimal. */
const idOf = (key: Data) => (typeof key === 'string' ? `:${key}` : key.toString('hex'));

/** The keys that this client has written or unpacked. */
class RepackQueue {
  /** The oldest come first. */
  private readonly waiting = new Map<string, Waiting>();
  private bytes = 0;
  private readonly underWay = new Set<Promise<void>>();
  private unlisted: Data[] = [];
  private nextLookAt = performance.now() + timing.rest;

  /** The commands of the present group, and how many more keys it takes. */
  private group: Promise<unknown>[] = [];
  private room = FIRST_GROUP;
  private typicalBytes = BYTES_PER_KEY;
  private readonly admissions = new Mutex();
  private allowance = { bytes: LEAST_BYTES, readAt: -Infinity };

  constructor(private readonly namespace: Namespace) {}

  get isIdle(): boolean {
    return this.waiting.size + this.underWay.size === 0;
  }

  private get isAllowanceOld(): boolean {
    return performance.now() - this.allowance.readAt >= timing.recheckInterval;
  }

  /**
   * Counts in a command that may leave these keys unpacked. Gives a promise if it has to wait. The server works in
   * order, so it would otherwise unpack every key of a huge pipeline before it got to a script that packs one again.
   */
  admit(keys: readonly Data[], answered: Promise<unknown>): Promise<unknown> | undefined {
    const count = keys.filter((key) => !this.waiting.has(idOf(key))).length;
    const join = () => {
      this.room -= count;
      this.group.push(answered.then(ignore, ignore));
    };
    const hasRoom = () => this.room > 0 && this.bytes <= this.allowance.bytes;
    if (count === 0) return undefined;
    // The server may have filled up since the group's size was chosen.
    if (this.isAllowanceOld) this.room = Math.min(this.room, FIRST_GROUP);
    if (hasRoom() && this.admissions.isIdle) {
      join();
      return undefined;
    }
    return this.admissions.run(async () => {
      if (!hasRoom()) await this.nextGroup();
      join();
    });
  }

  /** Takes a key that a script has answered for. `bytes` is about the size of its value. */
  note(key: Data, bytes: number, wasPacked: boolean): void {
    const { layout } = this.namespace;
    if (!layout?.manifest.route || !layout.mayHoldEntries || Buffer.byteLength(key) > MAX_KEY_BYTES) return;
    const before = this.take(idOf(key));
    bytes = Math.max(bytes + BYTES_PER_KEY, before?.bytes ?? 0);
    const isSure = layout.packs('string') && (layout.isChecked || wasPacked);
    const mayLackPlaceholder = !isSure || before?.mayLackPlaceholder === true;
    this.add({ key, writtenAt: performance.now(), bytes, mayLackPlaceholder });
    // The script could not reach the list. This goes out before the application has its reply, and so before it exits.
    if (layout.isChecked || (before && !wasPacked) || this.unlisted.push(key) > 1) return;
    Promise.resolve()
      .then(() => list(layout, this.unlisted.splice(0)))
      .catch(ignore);
  }

  /** Resolves once every key that waits has been packed, rested or not. It does not reject. */
  async packAll(): Promise<void> {
    await Promise.all([...this.underWay, this.pack(() => true)]);
  }

  /** Packs the oldest keys for as long as `isDue` holds. It does not reject. */
  pack(isDue: (oldest: Waiting) => boolean): Promise<void> {
    // Nothing is packed while a move changes the route. The keys wait, because it may end in the state `packed`.
    const mayPack = this.namespace.layout?.manifest.route?.state !== 'mixed';
    const due: Waiting[] = [];
    for (const [id, oldest] of mayPack ? this.waiting : []) {
      if (!isDue(oldest)) break;
      due.push(this.take(id) as Waiting);
    }
    const keysOf = (lack: boolean) => due.filter((one) => one.mayLackPlaceholder === lack).map(({ key }) => key);
    // These keys no longer count, so that a lasting failure does not hold up every write.
    const tryLater = (error: unknown) => {
      if (!isRefusal(error))
        for (const one of due) if (!this.waiting.has(idOf(one.key))) this.add({ ...one, bytes: 0 });
    };
    const work: Promise<void> = Promise.all([
      repack(this.namespace, keysOf(false)),
      repack(this.namespace, keysOf(true), 'take over'),
    ])
      .then(ignore, tryLater)
      .finally(() => this.underWay.delete(work));
    this.underWay.add(work);
    return work;
  }

  /** Packs some of the keys that other clients have left behind. Resolves to whether there may be more. */
  async packAbandoned(): Promise<boolean> {
    const { layout } = this.namespace;
    const age = RESTS_UNTIL_ABANDONED * timing.rest;
    if (!layout?.packs('string') || performance.now() < this.nextLookAt) return false;
    this.nextLookAt = performance.now() + age;
    const keys = await listed(layout, age, LARGEST_GROUP);
    const packed = await repack(this.namespace, keys).catch((error: unknown) => {
      if (isRefusal(error)) this.nextLookAt += LOOKS_AFTER_REFUSAL * age;
      return 0;
    });
    const hasMore = keys.length === LARGEST_GROUP && packed > 0;
    if (hasMore) this.nextLookAt = 0;
    return hasMore;
  }

  /** Half of the allowance is for the keys that wait, and half for the next group. */
  private async nextGroup(): Promise<void> {
    const { connection } = this.namespace.location;
    const makeRoom = async () => {
      await Promise.all([...this.group.splice(0), this.readAllowance()]);
      if (this.bytes > 0) this.typicalBytes = Math.max(BYTES_PER_KEY, this.bytes / this.waiting.size);
      await Promise.all([...this.underWay, this.pack(() => this.bytes > this.allowance.bytes / 2)]);
    };
    const timer = new AbortController();
    const longest = connection.isCluster ? LONGEST_CLUSTER_HOLD : LONGEST_HOLD;
    await Promise.race([makeRoom(), sleep(longest, undefined, { ref: false, signal: timer.signal })]).catch(ignore);
    timer.abort();
    this.room = Math.min(Math.ceil(this.allowance.bytes / 2 / this.typicalBytes), LARGEST_GROUP);
  }

  private async readAllowance(): Promise<void> {
    if (!this.isAllowanceOld) return;
    this.allowance.readAt = performance.now();
    const masters = await Promise.all(this.namespace.location.servers.map((server) => infoOf(server)));
    const shares = masters.map((info) => {
      const free = (Number(info.get('maxmemory')) || Infinity) - Number(info.get('used_memory') ?? 0);
      return (SHARE_OF_PART * free) / Number(info.get('connected_clients') ?? 1);
    });
    this.allowance.bytes = Math.max(LEAST_BYTES, Math.min(...shares, MOST_BYTES));
  }

  private add(one: Waiting): void {
    this.waiting.set(idOf(one.key), one);
    this.bytes += one.bytes;
    if (this.waiting.size > MOST_WAITING) this.take(this.waiting.keys().next().value as string);
  }

  private take(id: string): Waiting | undefined {
    const one = this.waiting.get(id);
    this.waiting.delete(id);
    this.bytes -= one?.bytes ?? 0;
    return one;
  }
}

const queues = new WeakMap<Namespace, RepackQueue>();

export function repackQueueOf(namespace: Namespace): RepackQueue {
  let queue = queues.get(namespace);
  if (!queue) queues.set(namespace, (queue = new RepackQueue(namespace)));
  return queue;
}

export const packRested: Job = {
  perBeat: 200,
  async step(namespace) {
    if (!namespace.layout?.isRouted) return false;
    const [queue, restedSince] = [repackQueueOf(namespace), performance.now() - timing.rest];
    await queue.pack(({ writtenAt }) => writtenAt <= restedSince);
    return queue.packAbandoned();
  },
};

/**
 * Packs every key of an open namespace that is unpacked and not pinned, whoever wrote it, and resolves to their number.
 * It passes over the buckets in `skipped`.
 */
export async function packUnpacked(namespace: Namespace, skipped?: { has(bucket: number): boolean }): Promise<number> {
  const { layout } = namespace;
  if (!layout?.isRouted) return 0;
  const found = new Map((await listed(layout, 0, -1)).map((key) => [idOf(key), key]));
  const addPlaceholders = (items: Reply[]) => {
    const keys = (items.filter(Array.isArray).flat() as Buffer[]).map((field) => toKey(decodeField(field)));
    for (const key of keys) found.set(idOf(key), key);
  };
  if (layout.packs('string')) await walk(layout, 'scan', addPlaceholders, skipped, 'keys');
  const keys = [...found.values()];
  let packed = 0;
  for (const [from, to] of ranges(keys.length, LARGEST_GROUP)) packed += await repack(namespace, keys.slice(from, to));
  return packed;
}
