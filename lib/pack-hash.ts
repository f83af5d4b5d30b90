import { sessionOf } from './client/sessions';
import type { PackCommands, PackKey, PackValue } from './client/types';
import { describe, PackError } from './errors';
import { fnv1a } from './format/fnv1a';
import { type PackClient, withPack } from './install';
import { checkPackOptions, type PackOptions, sizeBuckets } from './namespace/options';

export interface PackHashOptions extends PackOptions {
  /** Default `ph`. */
  namespace?: string;
}

/** One namespace as a store, in the shape of redis-packhash's. */
export class PackHash {
  readonly namespace: string;
  private readonly client: PackCommands;
  private readonly options: PackOptions;
  private readonly plannedBuckets: number;

  constructor(client: PackClient, { namespace = 'ph', ...given }: PackHashOptions = {}) {
    const options = checkPackOptions(given);
    this.client = withPack(client);
    this.namespace = namespace;
    this.plannedBuckets = options.buckets ?? sizeBuckets(options);
    this.options = options;
    this.name();
  }

  /** The stored bucket count, or before the first call the one that the options give. */
  get buckets(): number {
    return sessionOf(this.client).namespace(this.namespace).latest?.manifest.buckets ?? this.plannedBuckets;
  }

  /** The name of the key's bucket, without the client's `keyPrefix`. */
  bucketKeyFor(key: PackKey): string {
    return `${this.namespace}:${fnv1a(key) % this.buckets}`;
  }

  async set(key: PackKey, value: PackValue): Promise<void> {
    await this.client.packSet(this.name(), key, value);
  }

  get(key: PackKey): Promise<string | null> {
    return this.client.packGet(this.name(), key);
  }

  async has(key: PackKey): Promise<boolean> {
    return (await this.client.packExists(this.name(), [key])) > 0;
  }

  async del(key: PackKey): Promise<boolean> {
    return (await this.client.packDel(this.name(), [key])) > 0;
  }

  async mset(entries: Iterable<readonly [PackKey, PackValue]>): Promise<void> {
    const items: PackValue[] = [];
    for (const pair of entries) {
      if (!Array.isArray(pair))
        throw new PackError('INVALID_ARGUMENT', `Expected a [key, value] pair, not ${describe(pair)}`);
      items.push(pair[0], pair[1]);
    }
    if (items.length > 0) await this.client.packMset(this.name(), items);
  }

  async mget<Key extends PackKey>(keys: Iterable<Key>): Promise<Map<Key, string | null>> {
    if (typeof keys === 'string')
      throw new PackError('INVALID_ARGUMENT', `Expected a list of keys, not ${describe(keys)}`);
    const list = [...keys];
    const values = list.length > 0 ? await this.client.packMget(this.name(), list) : [];
    return new Map(list.map((key, i) => [key, values[i] ?? null]));
  }

  /** The options are given anew for each call, since `select` or `packDrop` may have come in between. */
  private name(): string {
    sessionOf(this.client).hint(this.namespace, this.options);
    return this.namespace;
  }
}
