/**
 * The parts of ioredis that the plugin uses. They are alike in ioredis 5 and 6, and in iovalkey. Only this folder
 * touches those that are not public, and spec/integration/internals.spec.ts names any that a new version moves.
 */
import type { Writable } from 'node:stream';
import { ReplyError } from 'ioredis';
import { isRefusal } from '../errors';
import { copyOf, type Data } from '../format/data';

/** A reply as it comes from the server. Integers arrive as strings under ioredis's `stringNumbers`. */
export type Reply = Buffer | number | string | null | Error | Reply[];

/** What the other folders may use of ioredis's `Command`. Its `args` already carry the `keyPrefix`. */
export interface Command {
  readonly name: string;
  readonly args: Data[];
  readonly promise: Promise<Reply>;
  resolve(reply: Reply): void;
  reject(error: Error): void;
}

export interface RawCommand extends Command {
  /** Filled by `getKeys`, and trusted by it from then on. */
  keys: readonly Data[] | undefined;
  inTransaction: boolean;
  /** Filled by `getSlot`, and trusted by it from then on. */
  slot: number | null | undefined;
  pipelineIndex: number | undefined;
  replyEncoding: string | null | undefined;
  callback: unknown;
  /** Whether the application's transformer of arguments has had its turn. */
  transformed: boolean;
  initPromise(): void;
  stringifyArguments(): void;
  getKeys(): Data[];
  getSlot(): number | null;
  toWritable(socket: Writable): Data;
  transformReply(reply: unknown): unknown;
  /** Not in iovalkey. */
  setBlockingTimeout?(milliseconds: number): void;
  /** Only in ioredis 6. */
  setReplyContext?(context: unknown): void;

  // The plugin's own marks.
  /** Set once the command has had its turn at the gate, or needs none. ioredis may then send it as often as it likes. */
  hasEntered?: boolean;
  /** Keeps `scaleReads` from taking the command to a replica. */
  needsMaster?: boolean;
  /** Hides its errors from `reconnectOnError`, because the application may never see them. */
  isOwn?: boolean;
  /** Set if nothing looks at its reply. */
  isIgnored?: boolean;
  /** Set once a stand-in has written it. */
  wasWritten?: boolean;
  /** Set once the proxy has written it as it is, so that the server's reply will be its own. */
  isWritten?: boolean;
}

export type CommandClass = new (name: string, args: Data[]) => RawCommand;

export interface CommandQueue {
  toArray(): { command: RawCommand }[];
  push(item: { command: RawCommand; select: number | undefined }): unknown;
}

export type Outcome = [error: Error | null, value?: unknown];

export interface RawPipeline {
  redis: RawClient;
  isCluster: boolean;
  _queue: object[];
  _transactions: number;
  replyPending: number;
  nodeifiedPromise?: boolean;
  promise: Promise<Outcome[]>;
  fillResult(outcome: Outcome, position: number): void;
  sendCommand(command: RawCommand): unknown;
  addBatch(commands: unknown[]): RawPipeline;
  exec: (this: RawPipeline, callback?: unknown) => Promise<Outcome[]>;
}

/** What the other folders may use of a `Redis` or a `Cluster`. */
export interface Client {
  readonly isCluster: boolean;
  readonly status: string;
  readonly options: { host?: string; port?: number; showFriendlyErrorStack?: boolean };
  readonly slots: (string[] | undefined)[];
  refreshSlotsCache(callback: (error?: Error | null) => void): void;
  disconnect(reconnect?: boolean): void;
}

/** A Cluster has these in its `redisOptions`. */
interface ServerOptions {
  db?: number;
  reconnectOnError?: ((error: Error) => boolean | number) | null;
  stringNumbers?: boolean;
  commandTimeout?: number;
  protocol?: number;
  replyMapping?: string;
}

export interface RawClient extends Client {
  options: Client['options'] &
    ServerOptions & {
      keyPrefix?: Data;
      enableAutoPipelining?: boolean;
      enableOfflineQueue?: boolean;
      blockingTimeout?: number;
      autoResendUnfulfilledCommands?: boolean;
      scaleReads?: unknown;
      redisOptions?: ServerOptions;
    };
  /** The plugin's own mark on a client of socketless.ts. */
  isProxied?: boolean;
  condition?: { select: number } | null;
  stream?: Writable;
  /** Only on a Cluster. Its key is the address of a node. */
  connectionPool: { getInstanceByKey(key: string): RawClient | undefined };
  scriptsSet: Record<string, { Command: CommandClass }>;
  _autoPipelines: Map<string, RawPipeline>;
  /** The unanswered commands of this connection, and of the one that was lost. */
  commandQueue?: CommandQueue;
  prevCommandQueue?: CommandQueue | null;
  /** What a Cluster has put off until it knows its slots. */
  _readyDelayedCallbacks?: (() => void)[];
  flushQueue: (this: RawClient, error: Error, which?: { offlineQueue?: boolean }) => void;
  defineCommand(name: string, definition: { lua: string }): void;
  sendCommand(command: RawCommand, stream?: object, node?: object): unknown;
  nodes(role?: string): RawClient[];
  pipeline(): RawPipeline;
  on(event: string, listener: (node: RawClient) => void): unknown;
  prependListener(event: string, listener: () => void): unknown;
}

export type Method = (this: object, ...args: unknown[]) => unknown;
export type Methods = Record<string | symbol, Method>;

/** Whether the client is a mock. Routes and stores can still be set up on one, as modules do that while they load. */
export function isMock(client: object): boolean {
  const { scriptsSet, _autoPipelines } = client as Partial<RawClient>;
  return !(scriptsSet && _autoPipelines);
}

/**
 * Keeps a value with a client. Unlike an entry in a WeakMap, it is also found through a Proxy of the client, and through
 * an object that inherits from it.
 */
export function attach<T>(client: object, key: symbol, value: T): T {
  Object.defineProperty(client, key, { value, writable: true, configurable: true });
  return value;
}

export const attached = (client: object, key: symbol): unknown => (client as Record<symbol, unknown>)[key];

/** The client that an object inherits from, or else the object itself. */
export function realClient(client: object): RawClient {
  let at: object | null = client;
  while (at && !Object.hasOwn(at, 'scriptsSet')) at = Object.getPrototypeOf(at) as object | null;
  return (at ?? client) as RawClient;
}

/** Whether the application called the form of the command that gives strings, and not its `Buffer` twin. */
export function wantsText(command: Command): boolean {
  return (command as RawCommand).replyEncoding === 'utf8';
}

/** Settles a command with the outcome of what was sent in its place. An error names the command, as in ioredis. */
export function callerOf(command: Command): { resolve(reply: unknown): void; reject(error: unknown): void } {
  return new CommandCaller(command);
}

class CommandCaller {
  constructor(private readonly command: Command) {}

  resolve(reply: unknown): void {
    this.command.resolve(reply as Reply);
  }

  reject(error: unknown): void {
    this.command.reject(isRefusal(error) ? refusalOf(this.command, error as Error) : (error as Error));
  }
}

/** A copy of the server's error that names this command. */
export function refusalOf({ name, args }: Pick<Command, 'name' | 'args'>, { message }: Error): Error {
  return Object.assign(new (ReplyError as ErrorConstructor)(message), { command: { name, args } });
}

/** ioredis writes a command during the call, so the caller may reuse its Buffers. One that is written later needs copies. */
export function copyBuffers({ args }: Command): void {
  for (let i = 0; i < args.length; i++) args[i] = copyOf(args[i] as Data);
}

/** Keeps `scaleReads` from taking the command to a replica. */
export function keepOnMaster(command: Command): void {
  (command as RawCommand).needsMaster = true;
}

/** Calls `send` as if the client had no `scaleReads`, which would take reads to a replica that may lag. */
export function onMasters<T>({ isCluster, options }: RawClient, send: () => T): T {
  const { scaleReads } = options;
  if (!isCluster || scaleReads === 'master') return send();
  options.scaleReads = 'master';
  try {
    return send();
  } finally {
    options.scaleReads = scaleReads;
  }
}
