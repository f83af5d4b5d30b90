/** Packs the hashes that this client has written or unpacked, once they have come to rest. */
import { isRefusal } from '../errors';
import { type Data, MAX_KEY_BYTES, toBuffer } from '../format/data';
import { Keyspace } from '../server/keyspace';
import { timing } from '../timing';
import { carryIn, inScripts, KEYS_PER_SCRIPT, type KeyToPack } from './carry-in';
import type { Namespace } from './namespace';
import { Throttle } from './throttle';
import type { Job } from './upkeep';

/** With more keys than this waiting, the oldest are packed at once. So a job that writes every hash leaves few unpacked. */
const MOST_WAITING = 2048;

const NO_FIELDS = Buffer.alloc(0);

/** A key that a crashed process forgets stays an ordinary key, which is always valid. Its next write or a move packs it. */
class RepackQueue {
  /** When each key was last written, the oldest first. A key that is not UTF-8 is listed by its bytes in hexadecimal. */
  private readonly waiting = new Map<string, [key: Data, writtenAt: number]>();
  private readonly underWay = new Set<Promise<void>>();
  /** The latest packing of keys that had no room on the list. */
  private overflow = Promise.resolve();
  readonly throttle = new Throttle(() => this.overflow);

  constructor(private readonly namespace: Namespace) {}

  note(key: Data): void {
    const { layout } = this.namespace;
    if (!layout?.manifest.route?.types || !layout.mayHoldEntries || Buffer.byteLength(key) > MAX_KEY_BYTES) return;
    this.add(key);
    if (this.waiting.size >= MOST_WAITING + KEYS_PER_SCRIPT) this.overflow = this.pack(KEYS_PER_SCRIPT, Infinity);
  }

  /** Resolves once every key that waits has been packed, rested or not. It does not reject. */
  async packAll(): Promise<void> {
    await Promise.all([...this.underWay, this.pack(Infinity, Infinity)]);
  }

  /** Packs at most this many of the keys that were last written before this time. It does not reject. */
  pack(most: number, writtenBefore: number): Promise<void> {
    const keys: Data[] = [];
    for (const [id, [key, writtenAt]] of this.waiting) {
      if (keys.length === most || writtenAt > writtenBefore) break;
      keys.push(key);
      this.waiting.delete(id);
    }
    const tryLater = (error: unknown) => {
      if (!isRefusal(error)) for (const key of keys) if (this.waiting.size < MOST_WAITING) this.add(key);
    };
    const work: Promise<void> = this.carry(keys)
      .catch(tryLater)
      .finally(() => this.underWay.delete(work));
    this.underWay.add(work);
    return work;
  }

  private add(key: Data): void {
    const id = typeof key === 'string' ? `:${key}` : key.toString('hex');
    this.waiting.delete(id);
    this.waiting.set(id, [key, performance.now()]);
  }

  /**
   * Packing changes nothing that a client can see, so it need not wait at the gate. A key that changes meanwhile, or
   * that is pinned, is on the list of the client that did so.
   */
  private async carry(keys: readonly Data[]): Promise<void> {
    const { namespace } = this;
    const { layout } = namespace;
    if (keys.length === 0 || !layout?.packs('hash')) return;
    const { location } = layout;
    // A key that is gone, or cannot be packed, is sent as a hash with no fields. That ends its placeholder.
    const sources = new Map<Buffer, KeyToPack>();
    for (const key of keys) {
      const name = toBuffer(layout.plainName(key) as Data);
      if (!layout.isExcepted(name)) sources.set(name, { name, key, type: 'hash', value: NO_FIELDS, deadline: 0 });
    }
    await new Keyspace(location.connection, location.db).read([...sources.keys()], { types: ['hash'] }, (found) => {
      for (const { name, value } of found) if (value) sources.set(name, { ...(sources.get(name) as KeyToPack), value });
    });
    await inScripts(location, [...sources.values()], (group) =>
      carryIn(namespace, 'take over', group, { teaches: true }),
    );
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
    // Nothing is packed while a move changes the route. The keys wait, because it may end in the state `packed`.
    if (namespace.layout?.manifest.route?.state === 'mixed') return false;
    await queues.get(namespace)?.pack(Infinity, performance.now() - timing.rest);
    return false;
  },
};
