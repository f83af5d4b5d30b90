import type { Call } from '../commands/call';
import { hasCode, PackError } from '../errors';
import type { Layout } from '../namespace/layout';
import { Batch } from '../send/batch';
import { isRefusal } from '../send/failures';
import type { Operation } from '../send/operation';
import { listOf } from '../young';
import { type Callback, withCallback } from './callbacks';
import { trace } from './diagnostics';
import type { Outcome, Outcomes, RawPipeline } from '../ioredis/internals';
import { type Entry, MixedPipeline } from './mixed-pipeline';
import { type CallMaker, PipelineStep } from './pipeline-step';
import type { ClientSession } from './sessions';
import { inlineTransactionError } from '../ioredis/traffic';

/** Whether an error is about the connection or the slot, so that ioredis would fail a whole transaction with it. */
const failsWhole = (error: Error | null | undefined) =>
  error && (hasCode(error, 'SLOT_MOVING') || !(error instanceof PackError || isRefusal(error)));

/** A `pipeline()` or a `multi()` that has pack steps. It replaces `exec`, to open the steps' namespaces first. */
class PackedPipeline {
  private readonly steps = listOf<PipelineStep>();
  /** `multi()` gives its pipeline an `exec` of its own, which returns the transaction's replies alone. */
  private readonly isTransaction: boolean;
  private result: Promise<Outcomes> | undefined;
  private resolve!: (outcomes: Outcomes) => void;
  private reject!: (error: unknown) => void;
  /** The steps that have no outcome yet, and one more until `conclude` is known. */
  private left = 1;
  private conclude!: () => Outcomes;

  constructor(
    private readonly pipeline: RawPipeline,
    private readonly session: ClientSession,
  ) {
    const { exec } = pipeline;
    this.isTransaction = Object.hasOwn(pipeline, 'exec');
    pipeline.exec = (...args) => {
      // After `pipeline.multi()`, an exec only ends that transaction.
      if (pipeline._transactions > Number(this.isTransaction)) return exec.apply(pipeline, args);
      return (this.result ??= withCallback(new Promise((resolve, reject) => this.exec(resolve, reject)), args[0]));
    };
  }

  add(namespace: unknown, command: string, makeCall: CallMaker, callback: Callback | undefined): void {
    const step = new PipelineStep(makeCall, this.pipeline._transactions > 0, namespace, command, callback, this);
    this.left++;
    this.steps.push(step);
    this.pipeline._queue.push(step);
  }

  partDone(): void {
    if (--this.left > 0) return;
    try {
      this.resolve(this.conclude());
    } catch (error) {
      this.reject(error);
    }
    this.session.end();
  }

  private exec(resolve: (outcomes: Outcomes) => void, reject: (error: unknown) => void): void {
    this.session.begin();
    this.resolve = resolve;
    this.reject = reject;
    for (const step of this.steps) step.trace = trace(step.namespace, step.command);
    const queued = this.pipeline._queue as Entry[];
    // `execBuffer` has already added the EXEC.
    const entries = this.isTransaction
      ? queued.slice(1, this.pipeline._transactions > 0 ? undefined : -1)
      : queued.slice();
    this.session.connection.traffic.enter(() => this.prepare(entries));
  }

  private prepare(entries: Entry[]): void {
    const { connection } = this.session;
    if (connection.traffic.inTransaction) return this.abandon(entries, inlineTransactionError());
    const calls = listOf<Call>();
    let { db } = connection;
    for (const entry of entries) {
      if (entry instanceof PipelineStep) {
        try {
          calls.push((entry.call = entry.makeCall(db, entry)));
        } catch (error) {
          entry.reject(error);
        }
      } else if (entry.name.toLowerCase() === 'select') {
        db = Number(entry.args[0]);
      }
    }
    this.session.whenOpen(calls, (layouts) => this.send(entries, layouts));
  }

  private send(entries: Entry[], layouts: (Layout | Error)[]): void {
    const { connection, queue } = this.session;
    const all = listOf<Operation>();
    let at = 0;
    for (const step of this.steps) {
      if (!step.call) continue;
      const layout = layouts[at++] as Layout | Error;
      // The rest of a transaction must not commit without this step.
      if ('message' in layout && step.inTransaction) return this.abandon(entries, layout);
      try {
        if ('message' in layout) throw layout;
        for (const operation of (step.operations = step.call.plan(layout))) all.push(operation);
      } catch (error) {
        step.reject(error);
      }
    }

    const isAllPacked = entries.length === this.steps.length;
    const outcomes = () => this.steps.map(({ outcome }) => outcome as Outcome);
    if (isAllPacked && !this.isTransaction && !connection.isCluster) {
      queue.ahead(() =>
        this.steps.forEach(({ call, operations }) => call && operations && queue.add(operations, call.mode)),
      );
      this.finish(outcomes);
    } else if (isAllPacked && this.isTransaction && !connection.traffic.watches && Batch.canHold(all)) {
      // One script is as atomic as MULTI, and can share its round trip with other transactions.
      queue.ahead(() => queue.add(all, 'atomic'));
      this.finish(() => {
        const failure = this.steps.find(({ operations, outcome }) => operations && failsWhole(outcome?.[0]));
        if (failure) throw failure.outcome?.[0] as Error;
        return outcomes();
      });
    } else {
      const mixed = new MixedPipeline(this.session, entries, this.isTransaction);
      mixed.send(connection.db).then(
        (sent) => this.finish(() => sent && mixed.merge(sent)),
        (error: unknown) => this.abandon([], error as Error),
      );
    }
  }

  private abandon(unsent: Entry[], error: Error): void {
    for (const step of this.steps) step.reject(error);
    // Its native commands have callbacks and promises of their own.
    for (const entry of unsent) if (!(entry instanceof PipelineStep)) entry.reject(error);
    this.finish(() => {
      throw error;
    });
  }

  private finish(conclude: () => Outcomes): void {
    this.conclude = conclude;
    this.partDone();
  }
}

const PACKED = Symbol('packed pipeline');

export function packed(pipeline: RawPipeline & { [PACKED]?: PackedPipeline }, session: ClientSession): PackedPipeline {
  return (pipeline[PACKED] ??= new PackedPipeline(pipeline, session));
}
