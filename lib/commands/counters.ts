import { replyError } from '../errors';
import type { Data } from '../format/data';
import { Effect } from '../server/batch';
import { INT64_MIN, integer, soleKey, text } from './arguments';
import { type Command, firstInteger, firstValue, type Request, OneKey } from './request';

const add = (key: Data, amount: bigint): Request =>
  new OneKey(Effect.store, firstInteger, 'I', key, undefined, undefined, String(amount));

export const incr: Command = (args) => add(soleKey('incr', args), 1n);

export const decr: Command = (args) => add(soleKey('decr', args), -1n);

export const incrby: Command = (args) => add(soleKey('incrby', args, 2), integer(args[1]));

export const decrby: Command = (args) => {
  const key = soleKey('decrby', args, 2);
  const amount = integer(args[1]);
  if (amount === INT64_MIN) throw replyError('decrement would overflow');
  return add(key, -amount);
};

export const incrbyfloat: Command = (args) =>
  new OneKey(Effect.store, firstValue, 'F', soleKey('incrbyfloat', args, 2), undefined, undefined, text(args[1]));
