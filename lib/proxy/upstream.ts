import type { Socket } from 'node:net';
import { closedError, ignore } from '../errors';
import { toBuffer } from '../format/data';
import type { RawCommand, Reply } from '../ioredis/internals';
import { type Socketless, socketlessClient, type Transport } from '../ioredis/socketless';
import { commandOf } from './command';
import { ERROR, FrameReader } from './frames';
import { changesMode, changesUser, Modes } from './modes';
import { Output } from './output';
import { decode, Undecoded } from './replies';
import type { Request } from './requests';

interface Listener {
  /** Takes what the server sends by itself. */
  pushed(frame: Buffer): void;
  /** Called when a chunk of replies has been handed out. */
  read(): void;
  closed(): void;
}

export const NO_REPLY = Buffer.alloc(0);

/** The connection to the server that belongs to one client. Nothing that is written to it is ever written again. */
export class Upstream implements Transport {
  readonly client: Socketless;
  readonly modes = new Modes();
  private readonly reader = new FrameReader();
  private readonly output: Output;
  /** Whether the state of the connection depends on a reply that has not come. */
  private isChanging = false;
  private isReserved = false;

  constructor(
    readonly socket: Socket,
    keyPrefix: string | undefined,
    private readonly listener: Listener,
  ) {
    this.client = socketlessClient(this, keyPrefix);
    this.output = new Output(socket);
    socket.on('data', (chunk: Buffer) => this.read(chunk)).on('error', ignore);
    socket.on('close', () => {
      listener.closed();
      this.client.status = 'end';
      this.client.flushQueue(closedError());
    });
  }

  /** Keeps the plugin from sending commands of its own, because the client's next command has to be the next. */
  reserve(isReserved: boolean): void {
    if (this.isReserved === isReserved) return;
    this.isReserved = isReserved;
    this.updateClient();
  }

  /** Writes a command now, past the gate. */
  write(command: RawCommand): void {
    const { client } = this;
    if (client.status === 'end') return command.reject(closedError());
    if (command.isOwn && !command.inTransaction && client.status !== 'ready')
      return command.reject(new Error("The connection cannot take the plugin's commands now"));
    this.output.write(toBuffer(command.toWritable(this.socket)));
    client.commandQueue.push({ command });
    command.isWritten = true;
    if (command.isOwn || !changesMode(command.name)) return;
    this.isChanging = true;
    this.updateClient();
  }

  /** Writes a request now, and resolves to its reply or its error. */
  ask(request: Request): Promise<Reply> {
    const command = commandOf(request);
    this.write(command);
    return command.promise.catch((error: unknown) => error as Error);
  }

  /** The server answers what it has got, except for a command that blocks, and then closes the connection. */
  end(): void {
    this.output.flush();
    this.socket.end();
  }

  private read(chunk: Buffer): void {
    const { reader, modes, listener } = this;
    reader.input.append(chunk);
    for (let frame = reader.next(); frame && !modes.isLost; frame = reader.next()) {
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
    if (modes.isLost) this.socket.destroy();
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
    client.status = this.isChanging || this.isReserved || modes.refusesKeys ? 'busy' : 'ready';
    client.condition.select = modes.db;
    client.options.protocol = modes.isResp3 ? 3 : 2;
  }
}
