import { callbackify } from 'node:util';
import { type SessionData, Store } from 'express-session';
import { withOptions } from '../api/view';
import { type PackClient, withPack } from '../install';
import { startingWith } from '../format/glob';
import { BOOLEAN, type PackOptions, type Rule, splitOptions, STRING, wholeNumber } from '../namespace/options';
import { namespaceFor } from '../routes/plan';
import { type Entries, PackedEntries } from './entries';
import { checkTakeOver, RoutedEntries, TAKE_OVER, type TakeOverOptions } from './take-over';

interface ConnectRedisOptions {
  /** The `prefix` that connect-redis was given. Default `sess:`. */
  prefix?: string;
}

interface OwnOptions {
  /** The packed namespace that holds the sessions. Default `express-session`, or `packed:sess` with `takeOver`. */
  namespace?: string;
  /** How many seconds a session lasts if its cookie has no expiry. Default 86,400, which is one day. */
  ttl?: number | string;
  /** If true, a request that does not change its session does not extend it either. Default false. */
  disableTouch?: boolean;
  /**
   * Uses the keys of connect-redis, so that nobody is logged out. They stay ordinary keys until `packhash move`.
   * @example new PackSessionStore(redis, { takeOver: { prefix: 'myapp:' } });
   */
  takeOver?: boolean | (ConnectRedisOptions & TakeOverOptions);
}

/**
 * The options of `PackSessionStore`, which include those of `packDefine`. A new namespace has `compress` on, unless you
 * set it to false.
 */
export interface PackSessionStoreOptions extends OwnOptions, Omit<PackOptions, 'grow'> {}

const RULES = { namespace: STRING, ttl: wholeNumber(1), disableTouch: BOOLEAN, takeOver: TAKE_OVER };

const PREFIX: Rule = [
  'a string that is not empty, since a route needs a prefix',
  (value) => typeof value === 'string' && value !== '',
];

type Callback<Result = void> = (error: unknown, result?: Result) => void;

/* eslint @typescript-eslint/no-misused-promises: [error, { checksVoidReturn: { inheritedMethods: false } }]
   -- express-session ignores the promises, and `answer` handles their rejections. */

/**
 * A store for express-session, which keeps the sessions packed and compressed.
 *
 * @example
 * app.use(session({ store: new PackSessionStore(redis), secret, resave: false, saveUninitialized: false }));
 */
export class PackSessionStore extends Store {
  /** The packed namespace that holds the sessions. */
  readonly namespace: string;
  private readonly entries: Entries;
  private readonly ttl: number;
  private readonly disableTouch: boolean;

  /** Makes a store for express-session on an ioredis `Redis` or `Cluster`. */
  constructor(client: PackClient, options?: PackSessionStoreOptions) {
    super();
    const [own, packOptions] = splitOptions<OwnOptions>(options, RULES);
    const redis = withPack(client);
    const takeOver = checkTakeOver<ConnectRedisOptions>(own.takeOver, { prefix: PREFIX });
    if (takeOver) {
      const { prefix = 'sess:', ...route } = takeOver;
      this.namespace = own.namespace ?? namespaceFor(startingWith(prefix));
      this.entries = new RoutedEntries(redis, this.namespace, prefix, { ...packOptions, ...route });
    } else {
      this.namespace = own.namespace ?? 'express-session';
      this.entries = new PackedEntries(withOptions(redis, packOptions, { prefersCompress: true }), this.namespace);
    }
    this.ttl = Number(own.ttl ?? 86_400);
    this.disableTouch = own.disableTouch ?? false;
  }

  /** Gives the session, or null if there is none. */
  get(id: string, callback?: Callback<SessionData | null>): Promise<SessionData | null> {
    return this.answer(callback, async () => {
      const json = await this.entries.get(id);
      return json === null ? null : (JSON.parse(json) as SessionData);
    });
  }

  /** Stores the session until its cookie expires. */
  set(id: string, session: SessionData, callback?: Callback): Promise<void> {
    return this.answer(callback, async () => {
      const lifetime = this.lifetimeOf(session);
      if (lifetime <= 0) await this.entries.delete([id]);
      else await this.entries.set(id, JSON.stringify(session), lifetime);
    });
  }

  /** Moves the session's deadline to its cookie's. A session that is gone stays gone. */
  override touch(id: string, session: SessionData, callback?: Callback): Promise<void> {
    return this.answer(callback, async () => {
      if (!this.disableTouch) await this.entries.expire(id, this.lifetimeOf(session));
    });
  }

  /** Deletes the session. */
  destroy(id: string, callback?: Callback): Promise<void> {
    return this.answer(callback, async () => {
      await this.entries.delete([id]);
    });
  }

  /** Gives every session, each with its `id`. */
  override all(callback?: Callback<(SessionData & { id: string })[]>): Promise<(SessionData & { id: string })[]> {
    return this.answer(callback, async () => {
      // A scan can return a key twice.
      const found = new Map<string, string>();
      for await (const [id, json] of this.entries.all()) found.set(id, json);
      return [...found].map(([id, json]) => ({ ...(JSON.parse(json) as SessionData), id }));
    });
  }

  /** Gives the number of sessions. */
  override length(callback?: Callback<number>): Promise<number> {
    return this.answer(callback, async () => this.entries.count());
  }

  /** Deletes every session. */
  override clear(callback?: Callback): Promise<void> {
    return this.answer(callback, async () => {
      await this.entries.clear();
    });
  }

  /** In milliseconds. The expiry is a string in a session that came from `get` or `all`. */
  private lifetimeOf({ cookie }: { cookie?: { expires?: Date | string | null } }): number {
    return cookie?.expires ? new Date(cookie.expires).getTime() - Date.now() : this.ttl * 1000;
  }

  /**
   * A caller may await the result, as with connect-redis. But `req.session.destroy()` is often called with no callback
   * and awaits nothing, and its failure must not end the process.
   */
  private answer<Result>(callback: Callback<Result> | undefined, work: () => Promise<Result>): Promise<Result> {
    const report = (error: unknown) => {
      if (error && this.listenerCount('error') > 0) this.emit('error', error);
    };
    const result = work();
    callbackify(() => result)(callback ?? report);
    return result;
  }
}
