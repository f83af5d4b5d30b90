/** Watches the servers' traffic for commands on a route's keys that would miss a packed key. It keeps no value. */
import { isScriptable } from '../../commands/native';
import { COMMAND_ROWS } from '../../commands/table';
import { keysOf, traitsOf } from '../../ioredis/command-table';
import type { Client, Command } from '../../ioredis/internals';
import { bytesOf, monitor, type Observed } from '../../ioredis/monitor';
import type { Layout } from '../../namespace/layout';
import type { Session } from '../../namespace/session';

/** The ACL categories of the commands that can concern a packed key. `LPUSH` finds its list whoever sends it. */
const CATEGORIES = ['@string', '@bitmap', '@hyperloglog', '@keyspace', '@scripting', '@transaction'];

const RUNS_SCRIPT = /^(?:eval|evalsha|fcall)(?:_ro)?$/;

const MOST_SEEN = 10_000;

/**
 * What the watch has not read yet fills the sockets' buffers, and then takes the server's memory. So a watch that is
 * this many bytes behind hangs up, and goes on with the commands of the present.
 */
const MOST_BYTES_BEHIND = 1024 * 1024;

/** About what a line of MONITOR has before the command. */
const LINE_BYTES = 32;

const BEHIND = new Error('the server ran commands faster than they could be read, so some were passed over');

/** A command on one of the route's keys. */
export interface SeenCommand {
  readonly address: string;
  readonly command: string;
  readonly key: string;
  /** Whether a script called it on a key that was not among the script's KEYS. */
  readonly isUndeclared: boolean;
}

/** The script that a server ran last. MONITOR shows it just before the commands that it calls. */
interface Script {
  readonly address: string;
  readonly keys: readonly string[];
  readonly isOurs: boolean;
}

export class Watch {
  /** Whether a routed client has called a command on the route's keys. */
  sawUse = false;
  /** Why the watch did not take place, or has gaps. */
  failure: string | undefined;
  private readonly routed = new Set<string>();
  private readonly seen = new Map<string, SeenCommand & { shape: Command }>();

  constructor(
    private readonly session: Session,
    private readonly layout: Layout,
    private readonly isRouted: (name: Buffer) => boolean,
  ) {}

  async run(milliseconds: number): Promise<void> {
    const end = performance.now() + milliseconds;
    const followUntilEnd = (node: Client): Promise<void> =>
      this.follow(node, end - performance.now()).catch((error: unknown) => {
        this.failure ??= (error as Error).message;
        return error === BEHIND && performance.now() < end ? followUntilEnd(node) : undefined;
      });
    await Promise.all(this.session.connection.nodes().map(followUntilEnd));
  }

  /** Whether the client has run a script on the namespace, as a routed one does at least to read the manifest. */
  hasRoute(address: string): boolean {
    return this.routed.has(this.clientOf(address));
  }

  /**
   * The commands that did not go through the route.
   * A routed client never sends a write as it is, nor GET or anything else that has a pack command, so those always count.
   * It does send reads such as GETRANGE, and its own scripts, so those count only from a client without the route.
   */
  async bypasses(): Promise<SeenCommand[]> {
    const { commands } = this.session.server;
    const categories = [...CATEGORIES, ...(this.layout.manifest.route?.types ?? []).map((type) => `@${type}`)];
    const found: SeenCommand[] = [];
    for (const { shape, ...seen } of this.seen.values()) {
      await commands.learn(shape);
      const info = commands.infoOf(shape);
      const flags = [...(info?.flags ?? [])];
      const isOtherType =
        flags.some((flag) => flag.startsWith('@')) && !flags.some((flag) => categories.includes(flag));
      const isScripted = info?.flags.has('write') && isScriptable(this.session.connection, shape, info);
      const isExplained = !seen.isUndeclared && !isScripted && this.hasRoute(seen.address);
      if (COMMAND_ROWS.has(shape.name) || !(isOtherType || isExplained)) found.push(seen);
    }
    return found;
  }

  /** A Cluster client has a connection to each node, and only its host ties them together. */
  private clientOf(address: string): string {
    return this.session.connection.isCluster ? address.replace(/:\d+$/, '') : address;
  }

  private follow(node: Client, milliseconds: number): Promise<void> {
    let script: Script | undefined;
    /** The client whose native read is being shown. A transaction's commands come with no others between them. */
    let reader: string | undefined;
    let leastDelay = Infinity;
    // A moment by the server's clock, and the bytes of the commands that had run by then and were still to be read.
    let [moment, behind] = [-Infinity, 0];
    return monitor(node, milliseconds, (observed) => {
      const { time, source, words } = observed;
      leastDelay = Math.min(leastDelay, performance.now() - time);
      if (time > moment) [moment, behind] = [performance.now() - leastDelay, 0];
      else behind += words.reduce((sum, { length }) => sum + length + 3, LINE_BYTES);
      if (behind > MOST_BYTES_BEHIND) throw BEHIND;
      const name = words[0]?.toLowerCase() ?? '';
      if (source !== 'lua' && RUNS_SCRIPT.test(name)) script = this.scriptOf(observed);
      if (observed.db !== this.layout.db) return;
      if (name === 'mget' && source !== 'lua' && this.isOurs(words[1] ?? '')) reader = source;
      else if (name === 'exec' || source !== reader) reader = undefined;
      if (reader) this.noteNativeRead(observed);
      else if (source !== 'lua') this.note(observed);
      else if (script && !script.isOurs) this.note(observed, script);
    });
  }

  private isOurs(key: string): boolean {
    const { location, manifest } = this.layout;
    return location.names.owns(bytesOf(key).toString(), manifest.buckets);
  }

  /** A routed client's native read starts with an MGET of a bucket. See send/native-read.ts. */
  private noteNativeRead({ source, words }: Observed): void {
    this.routed.add(this.clientOf(source));
    this.sawUse ||= this.isRouted(bytesOf(words[1] ?? ''));
  }

  /** Each of our scripts, in any release, declares a bucket or the manifest. */
  private scriptOf({ source, db, words }: Observed): Script {
    const keys = words.slice(3, 3 + Number(words[2]));
    const isOurs = db === this.layout.db && keys.some((key) => this.isOurs(key));
    if (isOurs) this.routed.add(this.clientOf(source));
    this.sawUse ||= isOurs && words.some((word) => this.isRouted(bytesOf(word)));
    return { address: source, keys, isOurs };
  }

  private note({ source, words: [first = '', ...args] }: Observed, script?: Script): void {
    const { name, isKnown } = traitsOf({ name: first });
    const address = script?.address ?? source;
    const id = `${source} ${address} ${name}`;
    if (this.seen.has(id) || this.seen.size >= MOST_SEEN) return;
    // Any later argument of an unknown command may be a value.
    const keys = (isKnown ? keysOf({ name, args } as Command) : args.slice(0, 1)) as string[];
    const key = keys.find((word) => this.isRouted(bytesOf(word)) && !script?.keys.includes(word));
    if (key === undefined) return;
    // The server's table of commands needs only a subcommand, and how many arguments there are.
    const shape = { name, args: args.map((arg, i) => (i === 0 ? arg.slice(0, 20) : '')) } as Command;
    const command = name.toUpperCase();
    this.seen.set(id, { address, command, key: bytesOf(key).toString(), isUndeclared: script !== undefined, shape });
  }
}
