import type { Data } from '../format/data';
import { hasWrongArity, keysOf, tableFlagsOf, traitsOf } from '../ioredis/command-table';
import type { Connection, Reply } from '../ioredis/connection';
import type { Command } from '../ioredis/internals';

/** What the server's COMMAND INFO says of one command. */
export interface CommandInfo {
  /** The number of words, with the name. A negative number gives the least. Undefined if the server will not tell. */
  readonly arity?: number;
  /** Its flags, such as `write`, and its ACL categories, such as `@hash`. */
  readonly flags: ReadonlySet<string>;
  /** Where its keys are among its words. A negative `last` counts from the end. */
  readonly keys?: readonly [first: number, last: number, step: number];
  readonly subcommands?: ReadonlyMap<string, CommandInfo>;
}

function parse(reply: Reply[]): [string, CommandInfo] {
  const [name, arity, flags, first, last, step, categories, , , subcommands] = reply as [Buffer, ...Reply[][]];
  return [
    name.toString().replace(/.*\|/, ''),
    {
      arity: Number(arity),
      flags: new Set([...(flags ?? []), ...(categories ?? [])].map(String)),
      keys: [Number(first), Number(last), Number(step)],
      subcommands: subcommands?.length ? new Map((subcommands as Reply[][]).map(parse)) : undefined,
    },
  ];
}

/** No server has this many commands, or one with a longer name. This bounds what a client of the proxy can make it keep. */
const [MOST_COMMANDS, LONGEST_NAME] = [2000, 100];

/** Asks the server about each command that the application uses in a way that needs the answer, once per connection. */
export class ServerCommands {
  /** Null for a command that the server does not have. */
  private readonly known = new Map<string, CommandInfo | null>();
  private readonly asking = new Map<string, Promise<void>>();

  constructor(private readonly connection: Connection) {
    connection.watch({ lost: () => this.known.clear(), found: () => undefined });
  }

  /** Gives a promise unless the server has been asked about the command. It rejects if the server cannot be reached. */
  learn(command: Command): Promise<void> | undefined {
    const { name, isKnown } = traitsOf(command);
    if (this.known.has(name)) return undefined;
    if (!isKnown && (this.known.size >= MOST_COMMANDS || name.length > LONGEST_NAME)) return undefined;
    const asking = this.asking.get(name) ?? this.ask(name).finally(() => this.asking.delete(name));
    this.asking.set(name, asking);
    return asking;
  }

  /** Undefined if the server would not take this command with this many arguments. */
  infoOf(command: Command): CommandInfo | undefined {
    const { args } = command;
    const whole = this.known.get(traitsOf(command).name) ?? undefined;
    const info = whole?.subcommands ? whole.subcommands.get(String(args[0]).toLowerCase()) : whole;
    const arity = info?.arity;
    if (arity === undefined) return hasWrongArity(command) ? undefined : info;
    return (arity < 0 ? args.length + 1 >= -arity : args.length + 1 === arity) ? info : undefined;
  }

  /** A command's keys. The server is asked only about one that the table lacks, and whose keys have no fixed places. */
  keysOf(command: Command, { flags, keys }: CommandInfo): Data[] | Promise<Data[]> {
    const { name, args } = command;
    if (traitsOf(command).isKnown || !keys) return keysOf(command);
    if (flags.has('movablekeys')) {
      const found = this.connection.ask(this.connection.db, name, 'command', 'getkeys', name, ...args);
      return found.then((reply) => (reply as Buffer[] | undefined) ?? args);
    }
    const [first, last, step] = keys;
    const end = last < 0 ? args.length + 1 + last : last;
    return first > 0 ? args.filter((_, i) => i + 1 >= first && i + 1 <= end && (i + 1 - first) % step === 0) : [];
  }

  private async ask(name: string): Promise<void> {
    const { connection } = this;
    const reply = (await connection.ask(connection.db, name, 'command', 'info', name)) as Reply[] | undefined;
    const [found] = reply ?? [];
    this.known.set(name, Array.isArray(found) ? parse(found)[1] : reply ? null : { flags: tableFlagsOf(name) });
  }
}
