/**
 * The parts of ioredis that the plugin uses. They are alike in ioredis 5 and 6, and in iovalkey. Only this folder
 * touches those that are not public, and spec/integration/internals.spec.ts names any that a new version moves.
 */
import type { Writable } from 'node:stream';
import type { Data } from '../format/data';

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
  pipelineIndex: number | undefined;
  replyEncoding: string | null | undefined;
  callback: unknown;
  initPromise(): void;
  getKeys(): Data[];
  toWritable(socket: Writable): Data;
  transformReply(reply: unknown): unknown;
  /** Only in ioredis 6. */
  setReplyContext?(context: unknown): void;

  // The plugin's own marks.
  /** Set once the command has had its turn at the gate, or needs none. ioredis may then send it as often as it likes. */
  hasEntered?: boolean;
  /** Keeps `scaleReads` from taking the command to a replica. */
  needsMaster?: boolean;
}

export type CommandClass = new (name: string, args: Data[]) => RawCommand;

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
  disconnect(): void;
}

export interface RawClient extends Client {
  options: Client['options'] & {
    db?: number;
    keyPrefix?: Data;
    stringNumbers?: boolean;
    commandTimeout?: number;
    enableAutoPipelining?: boolean;
    enableOfflineQueue?: boolean;
    autoResendUnfulfilledCommands?: boolean;
    scaleReads?: unknown;
    redisOptions?: { stringNumbers?: boolean; commandTimeout?: number };
  };
  condition?: { select: number } | null;
  stream?: Writable;
  scriptsSet: Record<string, { Command: CommandClass }>;
  _autoPipelines: Map<string, RawPipeline>;
  commandQueue?: { toArray(): { command: RawCommand }[] };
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

/** Whether the application called the form of the command that gives strings, and not its `Buffer` twin. */
export function wantsText(command: Command): boolean {
  return (command as RawCommand).replyEncoding === 'utf8';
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
