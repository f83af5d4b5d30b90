/** Reads the options of SET, GETEX, MSETEX, DELEX and EXPIRE. */
import { PackError, replyError } from '../errors';
import { toData } from '../format/data';
import { FOREVER, isTimeUnit, KEEP, type Lifetime, lifetime, syntaxError, text, word } from './arguments';
import { Condition } from '../send/operation';
import { ALWAYS } from './request';

/** The options of SET, GETEX and MSETEX. Each may repeat, but not stand beside its opposite. */
export class SetOptions {
  condition = ALWAYS;
  get = false;
  /** A time unit, KEEPTTL or PERSIST. */
  unit: string | undefined;
  private time: unknown;

  constructor(args: readonly unknown[], from: number, allowed: readonly string[]) {
    for (let i = from; i < args.length; i++) {
      const name = word(args[i]);
      const hasArgument = i + 1 < args.length;
      if (isTimeUnit(name) ? hasArgument : (name === 'KEEPTTL' || name === 'PERSIST') && allowed.includes(name)) {
        if ((this.unit ?? name) !== name) throw syntaxError();
        this.unit = name;
        if (isTimeUnit(name)) this.time = args[++i];
      } else if (!allowed.includes(name) || (name.startsWith('IF') && !hasArgument)) {
        throw syntaxError();
      } else if (name === 'GET') {
        this.get = true;
      } else {
        if ((this.condition.name || name) !== name) throw syntaxError();
        this.condition = name === 'NX' || name === 'XX' ? new Condition(name) : comparison(name, args[++i]);
      }
    }
  }

  lifetime(command: string): Lifetime {
    return isTimeUnit(this.unit) ? lifetime(command, this.unit, this.time) : this.unit === 'KEEPTTL' ? KEEP : FOREVER;
  }
}

export const COMPARISONS = ['IFEQ', 'IFNE', 'IFDEQ', 'IFDNE'];

export function comparison(name: string, value: unknown): Condition {
  if (name === 'IFEQ' || name === 'IFNE') return new Condition(name, toData(value));
  if (!COMPARISONS.includes(name)) throw replyError('Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE');
  throw new PackError(
    'UNSUPPORTED_CALL',
    `${name} compares a digest, which a packed key does not have. Give the value itself, with IFEQ or IFNE`,
  );
}

/** The conditions of EXPIRE, as lua/includes/decide.lua takes them. */
export function expireCondition(args: readonly unknown[], from: number): string {
  let [nx, xx, gt, lt] = [false, false, false, false];
  for (let i = from; i < args.length; i++) {
    const name = word(args[i]);
    if (name === 'NX') nx = true;
    else if (name === 'XX') xx = true;
    else if (name === 'GT') gt = true;
    else if (name === 'LT') lt = true;
    else throw replyError(`Unsupported option ${text(args[i])}`);
  }
  if (nx && (xx || gt || lt)) throw replyError('NX and XX, GT or LT options at the same time are not compatible');
  if (gt && lt) throw replyError('GT and LT options at the same time are not compatible');
  return nx ? 'NX' : gt ? 'GT' : lt ? (xx ? 'XX LT' : 'LT') : xx ? 'XX' : '';
}
