/** Decides when unpacked keys are packed again: this client's, and those of clients that have ended without doing so. */
import { ignore, isRefusal } from '../errors';
import { ranges } from '../fan-out';
import { type Data, MAX_KEY_BYTES, toKey } from '../format/data';
import { decodeField } from '../format/field';
import type { Reply } from '../ioredis/connection';
import { walk } from '../storage/walk';
import { timing } from '../timing';
import { allowanceOf, type Borrower, BYTES_PER_KEY } from './allowance';
import type { Namespace } from './namespace';
import { repack } from './repack';
import { list, listed } from './unpacked-list';
import type { Job } from './upkeep';

/** While nothing can be packed, the keys past this number are left to the list on the server. */
const MOST_WAITING = 8192;

/** The keys that others have left are packed this many at a time. */
const KEYS_AT_ONCE = 512;

const NOTHING_OWED = { keys: 0, bytes: 0 };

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
class RepackQueue implements Borrower {
  /** The oldest come first. */
  private readonly waiting = new Map<string, Waiting>();
  private bytes = 0;
  private readonly underWay = new Set<Promise<void>>();
  private unlisted: Data[] = [];
  private nextLookAt = performance.now() + timing.rest;

  constructor(private readonly namespace: Namespace) {}

  get isIdle(): boolean {
    return this.waiting.size + this.underWay.size === 0;
  }

  get owed(): Borrower['owed'] {
    return this.mayPack ? { keys: this.waiting.size, bytes: this.bytes } : NOTHING_OWED;
  }

  /** Nothing is packed while a move changes the route. The keys wait, because it may end in the state `packed`. */
  private get mayPack(): boolean {
    return this.namespace.layout?.manifest.route?.state !== 'mixed';
  }

  has(key: Data): boolean {
    return this.waiting.has(idOf(key));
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
  packAll(): Promise<void> {
    return this.packWhile(() => true);
  }

  async packWhile(isDue: () => boolean): Promise<void> {
    await Promise.all([...this.underWay, this.pack(isDue)]);
  }

  /** Packs the oldest keys for as long as `isDue` holds. It does not reject. */
  pack(isDue: (oldest: Waiting) => boolean): Promise<void> {
    const due: Waiting[] = [];
    for (const [id, oldest] of this.mayPack ? this.waiting : []) {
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
    const keys = await listed(layout, age, KEYS_AT_ONCE);
    const packed = await repack(this.namespace, keys).catch((error: unknown) => {
      if (isRefusal(error)) this.nextLookAt += LOOKS_AFTER_REFUSAL * age;
      return 0;
    });
    const hasMore = keys.length === KEYS_AT_ONCE && packed > 0;
    if (hasMore) this.nextLookAt = 0;
    return hasMore;
  }

  private add(one: Waiting): void {
    allowanceOf(this.namespace.location.connection).borrowers.add(this);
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
  for (const [from, to] of ranges(keys.length, KEYS_AT_ONCE)) packed += await repack(namespace, keys.slice(from, to));
  return packed;
}
