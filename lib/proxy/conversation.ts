import type { Dispatcher } from '../api/dispatcher';
import { dispatcherOf } from '../api/sessions';
import { ignore, isRefusal, PackError } from '../errors';
import type { RawCommand } from '../ioredis/internals';
import { OK } from '../ioredis/reply-types';
import { routerOf } from '../routes/pack-route';
import { codeOf, isError } from '../server/failures';
import type { Backend } from './backend';
import { type Answer, commandOf } from './command';
import { changesMode, changesUser } from './modes';
import { fullNameOf, refusalOf } from './refusals';
import { encodeReply } from './replies';
import type { ReplyQueue, Slot } from './reply-queue';
import { MOST_BYTES, type Request, requestOf } from './requests';
import { Tracking } from './tracking';
import { OpenTransaction } from './transaction';
import { NO_REPLY, type Upstream } from './upstream';

/** No request is taken while this many, or this many bytes of them, are unanswered. */
const [MOST_UNANSWERED, MOST_UNANSWERED_BYTES] = [512, 4 * 2 ** 20];

const [PING, RESET, REPLY_ON] = [requestOf('ping'), requestOf('reset'), requestOf('client', 'reply', 'on')];

/** Work that begins once the requests before `slot` have been answered, or all of them if there is no slot. */
interface Turn {
  readonly slot: Slot | undefined;
  work: (() => Promise<unknown>) | undefined;
}

/**
 * Decides what becomes of each request of one client. Most go to a routed client, which sends them to the server or
 * answers them from packed keys. Those that change the state of the connection run alone.
 */
export class Conversation {
  /** Whether it takes no more requests. */
  isOver = false;
  private readonly dispatcher: Dispatcher;
  private readonly tracking: Tracking;
  /** No request is taken until these have ended. */
  private readonly turns: Turn[] = [];
  private transaction: OpenTransaction | undefined;
  /** What CLIENT REPLY has asked for. The server is never told, because the plugin needs its replies. */
  private replyMode = 'on';
  /** What the server has shown about the present user. */
  private isAuthenticated = false;
  private mayMulti = false;

  /** `onProgress` is called whenever a request has been answered, or a turn has ended. */
  constructor(
    backend: Backend,
    private readonly upstream: Upstream,
    private readonly replies: ReplyQueue,
    private readonly onProgress: () => void,
  ) {
    this.dispatcher = dispatcherOf(upstream.client);
    this.dispatcher.session.shareWith(backend.session);
    const router = routerOf(upstream.client);
    router.add(backend.routes);
    this.tracking = new Tracking(upstream, router);
    // A server can log a connection in by its certificate, which is the proxy's and not the client's.
    if (!backend.hasCertificate) return;
    this.alone(undefined, async () => {
      if (isError(await upstream.ask(RESET))) this.fail();
    });
  }

  get isIdle(): boolean {
    return this.turns.length === 0 && !this.replies.first;
  }

  get owesQueued(): boolean {
    return this.transaction?.firstUnanswered !== undefined;
  }

  /** Begins the next turn if it is due, and gives whether a request can be taken now. */
  takesRequests(): boolean {
    const { replies, turns } = this;
    const [turn] = turns;
    if (turn?.work && (!replies.first || replies.first === turn.slot)) {
      const ended = turn.work();
      turn.work = undefined;
      ended.then(() => turns.shift()).then(this.onProgress, () => this.fail());
    }
    const hasRoom = replies.length < MOST_UNANSWERED && replies.bytes < MOST_UNANSWERED_BYTES;
    return !turn && !this.isOver && (hasRoom || this.transaction !== undefined);
  }

  take(request: Request): void {
    const { upstream, transaction, tracking } = this;
    if (!transaction && !this.replies.first) tracking.mayStopRepeating();
    const slot = this.replies.add(request, this.replyMode !== 'on');
    const name = fullNameOf(request);
    if (this.replyMode === 'skip') this.replyMode = 'on';

    if (name === 'quit') return this.endWith(slot, encodeReply(OK, false));
    const refusal = refusalOf(request, false);
    if (transaction && (name !== 'reset' || refusal)) return this.queue(slot, transaction);
    if (refusal) return this.answerFor(slot)(refusal, true);
    // The server gives no reply to a second MONITOR.
    if (name === 'monitor' && upstream.modes.isMonitoring) return this.replies.fill(slot, NO_REPLY);
    if (changesMode(name)) return this.changeMode(slot);
    if (name === 'client reply') return this.alone(slot, () => this.setReplyMode(slot));
    // The server refuses these, and the plugin must not take them for the end of a WATCH.
    if (upstream.modes.refusesKeys || name === 'exec' || name === 'discard')
      return upstream.write(this.commandFor(slot));
    if (name === 'multi') return this.begin(slot);
    if (name === 'client tracking' || name === 'client caching')
      return this.alone(slot, () => tracking.change(this.commandFor(slot)));
    tracking.note(request, slot);
    upstream.client.sendCommand(this.commandFor(slot));
    if (slot.command?.isWritten) upstream.repeatsCaching = false;
  }

  mayBlock({ command }: Slot): boolean {
    return command !== undefined && this.dispatcher.session.connection.state.blocking.has(command);
  }

  /** The client has sent all that it is going to for now. Inside a transaction it may be waiting for QUEUED. */
  answerQueued(): void {
    const { transaction } = this;
    const slot = transaction?.firstUnanswered;
    if (slot) this.alone(slot, () => transaction.answerEarly());
  }

  /** Keeps a stranger from filling the proxy's memory with one request. `why` is the protocol error for that. */
  requireAuthentication(why: string): void {
    if (this.isAuthenticated || this.transaction) return;
    this.alone(undefined, async () => {
      if (codeOf(await this.upstream.ask(PING)) === 'NOAUTH') this.refuseInput(why);
      else this.isAuthenticated = true;
    });
  }

  /** Ends with Redis's error for input that breaks the protocol. */
  refuseInput(why: string): void {
    const error = Buffer.from(`-ERR Protocol error: ${why.replace(/[\r\n]/g, ' ')}\r\n`, 'latin1');
    this.endWith(this.replies.add(PING, false), error);
  }

  /** Takes no more requests. Those that it has taken are still answered. */
  end(): void {
    this.leaveTransaction();
    this.isOver = true;
  }

  /** Packs what this client has left unpacked, and closes the connection to the server. */
  close(): void {
    void this.dispatcher.session.whenIdle(() => Promise.resolve()).then(() => this.upstream.end());
  }

  private endWith(slot: Slot, reply: Buffer): void {
    this.end();
    this.replies.fill(slot, reply);
  }

  /** For a request whose outcome is unknown. The client loses its connection, as it would if the server had gone. */
  private fail(): void {
    this.isOver = true;
    this.upstream.socket.destroy();
  }

  private alone(slot: Slot | undefined, work: () => Promise<unknown>): void {
    this.turns.push({ slot, work });
  }

  private readonly answerFor =
    (slot: Slot): Answer =>
    (reply, hasFailed) => {
      if (hasFailed && !isRefusal(reply) && !(reply instanceof PackError)) return this.fail();
      try {
        this.replies.fill(slot, encodeReply(reply, this.upstream.modes.isResp3, slot.request.name === 'exec'));
      } catch {
        // It is nested too deeply, or too long for a Buffer.
        return this.fail();
      }
      this.onProgress();
    };

  private commandFor(slot: Slot): RawCommand {
    return (slot.command = commandOf(slot.request, this.answerFor(slot)));
  }

  private send(slot: Slot): Promise<unknown> {
    const command = this.commandFor(slot);
    this.upstream.client.sendCommand(command);
    return command.promise.catch(ignore);
  }

  private changeMode(slot: Slot): void {
    const { name } = slot.request;
    this.leaveTransaction();
    if (changesUser(name)) this.isAuthenticated = this.mayMulti = false;
    if (name === 'reset') this.tracking.reset();
    if (name === 'reset' && this.replyMode === 'off') [this.replyMode, slot.isMuted] = ['on', false];
    this.alone(slot, () => this.send(slot));
  }

  private async setReplyMode(slot: Slot): Promise<void> {
    const [, given = '', ...more] = slot.request.args;
    const mode = given.toString('latin1').toLowerCase();
    if (more.length > 0 || !['on', 'off', 'skip'].includes(mode)) {
      await this.send(slot);
      return;
    }
    // This tells whether the user has the right.
    const reply = await this.upstream.ask(REPLY_ON);
    if (isError(reply)) {
      this.answerFor(slot)(reply, true);
      return;
    }
    if (mode !== 'skip' || this.replyMode !== 'off') this.replyMode = mode;
    slot.isMuted = false;
    this.replies.fill(slot, mode === 'on' ? encodeReply(OK, false) : NO_REPLY);
  }

  /** If the server refuses MULTI, it runs the commands that follow one by one. So it is asked once for each user. */
  private begin(slot: Slot): void {
    const { upstream, dispatcher } = this;
    const open = () => (this.transaction = new OpenTransaction(slot, upstream, dispatcher, this.answerFor));
    if (this.mayMulti) return void open();
    this.alone(slot, async () => {
      const refusal = upstream.modes.isWatching ? undefined : await upstream.trial([]);
      this.mayMulti = !refusal;
      if (refusal) this.answerFor(slot)(refusal, true);
      else open();
    });
  }

  private queue(slot: Slot, transaction: OpenTransaction): void {
    const { name, args } = slot.request;
    // A DISCARD with arguments is refused, and leaves the transaction open. An EXEC with arguments ends it.
    if (name !== 'exec' && (name !== 'discard' || args.length > 0)) {
      transaction.add(slot);
      if (transaction.cost > MOST_BYTES) this.fail();
      return;
    }
    this.transaction = undefined;
    for (const { request } of transaction.slots) this.tracking.note(request, slot);
    if (transaction.selects) this.alone(transaction.firstUnanswered ?? slot, () => transaction.send(slot));
    else void transaction.send(slot);
  }

  private leaveTransaction(): void {
    this.answerQueued();
    this.transaction = undefined;
  }
}
