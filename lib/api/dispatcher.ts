/** Brings each command and pipeline of the application to the gate, in the order in which they were called. */
import { closedError, ignore } from '../errors';
import { stateOf } from '../ioredis/client-state';
import { type Traits, traitsOf } from '../ioredis/command-table';
import { callerOf, type Client, type Command, copyBuffers } from '../ioredis/internals';
import { interceptPipelines, type Pipeline } from '../ioredis/pipelines';
import type { Session } from '../namespace/session';
import { barrier, type Ticket } from '../send/gate';
import { listOf } from '../young';
import { InlineTransaction } from './inline-transaction';
import { LoneCommand } from './lone-command';
import { Native } from './native';
import { parsedCallOf, PipelinedCall } from './pack-call';
import { begin } from './pending';
import { Planned } from './planned';
import type { Routing } from './routing';
import type { Source } from './step';
import { Transaction } from './transaction';

const isNamed = (source: Source | undefined, name: string) => source !== undefined && traitsOf(source).name === name;

/** The dispatcher of one client. */
export class Dispatcher {
  routing: Routing | undefined;
  private inline: InlineTransaction | undefined;

  constructor(readonly session: Session) {
    const { connection, gate } = session;
    const earlier = connection.takeOverAutoPipelining();
    if (earlier) gate.enter(barrier(() => earlier, ignore, true));
    this.listenTo(connection.client);
    connection.onGivingUp(() => (this.inline = undefined));
  }

  /** Takes the commands of the client, or of one of its Cluster's nodes. A node's unrelated commands go as they are. */
  listenTo(node: Client): void {
    const { outbox, connection } = this.session;
    const isNode = node !== connection.client;
    const state = stateOf(node);
    const letsPass = (state.letsPass = (command, traits) => {
      const isDirect = isNode ? !traits.concernsAll : outbox.isBypassed && !this.session.isQuitting;
      return isDirect && !this.routing?.concerns(command, traits) && !this.isInline(traits, node);
    });
    state.interceptor = (command, send) => {
      if (letsPass(command, traitsOf(command))) return false;
      if (this.session.isQuitting) command.reject(closedError());
      else this.enter(command, node, send);
      return true;
    };
    interceptPipelines(node, (pipeline) => this.enterPipeline(pipeline, node));
  }

  private enter(source: Source, node: Client, send: () => void): void {
    const ticket = this.ticketOf(source, node, send);
    if (ticket) this.session.gate.enter(ticket);
  }

  /** `send` sends the command as it is. There is no ticket for a command that has been dealt with here. */
  private ticketOf(source: Source, node: Client, send: () => void): Ticket | undefined {
    const { session, routing } = this;
    const command = source as Command;
    // Redis runs these two at once, and forgets the transaction.
    if (this.inline && (isNamed(source, 'quit') || isNamed(source, 'reset'))) this.inline = undefined;
    if (!(source instanceof PipelinedCall) && this.isInline(traitsOf(command), node)) {
      const sources = this.inline?.take(command);
      this.inline = sources ? undefined : (this.inline ?? new InlineTransaction(command));
      return sources && this.transactionOf(sources, node);
    }
    const parsed = parsedCallOf(source, routing);
    if (parsed) return begin(session, parsed, source instanceof PipelinedCall ? source : callerOf(source));
    if (!routing?.concerns(command)) {
      this.enterNative(listOf(command), send);
      return undefined;
    }
    copyBuffers(command);
    return (
      routing.scanOf(command, node) ?? new Planned(session, node, new LoneCommand(session, routing, command, send))
    );
  }

  private enterNative(commands: readonly Command[], send: () => void): void {
    const native = new Native(this.session, this.routing, commands, send);
    this.session.gate.enter(native);
    if (!native.isSent) commands.forEach(copyBuffers);
  }

  private transactionOf(sources: readonly Source[], node: Client): Ticket {
    return new Planned(this.session, node, new Transaction(this.session, this.routing, node, sources));
  }

  private isInline({ name }: Traits, node: Client): boolean {
    if (this.inline === undefined && name !== 'multi') return false;
    return this.routing !== undefined && !node.isCluster && node === this.session.connection.client;
  }

  /** A pipeline of native commands waits as a whole. Any other is taken apart into its commands and transactions. */
  enterPipeline(pipeline: Pick<Pipeline, 'steps' | 'sendWhole' | 'sendAlone'>, node: Client): void {
    const { session, routing } = this;
    const sources = pipeline.steps as readonly Source[];
    const state = stateOf(node);
    if (session.isQuitting) return sources.forEach((source) => source.reject(closedError()));
    const isNative = (source: Source): source is Command =>
      !(source instanceof PipelinedCall || this.inline || routing?.concerns(source));
    if (sources.every(isNative)) {
      const send = () => pipeline.sendWhole();
      if (node === session.connection.client) this.enterNative(sources, send);
      else send();
      for (const source of sources) state.called(source);
      return;
    }
    session.outbox.gather(() => {
      for (let at = 0; at < sources.length; at++) {
        const source = sources[at] as Source;
        const end = isNamed(source, 'multi') && !this.inline ? endOfTransaction(sources, at) : undefined;
        if (end === undefined) {
          this.enter(source, node, () => pipeline.sendAlone(source as Command));
          state.called(source as Command);
        } else {
          session.gate.enter(this.transactionOf(sources.slice(at, end + 1), node));
          at = end;
        }
      }
    });
  }
}

function endOfTransaction(sources: readonly Source[], start: number): number | undefined {
  for (let at = start + 1; at < sources.length; at++) {
    if (isNamed(sources[at], 'exec') || isNamed(sources[at], 'discard')) return at;
  }
  return undefined;
}
