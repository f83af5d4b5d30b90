import type { PackKey, PackValue } from '../api/types';
import { type PackView, withOptions } from '../api/view';
import { describe, PackError } from '../errors';
import { fnv1a } from '../format/fnv1a';
import { DEFAULT_LISTPACK_ENTRIES } from '../format/sizing';
import { type PackClient, withPack } from '../install';
import { checkPackOptions, type PackOptions, sizeBuckets } from '../namespace/options';

/** The options of `PackHash`: a namespace, and the options of `packDefine`. */
export interface PackHashOptions extends PackOptions {
  /** The namespace that holds the entries. Default `ph`. */
  namespace?: string;
}

/**
 * One namespace as an object, with the interface of the library redis-packhash.
 *
 * @example
 * const store = new PackHash(redis, { namespace: 'users' });
 * await store.set('42', 'Ada');
 */
export class PackHash {
  /** The namespace that holds the entries. */
  readonly namespace: string;
  private readonly client: PackView;
  private readonly plannedEntries: number;
  private readonly plannedBuckets: number;

  /** Makes a store on an ioredis `Redis` or `Cluster`. */
  constructor(client: PackClient, { namespace = 'ph', ...given }: PackHashOptions = {}) {
    const options = checkPackOptions(given);
    this.client = withOptions(withPack(client), options, { numberedNames: true });
    this.namespace = namespace;
    this.plannedBuckets = options.buckets ?? sizeBuckets(options);
    this.plannedEntries = options.maxListpackEntries ?? DEFAULT_LISTPACK_ENTRIES;
    this.client.offerDefaults(namespace);
  }

  /** The stored bucket count. Before the first call, the count that the options give. */
  get buckets(): number {
    return this.client.inForce(this.namespace)?.buckets ?? this.plannedBuckets;
  }

  /** The most entries in a bucket on this server. Before the first write, what the options give, or 512. */
  get maxListpackEntries(): number {
    return this.client.inForce(this.namespace)?.maxListpackEntries ?? this.plannedEntries;
  }

  /**
   * The name of the key's bucket, without the client's `keyPrefix`.
   *
   * Do not `WATCH` it unless the namespace has `grow: false`. Once a bucket has grown, writes go to other keys, and the
   * `WATCH` stops seeing them, with no error. Use `packUpdate` or `packSet … IFEQ` instead.
   */
  bucketKeyFor(key: PackKey): string {
    return this.client.inForce(this.namespace)?.bucketOf(key) ?? `${this.namespace}:${fnv1a(key) % this.buckets}`;
  }

  /** Sets a key's value, and removes any TTL that the key had. */
  async set(key: PackKey, value: PackValue): Promise<void> {
    await this.client.packSet(this.namespace, key, value);
  }

  /** Gets a key's value, or null if the key does not exist. */
  get(key: PackKey): Promise<string | null> {
    return this.client.packGet(this.namespace, key);
  }

  /** Tells whether a key exists. */
  async has(key: PackKey): Promise<boolean> {
    return (await this.client.packExists(this.namespace, [key])) > 0;
  }

  /** Deletes a key, and tells whether it existed. */
  async del(key: PackKey): Promise<boolean> {
    return (await this.client.packDel(this.namespace, [key])) > 0;
  }

  /** Sets several keys from `[key, value]` pairs. */
  async mset(entries: Iterable<readonly [PackKey, PackValue]>): Promise<void> {
    const items: PackValue[] = [];
    for (const pair of entries) {
      if (!Array.isArray(pair))
        throw new PackError('INVALID_ARGUMENT', `Expected a [key, value] pair, not ${describe(pair)}`);
      items.push(pair[0], pair[1]);
    }
    if (items.length > 0) await this.client.packMset(this.namespace, items);
  }

  /** Gets several keys, as a `Map` from each key to its value or null. */
  async mget<Key extends PackKey>(keys: Iterable<Key>): Promise<Map<Key, string | null>> {
    if (typeof keys === 'string')
      throw new PackError('INVALID_ARGUMENT', `Expected a list of keys, not ${describe(keys)}`);
    const list = [...keys];
    const values = list.length > 0 ? await this.client.packMget(this.namespace, list) : [];
    return new Map(list.map((key, i) => [key, values[i] ?? null]));
  }
}
