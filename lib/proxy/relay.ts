import type { Socket } from 'node:net';
import { ignore } from '../errors';
import type { Backend } from './backend';
import { Conversation } from './conversation';
import { Output } from './output';
import { ReplyQueue } from './reply-queue';
import { ProtocolError, RequestReader } from './requests';
import { Upstream } from './upstream';

/** While a client's requests have to wait, this many bytes of them are read ahead. */
const READ_AHEAD = 2 ** 20;

/**
 * Many clients write a whole pipeline before they read. So this many bytes of replies can wait for a client, and then
 * as many of its requests.
 */
const MOST_WAITING = 16 * 2 ** 20;

/** How many milliseconds a client has to close its side, once it has been sent everything. */
const LINGER = 1000;

/** After the client has left, the requests that wait behind a command that may block have this many milliseconds. */
const GRACE = 100;

/** After this many milliseconds, a client whose last request is unfinished counts as waiting for its replies. */
const PAUSE = 20;

/** Other clients get their turn after this many requests. */
const MOST_IN_A_ROW = 1024;

function setFlowing(socket: Socket, flows: boolean): void {
  if (socket.isPaused() === flows) socket[flows ? 'resume' : 'pause']();
}

/** The two sockets of one client: its own, and its connection to the server. It paces them, and ends them together. */
export class Relay {
  /** Resolves once both have closed. */
  readonly closed: Promise<unknown>;
  private readonly reader: RequestReader;
  private readonly output: Output;
  private readonly replies: ReplyQueue;
  private readonly upstream: Upstream;
  private readonly conversation: Conversation;
  /** Whether every whole request that has come has been taken, and the next would be too. */
  private wantsInput = true;
  private hasAllInput = false;
  private isClosing = false;
  private isScheduled = false;
  private pause: NodeJS.Timeout | undefined;
  private grace: NodeJS.Timeout | undefined;

  constructor(
    private readonly socket: Socket,
    backend: Backend,
  ) {
    this.reader = new RequestReader(backend.longestBulk);
    this.output = new Output(socket, () => (this.wantsInput ? this.pace() : this.advance()));
    this.replies = new ReplyQueue(this.output);
    this.upstream = new Upstream(backend.connect(), backend.keyPrefix, {
      pushed: (frame) => this.replies.push(frame),
      read: () => this.pace(),
      turnedAway: (frame) => this.output.write(frame),
      closed: () => this.hangUp(),
    });
    this.conversation = new Conversation(backend, this.upstream, this.replies, () => this.advanceSoon());
    this.closed = Promise.all(
      [socket, this.upstream.socket].map((one) => new Promise((resolve) => one.once('close', resolve))),
    );
    socket.on('error', ignore).on('end', this.finish).on('close', this.finish);
    socket.on('data', (chunk: Buffer) => {
      if (this.hasAllInput || this.conversation.isOver) return;
      this.reader.input.append(chunk);
      this.advance();
    });
  }

  /** Answers the requests that have come, and closes. A command that blocks is given up, as when a server shuts down. */
  readonly finish = (): void => {
    this.hasAllInput = true;
    this.advance();
  };

  destroy(): void {
    this.socket.destroy();
    this.upstream.socket.destroy();
  }

  private get isBehind(): boolean {
    return this.output.waiting > MOST_WAITING;
  }

  private get mayBeBlocked(): boolean {
    const { first } = this.replies;
    return first !== undefined && this.conversation.mayBlock(first);
  }

  private advance(): void {
    const { conversation } = this;
    if (this.isClosing) return;
    const mayTake = () => conversation.takesRequests() && !this.isBehind;
    let left = MOST_IN_A_ROW;
    try {
      while (left > 0 && mayTake() && this.takeNext()) left--;
    } catch (error) {
      if (!(error instanceof ProtocolError)) return this.destroy();
      conversation.refuseInput(error.message);
    }
    if (left === 0) setImmediate(() => this.advance());
    this.wantsInput = mayTake() && left > 0;
    if (conversation.isOver && conversation.isIdle) {
      this.isClosing = true;
      conversation.close();
    } else if (this.hasAllInput) {
      this.giveUpBlocking();
    }
    this.pace();
  }

  /** Gives false if there is nothing to do until more input comes. */
  private takeNext(): boolean {
    const { conversation, reader } = this;
    const request = reader.next();
    if (request) conversation.take(request);
    else if (this.hasAllInput) conversation.end();
    else if (reader.input.length === 0) conversation.answerQueued();
    else this.awaitRest();
    return request !== undefined;
  }

  /** Answering at once would send a long transaction to the server twice. */
  private awaitRest(): void {
    const { conversation, reader } = this;
    if (reader.ifUnauthenticated) conversation.requireAuthentication(reader.ifUnauthenticated);
    if (!conversation.owesQueued) return;
    this.pause ??= setTimeout(() => {
      this.pause = undefined;
      if (this.wantsInput) conversation.answerQueued();
      this.advance();
    }, PAUSE);
  }

  /** Called when a request has been answered, which may let others follow. */
  private advanceSoon(): void {
    if (this.isScheduled || this.wantsInput) return;
    this.isScheduled = true;
    void Promise.resolve().then(() => {
      this.isScheduled = false;
      this.advance();
    });
  }

  /** Otherwise a BLPOP would take an element for a client that has left. */
  private giveUpBlocking(): void {
    if (!this.mayBeBlocked) return;
    if (this.conversation.isOver && this.replies.areAllSent) return this.upstream.end();
    this.grace ??= setTimeout(() => {
      this.grace = undefined;
      if (this.mayBeBlocked) this.upstream.end();
    }, GRACE);
  }

  /** Stops reading from a side whose bytes pile up. The server then keeps the replies, as it would without the proxy. */
  private pace(): void {
    const { isBehind } = this;
    // A socket that is paused does not tell that its client has left.
    const mayWaitLong = isBehind || this.mayBeBlocked;
    const hasRoom = this.reader.input.length <= (mayWaitLong ? MOST_WAITING : READ_AHEAD);
    setFlowing(this.upstream.socket, !isBehind);
    setFlowing(this.socket, this.wantsInput || hasRoom || this.hasAllInput);
  }

  /** The server has closed the connection. Closing at once with unread input could lose the last replies. */
  private hangUp(): void {
    const { socket } = this;
    this.hasAllInput = this.isClosing = true;
    this.output.flush();
    socket.resume().end(() => setTimeout(() => socket.destroy(), LINGER).unref());
  }
}
