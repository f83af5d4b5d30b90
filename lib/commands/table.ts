/** Every command on keys. Its client, pipeline, Buffer, callback and routed forms are all made from its row here. */
import { replyError } from '../errors';
import { type Data, toData, toKey } from '../format/data';
import { Condition, Operation, type OperationName } from '../send/operation';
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
import { ALWAYS, type Conversion, one, Request } from './request';
import { countedPairs, setAll, setOne } from './writes';

export interface CommandRow {
  /** Set unless its first argument is its only key. */
  readonly hasManyKeys?: true;
  /** Checks the arguments after the namespace. `name` is for messages. */
  readonly parse: (args: readonly unknown[], name: string) => Request;
  /** Set if it can reply with stored values. It then has a Buffer twin. */
  readonly givesValues?: true;
  /** Set if its reply is a stored value, or a list of them, in which the diagnostics channel counts hits and misses. */
  readonly countsHits?: true;
}

/** A command on one key, with at least `least` and at most `most` further arguments. */
function onKey(least: number, most: number, parse: (key: Data, args: unknown[], name: string) => Request): CommandRow {
  return {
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

const onKeyAlone = (operation: OperationName, convert: Conversion, args?: readonly Data[]) =>
  onKey(0, 0, (key) => one(convert, new Operation(operation, key, args)));

const onKeys = (operation: OperationName, convert: Conversion): CommandRow => ({
  hasManyKeys: true,
  parse(args, name) {
    // A lone undefined is a missing key, and no callback.
    const keys = args.length === 1 && args[0] === undefined ? args : spread(args);
    const operations = keys.map((key) => new Operation(operation, toKey(key)));
    if (operations.length === 0) throw wrongArity(name);
    return new Request(convert, operations);
  },
});

const onPairs = (convert: Conversion, condition: Condition): CommandRow => ({
  hasManyKeys: true,
  parse: (args, name) => setAll(name, alternating(args), convert, condition, FOREVER),
});

const givingValues = (command: CommandRow): CommandRow => ({ ...command, givesValues: true });

const reading = (command: CommandRow): CommandRow => ({ ...givingValues(command), countsHits: true });

const add = (key: Data, amount: bigint) => one(reply.integer, new Operation('incrby', key, listOf(String(amount))));

const expiring = (unit: TimeUnit) =>
  onKey(1, Infinity, (key, args, name) => {
    const condition = expireCondition(args, 1);
    const life = lifetime(name, unit, args[0], false);
    const isUsual = condition === '' && life.unit === 'PX' && Number(life.milliseconds) > 0;
    const operation = isUsual
      ? new Operation('pexpire', key, listOf(life.milliseconds))
      : new Operation('expire', key, listOf(life.unit, life.milliseconds, condition));
    return one(reply.integer, operation.lasting(life));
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
  if (!options.unit) return one(reply.value, new Operation('get', key));
  try {
    const life = options.lifetime(name);
    return one(reply.value, new Operation('getex', key, listOf(life.unit, life.milliseconds, '')).lasting(life));
  } catch (error) {
    // Redis looks at the time only once it has found the key.
    const failIfFound: Conversion = ([found]) => {
      if (found === null) return null;
      throw error;
    };
    return one(failIfFound, new Operation('get', key));
  }
}

function delex(key: Data, args: unknown[], name: string): Request {
  if (args.length === 0) return one(reply.integer, new Operation('del', key));
  if (args.length !== 2) throw wrongArity(name);
  return one(reply.integer, new Operation('delex', key, undefined, undefined, comparison(word(args[0]), args[1])));
}

function decrby(key: Data, [arg]: unknown[]): Request {
  const amount = integer(arg);
  if (amount === INT64_MIN) throw replyError('decrement would overflow');
  return add(key, -amount);
}

function increx(key: Data, given: unknown[]): Request {
  const { isFloat, life, args } = increxOptions(given);
  return one(isFloat ? reply.numbers : reply.integers, new Operation('increx', key, args).lasting(life));
}

function msetex(args: readonly unknown[], name: string): Request {
  const { pairs, rest } = countedPairs(name, spread(args));
  const options = new SetOptions(rest, 0, ['NX', 'XX', 'KEEPTTL']);
  return setAll(name, pairs, reply.applied, options.condition, options.lifetime(name));
}

/**
 * By the name of the plain command. `get` becomes `packGet`. A row gives the client method, the pipeline step, the
 * callback form and the routed command, and with `givingValues` the Buffer twin. To add a command:
 * 1. Add its row here. Often an existing operation will do.
 * 2. A new operation gets a row in send/operation.ts, and its code in lua/includes/decide.lua, or in conditional.lua if
 *    it is rare. If it needs the value of an ordinary key, list it in READS_VALUE in plain.lua.
 * 3. Declare the method in api/types/, with a sentence, and list it in docs/api.md.
 * 4. Add it to the generators in spec/support/commands.ts, so that the oracles compare it with the plain command.
 */
export const COMMANDS = {
  get: reading(onKeyAlone('get', reply.value)),
  getdel: reading(onKeyAlone('getdel', reply.value)),
  getex: reading(onKey(0, Infinity, getex)),
  mget: reading(onKeys('mget', reply.values)),
  strlen: onKeyAlone('strlen', reply.length),
  exists: onKeys('exists', reply.sum),

  set: givingValues(onKey(1, Infinity, set)),
  getset: reading(onKey(1, 1, (key, [value]) => setOne(key, toData(value), reply.value, ALWAYS, FOREVER))),
  setnx: onKey(1, 1, (key, [value]) => setOne(key, toData(value), reply.applied, new Condition('NX'), FOREVER)),
  setex: settingFor('EX'),
  psetex: settingFor('PX'),
  mset: onPairs(reply.ok, ALWAYS),
  msetnx: onPairs(reply.applied, new Condition('NX')),
  msetex: { hasManyKeys: true, parse: msetex },

  del: onKeys('del', reply.sum),
  unlink: onKeys('del', reply.sum),
  delex: onKey(0, Infinity, delex),

  incr: onKeyAlone('incrby', reply.integer, ['1']),
  decr: onKeyAlone('incrby', reply.integer, ['-1']),
  incrby: onKey(1, 1, (key, [amount]) => add(key, integer(amount))),
  decrby: onKey(1, 1, decrby),
  incrbyfloat: onKey(1, 1, (key, [amount]) =>
    one(reply.value, new Operation('incrbyfloat', key, listOf(text(amount)))),
  ),
  increx: onKey(0, Infinity, increx),

  expire: expiring('EX'),
  pexpire: expiring('PX'),
  expireat: expiring('EXAT'),
  pexpireat: expiring('PXAT'),
  persist: onKeyAlone('expire', reply.integer, ['', '', '']),
  ttl: onKeyAlone('pttl', reply.seconds),
  pttl: onKeyAlone('pttl', reply.integer),
  expiretime: onKeyAlone('pexpiretime', reply.seconds),
  pexpiretime: onKeyAlone('pexpiretime', reply.integer),
} satisfies Record<string, CommandRow>;

/** These have only a routed form. */
const ROUTED_ONLY = {
  type: onKeyAlone('type', reply.status),
  touch: onKeys('touch', reply.sum),
} satisfies Record<string, CommandRow>;

export const COMMAND_ROWS = new Map<string, CommandRow>(Object.entries({ ...COMMANDS, ...ROUTED_ONLY }));
