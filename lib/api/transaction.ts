import type { Call, Caller } from '../commands/call';
import { rightsOf } from '../commands/native';
import { hasCode, ignore, isRefusal, PackError, replyError } from '../errors';
import type { Data } from '../format/data';
import { stateOf } from '../ioredis/client-state';
import { traitsOf } from '../ioredis/command-table';
import { type Client, type Command, copyBuffers, type Outcome, type Reply } from '../ioredis/internals';
import { OK, QUEUED } from '../ioredis/reply-types';
import type { Session } from '../namespace/session';
import { type Queued, sendMulti } from '../send/multi';
import { Operation } from '../send/operation';
import { listOf } from '../young';
import { Native } from './native';
import { parsedCallOf, PipelinedCall } from './pack-call';
import { begin } from './pending';
import { callOf, unpacking } from './plan-calls';
import type { StepList } from './planned';
import { keysToUnpack, type ListKind, type Plan } from './planner';
import type { Check, Routing } from './routing';
import { type Source, Step } from './step';

/** Whether an error is about the connection or the slot, so that ioredis would fail a whole transaction with it. */
const failsWhole = (error: unknown) =>
  hasCode(error, 'SLOT_MOVING') || !(error instanceof PackError || isRefusal(error));

/** A step between MULTI and EXEC, which keeps its result until all have one. */
class QueuedStep extends Step implements Caller {
  readonly isCommand = false;
  /** Why the server did not queue it. */
  refusal: Error | undefined;
  /** What stands for it in the reply to EXEC. */
  result: unknown = null;
  hasFailed = false;
  transaction!: Transaction;

  resolve(result: unknown): void {
    this.result = result;
    this.transaction.countDown();
  }

  reject(error: unknown): void {
    this.hasFailed = true;
    this.resolve(error);
  }
}

/**
 * A MULTI that has pack or routed steps. It gives the application the replies of a plain MULTI, however it is sent.
 *
 * One script is as atomic as a MULTI, and if the server has lost the script, nothing is applied. What a script cannot
 * do, such as seeing a WATCH, needs a real MULTI, which has to carry the script's source.
 */
export class Transaction implements StepList {
  readonly keys = listOf<number>();
  readonly concernsAll: boolean = false;
  readonly writes = true;
  readonly kind: ListKind;
  readonly steps = listOf<QueuedStep>();
  readonly last: Command;
  readonly check: Check | undefined;
  private readonly multi: Command;
  private readonly watches: boolean;
  private isScript = false;
  /** The calls that have no result yet, and one more until it has been sent as a script or answered as a MULTI. */
  private left = 1;
  /** What MULTI and EXEC give. EXEC gives the steps' results if its reply is a list. */
  private opened: Outcome = [null, OK];
  private ended: Outcome = [null, []];

  /** `sources` begin with the MULTI, and end with its EXEC or DISCARD. */
  constructor(
    private readonly session: Session,
    routing: Routing | undefined,
    private readonly node: Client,
    sources: readonly Source[],
  ) {
    const state = stateOf(node);
    const natives = listOf<Command>();
    this.multi = sources[0] as Command;
    this.last = sources.at(-1) as Command;
    this.watches = state.watches;
    state.called(this.last);
    for (let at = 1; at < sources.length - 1; at++) {
      const source = sources[at] as Source;
      const parsed = parsedCallOf(source, routing);
      if (!parsed) copyBuffers(source as Command);
      const step = new QueuedStep(session, routing, source, !parsed);
      step.transaction = this;
      this.steps.push(step);
      if (parsed) {
        step.call = begin(session, parsed, this.callerOf(step));
        if (step.call) for (const key of step.call.keys) this.keys.push(key);
      } else {
        natives.push(step.command);
        if (traitsOf(source).name === 'select') state.called(step.command);
      }
    }
    this.check = routing?.checkOf(this.last);
    const isChecked = this.check !== undefined || this.steps.some(({ check }) => check);
    this.kind = this.watches || isChecked || traitsOf(this.last).name !== 'exec' ? 'multi' : 'transaction';
    if (natives.length === 0) return;
    const { keys, concernsAll } = new Native(session, routing, natives, ignore);
    for (const key of keys) this.keys.push(key);
    this.concernsAll = concernsAll;
  }

  callerOf(step: QueuedStep): Caller {
    this.left++;
    return step;
  }

  /** Before the script changes anything, it makes the checks of Redis before it queues a step, and unpacks. */
  preliminaries({ scriptKey }: Plan): Call[] {
    const { session, steps } = this;
    const calls = listOf<Call>();
    if (!scriptKey) return calls;
    const add = (step: QueuedStep, placed: Parameters<typeof callOf>[1]) => {
      this.left++;
      const reject = (error: unknown) => this.refuse(step, error as Error);
      calls.push(callOf(session, placed, { resolve: () => this.countDown(), reject }));
    };
    const needsRoom = steps.find(({ isNative, info, call, source }) =>
      isNative ? info?.flags.has('denyoom') : call?.needsRoom && !(source instanceof PipelinedCall),
    );
    if (needsRoom) add(needsRoom, [[new Operation('room', scriptKey.key), scriptKey]]);
    const permit = (step: QueuedStep, rights: readonly Data[] | undefined) => {
      if (rights) add(step, [[new Operation('permit', scriptKey.key, rights), scriptKey]]);
    };
    if (session.connection.isProxied) for (const name of ['multi', 'exec']) permit(steps[0] as QueuedStep, [name]);
    for (const step of steps) {
      permit(step, step.isNative ? rightsOf(step.command, step.keys) : step.call?.operations?.[0]?.rights);
      // Nothing has changed before the first step, so the script can still stop there.
      const unpackings = step === steps[0] ? [] : keysToUnpack(step).map((key) => unpacking(key, 'keep'));
      if (unpackings.length > 0) add(step, unpackings);
    }
    return calls;
  }

  sentAsScript(): void {
    this.isScript = true;
    this.countDown();
  }

  sendNatively(since: number | undefined): void {
    const { connection, gate, outbox } = this.session;
    const sent = this.steps.filter(({ isNative, call }) => (call ? call.operations?.length : isNative));
    const queued = sent.map(({ command, call }): Queued => call?.operations ?? command);
    // Only on a Cluster is it ever sent again.
    const holder = gate.holdAll(connection.isCluster ? this.keys : [], true);

    const send = async () => {
      const { multi, last, watches, node } = this;
      // A refused transaction has lost its WATCH.
      const outcome = await sendMulti(connection, node, { multi, queued, end: last, mayRetry: !watches, since });
      gate.release(holder);
      ({ opened: this.opened, ended: this.ended } = outcome);
      const [error, replies] = this.ended;
      sent.forEach((step, i) => {
        step.refusal = outcome.refusals[i];
        if (!step.call) step.result = outcome.results[i];
        else if (error) step.call.fail(error);
        else if (!Array.isArray(replies)) step.call.discard();
      });
      this.countDown();
    };
    outbox.write(() => void send());
  }

  fail(error: Error): void {
    const unknown = /^ERR unknown command/.test(error.message) && this.steps.find(({ failure }) => failure === error);
    if (unknown) return this.refuse(unknown, error);
    this.ended = [error];
    this.countDown();
  }

  /** Once nothing is left to wait for, it settles the MULTI, each step and the EXEC. */
  countDown(): void {
    if (--this.left > 0) return;
    const { steps } = this;
    const lost = this.isScript && steps.find(({ call, hasFailed, result }) => call && hasFailed && failsWhole(result));
    const [error, reply] = lost ? [lost.result as Error] : this.ended;

    this.reportRefusal();
    settle(this.multi, this.opened);
    for (const { source, refusal, result, hasFailed } of steps) {
      if (source instanceof PipelinedCall) {
        if (hasFailed || error) source.report(hasFailed ? result : error);
        else source.report(null, result);
        source.fill(refusal ? [refusal] : [null, 'QUEUED']);
      } else {
        settle(source, [refusal ?? null, QUEUED]);
      }
    }
    // Redis refuses a WATCH or a MULTI inside a transaction without discarding it, and gives no result for that step.
    const results = () => steps.filter(({ refusal }) => !refusal).map(({ result }) => result);
    settle(this.last, [error, Array.isArray(reply) ? results() : reply]);
  }

  /** `reconnectOnError` sees why a step was not queued. What a queued step fails with is only a part of EXEC's reply. */
  private reportRefusal(): void {
    for (const { call, refusal, hasFailed, result } of this.steps) {
      const error = call && (refusal ?? (hasFailed && (result as Error)));
      if (!error || !isRefusal(error) || /^(?:ERR|WRONGTYPE|EXECABORT) /.test(error.message)) continue;
      this.session.connection.reconnectOn(error, call.operations?.[0]?.bucket ?? '');
      return;
    }
  }

  /** After one refusal, the script applies no step. */
  private refuse(step: QueuedStep, error: Error): void {
    if (!this.ended[0] && !failsWhole(error)) {
      step.refusal = error;
      this.ended = [replyError('Transaction discarded because of previous errors.', 'EXECABORT')];
    }
    this.countDown();
  }
}

function settle(command: Command, [error, reply]: Outcome): void {
  if (error) command.reject(error);
  else command.resolve(reply as Reply);
}
