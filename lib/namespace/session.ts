import { closedError, ignore } from '../errors';
import type { Connection } from '../ioredis/connection';
import type { Gate } from '../send/gate';
import { Outbox } from '../send/outbox';
import { ServerFacts } from '../server/facts';
import { timing } from '../timing';
import type { Layout } from './layout';
import { Namespace } from './namespace';
import type { OpenOptions } from './reconcile';
import { packRested, repackQueueOf } from './repack-queue';
import { Location } from '../storage/location';
import { sweepExpired } from './sweeper';
import { type Job, keepWarm, Upkeep } from './upkeep';

/** What a client does regularly for each namespace that it has open. */
const JOBS: readonly Job[] = [keepWarm, sweepExpired, packRested];

/** What the plugin knows and has under way for one client. */
export class Session {
  readonly outbox: Outbox;
  readonly gate: Gate;
  readonly server: ServerFacts;
  /** After `shareWith`, upkeep stops while the client is idle, unless this is set. */
  keepsBeat = false;
  private shared: Session | undefined;
  private readonly upkeep: Upkeep;
  private readonly databases = new Map<number, Map<unknown, Namespace>>();
  private underWay = 0;
  private onIdle: (() => void)[] = [];

  constructor(readonly connection: Connection) {
    this.outbox = new Outbox(connection);
    this.gate = this.outbox.gate;
    connection.beforeSending = this.outbox.flush;
    connection.onGivingUp((error) => this.gate.failAll(error));
    this.server = new ServerFacts(connection);
    this.upkeep = new Upkeep(this.server, () => this.prune().filter((namespace) => this.needsUpkeep(namespace)), JOBS);
    connection.watch({
      lost: () => this.namespaces().forEach(({ manifests }) => manifests.disconnected()),
      found: ignore,
    });
  }

  /**
   * Has another client of the same server fetch models, learn and sweep for this one, which then sends nothing while it
   * is idle. Data goes only from the shared client to this one, so a proxy's client cannot plant a model for the others.
   */
  shareWith(shared: Session): void {
    this.shared = shared;
    this.server.shared = shared.server;
  }

  /** The namespace of this name in the selected database. */
  namespace(name: unknown, db = this.connection.db): Namespace {
    const known = this.databases.get(db)?.get(name);
    if (this.shared) this.upkeep.start();
    if (known) return known;
    const namespaces = this.databases.get(db) ?? new Map<unknown, Namespace>();
    const namespace = this.separate(name, db);
    this.upkeep.start();
    this.databases.set(db, namespaces.set(name, namespace));
    return namespace;
  }

  /** A namespace whose options leave no trace in this client. */
  separate(name: unknown, db = this.connection.db): Namespace {
    return new Namespace(
      new Location(this.connection, db, name as string),
      this.server,
      this.shared?.namespace(name, db),
    );
  }

  /** Opens a namespace for a call that covers all of it, once this client's earlier calls have been answered. */
  async open(namespace: Namespace, stores: boolean, options?: OpenOptions): Promise<Layout> {
    const [layout] = await Promise.all([namespace.whenOpen(stores, options), this.gate.settled()]);
    await namespace.fetching.ended;
    return layout;
  }

  /** Whether `quit` has been called, and waits for earlier commands. */
  get isQuitting(): boolean {
    return this.onIdle.length > 0;
  }

  /** Counts a call in, so that `quit` waits for it. A call after `quit` fails as a native one does. */
  begin(wasCalled = false): void {
    if (this.isQuitting && !wasCalled) throw closedError();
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

  /** Calls `quit` when no pack call is under way and nothing waits at the gate: at once, if that is so now. */
  whenIdle<T>(quit: () => Promise<T>): Promise<T> {
    const routed = this.namespaces().filter(({ layout }) => this.connection.isReady && layout?.packs('string'));
    const finish = async () => {
      await this.gate.settled();
      // There may be no other client to pack what this one has unpacked.
      await Promise.all(routed.map((namespace) => repackQueueOf(namespace).packAll()));
    };
    const hasUnpacked = routed.some((namespace) => !repackQueueOf(namespace).isIdle);
    if (!this.isQuitting && (!this.gate.isIdle || hasUnpacked)) this.track(finish).catch(ignore);
    return new Promise((resolve) => {
      const close = () => {
        this.outbox.flush();
        resolve(quit());
      };
      if (this.underWay === 0) close();
      else this.onIdle.push(close);
    });
  }

  /** Writes what can be written before `disconnect`. If the connection ends for good, so does any need to wait. */
  flush(isFinal: boolean): void {
    do this.outbox.flush(true);
    while (isFinal && this.gate.releaseAll());
    this.outbox.flush(true);
  }

  /** Lets go of the names that were dropped, refused or only read, once they are out of use. Gives the others. */
  private prune(): Namespace[] {
    const usedSince = performance.now() - timing.recheckInterval;
    for (const byName of this.databases.values()) {
      for (const [name, { isBlank, checkedAt }] of byName) if (isBlank && checkedAt < usedSince) byName.delete(name);
    }
    return this.namespaces();
  }

  /** `move` knows a routed client by a read of the manifest, so at least one follows the last call. */
  private needsUpkeep(namespace: Namespace): boolean {
    if (!this.shared || this.keepsBeat) return true;
    return performance.now() - namespace.activeAt < 2 * timing.recheckInterval || !repackQueueOf(namespace).isIdle;
  }

  private namespaces(): Namespace[] {
    return [...this.databases.values()].flatMap((byName) => [...byName.values()]);
  }
}
