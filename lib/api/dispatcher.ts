/** Brings each command and pipeline of the application to the gate, in the order in which they were called. */
import { closedError, ignore } from '../errors';
import { traitsOf } from '../ioredis/command-table';
import { callerOf, type Client, type Command } from '../ioredis/internals';
import type { Pipeline } from '../ioredis/pipelines';
import { type Interceptor, stateOf } from '../ioredis/client-state';
import type { Session } from '../namespace/session';
import { listOf } from '../young';
import { InlineTransaction } from './inline-transaction';
import { Native } from './native';
import { PackStep } from './pack-call';
import { begin, type CallPlan } from './pending';
import type { Routing } from './routing';
import { Transaction } from './transaction';
import type { Step } from './transaction-part';

const isNamed = (step: Step | undefined, name: string) => step !== undefined && traitsOf(step).name === name;

/** The dispatcher of one client. */
export class Dispatcher {
  routing: Routing | undefined;
  private inline: InlineTransaction | undefined;

  constructor(readonly session: Session) {
    const { connection, gate } = session;
    let earlier: Promise<unknown> | undefined = connection.takeOverAutoPipelining()?.then(() => (earlier = undefined));
    if (earlier)
      gate.enter({ keys: [], concernsAll: true, writes: true, prepare: () => earlier, pass: ignore, fail: ignore });
    this.listenTo(connection.client);
  }

  /** Takes the commands of the client, or of one of its Cluster's nodes. A node's unrelated commands go as they are. */
  listenTo(node: Client): void {
    const { outbox, connection } = this.session;
    const isNode = node !== connection.client;
    const interceptor: Interceptor = {
      command: (command, send) => {
        const isDirect = isNode ? !traitsOf(command).concernsAll : outbox.isBypassed && !this.session.isQuitting;
        if (isDirect && !this.routing?.concerns(command) && !this.isInline(command, node)) return false;
        if (this.session.isQuitting) command.reject(closedError());
        else this.enter(command, node, send);
        return true;
      },
      pipeline: (pipeline) => this.enterPipeline(pipeline, node),
    };
    stateOf(node).interceptor = interceptor;
  }

  /** The call that takes a step's place, if it is not a native command. */
  planOf(step: Step): CallPlan | undefined {
    return step instanceof PackStep ? step.takePlan() : this.routing?.planOf(step);
  }

  private enter(step: Step, node: Client, send: () => void): void {
    const { session, routing } = this;
    const command = step as Command;
    if (!(step instanceof PackStep) && this.isInline(command, node)) return this.enterInline(command, node);
    const plan = this.planOf(step);
    const ticket = plan
      ? begin(session, plan, step instanceof PackStep ? step : callerOf(step))
      : (routing?.ticketOf(command, node, send) ?? new Native(session, routing, listOf(command), send));
    if (ticket) session.gate.enter(ticket);
  }

  private isInline(command: Command, node: Client): boolean {
    const isKept = this.routing !== undefined && !node.isCluster && node === this.session.connection.client;
    return isKept && (this.inline !== undefined || isNamed(command, 'multi'));
  }

  private enterInline(command: Command, node: Client): void {
    const steps = this.inline?.take(command);
    this.inline = steps ? undefined : (this.inline ?? new InlineTransaction(command));
    if (steps) this.session.gate.enter(new Transaction(this, node, steps));
  }

  /** A pipeline of native commands waits as a whole. Any other is taken apart into its steps and transactions. */
  private enterPipeline(pipeline: Pipeline, node: Client): void {
    const { session, routing } = this;
    const steps = pipeline.steps as readonly Step[];
    const state = stateOf(node);
    if (session.isQuitting) return steps.forEach((step) => step.reject(closedError()));
    const isNative = (step: Step): step is Command =>
      !(step instanceof PackStep || this.inline || routing?.concerns(step));
    if (steps.every(isNative)) {
      const send = () => pipeline.sendWhole();
      if (node === session.connection.client) session.gate.enter(new Native(session, routing, steps, send));
      else send();
      for (const step of steps) state.called(step);
      return;
    }
    session.outbox.gather(() => {
      for (let at = 0; at < steps.length; at++) {
        const step = steps[at] as Step;
        const end = isNamed(step, 'multi') && !this.inline ? endOfTransaction(steps, at) : undefined;
        if (end === undefined) {
          this.enter(step, node, () => pipeline.sendAlone(step as Command));
          state.called(step as Command);
        } else {
          session.gate.enter(new Transaction(this, node, steps.slice(at, end + 1)));
          at = end;
        }
      }
    });
  }
}

function endOfTransaction(steps: readonly Step[], start: number): number | undefined {
  for (let at = start + 1; at < steps.length; at++) {
    if (isNamed(steps[at], 'exec') || isNamed(steps[at], 'discard')) return at;
  }
  return undefined;
}
