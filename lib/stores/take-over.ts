/** Lets a store use the keys that another library wrote, through a route. */
import type { Cluster, Redis } from 'ioredis';
import { startingWith } from '../format/glob';
import type { PackClient } from '../install';
import { checkOptions, type PackOptions, type Rule } from '../namespace/options';
import { ROUTE_RULES, type RouteOptions } from '../routes/route';
import type { Entries } from './entries';

/** The options of the route that a store puts on the keys it takes over. */
export type TakeOverOptions = Pick<RouteOptions, 'except' | 'start'>;

export const TAKE_OVER: Rule = [
  'true, false or an object',
  (value) => typeof value === 'boolean' || (typeof value === 'object' && value !== null && !Array.isArray(value)),
];

/** The option `takeOver` as an object, or undefined if it is off. `rules` are for the store's own members. */
export function checkTakeOver<Own extends object>(
  given: unknown,
  rules: Record<keyof Own, Rule>,
): (Own & TakeOverOptions) | undefined {
  if (!given) return undefined;
  return checkOptions<Own & TakeOverOptions>(given === true ? {} : given, { ...rules, ...ROUTE_RULES });
}

/** Values can be long, and a whole page of them is held at once. */
const KEYS_PER_PAGE = 250;

/**
 * The string keys that start with a prefix. They are ordinary keys, which other libraries can use too, until a move
 * packs them. Each command names one key, because on a Cluster the keys are in different slots.
 */
export class RoutedEntries implements Entries {
  private readonly client: Redis | Cluster;

  constructor(
    client: PackClient,
    namespace: string,
    private readonly prefix: string,
    options: TakeOverOptions & PackOptions,
  ) {
    this.client = client as Redis | Cluster;
    void this.client.packRoute(namespace, startingWith(prefix), options);
  }

  get(key: string) {
    return this.client.get(this.prefix + key);
  }

  getMany(keys: string[]) {
    return Promise.all(keys.map((key) => this.get(key)));
  }

  set(key: string, value: string, lifetime?: number) {
    if (lifetime === undefined) return this.client.set(this.prefix + key, value);
    return this.client.set(this.prefix + key, value, 'PX', lifetime);
  }

  expire(key: string, lifetime: number) {
    return this.client.pexpire(this.prefix + key, lifetime);
  }

  async has(key: string) {
    return (await this.client.exists(this.prefix + key)) > 0;
  }

  async delete(keys: string[]) {
    const counts = await Promise.all(keys.map((key) => this.client.del(this.prefix + key)));
    return counts.some((count) => count > 0);
  }

  async *all(): AsyncGenerator<[string, string]> {
    for await (const keys of this.pages()) {
      const values = await this.getMany(keys);
      for (const [i, key] of keys.entries()) if (typeof values[i] === 'string') yield [key, values[i]];
    }
  }

  async count() {
    const found = new Set<string>();
    for await (const keys of this.pages()) for (const key of keys) found.add(key);
    return found.size;
  }

  async clear() {
    for await (const keys of this.pages()) await this.delete(keys);
  }

  private async *pages(): AsyncGenerator<string[]> {
    const { client } = this;
    // SCAN neither adds the keyPrefix to its pattern, nor takes it off the names.
    const start = (client.options.keyPrefix ?? '') + this.prefix;
    // A Cluster knows its masters only once it has served a command.
    await this.has('');
    for (const node of 'nodes' in client ? client.nodes('master') : [client]) {
      const pages = node.scanStream({ match: startingWith(start), type: 'string', count: KEYS_PER_PAGE });
      for await (const names of pages as AsyncIterable<string[]>) yield names.map((name) => name.slice(start.length));
    }
  }
}
