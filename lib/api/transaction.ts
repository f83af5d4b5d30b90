import type { Call } from '../commands/call';
import { hasCode, isRefusal, PackError } from '../errors';
import { traitsOf } from '../ioredis/command-table';
import type { Client, Command, Outcome, Reply } from '../ioredis/internals';
import { trafficOf } from '../ioredis/traffic';
import { Batch } from '../send/batch';
import { Holder, type Ticket } from '../send/gate';
import { type Queued, sendMulti } from '../send/multi';
import { type Operation, Tie } from '../send/operation';
import { listOf } from '../young';
import type { Check, Intake } from './intake';
import { Native } from './native';
import { PackStep } from './pack-call';
import { begin } from './pending';

export type Step = Command | PackStep;

const [OK, QUEUED] = [Buffer.from('OK'), Buffer.from('QUEUED')];

/** Whether an error is about the connection or the slot, so that ioredis would fail a whole transaction with it. */
const failsWhole = (error: unknown) =>
  hasCode(error, 'SLOT_MOVING') || !(error instanceof PackError || isRefusal(error));

/** One of the steps between MULTI and EXEC. */
class Part {
  /** Undefined for a native command, and for a step whose arguments are wrong. */
  call: Call | undefined;
  /** Why the server did not queue it. */
  refusal: Error | undefined;
  /** What stands for it in the reply to EXEC. */
  result: unknown = null;
  hasFailed = false;

  constructor(
    readonly step: Step,
    readonly isNative: boolean,
    private readonly transaction: { partDone(): void },
  ) {}

  resolve(result: unknown): void {
    this.result = result;
    this.transaction.partDone();
  }

  reject(error: unknown): void {
    this.hasFailed = true;
    this.resolve(error);
  }
}

/**
 * A MULTI that has pack or routed steps. If it has no others, it goes as one script, which is as atomic and can share
 * its round trip with other calls. Otherwise it goes as a real MULTI, with a script for each run of such steps.
 */
export class Transaction implements Ticket {
  readonly keys: number[] | undefined = listOf();
  readonly writes = true;
  private readonly multi: Command;
  private readonly end: Command;
  private readonly parts = listOf<Part>();
  private readonly checks = listOf<Check>();
  /** Whether keys were watched. Only a real EXEC can see that, and a refused one has lost its WATCH. */
  private readonly watches: boolean;
  /** Set once it is known that one script can take it all. */
  private operations: Operation[] | undefined;
  /** The calls that have no result yet, and one more until the server has answered. */
  private left = 1;
  /** What MULTI and EXEC give. EXEC gives the parts' results if its reply is a list. */
  private opened: Outcome = [null, OK];
  private ended: Outcome = [null, []];

  /** `steps` begin with the MULTI, and end with its EXEC or DISCARD. */
  constructor(
    private readonly intake: Intake,
    private readonly node: Client,
    steps: readonly Step[],
  ) {
    const { session, routing } = intake;
    const traffic = trafficOf(node);
    const natives = listOf<Command>();
    [this.multi, this.end] = [steps[0] as Command, steps.at(-1) as Command];
    this.watches = traffic.watches;
    for (const step of steps.slice(1, -1)) {
      const plan = intake.planOf(step);
      const part = new Part(step, !plan, this);
      this.parts.push(part);
      if (plan) {
        this.left++;
        part.call = begin(session, plan, part);
        if (part.call) for (const key of part.call.keys) this.keys?.push(key);
      } else {
        natives.push(step as Command);
        if (traitsOf(step).name === 'select') traffic.called(step as Command);
      }
    }
    for (const command of [...natives, this.end]) {
      const check = routing?.checkOf(command);
      if (check) this.checks.push(check);
    }
    traffic.called(this.end);
    if (natives.length === 0) return;
    const { keys } = new Native(session, routing, natives, () => undefined);
    this.keys = keys && this.keys?.concat(keys);
  }

  prepare(): Promise<unknown> | undefined {
    for (const { call } of this.parts) {
      const opening = call?.prepare();
      if (opening) return opening;
    }
    for (const check of this.checks) {
      const pending = check();
      if (pending) return pending;
    }
    this.operations ??= this.asOneScript();
    return undefined;
  }

  fits(script: Holder, isAllThere: boolean): boolean {
    return this.operations !== undefined && this.intake.session.outbox.fits(this.operations, script, isAllThere);
  }

  pass(script: Holder | undefined, since: number | undefined): void {
    // The rest of a transaction must not commit without a step whose namespace cannot be opened.
    const failure = this.parts.find(({ call }) => call?.openFailure)?.call?.openFailure;
    if (failure) return this.fail(failure);
    if (!this.operations) return this.sendReal(since);
    this.intake.session.outbox.add(this.operations, script, since);
    this.partDone();
  }

  fail(error: Error): void {
    this.opened = this.ended = [error];
    for (const part of this.parts) {
      part.refusal = error;
      part.call?.fail(error);
    }
    this.partDone();
  }

  partDone(): void {
    if (--this.left > 0) return;
    const { parts } = this;
    const lost = this.operations && parts.find((part) => part.call && part.hasFailed && failsWhole(part.result));
    if (lost) this.ended = [lost.result as Error];
    const [error, reply] = this.ended;

    settle(this.multi, this.opened);
    for (const { step, refusal, result, hasFailed } of parts) {
      if (step instanceof PackStep) {
        if (hasFailed || error) step.report(hasFailed ? result : error);
        else step.report(null, result);
        step.fill(refusal ? [refusal] : [null, 'QUEUED']);
      } else {
        settle(step, [refusal ?? null, QUEUED]);
      }
    }
    settle(this.end, [error, Array.isArray(reply) ? parts.map(({ result }) => result) : reply]);
  }

  private asOneScript(): Operation[] | undefined {
    if (this.watches || traitsOf(this.end).name !== 'exec') return undefined;
    const operations = listOf<Operation>();
    for (const { call, isNative } of this.parts) {
      if (isNative) return undefined;
      for (const operation of call?.operations ?? []) operations.push(operation);
    }
    if (operations[0] && !new Batch(operations[0]).fits(operations)) return undefined;
    const tie = new Tie('atomic');
    for (const operation of operations) operation.tie = tie;
    return operations;
  }

  private sendReal(since: number | undefined): void {
    const { session } = this.intake;
    const { connection, gate, outbox } = session;
    const sent = this.parts.filter(({ isNative, call }) => isNative || call?.operations?.length);
    const queued = sent.map(({ step, call }): Queued => call?.operations ?? (step as Command));
    // Only on a Cluster is it ever sent again.
    const holder = new Holder();
    holder.isOpen = false;
    if (connection.isCluster) for (const key of this.keys ?? []) gate.hold(holder, key, true);

    const send = async () => {
      const { multi, end, watches, node } = this;
      const outcome = await sendMulti(connection, node, { multi, queued, end, mayRetry: !watches, since });
      gate.release(holder);
      ({ opened: this.opened, ended: this.ended } = outcome);
      const [error, replies] = this.ended;
      sent.forEach((part, i) => {
        part.refusal = outcome.refusals[i];
        if (part.isNative) part.result = outcome.results[i];
        else if (error) part.call?.fail(error);
        else if (!Array.isArray(replies)) part.call?.discard();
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
