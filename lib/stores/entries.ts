import type { PackCommands } from '../api/types';

/** Where a store keeps its strings. Lifetimes are in milliseconds. */
export interface Entries {
  get(key: string): Promise<string | null>;
  getMany(keys: string[]): Promise<(string | null)[]>;
  set(key: string, value: string, lifetime?: number): Promise<unknown>;
  expire(key: string, lifetime: number): Promise<unknown>;
  has(key: string): Promise<boolean>;
  /** Tells whether any of the keys existed. */
  delete(keys: string[]): Promise<boolean>;
  /** A key may come more than once. */
  all(): AsyncIterable<[key: string, value: string]>;
  count(): Promise<number>;
  clear(): Promise<unknown>;
}

/** The entries of a namespace that only the store uses. */
export class PackedEntries implements Entries {
  constructor(
    private readonly client: PackCommands,
    private readonly namespace: string,
  ) {}

  get(key: string) {
    return this.client.packGet(this.namespace, key);
  }

  async getMany(keys: string[]) {
    return keys.length > 0 ? this.client.packMget(this.namespace, keys) : [];
  }

  set(key: string, value: string, lifetime?: number) {
    if (lifetime === undefined) return this.client.packSet(this.namespace, key, value);
    return this.client.packSet(this.namespace, key, value, 'PX', lifetime);
  }

  expire(key: string, lifetime: number) {
    return this.client.packPexpire(this.namespace, key, lifetime);
  }

  async has(key: string) {
    return (await this.client.packExists(this.namespace, key)) > 0;
  }

  async delete(keys: string[]) {
    return keys.length > 0 && (await this.client.packDel(this.namespace, keys)) > 0;
  }

  all() {
    return this.client.packEntries(this.namespace);
  }

  count() {
    return this.client.packCount(this.namespace);
  }

  clear() {
    return this.client.packClear(this.namespace);
  }
}
