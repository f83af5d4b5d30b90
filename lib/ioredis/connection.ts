import { closedError, ignore, ignoreLastingRefusal, ignoreRefusal, isRefusal, PackError } from '../errors';
import { type Data, sha1 } from '../format/data';
import { slotOf } from '../format/slots';
import { keysOf } from './command-table';
import { HangUps } from './hang-ups';
import type { Client, Command, CommandClass, CommandQueue, RawClient, RawCommand, Reply } from './internals';
import { stopAutoPipelining } from './pipelines';
import { SCRIPTS } from './scripts.generated';
import { inlineTransactionError, type ClientState, stateOf } from './client-state';
import { type OwnClasses, ownClassesFor, type Payload, type Script, whenWritten } from './wire';

export type { Payload, Reply };

export type ScriptName = keyof typeof SCRIPTS;

/** One server, for the commands that no key routes. */
export type Server = (command: string, ...args: Data[]) => Promise<Reply>;

const scripts = new Map<string, Script>(
  Object.entries(SCRIPTS).map(([name, source]) => [
    name,
    { source, sha: sha1(source), sentOn: name === 'entries' ? new WeakMap() : undefined },
  ]),
);
const scriptOf = (name: ScriptName) => scripts.get(name) as Script;

/** The name under which the entries script is defined on a client. */
const ENTRIES = '_packhash_entries';

/** An ioredis client as the other folders see it. What is sent through it does not wait at the gate. */
export class Connection {
  readonly isCluster: boolean;
  readonly autoPipelines: boolean;
  readonly prefix: string;
  readonly stringNumbers: boolean;
  /** Whether the application sees the doubles and maps of RESP3, and not the shapes of RESP2. */
  readonly mapsResp3: boolean;
  /** Whether it serves a client of the proxy. Replies then keep their types, and routed commands check the user's rights. */
  readonly isProxied: boolean;
  readonly commandTimeout: number | undefined;
  readonly state: ClientState;
  /** Whether the server has EVALSHA_RO. */
  hasReadOnlyScripts = false;
  /** How far the server's clock is ahead of this one, in milliseconds. Set only if scripts cannot read it. */
  clockOffset: number | undefined;
  /** Called before each of the plugin's own commands is sent. */
  beforeSending: () => void = ignore;

  private readonly raw: RawClient;
  private readonly Script: OwnClasses['Script'];
  private readonly Multi: OwnClasses['Multi'];
  private readonly Native: CommandClass;
  private readonly hangUps: HangUps;

  constructor(readonly client: Client) {
    const raw = (this.raw = client as RawClient);
    const { options } = raw;
    const ofServer = raw.isCluster ? options.redisOptions : options;
    this.isCluster = raw.isCluster;
    this.autoPipelines = options.enableAutoPipelining === true;
    this.prefix = options.keyPrefix?.toString() ?? '';
    this.stringNumbers = ofServer?.stringNumbers === true;
    this.mapsResp3 = ofServer?.replyMapping === 'resp3' && ofServer.protocol !== 2;
    this.isProxied = raw.isProxied === true;
    this.commandTimeout = ofServer?.commandTimeout;
    this.state = stateOf(raw);
    this.hangUps = new HangUps(raw, () => this.serverAt(raw, this.db)('ping'));

    raw.defineCommand(ENTRIES, { lua: SCRIPTS.entries });
    const Base = Object.getPrototypeOf(raw.scriptsSet[ENTRIES]?.Command) as CommandClass;
    ({ Script: this.Script, Multi: this.Multi, Native: this.Native } = ownClassesFor(Base));
    if (options.autoResendUnfulfilledCommands === false) raw.on('close', () => this.abort(raw.commandQueue));
    raw.on('end', () => this.abort(raw.prevCommandQueue));
  }

  get isReady(): boolean {
    return this.raw.status === 'ready' && !this.state.isQueueing;
  }

  get speaksResp3(): boolean {
    return this.nodes().some(({ options }) => options.protocol === 3);
  }

  /** Whether the application can tell a reply in RESP3 from the same reply in RESP2. */
  get showsResp3(): boolean {
    return this.mapsResp3 || (this.isProxied && this.speaksResp3);
  }

  /** The database that a command reaches if the application calls it now. */
  get db(): number {
    return this.state.db;
  }

  /** The error that ioredis gives a command at once, if it has no connection and may not keep the command. */
  get offlineError(): Error | undefined {
    if (this.raw.options.enableOfflineQueue !== false || /^(?:ready|wait)$/.test(this.raw.status)) return undefined;
    const state = this.isCluster ? "Cluster isn't ready" : "Stream isn't writeable";
    return new Error(`${state} and enableOfflineQueue options is false`);
  }

  /** Gives a promise if ioredis still has earlier commands to send. See `stopAutoPipelining`. */
  takeOverAutoPipelining(): Promise<void> | undefined {
    return this.autoPipelines ? stopAutoPipelining(this.raw) : undefined;
  }

  shaOf(script: ScriptName): string {
    return scriptOf(script).sha;
  }

  /** Sends a script. `inFull` sends its source, for a server that lacks it. */
  run(script: ScriptName, db: number, payload: Payload, inFull = false): Promise<Reply> {
    const command = new this.Script(this, scriptOf(script), payload, inFull);
    const answered = this.dispatch(this.raw, db, command);
    // A tracer has wrapped `resolve` and `reject` by now, and this comes before it.
    const resolve = command.resolve.bind(command);
    command.resolve = (reply) => {
      const failure = payload.inspect?.(reply);
      if (failure) command.reject(failure);
      else resolve(reply);
    };
    return answered;
  }

  /**
   * Tells `reconnectOnError` of an error that the application is about to get for a command on `key`, and reconnects if
   * the handler asks for that, as ioredis does. Gives whether it also asks for the command to be sent again.
   */
  reconnectOn(error: Error, key: Data): boolean {
    const node = this.nodeOf(key);
    const verdict = isRefusal(error) && node?.options.reconnectOnError?.(error);
    if ((verdict === true || verdict === 1 || verdict === 2) && node?.status !== 'reconnecting') node?.disconnect(true);
    return verdict === 2;
  }

  /**
   * Sends reads from MULTI to EXEC to the master of `key`, in one write, and follows no redirect. Resolves to their
   * replies, or to undefined if the server has not run them. Gives undefined at once if it cannot send them now.
   */
  transact(
    db: number,
    key: Data,
    commands: Data[][],
    name: string,
    shownKey: Data,
  ): Promise<Reply[] | undefined> | undefined {
    this.beforeSending();
    const node = this.nodeOf(key);
    // A server that lacks EVAL_RO, or TIME in scripts, may be a proxy that hangs up on MULTI.
    const isAble = this.hasReadOnlyScripts && this.clockOffset === undefined;
    // EXEC would end the application's WATCH.
    if (!isAble || node?.status !== 'ready' || stateOf(node).isWatching || stateOf(node).isQueueing) return undefined;
    return this.dispatch(node, db, new this.Multi(node, commands, name, shownKey)).then(
      (reply) => (Array.isArray(reply) ? reply : undefined),
      // A Cluster finds another node when one has gone.
      (error: unknown) => (this.isCluster && node.status !== 'ready' ? undefined : ignoreRefusal(error)),
    );
  }

  /** A script as a command that can stand between MULTI and EXEC. */
  queued(script: ScriptName, payload: Payload, inFull: boolean): Command {
    return Object.assign(new this.Script(this, scriptOf(script), payload, inFull), { inTransaction: true });
  }

  /** Lets the commands that `send` sends share their system calls. */
  together(send: () => void): void {
    const sockets = this.nodes('all').map(({ stream }) => stream);
    for (const socket of sockets) socket?.cork();
    try {
      send();
    } finally {
      for (const socket of sockets) socket?.uncork();
    }
  }

  /** Sends a command to the server that has `key`. */
  send(db: number, key: Data, name: string, ...args: Data[]): Promise<Reply> {
    const command = new this.Native(name, args);
    command.keys = [key];
    return this.dispatch(this.raw, db, command);
  }

  /** Like `send`, for a command that the server may refuse in any way, even by hanging up. Gives undefined then. */
  ask(db: number, key: Data, name: string, ...args: Data[]): Promise<Reply | undefined> {
    return this.tryOn(this.raw, db, name, args, key).catch(ignoreLastingRefusal);
  }

  masters(db: number): Server[] {
    return this.nodes().map((node) => async (name, ...args) => {
      const reply = await this.tryOn(node, db, name, args);
      if (reply !== undefined) return reply;
      throw new PackError('UNSUPPORTED_SERVER', `This call needs ${name.toUpperCase()}, and the server hangs up on it`);
    });
  }

  /** Like `masters`, with commands that behave as under `ask`, and give null for a refusal. */
  askMasters(db: number): Server[] {
    return this.nodes().map(
      (node) =>
        async (name, ...args) =>
          (await this.tryOn(node, db, name, args).catch(ignoreLastingRefusal)) ?? null,
    );
  }

  serverAt(node: Client, db: number): Server {
    return (name, ...args) => this.dispatch(node as RawClient, db, new this.Native(name, args));
  }

  /** For each master, one of `nameAt(0)`, `nameAt(1)`, … that it holds, as far as there is one. */
  onePerMaster(nameAt: (index: number) => string): string[] {
    if (!this.isCluster) return [nameAt(0)];
    const wanted = this.nodes().length;
    const found = new Map<string | undefined, string>();
    for (let index = 0; found.size - Number(found.has(undefined)) < wanted && index < 64 * wanted; index++) {
      found.set(this.masterOf(nameAt(index)), nameAt(index));
    }
    return [...found.values()];
  }

  /** The application's unanswered commands that would keep the server from running a command on this key. */
  blockersOf(key: Data): Command[] {
    const isThere = (command: Command) => this.masterOf(keysOf(command)[0] ?? key) === this.masterOf(key);
    return [...this.state.blocking].filter(isThere);
  }

  /** `lost`: the next command may reach another server. `found`: a server has come, or come back. */
  watch(listeners: { lost: () => void; found: () => void }): void {
    this.raw.on('close', listeners.lost);
    this.raw.on(this.isCluster ? '+node' : 'ready', listeners.found);
  }

  /** Calls `listener` for each client that a Cluster has for one of its nodes, now or later. */
  forEachNode(listener: (node: Client) => void): void {
    if (!this.isCluster) return;
    this.nodes('all').forEach((node) => listener(node));
    this.raw.on('+node', listener);
  }

  /** Calls `listener` whenever ioredis gives up on the commands that wait for a connection. */
  onGivingUp(listener: (error: Error) => void): void {
    const { flushQueue } = this.raw;
    this.raw.flushQueue = function (error, which) {
      flushQueue.call(this, error, which);
      if (which?.offlineQueue !== false) listener(error);
    };
  }

  /** The client for each server. */
  nodes(role = 'master'): RawClient[] {
    return this.isCluster ? this.raw.nodes(role) : [this.raw];
  }

  /** The address of the master that has this key, as far as the client knows. */
  masterOf(key: Data): string | undefined {
    return this.isCluster ? this.raw.slots[slotOf(key)]?.[0] : '';
  }

  private nodeOf(key: Data): RawClient | undefined {
    return this.isCluster ? this.raw.connectionPool.getInstanceByKey(this.masterOf(key) ?? '') : this.raw;
  }

  /** Sends a command that a proxy may hang up on. Gives undefined if it does. */
  private async tryOn(node: RawClient, db: number, name: string, args: Data[], key?: Data): Promise<Reply | undefined> {
    const command = new this.Native(name, args);
    if (key !== undefined) command.keys = [key];
    const send = () => this.dispatch(node, db, command);
    return this.isCluster ? send() : this.hangUps.guard(command, send);
  }

  /** ioredis drops some unanswered commands without settling them. This rejects those that others may be waiting for. */
  private abort(queue: CommandQueue | null | undefined): void {
    queue?.toArray().forEach(({ command }) => {
      if (command.isOwn || command.inTransaction || command.name === 'exec' || this.state.blocking.has(command)) {
        command.reject(new Error('Command aborted due to connection close'));
        // If the application connects again, ioredis sends them again.
        whenWritten(command, () => ['ping']);
      }
    });
  }

  private select(db: number): void {
    const command = new this.Native('select', [String(db)]);
    command.promise.catch(ignore);
    this.raw.sendCommand(command);
  }

  /** Sends a command in the database that its call was made in, which the application may have left since. */
  private dispatch(node: RawClient, db: number, command: RawCommand): Promise<Reply> {
    this.beforeSending();
    const { isQueueing, isQuitting, sentDb } = this.state;
    if (isQueueing) return Promise.reject(inlineTransactionError());
    if (isQuitting) return Promise.reject(closedError());
    if (db !== sentDb) this.select(db);
    node.sendCommand(command);
    if (db !== sentDb) this.select(sentDb);
    return command.promise;
  }
}
