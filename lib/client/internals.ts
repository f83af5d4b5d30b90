/** The only file that reaches into ioredis. What it uses is alike in ioredis 5 and 6, and in iovalkey. */
import type { Writable } from 'node:stream';
import { PackError } from '../errors';
import type { Data } from '../format/data';
import type { Link, Payload, Reply, ScriptName, Server, Ticket, Witness } from '../server/link';
import { isLostScript } from '../server/failures';
import { SCRIPTS } from '../server/scripts.generated';
import { Coalescer } from './coalescer';

export interface RawCommand {
  name: string;
  args: Data[];
  keys: readonly Data[] | undefined;
  bufferMode: boolean;
  promise: Promise<Reply>;
  resolve(reply: Reply): void;
  reject(error: Error): void;
  initPromise(): void;
  getSlot(): number;
  toWritable(socket: object): Data;
}

type CommandClass = new (name: string, args: Data[]) => RawCommand;

interface RawScript {
  sha: string;
  Command: CommandClass;
  execute(container: RawPipeline, args: [key: Data, place: Placement]): unknown;
}

interface Placement {
  into(pipeline: RawPipeline): void;
}

export type Outcome = [error: Error | null, value?: unknown];

export interface RawPipeline {
  redis: RawClient;
  _queue: RawCommand[];
  _transactions: number;
  sendCommand(command: RawCommand): unknown;
  addBatch(commands: unknown[]): RawPipeline;
  exec: (this: RawPipeline, ...args: unknown[]) => Promise<Outcome[] | null>;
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
  _runningAutoPipelines: Set<string>;
  commandQueue?: { length: number; toArray(): { command: RawCommand }[] };
  stream?: Writable;
  defineCommand(name: string, definition: { lua: string }): void;
  sendCommand(command: RawCommand): unknown;
  nodes(role: 'master'): RawClient[];
  pipeline(): RawPipeline;
  multi(): RawPipeline;
  on(event: string, listener: () => void): unknown;
}

/** Pipelines send their script in full. Under another SHA-1, that cannot reload it between two single calls. */
const SOURCES = { ...SCRIPTS, steps: `${SCRIPTS.entries}\n` };
type SourceName = keyof typeof SOURCES;

const hiddenName = (script: SourceName) => `_packhash_${script}`;
const ENTRIES = hiddenName('entries');

type Hidden = Record<string, (...args: unknown[]) => Promise<Reply>>;

const ignore = () => undefined;

/** On ioredis 5, an auto-pipeline that is already open does not learn of a command defined later. */
export function forwardHiddenCommand(pipelinePrototype: object): void {
  (pipelinePrototype as Hidden)[ENTRIES] = function (this: unknown, ...args) {
    return ((this as RawPipeline).redis as unknown as Hidden)[ENTRIES]?.apply(this, args) as Promise<Reply>;
  };
}

/** Clients between `multi({ pipeline: false })` and its end, whose every reply is QUEUED. */
export const inInlineTransaction = new WeakSet<object>();

/** Clients that have used WATCH, for which a transaction that is sent late would be watching the wrong keys. */
export const usesWatch = new WeakSet<object>();

export function inlineTransactionError(): PackError {
  return new PackError(
    'UNSUPPORTED_CALL',
    'Pack commands do not work under multi({ pipeline: false }). Chain them instead: redis.multi().packSet(…).exec()',
  );
}

/** Under `showFriendlyErrorStack`, a failure gets the stack of the call that is being made now. */
export function withCallerStack<T>(client: object, promise: Promise<T>): Promise<T> {
  if (!(client as RawClient).options.showFriendlyErrorStack) return promise;
  const call = new Error();
  Error.captureStackTrace(call, withCallerStack);
  return promise.catch((error: unknown) => {
    if (error instanceof Error) error.stack = call.stack?.replace(/.*/, () => String(error));
    throw error;
  });
}

/** Under `scaleReads` a pipeline goes where its first command would, and a replica runs a script without a redirect. */
function keepOnMasters(pipeline: RawPipeline): void {
  const { exec, redis } = pipeline;
  const { scaleReads } = redis.options;
  if (!redis.isCluster || scaleReads === 'master') return;
  pipeline.exec = (...args) => {
    redis.options.scaleReads = 'master';
    try {
      return exec.apply(pipeline, args);
    } finally {
      redis.options.scaleReads = scaleReads;
    }
  };
}

/** Our commands at the end of an auto-pipeline, with none of the application's among them. */
const trailingRuns = new WeakMap<RawPipeline, { end: number }>();

export class IoredisLink implements Link {
  readonly isCluster: boolean;
  readonly prefix: string;
  readonly stringNumbers: boolean;
  private readonly scripts: Partial<Record<SourceName, RawScript>> = {};
  private readonly coalescer = new Coalescer();
  private readonly Native: CommandClass;

  constructor(private readonly client: RawClient) {
    const { options } = client;
    this.isCluster = client.isCluster;
    this.prefix = options.keyPrefix?.toString() ?? '';
    this.stringNumbers = (client.isCluster ? options.redisOptions : options)?.stringNumbers === true;
    const entries = this.script('entries');
    // A subclass, to tell our commands from the application's.
    this.Native = class extends (Object.getPrototypeOf(entries.Command) as CommandClass) {};
    if (!client.isCluster) client.on('close', () => this.closed());
    // ioredis finds the auto-pipeline, and then asks the script to join it. Its own way
    // would fix the arguments at once, and resend out of order after NOSCRIPT.
    entries.execute = (pipeline, [, place]) => {
      place.into(pipeline);
    };
  }

  get autoPipelines(): boolean {
    return this.client.options.enableAutoPipelining === true;
  }

  get isReady(): boolean {
    return this.client.status === 'ready';
  }

  get isQuiet(): boolean {
    return !this.isCluster && this.client._autoPipelines.size === 0 && this.client._runningAutoPipelines.size === 0;
  }

  get db(): number {
    return this.client.condition?.select ?? this.client.options.db ?? 0;
  }

  run(script: ScriptName, db: number, payload: Payload, witness?: Witness): Promise<Reply> {
    const command = this.command(script, witness);
    this.fill(command, payload);
    const { stream, commandQueue } = this.client;
    if (stream && commandQueue?.length && !this.autoPipelines) this.coalescer.beforeWrite(stream, payload.keys.length);
    return this.send(this.client, db, command);
  }

  enqueue(key: Data, seal: () => Payload, witness?: Witness): Ticket {
    let isOpen = () => false;
    const into = (pipeline: RawPipeline) => {
      const command = this.command('entries', witness);
      command.keys = [key];
      command.toWritable = (socket) => {
        Reflect.deleteProperty(command, 'toWritable');
        this.fill(command, seal());
        return command.toWritable(socket);
      };
      const known = trailingRuns.get(pipeline);
      if (!known) keepOnMasters(pipeline);
      const run = known?.end === pipeline._queue.length ? known : { end: 0 };
      trailingRuns.set(pipeline, run);
      pipeline.sendCommand(command);
      run.end = pipeline._queue.length;
      isOpen = () => run.end === pipeline._queue.length && this.isCollecting(pipeline);
    };
    const reply = new Promise<Reply>((resolve) => {
      try {
        resolve((this.client as unknown as Hidden)[ENTRIES]?.(key.slice(this.prefix.length), { into }) ?? null);
      } catch (error) {
        if (!this.isCluster || this.masterOf(key) !== undefined) throw error;
        // A command on its own finds the node by a redirect.
        resolve(this.run('entries', this.db, seal()));
      }
    });
    return { reply, isOpen: () => isOpen() };
  }

  masters(db: number): Server[] {
    return (this.isCluster ? this.client.nodes('master') : [this.client]).map(
      (node) =>
        (name, ...args) =>
          this.send(node, db, new this.Native(name, args)),
    );
  }

  onePerMaster(nameAt: (index: number) => string): string[] {
    if (!this.isCluster) return [nameAt(0)];
    const wanted = this.client.nodes('master').length;
    const found = new Map<string | undefined, string>();
    for (let index = 0; found.size - Number(found.has(undefined)) < wanted && index < 64 * wanted; index++) {
      const name = nameAt(index);
      found.set(this.masterOf(name), name);
    }
    return [...found.values()];
  }

  watch(listeners: { lost: () => void; found: () => void }): void {
    if (!this.isCluster) this.client.on('close', listeners.lost);
    this.client.on(this.isCluster ? '+node' : 'ready', listeners.found);
  }

  /** A command with no arguments yet. ioredis sends it as EVAL once per connection, and then as EVALSHA. */
  command(script: SourceName, witness?: Witness): RawCommand {
    const { Command, sha } = this.script(script);
    const command = new Command('evalsha', [sha]);
    if (witness) {
      const resolve = command.resolve.bind(command);
      const reject = command.reject.bind(command);
      command.resolve = (reply) => {
        resolve(reply);
        witness.ran(reply);
      };
      command.reject = (error) => {
        reject(error);
        if (isLostScript(error)) witness.lost(error);
      };
    }
    return command;
  }

  fill(command: RawCommand, { keys, args }: Payload): void {
    const all = command.args.concat(String(keys.length), keys, args);
    command.args = all;
    command.keys = keys;
    command.bufferMode = all.some((arg) => typeof arg !== 'string');
  }

  /** Makes a command carry its script in full, as if each time it went out on a new connection. */
  alwaysEval(command: RawCommand): void {
    const toWritable = command.toWritable.bind(command);
    command.toWritable = () => toWritable({});
  }

  /** Calls `send` with the database selected that the call was made in. */
  inDatabase<T>(db: number, send: () => T): T {
    const selected = this.db;
    if (db === selected) return send();
    this.select(db);
    try {
      return send();
    } finally {
      this.select(selected);
    }
  }

  /**
   * Undefined for a slot that is missing from the client's map. Under `stringNumbers`, ioredis 5 compares
   * slot bounds as text and so skips whole ranges. Its auto-pipelining throws for such a slot.
   */
  private masterOf(key: Data): string | undefined {
    return this.client.slots[new this.Native('get', [key]).getSlot()]?.[0];
  }

  private closed(): void {
    const { options, commandQueue } = this.client;
    inInlineTransaction.delete(this.client);
    // ioredis 5 then drops unanswered commands without settling them, and other calls may be waiting for ours.
    if (options.autoResendUnfulfilledCommands !== false) return;
    const classes = [this.Native, ...Object.values(this.scripts).map(({ Command }) => Command)];
    for (const { command } of commandQueue?.toArray() ?? []) {
      if (classes.some((own) => command instanceof own))
        command.reject(new Error('Command aborted due to connection close'));
    }
  }

  private select(db: number): void {
    const command = new this.Native('select', [String(db)]);
    command.promise.catch(ignore);
    this.client.sendCommand(command);
  }

  private send(node: RawClient, db: number, command: RawCommand): Promise<Reply> {
    if (inInlineTransaction.has(this.client)) return Promise.reject(inlineTransactionError());
    this.inDatabase(db, () => node.sendCommand(command));
    return command.promise;
  }

  private isCollecting(pipeline: RawPipeline): boolean {
    for (const open of this.client._autoPipelines.values()) if (open === pipeline) return true;
    return false;
  }

  private script(name: SourceName): RawScript {
    const known = this.scripts[name];
    if (known) return known;
    this.client.defineCommand(hiddenName(name), { lua: SOURCES[name] });
    this.scripts[name] = this.client.scriptsSet[hiddenName(name)];
    return this.script(name);
  }
}

/** Where a queued command stands in its pipeline. */
export interface Seat {
  readonly db: number;
  /** The index of its outcome in what `exec` gives. */
  readonly outcome: number;
  /** In a transaction within a pipeline, that outcome is QUEUED, and the reply is this item of the outcome of EXEC. */
  readonly nested?: { readonly exec: number; readonly item: number };
}

/** A `pipeline()` or a `multi()`, as far as the plugin needs to see and steer it. */
export class PipelineHandle {
  /** `multi()` gives its pipeline an `exec` of its own, which returns the transaction's replies alone. */
  readonly isTransaction: boolean;
  private readonly nativeExec: RawPipeline['exec'];
  private queued: RawCommand[] = [];

  /** Calls `onExec` in place of the pipeline's `exec`, once. */
  constructor(
    private readonly pipeline: RawPipeline,
    onExec: (callback: unknown) => Promise<Outcome[] | null>,
  ) {
    const exec = (this.nativeExec = pipeline.exec);
    const ownTransactions = Object.hasOwn(pipeline, 'exec') ? 1 : 0;
    this.isTransaction = ownTransactions === 1;
    let result: Promise<Outcome[] | null> | undefined;
    pipeline.exec = (...args) => {
      // After `pipeline.multi()`, an exec only ends that transaction.
      if (pipeline._transactions > ownTransactions) return exec.apply(pipeline, args);
      return (result ??= onExec(args[0]));
    };
  }

  get inTransaction(): boolean {
    return this.pipeline._transactions > 0;
  }

  get usesWatch(): boolean {
    return usesWatch.has(this.pipeline.redis);
  }

  /** Whether it changes the state of the connection for the native commands that follow it. */
  get mustKeepItsPlace(): boolean {
    const { redis, _queue } = this.pipeline;
    return !redis.isCluster && (this.usesWatch || _queue.some(({ name }) => name === 'select' || name === 'watch'));
  }

  add(command: RawCommand): void {
    this.pipeline.sendCommand(command);
  }

  seats(startDb: number): Map<RawCommand, Seat> {
    const queue = this.pipeline._queue;
    const seats = new Map<RawCommand, Seat>();
    let db = startDb;
    let open: { multi: number; exec: number } | undefined;
    queue.forEach((command, at) => {
      if (command.name === 'select') db = Number(command.args[0]);
      else if (command.name === 'exec') open = undefined;
      else if (this.isTransaction) seats.set(command, { db, outcome: at - 1 });
      else if (command.name === 'multi') open = { multi: at, exec: indexOfExec(queue, at) };
      else seats.set(command, { db, outcome: at, nested: open && { exec: open.exec, item: at - open.multi - 1 } });
    });
    return seats;
  }

  send(): Promise<Outcome[] | null> {
    this.queued = this.pipeline._queue.slice();
    // A Cluster's own retries call it again.
    this.pipeline.exec = this.nativeExec;
    keepOnMasters(this.pipeline);
    return this.pipeline.exec();
  }

  /** Sends the commands of a discarded transaction once more, the way ioredis's own retries do. */
  resendTransaction(): Promise<Outcome[] | null> {
    const again = this.pipeline.redis.multi();
    for (const command of this.queued.filter(({ name }) => name !== 'multi' && name !== 'exec')) {
      command.initPromise();
      again.sendCommand(command);
    }
    return again.exec();
  }
}

function indexOfExec(queue: readonly RawCommand[], from: number): number {
  let at = from;
  while (at < queue.length && queue[at]?.name !== 'exec') at++;
  return at;
}
