import { ignoreRefusal, PackError } from '../errors';
import { type Names, scratchName } from '../format/names';
import type { Connection, Reply } from '../ioredis/connection';
import { ServerCommands } from './commands';
import { codeOf } from './failures';
import { info, infoOf } from './info';
import { askLimits, ASSUMED, type Limits, noListpacks, probeLimits } from './limits';
import { Once, OneAtATime } from '../once';
import { runScript } from './retry';
import { SCRIPTS } from '../ioredis/scripts.generated';

/** If there are shards behind the endpoint, this many names are all but sure to reach two of them. */
const NAMES_TO_COMPARE = 20;

/** An earlier identity can come back after two flushes, so one difference is not enough. */
const TRIES_TO_DIFFER = 3;

/** What the server at the other end of one client allows. Each fact is found once for each connection. */
export class ServerFacts {
  /** The limits that were last found. Undefined if CONFIG does not tell, and no write has needed the probe. */
  limits: Limits | undefined;
  /** Whether a script can check the user's right to run a command. Known once a namespace has been opened. */
  checksRights = false;
  /** Whether a master has a `maxmemory` and a policy that evicts. True until `recheckEviction` finds otherwise. */
  mayEvict = true;
  readonly commands: ServerCommands;
  /** What another client has found out about the same server. */
  shared: ServerFacts | undefined;
  /** For the present connection: whether CONFIG has been asked, and whether `limits` has been found. */
  private hasAsked = false;
  private isFresh = false;
  private asking = new Once<void>();
  private probing = new Once<void>();
  private abilities = new Once<void>();
  private hasExpiry = false;
  private expiry = new Once<void>();
  private readonly rechecking = new OneAtATime();
  private evictionDueAt = 0;
  private untagged = new Once<boolean>();
  private isOneServer = false;

  constructor(private readonly connection: Connection) {
    this.commands = new ServerCommands(connection);
    // A master that joins a Cluster may have other limits.
    connection.watch({ lost: () => this.forget(), found: () => connection.isCluster && this.forgetLimits() });
  }

  /** Has everything found again, because the next command may reach another server. */
  private forget(): void {
    this.forgetLimits();
    this.limits = undefined;
    this.abilities = new Once();
    this.expiry = new Once();
    this.untagged = new Once();
    this.isOneServer = this.hasExpiry = this.connection.hasReadOnlyScripts = false;
  }

  /** Whether a write can go ahead. `given`: the namespace's options state both limits, which spares the probe. */
  knowsLimits(given: boolean): boolean {
    return this.isFresh || (given && this.hasAsked && this.hasExpiry);
  }

  /** Asks CONFIG alone, which writes nothing. */
  askLimits(db: number): Promise<void> {
    return this.asking.get(() => this.readConfig(db));
  }

  /** Has to come before any other script. Throws if the server cannot run the scripts. */
  findAbilities(db: number, names: Names): Promise<void> {
    return this.abilities.get(() => this.checkAbilities(db, names.manifest));
  }

  async findLimits(db: number, names: Names, given: boolean): Promise<void> {
    await this.findAbilities(db, names);
    await this.askLimits(db);
    if (!this.isFresh) await this.expiry.get(() => this.checkExpiry(db, names.manifest));
    if (this.knowsLimits(given)) return;
    await this.probing.get(async () => {
      const scratchNames = this.connection.onePerMaster((index) => scratchName(names.bucket(index)));
      const limits = await probeLimits(this.connection, db, scratchNames);
      // Kvrocks has no OBJECT ENCODING to show this.
      if (
        limits.source === 'assumed' &&
        (await info(this.connection.askMasters(db), 'server', 'kvrocks_version')).length > 0
      ) {
        throw noListpacks('it is Kvrocks, which keeps hashes on disk');
      }
      this.found(limits);
    });
  }

  /** The limits as far as they can be known without the probe's writes. */
  async limitsWithoutWriting(db: number, names: Names): Promise<Limits | undefined> {
    await this.askLimits(db);
    if (this.limits) return this.limits;
    const payload = { keys: [scratchName(names.bucket(0))], args: [], readOnly: true };
    return ((await runScript(this.connection, 'probe', db, payload)) as Reply[]).length === 0 ? ASSUMED : undefined;
  }

  /** Limits can change at any time. Only CONFIG is cheap enough to ask again. It does not reject. */
  async recheckLimits(db: number): Promise<void> {
    if (this.limits?.source === 'config') await this.rechecking.run(() => this.readConfig(db));
  }

  /**
   * Updates `mayEvict`, unless that was done less than `maxAge` milliseconds ago. A server that does not tell is not
   * asked again, and is taken not to evict. If it does, an idle client still uses a manifest more often than its leaves.
   */
  async recheckEviction(db: number, maxAge: number): Promise<void> {
    if (performance.now() < this.evictionDueAt) return;
    const all = await Promise.all(this.connection.askMasters(db).map((server) => infoOf(server, 'memory')));
    this.mayEvict = all.some((one) => Number(one.get('maxmemory')) > 0 && one.get('maxmemory_policy') !== 'noeviction');
    this.evictionDueAt = all.some((one) => one.has('maxmemory')) ? performance.now() + maxAge : Infinity;
  }

  /** Whether the namespace's keys may be on different servers, so that a script must keep to one bucket. */
  async isSpread(db: number, names: Names): Promise<boolean> {
    await this.findAbilities(db, names);
    if (this.connection.isCluster) return names.tag === undefined;
    if (names.tag !== undefined) return !this.isOneServer && this.reachesShards(db, names);
    const isSpread = !this.shared?.isOneServer && (await this.untagged.get(() => this.reachesShards(db, names)));
    this.isOneServer = !isSpread;
    return isSpread;
  }

  /** Whether all keys of every namespace are known to be on one server. */
  get holdsEverything(): boolean {
    return this.isOneServer;
  }

  private forgetLimits(): void {
    this.hasAsked = this.isFresh = false;
    [this.mayEvict, this.evictionDueAt] = [true, 0];
    this.asking = new Once();
    this.probing = new Once();
  }

  private async readConfig(db: number): Promise<void> {
    const limits = await askLimits(this.connection, db);
    this.hasAsked = true;
    if (limits) this.found(limits);
  }

  private found(limits: Limits): void {
    const { entries, bytes, source } = this.limits ?? {};
    if (entries !== limits.entries || bytes !== limits.bytes || source !== limits.source) this.limits = limits;
    this.isFresh = true;
  }

  private identify(db: number, keys: string[]): Promise<Reply[]> {
    return runScript(this.connection, 'identify', db, { keys, args: [], readOnly: true }) as Promise<Reply[]>;
  }

  private async checkAbilities(db: number, key: string): Promise<void> {
    const { connection } = this;
    const [readOnly, bySha] = await Promise.all([
      connection.ask(db, key, 'eval_ro', SCRIPTS.identify, '1', key),
      connection.ask(db, key, 'evalsha_ro', connection.shaOf('identify'), '1', key),
    ]);
    connection.hasReadOnlyScripts = Boolean(readOnly && bySha);
    const [, readsClock, one, checks] = (readOnly ?? (await this.identify(db, [key]))) as [Reply, Reply, Buffer, Reply];
    this.checksRights = Number(checks) === 1;
    if (one.toString() !== '1') {
      throw new PackError(
        'UNSUPPORTED_SERVER',
        "The server's Lua is not Redis's Lua 5.1 with its struct library, and would compute other key names",
      );
    }
    if (Number(readsClock) === 1) return void (connection.clockOffset = undefined);
    const [seconds, micros] = ((await connection.ask(db, key, 'time')) ?? []) as Buffer[];
    connection.clockOffset = seconds ? Math.round(Number(seconds) * 1000 + Number(micros) / 1000 - Date.now()) : 0;
  }

  /** MemoryDB Multi-Region shows itself by having no commands for TTLs. It has no CONFIG either. */
  private async checkExpiry(db: number, key: string): Promise<void> {
    const { connection } = this;
    const reply = await connection.send(db, key, 'pttl', key).catch((error: unknown) => {
      ignoreRefusal(error);
      return error;
    });
    if (codeOf(reply) === 'ERR') {
      // A proxy that has lost its server refuses every command, and then this gives the reason.
      await connection.send(db, key, 'exists', key);
      throw new PackError(
        'UNSUPPORTED_SERVER',
        'The server has no PTTL, like MemoryDB Multi-Region. There, two regions that write one bucket would lose data',
        { cause: reply },
      );
    }
    this.hasExpiry = true;
  }

  /** Some sharded servers refuse a script on keys of two shards. A proxy just sends it to the first key's. */
  private async reachesShards(db: number, names: Names): Promise<boolean> {
    const keys = [names.manifest, ...Array.from({ length: NAMES_TO_COMPARE }, (_, i) => names.bucket(i * i * 37))];
    const idOf = async (some: string[]) => ((await this.identify(db, some))[0] as Buffer).toString();
    // SCRIPT FLUSH gives a server a new identity, so the first key is asked before and after the others.
    for (let differences = 0; differences < TRIES_TO_DIFFER;) {
      const before = idOf([names.manifest]);
      const ids = await Promise.all([before, idOf(keys).catch(ignoreRefusal), ...keys.map((key) => idOf([key]))]);
      if (new Set(ids).size === 1) return false;
      if ((await idOf([names.manifest])) === ids[0]) differences++;
    }
    return true;
  }
}
