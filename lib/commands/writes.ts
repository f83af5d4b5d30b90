/** The steps of SET and MSET in all their forms. */
import { PackError, replyError } from '../errors';
import { type Data, toData, toKey } from '../format/data';
import { BATCH_OPERATIONS } from '../send/batch';
import { listOf } from '../young';
import { FOREVER, integer, type Lifetime, wrongArity } from './arguments';
import { value as oldValue } from './replies';
import { ALWAYS, Condition, type Conversion, one, Request, Step } from './request';

const EXPECTED = new Condition('EXPECTED');

/** The commonest writes have operations of their own, with fewer arguments. */
export function setStep(key: Data, value: Data, condition: Condition, life: Lifetime, getsOld = false): Step {
  if (condition === ALWAYS && !getsOld) {
    if (life === FOREVER) return new Step('set', key, undefined, value);
    if (life.unit === 'PX') return new Step('psetex', key, listOf(life.milliseconds), value).lasting(life);
  }
  const args = listOf(life.unit, life.milliseconds);
  return new Step(getsOld ? 'getset' : 'setif', key, args, value, condition).lasting(life);
}

export function setOne(key: Data, value: Data, reply: Conversion, condition: Condition, life: Lifetime): Request {
  return one(life.effect, reply, setStep(key, value, condition, life, reply === oldValue));
}

/** With a condition, one script first checks every key, and then writes all of them or none. */
export function setAll(
  name: string,
  items: readonly unknown[],
  reply: Conversion,
  condition: Condition,
  life: Lifetime,
): Request {
  const checks = listOf<Step>();
  const writes = listOf<Step>();
  for (let i = 0; i < items.length; i += 2) {
    const key = toKey(items[i]);
    if (i + 1 === items.length) break;
    const value = toData(items[i + 1]);
    if (condition !== ALWAYS) checks.push(new Step('expect', key, listOf(condition.name, i === 0 ? 'first' : '')));
    if (condition === ALWAYS && life === FOREVER) writes.push(new Step('mset', key, undefined, value));
    else writes.push(setStep(key, value, condition === ALWAYS ? ALWAYS : EXPECTED, life));
  }
  if (items.length === 0 || items.length % 2 === 1) throw wrongArity(name);
  if (checks.length > BATCH_OPERATIONS) {
    throw new PackError(
      'INVALID_ARGUMENT',
      `${name.toUpperCase()} with a condition takes at most ${BATCH_OPERATIONS} packed keys, and was given ${checks.length}`,
    );
  }
  const request = new Request(life.effect, reply, checks.length > 0 ? [...checks, ...writes] : writes);
  request.isAtomic = checks.length > 0;
  return request;
}

/** Splits the arguments of MSETEX into its keys and values, and its options. */
export function countedPairs(name: string, args: readonly unknown[]): { pairs: unknown[]; rest: unknown[] } {
  if (args.length < 3) throw wrongArity(name);
  const count = integer(args[0], 'invalid numkeys value');
  if (count < 1 || count >= 2 ** 31) throw replyError('invalid numkeys value');
  const end = 1 + 2 * Number(count);
  if (end > args.length) throw replyError('wrong number of key-value pairs');
  return { pairs: args.slice(1, end), rest: args.slice(end) };
}
