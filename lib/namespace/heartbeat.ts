import { ignore } from '../errors';
import type { Connection } from '../ioredis/connection';
import type { ServerFacts } from '../server/facts';
import { timing } from '../timing';

interface Watched {
  /** Set by a call, and cleared by the next beat. */
  isInUse: boolean;
  readonly site: { readonly db: number };
  check(): Promise<void>;
}

/** Regularly checks the server's limits, and the manifests of the namespaces that were used since the last check. */
export class Heartbeat {
  private watched: Watched[] = [];

  constructor(
    private readonly connection: Connection,
    private readonly server: ServerFacts,
  ) {}

  /** Schedules one check. An idle client therefore sends nothing, and the timer does not keep the process alive. */
  add(namespace: Watched): void {
    namespace.isInUse = true;
    if (this.watched.push(namespace) === 1) setTimeout(this.beat, timing.recheckInterval).unref();
  }

  private readonly beat = () => {
    const { watched } = this;
    this.watched = [];
    for (const namespace of watched) namespace.isInUse = false;
    if (!this.connection.isReady) return;
    this.server.recheckLimits(watched[0]?.site.db ?? 0).catch(ignore);
    for (const namespace of watched) namespace.check().catch(ignore);
  };
}
