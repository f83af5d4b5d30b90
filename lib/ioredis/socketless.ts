import { Redis } from 'ioredis';
import { watchCommands } from './client-state';
import type { RawClient, RawCommand } from './internals';

/** What takes the place of a client's socket. It writes each command, and settles it with the server's reply. */
export interface Transport {
  write(command: RawCommand): void;
}

/**
 * An ioredis client that never connects. What the plugin lets it send goes to a `Transport`, so its owner sees the
 * bytes of each reply, and speaks RESP3 with either major of ioredis. Integers have to arrive as strings.
 */
class SocketlessClient extends Redis {
  readonly isProxied = true;

  constructor(
    readonly transport: Transport,
    keyPrefix: string | undefined,
  ) {
    super({ lazyConnect: true, stringNumbers: true, enableAutoPipelining: false, keyPrefix });
  }
}

(SocketlessClient.prototype as unknown as RawClient).sendCommand = watchCommands(function (this: object, command) {
  (this as SocketlessClient).transport.write(command);
  return command.promise;
});

/** What the owner of a transport uses of its client. It tells the client what state the connection is in. */
export interface Socketless extends Pick<RawClient, 'sendCommand'> {
  /** Unless this is `ready`, the plugin starts no work of its own. */
  status: 'ready' | 'busy' | 'end';
  readonly condition: { select: number };
  readonly options: { protocol?: number };
  /** The transport adds each command that it has written, and takes it out to answer it. */
  readonly commandQueue: {
    push(item: { command: RawCommand }): unknown;
    peekFront(): { command: RawCommand } | undefined;
    shift(): unknown;
  };
  /** Fails every command that is unanswered or waits at the gate. */
  flushQueue(error: Error): void;
  /** Has the plugin find out again what the server allows. */
  emit(event: 'close'): unknown;
}

export function socketlessClient(transport: Transport, keyPrefix: string | undefined): Socketless {
  const client = new SocketlessClient(transport, keyPrefix) as unknown as Socketless;
  client.options.protocol = 2;
  return Object.assign(client, { status: 'ready', condition: { select: 0 } });
}
