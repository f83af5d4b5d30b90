import { EventEmitter } from 'node:events';
import { Redis } from 'ioredis';
import { LATEST_DEADLINE } from '../format/constants';
import { withOptions } from '../api/view';
import { describe, PackError } from '../errors';
import { type PackClient, withPack } from '../install';
import { type PackOptions, splitOptions, STRING } from '../namespace/options';
import { withoutBraces } from '../routes/plan';
import { type Entries, PackedEntries } from './entries';
import { KeyvOwner } from './keyv-owner';
import { checkTakeOver, RoutedEntries, TAKE_OVER, type TakeOverOptions } from './take-over';

interface KeyvRedisOptions {
  /** What @keyv/redis puts after the namespace: its `keyPrefixSeparator` or `namespaceSeparator`. Default `::`. */
  separator?: string;
}

interface OwnOptions {
  /** The Keyv namespace `n` is kept in the packed namespace `<prefix>:n`. Default `packhash`, or `packed` with `takeOver`. */
  prefix?: string;
  /**
   * Uses the keys of @keyv/redis, so that the cache stays warm. They stay ordinary keys until `packhash move`.
   * @example new Keyv(new KeyvPackhash(redis, { takeOver: true }), { namespace: 'pages' });
   */
  takeOver?: boolean | (KeyvRedisOptions & TakeOverOptions);
}

/** The options of `KeyvPackhash`, which include those of `packDefine`. */
export interface KeyvPackhashOptions extends OwnOptions, PackOptions {}

/**
 * A miss is better than a long wait, so a call on the store's own connection fails after two attempts to connect.
 * ioredis does not count attempts for a command that it has already sent: the timeout ends that wait.
 */
const OWN_CONNECTION = {
  enableAutoPipelining: true,
  maxRetriesPerRequest: 1,
  retryStrategy: (attempt: number) => Math.min(attempt * 50, 250),
  commandTimeout: 5000,
};

/** The namespace that Keyv 5 has by default. Keyv 6 has none, and gets this one so that both find the same entries. */
const DEFAULT_NAMESPACE = 'keyv';

const NO_PREFIX =
  'The option takeOver needs the namespace that @keyv/redis had. Give it to the Keyv. ' +
  'If there was none, the keys have no prefix, and cannot be taken over';

/** Keyv 5 passes a TTL on as it was given, which is as a string if it came from the environment. */
function millisecondsOf(ttl: number | string | undefined): number {
  const milliseconds = Number(ttl || 0);
  if (Number.isNaN(milliseconds)) {
    throw new PackError('INVALID_ARGUMENT', `A TTL must be a number of milliseconds, not ${describe(ttl)}`);
  }
  return milliseconds === 0 ? Infinity : milliseconds;
}

/**
 * A store for Keyv 5 and 6. Give each Keyv its own store, and call the methods of the Keyv.
 *
 * @example
 * const keyv = new Keyv(new KeyvPackhash(redis, { compress: true }), { namespace: 'pages' });
 */
export class KeyvPackhash extends EventEmitter {
  /** Keyv sets this. */
  declare namespace: string | undefined;
  /** Keyv 5 offers `iterator` only for dialects that it knows. */
  readonly opts = { dialect: 'redis' };
  private readonly owner = new KeyvOwner(this);
  private readonly open: (namespace: string) => Entries;
  private opened: { namespace: string; entries: Entries } | undefined;
  private readonly ownClient: Redis | undefined;
  private closed: Promise<void> | undefined;
  private readonly takesOver: boolean;

  /** Makes a store on an ioredis client. Given a URL instead, it opens its own connection. */
  constructor(client: PackClient | string, given?: KeyvPackhashOptions) {
    super();
    // Wrong options must be refused before a connection is opened.
    const [own, options] = splitOptions<OwnOptions>(given, { prefix: STRING, takeOver: TAKE_OVER });
    const takeOver = checkTakeOver<KeyvRedisOptions>(own.takeOver, { separator: STRING });
    const { prefix = takeOver ? 'packed' : 'packhash' } = own;
    if (typeof client === 'string') {
      this.ownClient = new Redis(client, OWN_CONNECTION);
      this.ownClient.on('error', (error) => this.emit('error', error));
    }
    const redis = withPack(this.ownClient ?? (client as PackClient));
    this.takesOver = takeOver !== undefined;
    this.open = (namespace) => {
      if (!takeOver) return new PackedEntries(withOptions(redis, options), `${prefix}:${namespace}`);
      if (namespace === '') throw new PackError('INVALID_NAMESPACE', NO_PREFIX);
      const { separator = '::', ...route } = takeOver;
      const name = `${prefix}:${withoutBraces(namespace)}`;
      return new RoutedEntries(redis, name, namespace + separator, { ...options, ...route });
    };
    this.watchForKeyv();
  }

  /** Gets a key's value, or undefined if the key does not exist. */
  async get<Value>(key: string): Promise<Value | undefined> {
    return ((await this.entries().get(this.storedKey(key))) ?? undefined) as Value | undefined;
  }

  /** Gets the values of several keys in order, with undefined for each missing key. */
  async getMany<Value>(keys: string[]): Promise<(Value | undefined)[]> {
    const values = await this.entries().getMany(keys.map((key) => this.storedKey(key)));
    return values.map((value) => (value ?? undefined) as Value | undefined);
  }

  /**
   * Sets a key's value, with a TTL in milliseconds if one is given. If the write fails, the key's earlier value is
   * deleted, since it is out of date.
   */
  async set(key: string, value: string, ttl?: number | string): Promise<void> {
    await this.write(key, value, () => millisecondsOf(ttl));
  }

  /** Tells whether a key exists. */
  async has(key: string): Promise<boolean> {
    return this.entries().has(this.storedKey(key));
  }

  /** Tells for each key whether it exists. */
  hasMany(keys: string[]): Promise<boolean[]> {
    return Promise.all(keys.map((key) => this.has(key)));
  }

  /** Deletes a key, and tells whether it existed. */
  async delete(key: string): Promise<boolean> {
    return this.entries().delete([this.storedKey(key)]);
  }

  /** Deletes several keys. Under Keyv 5 it tells whether any existed, and under Keyv 6 it answers for each key. */
  async deleteMany(keys: string[]): Promise<boolean> {
    return this.entries().delete(keys);
  }

  /** Deletes every entry in the Keyv's namespace. */
  async clear(): Promise<void> {
    await this.entries().clear();
  }

  /** Iterates over the keys and values in the Keyv's namespace. A key may be given more than once. */
  async *iterator(): AsyncGenerator<[key: string, value: string], void> {
    const start = this.storedKey('');
    for await (const [key, value] of this.entries().all()) {
      if (key.startsWith(start)) yield [key.slice(start.length), value];
    }
  }

  /** Closes the connection if this store opened it. A client that was passed in stays open. */
  async disconnect(): Promise<void> {
    const client = this.ownClient;
    // QUIT fails while the server is down, and the client would then go on reconnecting.
    await (this.closed ??= client?.quit().then(
      () => undefined,
      () => client.disconnect(),
    ));
    // Between two attempts to connect, ioredis 5 does not mark itself as closed, and would queue later calls.
    if (client) client.options.enableOfflineQueue = false;
  }

  /**
   * Keyv 5 and 6 call the same methods with different meanings, and a project may have both. Each gives itself away
   * as it takes a store: only Keyv 5 reads `opts.dialect`, and only Keyv 6 reads `capabilities`.
   */
  private watchForKeyv(): void {
    const { owner } = this;
    Object.defineProperty(this, 'namespace', {
      get: () => owner.namespace,
      set: (namespace: string | undefined) => owner.rename(namespace),
    });
    Object.defineProperty(this.opts, 'dialect', {
      enumerable: false,
      get: () => {
        owner.arrive(5);
        return 'redis';
      },
    });
    Object.defineProperty(this, 'capabilities', {
      get: () => {
        owner.arrive(6);
        Object.assign(this, this.methodsOfKeyv6());
        return { expires: true };
      },
    });
  }

  /** Keyv 6 gives deadlines in place of TTLs, and wants an answer for each key. */
  private methodsOfKeyv6() {
    const set = async (key: string, value: string, expires = Infinity) => {
      await this.write(key, value, () => expires - Date.now());
      return true;
    };
    const setMany = async (entries: { key: string; value: string; expires?: number }[]) => {
      const results = await Promise.allSettled(entries.map(({ key, value, expires }) => set(key, value, expires)));
      const failure = results.find((result) => result.status === 'rejected');
      if (failure) this.emit('error', failure.reason);
      return results.map(({ status }) => status === 'fulfilled');
    };
    const deleteMany = (keys: string[]) => Promise.all(keys.map((key) => this.delete(key)));
    return { set, setMany, deleteMany };
  }

  /** `lifetime` gives milliseconds, and may refuse the write by throwing. */
  private async write(key: string, value: string, lifetime: () => number): Promise<void> {
    const [entries, stored] = [this.entries(), this.storedKey(key)];
    try {
      const ttl = Math.ceil(lifetime());
      if (ttl <= 0) await entries.delete([stored]);
      else await entries.set(stored, value, Date.now() + ttl > LATEST_DEADLINE ? undefined : ttl);
    } catch (error) {
      // If the delete fails too, the write's error is the one that names the cause.
      await entries.delete([stored]).catch(() => false);
      throw error;
    }
  }

  /** Keyv 5 puts its namespace in front of each key. Keyv 6 leaves that to the store. In a takeover, the route's prefix has it. */
  private storedKey(key: string): string {
    const namespace = this.keyvNamespace();
    return this.owner.major === 6 && namespace && !this.takesOver ? `${namespace}:${key}` : key;
  }

  private keyvNamespace(): string {
    return this.owner.namespace ?? (this.owner.major === 6 && !this.takesOver ? DEFAULT_NAMESPACE : '');
  }

  /** Keyv sets the namespace after it has taken the store, and may change it later. */
  private entries(): Entries {
    const namespace = this.keyvNamespace();
    if (this.opened?.namespace !== namespace) this.opened = { namespace, entries: this.open(namespace) };
    return this.opened.entries;
  }
}
