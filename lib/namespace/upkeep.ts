/** All that a client does by the clock. No timer here keeps the process alive, and `quit` waits for none of it. */
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../errors';
import { fenceOf } from '../format/manifest';
import type { Connection } from '../ioredis/connection';
import type { ServerFacts } from '../server/facts';
import { timing } from '../timing';
import type { Namespace } from './namespace';

/** After a step that leaves more to do, a job rests three times as long as the step took, up to this many milliseconds. */
const LONGEST_REST = 20;

/** Periodic work on each namespace that a client has open, whether it is in use or idle. */
export interface Job {
  /** How many namespaces get their turn at one beat. This bounds the cost, however many are open. */
  readonly perBeat: number;
  /**
   * Does a bounded piece of the work. Resolves to true to be called again soon, and otherwise waits for the namespace's
   * next turn, which is about `round` milliseconds away. Errors are ignored.
   */
  step(namespace: Namespace, round: number): Promise<boolean>;
}

/** Reads the manifest, the models and the fence. That counts as a use, so a full cache keeps them longer than leaves. */
export const keepWarm: Job = {
  perBeat: 200,
  async step(namespace) {
    const { layout, location } = namespace;
    if (!layout) return false;
    const wasJustRead = performance.now() - layout.readAt.here < timing.recheckInterval / 2;
    await Promise.all([
      wasJustRead || namespace.check(),
      fenceOf(layout.manifest) && location.touch(location.names.fence),
    ]);
    return false;
  },
};

/** Gives the namespaces their turns at one job, one step at a time. */
class Rota {
  private readonly waiting = new Set<Namespace>();
  private next = 0;
  private round = 0;

  constructor(private readonly job: Job) {}

  advance(open: readonly Namespace[]): void {
    const { perBeat } = this.job;
    const isWorking = this.waiting.size > 0;
    this.round = Math.ceil(open.length / perBeat) * timing.recheckInterval;
    if (this.next >= open.length) this.next = 0;
    for (const namespace of open.slice(this.next, (this.next += perBeat))) this.waiting.add(namespace);
    if (!isWorking) void this.work();
  }

  private async work(): Promise<void> {
    // The loop also visits what is added to the set meanwhile.
    for (const namespace of this.waiting) {
      const began = performance.now();
      const mayRun = namespace.isStored && namespace.location.connection.isReady;
      const hasMore = mayRun && (await this.job.step(namespace, this.round).catch(ignore));
      if (hasMore) await sleep(Math.min(3 * (performance.now() - began), LONGEST_REST), undefined, { ref: false });
      this.waiting.delete(namespace);
      if (hasMore) this.waiting.add(namespace);
    }
  }
}

/** At each beat, checks the server's limits and the manifests of the namespaces in use, and moves each job on. */
export class Upkeep {
  private readonly rotas: Rota[];
  private used: Namespace[] = [];
  private isScheduled = false;

  constructor(
    private readonly connection: Connection,
    private readonly server: ServerFacts,
    private readonly namespaces: () => Namespace[],
    jobs: readonly Job[],
  ) {
    this.rotas = jobs.map((job) => new Rota(job));
  }

  /** Has the namespace checked at the next beat, without waiting for a turn. */
  noteUse(namespace: Namespace): void {
    namespace.isInUse = true;
    this.used.push(namespace);
    this.schedule();
  }

  private schedule(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    // The timer must not keep a client that the application has let go of.
    const upkeep = new WeakRef(this);
    setTimeout(() => upkeep.deref()?.beat(), timing.recheckInterval).unref();
  }

  private beat(): void {
    const used = this.used.splice(0);
    for (const namespace of used) namespace.isInUse = false;
    const open = this.namespaces().filter(({ isStored }) => isStored);
    this.isScheduled = false;
    if (open.length > 0) this.schedule();
    const any = used[0] ?? open[0];
    if (!any || !this.connection.isReady) return;
    this.server.recheckLimits(any.location.db).catch(ignore);
    for (const namespace of used) namespace.check().catch(ignore);
    for (const rota of this.rotas) rota.advance(open);
  }
}
