import type { Data } from '../format/data';
import type { Namespace } from '../namespace/namespace';
import type { Reply } from '../send/connection';
import type { Effect } from '../send/operation';
import { listOf } from '../young';
import type { Lifetime } from './arguments';

/** The operations of lua/includes/decide.lua, which lists their arguments. */
export type OperationName =
  | 'get'
  | 'mget'
  | 'getdel'
  | 'getex'
  | 'getset'
  | 'exists'
  | 'type'
  | 'pttl'
  | 'pexpiretime'
  | 'set'
  | 'mset'
  | 'psetex'
  | 'setif'
  | 'expect'
  | 'expire'
  | 'del'
  | 'delex'
  | 'incrby'
  | 'incrbyfloat'
  | 'increx';

/** When a write or a delete applies. `STORED` compares the exact stored bytes; `EXPECTED` follows `expect` steps. */
export class Condition {
  /** Stored bytes that the script could not compare, and that the client has decoded and found equal or different. */
  equal: Buffer | undefined;
  different: Buffer | undefined;

  constructor(
    readonly name: '' | 'NX' | 'XX' | 'IFEQ' | 'IFNE' | 'STORED' | 'EXPECTED',
    readonly value: Data = '',
  ) {}
}

export const ALWAYS = new Condition('');

const NONE: readonly Data[] = [];

/** One operation on one key, before the namespace's layout is known. */
export class Step {
  /** Set if the key belongs to another namespace than its call, as routed keys can. */
  namespace: Namespace | undefined;
  /** Set for a key that no route covers, in a call with routed keys. `key` is then its whole name. */
  isOutside = false;
  /** The lifetime that is among its `args`, if there is one. */
  life: Lifetime | undefined;

  /** The operation's arguments are the value, the condition and `args`, in this order. */
  constructor(
    readonly name: OperationName,
    public key: Data,
    readonly args = NONE,
    readonly value?: Data,
    readonly condition?: Condition,
  ) {}

  lasting(life: Lifetime): this {
    this.life = life;
    return this;
  }
}

/** Turns replies into what this client and this form of the command return. */
export interface Reader {
  value(reply: Reply | undefined): Data | null;
  integer(reply: Reply | undefined): number | string;
  status(text: string): Data;
}

/** Takes one reply per step, none of them an error. Values are already decoded. */
export type Conversion<T = unknown> = (replies: readonly Reply[], read: Reader) => T;

/** A call with its arguments checked. */
export class Request<T = unknown> {
  /** Whether its steps must share one script. */
  isAtomic = false;
  /** Whether values are left in their stored form. */
  isRaw = false;

  constructor(
    readonly effect: Effect,
    readonly reply: Conversion<T>,
    readonly steps: readonly Step[],
  ) {}
}

export function one<T>(effect: Effect, reply: Conversion<T>, step: Step): Request<T> {
  return new Request(effect, reply, listOf(step));
}
