import { type PackView, withOptions } from '../api/view';
import { describe, PackError } from '../errors';
import { type PackClient, withPack } from '../install';
import { type PackOptions, splitOptions, STRING } from '../namespace/options';

/** The options of `PackRateLimitStore`: a namespace, and the options of `packDefine`. */
export interface PackRateLimitStoreOptions extends Omit<PackOptions, 'grow'> {
  /** The packed namespace that holds the counts. Give each limiter its own. Default `rate-limit`. */
  namespace?: string;
}

/** One client's hits in its current window, and when that window ends. */
export interface RateLimitInfo {
  totalHits: number;
  resetTime: Date;
}

const infoOf = (hits: unknown, ttl: unknown): RateLimitInfo => ({
  totalHits: Number(hits),
  resetTime: new Date(Date.now() + Number(ttl)),
});

/**
 * A store for express-rate-limit. Give each limiter a store with its own namespace.
 *
 * @example
 * const store = new PackRateLimitStore(redis, { namespace: 'api-limit' });
 * app.use(rateLimit({ store, windowMs: 60_000, limit: 100 }));
 */
export class PackRateLimitStore {
  /** The packed namespace that holds the counts. */
  readonly namespace: string;
  /** express-rate-limit compares this to notice two limiters that count in one place. */
  readonly prefix: string;
  private readonly client: PackView;
  private windowMs: unknown;

  /** Makes a store for express-rate-limit on an ioredis `Redis` or `Cluster`. */
  constructor(client: PackClient, options?: PackRateLimitStoreOptions) {
    const [own, packOptions] = splitOptions<{ namespace?: string }>(options, { namespace: STRING });
    this.client = withOptions(withPack(client), packOptions);
    this.namespace = own.namespace ?? 'rate-limit';
    this.prefix = `${this.namespace}:`;
  }

  /** Sets the length of a window. express-rate-limit calls this with its options. */
  init({ windowMs }: { windowMs: number }): void {
    this.windowMs = windowMs;
  }

  /** Counts a hit, in one script. A client's first hit starts its window, and later hits do not extend it. */
  async increment(key: string): Promise<RateLimitInfo> {
    const window = Math.ceil(Number(this.windowMs));
    if (!(window > 0)) {
      throw new PackError(
        'INVALID_OPTION',
        `The limiter's windowMs must be a number above 0, not ${describe(this.windowMs)}`,
      );
    }
    const [counted, ttl] = await this.client.together(
      this.namespace,
      ['increx', key, 'PX', window, 'ENX'],
      ['pttl', key],
    );
    return infoOf((counted as unknown[])[0], ttl);
  }

  /** Gives a client's hits without counting one, or undefined if it has no window. */
  async get(key: string): Promise<RateLimitInfo | undefined> {
    const [hits, ttl] = await this.client.together(this.namespace, ['get', key], ['pttl', key]);
    return hits === null ? undefined : infoOf(hits, ttl);
  }

  /**
   * Takes one hit back. The count never goes below 0, so a window that has just ended does not return as -1 with no
   * TTL.
   */
  async decrement(key: string): Promise<void> {
    await this.client.packIncrex(this.namespace, key, 'BYINT', -1, 'LBOUND', 0);
  }

  /** Forgets one client's hits. */
  async resetKey(key: string): Promise<void> {
    await this.client.packDel(this.namespace, key);
  }

  /** Forgets every client's hits. */
  async resetAll(): Promise<void> {
    await this.client.packClear(this.namespace);
  }
}
