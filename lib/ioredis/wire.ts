/** The ioredis command that carries a script. */
import type { Writable } from 'node:stream';
import type { Data } from '../format/data';
import type { Payload } from '../send/connection';
import type { CommandClass, RawCommand } from './internals';

export interface Script {
  readonly source: string;
  readonly sha: string;
  /** The sockets on which it has been sent in full. */
  readonly loadedOn: WeakSet<Writable>;
}

/** What a command asks of its connection at the moment that it is written. */
export interface Wire {
  readonly hasReadOnlyScripts: boolean;
  readonly clockOffset: number | undefined;
  writing(socket: Writable): void;
}

export interface ScriptCommand extends RawCommand {
  /** Fills in the payload. It is set only while the command waits in an auto-pipeline without one. */
  seal: (() => void) | undefined;
  load(payload: Payload): void;
}

export type ScriptCommandClass = new (wire: Wire, script: Script, inFull: boolean) => ScriptCommand;

/** The items of these lists as one command in the protocol of Redis. */
export function encode(...lists: readonly (readonly Data[])[]): Data {
  let text = `*${lists.reduce((count, { length }) => count + length, 0)}\r\n`;
  let parts: Data[] | undefined;
  for (const list of lists) {
    for (const item of list) {
      if (typeof item === 'string') {
        text += `$${item.length < 2 && item < '\x80' ? item.length : Buffer.byteLength(item)}\r\n${item}\r\n`;
      } else {
        (parts ??= []).push(`${text}$${item.length}\r\n`, item);
        text = '\r\n';
      }
    }
  }
  if (!parts) return text;
  parts.push(text);
  const bytes = Buffer.allocUnsafe(parts.reduce((size, part) => size + Buffer.byteLength(part), 0));
  let at = 0;
  for (const part of parts) at += typeof part === 'string' ? bytes.write(part, at) : part.copy(bytes, at);
  return bytes;
}

function define(Base: CommandClass): ScriptCommandClass {
  /**
   * Tracers record a command's `args`, so `args` holds only the keys, and the values are added in `toWritable`.
   * ioredis's own script command is not used, because it resends itself after NOSCRIPT, out of order.
   */
  return class extends Base implements ScriptCommand {
    seal: (() => void) | undefined;
    private payload: Payload | undefined;

    constructor(
      private readonly wire: Wire,
      private readonly script: Script,
      private readonly inFull: boolean,
    ) {
      super('evalsha', []);
    }

    load(payload: Payload): void {
      this.payload = payload;
      this.keys = payload.keys;
      this.args.push(this.script.sha, String(payload.keys.length), ...payload.keys);
    }

    override toWritable(socket: Writable): Data {
      const { wire, script, payload } = this;
      wire.writing(socket);
      // A place in an auto-pipeline that is no longer needed still has to get a reply.
      if (!payload) return encode(['exists'], this.getKeys());
      const inFull = this.inFull || !script.loadedOn.has(socket);
      if (inFull) script.loadedOn.add(socket);
      const name = (inFull ? 'eval' : 'evalsha') + (payload.readOnly && wire.hasReadOnlyScripts ? '_ro' : '');
      const clock = wire.clockOffset === undefined ? '' : String(Date.now() + wire.clockOffset);
      return encode(
        [name, inFull ? script.source : script.sha, String(payload.keys.length)],
        payload.keys,
        [clock],
        payload.args,
      );
    }
  };
}

const classes = new WeakMap<CommandClass, ScriptCommandClass>();

/** The class for one copy of ioredis, given that copy's `Command`. */
export function scriptCommandFor(Base: CommandClass): ScriptCommandClass {
  const known = classes.get(Base) ?? define(Base);
  classes.set(Base, known);
  return known;
}
