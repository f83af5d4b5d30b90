import type { Socket } from 'node:net';
import { closedError, ignore } from '../errors';
import { toBuffer } from '../format/data';
import { stateOf } from '../ioredis/client-state';
import type { RawCommand, Reply } from '../ioredis/internals';
import { type Socketless, socketlessClient, type Transport } from '../ioredis/socketless';
import { isError } from '../server/failures';
import { commandOf } from './command';
import { ERROR, FrameReader } from './frames';
import { changesMode, changesUser, Modes } from './modes';
import { Output } from './output';
import { decode, Undecoded } from './replies';
import { type Request, requestOf } from './requests';

interface Listener {
  /** Takes what the server sends by itself. */
  pushed(frame: Buffer): void;
  /** Called when a chunk of replies has been handed out. */
  read(): void;
  /** Takes the error with which the server has refused the connection. */
  turnedAway(frame: Buffer): void;
  closed(): void;
}

const [MULTI, EXEC, DISCARD] = [requestOf('multi'), requestOf('exec'), requestOf('discard')];
const CACHING = requestOf('client', 'caching', 'yes');

/** The server sends this before any command, so it is not the reply to one of the plugin's. */
const TOO_MANY_CLIENTS = '-ERR max number of clients';

export const NO_REPLY = Buffer.alloc(0);

/** The connection to the server that belongs to one client. Nothing that is written to it is ever written again. */
export class Upstream implements Transport {
  readonly client: Socketless;
  readonly modes = new Modes();
  /** A CLIENT CACHING YES holds for one command. It is repeated until the client's own next command has been sent. */
  repeatsCaching = false;
  private isInMulti = false;
  private readonly reader = new FrameReader();
  private readonly output: Output;
  /** Whether the state of the connection depends on a reply that has not come. */
  private isChanging = false;
  private isOnTrial = false;
  private hasHeard = false;

  constructor(
    readonly socket: Socket,
    keyPrefix: string | undefined,
    private readonly listener: Listener,
  ) {
    this.client = socketlessClient(this, keyPrefix);
    this.output = new Output(socket);
    socket.on('error', ignore).on('data', (chunk: Buffer) => {
      try {
        this.read(chunk);
      } catch {
        // For example, a script's reply is nested too deeply to decode. That must end only this connection.
        socket.destroy();
      }
    });
    socket.on('close', () => {
      listener.closed();
      this.client.status = 'end';
      this.client.flushQueue(closedError());
    });
  }

  /** Writes a command now, past the gate. */
  write(command: RawCommand): void {
    const { client } = this;
    if (client.status === 'end') return command.reject(closedError());
    if (command.isOwn && !command.inTransaction && client.status !== 'ready')
      return command.reject(new Error("The connection cannot take the plugin's commands now"));
    const { name } = command;
    if (this.repeatsCaching && !this.isInMulti) this.put(commandOf(CACHING));
    this.isInMulti = name === 'multi' || (this.isInMulti && name !== 'exec' && name !== 'discard');
    this.put(command);
    if (command.isOwn || !changesMode(name)) return;
    this.isChanging = true;
    this.updateClient();
  }

  /** Writes a request now, and resolves to its reply or its error. */
  ask(request: Request): Promise<Reply> {
    const command = commandOf(request);
    this.write(command);
    return command.promise.catch((error: unknown) => error as Error);
  }

  /**
   * Has the server answer commands as it does inside a transaction, and runs none of them. This ends a WATCH.
   * Resolves to the server's error if it refuses the MULTI.
   */
  async trial(commands: readonly RawCommand[]): Promise<Error | undefined> {
    this.isOnTrial = true;
    this.updateClient();
    const opened = await this.ask(MULTI);
    if (!isError(opened)) {
      for (const command of commands) this.write(command);
      // After a DISCARD that is refused, an EXEC can only fail.
      if (isError(await this.ask(DISCARD))) await this.ask(EXEC);
    }
    this.isOnTrial = false;
    this.updateClient();
    return isError(opened) ? opened : undefined;
  }

  /** The server answers what it has got, except for a command that blocks, and then closes the connection. */
  end(): void {
    this.output.flush();
    this.socket.end();
  }

  private put(command: RawCommand): void {
    this.output.write(toBuffer(command.toWritable(this.socket)));
    this.client.commandQueue.push({ command });
    command.isWritten = true;
  }

  private read(chunk: Buffer): void {
    const { reader, modes, listener } = this;
    reader.input.append(chunk);
    for (let frame = reader.next(); frame; frame = reader.next()) {
      if (!this.hasHeard && frame.toString('latin1', 0, TOO_MANY_CLIENTS.length) === TOO_MANY_CLIENTS) {
        listener.turnedAway(frame);
        return void this.socket.destroy();
      }
      this.hasHeard = true;
      const command = this.client.commandQueue.peekFront()?.command;
      if (command && !modes.isPush(frame, command)) {
        this.answer(command, frame);
      } else {
        listener.pushed(frame);
        if (command && modes.confirms(frame, command)) this.answer(command, NO_REPLY);
      }
    }
    listener.read();
  }

  private answer(command: RawCommand, frame: Buffer): void {
    const { client, modes } = this;
    client.commandQueue.shift();
    if (command.isIgnored) return;
    modes.answered(command, frame);
    // The plugin assumes that UNWATCH and DISCARD succeed. An ACL can refuse them, and the server's state then differs.
    if (command.name === 'unwatch' && modes.isWatching)
      Object.assign(stateOf(client), { watches: true, isWatching: true });
    if (command.name === 'discard' && modes.isQueueing && !this.isOnTrial) throw new Error('Still inside MULTI');
    // The client's next command waits for this reply, and the plugin sends none meanwhile.
    if (this.isChanging && !client.commandQueue.peekFront()) {
      this.isChanging = false;
      this.updateClient();
      if (changesUser(command.name)) client.emit('close');
    }
    if (frame[0] === ERROR) command.reject(decode(frame) as Error);
    else command.resolve(command.callback ? (new Undecoded(frame) as unknown as Reply) : decode(frame));
  }

  private updateClient(): void {
    const { client, modes } = this;
    if (client.status === 'end') return;
    client.status = this.isChanging || this.isOnTrial || modes.refusesKeys ? 'busy' : 'ready';
    client.condition.select = modes.db;
    client.options.protocol = modes.isResp3 ? 3 : 2;
  }
}
