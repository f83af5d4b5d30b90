/** All that a client does by the clock. No timer here keeps the process alive, and `quit` waits for none of it. */
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../errors';
import { OneAtATime } from '../once';
import type { ServerFacts } from '../server/facts';
import { timing } from '../timing';
import type { Namespace } from './namespace';

/** After a step that leaves more to do, a job rests three times as long as the step took, up to this many milliseconds. */
const LONGEST_REST = 20;

/** An idle client waits for this share of the time that it has been idle, and for this many beats at most. */
const [IDLE_SHARE, MOST_IDLE_BEATS] = [1 / 4, 15];

export const longestIdleWait = () => MOST_IDLE_BEATS * timing.recheckInterval;

/** How many milliseconds to wait between turns, in whole beats. Some services bill every command. */
function idleWait(activeAt: number): number {
  const beats = Math.floor(((performance.now() - activeAt) * IDLE_SHARE) / timing.recheckInterval);
  return Math.min(beats * timing.recheckInterval, longestIdleWait());
}

/** Spaces out the turns at one piece of work. */
class BackOff {
  /** How long the next turn is put off, unless there is activity before that. */
  wait = 0;
  private lastTurnAt = -Infinity;

  /** Takes a turn at this beat, if one is due. `activeAt` is the time of the latest activity, or now to keep the beat. */
  takeTurn(activeAt: number): boolean {
    const now = performance.now();
    if (activeAt < this.lastTurnAt && now - this.lastTurnAt < this.wait - timing.recheckInterval / 2) return false;
    [this.lastTurnAt, this.wait] = [now, idleWait(activeAt)];
    return true;
  }
}

/** Periodic work on each namespace that a client has open, whether it is in use or idle. */
export interface Job {
  /** How many namespaces get their turn at one beat. This bounds the cost, however many are open. */
  readonly perBeat: number;
  /** Whether the namespace needs its turns however long it has been idle. */
  isUrgent?(namespace: Namespace): boolean;
  /**
   * Does a bounded piece of the work. Resolves to true to be called again soon, and otherwise waits for the namespace's
   * next turn, which is about `round` milliseconds away. Errors are ignored.
   */
  step(namespace: Namespace, round: number): Promise<boolean>;
}

/** Reads the manifest and the models. That counts as a use, so a full cache keeps them longer than leaves. */
export const keepWarm: Job = {
  perBeat: 200,
  isUrgent: ({ layout }) => layout?.needsEveryCheck === true,
  async step(namespace) {
    if (performance.now() - namespace.checkedAt >= timing.recheckInterval / 2) await namespace.check();
    return false;
  },
};

/** Gives the namespaces their turns at one job, one step at a time. */
class JobQueue {
  private readonly waiting = new Set<Namespace>();
  private readonly backOffs = new WeakMap<Namespace, BackOff>();
  private next = 0;
  private round = 0;

  constructor(private readonly job: Job) {}

  advance(open: readonly Namespace[], mayEvict: boolean): void {
    const { perBeat } = this.job;
    const isWorking = this.waiting.size > 0;
    this.round = Math.ceil(open.length / perBeat) * timing.recheckInterval;
    if (this.next >= open.length) this.next = 0;
    for (const namespace of open.slice(this.next, (this.next += perBeat))) {
      const backOff = this.backOffs.get(namespace) ?? new BackOff();
      this.backOffs.set(namespace, backOff);
      const keepsBeat = mayEvict || this.job.isUrgent?.(namespace);
      if (backOff.takeTurn(keepsBeat ? performance.now() : namespace.activeAt)) this.waiting.add(namespace);
    }
    if (!isWorking) void this.work();
  }

  private async work(): Promise<void> {
    // The loop also visits what is added to the set meanwhile.
    for (const namespace of this.waiting) {
      const began = performance.now();
      const round = this.round + (this.backOffs.get(namespace)?.wait ?? 0);
      const hasMore = (await isDue(namespace)) && (await this.job.step(namespace, round).catch(ignore));
      if (hasMore) await sleep(Math.min(3 * (performance.now() - began), LONGEST_REST), undefined, { ref: false });
      this.waiting.delete(namespace);
      if (hasMore) this.waiting.add(namespace);
    }
  }
}

/** Whether the server is there, and has the namespace. If that is in doubt, this reads the manifest to find out. */
async function isDue(namespace: Namespace): Promise<boolean> {
  if (!namespace.location.connection.isReady) return false;
  if (!namespace.manifests.exists && !namespace.isGone) await namespace.check();
  return namespace.manifests.exists === true;
}

/** At each beat, checks the server's limits, and moves each job on. Both back off if the server cannot evict. */
export class Upkeep {
  private readonly queues: JobQueue[];
  private readonly limitsBackOff = new BackOff();
  private readonly evictionCheck = new OneAtATime();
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
    const open = all.filter(({ layout, isGone }) => layout && !isGone);
    const location = open[0]?.location;
    if (!location?.connection.isReady) return;
    const { server } = this;
    const latest = open.reduce((time, { activeAt }) => Math.max(time, activeAt), -Infinity);
    if (this.limitsBackOff.takeTurn(server.mayEvict ? performance.now() : latest)) {
      void server.recheckLimits(location.db);
      if (open.some(({ activeAt }) => idleWait(activeAt) > 0)) {
        void this.evictionCheck.run(() => server.recheckEviction(location.db, longestIdleWait()));
      }
    }
    for (const queue of this.queues) queue.advance(open, server.mayEvict);
  }
}
