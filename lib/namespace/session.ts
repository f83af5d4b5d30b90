import { Names } from '../format/names';
import { Dispatcher } from '../server/dispatcher';
import type { Link } from '../server/link';
import { after } from '../server/order';
import type { Layout } from './layout';
import { Namespace } from './namespace';
import type { PackOptions } from './options';
import { Site } from './site';

/** What the plugin knows and has under way for one client. */
export class Session {
  readonly dispatcher: Dispatcher;
  private readonly databases = new Map<number, Map<unknown, Namespace>>();
  private underWay = 0;
  private onIdle: (() => void)[] = [];

  constructor(readonly link: Link) {
    this.dispatcher = new Dispatcher(link);
    const tellAll = (event: 'connectionLost' | 'connectionFound') => () => {
      for (const namespaces of this.databases.values()) for (const namespace of namespaces.values()) namespace[event]();
    };
    link.watch({ lost: tellAll('connectionLost'), found: tellAll('connectionFound') });
  }

  /** The namespace of this name in the selected database. */
  namespace(name: unknown, db = this.link.db): Namespace {
    let namespaces = this.databases.get(db);
    if (!namespaces) this.databases.set(db, (namespaces = new Map<unknown, Namespace>()));
    let namespace = namespaces.get(name);
    if (!namespace) {
      namespace = new Namespace(new Site(this.link, db, name as string, new Names(this.link.prefix, name)));
      namespaces.set(name, namespace);
    }
    return namespace;
  }

  /** Runs `work` after the calls that already wait for these namespaces. Newer calls wait until it resolves. */
  inTurn<T>(namespaces: readonly Namespace[], work: () => Promise<T>): Promise<T> {
    const earlier = namespaces.flatMap(({ tail }) => tail ?? []);
    const result = earlier.length > 0 ? Promise.all(earlier).then(work) : work();
    const leave = () => {
      for (const namespace of namespaces.filter((waitedFor) => waitedFor.tail === tail)) {
        namespace.tail = undefined;
        // Names that were dropped or refused must not pile up.
        const known = this.databases.get(namespace.site.db);
        if (namespace.isBlank && known?.get(namespace.site.name) === namespace) known.delete(namespace.site.name);
      }
    };
    const tail: Promise<void> = result.then(leave, leave);
    for (const namespace of namespaces) namespace.tail = tail;
    return result;
  }

  /** Gives a namespace options to open with, and stores nothing. An opening that is under way finishes first. */
  hint(name: unknown, options: PackOptions): void {
    const namespace = this.namespace(name);
    if (namespace.tail) void this.inTurn([namespace], () => Promise.resolve().then(() => namespace.hint(options)));
    else namespace.hint(options);
  }

  /** Opens a namespace for a call that covers all of it, once this client's earlier calls have been answered. */
  async open(namespace: Namespace, stores: boolean): Promise<Layout> {
    const called = namespace.now();
    const layout =
      (namespace.tail ? undefined : namespace.ready(stores)) ??
      (await this.inTurn([namespace], () => namespace.prepare(stores, called)));
    await this.answered();
    return layout;
  }

  answered(): Promise<void> {
    return new Promise((resolve) => {
      after(this.dispatcher.order.everyHolder(), resolve);
    });
  }

  /** Counts a call in, so that `quit` waits for it. A call after `quit` fails as a native one does. */
  begin(): void {
    if (this.onIdle.length > 0) throw new Error('Connection is closed.');
    this.underWay++;
  }

  end(): void {
    if (--this.underWay === 0) for (const resume of this.onIdle.splice(0)) resume();
  }

  async track<T>(work: () => Promise<T>): Promise<T> {
    this.begin();
    try {
      return await work();
    } finally {
      this.end();
    }
  }

  /** Calls `quit` when no pack call is under way: at once, if none is. */
  whenIdle<T>(quit: () => Promise<T>): Promise<T> {
    if (this.underWay === 0) return quit();
    return new Promise((resolve) => {
      this.onIdle.push(() => {
        resolve(quit());
      });
    });
  }
}
