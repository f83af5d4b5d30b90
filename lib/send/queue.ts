import { Batch, cut, type Mode } from './batch';
import type { Reply, Sender } from './connection';
import { CLUSTER_CONCURRENCY } from './fan-out';
import { Effect, type Operation } from './operation';
import { Pacer } from './pacer';
import { Recovery, type RecoveryListener } from './recovery';
import { listOf } from '../young';

/** Sends the batches of a pipeline, and calls `answer` once for each. */
type PipelineSender = (answer: (batch: Batch, reply: Reply, isFinal: boolean) => void) => void;

/**
 * Decides the order of one client's operations, and which of them share a script.
 *
 * Calls on one key apply in call order. One connection keeps that order by itself, so there a batch leaves
 * without waiting, and newer ones pause only while something has to be sent again. On a Cluster any
 * script may be redirected, so a batch waits for the reply to earlier batches on its keys.
 */
export class Queue {
  /** The latest unfinished batch on each key. */
  private readonly latest = new Map<number, Batch>();
  /** The batch that the next call may join: on a Cluster one per slot, and else only the newest. */
  private readonly newest = new Map<string, Batch>();
  /** Batches that are ready, and still take more calls. */
  private gathered = listOf<Batch>();
  /** Batches with a place in an auto-pipeline that has not left. */
  private readonly joined = new Set<Batch>();
  private readonly paused: (() => void)[] = [];
  private readonly finishing: Batch[] = [];
  private readonly pacer: Pacer;
  private readonly shared: Recovery | undefined;
  private mayJoin = true;

  private readonly listener: RecoveryListener = {
    finished: (batch) => this.finish(batch),
    paused: () => this.shared && this.pause(),
    resumed: () => this.resume(),
  };

  constructor(private readonly sender: Sender) {
    this.pacer = new Pacer(sender.autoPipelines, this.flush);
    this.shared = sender.isCluster ? undefined : new Recovery(sender, this.listener);
  }

  /** Queues the operations of one call, or with `atomic` those of a transaction that fits one script. */
  add(operations: readonly Operation[], mode: Mode): void {
    const first = operations[0] as Operation;
    if (mode === 'bulk') {
      this.addBulk(cut(mode, operations));
      return;
    }
    const earlier = this.blockers(operations);
    const candidate = earlier ? earlier.size === 1 && [...earlier][0] : this.newest.get(this.lineOf(first));
    if (candidate && candidate.mode === mode && this.takesMore(candidate) && candidate.fits(operations)) {
      for (const operation of operations) candidate.add(operation);
      this.claim(candidate, operations);
      if (!candidate.isLastInPipeline && !earlier) this.pacer.added(operations.length);
    } else {
      const batch = Batch.of(mode, operations);
      this.claim(batch, operations);
      this.launchAfter(earlier, batch);
    }
  }

  /** Runs `add`. Its calls do not join an auto-pipeline, just as the commands of an explicit pipeline do not. */
  ahead(add: () => void): void {
    if (this.joined.size > 0) this.flushAll();
    this.mayJoin = false;
    try {
      add();
    } finally {
      this.mayJoin = true;
    }
  }

  /** Calls `send` once the earlier batches on the pipeline's keys allow it: at once, if there are none. */
  addPipeline(batches: readonly Batch[], send: PipelineSender): void {
    this.flushAll();
    const earlier = this.blockers(batches.flatMap(({ operations }) => operations));
    for (const batch of batches) {
      batch.isOpen = false;
      this.claim(batch, batch.operations);
    }
    const start = () => {
      if (this.shared?.isActive) return void this.paused.push(start);
      this.flushAll();
      const recovery = this.recovery();
      for (const batch of batches) recovery.sent(batch);
      send((batch, reply, isFinal) => recovery.answered(batch, reply, isFinal));
    };
    after(earlier ?? [], start);
  }

  /** Sends the gathered batches now, so that the command which is about to be written does not pass them. */
  readonly flush = (): void => {
    const batches = this.gathered;
    if (batches.length === 0) return;
    this.gathered = listOf();
    this.pacer.flushed();
    if (batches.length === 1) this.send(batches[0] as Batch);
    else this.sender.together(() => batches.forEach((batch) => this.send(batch)));
  };

  /** Also sends the auto-pipelines in which batches wait, so that each keeps its place among the commands there. */
  flushAll(): void {
    this.flush();
    if (this.joined.size > 0) this.sender.sendCollected();
  }

  /** Takes batches back from auto-pipelines that have not left, so that they wait for what has to be sent again. */
  private pause(): void {
    this.flush();
    for (const batch of this.joined) {
      this.joined.delete(batch);
      batch.isLastInPipeline = undefined;
      this.send(batch);
    }
  }

  /** Resolves once every call that has been queued so far has its answer. */
  answered(): Promise<void> {
    return new Promise((resolve) => after(new Set(this.latest.values()), resolve));
  }

  private addBulk(batches: Batch[]): void {
    const { isCluster } = this.sender;
    batches.forEach((batch, i) => {
      let earlier = this.blockers(batch.operations);
      const ahead = isCluster && batches[i - CLUSTER_CONCURRENCY];
      if (ahead) earlier = (earlier ?? new Set()).add(ahead);
      this.claim(batch, batch.operations);
      this.launchAfter(earlier, batch);
    });
    this.flush();
  }

  private lineOf({ group }: Batch | Operation): string {
    return this.sender.isCluster ? group : '';
  }

  /** The unfinished batches that these operations have to wait for. */
  private blockers(operations: readonly Operation[]): Set<Batch> | undefined {
    let found: Set<Batch> | undefined;
    for (const { keyId } of operations) {
      const earlier = this.latest.get(keyId);
      if (earlier && (this.sender.isCluster || earlier.isExclusive)) (found ??= new Set()).add(earlier);
    }
    return found;
  }

  private claim(batch: Batch, operations: readonly Operation[]): void {
    for (const operation of operations) {
      const earlier = this.latest.get(operation.keyId);
      if (earlier === batch) continue;
      operation.follows = earlier !== undefined && (earlier.changes || operation.effect !== Effect.read);
      batch.changes ||= operation.follows;
      this.latest.set(operation.keyId, batch);
      batch.keyIds.push(operation.keyId);
    }
  }

  /** Whether a call added to the batch now keeps its place among the application's commands. */
  private takesMore(batch: Batch): boolean {
    return batch.isOpen && (batch.isLastInPipeline?.() ?? !(this.mayJoin && this.sender.isCollecting));
  }

  /** A timeout also fails the batches that wait behind it, or each would wait out a timeout of its own. */
  private launchAfter(earlier: ReadonlySet<Batch> | undefined, batch: Batch): void {
    if (!earlier) {
      this.launch(batch);
      return;
    }
    batch.isExclusive = true;
    after(earlier, () => {
      for (const { timeout, hasWaitedOut } of earlier) {
        batch.timeout ??= timeout;
        batch.hasWaitedOut ||= hasWaitedOut;
      }
      if (!batch.timeout) return this.launch(batch);
      for (const { owner, index } of batch.operations) owner.accept(index, batch.timeout);
      this.finish(batch);
    });
  }

  private launch(batch: Batch): void {
    this.newest.set(this.lineOf(batch), batch);
    if (this.mayJoin && this.sender.isCollecting && !this.shared?.isActive && this.join(batch)) return;
    this.gathered.push(batch);
    this.pacer.added(batch.operations.length);
  }

  private join(batch: Batch): boolean {
    let recovery: Recovery | undefined;
    const seal = () => {
      if (!this.joined.delete(batch)) return undefined;
      batch.isOpen = false;
      (recovery = this.recovery()).sent(batch);
      return batch.payload();
    };
    const place = this.sender.join((batch.operations[0] as Operation).bucket, seal);
    if (!place) return false;
    this.joined.add(batch);
    batch.isLastInPipeline = () => place.isLast();
    const answer = (reply: Reply) => {
      // An auto-pipeline can fail before it has left.
      seal();
      recovery?.answered(batch, reply);
    };
    place.reply.then(answer, answer);
    return true;
  }

  private send(batch: Batch): void {
    if (this.shared?.isActive) return void this.paused.push(() => this.send(batch));
    batch.isOpen = false;
    const size = batch.operations.length;
    const recovery = this.recovery();
    const answer = (reply: Reply) => {
      this.pacer.answered(size);
      recovery.answered(batch, reply);
    };
    recovery.sent(batch);
    this.pacer.sent(size);
    this.sender.run('entries', batch.db, batch.payload()).then(answer, answer);
  }

  /** On a Cluster, what is sent again holds up only the calls on its own keys. */
  private recovery(): Recovery {
    return this.shared ?? new Recovery(this.sender, this.listener);
  }

  private resume(): void {
    for (const send of this.paused.splice(0)) send();
  }

  /** Loops instead of recursing, because a long chain of batches that fail together would overflow the stack. */
  private finish(batch: Batch): void {
    if (this.finishing.push(batch) > 1) return;
    for (const done of this.finishing) {
      done.isOpen = false;
      for (const keyId of done.keyIds) if (this.latest.get(keyId) === done) this.latest.delete(keyId);
      if (this.newest.get(this.lineOf(done)) === done) this.newest.delete(this.lineOf(done));
      if (done.followers) for (const follower of done.followers) follower();
    }
    this.finishing.length = 0;
  }
}

/** Calls `then` once all of these unfinished batches have finished. */
function after(batches: Iterable<Batch>, then: () => void): void {
  let left = 1;
  const one = () => {
    if (--left === 0) then();
  };
  for (const batch of batches) {
    left++;
    (batch.followers ??= listOf()).push(one);
  }
  one();
}
