/** Sends a pipeline that the queue cannot take as single calls, usually because it also has native commands. */
import { scratchName } from '../format/names';
import { Batch, cut } from '../send/batch';
import type { Payload, Reply } from '../send/connection';
import { isMoving } from '../send/failures';
import { Backoff } from '../send/retry';
import { keepOnMasters, type Outcome, type Outcomes, type RawCommand } from '../ioredis/internals';
import { PipelineStep } from './pipeline-step';
import type { ClientSession } from './sessions';

export type Entry = RawCommand | PipelineStep;

const nameOf = (part: Entry | Batch) => (part instanceof Batch ? '' : part.name.toLowerCase());

/** Whether Redis discarded a transaction only because its slot is moving. */
function wasTurnedAway(error: unknown): boolean {
  const causes = [error, ...((error as { previousErrors?: unknown[] }).previousErrors ?? [])].filter(
    (cause) => !(cause as Error).message.startsWith('EXECABORT'),
  );
  return causes.length > 0 && causes.every(isMoving);
}

export class MixedPipeline {
  /** What is sent: the native commands, and a script for each run of pack steps between them. */
  private parts: (RawCommand | Batch)[] = [];
  private readonly inTransaction = new Set<Batch>();
  /** Every script, with those that are sent only after the pipeline. */
  private readonly batches: Batch[];

  constructor(
    private readonly session: ClientSession,
    private readonly entries: readonly Entry[],
    /** Whether it came from `multi()`. Its entries are then what stands between MULTI and EXEC. */
    private readonly isTransaction: boolean,
  ) {
    for (const entry of entries) {
      if (entry instanceof PipelineStep) this.gather(entry);
      else this.parts.push(entry);
    }
    this.batches = this.parts.filter((part) => part instanceof Batch);
    this.holdBack();
  }

  /** Resolves to what ioredis's `exec` gives for the parts. By then each step has its outcome, or is being sent again. */
  send(db: number): Promise<Outcomes> {
    const { session, batches } = this;
    const { watches } = session.connection.traffic;
    // On one server it keeps its place among the native commands, even if it has to wait for earlier calls.
    const release = session.connection.isCluster ? undefined : session.hold();
    return new Promise((resolve) => {
      session.queue.addPipeline(batches, (answer) => {
        const unanswered = new Set(batches);
        const answerOnce = (batch: Batch, reply: Reply, isFinal = this.inTransaction.has(batch)) =>
          unanswered.delete(batch) && answer(batch, reply, isFinal);
        const first = this.attempt(db, answerOnce);
        // A refused transaction has lost its WATCH, so it is sent again only if no keys were watched.
        const mayRetry = this.isTransaction && session.connection.isCluster && !watches;
        const outcomes = mayRetry
          ? this.outlastMove(first, db, batches[0]?.operations[0]?.target.reshardTimeout)
          : first;
        resolve(
          outcomes.then(
            (found) => {
              this.answerAll(found, answerOnce);
              for (const batch of unanswered) answerOnce(batch, new Error('PACK_DEFERRED behind'));
              return found;
            },
            (error: unknown) => {
              for (const batch of batches) answerOnce(batch, error as Error, true);
              throw error;
            },
          ),
        );
        release?.();
      });
    });
  }

  /** The outcomes as the application expects them: one for each entry. */
  merge(sent: Outcome[]): Outcome[] {
    const places = new Map<unknown, number>(this.parts.map((part, at) => [part, at]));
    const placeOf = (entry: Entry | undefined) => places.get(entry) ?? 0;
    let multi: number | undefined;
    return this.entries.map((entry, at): Outcome => {
      if (entry instanceof PipelineStep) return multi === undefined ? (entry.outcome as Outcome) : [null, 'QUEUED'];
      const outcome = sent[placeOf(entry)] as Outcome;
      const opened = multi;
      if (nameOf(entry) === 'multi') multi = at;
      else if (nameOf(entry) === 'exec' || nameOf(entry) === 'discard') multi = undefined;
      const [, replies] = outcome;
      if (nameOf(entry) !== 'exec' || opened === undefined || !Array.isArray(replies)) return outcome;
      const replyTo = (inner: Entry): unknown =>
        inner instanceof PipelineStep
          ? (inner.outcome?.[0] ?? inner.outcome?.[1])
          : replies[placeOf(inner) - placeOf(this.entries[opened]) - 1];
      return [null, this.entries.slice(opened + 1, at).map(replyTo)];
    });
  }

  private gather({ call, operations, inTransaction }: PipelineStep): void {
    if (!call || !operations) return;
    const mode = inTransaction ? 'atomic' : call.mode;
    const last = this.parts.at(-1);
    if (last instanceof Batch && last.mode === mode && mode !== 'bulk' && last.fits(operations)) {
      for (const operation of operations) last.add(operation);
      return;
    }
    for (const batch of call.request.isAtomic ? [Batch.of(mode, operations)] : cut(mode, operations)) {
      this.parts.push(batch);
      if (inTransaction) this.inTransaction.add(batch);
    }
  }

  /** An IFEQ or IFNE may have to be sent twice. Later scripts on its key are held until after the pipeline. */
  private holdBack(): void {
    const keyIds = new Set<number>();
    const held = new Set<unknown>();
    for (const batch of this.batches.filter((one) => !this.inTransaction.has(one))) {
      const waits = batch.operations.some(({ keyId }) => keyIds.has(keyId));
      for (const { keyId, mayReturn } of batch.operations) if (waits || mayReturn) keyIds.add(keyId);
      if (waits) held.add(batch);
      batch.isExclusive ||= waits;
    }
    this.parts = this.parts.filter((part) => !held.has(part));
  }

  /**
   * On a Cluster, a transaction also declares a key that never exists, so Redis refuses all of it during a slot move.
   */
  private payloadOf(batch: Batch): Payload {
    const { keys, args, readOnly } = batch.payload();
    const guards = this.session.connection.isCluster && this.inTransaction.has(batch);
    return { keys: guards ? [...keys, scratchName(keys[0] as string)] : keys, args, readOnly };
  }

  private attempt(db: number, answer?: (batch: Batch, reply: Reply) => void): Promise<Outcomes> {
    const { connection } = this.session;
    const pipeline = this.isTransaction ? connection.client.multi() : connection.client.pipeline();
    let isFirst = true;
    return connection.inDatabase(db, () => {
      for (const part of this.parts) {
        if (part instanceof Batch) {
          const inTransaction = this.inTransaction.has(part);
          const command = connection.pipelined(this.payloadOf(part), inTransaction, isFirst);
          isFirst &&= !inTransaction;
          // On one server, each reply has to reach the queue in order, without waiting for the rest of the pipeline.
          const take = (reply: Reply) => answer?.(part, reply);
          if (!inTransaction && !connection.isCluster) command.promise.then(take, take);
          pipeline.sendCommand(command);
        } else {
          // A command that is sent again needs a new promise. So does EXEC, or ioredis would convert its replies twice.
          if (!answer || nameOf(part) === 'exec') part.initPromise();
          isFirst ||= nameOf(part) === 'multi';
          pipeline.sendCommand(part);
        }
      }
      return keepOnMasters(pipeline).exec();
    });
  }

  private async outlastMove(first: Promise<Outcomes>, db: number, timeout = 0): Promise<Outcomes> {
    const backoff = new Backoff(timeout);
    for (let attempt = first; ; attempt = this.attempt(db)) {
      try {
        return await attempt;
      } catch (error) {
        if (!wasTurnedAway(error)) throw error;
        await backoff.wait(error);
      }
    }
  }

  private answerAll(outcomes: Outcomes, answer: (batch: Batch, reply: Reply) => void): void {
    let multi = 0;
    this.parts.forEach((part, at) => {
      if (nameOf(part) === 'multi') multi = at;
      if (!(part instanceof Batch)) return;
      const isNested = !this.isTransaction && this.inTransaction.has(part);
      const end = isNested ? this.parts.findIndex((later, i) => i > at && nameOf(later) === 'exec') : at;
      const [error, value] = outcomes?.[end] ?? [];
      const reply =
        error ?? ((isNested ? (value as Reply[] | null | undefined)?.[at - multi - 1] : value) as Reply | undefined);
      if (reply === undefined) this.discard(part);
      answer(part, reply ?? new Error('The transaction was discarded'));
    });
  }

  /** WATCH has discarded the transaction, which is no failure of its steps. */
  private discard(batch: Batch): void {
    const owners = new Set<unknown>(batch.operations.map(({ owner }) => owner));
    for (const entry of this.entries) if (entry instanceof PipelineStep && owners.has(entry.call)) entry.resolve(null);
  }
}
