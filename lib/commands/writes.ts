/** The operations of SET and MSET in all their forms. */
import { replyError } from '../errors';
import { type Data, toData, toKey } from '../format/data';
import { Condition, Operation } from '../send/operation';
import { listOf } from '../young';
import { FOREVER, integer, type Lifetime, wrongArity } from './arguments';
import { value as oldValue } from './replies';
import { ALWAYS, type Conversion, one, Request } from './request';

const EXPECTED = new Condition('EXPECTED');

/** The commonest writes have operations of their own, with fewer arguments. */
export function setOperation(key: Data, value: Data, condition: Condition, life: Lifetime, getsOld = false): Operation {
  if (condition === ALWAYS && !getsOld) {
    if (life === FOREVER) return new Operation('set', key, undefined, value);
    if (life.unit === 'PX') return new Operation('psetex', key, listOf(life.milliseconds), value).lasting(life);
  }
  const args = listOf(life.unit, life.milliseconds);
  return new Operation(getsOld ? 'getset' : 'setif', key, args, value, condition).lasting(life);
}

export function setOne(key: Data, value: Data, reply: Conversion, condition: Condition, life: Lifetime): Request {
  return one(reply, setOperation(key, value, condition, life, reply === oldValue));
}

/** With a condition, one script first checks every key, and then writes all of them or none. */
export function setAll(
  name: string,
  items: readonly unknown[],
  reply: Conversion,
  condition: Condition,
  life: Lifetime,
): Request {
  const checks = listOf<Operation>();
  // Only the last value of a key is written, because the scripts of a long call may be applied in any order.
  const writes = new Map<string, Operation>();
  for (let i = 0; i < items.length; i += 2) {
    const key = toKey(items[i]);
    if (i + 1 === items.length) break;
    const value = toData(items[i + 1]);
    if (condition !== ALWAYS) checks.push(new Operation('expect', key, listOf(condition.name, i === 0 ? 'first' : '')));
    writes.set(
      // A string key is well-formed, so it cannot start with a lone surrogate.
      typeof key === 'string' ? key : `\ud800${key.toString('latin1')}`,
      condition === ALWAYS && life === FOREVER
        ? new Operation('mset', key, undefined, value)
        : setOperation(key, value, condition === ALWAYS ? ALWAYS : EXPECTED, life),
    );
  }
  if (items.length === 0 || items.length % 2 === 1) throw wrongArity(name);
  const request = new Request(reply, [...checks, ...writes.values()]);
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
