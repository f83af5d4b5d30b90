/** The ioredis commands that the plugin sends for itself. */
import type { Writable } from 'node:stream';
import { ignore } from '../errors';
import type { Data } from '../format/data';
import { traitsOf } from './command-table';
import type { Command, CommandClass, RawClient, RawCommand, Reply } from './internals';

/** A script's KEYS, which already carry the `keyPrefix`, and its ARGV after the clock that every script is given. */
export interface Payload {
  readonly keys: readonly Data[];
  readonly args: readonly Data[];
  /** Whether it is sure to write nothing. It then runs while the server has paused writes. */
  readonly readOnly?: boolean;
  /** What a tracer is to take for the command's name and arguments. Without these, it sees the script and its keys. */
  readonly name?: string;
  describe?(): Data[];
  /** Sees the reply before a tracer does. If it gives an error, the command fails with that. */
  inspect?(reply: Reply): Error | undefined;
}

export interface Script {
  readonly source: string;
  readonly sha: string;
  /** For the script of the application's calls: how it has last been sent on each socket. */
  readonly sentOn?: WeakMap<Writable, 'by SHA' | 'in full'> | undefined;
}

/** What a script's command asks about the server at the moment that it is written. */
interface Abilities {
  readonly hasReadOnlyScripts: boolean;
  readonly clockOffset: number | undefined;
}

export interface OwnClasses {
  readonly Native: CommandClass;
  readonly Multi: new (node: RawClient, commands: readonly Data[][], name: string, key: Data) => RawCommand;
  readonly Script: new (server: Abilities, script: Script, payload: Payload, inFull: boolean) => RawCommand;
}

/** Copying a string of up to this many characters by hand is quicker than a call into Node. */
const SHORT = 16;

/** For a string of up to this many characters, room for the worst case is quicker than measuring. */
const UNMEASURED = 256;

/** Most commands are written here first. A copy of their true length then fits Node's pool of buffers. */
const draft = Buffer.allocUnsafeSlow(16_384);

const [STAR, DOLLAR, ZERO, CR, LF] = [42, 36, 48, 13, 10];

/** Writes a line of the protocol that holds a number. Like the next two functions, it gives where it has ended. */
function writeCount(bytes: Buffer, at: number, mark: number, count: number): number {
  let end = at + 2;
  for (let rest = count; rest >= 10; rest = (rest / 10) | 0) end++;
  bytes[at] = mark;
  for (let i = end - 1, rest = count; i > at; i--, rest = (rest / 10) | 0) bytes[i] = ZERO + (rest % 10);
  return endLine(bytes, end);
}

function endLine(bytes: Buffer, at: number): number {
  bytes[at] = CR;
  bytes[at + 1] = LF;
  return at + 2;
}

function writeItem(bytes: Buffer, at: number, item: Data): number {
  const start = writeCount(bytes, at, DOLLAR, item.length);
  if (typeof item !== 'string') {
    bytes.set(item, start);
    return endLine(bytes, start + item.length);
  }
  let all = item.length > SHORT ? 0xff : 0;
  for (let i = 0; all < 0x80 && i < item.length; i++) all |= bytes[start + i] = item.charCodeAt(i);
  const length = all < 0x80 ? item.length : bytes.write(item, start);
  if (length === item.length) return endLine(bytes, start + length);
  // It is not ASCII, and so its count has to be written anew.
  const later = writeCount(bytes, at, DOLLAR, length);
  return endLine(bytes, later + bytes.write(item, later));
}

function mostBytesOf(items: readonly Data[]): number {
  let most = 16;
  for (const item of items) most += item.length <= UNMEASURED ? 3 * item.length + 10 : Buffer.byteLength(item) + 16;
  return most;
}

/** These lists of items in the protocol of Redis: as one command, or each as a command of its own. */
function encodeLists(lists: readonly (readonly Data[])[], isOneCommand: boolean): Buffer {
  let [count, most] = [0, 0];
  for (const list of lists) {
    count += list.length;
    most += mostBytesOf(list);
  }
  const bytes = most <= draft.length ? draft : Buffer.allocUnsafe(most);
  let at = isOneCommand ? writeCount(bytes, 0, STAR, count) : 0;
  for (const list of lists) {
    if (!isOneCommand) at = writeCount(bytes, at, STAR, list.length);
    for (const item of list) at = writeItem(bytes, at, item);
  }
  return bytes === draft ? Buffer.from(bytes.subarray(0, at)) : bytes.subarray(0, at);
}

export const encode = (...lists: readonly (readonly Data[])[]) => encodeLists(lists, true);

/** Each time that the command is written, `instead` may give the words of another to be written in its place. */
export function whenWritten(command: Command, instead: () => Data[] | undefined): void {
  const raw = command as RawCommand;
  const toWritable = raw.toWritable.bind(raw);
  raw.toWritable = (socket) => {
    const other = instead();
    return other ? encode(other) : toWritable(socket);
  };
}

/**
 * Each time that the command is written, `verdict` may keep it from the server: with an error to reject it with, or for
 * an EXEC with null. The end of a transaction is then written as DISCARD. Any other command is written as one that Redis
 * rejects, so that a transaction which it is in is discarded.
 */
export function mayWithhold(command: Command, verdict: () => Error | null | undefined): void {
  const isEnd = ['exec', 'discard'].includes(traitsOf(command).name);
  whenWritten(command, () => {
    const error = verdict();
    if (error === undefined) return undefined;
    const settle = error ? command.reject.bind(command, error) : command.resolve.bind(command, null);
    // The server's refusal of the substitute is nothing for `reconnectOnError` to see.
    if (error) Object.assign(command, { reject: settle, isOwn: true });
    if (isEnd) command.resolve = settle;
    return [isEnd ? 'discard' : 'exists'];
  });
}

/**
 * A call that is sent again after NOSCRIPT lands behind later commands, so a connection uploads the script of the calls
 * once. Only its first call goes without that if it is a read, because a short-lived process may make no other.
 */
function needsSource({ sentOn }: Script, { readOnly }: Payload, socket: Writable): boolean {
  const sent = sentOn?.get(socket);
  if (!sentOn || sent === 'in full') return false;
  const inFull = sent !== undefined || !readOnly;
  sentOn.set(socket, inFull ? 'in full' : 'by SHA');
  return inFull;
}

function define(Base: CommandClass): OwnClasses {
  /** The application's transformers apply to every command of a name, so this class skips them. */
  class OwnCommand extends Base {
    override hasEntered = true;
    override needsMaster = true;
    override isOwn = true;

    override initPromise(): void {
      this.transformed = true;
      this.stringifyArguments();
      super.initPromise();
    }

    override transformReply(reply: unknown): unknown {
      return reply;
    }
  }

  /**
   * Tracers record a command's `name` and `args`, so these tell of the calls, and `toWritable` writes the script.
   * ioredis's own script command is not used, because it resends itself after NOSCRIPT, behind later commands.
   */
  class ScriptCommand extends OwnCommand {
    constructor(
      private readonly server: Abilities,
      private readonly script: Script,
      private readonly payload: Payload,
      private readonly inFull: boolean,
    ) {
      super('evalsha', []);
      this.keys = payload.keys;
      Object.assign(this, { name: payload.name ?? 'evalsha' });
    }

    describe(): Data[] {
      const { payload, script } = this;
      if (!('payload' in this)) return [];
      return payload.describe?.() ?? [script.sha, String(payload.keys.length), ...payload.keys];
    }

    override toWritable(socket: Writable): Data {
      const { server, script, payload } = this;
      const inFull = this.inFull || needsSource(script, payload, socket);
      const name = (inFull ? 'eval' : 'evalsha') + (payload.readOnly && server.hasReadOnlyScripts ? '_ro' : '');
      const clock = server.clockOffset === undefined ? '' : String(Date.now() + server.clockOffset);
      return encode(
        [name, inFull ? script.source : script.sha, String(payload.keys.length)],
        payload.keys,
        [clock],
        payload.args,
      );
    }
  }
  // Few commands are ever asked for their arguments. The constructor of the base class assigns them.
  const args = {
    get(this: ScriptCommand) {
      return this.describe();
    },
    set: ignore,
  };
  Object.defineProperty(ScriptCommand.prototype, 'args', args);

  /** Takes the replies that nobody needs. If ioredis sends it again after a lost connection, it asks for one more. */
  const filler = new OwnCommand('ping', []);
  filler.promise.catch(ignore);
  filler.resolve = filler.reject = ignore;
  filler.isIgnored = true;

  /** A whole MULTI of reads as one command, which gets the reply to EXEC. A tracer sees `name` and `key`. */
  class MultiCommand extends OwnCommand {
    constructor(
      private readonly node: RawClient,
      private commands: readonly Data[][],
      name: string,
      key: Data,
    ) {
      super(name, [key]);
    }

    /** ioredis calls this just before it adds the command to its queue, which needs an item for each reply. */
    override toWritable(): Data {
      const { node, commands } = this;
      const item = { command: filler, select: node.condition?.select };
      for (let i = 1; i < commands.length; i++) node.commandQueue?.push(item);
      // Another connection may be in another state, so the reads are not sent again.
      this.commands = [['ping']];
      return encodeLists(commands, false);
    }
  }
  return { Native: OwnCommand, Multi: MultiCommand, Script: ScriptCommand };
}

const classes = new WeakMap<CommandClass, OwnClasses>();

/** The classes for one copy of ioredis, given that copy's `Command`. */
export function ownClassesFor(Base: CommandClass): OwnClasses {
  const known = classes.get(Base) ?? define(Base);
  classes.set(Base, known);
  return known;
}
