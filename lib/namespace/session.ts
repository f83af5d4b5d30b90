import type { Connection } from '../send/connection';
import { Queue } from '../send/queue';
import { ServerFacts } from '../server/facts';
import { Heartbeat } from './heartbeat';
import type { Layout } from './layout';
import { Namespace } from './namespace';
import type { Wishes } from './reconcile';
import { Site } from './site';

/** What the plugin knows and has under way for one client. */
export class Session {
  readonly queue: Queue;
  readonly server: ServerFacts;
  private readonly heartbeat: Heartbeat;
  private readonly databases = new Map<number, Map<unknown, Namespace>>();
  private underWay = 0;
  private onIdle: (() => void)[] = [];

  constructor(readonly connection: Connection) {
    this.queue = new Queue(connection);
    this.server = new ServerFacts(connection);
    this.heartbeat = new Heartbeat(connection, this.server);
  }

  /** The namespace of this name in the selected database. */
  namespace(name: unknown, db = this.connection.db): Namespace {
    const known = this.databases.get(db)?.get(name);
    if (known) return known;
    const namespaces = this.databases.get(db) ?? new Map<unknown, Namespace>();
    // Names that were dropped or refused must not pile up.
    const namespace: Namespace = this.separate(
      name,
      db,
      () => namespaces.get(name) === namespace && namespaces.delete(name),
    );
    this.databases.set(db, namespaces.set(name, namespace));
    return namespace;
  }

  /** A namespace whose options leave no trace in this client. */
  separate(name: unknown, db = this.connection.db, onBlank?: () => void): Namespace {
    return new Namespace(new Site(this.connection, db, name as string), this.server, this.heartbeat, onBlank);
  }

  /** Opens a namespace for a call that covers all of it, once this client's earlier calls have been answered. */
  async open(namespace: Namespace, stores: boolean, wishes?: Wishes): Promise<Layout> {
    const layout = await namespace.whenOpen(stores, wishes);
    await this.queue.answered();
    return layout;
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
