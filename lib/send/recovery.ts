import type { Batch } from './batch';
import type { Reply, Sender } from './connection';
import { causeOf, isFull, isLostScript, isMoving, isReadOnly, isScattered, isTimeout, overtaken } from './failures';
import { Effect, type Operation } from './operation';
import { Backoff } from './retry';

/** How often an operation is revised. Each refusal means that another client has changed something meanwhile. */
const MOST_REVISIONS = 32;

const OOM_RETRIES = 3;

const needsRevision = (refusal: Reply) => /^PACK_(?:STALE|UNDECIDED) /.test(causeOf(refusal)?.message ?? '');

/**
 * Redis 8 can report OOM while it still has keys to evict, when its sample of a sparse key table comes up
 * empty. A packed database has few keys, so that is common, and a second or third try nearly always succeeds.
 */
function mayFitNow({ mode, operations }: Batch, at: number, cause: Error, replies: Reply[] | undefined): boolean {
  const operation = operations[at] as Operation;
  if (!isFull(cause) || (mode === 'atomic' && replies)) return false;
  const isPassed = operations.some(
    ({ keyId }, i) => i > at && keyId === operation.keyId && replies && !isFull(replies[i]),
  );
  return !isPassed && ++operation.refusals <= OOM_RETRIES;
}

/** What a Recovery tells the queue. */
export interface RecoveryListener {
  finished(batch: Batch): void;
  /** Something has to be sent again, and nothing new should pass it. */
  paused(): void;
  resumed(): void;
}

/**
 * Hands out the replies to batches that are in flight together, and resends the operations that the server
 * refused. It waits for all the replies first, and then resends one batch at a time. If a later call on the
 * same key has been applied meanwhile, the refused call fails, because resending it would break their order.
 */
export class Recovery {
  private unanswered = 0;
  private sequence = 0;
  private refused: Batch[] | undefined;
  /** For each key, the latest batch that read or changed it since the refusal, and the latest that changed it. */
  private applied: Map<number, { used: number; changed: number }> | undefined;

  constructor(
    private readonly sender: Sender,
    private readonly listener: RecoveryListener,
  ) {}

  get isActive(): boolean {
    return this.refused !== undefined;
  }

  sent(batch: Batch): void {
    batch.sequence = ++this.sequence;
    this.unanswered++;
  }

  /** `isFinal`: the batch was a part of a MULTI, so it cannot be sent again. */
  answered(batch: Batch, reply: Reply, isFinal = false): void {
    this.unanswered--;
    this.deliver(batch, reply, isFinal);
    if (batch.operations.length === 0) {
      this.listener.finished(batch);
    } else if (this.refused) {
      this.refused.push(batch);
    } else {
      this.refused = [batch];
      this.applied = new Map();
      this.listener.paused();
    }
    if (this.refused && this.unanswered === 0) void this.resendAll(this.refused);
  }

  /** Leaves in the batch only the operations that have to be sent again. */
  private deliver(batch: Batch, reply: Reply, isFinal: boolean): void {
    const { operations } = batch;
    const replies = Array.isArray(reply) ? reply : undefined;
    if (isTimeout(reply)) batch.timeout = reply as Error;
    let left = 0;
    for (let i = 0; i < operations.length; i++) {
      const operation = operations[i] as Operation;
      // If the script stopped early, its last reply is the reason, and applies to the remaining operations.
      const own = replies ? (replies[Math.min(i, replies.length - 1)] ?? null) : reply;
      const cause = causeOf(own);
      if (cause && !isFinal && (this.mayResend(batch, cause, replies) || mayFitNow(batch, i, cause, replies))) {
        operation.refusal = own;
        operations[left++] = operation;
      } else {
        if (!cause && this.applied) this.noteApplied(this.applied, operation, batch.sequence);
        operation.owner.accept(operation.index, cause ?? own);
      }
    }
    operations.length = left;
  }

  private mayResend(batch: Batch, cause: Error, replies: Reply[] | undefined): boolean {
    if (isLostScript(cause) || isScattered(cause)) return true;
    if (isMoving(cause)) return this.sender.isCluster;
    const isUnfinished = needsRevision(cause) || cause.message.startsWith('PACK_DEFERRED ');
    // A transaction can go again only if none of it was applied.
    if (batch.mode === 'atomic') return !replies && isUnfinished;
    // ioredis's reconnectOnError sees only an error that stands alone, so such writes go again by themselves.
    if (isReadOnly(cause)) return replies?.every(isReadOnly) === false;
    return isUnfinished;
  }

  private noteApplied(applied: NonNullable<Recovery['applied']>, { keyId, effect }: Operation, sequence: number): void {
    const { used = 0, changed = 0 } = applied.get(keyId) ?? {};
    applied.set(keyId, {
      used: Math.max(used, sequence),
      changed: Math.max(changed, effect === Effect.read ? 0 : sequence),
    });
  }

  private async resendAll(refused: Batch[]): Promise<void> {
    const { applied } = this;
    this.applied = undefined;
    let hasWaitedOut = false;
    for (const batch of refused.sort((a, b) => a.sequence - b.sequence)) {
      const isOvertaken = ({ keyId, effect }: Operation) =>
        (applied?.get(keyId)?.[effect === Effect.read ? 'changed' : 'used'] ?? 0) > batch.sequence;
      const failsWhole = batch.mode !== 'merged' && batch.operations.some(isOvertaken);
      this.fail(batch, (operation) =>
        failsWhole || isOvertaken(operation) ? overtaken(operation.refusal) : undefined,
      );
      batch.hasWaitedOut ||= hasWaitedOut;
      await this.resend(batch);
      hasWaitedOut = batch.hasWaitedOut;
      this.listener.finished(batch);
    }
    this.refused = undefined;
    this.listener.resumed();
  }

  private async resend(batch: Batch): Promise<void> {
    const backoff = new Backoff(batch.hasWaitedOut ? 0 : (batch.operations[0]?.target.reshardTimeout ?? 0));
    batch.hasWaitedOut = false;
    // The first retry has no pause, because the refusal may be only a redirect that a pipeline did not follow.
    for (let tries = 0; batch.operations.length > 0; tries++) {
      const { refusal } = batch.operations.at(-1) as Operation;
      try {
        if (tries > 0 && isMoving(refusal)) await backoff.wait(refusal);
        for (const operation of batch.operations) await this.revise(operation);
        this.deliver(batch, await this.sender.run('entries', batch.db, batch.payload(), isLostScript(refusal)), false);
      } catch (error) {
        batch.hasWaitedOut = backoff.isOver;
        const isSpent = batch.operations.some(({ refusals }) => refusals > MOST_REVISIONS);
        this.deliver(batch, error as Error, isSpent);
      }
    }
  }

  private async revise(operation: Operation): Promise<void> {
    operation.follows = false;
    if (!needsRevision(operation.refusal)) return;
    if (++operation.refusals > MOST_REVISIONS) throw causeOf(operation.refusal) as Error;
    await operation.owner.revise(operation);
  }

  private fail(batch: Batch, errorFor: (operation: Operation) => Error | undefined): void {
    batch.operations = batch.operations.filter((operation) => {
      const error = errorFor(operation);
      if (error) operation.owner.accept(operation.index, error);
      return !error;
    });
  }
}
