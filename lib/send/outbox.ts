import { setImmediate } from 'node:timers';
import { isRefusal } from '../errors';
import type { Connection } from '../ioredis/connection';
import { listOf } from '../young';
import { Batch, cut } from './batch';
import { Delivery } from './delivery';
import { CLUSTER_CONCURRENCY } from '../fan-out';
import { Gate, type Holder, type Ticket } from './gate';
import type { Operation } from './operation';
import { Pacer } from './pacer';

/** Schedules a microtask. It is a promise because test frameworks fake `nextTick` and `queueMicrotask`. */
const soon = Promise.resolve();

/** Scripts of this many operations are written one by one, so that the server runs one while the next is encoded. */
const LARGE_SCRIPT = 32;

const scheduled = new Set<Outbox>();

// ioredis writes a command even if the process exits in the same tick, and so do we.
process.on('exit', () => {
  for (const outbox of scheduled) outbox.flush();
});

/**
 * Gathers what has passed the gate, merges calls into scripts, and decides when to write.
 *
 * With auto-pipelining it writes at the end of the event loop's turn, as ioredis would. So it does with whatever had
 * to wait, which lets the callers that have just been answered join in. Otherwise a native command is written at once.
 * A script goes when the code that is running has finished, or at the end of the turn if another is under way. So the
 * requests that a busy web server handles in one turn share a script.
 */
export class Outbox {
  readonly gate: Gate;
  private items = listOf<Batch | (() => void)>();
  /** For each group, the batch that a call on any key may join, because no native command has come after it. */
  private readonly newest = new Map<string, Batch>();
  private readonly pacer = new Pacer();
  /** How many calls of `gather` are running. */
  private depth = 0;
  private hasNative = false;
  /** Whether calls on one key have met. Splitting those into two scripts would only make the second wait. */
  private isContended = false;

  constructor(private readonly connection: Connection) {
    this.gate = new Gate(connection, (letPass) => this.gather(letPass, true));
  }

  /** Whether a native command can be written now, and has no reason to come here. */
  get isBypassed(): boolean {
    return !this.connection.autoPipelines && this.depth === 0 && this.items.length === 0 && this.gate.isIdle;
  }

  /** Adds a function that sends native commands. */
  write(send: () => void): void {
    this.items.push(send);
    this.hasNative = true;
    if (this.newest.size > 0) this.newest.clear();
    this.pace(false);
  }

  /** See `Ticket.fits`. A call that brings new keys must not pass the native commands behind the script. */
  fits(operations: readonly Operation[], script: Holder, isAllThere: boolean): boolean {
    return (
      script instanceof Batch && script.fits(operations) && (isAllThere || this.newest.get(script.group) === script)
    );
  }

  /** Adds the operations of one call or transaction. `script` and `since` are as in `Ticket.pass`. */
  add(ticket: Ticket, operations: readonly Operation[], script: Holder | undefined, since: number | undefined): void {
    const first = operations[0];
    if (!first) return;
    let batch = (script as Batch | undefined) ?? this.newest.get(first.group);
    if (!script && !(batch?.isOpen && batch.fits(operations))) {
      batch = new Batch(first);
      if (first.sequence?.kind === 'bulk' && !batch.fits(operations))
        return this.addLong(cut(operations), ticket.writes, since);
      this.items.push(batch);
      this.newest.set(batch.group, batch);
    }
    for (const operation of operations) (batch as Batch).add(operation);
    for (const key of ticket.keys) this.gate.hold(batch as Batch, key, ticket.writes);
    (batch as Batch).since ??= since;
    this.pacer.added(operations.length);
    this.isContended ||= script !== undefined;
    this.pace(false);
  }

  /** Writes nothing until `add` has returned, so that what it adds is written together. */
  gather(add: () => void, hasWaited = false): void {
    this.depth++;
    try {
      add();
    } finally {
      this.depth--;
    }
    this.pace(hasWaited);
  }

  /** `isFollowed`: a command that blocks or the end of the connection comes next, so nothing should need a second try. */
  readonly flush = (isFollowed = false): void => {
    const { items } = this;
    if (items.length === 0) return;
    this.items = listOf();
    this.hasNative = this.isContended = false;
    this.newest.clear();
    const areLarge = this.pacer.sent() >= LARGE_SCRIPT * items.length;
    // A native read may have to be followed by the script, which would then come after the writes that it is sent with.
    const areLoneReads = !isFollowed && items.every((item) => item instanceof Batch && item.isLoneRead);
    if (areLoneReads) for (const item of items as Batch[]) item.mayReadNatively = true;
    const sendAll = () => items.forEach((item) => (item instanceof Batch ? this.send(item) : item()));
    if (items.length === 1 || areLarge) sendAll();
    else this.connection.together(sendAll);
  };

  private addLong(batches: readonly Batch[], writes: boolean, since: number | undefined): void {
    const width = this.connection.isCluster ? CLUSTER_CONCURRENCY : batches.length;
    batches.forEach((batch, i) => {
      batch.isOpen = false;
      batch.next = batches[i + width];
      batch.since = since;
      for (const { keyId } of batch.operations) this.gate.hold(batch, keyId, writes);
      this.pacer.added(batch.operations.length);
      if (i < width) this.items.push(batch);
    });
    this.pace(false);
  }

  private pace(hasWaited: boolean): void {
    if (this.depth > 0 || this.items.length === 0) return;
    const isPatient = hasWaited || this.connection.autoPipelines;
    this.isContended ||= hasWaited;
    if ((this.hasNative && !isPatient) || (this.pacer.hasEnough && !this.isContended)) return this.flush();
    if (scheduled.has(this)) return;
    scheduled.add(this);
    if (isPatient || this.pacer.isBusy) setImmediate(this.onTime);
    else void soon.then(this.onTime);
  }

  private readonly onTime = () => {
    scheduled.delete(this);
    this.flush();
  };

  /** `failure`: why an earlier part of the same call got no answer. This part would only wait out the same trouble. */
  private send(batch: Batch, failure?: Error): void {
    const size = batch.operations.length;
    const delivery = new Delivery(this.connection, batch, (error) => {
      this.pacer.answered(size);
      this.gate.release(batch);
      if (batch.next) this.send(batch.next, error && !isRefusal(error) ? error : undefined);
    });
    batch.isOpen = false;
    if (failure) delivery.fail(failure);
    else delivery.start();
  }
}
