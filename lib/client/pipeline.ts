import type { Command, Request } from '../commands/request';
import { hasCode } from '../errors';
import type { Layout } from '../namespace/layout';
import type { Namespace } from '../namespace/namespace';
import { Batch } from '../server/batch';
import { isLostScript, isMoving, slotMoving } from '../server/failures';
import type { Reply } from '../server/link';
import { after, Turn } from '../server/order';
import { Patience } from '../server/retry';
import { popCallback, withCallback } from './callbacks';
import { type Outcome, PipelineHandle, type RawCommand, type RawPipeline, type Seat } from './internals';
import { PipelineStep } from './pipeline-step';
import { type ClientSession, sessionOf } from './sessions';

type Outcomes = Outcome[] | null;

/** Whether Redis discarded a transaction only because its slot is moving. */
function wasTurnedAway(error: unknown): boolean {
  const causes = [error, ...((error as { previousErrors?: unknown[] }).previousErrors ?? [])].filter(
    (cause) => !(cause as Error).message.startsWith('EXECABORT'),
  );
  return causes.length > 0 && causes.every(isMoving);
}

/** The pack calls of one pipeline. They are queued empty, and filled at `exec`, when their namespaces are open. */
class PackedPipeline extends Turn {
  private readonly steps: PipelineStep[] = [];
  private readonly handle: PipelineHandle;
  private seats = new Map<RawCommand, Seat>();

  constructor(
    private readonly session: ClientSession,
    pipeline: RawPipeline,
  ) {
    super();
    this.handle = new PipelineHandle(pipeline, (callback) => withCallback(this.exec(), callback));
  }

  add(command: Command, binary: boolean, name: unknown, args: unknown[]): void {
    const callback = popCallback(args);
    let request: Request | undefined;
    let failure: unknown;
    try {
      request = command(args);
    } catch (error) {
      failure = error;
    }
    const raw = this.session.link.command('steps');
    // NOSCRIPT inside a transaction would let its other commands commit.
    if (this.steps.length === 0) this.session.link.alwaysEval(raw);
    const step = new PipelineStep(raw, this.handle.inTransaction, name, binary, request);
    if (!request) step.fail(failure);
    void withCallback(step.result, callback);
    this.steps.push(step);
    this.handle.add(raw);
  }

  private exec(): Promise<Outcomes> {
    return this.session.track(async () => {
      try {
        return await this.finish(await this.start());
      } catch (error) {
        for (const step of this.steps) step.fail(error);
        throw error;
      } finally {
        this.session.dispatcher.order.release(this);
      }
    });
  }

  /** Sends in this very tick if it can, which keeps the pipeline's place among native commands. */
  private start(): Promise<Outcomes> {
    const { session, steps } = this;
    const { db } = session.link;
    const called = new Map<Namespace, number>();
    this.seats = this.handle.seats(db);
    for (const step of steps) {
      try {
        const namespace = session.namespace(step.name, this.seats.get(step.command)?.db);
        step.bind(namespace);
        called.set(namespace, namespace.now());
      } catch (error) {
        step.fail(error);
      }
    }

    const layouts = steps.map(({ call }) => (call?.namespace.tail ? undefined : call?.namespace.ready(call.stores)));
    const open = steps.every(({ call }, i) => !call || layouts[i]);
    if (open) {
      layouts.forEach((layout, i) => layout && steps[i]?.plan(layout));
      if (this.earlier().size === 0) return this.send(db);
    }
    const sent = session.inTurn([...called.keys()], async () => {
      if (!open) await this.prepare(called);
      await new Promise<void>((resolve) => {
        after(this.earlier(), resolve);
      });
      // Wrapped, so that the turn ends when the pipeline is sent, not when it is answered.
      return { outcomes: this.send(db) };
    });
    return sent.then(({ outcomes }) => outcomes);
  }

  private async prepare(called: ReadonlyMap<Namespace, number>): Promise<void> {
    const storing = new Set(this.steps.flatMap(({ call }) => (call?.stores ? call.namespace : [])));
    const layouts = new Map<Namespace, Promise<Layout>>();
    for (const [namespace, when] of called) layouts.set(namespace, namespace.prepare(storing.has(namespace), when));
    await Promise.allSettled(layouts.values());
    for (const step of this.steps) {
      try {
        const layout = step.call && (await layouts.get(step.call.namespace));
        if (layout) step.plan(layout);
      } catch (error) {
        // The rest of a transaction must not commit without this step.
        if (step.inTransaction) throw error;
        step.fail(error);
      }
    }
  }

  /** The calls on the same keys to wait for. Even one that has been sent may be redirected, or have lost its script. */
  private earlier(): Set<Turn> {
    const { dispatcher } = this.session;
    const holders = dispatcher.order.holders(this.steps.flatMap(({ operations }) => operations));
    if (holders.size === 0 || !this.handle.mustKeepItsPlace) return holders;
    dispatcher.flush();
    return new Set([...holders].filter((turn) => !(turn instanceof Batch && turn.state === 'sent')));
  }

  private send(db: number): Promise<Outcomes> {
    const { link, dispatcher } = this.session;
    for (const step of this.steps) {
      link.fill(step.command, step.payload(link.isCluster));
      if (link.isCluster) for (const { hash } of step.operations) dispatcher.order.claim(this, hash);
    }
    const outcomes = link.inDatabase(db, () => this.handle.send());
    // A transaction that was turned away has lost its WATCH, and must not commit without it.
    return link.isCluster && this.handle.isTransaction && !this.handle.usesWatch
      ? this.outlastMove(outcomes)
      : outcomes;
  }

  private async outlastMove(first: Promise<Outcomes>): Promise<Outcomes> {
    const patience = new Patience(this.steps.find(({ route }) => route)?.route?.reshardTimeout ?? 0);
    for (let attempt = first; ; attempt = this.handle.resendTransaction()) {
      try {
        return await attempt;
      } catch (error) {
        if (!wasTurnedAway(error)) throw error;
        await patience.wait(error);
      }
    }
  }

  /** What the server answered to a step, or undefined if WATCH discarded its transaction. */
  private replyTo(step: PipelineStep, outcomes: Outcomes): Reply | undefined {
    const seat = this.seats.get(step.command);
    const [error, value] = (seat && outcomes?.[seat.nested?.exec ?? seat.outcome]) ?? [];
    if (error) return error;
    return (seat?.nested ? (value as Reply[] | null)?.[seat.nested.item] : value) as Reply | undefined;
  }

  private async finish(outcomes: Outcomes): Promise<Outcomes> {
    const answered = this.steps.flatMap((step) => {
      const reply = this.replyTo(step, outcomes);
      if (reply === undefined) step.discard();
      return reply === undefined ? [] : [{ step, reply }];
    });
    await this.deliver(answered);
    for (const { step } of answered) {
      const seat = this.seats.get(step.command);
      if (!seat || !outcomes) continue;
      const outcome = await step.outcome();
      const transaction = seat.nested && outcomes[seat.nested.exec]?.[1];
      if (!seat.nested) {
        outcomes[seat.outcome] = outcome;
      } else if (Array.isArray(transaction)) {
        outcomes[seat.outcome] = [null, 'QUEUED'];
        transaction[seat.nested.item] = outcome[0] ?? outcome[1];
      }
    }
    return outcomes;
  }

  /** Hands each step its reply. One that was turned away is sent again, unless a later step on its key was applied. */
  private async deliver(answered: { step: PipelineStep; reply: Reply }[]): Promise<void> {
    const appliedLater = new Set<number>();
    const again: PipelineStep[] = [];
    for (const { step, reply } of answered.reverse()) {
      const refused = !step.inTransaction && (isMoving(reply) || isLostScript(reply));
      if (refused && !step.operations.some(({ hash }) => appliedLater.has(hash))) {
        again.push(step);
        continue;
      }
      if (!refused) for (const { hash } of step.operations) appliedLater.add(hash);
      step.receive(refused && isMoving(reply) ? slotMoving(reply) : reply);
    }

    let timedOut: Error | null | undefined;
    for (const step of again.reverse()) {
      if (timedOut) step.receive(timedOut);
      else if (step.call && step.route) this.session.dispatcher.resend(step.operations, step.route);
      const [error] = await step.outcome();
      if (hasCode(error, 'SLOT_MOVING')) timedOut = error;
    }
  }
}

const pipelines = new WeakMap<RawPipeline, PackedPipeline>();

export function queueInPipeline(
  pipeline: RawPipeline,
  command: Command,
  binary: boolean,
  name: unknown,
  args: unknown[],
): void {
  let packed = pipelines.get(pipeline);
  if (!packed) pipelines.set(pipeline, (packed = new PackedPipeline(sessionOf(pipeline.redis), pipeline)));
  packed.add(command, binary, name, args);
}
