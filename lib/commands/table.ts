/** Every command on keys. Its client, pipeline, Buffer, callback and routed forms are all made from its row here. */
import { replyError } from '../errors';
import { type Data, toData, toKey } from '../format/data';
import { Effect } from '../send/operation';
import { listOf } from '../young';
import {
  alternating,
  FOREVER,
  INT64_MIN,
  integer,
  lifetime,
  spread,
  text,
  type TimeUnit,
  word,
  wrongArity,
} from './arguments';
import { comparison, COMPARISONS, expireCondition, SetOptions } from './options';
import { increxOptions } from './increx';
import * as reply from './replies';
import { ALWAYS, Condition, type Conversion, one, type OperationName, Request, Step } from './request';
import { countedPairs, setAll, setOne } from './writes';

export interface Command {
  /** Which of its arguments are keys. */
  readonly keys: 'first' | 'all' | 'pairs' | 'counted pairs';
  /** Checks the arguments after the namespace. `name` is for messages. */
  readonly parse: (args: readonly unknown[], name: string) => Request;
  /** Set if it can reply with stored values. It then has a Buffer twin. */
  readonly givesValues?: true;
}

/** A command on one key, with at least `least` and at most `most` further arguments. */
function onKey(least: number, most: number, parse: (key: Data, args: unknown[], name: string) => Request): Command {
  return {
    keys: 'first',
    parse(args, name) {
      const key = toKey(args[0]);
      const rest = listOf<unknown>();
      for (let i = 1; i <= least; i++) rest.push(args[i]);
      if (args.length > least + 1) for (const arg of spread(args, least + 1)) rest.push(arg);
      // A missing value gets a clearer message than Redis's.
      if ((args.length <= least && name !== 'set') || rest.length > most) throw wrongArity(name);
      return parse(key, rest, name);
    },
  };
}

const onKeyAlone = (operation: OperationName, effect: Effect, convert: Conversion, args?: readonly Data[]) =>
  onKey(0, 0, (key) => one(effect, convert, new Step(operation, key, args)));

const onKeys = (operation: OperationName, effect: Effect, convert: Conversion): Command => ({
  keys: 'all',
  parse(args, name) {
    // A lone undefined is a missing key, and no callback.
    const keys = args.length === 1 && args[0] === undefined ? args : spread(args);
    const steps = keys.map((key) => new Step(operation, toKey(key)));
    if (steps.length === 0) throw wrongArity(name);
    return new Request(effect, convert, steps);
  },
});

const onPairs = (convert: Conversion, condition: Condition): Command => ({
  keys: 'pairs',
  parse: (args, name) => setAll(name, alternating(args), convert, condition, FOREVER),
});

const givingValues = (command: Command): Command => ({ ...command, givesValues: true });

const add = (key: Data, amount: bigint) =>
  one(Effect.store, reply.integer, new Step('incrby', key, listOf(String(amount))));

const expiring = (unit: TimeUnit) =>
  onKey(1, Infinity, (key, args, name) => {
    const condition = expireCondition(args, 1);
    const life = lifetime(name, unit, args[0], false);
    const step = new Step('expire', key, listOf(life.unit, life.milliseconds, condition));
    return one(life.effect, reply.integer, step.lasting(life));
  });

const settingFor = (unit: TimeUnit) =>
  onKey(2, 2, (key, [time, value], name) => setOne(key, toData(value), reply.ok, ALWAYS, lifetime(name, unit, time)));

const SET_OPTIONS = ['NX', 'XX', 'GET', 'KEEPTTL', ...COMPARISONS];

function set(key: Data, args: unknown[], name: string): Request {
  const value = toData(args[0]);
  if (args.length === 1) return setOne(key, value, reply.ok, ALWAYS, FOREVER);
  const options = new SetOptions(args, 1, SET_OPTIONS);
  return setOne(key, value, options.get ? reply.value : reply.ok, options.condition, options.lifetime(name));
}

function getex(key: Data, args: unknown[], name: string): Request {
  const options = new SetOptions(args, 0, ['PERSIST']);
  if (!options.unit) return one(Effect.read, reply.value, new Step('get', key));
  try {
    const life = options.lifetime(name);
    return one(
      life.effect,
      reply.value,
      new Step('getex', key, listOf(life.unit, life.milliseconds, '')).lasting(life),
    );
  } catch (error) {
    // Redis looks at the time only once it has found the key.
    const failIfFound: Conversion = ([found]) => {
      if (found === null) return null;
      throw error;
    };
    return one(Effect.read, failIfFound, new Step('get', key));
  }
}

function delex(key: Data, args: unknown[], name: string): Request {
  if (args.length === 0) return one(Effect.remove, reply.integer, new Step('del', key));
  if (args.length !== 2) throw wrongArity(name);
  return one(
    Effect.remove,
    reply.integer,
    new Step('delex', key, undefined, undefined, comparison(word(args[0]), args[1])),
  );
}

function decrby(key: Data, [arg]: unknown[]): Request {
  const amount = integer(arg);
  if (amount === INT64_MIN) throw replyError('decrement would overflow');
  return add(key, -amount);
}

function increx(key: Data, given: unknown[]): Request {
  const { isFloat, life, args } = increxOptions(given);
  return one(life.effect, isFloat ? reply.numbers : reply.integers, new Step('increx', key, args).lasting(life));
}

function msetex(args: readonly unknown[], name: string): Request {
  const { pairs, rest } = countedPairs(name, spread(args));
  const options = new SetOptions(rest, 0, ['NX', 'XX', 'KEEPTTL']);
  return setAll(name, pairs, reply.applied, options.condition, options.lifetime(name));
}

/** By the name of the plain command. `get` becomes `packGet`. */
export const COMMANDS = {
  get: givingValues(onKeyAlone('get', Effect.read, reply.value)),
  getdel: givingValues(onKeyAlone('getdel', Effect.remove, reply.value)),
  getex: givingValues(onKey(0, Infinity, getex)),
  mget: givingValues(onKeys('mget', Effect.read, reply.values)),
  strlen: onKeyAlone('get', Effect.read, reply.length),
  exists: onKeys('exists', Effect.read, reply.sum),

  set: givingValues(onKey(1, Infinity, set)),
  getset: givingValues(onKey(1, 1, (key, [value]) => setOne(key, toData(value), reply.value, ALWAYS, FOREVER))),
  setnx: onKey(1, 1, (key, [value]) => setOne(key, toData(value), reply.applied, new Condition('NX'), FOREVER)),
  setex: settingFor('EX'),
  psetex: settingFor('PX'),
  mset: onPairs(reply.ok, ALWAYS),
  msetnx: onPairs(reply.applied, new Condition('NX')),
  msetex: { keys: 'counted pairs', parse: msetex },

  del: onKeys('del', Effect.remove, reply.sum),
  unlink: onKeys('del', Effect.remove, reply.sum),
  delex: onKey(0, Infinity, delex),

  incr: onKeyAlone('incrby', Effect.store, reply.integer, ['1']),
  decr: onKeyAlone('incrby', Effect.store, reply.integer, ['-1']),
  incrby: onKey(1, 1, (key, [amount]) => add(key, integer(amount))),
  decrby: onKey(1, 1, decrby),
  incrbyfloat: onKey(1, 1, (key, [amount]) =>
    one(Effect.store, reply.value, new Step('incrbyfloat', key, listOf(text(amount)))),
  ),
  increx: onKey(0, Infinity, increx),

  expire: expiring('EX'),
  pexpire: expiring('PX'),
  expireat: expiring('EXAT'),
  pexpireat: expiring('PXAT'),
  persist: onKeyAlone('expire', Effect.store, reply.integer, ['', '', '']),
  ttl: onKeyAlone('pttl', Effect.read, reply.seconds),
  pttl: onKeyAlone('pttl', Effect.read, reply.integer),
  expiretime: onKeyAlone('pexpiretime', Effect.read, reply.seconds),
  pexpiretime: onKeyAlone('pexpiretime', Effect.read, reply.integer),
} satisfies Record<string, Command>;

/** These have only a routed form. */
export const ROUTED_ONLY = {
  type: onKeyAlone('type', Effect.read, reply.value),
  touch: onKeys('exists', Effect.read, reply.sum),
} satisfies Record<string, Command>;
