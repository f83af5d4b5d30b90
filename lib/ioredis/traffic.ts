import { PackError } from '../errors';
import { onMasters, type RawClient, type RawCommand } from './internals';

/** What ioredis sends by itself while it connects. Nothing else can go out until these have. */
const HANDSHAKE = new Set(['auth', 'hello', 'client', 'readonly', 'info', 'cluster']);

const SENT = Symbol('sent');

type Seen = RawCommand & { [SENT]?: true };

export function inlineTransactionError(): PackError {
  return new PackError(
    'UNSUPPORTED_CALL',
    'Pack commands, and commands on routed keys, do not work under multi({ pipeline: false }). ' +
      'Chain them instead: redis.multi().packSet(…).exec()',
  );
}

/**
 * Sees every command of one client before ioredis sends it. It knows whether a MULTI is open, and
 * it can hold commands back, so that none passes a pipeline that has to wait for its namespace.
 */
export class Traffic {
  /** Between a MULTI and its end, every reply is QUEUED. */
  inTransaction = false;
  /** Whether keys may be watched. A Cluster's EXEC may reach another node than its WATCH, so there it stays set. */
  watches = false;
  /**
   * Whether QUIT has been written and the connection is still open. A write to a socket that the server has closed
   * can lose the reply, and `quit()` then rejects. It stays false on a Cluster, whose `quit()` ignores that failure.
   */
  isQuitting = false;
  /** Called before each command of the application is written. `isAlone`: the command is not in a pipeline. */
  beforeWrite: ((command: RawCommand, isAlone: boolean) => void) | undefined;

  private holds = 0;
  private readonly held: (() => void)[] = [];
  private next = 0;
  private isOwn = false;
  /** When a connection becomes ready, ioredis sends its older commands again before it announces that. */
  private wasAnnounced: boolean;

  constructor(private readonly client: RawClient) {
    this.wasAnnounced = client.status === 'ready';
    client.prependListener('ready', () => (this.wasAnnounced = true));
    client.on('close', () => {
      this.wasAnnounced = this.inTransaction = this.isQuitting = false;
    });
  }

  get isHolding(): boolean {
    return this.holds > 0;
  }

  /** Runs `send` now, or when nothing is held back any more. */
  enter(send: () => void): void {
    if (this.holds > 0) this.held.push(send);
    else send();
  }

  /** Holds back the application's commands and pack calls until the function that it returns is called. */
  hold(): () => void {
    this.holds++;
    return () => {
      this.holds--;
      while (this.holds === 0 && this.next < this.held.length) this.held[this.next++]?.();
      if (this.next === this.held.length) this.held.length = this.next = 0;
    };
  }

  /** Runs `send`, whose commands are the plugin's own and are not held back. */
  own<T>(send: () => T): T {
    const was = this.isOwn;
    this.isOwn = true;
    try {
      return send();
    } finally {
      this.isOwn = was;
    }
  }

  /** Replaces the client's `sendCommand`. */
  send(native: RawClient['sendCommand'], command: Seen, stream?: object, node?: object): unknown {
    if (!this.isOwn && !this.isOfIoredis(command)) {
      if (this.holds > 0) {
        this.held.push(() => this.send(native, command, stream, node));
        return command.promise;
      }
      this.beforeWrite?.(command, !stream);
    }
    command[SENT] = true;
    this.note(command.name);
    if (command.needsMaster) return onMasters(this.client, () => native.call(this.client, command, stream, node));
    return native.call(this.client, command, stream, node);
  }

  /** Whether ioredis sends it to connect, or to follow a redirect. A call that is held back may be waiting for that. */
  private isOfIoredis({ name, args, [SENT]: wasSent }: Seen): boolean {
    if (wasSent || name === 'asking') return true;
    const { status, condition } = this.client;
    if (status === 'ready') return !this.wasAnnounced;
    return (
      status === 'connect' && (HANDSHAKE.has(name) || (name === 'select' && Number(args[0]) === condition?.select))
    );
  }

  private note(name: string): void {
    if (name.length < 4 || name.length > 7) return;
    const command = name.toLowerCase();
    const ends = command === 'exec' || command === 'discard' || command === 'reset';
    this.inTransaction = command === 'multi' || (this.inTransaction && !ends);
    if (command === 'quit') this.isQuitting = this.client.status === 'ready' && !this.client.isCluster;
    else if (command === 'watch') this.watches = true;
    else if ((ends || command === 'unwatch') && !this.client.isCluster) this.watches = false;
  }
}

const traffics = new WeakMap<object, Traffic>();

export function trafficOf(client: RawClient): Traffic {
  let traffic = traffics.get(client);
  if (!traffic) traffics.set(client, (traffic = new Traffic(client)));
  return traffic;
}

/** Wraps `sendCommand`. A client's commands go through its Traffic from its first pack call, MULTI or WATCH on. */
export function watchCommands(native: RawClient['sendCommand']): RawClient['sendCommand'] {
  return function (this: RawClient, command, stream, node) {
    const opens = command.name.length === 5 && /^(?:multi|watch)$/i.test(command.name);
    const traffic = opens ? trafficOf(this) : traffics.get(this);
    return traffic ? traffic.send(native, command, stream, node) : native.call(this, command, stream, node);
  };
}
