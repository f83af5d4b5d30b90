import { replyError } from '../errors';
import { toKey } from '../format/data';
import { Effect } from '../server/batch';
import { rest, soleKey, text, type TimeUnit, when, word, wrongArity } from './arguments';
import { type Command, firstInteger, type Request, OneKey } from './request';
import { effectOf } from './strings';

const CONDITIONS = new Map([
  ['NX', 'n'],
  ['XX', 'x'],
  ['GT', '>'],
  ['LT', '<'],
]);

function parseConditions(args: unknown[]): string {
  const flags = new Set<string>();
  for (const arg of args) {
    const flag = CONDITIONS.get(word(arg));
    if (!flag) throw replyError(`Unsupported option ${text(arg)}`);
    flags.add(flag);
  }
  if (flags.has('n') && flags.size > 1) {
    throw replyError('NX and XX, GT or LT options at the same time are not compatible');
  }
  if (flags.has('>') && flags.has('<')) throw replyError('GT and LT options at the same time are not compatible');
  return [...flags].join('');
}

const expireIn =
  (command: string, unit: TimeUnit): Command =>
  (args) => {
    const key = toKey(args[0]);
    if (args.length < 2) throw wrongArity(command);
    const conditions = parseConditions(rest(args, 2));
    const deadline = when(command, unit, args[1], false);
    return new OneKey(
      effectOf(deadline),
      firstInteger,
      'X',
      key,
      undefined,
      conditions + deadline.flag,
      deadline.milliseconds,
    );
  };

export const expire = expireIn('expire', 'EX');
export const pexpire = expireIn('pexpire', 'PX');
export const expireat = expireIn('expireat', 'EXAT');
export const pexpireat = expireIn('pexpireat', 'PXAT');

export const persist: Command = (args) => new OneKey(Effect.store, firstInteger, 'X', soleKey('persist', args));

export const pttl: Command = (args) => new OneKey(Effect.read, firstInteger, 't', soleKey('pttl', args));

const inSeconds: Request['reply'] = (replies, read) => {
  const milliseconds = Number(replies[0]);
  return read.integer(milliseconds < 0 ? milliseconds : Math.round(milliseconds / 1000));
};

export const ttl: Command = (args) => new OneKey(Effect.read, inSeconds, 't', soleKey('ttl', args));
