import { replyError } from '../errors';
import type { Data } from '../format/data';
import { Effect } from '../server/batch';
import { INT64_MIN, integer, soleKey, text } from './arguments';
import { type Command, firstInteger, firstValue, type Request } from './request';

const add = (key: Data, amount: bigint): Request => ({
  steps: [{ letter: 'I', key, operand: String(amount) }],
  effect: Effect.store,
  reply: firstInteger,
});

export const incr: Command = (args) => add(soleKey('incr', args), 1n);

export const decr: Command = (args) => add(soleKey('decr', args), -1n);

export const incrby: Command = (args) => add(soleKey('incrby', args, 2), integer(args[1]));

export const decrby: Command = (args) => {
  const key = soleKey('decrby', args, 2);
  const amount = integer(args[1]);
  if (amount === INT64_MIN) throw replyError('decrement would overflow');
  return add(key, -amount);
};

export const incrbyfloat: Command = (args) => ({
  steps: [{ letter: 'F', key: soleKey('incrbyfloat', args, 2), operand: text(args[1]) }],
  effect: Effect.store,
  reply: firstValue,
});
