import { toKey, toValue } from '../format/data';
import { Effect } from '../server/batch';
import { isTimeUnit, rest, soleKey, syntaxError, type TimeUnit, when, type When, word } from './arguments';
import { type Command, firstValue, type Request, OneKey } from './request';

/** The options of SET or GETEX. Each may repeat, but not stand beside its opposite. */
interface Options {
  condition?: 'NX' | 'XX';
  get?: true;
  lifetime?: TimeUnit | 'KEEPTTL' | 'PERSIST';
  time?: unknown;
}

function parseOptions(args: unknown[], allowed: readonly string[]): Options {
  const options: Options = {};
  const choose = <K extends 'condition' | 'lifetime'>(group: K, name: NonNullable<Options[K]>) => {
    if ((options[group] ?? name) !== name) throw syntaxError();
    options[group] = name;
  };
  for (let i = 0; i < args.length; i++) {
    const name = word(args[i]);
    if (isTimeUnit(name) && i + 1 < args.length) {
      choose('lifetime', name);
      options.time = args[++i];
    } else if (!allowed.includes(name)) throw syntaxError();
    else if (name === 'NX' || name === 'XX') choose('condition', name);
    else if (name === 'KEEPTTL' || name === 'PERSIST') choose('lifetime', name);
    else options.get = true;
  }
  return options;
}

function deadlineOf(command: string, { lifetime, time }: Options): When | undefined {
  return lifetime && isTimeUnit(lifetime) ? when(command, lifetime, time, true) : undefined;
}

export const effectOf = (deadline: When | undefined) => (deadline?.mayHavePassed ? Effect.either : Effect.store);

const okOrNull: Request['reply'] = (replies) => (replies[0] === null ? null : 'OK');

export const get: Command = (args) => new OneKey(Effect.read, firstValue, 'g', soleKey('get', args));

export const set: Command = (args) => {
  const key = toKey(args[0]);
  const value = toValue(args[1]);
  if (args.length === 2) return new OneKey(Effect.store, okOrNull, 's', key, value);

  const options = parseOptions(rest(args, 2), ['NX', 'XX', 'GET', 'KEEPTTL']);
  const deadline = deadlineOf('set', options);
  const flags =
    (options.condition === undefined ? '' : options.condition === 'NX' ? 'n' : 'x') +
    (options.get ? 'g' : '') +
    (options.lifetime === 'KEEPTTL' ? 'k' : (deadline?.flag ?? ''));
  return new OneKey(
    effectOf(deadline),
    options.get ? firstValue : okOrNull,
    'S',
    key,
    value,
    flags,
    deadline?.milliseconds,
  );
};

export const getdel: Command = (args) => new OneKey(Effect.remove, firstValue, 'r', soleKey('getdel', args));

export const getex: Command = (args) => {
  const key = toKey(args[0]);
  const options = parseOptions(rest(args, 1), ['PERSIST']);
  if (!options.lifetime) return get([key]);
  try {
    const deadline = deadlineOf('getex', options);
    return new OneKey(
      effectOf(deadline),
      firstValue,
      'X',
      key,
      undefined,
      `g${deadline?.flag ?? ''}`,
      deadline?.milliseconds,
    );
  } catch (error) {
    // Redis looks at the time only once it has found the key.
    const reply: Request['reply'] = (replies) => {
      if (replies[0] === null) return null;
      throw error;
    };
    return new OneKey(Effect.read, reply, 'g', key);
  }
};
