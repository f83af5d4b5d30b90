import { isMap } from 'node:util/types';
import { type Data, toKey, toValue } from '../format/data';
import { Effect } from '../server/batch';
import { listOf } from '../server/young';
import { wrongArity } from './arguments';
import type { Command, Request, Step } from './request';

/** Spreads arrays as ioredis does. Unlike `flat`, it keeps their holes, to be refused as undefined. */
function spread(args: unknown[]): unknown[] {
  const items = listOf<unknown>();
  for (const arg of args) {
    if (Array.isArray(arg)) for (const item of arg) items.push(item);
    else items.push(arg);
  }
  return items;
}

/** A class, for the reason given at `listOf`. */
class BulkStep implements Step {
  constructor(
    readonly letter: string,
    readonly key: Data,
    readonly value?: Data,
  ) {}
}

const onKeys =
  (command: string, letter: string, effect: Effect, reply: Request['reply']): Command =>
  (args) => {
    const steps = spread(args).map((key) => new BulkStep(letter, toKey(key)));
    if (steps.length === 0) throw wrongArity(command);
    return { steps, effect, reply };
  };

const sum: Request['reply'] = (replies, read) =>
  read.integer(replies.reduce<number>((total, reply) => total + Number(reply), 0));

export const del = onKeys('del', 'd', Effect.remove, sum);

export const exists = onKeys('exists', 'e', Effect.read, sum);

export const mget = onKeys('mget', 'g', Effect.read, (replies, read) => replies.map((reply) => read.value(reply)));

/** Keys and values in turn, from any of the shapes that ioredis's `mset` takes. */
function alternating(args: unknown[]): unknown[] {
  const [only] = args;
  if (args.length !== 1 || typeof only !== 'object' || only === null || Array.isArray(only) || Buffer.isBuffer(only)) {
    return spread(args);
  }
  const items: unknown[] = [];
  for (const [key, value] of isMap(only) ? only : Object.entries(only)) items.push(key, value);
  return items;
}

export const mset: Command = (args) => {
  const items = alternating(args);
  const steps = listOf<Step>();
  for (let i = 0; i < items.length; i += 2) {
    const key = toKey(items[i]);
    if (i + 1 < items.length) steps.push(new BulkStep('s', key, toValue(items[i + 1])));
  }
  if (items.length === 0 || items.length % 2 === 1) throw wrongArity('mset');
  return { steps, effect: Effect.store, reply: () => 'OK' };
};
