import type { Dispatcher } from '../api/dispatcher';
import { notInTransaction } from '../api/inline-transaction';
import type { Command, RawCommand } from '../ioredis/internals';
import { OK, QUEUED } from '../ioredis/reply-types';
import { type Answer, commandOf } from './command';
import { refusalOf } from './refusals';
import type { Slot } from './reply-queue';
import { costOf, requestOf } from './requests';
import type { Upstream } from './upstream';

/** Inside a transaction, every server refuses these two, but only some then discard the transaction. */
const LEFT_TO_SERVER = new Set(['multi', 'watch']);

/**
 * The requests from a MULTI on. They are kept here until their EXEC, because a server that is inside a MULTI cannot be
 * asked what a routed command needs to know.
 */
export class OpenTransaction {
  readonly slots: Slot[];
  /** About how much memory the requests take. */
  cost = 0;
  /** How many of the slots have been answered before the EXEC, and the errors among those answers. */
  private answered = 0;
  private readonly errors = new Map<Slot, Error>();

  constructor(
    multi: Slot,
    private readonly upstream: Upstream,
    private readonly dispatcher: Dispatcher,
    private readonly answerFor: (slot: Slot) => Answer,
  ) {
    this.slots = [multi];
  }

  get firstUnanswered(): Slot | undefined {
    return this.slots[this.answered];
  }

  get selects(): boolean {
    return this.slots.some(({ request }) => request.name === 'select');
  }

  add(slot: Slot): void {
    this.slots.push(slot);
    this.cost += costOf(slot.request);
  }

  /** Hands all of it to the plugin, and resolves once `end`, the EXEC or DISCARD, has been answered. */
  send(end: Slot): Promise<unknown> {
    const { client } = this.upstream;
    const [multi, ...queued] = this.slots as [Slot, ...Slot[]];
    const needed = end.request.name === 'exec' ? queued : queued.filter(({ reply }) => !reply);
    const steps = [multi, ...needed, end].map((slot) => {
      const answer = this.answerFor(slot);
      // What the client has been told is refused must discard the transaction, even if the server would take it now.
      const error = LEFT_TO_SERVER.has(slot.request.name) ? undefined : this.errors.get(slot);
      slot.command = error ? refused(error, answer) : this.commandOf(slot, answer);
      return Object.assign(slot.command, { hasEntered: true });
    });
    const { connection } = this.dispatcher.session;
    // The server refuses an EXEC with arguments. This keeps the plugin from running the steps as a script.
    if (end.request.args.length > 0) connection.state.watches = true;
    const sendAlone = (command: Command) => void client.sendCommand(command as RawCommand);
    const pipeline = { steps, sendAlone, sendWhole: () => steps.forEach(sendAlone) };
    this.dispatcher.enterPipeline(pipeline, connection.client);
    return Promise.allSettled([end.command?.promise]);
  }

  /**
   * Answers a client that waits for QUEUED. All its earlier commands must have been answered. A trial would end a WATCH,
   * so under one the server gets only what it is sure to refuse.
   */
  async answerEarly(): Promise<void> {
    const { upstream, dispatcher } = this;
    const { server } = dispatcher.session;
    if (this.answered === 0) this.answerFor(this.slots[this.answered++] as Slot)(OK, false);
    const slots = this.slots.slice(this.answered);
    this.answered = this.slots.length;
    if (slots.length === 0) return;

    const commands = slots.map((slot) =>
      this.commandOf(slot, (reply, hasFailed) => {
        if (hasFailed) this.errors.set(slot, reply as Error);
        this.answerFor(slot)(hasFailed ? reply : QUEUED, hasFailed);
      }),
    );
    const { isWatching } = upstream.modes;
    for (const command of commands) {
      const check = command.name === 'unwatch' ? undefined : dispatcher.routing?.checkOf(command);
      for (let pending = check?.(); pending; pending = check?.()) await pending;
      if (isWatching) await server.commands.learn(command);
    }
    if (!isWatching) {
      // The user has lost the right to MULTI, after being told that the transaction has begun.
      const refusal = await upstream.trial(commands);
      if (refusal) throw refusal;
      return;
    }

    commands.forEach((command, i) => {
      const isWithheld = command.toWritable(upstream.socket) !== slots[i]?.request.frame;
      if (isWithheld || !server.commands.infoOf(command)) upstream.write(command);
      else if (LEFT_TO_SERVER.has(command.name)) command.reject(notInTransaction(command.name));
      else command.resolve(QUEUED);
    });
    await Promise.allSettled(commands.map(({ promise }) => promise));
  }

  private commandOf({ request }: Slot, answer: Answer): RawCommand {
    const refusal = refusalOf(request, true);
    return refusal ? refused(refusal, answer) : commandOf(request, answer);
  }
}

/** A command that the server refuses, so that it discards the transaction. It fails with `error`. */
function refused(error: Error, answer: Answer): RawCommand {
  return commandOf(requestOf('exists'), () => answer(error, true));
}
