/** Brings each command and pipeline of the application to the gate, in the order in which they were called. */
import type { Data } from '../format/data';
import { traitsOf } from '../ioredis/command-table';
import type { Client, Command } from '../ioredis/internals';
import type { Pipeline } from '../ioredis/pipelines';
import { type Interceptor, trafficOf } from '../ioredis/traffic';
import type { Session } from '../namespace/session';
import type { Ticket } from '../send/gate';
import { listOf } from '../young';
import { Native } from './native';
import { PackStep } from './pack-call';
import { begin, type CallPlan } from './pending';
import { type Step, Transaction } from './transaction';

/** Gives a promise while a native command cannot be sent yet. */
export type Check = () => Promise<unknown> | undefined;

/** What a client's routes do to its ordinary commands. */
export interface Routing {
  /** Whether any of the other methods could have something to say about the command. */
  concerns(command: Command): boolean;
  /** The call that takes the command's place. */
  planOf(command: Command): CallPlan | undefined;
  /** A ticket that answers the command in some other way. `node` is the client that it was called on. */
  ticketOf(command: Command, node: Client): Ticket | undefined;
  /** For a command that is sent as it is. */
  checkOf(command: Command): Check | undefined;
  /** The number by which the gate knows a routed key. */
  idOf(key: Data): number | undefined;
}

const isNamed = (step: Step | undefined, name: string) => step !== undefined && traitsOf(step).name === name;

/** The intake of one client. */
export class Intake {
  routing: Routing | undefined;

  constructor(readonly session: Session) {
    this.listenTo(session.connection.client);
  }

  /** Takes the commands of the client, or of one of its Cluster's nodes. Of a node's, only those that routes concern. */
  listenTo(node: Client): void {
    const { outbox, connection } = this.session;
    const isNode = node !== connection.client;
    const interceptor: Interceptor = {
      command: (command, send) => {
        if (!this.routing?.concerns(command) && (isNode || outbox.isBypassed)) return false;
        this.enter(command, node, send);
        return true;
      },
      pipeline: (pipeline) => this.enterPipeline(pipeline, node),
    };
    trafficOf(node).interceptor = interceptor;
  }

  /** The call that takes a step's place, if it is not a native command. */
  planOf(step: Step): CallPlan | undefined {
    return step instanceof PackStep ? step.plan : this.routing?.planOf(step);
  }

  private enter(step: Step, node: Client, send: () => void): void {
    const { session, routing } = this;
    const plan = this.planOf(step);
    const command = step as Command;
    const ticket = plan
      ? begin(session, plan, step)
      : (routing?.ticketOf(command, node) ??
        new Native(session, routing, listOf(command), send, routing?.checkOf(command)));
    if (ticket) session.gate.enter(ticket);
  }

  /** A pipeline of native commands waits as a whole. Any other is taken apart into its steps and transactions. */
  private enterPipeline(pipeline: Pipeline, node: Client): void {
    const { session, routing } = this;
    const steps = pipeline.steps as readonly Step[];
    const traffic = trafficOf(node);
    if (steps.every((step): step is Command => !(step instanceof PackStep || routing?.concerns(step)))) {
      const send = () => pipeline.sendWhole();
      if (node === session.connection.client) session.gate.enter(new Native(session, routing, steps, send));
      else send();
      for (const step of steps) traffic.called(step);
      return;
    }
    session.outbox.gather(() => {
      for (let at = 0; at < steps.length; at++) {
        const step = steps[at] as Step;
        const end = isNamed(step, 'multi') ? endOfTransaction(steps, at) : undefined;
        if (end === undefined) {
          this.enter(step, node, () => pipeline.sendAlone(step as Command));
          traffic.called(step as Command);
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
