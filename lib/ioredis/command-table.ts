/** What the plugin needs to know about the commands of Redis. It does not depend on the version of the client. */
import { getKeyIndexes, hasFlag, list } from '@ioredis/commands';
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
}

const CONCERN_ALL = new Set([
  ...['flushall', 'flushdb', 'swapdb', 'dbsize', 'keys', 'scan', 'randomkey', 'sort', 'sort_ro'],
  ...['wait', 'waitaof', 'save', 'bgsave', 'shutdown'],
  ...['multi', 'auth', 'hello', 'reset', 'quit', 'subscribe', 'psubscribe', 'ssubscribe'],
]);

const TRAITS = new Map(
  list.map((name): [string, Traits] => [
    name,
    {
      name,
      isKnown: true,
      isReadOnly: hasFlag(name, 'readonly'),
      mayBlock: hasFlag(name, 'blocking') || name === 'wait' || name === 'waitaof',
      concernsAll: CONCERN_ALL.has(name),
    },
  ]),
);

export function traitsOf(command: Pick<Command, 'name'>): Traits {
  const known = TRAITS.get(command.name);
  if (known) return known;
  const name = command.name.toLowerCase();
  return TRAITS.get(name) ?? { name, isKnown: false, isReadOnly: false, mayBlock: false, concernsAll: false };
}

/** The arguments that are keys. Of a command that the table does not have, any argument may be one. */
export function keysOf(command: Command): Data[] {
  const { args } = command;
  const { name, isKnown } = traitsOf(command);
  if (!isKnown) return args;
  const keys: Data[] = [];
  for (const index of getKeyIndexes(name, args)) if (index < args.length) keys.push(args[index] as Data);
  return keys;
}
