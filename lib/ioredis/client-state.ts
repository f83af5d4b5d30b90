/** Sees the application's commands at the moment that it calls them, and knows what state they put the connection in. */
import { PackError } from '../errors';
import { keysOf, type Traits, traitsOf } from './command-table';
import { attach, attached, type Command, onMasters, type RawClient, type RawCommand, realClient } from './internals';

/** What ioredis may send by itself at any time while it connects. Nothing else can go out until these have. */
const HANDSHAKE = new Set(['auth', 'hello', 'client', 'readonly', 'info', 'cluster']);

/** What it sends to restore the state of a connection that it has lost, before it announces the new one. */
const RESUMPTION = new Set(['select', 'subscribe', 'psubscribe', 'ssubscribe']);

const ENDS_TRANSACTION = new Set(['exec', 'discard', 'reset']);

/**
 * Decides when a command of the application is sent, and whether something else is sent in its place. It gives false if
 * the command is to be sent now. Otherwise it settles the command, or calls `send` in due course.
 */
type Interceptor = (command: Command, send: () => void) => boolean;

export function inlineTransactionError(): PackError {
  return new PackError(
    'UNSUPPORTED_CALL',
    'Pack commands do not work under multi({ pipeline: false }). Chain them instead: redis.multi().packSet(…).exec()',
  );
}

/** The commands of one `Redis` or `Cluster`. Some may wait, so it tells what has been called from what has been sent. */
export class ClientState {
  interceptor: Interceptor | undefined;
  /** Whether `interceptor` would let a command be sent now. */
  letsPass: ((command: Command, traits: Traits) => boolean) | undefined;
  /** Whether the application has called MULTI and not yet its end. */
  inTransaction = false;
  /** Whether MULTI has been sent and its end has not, so that the reply to any command would be QUEUED. */
  isQueueing = false;
  /** Whether keys may be watched. A Cluster's EXEC may reach another node than its WATCH, so there it stays set. */
  watches = false;
  /** Whether WATCH has been sent, and nothing that ends it. */
  isWatching = false;
  /**
   * Whether QUIT has been written and the connection is still open. A write to a socket that the server has closed
   * can lose the reply, and `quit()` then rejects. It stays false on a Cluster, whose `quit()` ignores that failure.
   */
  isQuitting = false;
  /** The unanswered commands that may keep the server from running those behind them. */
  readonly blocking = new Set<Command>();

  /** The latest SELECT, until it is answered. */
  private select: Command | undefined;
  /** The last status that the application has been told of. ioredis tells it a tick after the change. */
  private announced: string;

  constructor(readonly client: RawClient) {
    this.announced = client.status;
    for (const status of ['connecting', 'connect', 'ready'])
      client.prependListener(status, () => (this.announced = status));
    client.on('close', () => {
      this.inTransaction = this.isQueueing = this.isQuitting = false;
    });
  }

  /** The database that a command reaches if it is sent now. */
  get sentDb(): number {
    const { isCluster, condition, options } = this.client;
    // A Cluster passes only its `redisOptions` on to its nodes, and ignores a `db` beside them.
    return (isCluster ? options.redisOptions?.db : (condition?.select ?? options.db)) ?? 0;
  }

  /** The database that a command reaches if it is called now. */
  get db(): number {
    return this.select ? Number(this.select.args[0]) : this.sentDb;
  }

  /** Notes what a command of the application does to the connection. Commands come here in call order. */
  called(command: Command): void {
    const { name, mayBlock } = traitsOf(command);
    if (this.inTransaction && !ENDS_TRANSACTION.has(name) && name !== 'select') return;
    if (mayBlock) {
      const forget = () => this.blocking.delete(command);
      this.blocking.add(command);
      command.promise.then(forget, forget);
    } else if (name === 'select' && /^\d+$/.test(String(command.args[0]))) {
      const forget = () => this.select === command && (this.select = undefined);
      this.select = command;
      command.promise.then(forget, forget);
    } else if (name === 'multi') {
      this.inTransaction = true;
    } else if (name === 'watch') {
      this.watches = true;
    } else if (name === 'unwatch' || ENDS_TRANSACTION.has(name)) {
      this.inTransaction = false;
      this.watches &&= this.client.isCluster;
    }
  }

  /** Replaces the client's `sendCommand`. A command with a `stream` is a part of a pipeline that is being written. */
  send(native: RawClient['sendCommand'], command: RawCommand, stream?: object, node?: object): unknown {
    // Most commands of most applications are none of the plugin's business, and this keeps them cheap.
    const traits = command.hasEntered || stream ? undefined : traitsOf(command);
    if (!traits?.isUsual || !this.letsPass?.(command, traits)) return this.enter(native, command, stream, node);
    command.hasEntered = true;
    return native.call(this.client, command, stream, node);
  }

  private enter(native: RawClient['sendCommand'], command: RawCommand, stream?: object, node?: object): unknown {
    const isNew = !command.hasEntered && !this.isOfIoredis(command);
    command.hasEntered = true;
    if (isNew) {
      const isTaken = !stream && this.interceptor?.(command, () => this.write(native, command));
      this.called(command);
      if (isTaken) return this.hold(command);
    }
    return this.write(native, command, stream, node);
  }

  /** With no connection, `blockingTimeout` also ends a command that ioredis has not been given yet. */
  private hold(command: RawCommand): unknown {
    const { status, options } = this.client;
    const waitsForData = status !== 'ready' && this.blocking.has(command) && !/^wait/i.test(command.name);
    if (waitsForData && options.blockingTimeout) command.setBlockingTimeout?.(options.blockingTimeout);
    return command.promise;
  }

  private write(native: RawClient['sendCommand'], command: RawCommand, stream?: object, node?: object): unknown {
    const { client } = this;
    const { name } = traitsOf(command);
    // Redis refuses an EXEC or a DISCARD that no MULTI has come before, and goes on watching.
    const unwatches = this.isQueueing ? ENDS_TRANSACTION.has(name) : name === 'unwatch' || name === 'reset';
    this.isWatching = name === 'watch' || (this.isWatching && !unwatches);
    if (name === 'quit') this.isQuitting = client.status === 'ready' && !client.isCluster;
    else this.isQueueing = name === 'multi' || (this.isQueueing && !ENDS_TRANSACTION.has(name));
    if (command.needsMaster) return onMasters(client, () => native.call(client, command, stream, node));
    return native.call(client, command, stream, node);
  }

  /** Whether ioredis sends it to connect, or to follow a redirect. A call at the gate may be waiting for that. */
  private isOfIoredis(command: Command): boolean {
    const { name, args } = command;
    if (name === 'asking') return true;
    const { status, condition, isCluster } = this.client;
    if (status === 'ready') return this.announced !== status && RESUMPTION.has(name);
    if (status !== 'connect') return false;
    // A handshake starts in the tick in which the socket connects, whatever commands a version of ioredis has in it.
    const { isKnown, concernsAll } = traitsOf(command);
    const isOnData = concernsAll || (isKnown && keysOf(command).length > 0);
    if (this.announced !== status && !isCluster && !isOnData) return true;
    const prepares = name === 'himport' && args[0] === 'PREPARE';
    const selectsAgain = name === 'select' && condition?.select !== 0 && Number(args[0]) === condition?.select;
    return HANDSHAKE.has(name) || prepares || selectsAgain;
  }
}

const STATE = Symbol('state');

export function stateOf(client: object): ClientState {
  const state = attached(client, STATE) as ClientState | undefined;
  return state ?? attach(realClient(client), STATE, new ClientState(realClient(client)));
}

/** Wraps `sendCommand`. A client's commands go through its ClientState from its first pack call, MULTI or WATCH on. */
export function watchCommands(native: RawClient['sendCommand']): RawClient['sendCommand'] {
  return function (this: RawClient, command, stream, node) {
    const opens = command.name.length === 5 && /^(?:multi|watch)$/i.test(command.name);
    const state = opens ? stateOf(this) : (attached(this, STATE) as ClientState | undefined);
    if (state) return state.send(native, command, stream, node);
    command.hasEntered = true;
    return native.call(this, command, stream, node);
  };
}
