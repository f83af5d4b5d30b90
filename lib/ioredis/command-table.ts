/** What the plugin needs to know about the commands of Redis. It does not depend on the version of the client. */
import { getKeyIndexes, hasFlag, list } from '@ioredis/commands';
import table from '@ioredis/commands/built/commands.json';
import type { Data } from '../format/data';
import type { Command } from './internals';

export interface Traits {
  /** In lower case. */
  readonly name: string;
  readonly isKnown: boolean;
  readonly isReadOnly: boolean;
  readonly mayBlock: boolean;
  /** Whether it concerns keys that it does not name, or changes what later commands on the connection mean. */
  readonly concernsAll: boolean;
  /** Whether it neither blocks nor changes the state of the connection. */
  readonly isUsual: boolean;
  /** Whether its first argument is the only key that it can reach. */
  readonly hasOneKey: boolean;
}

const CONCERN_ALL = new Set([
  ...['flushall', 'flushdb', 'swapdb', 'dbsize', 'keys', 'scan', 'randomkey', 'sort', 'sort_ro'],
  ...['wait', 'waitaof', 'save', 'bgsave', 'shutdown'],
  ...['multi', 'auth', 'hello', 'reset', 'quit', 'subscribe', 'psubscribe', 'ssubscribe'],
]);

/** With those that block or concern all keys, these are the commands that `ClientState` has to take note of. */
const CHANGE_STATE = new Set(['exec', 'discard', 'watch', 'unwatch', 'select', 'wait', 'waitaof', 'asking']);

const CHANNELS = new Set(['spublish', 'ssubscribe', 'sunsubscribe']);

const ROWS: Partial<Record<string, { arity: number; flags: string[]; keyStart: number; keyStop: number }>> = table;

const TRAITS = new Map(
  list.map((name): [string, Traits] => [
    name,
    {
      name,
      isKnown: true,
      isReadOnly: hasFlag(name, 'readonly'),
      mayBlock: hasFlag(name, 'blocking') || name === 'wait' || name === 'waitaof',
      concernsAll: CONCERN_ALL.has(name),
      isUsual: !hasFlag(name, 'blocking') && !CONCERN_ALL.has(name) && !CHANGE_STATE.has(name),
      hasOneKey: ROWS[name]?.keyStart === 1 && ROWS[name].keyStop === 1 && !hasFlag(name, 'movablekeys'),
    },
  ]),
);

export function traitsOf(command: Pick<Command, 'name'>): Traits {
  const known = TRAITS.get(command.name);
  if (known) return known;
  const name = command.name.toLowerCase();
  return (
    TRAITS.get(name) ?? {
      name,
      isKnown: false,
      isReadOnly: false,
      mayBlock: false,
      concernsAll: false,
      isUsual: false,
      hasOneKey: false,
    }
  );
}

/** The arguments that are keys. Of a command that the table does not have, any argument may be one. */
export function keysOf(command: Command): Data[] {
  const { args } = command;
  const { name, isKnown } = traitsOf(command);
  if (!isKnown) return args;
  // The table counts the channels of sharded pub/sub as keys, because they have slots.
  if (CHANNELS.has(name)) return [];
  const keys: Data[] = [];
  for (const index of getKeyIndexes(name, args)) if (index < args.length) keys.push(args[index] as Data);
  return keys;
}

/** For a server that does not tell. A command that the table lacks is taken to write. */
export function tableFlagsOf(name: string): Set<string> {
  return new Set(traitsOf({ name }).isKnown ? ROWS[name]?.flags : ['write', 'denyoom']);
}

export function hasWrongArity(command: Command): boolean {
  const { name, isKnown } = traitsOf(command);
  const [arity = -1, words] = [isKnown ? ROWS[name]?.arity : undefined, command.args.length + 1];
  return arity < 0 ? words < -arity : words !== arity;
}

/** The database and the key that MOVE, or COPY with DB, writes. */
export function otherDatabaseOf(command: Command): [db: number, key: Data] | undefined {
  const { args } = command;
  const { name } = traitsOf(command);
  const at = name === 'copy' ? args.findLastIndex((arg, i) => i > 1 && /^db$/i.test(arg.toString())) : -1;
  const [db, key] = name === 'move' ? [args[1], args[0]] : at > 0 ? [args[at + 1], args[1]] : [];
  return key !== undefined && /^\d+$/.test(String(db)) ? [Number(db), key] : undefined;
}
