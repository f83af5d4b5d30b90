import type { Call, Caller } from '../commands/call';
import { isRefusal } from '../errors';
import { traitsOf } from '../ioredis/command-table';
import { type Client, type Command, keepOnMaster, type Reply } from '../ioredis/internals';
import { sendStandIn } from '../ioredis/pipelines';
import { allowanceOf } from '../namespace/allowance';
import { repackQueueOf } from '../namespace/repack-queue';
import type { Session } from '../namespace/session';
import type { Holder, Ticket } from '../send/gate';
import { type Operation, Sequence } from '../send/operation';
import { listOf } from '../young';
import { trace } from './diagnostics';
import { outlastsPin, sendInSlices, unpackFirst } from './pins';
import { keepOrdinary, scriptedCall } from './plan-calls';
import { type ListKind, mayBePacked, type Plan, plan } from './planner';
import type { Check } from './routing';
import type { Step } from './step';

/** Steps that pass the gate together: a `LoneCommand` or a `Transaction`. It sends natively, and takes the replies. */
export interface StepList extends Pick<Ticket, 'keys' | 'concernsAll' | 'writes' | 'fail'> {
  readonly kind: ListKind;
  readonly steps: readonly Step[];
  /** The command whose reply ends the list: the lone command, or the EXEC. */
  readonly last: Command;
  /** The check of a `last` that is none of the steps. */
  readonly check?: Check | undefined;
  /** Who gets the reply of a native step that a script runs. */
  callerOf(step: Step): Caller;
  /** If one script takes the list, the calls that come before its steps. */
  preliminaries?(plan: Plan): Call[];
  /** Called when that script has been handed to the outbox. */
  sentAsScript?(): void;
  sendNatively(since: number | undefined): void;
}

/** Whether a read would have given this reply if its key were absent, as a packed key seems to be. */
function isBlank(reply: unknown): boolean {
  if (typeof reply === 'object' && reply !== null && !Buffer.isBuffer(reply))
    return Object.values(reply).every(isBlank);
  const text = reply as Buffer | string | number | boolean | null;
  return (
    !text || (typeof text !== 'number' && (text as Buffer).length > 2 ? false : /^(?:0|-1|-2|)$/.test(text.toString()))
  );
}

/** A list of steps at the gate. It asks the planner what to do with them, and does that. */
export class Planned implements Ticket {
  readonly keys: readonly number[];
  readonly concernsAll: boolean | undefined;
  readonly writes: boolean;
  readonly isNative = true;
  private plan!: Plan;
  private failure: Error | undefined;
  private isAdmitted = false;
  private isUnpacked = false;
  /** Whether `sendInSlices` answers the command. Later commands wait at the gate meanwhile, as they would on the server. */
  private isSliced = false;
  /** Every call of the list, once those that the plan asks for have been made. */
  private calls: Call[] | undefined;
  /** If one script takes the list, its operations. */
  private readonly operations = listOf<Operation>();

  constructor(
    private readonly session: Session,
    private readonly node: Client,
    private readonly list: StepList,
  ) {
    ({ keys: this.keys, concernsAll: this.concernsAll, writes: this.writes } = list);
  }

  prepare(): Promise<unknown> | undefined {
    const { session, list } = this;
    // All the steps start now, so that they share their round trips.
    let pending = list.check?.();
    for (const step of list.steps) {
      pending = step.prepare(list.kind === 'transaction') ?? pending;
      // The rest of a transaction must not commit without a step whose namespace cannot be opened.
      this.failure ??= step.failure;
    }
    if (pending || this.failure || this.isBegun) return pending;
    // A route's state can change while the list waits, so the plan is made again until a part of it has been acted on.
    this.plan = plan(session, list.steps, list.kind);
    if (this.isAdmitted) return undefined;
    this.isAdmitted = true;
    const added = this.plan.leftUnpacked.filter(({ handle, key }) => !repackQueueOf(handle.namespace).has(key));
    const location = added[0]?.handle.namespace.location;
    return location && allowanceOf(location.connection).admit(location, added.length, list.last.promise);
  }

  fits(script: Holder, isAllThere: boolean): boolean {
    if (this.failure || !this.plan.isOneScript || this.mustUnpack) return false;
    this.makeCalls();
    return this.session.outbox.fits(this.operations, script, isAllThere);
  }

  pass(script: Holder | undefined, since: number | undefined): Promise<unknown> | undefined {
    // A replica that lags may still have a key that has been packed, or lack one that has just been unpacked.
    const [first] = this.list.steps;
    if (first?.routed.length || first?.check) keepOnMaster(this.list.last);
    // A read that has had to wait goes in a script, so that later writes of its key need not wait for it in turn.
    const hasWaited = script !== undefined || since !== undefined || this.isBegun;
    if (this.failure || hasWaited || !this.plan.mayReadFirst) return this.send(script, since);
    this.readFirst();
    return undefined;
  }

  fail(error: Error): void {
    this.list.fail(error);
    for (const call of this.calls ?? this.list.steps.map((step) => step.call)) call?.fail(error);
  }

  private get isBegun(): boolean {
    return this.isUnpacked || this.calls !== undefined;
  }

  private get mustUnpack(): boolean {
    return !this.isUnpacked && this.plan.unpackedFirst.length > 0;
  }

  /** Gives a promise if it has only unpacked keys, and has to be called again after that. */
  private send(script?: Holder, since?: number): Promise<unknown> | undefined {
    const { session, list, plan } = this;
    if (this.failure) {
      if (!this.isUnpacked) session.connection.reconnectOn(this.failure, list.steps[0]?.keys[0] ?? '');
      this.fail(this.failure);
    } else if (this.mustUnpack) {
      this.isUnpacked = true;
      this.isSliced = outlastsPin(plan, list.last);
      const work = this.isSliced
        ? sendInSlices(session, this.node, plan, list.last)
        : unpackFirst(session, plan, list.last, since);
      return work.catch((error: unknown) => (this.failure = error as Error));
    } else if (plan.isOneScript) {
      this.makeCalls();
      session.outbox.add(this, this.operations, script, since);
      list.sentAsScript?.();
    } else if (!this.isSliced) {
      this.makeCalls();
      list.sendNatively(since);
    }
    return undefined;
  }

  private makeCalls(): void {
    if (this.calls) return;
    const { session, list, plan } = this;
    if (plan.unpacked.length > 0) for (const { call } of list.steps) if (call) keepOrdinary(call, plan);
    for (const step of plan.scripted) step.call = scriptedCall(session, step, plan, list.callerOf(step));
    const calls = (this.calls = (plan.isOneScript && list.preliminaries?.(plan)) || listOf<Call>());
    for (const { call } of list.steps) if (call) calls.push(call);
    if (!plan.isOneScript) return;
    const sequence = new Sequence('atomic');
    for (const call of calls) {
      for (const operation of call.operations ?? []) this.operations.push(Object.assign(operation, { sequence }));
    }
  }

  /** Sends a read as it is, and holds its key meanwhile. If the reply may be that of a packed key, the plan goes on. */
  private readFirst(): void {
    const { gate, outbox } = this.session;
    const { last } = this.list;
    const holder = gate.holdAll(this.keys, false);
    const mayGoOn = () => this.plan.unpacked.some(mayBePacked);
    // The application's `reconnectOnError` must not see an error that may only be that of a packed key.
    const hidesErrors = mayGoOn();
    const ended = trace(this.plan.unpacked[0]?.handle.namespace.location.name, traitsOf(last).name);
    const goOn = () => {
      const unpacking = this.send();
      if (unpacking) void unpacking.then(goOn);
      else gate.release(holder);
    };
    const answer = (error: unknown, reply: Reply = null) => {
      if ((error ? isRefusal(error) : isBlank(reply)) && (hidesErrors || mayGoOn())) {
        goOn();
        return;
      }
      if (error) last.reject(error as Error);
      else last.resolve(reply);
      ended?.(error, reply);
      gate.release(holder);
    };
    outbox.write(() => sendStandIn(this.node, last, hidesErrors, answer));
  }
}
