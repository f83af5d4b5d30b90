import { traitsOf } from '../ioredis/command-table';
import type { RawCommand } from '../ioredis/internals';
import type { Output } from './output';
import type { Request } from './requests';

/** The place of one request's reply. */
export class Slot {
  reply: Buffer | undefined;
  /** The command that is going to answer it. */
  command: RawCommand | undefined;
  /** What the server has pushed, and has to follow the reply. */
  pushes: Buffer[] | undefined;
  next: Slot | undefined;

  /** `isMuted`: the client has asked for no reply. */
  constructor(
    readonly request: Request,
    public isMuted: boolean,
  ) {}
}

/** Writes replies in the order of their requests, whatever the order in which they become known. */
export class ReplyQueue {
  /** The oldest slot that has no reply. */
  first: Slot | undefined;
  /** How many requests wait for their replies to be written, and their bytes. */
  length = 0;
  bytes = 0;
  private last: Slot | undefined;

  constructor(private readonly output: Output) {}

  /** Whether the server has every request that still needs a reply, so that the proxy has nothing left to send. */
  get areAllSent(): boolean {
    for (let slot = this.first; slot; slot = slot.next) if (!slot.reply && !slot.command?.isWritten) return false;
    return true;
  }

  add(request: Request, isMuted: boolean): Slot {
    const slot = new Slot(request, isMuted);
    if (this.last) this.last.next = slot;
    this.last = slot;
    this.first ??= slot;
    this.length++;
    this.bytes += request.frame.length;
    return slot;
  }

  /** A slot keeps the first reply that it is given. */
  fill(slot: Slot, reply: Buffer): void {
    slot.reply ??= reply;
    for (; this.first?.reply; this.first = this.first.next) {
      const { request, isMuted, pushes } = this.first;
      if (!isMuted) this.output.write(this.first.reply);
      if (pushes) for (const frame of pushes) this.output.write(frame);
      this.length--;
      this.bytes -= request.frame.length;
    }
    if (!this.first) this.last = undefined;
  }

  /**
   * A push must not pass a reply that the server gave earlier, or a client would keep a value that has been invalidated.
   * So it waits for the commands that the plugin is answering, and for earlier pushes, but not for a command that blocks.
   */
  push(frame: Buffer): void {
    let before: Slot | undefined;
    for (let slot = this.first; slot; slot = slot.next) {
      if (!slot.reply && traitsOf(slot.request).mayBlock) break;
      if (slot.reply ?? slot.pushes ?? slot.command?.isWritten === false) before = slot;
    }
    if (before) (before.pushes ??= []).push(frame);
    else this.output.write(frame);
  }
}
