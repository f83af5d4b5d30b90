import type { Caller } from '../commands/call';
import { hasCode, isRefusal, PackError, replyError } from '../errors';
import { traitsOf } from '../ioredis/command-table';
import type { Client, Command, Outcome, Reply } from '../ioredis/internals';
import { stateOf } from '../ioredis/client-state';
import { Holder, type Ticket } from '../send/gate';
import { type Queued, sendMulti } from '../send/multi';
import { listOf } from '../young';
import type { Dispatcher } from './dispatcher';
import { Native } from './native';
import { PackStep } from './pack-call';
import { begin } from './pending';
import { unpackAhead } from './pins';
import type { Check } from './routing';
import { admit, Scripted } from './scripted';
import { Part, type Step } from './transaction-part';
import { type Plan, planTransaction, type Waiter } from './transaction-plan';

const [OK, QUEUED] = [Buffer.from('OK'), Buffer.from('QUEUED')];

/** Whether an error is about the connection or the slot, so that ioredis would fail a whole transaction with it. */
const failsWhole = (error: unknown) =>
  hasCode(error, 'SLOT_MOVING') || !(error instanceof PackError || isRefusal(error));

/**
 * A MULTI that has pack or routed steps. It goes as one script, which runs its native commands too. That is as atomic,
 * and if the server has lost the script, nothing is applied. What a script cannot do, such as seeing a WATCH, needs a
 * real MULTI, which has to carry the script's source.
 */
export class Transaction implements Ticket, Waiter {
  readonly keys = listOf<number>();
  readonly concernsAll: boolean = false;
  readonly writes = true;
  private readonly multi: Command;
  private readonly end: Command;
  private readonly parts = listOf<Part>();
  private readonly checks = listOf<Check>();
  private readonly watches: boolean;
  private plan: Plan | undefined;
  private failure: Error | undefined;
  /** The calls and operations that have no result yet, and one more until it has been sent or answered. */
  private left = 1;
  /** What MULTI and EXEC give. EXEC gives the parts' results if its reply is a list. */
  private opened: Outcome = [null, OK];
  private ended: Outcome = [null, []];

  /** `steps` begin with the MULTI, and end with its EXEC or DISCARD. */
  constructor(
    private readonly dispatcher: Dispatcher,
    private readonly node: Client,
    steps: readonly Step[],
  ) {
    const { session, routing } = dispatcher;
    const natives = listOf<Command>();
    const state = stateOf(node);
    this.multi = steps[0] as Command;
    this.end = steps.at(-1) as Command;
    this.watches = state.watches;
    state.called(this.end);
    for (let at = 1; at < steps.length - 1; at++) {
      const step = steps[at] as Step;
      const plan = dispatcher.planOf(step);
      const part = new Part(step, !plan, this);
      this.parts.push(part);
      if (plan) {
        this.left++;
        part.call = begin(session, plan, part);
        if (part.call) for (const key of part.call.keys) this.keys.push(key);
      } else {
        const command = step as Command;
        natives.push(command);
        if (!this.check(command)) part.scripted = new Scripted(session, routing, command);
        if (traitsOf(command).name === 'select') state.called(command);
      }
    }
    this.check(this.end);
    if (natives.length === 0) return;
    const { keys, concernsAll } = new Native(session, routing, natives, () => undefined);
    for (const key of keys) this.keys.push(key);
    this.concernsAll = concernsAll;
  }

  prepare(): Promise<unknown> | undefined {
    for (const { call } of this.parts) {
      const opening = call?.prepare();
      if (opening) return opening;
      // The rest of a transaction must not commit without a step whose namespace cannot be opened.
      this.failure ??= call?.openFailure;
    }
    for (const check of this.checks) {
      const pending = check();
      if (pending) return pending;
    }
    const mayBeOneScript = !this.watches && this.checks.length === 0 && traitsOf(this.end).name === 'exec';
    // Each native command starts to prepare itself now, so that they share their round trip.
    let pending: Promise<unknown> | undefined;
    for (const { scripted } of this.parts) {
      if (!scripted || !(mayBeOneScript || scripted.mayBeRouted)) continue;
      pending = scripted.prepare() ?? pending;
      this.failure ??= scripted.failure;
    }
    if (pending || this.failure || this.plan) return pending;
    this.plan = planTransaction(this.dispatcher.session, this.parts, mayBeOneScript, this);
    const anchors = this.parts.flatMap((part) => part.anchors());
    return admit(anchors, this.end);
  }

  fits(script: Holder, isAllThere: boolean): boolean {
    const { operations, packed = [] } = this.plan ?? {};
    return (
      operations !== undefined &&
      packed.length === 0 &&
      this.dispatcher.session.outbox.fits(operations, script, isAllThere)
    );
  }

  pass(script: Holder | undefined, since: number | undefined): Promise<unknown> | undefined {
    const { operations, packed = [] } = this.plan ?? {};
    const { session } = this.dispatcher;
    if (this.failure) {
      this.fail(this.failure);
    } else if (packed.length > 0) {
      // Only the client can decode a value, and a real MULTI cannot stop to ask it.
      this.plan &&= { ...this.plan, packed: [] };
      return unpackAhead(session, packed, this.end, since).then((failure) => (this.failure = failure));
    } else if (operations) {
      session.outbox.add(this, operations, script, since);
      this.partDone();
    } else {
      this.sendReal(since);
    }
    return undefined;
  }

  fail(error: Error): void {
    this.ended = [error];
    for (const { call } of this.parts) call?.fail(error);
    for (const call of this.plan?.preliminary ?? []) call.fail(error);
    this.partDone();
  }

  awaitResult(part: Part): Caller {
    this.left++;
    return part;
  }

  awaitCheck(part: Part): Caller {
    this.left++;
    return { resolve: () => this.partDone(), reject: (error) => this.refused(part, error as Error) };
  }

  partDone(): void {
    if (--this.left > 0) return;
    const { parts } = this;
    const isLost = ({ call, hasFailed, result }: Part) => call && hasFailed && failsWhole(result);
    const lost = this.plan?.operations && parts.find(isLost);
    if (lost) this.ended = [lost.result as Error];
    const [error, reply] = this.ended;

    settle(this.multi, this.opened);
    for (const { step, refusal, result, hasFailed } of parts) {
      if (step instanceof PackStep) {
        if (hasFailed || error) step.report(hasFailed ? result : error);
        else step.report(null, result);
        step.fill(refusal ? [refusal] : [null, 'QUEUED']);
      } else if (refusal) {
        step.reject(refusal);
      } else {
        step.resolve(QUEUED);
      }
    }
    // Redis refuses a WATCH or a MULTI inside a transaction without discarding it, and gives no result for that step.
    const results = () => parts.filter(({ refusal }) => !refusal).map(({ result }) => result);
    settle(this.end, [error, Array.isArray(reply) ? results() : reply]);
  }

  /** Gives whether routes have a check for the command. */
  private check(command: Command): boolean {
    const check = this.dispatcher.routing?.checkOf(command);
    if (check) this.checks.push(check);
    return check !== undefined;
  }

  /** After one refusal, the script applies no step. */
  private refused(part: Part, error: Error): void {
    if (!this.ended[0] && !failsWhole(error)) {
      part.refusal = error;
      this.ended = [replyError('Transaction discarded because of previous errors.', 'EXECABORT')];
    }
    this.partDone();
  }

  private sendReal(since: number | undefined): void {
    const { connection, gate, outbox } = this.dispatcher.session;
    const sent = this.parts.filter(({ isNative, call }) => (call ? call.operations?.length : isNative));
    const queued = sent.map(({ step, call }): Queued => call?.operations ?? (step as Command));
    // Only on a Cluster is it ever sent again.
    const holder = new Holder();
    holder.isOpen = false;
    if (connection.isCluster) for (const key of this.keys) gate.hold(holder, key, true);

    const send = async () => {
      const { multi, end, watches, node } = this;
      // A refused transaction has lost its WATCH.
      const outcome = await sendMulti(connection, node, { multi, queued, end, mayRetry: !watches, since });
      gate.release(holder);
      ({ opened: this.opened, ended: this.ended } = outcome);
      const [error, replies] = this.ended;
      sent.forEach((part, i) => {
        part.refusal = outcome.refusals[i];
        if (!part.call) part.result = outcome.results[i];
        else if (error) part.call.fail(error);
        else if (!Array.isArray(replies)) part.call.discard();
      });
      this.partDone();
    };
    outbox.write(() => void send());
  }
}

function settle(command: Command, [error, reply]: Outcome): void {
  if (error) command.reject(error);
  else command.resolve(reply as Reply);
}
