/**
 * The parts of ioredis that the plugin uses and that are not public. They are alike in ioredis 5 and 6, and in
 * iovalkey. spec/integration/internals.spec.ts names any of them that a new version moves.
 */
import type { Writable } from 'node:stream';
import type { Data } from '../format/data';
import type { Reply } from '../send/connection';

export interface RawCommand {
  name: string;
  args: Data[];
  /** Filled by `getKeys`, and trusted by it from then on. */
  keys: readonly Data[] | undefined;
  inTransaction: boolean;
  /** The plugin's own mark on a command that `scaleReads` must not take to a replica. */
  needsMaster?: boolean;
  replyEncoding: string | null | undefined;
  promise: Promise<Reply>;
  resolve(reply: Reply): void;
  reject(error: Error): void;
  initPromise(): void;
  getKeys(): Data[];
  toWritable(socket: Writable): Data;
}

export type CommandClass = new (name: string, args: Data[]) => RawCommand;

export interface RawScript {
  sha: string;
  Command: CommandClass;
  execute(container: RawPipeline, args: never): unknown;
}

export type Outcome = [error: Error | null, value?: unknown];
/** What `exec` gives. Null if a WATCH has discarded the transaction. */
export type Outcomes = Outcome[] | null;

export interface RawPipeline {
  redis: RawClient;
  _queue: object[];
  _transactions: number;
  sendCommand(command: RawCommand): unknown;
  addBatch(commands: unknown[]): RawPipeline;
  exec: (this: RawPipeline, ...args: unknown[]) => Promise<Outcomes>;
}

export interface RawClient {
  isCluster: boolean;
  status: string;
  options: {
    db?: number;
    host?: string;
    port?: number;
    keyPrefix?: Data;
    stringNumbers?: boolean;
    enableAutoPipelining?: boolean;
    autoResendUnfulfilledCommands?: boolean;
    showFriendlyErrorStack?: boolean;
    scaleReads?: unknown;
    redisOptions?: { stringNumbers?: boolean };
  };
  condition?: { select: number } | null;
  slots: (string[] | undefined)[];
  scriptsSet: Record<string, RawScript>;
  _autoPipelines: Map<string, RawPipeline>;
  commandQueue?: { toArray(): { command: RawCommand }[] };
  getBuiltinCommands(): string[];
  defineCommand(name: string, definition: { lua: string }): void;
  sendCommand(command: RawCommand, stream?: object, node?: object): unknown;
  refreshSlotsCache(callback: (error?: Error | null) => void): void;
  nodes(role?: string): RawClient[];
  pipeline(): RawPipeline;
  multi(): RawPipeline;
  disconnect(): void;
  on(event: string, listener: () => void): unknown;
  prependListener(event: string, listener: () => void): unknown;
}

/** The name under which the entries script is defined on a client. */
export const ENTRIES = '_packhash_entries';

export type Methods = Record<string | symbol, (this: object, ...args: unknown[]) => unknown>;

/** On ioredis 5, an auto-pipeline that is already open does not learn of a command defined later. */
export function forwardEntries(this: object, ...args: unknown[]): unknown {
  return ((this as RawPipeline).redis as unknown as Methods)[ENTRIES]?.apply(this, args);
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

/** Under `scaleReads`, a pipeline that starts with a read may go to a replica, which would run our scripts too. */
export function keepOnMasters(pipeline: RawPipeline): RawPipeline {
  const { exec, redis } = pipeline;
  if (redis.isCluster) pipeline.exec = (...args) => onMasters(redis, () => exec.apply(pipeline, args));
  return pipeline;
}

/** The functions that settle the promises of an auto-pipeline's commands. */
export function callbacksOf(pipeline: RawPipeline): ((...outcome: Outcome) => void)[] {
  const key = Object.getOwnPropertySymbols(pipeline).find(({ description }) => description === 'callbacks');
  return Reflect.get(pipeline, key as symbol) as ReturnType<typeof callbacksOf>;
}

/** Does now what ioredis would do at the end of the event loop's turn. */
export function sendAutoPipelines({ _autoPipelines }: RawClient): void {
  for (const [node, pipeline] of _autoPipelines) {
    _autoPipelines.delete(node);
    const callbacks = callbacksOf(pipeline);
    void pipeline.exec((error: Error | null, outcomes?: Outcome[]) => {
      callbacks.forEach((callback, i) => callback(...(outcomes?.[i] ?? [error])));
    });
  }
}
