/** Finds in the traffic the commands on a route's keys that would miss a packed key. */
import { isScriptable } from '../../commands/native';
import { COMMAND_ROWS } from '../../commands/table';
import type { Command } from '../../ioredis/internals';
import { bytesOf } from '../../ioredis/monitor';
import type { Layout } from '../../namespace/layout';
import type { Session } from '../../namespace/session';
import type { Call } from './traffic';

/** The ACL categories of the commands that can concern a packed key. `LPUSH` finds its list whoever sends it. */
const CATEGORIES = ['@string', '@bitmap', '@hyperloglog', '@keyspace', '@scripting', '@transaction'];

const MOST_SEEN = 10_000;

/** A command on one of the route's keys. */
export interface SeenCommand {
  readonly address: string;
  readonly command: string;
  readonly key: string;
  /** Whether a script called it on a key that was not among the script's KEYS. */
  readonly isUndeclared: boolean;
}

export class Watch {
  /** Whether a routed client has called a command on the route's keys. */
  sawUse = false;
  private readonly routed = new Set<string>();
  private readonly seen = new Map<string, SeenCommand & { shape: Command }>();

  constructor(
    private readonly session: Session,
    private readonly layout: Layout,
    private readonly isRouted: (name: Buffer) => boolean,
  ) {}

  see({ address, name, args, keys, kind, marks }: Call): void {
    const { location, manifest } = this.layout;
    if (marks.some((key) => location.names.owns(bytesOf(key).toString(), manifest.buckets))) {
      this.routed.add(this.clientOf(address));
      this.sawUse ||= kind !== 'nested' && args.some((arg) => this.isRouted(bytesOf(arg)));
      return;
    }
    const id = `${kind} ${address} ${name}`;
    const key = this.seen.has(id) || this.seen.size >= MOST_SEEN ? undefined : keys.find(this.isRouted);
    if (key === undefined) return;
    // The server's table of commands needs only a subcommand, and how many arguments there are.
    const shape = { name, args: args.map((arg, i) => (i === 0 ? arg.slice(0, 20) : '')) } as Command;
    const command = name.toUpperCase();
    this.seen.set(id, { address, command, key: key.toString(), isUndeclared: kind === 'nested', shape });
  }

  /** Whether the client has used the namespace, as a routed one does at least to read the manifest. */
  hasRoute(address: string): boolean {
    return this.routed.has(this.clientOf(address));
  }

  /**
   * The commands that did not go through the route.
   * A routed client never sends a write as it is, nor GET or anything else that has a pack command, so those always count.
   * It does send reads such as GETRANGE, and its own scripts, so those count only from a client without the route.
   * They are `isSuspect`, because that client may only have been slow to read the manifest.
   */
  async bypasses(): Promise<(SeenCommand & { isSuspect: boolean })[]> {
    const { commands } = this.session.server;
    const categories = [...CATEGORIES, ...(this.layout.manifest.route?.types ?? []).map((type) => `@${type}`)];
    const found = [];
    for (const { shape, ...seen } of this.seen.values()) {
      await commands.learn(shape);
      const info = commands.infoOf(shape);
      const flags = [...(info?.flags ?? [])];
      const isOtherType =
        flags.some((flag) => flag.startsWith('@')) && !flags.some((flag) => categories.includes(flag));
      const isScripted = info?.flags.has('write') && isScriptable(this.session.connection, shape, info);
      const hasRow = COMMAND_ROWS.has(shape.name);
      const isSuspect = !hasRow && !seen.isUndeclared && !isScripted;
      if (hasRow || !(isOtherType || (isSuspect && this.hasRoute(seen.address)))) found.push({ ...seen, isSuspect });
    }
    return found;
  }

  /** A Cluster client has a connection to each node, and only its host ties them together. */
  private clientOf(address: string): string {
    return this.session.connection.isCluster ? address.replace(/:\d+$/, '') : address;
  }
}
