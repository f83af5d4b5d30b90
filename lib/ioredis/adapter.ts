import type { Writable } from 'node:stream';
import { ignore, PackError } from '../errors';
import { type Data, sha1 } from '../format/data';
import { slotOf } from '../format/slots';
import type { Connection, Payload, Place, Reply, ScriptName, Server } from '../send/connection';
import { ignoreRefusal } from '../send/failures';
import { SCRIPTS } from './scripts.generated';
import { HangUps } from './hang-ups';
import {
  type CommandClass,
  ENTRIES,
  keepOnMasters,
  type Methods,
  type RawClient,
  type RawCommand,
  type RawPipeline,
  type RawScript,
  sendAutoPipelines,
} from './internals';
import { inlineTransactionError, type Traffic, trafficOf } from './traffic';
import { type Script, type ScriptCommand, type ScriptCommandClass, scriptCommandFor, type Wire } from './wire';

const toScript = (source: string): Script => ({ source, sha: sha1(source), loadedOn: new WeakSet() });

const scripts = new Map(Object.entries(SCRIPTS).map(([name, source]) => [name, toScript(source)]));
const scriptOf = (name: ScriptName) => scripts.get(name) as Script;

/**
 * Transactions send this copy of the script, which has another SHA-1. If they reloaded the usual script
 * after a SCRIPT FLUSH, a later single call could succeed ahead of an earlier one that got NOSCRIPT.
 */
const IN_TRANSACTION = toScript(`${SCRIPTS.entries}\n`);

/** For each auto-pipeline, where its latest unbroken run of the plugin's commands ends. */
const trailingRuns = new WeakMap<RawPipeline, { end: number }>();

/** An ioredis client as the layers below see it. */
export class Adapter implements Connection, Wire {
  readonly isCluster: boolean;
  readonly autoPipelines: boolean;
  readonly prefix: string;
  readonly stringNumbers: boolean;
  readonly traffic: Traffic;
  hasReadOnlyScripts = false;
  clockOffset: number | undefined;

  private readonly Script: ScriptCommandClass;
  private readonly Native: CommandClass;
  private corked: Set<Writable> | undefined;
  private readonly hangUps: HangUps;

  constructor(readonly client: RawClient) {
    const { options } = client;
    this.isCluster = client.isCluster;
    this.autoPipelines = options.enableAutoPipelining === true;
    this.prefix = options.keyPrefix?.toString() ?? '';
    this.stringNumbers = (client.isCluster ? options.redisOptions : options)?.stringNumbers === true;
    this.traffic = trafficOf(client);
    this.hangUps = new HangUps(client, () => this.serverAt(client, this.db)('ping'));

    client.defineCommand(ENTRIES, { lua: SCRIPTS.entries });
    const entries = client.scriptsSet[ENTRIES] as RawScript;
    const Base = Object.getPrototypeOf(entries.Command) as CommandClass;
    this.Script = scriptCommandFor(Base);
    // A subclass, to tell the plugin's commands from the application's.
    this.Native = class extends Base {
      override needsMaster = true;
    };
    // `join` calls the defined command, so that ioredis picks the auto-pipeline and passes it to this function.
    entries.execute = (pipeline, [, place]: [Data, { into(pipeline: RawPipeline): void }]) => place.into(pipeline);
    if (!client.isCluster) client.on('close', () => this.closed());
  }

  get isReady(): boolean {
    return this.client.status === 'ready' && !this.traffic.inTransaction;
  }

  get isCollecting(): boolean {
    return this.client._autoPipelines.size > 0;
  }

  get db(): number {
    return this.client.condition?.select ?? this.client.options.db ?? 0;
  }

  shaOf(script: ScriptName): string {
    return scriptOf(script).sha;
  }

  run(script: ScriptName, db: number, payload: Payload, inFull = false): Promise<Reply> {
    const command = new this.Script(this, scriptOf(script), inFull);
    command.load(payload);
    return this.dispatch(this.client, db, command);
  }

  /** The entries script as a command of a pipeline. `isFirst`: it is the first script of its transaction. */
  pipelined(payload: Payload, inTransaction: boolean, isFirst: boolean): RawCommand {
    // After NOSCRIPT the other commands of a transaction would commit, so it never relies on the server's cache.
    const command = new this.Script(
      this,
      inTransaction ? IN_TRANSACTION : scriptOf('entries'),
      inTransaction && isFirst,
    );
    command.inTransaction = inTransaction;
    command.load(payload);
    return command;
  }

  join(key: Data, seal: () => Payload | undefined): Place | undefined {
    const { client, db } = this;
    // Under `stringNumbers`, ioredis 5 leaves slots out of its map, and its auto-pipelining throws for them.
    if (this.traffic.isHolding || (this.isCluster && !client.slots[slotOf(key)])) return undefined;
    const command: ScriptCommand = new this.Script(this, scriptOf('entries'), false);
    let instead: Promise<Reply> | undefined;
    let isLast = () => false;
    command.keys = [key];
    command.seal = () => {
      command.seal = undefined;
      const payload = seal();
      if (payload && db === this.db && !this.traffic.inTransaction) command.load(payload);
      else if (payload) instead = Promise.resolve().then(() => this.run('entries', db, payload));
      instead?.catch(ignore);
    };
    const into = (pipeline: RawPipeline) => {
      const known = trailingRuns.get(pipeline);
      if (!known) keepOnMasters(pipeline);
      const run = known?.end === pipeline._queue.length ? known : { end: 0 };
      trailingRuns.set(pipeline, run);
      pipeline.sendCommand(command);
      run.end = pipeline._queue.length;
      isLast = () => run.end === pipeline._queue.length;
    };
    const outcome = (client as unknown as Methods)[ENTRIES]?.(key.slice(this.prefix.length), {
      into,
    }) as Promise<Reply>;
    outcome.catch(ignore);
    // On a Cluster, only the pipeline knows when its retries are over.
    const reply = (this.isCluster ? outcome : command.promise).then((own) => instead ?? own);
    return { reply, isLast: () => isLast() };
  }

  sendCollected(): void {
    sendAutoPipelines(this.client);
  }

  together(send: () => void): void {
    if (this.corked) return send();
    const corked = (this.corked = new Set<Writable>());
    try {
      send();
    } finally {
      this.corked = undefined;
      for (const socket of corked) socket.uncork();
    }
  }

  writing(socket: Writable): void {
    if (!this.corked || this.corked.has(socket)) return;
    this.corked.add(socket);
    socket.cork();
  }

  send(db: number, key: Data, name: string, ...args: Data[]): Promise<Reply> {
    const command = new this.Native(name, args);
    command.keys = [key];
    return this.dispatch(this.client, db, command);
  }

  ask(db: number, key: Data, name: string, ...args: Data[]): Promise<Reply | undefined> {
    return this.tryOn(this.client, db, name, args, key).catch(ignoreRefusal);
  }

  masters(db: number): Server[] {
    return this.nodes().map((node) => async (name, ...args) => {
      const reply = await this.tryOn(node, db, name, args);
      if (reply !== undefined) return reply;
      throw new PackError('UNSUPPORTED_SERVER', `This call needs ${name.toUpperCase()}, and the server hangs up on it`);
    });
  }

  serverAt(node: RawClient, db: number): Server {
    return (name, ...args) => this.dispatch(node, db, new this.Native(name, args));
  }

  /** Whether a command is the plugin's, and not the application's. */
  isOwn(command: RawCommand): boolean {
    return command instanceof this.Script || command instanceof this.Native;
  }

  askMasters(db: number): Server[] {
    return this.nodes().map(
      (node) =>
        async (name, ...args) =>
          (await this.tryOn(node, db, name, args).catch(ignoreRefusal)) ?? null,
    );
  }

  onePerMaster(nameAt: (index: number) => string): string[] {
    if (!this.isCluster) return [nameAt(0)];
    const wanted = this.nodes().length;
    const found = new Map<string | undefined, string>();
    for (let index = 0; found.size - Number(found.has(undefined)) < wanted && index < 64 * wanted; index++) {
      found.set(this.client.slots[slotOf(nameAt(index))]?.[0], nameAt(index));
    }
    return [...found.values()];
  }

  watch(listeners: { lost: () => void; found: () => void }): void {
    if (!this.isCluster) this.client.on('close', listeners.lost);
    this.client.on(this.isCluster ? '+node' : 'ready', listeners.found);
  }

  /** Calls `send` with the database selected that the call was made in. Its commands are not held back. */
  inDatabase<T>(db: number, send: () => T): T {
    const selected = this.db;
    if (db === selected) return this.traffic.own(send);
    return this.traffic.own(() => {
      this.select(db);
      try {
        return send();
      } finally {
        this.select(selected);
      }
    });
  }

  private nodes(): RawClient[] {
    return this.isCluster ? this.client.nodes('master') : [this.client];
  }

  /** Sends a command that a proxy may hang up on. Gives undefined if it does. */
  private async tryOn(node: RawClient, db: number, name: string, args: Data[], key?: Data): Promise<Reply | undefined> {
    const command = new this.Native(name, args);
    if (key !== undefined) command.keys = [key];
    const send = () => this.dispatch(node, db, command);
    return this.isCluster ? send() : this.hangUps.guard(command, send);
  }

  /**
   * With `autoResendUnfulfilledCommands: false`, ioredis 5 drops unanswered commands without
   * settling them. This rejects the plugin's own, because other calls may be waiting for them.
   */
  private closed(): void {
    const { options, commandQueue } = this.client;
    if (options.autoResendUnfulfilledCommands !== false) return;
    for (const { command } of commandQueue?.toArray() ?? []) {
      if (this.isOwn(command)) command.reject(new Error('Command aborted due to connection close'));
    }
  }

  private select(db: number): void {
    const command = new this.Native('select', [String(db)]);
    command.promise.catch(ignore);
    this.client.sendCommand(command);
  }

  private dispatch(node: RawClient, db: number, command: RawCommand): Promise<Reply> {
    if (this.traffic.inTransaction) return Promise.reject(inlineTransactionError());
    if (this.traffic.isQuitting) return Promise.reject(new Error('Connection is closed.'));
    this.inDatabase(db, () => node.sendCommand(command));
    return command.promise;
  }
}
