import { callbackify } from 'node:util';
import { type SessionData, Store } from 'express-session';
import { type PackView, withOptions } from '../api/view';
import { type PackClient, withPack } from '../install';
import { BOOLEAN, type PackOptions, splitOptions, STRING, wholeNumber } from '../namespace/options';

interface OwnOptions {
  /** The packed namespace that holds the sessions. Default `express-session`. */
  namespace?: string;
  /** How many seconds a session lasts if its cookie has no expiry. Default 86,400, which is one day. */
  ttl?: number;
  /** If true, a request that does not change its session does not extend it either. Default false. */
  disableTouch?: boolean;
}

/**
 * The options of `PackSessionStore`, which include those of `packDefine`. A new namespace has `compress` on, unless you
 * set it to false.
 */
export interface PackSessionStoreOptions extends OwnOptions, Omit<PackOptions, 'grow'> {}

const RULES = { namespace: STRING, ttl: wholeNumber(1), disableTouch: BOOLEAN };

type Callback<Result = void> = (error: unknown, result?: Result) => void;

/**
 * A store for express-session, which keeps the sessions packed and compressed.
 *
 * @example
 * app.use(session({ store: new PackSessionStore(redis), secret, resave: false, saveUninitialized: false }));
 */
export class PackSessionStore extends Store {
  /** The packed namespace that holds the sessions. */
  readonly namespace: string;
  private readonly client: PackView;
  private readonly ttl: number;
  private readonly disableTouch: boolean;

  /** Makes a store for express-session on an ioredis `Redis` or `Cluster`. */
  constructor(client: PackClient, options?: PackSessionStoreOptions) {
    super();
    const [own, packOptions] = splitOptions<OwnOptions>(options, RULES);
    this.client = withOptions(withPack(client), packOptions, { compress: true });
    this.namespace = own.namespace ?? 'express-session';
    this.ttl = own.ttl ?? 86_400;
    this.disableTouch = own.disableTouch ?? false;
  }

  /** Gives the session, or null if there is none. */
  get(id: string, callback: Callback<SessionData | null>): void {
    this.answer(callback, async () => {
      const json = await this.client.packGet(this.namespace, id);
      return json === null ? null : (JSON.parse(json) as SessionData);
    });
  }

  /** Stores the session until its cookie expires. */
  set(id: string, session: SessionData, callback?: Callback): void {
    this.answer(callback, async () => {
      const lifetime = this.lifetimeOf(session);
      if (lifetime <= 0) await this.client.packDel(this.namespace, id);
      else await this.client.packSet(this.namespace, id, JSON.stringify(session), 'PX', lifetime);
    });
  }

  /** Moves the session's deadline to its cookie's. A session that is gone stays gone. */
  override touch(id: string, session: SessionData, callback?: Callback): void {
    this.answer(callback, async () => {
      if (!this.disableTouch) await this.client.packPexpire(this.namespace, id, this.lifetimeOf(session));
    });
  }

  /** Deletes the session. */
  destroy(id: string, callback?: Callback): void {
    this.answer(callback, async () => {
      await this.client.packDel(this.namespace, id);
    });
  }

  /** Gives every session, each with its `id`. */
  override all(callback: Callback<(SessionData & { id: string })[]>): void {
    this.answer(callback, async () => {
      // A scan can return a key twice.
      const found = new Map<string, string>();
      for await (const [id, json] of this.client.packEntries(this.namespace)) found.set(id, json);
      return [...found].map(([id, json]) => ({ ...(JSON.parse(json) as SessionData), id }));
    });
  }

  /** Gives the number of sessions. */
  override length(callback: Callback<number>): void {
    this.answer(callback, async () => this.client.packCount(this.namespace));
  }

  /** Deletes every session. */
  override clear(callback?: Callback): void {
    this.answer(callback, async () => {
      await this.client.packClear(this.namespace);
    });
  }

  /** In milliseconds. The expiry is a string in a session that came from `get` or `all`. */
  private lifetimeOf({ cookie }: { cookie?: { expires?: Date | string | null } }): number {
    return cookie?.expires ? new Date(cookie.expires).getTime() - Date.now() : this.ttl * 1000;
  }

  /** `req.session.destroy()` is often called with no callback. Its failure must not end the process. */
  private answer<Result>(callback: Callback<Result> | undefined, work: () => Promise<Result>): void {
    const report = (error: unknown) => {
      if (error && this.listenerCount('error') > 0) this.emit('error', error);
    };
    callbackify(work)(callback ?? report);
  }
}
