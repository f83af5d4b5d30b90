import { Native } from '../api/native';
import { Pending } from '../api/pending';
import { unpackAhead } from '../api/pins';
import type { Routing } from '../api/routing';
import { admit, type Anchor, type Scripted } from '../api/scripted';
import type { Call, Caller } from '../commands/call';
import { traitsOf } from '../ioredis/command-table';
import { callerOf, type Client, type Reply } from '../ioredis/internals';
import { sendStandIn } from '../ioredis/pipelines';
import type { Session } from '../namespace/session';
import { isRefusal } from '../errors';
import { Holder, type Ticket } from '../send/gate';

/** Whether a read would have given this reply if its key were absent, as a packed key seems to be. */
function isBlank(reply: unknown): boolean {
  if (typeof reply === 'object' && reply !== null && !Buffer.isBuffer(reply))
    return Object.values(reply).every(isBlank);
  const text = reply as Buffer | string | number | boolean | null;
  return (
    !text || (typeof text !== 'number' && (text as Buffer).length > 2 ? false : /^(?:0|-1|-2|)$/.test(text.toString()))
  );
}

/**
 * A command on routed keys that no pack command stands for. Redis runs it itself, in one of three ways:
 * - Usually, one script unpacks the keys and runs the command.
 * - A read of one key is first sent as it is. If it finds something, the key is an ordinary one, and that is the reply.
 * - What a script cannot run, such as BLPOP, is sent as it is after a script has unpacked its keys.
 */
export class Unpacking implements Ticket {
  readonly keys: readonly number[];
  readonly concernsAll: boolean;
  readonly writes: boolean;
  readonly isNative = true;
  private readonly native: Native;
  private call: Call<Reply> | undefined;
  private isAdmitted = false;
  private isUnpacked = false;
  private readonly caller: Caller<Reply>;

  constructor(
    private readonly session: Session,
    routing: Routing,
    private readonly scripted: Scripted,
    private readonly node: Client,
    send: () => void,
  ) {
    this.native = new Native(session, routing, [scripted.command], send);
    ({ keys: this.keys, concernsAll: this.concernsAll, writes: this.writes } = this.native);
    this.caller = callerOf(scripted.command);
  }

  prepare(): Promise<unknown> | undefined {
    const pending = this.scripted.prepare();
    if (pending || this.isAdmitted) return pending;
    this.isAdmitted = true;
    return admit(this.scripted.anchors, this.scripted.command);
  }

  fits(script: Holder, isAllThere: boolean): boolean {
    return this.isScripted && this.scripted.abroad.length === 0 && this.script().fits(script, isAllThere);
  }

  pass(script: Holder | undefined, since: number | undefined): Promise<unknown> | undefined {
    const { scripted } = this;
    const { failure, anchors, abroad } = scripted;
    // A read that has had to wait goes in a script, so that later writes of its key need not wait for it in turn.
    const mayGoAhead = !script && since === undefined && this.isSimpleRead;
    const first = this.isScripted ? abroad : [...anchors, ...abroad];
    if (failure) {
      this.fail(failure);
    } else if (mayGoAhead && !this.call && !this.isUnpacked) {
      this.readAhead();
    } else if (first.length > 0 && !this.isUnpacked && !(traitsOf(scripted.command).mayBlock && scripted.isAllPlain)) {
      return this.unpack(first, since);
    } else if (this.isScripted) {
      this.send(script, since);
    } else {
      this.native.pass();
    }
    return undefined;
  }

  fail(error: Error): void {
    if (this.call) this.call.fail(error);
    else this.native.fail(error);
  }

  private get isScripted(): boolean {
    const { scripted } = this;
    return !scripted.failure && scripted.anchors.length > 0 && scripted.canRun();
  }

  /** Whether it reads one key, and may be sent twice. */
  private get isSimpleRead(): boolean {
    const { keys, info, command } = this.scripted;
    return (
      keys.length === 1 && info?.flags.has('readonly') === true && !this.concernsAll && !traitsOf(command).mayBlock
    );
  }

  /** It does not reject, and leaves any failure in `scripted`. */
  private unpack(anchors: readonly Anchor[], since: number | undefined): Promise<unknown> {
    this.isUnpacked = true;
    const { session, scripted } = this;
    return unpackAhead(session, anchors, scripted.command, since).then((failure) => (scripted.failure = failure));
  }

  private script(): Call<Reply> {
    const { session, scripted } = this;
    const name = traitsOf(scripted.command).name;
    return (this.call ??= scripted.run(
      new Pending(session, scripted.anchors[0]?.handle.namespace.location.name, name, this.caller, true),
    ));
  }

  private send(script: Holder | undefined, since: number | undefined): void {
    this.session.outbox.add(this, this.script().operations ?? [], script, since);
  }

  private readAhead(): void {
    const { gate, outbox } = this.session;
    const { command } = this.scripted;
    const holder = new Holder();
    holder.isOpen = false;
    for (const key of this.keys) gate.hold(holder, key, false);
    const answer = (error: unknown, reply: Reply = null) => {
      const mayBePacked = (error ? isRefusal(error) : isBlank(reply)) && !this.scripted.isAllPlain;
      if (mayBePacked && !this.isScripted) return void this.unpack(this.scripted.anchors, undefined).then(readAgain);
      if (mayBePacked) this.send(undefined, undefined);
      else if (error) command.reject(error as Error);
      else command.resolve(reply);
      gate.release(holder);
    };
    const readAgain = () => {
      void this.pass(undefined, undefined);
      gate.release(holder);
    };
    outbox.write(() => sendStandIn(this.node, command, answer));
  }
}
