import { Batch, NO_OPERATIONS, type Operation, payloadOf, type Route } from './batch';
import { isLostScript, isMoving, isScattered, translate } from './failures';
import { CLUSTER_CONCURRENCY } from './fan-out';
import type { Link, Payload, Reply } from './link';
import { after, KeyOrder, type Turn } from './order';
import { Patience } from './retry';

/**
 * Sends operations so that those on one key apply in call order, and merges them where it can.
 *
 * One connection keeps order by itself, so there a batch leaves at once; only while a lost script is
 * being sent again do newer batches wait. On a Cluster any call may be redirected or turned away, so
 * a batch waits for the reply to earlier batches on its keys. The price: a native command can pass it.
 */
export class Dispatcher {
  readonly order = new KeyOrder();
  /** Per slot, the batch that the next call may join. */
  private readonly open = new Map<string, Batch>();
  private resending = 0;
  private heldForResend: Batch[] = [];

  constructor(private readonly link: Link) {}

  sendOne(operation: Operation, route: Route): void {
    const earlier = this.link.isCluster ? this.order.holder(operation.hash) : undefined;
    const candidate = earlier ?? this.open.get(operation.slot);
    if (candidate instanceof Batch && candidate.accepts(operation, route)) {
      candidate.add(operation);
      this.order.claim(candidate, operation.hash);
      return;
    }
    const batch = new Batch(route, operation.slot, false);
    batch.add(operation);
    this.order.claim(batch, operation.hash);
    if (earlier) {
      this.launchAfter(batch, new Set([earlier]));
      return;
    }
    if (this.link.autoPipelines) this.open.set(batch.slot, batch);
    this.launch(batch);
  }

  /** Sends a bulk call in bounded batches, each within one slot. */
  sendMany(operations: readonly Operation[], route: Route): void {
    const batches: Batch[] = [];
    const filling = new Map<string, Batch>();
    for (const operation of operations) {
      let batch = filling.get(operation.slot);
      if (!batch?.hasRoom(operation)) {
        batch = new Batch(route, operation.slot, true);
        filling.set(operation.slot, batch);
        batches.push(batch);
      }
      batch.add(operation);
    }
    batches.forEach((batch, i) => {
      this.open.delete(batch.slot);
      const earlier = this.link.isCluster ? this.order.holders(batch.operations) : new Set<Turn>();
      const ahead = this.link.isCluster ? batches[i - CLUSTER_CONCURRENCY] : undefined;
      if (ahead) earlier.add(ahead);
      for (const { hash } of batch.operations) this.order.claim(batch, hash);
      this.launchAfter(batch, earlier);
    });
  }

  /** Sends again what a pipeline could not apply. The caller holds the turn on these keys. */
  resend(operations: readonly Operation[], route: Route): void {
    const batch = new Batch(route, '', operations.length > 1);
    for (const operation of operations) batch.add(operation);
    this.send(batch);
  }

  private launchAfter(batch: Batch, earlier: ReadonlySet<Turn>): void {
    after(earlier, () => {
      for (const turn of earlier) batch.impatient ||= turn instanceof Batch && turn.impatient;
      this.launch(batch);
    });
  }

  private launch(batch: Batch): void {
    const first = batch.operations[0];
    if (this.resending > 0) {
      this.heldForResend.push(batch);
    } else if (first && this.link.autoPipelines) {
      batch.state = 'queued';
      this.await(batch, undefined, (onLostScript) => {
        batch.ticket = this.link.enqueue(first.bucket, () => this.seal(batch), onLostScript);
        return batch.ticket.reply;
      });
    } else {
      this.send(batch);
    }
  }

  /** SELECT passes an open auto-pipeline. A batch that it passed leaves empty, and is sent again to its database. */
  private seal(batch: Batch): Payload {
    batch.state = 'sent';
    return batch.route.db === this.link.db ? payloadOf(batch.operations, batch.route, batch.whole) : NO_OPERATIONS;
  }

  private send(batch: Batch, patience?: Patience): void {
    batch.state = 'sent';
    const payload = payloadOf(batch.operations, batch.route, batch.whole);
    this.await(batch, patience, (onLostScript) => this.link.run('entries', batch.route.db, payload, onLostScript));
  }

  private await(
    batch: Batch,
    patience: Patience | undefined,
    attempt: (onLostScript?: () => void) => Promise<Reply>,
  ): void {
    let resent = false;
    const onLostScript = () => {
      resent = true;
      this.resendLost(batch);
    };
    attempt(this.link.isCluster ? undefined : onLostScript).then(
      (replies) => {
        this.receive(batch, replies as Reply[], patience);
      },
      (error: unknown) => {
        if (!resent) this.recover(batch, error, patience);
      },
    );
  }

  /** Replies come in order, so once this batch is answered, every batch that was behind it has been resent too. */
  private resendLost(batch: Batch): void {
    this.resending++;
    after(new Set([batch]), () => {
      if (--this.resending > 0) return;
      const held = this.heldForResend;
      this.heldForResend = [];
      for (const next of held) this.launch(next);
    });
    this.send(batch);
  }

  private receive(batch: Batch, replies: Reply[], patience: Patience | undefined): void {
    const last = replies.at(-1);
    const refusal = last instanceof Error && isMoving(last) ? last : undefined;
    const answered = refusal ? replies.length - 1 : replies.length;
    for (let i = 0; i < answered; i++) {
      const operation = batch.operations[i];
      operation?.receiver.accept(operation.index, replies[i] ?? null);
    }
    if (answered === batch.operations.length) {
      batch.impatient = false;
      this.finish(batch);
      return;
    }
    batch.operations = batch.operations.slice(answered);
    if (refusal) this.recover(batch, refusal, patience);
    else this.send(batch);
  }

  private recover(batch: Batch, error: unknown, patience: Patience | undefined): void {
    if (isLostScript(error) || isScattered(error)) {
      this.send(batch, patience);
    } else if (this.link.isCluster && isMoving(error)) {
      const waiting = patience ?? new Patience(batch.impatient ? 0 : batch.route.reshardTimeout);
      // An auto-pipeline may not follow redirects, so that first refusal costs no patience.
      const pause = patience || !batch.ticket ? waiting.wait(error) : Promise.resolve();
      pause.then(
        () => {
          this.send(batch, waiting);
        },
        (timeout: unknown) => {
          batch.impatient = true;
          this.fail(batch, timeout);
        },
      );
    } else {
      this.fail(batch, error);
    }
  }

  private fail(batch: Batch, error: unknown): void {
    const failure = translate(error);
    for (const { receiver, index } of batch.operations) receiver.accept(index, failure);
    this.finish(batch);
  }

  private finish(batch: Batch): void {
    batch.state = 'sent';
    if (this.open.get(batch.slot) === batch) this.open.delete(batch.slot);
    this.order.release(batch);
  }
}
