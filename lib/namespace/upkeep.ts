/** All that a client does by the clock. No timer here keeps the process alive, and `quit` waits for none of it. */
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../errors';
import { OneAtATime } from '../once';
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

/** Reads the manifest and the models. That counts as a use, so a full cache keeps them longer than leaves. */
export const keepWarm: Job = {
  perBeat: 200,
  async step(namespace) {
    if (performance.now() - namespace.checkedAt >= timing.recheckInterval / 2) await namespace.check();
    return false;
  },
};

/** Gives the namespaces their turns at one job, one step at a time. */
class JobQueue {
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
      const hasMore = (await isDue(namespace)) && (await this.job.step(namespace, this.round).catch(ignore));
      if (hasMore) await sleep(Math.min(3 * (performance.now() - began), LONGEST_REST), undefined, { ref: false });
      this.waiting.delete(namespace);
      if (hasMore) this.waiting.add(namespace);
    }
  }
}

/** Whether the server is there, and has the namespace. After a reconnect, this reads the manifest to find out. */
async function isDue(namespace: Namespace): Promise<boolean> {
  if (!namespace.location.connection.isReady) return false;
  if (namespace.manifests.exists === undefined) await namespace.check();
  return namespace.manifests.exists === true;
}

/** At each beat, checks the server's limits, and moves each job on. */
export class Upkeep {
  private readonly queues: JobQueue[];
  private readonly limitsCheck = new OneAtATime();
  private isScheduled = false;

  /** `namespaces` lets go of those that the client no longer needs, and gives the others. */
  constructor(
    private readonly server: ServerFacts,
    private readonly namespaces: () => Namespace[],
    jobs: readonly Job[],
  ) {
    this.queues = jobs.map((job) => new JobQueue(job));
  }

  /** The beats go on from now until the client has no namespace left. */
  start(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    // The timer must not keep a client that the application has let go of.
    const upkeep = new WeakRef(this);
    setTimeout(() => upkeep.deref()?.beat(), timing.recheckInterval).unref();
  }

  private beat(): void {
    const all = this.namespaces();
    this.isScheduled = false;
    if (all.length > 0) this.start();
    const open = all.filter(({ layout, manifests }) => layout && manifests.exists !== false);
    const location = open[0]?.location;
    if (!location?.connection.isReady) return;
    void this.limitsCheck.run(() => this.server.recheckLimits(location.db));
    for (const queue of this.queues) queue.advance(open);
  }
}
