import type { Data } from '../format/data';
import type { Effect } from '../server/batch';
import type { Reply } from '../server/link';
import { listOf } from '../server/young';

/** One operation on one key, before the namespace's layout is known. See lua/includes/operations.lua. */
export interface Step {
  readonly letter: string;
  /** From `toKey`. */
  readonly key: Data;
  readonly value?: Data;
  /** In place of `value`: bytes that are encoded already. */
  readonly stored?: Data;
  readonly flags?: Data;
  readonly operand?: Data;
  /** A key outside the namespace that the operation touches. */
  readonly declares?: Data;
}

/** Turns a script's replies into what this client and this form of the command return. */
export interface Reader {
  value(reply: Reply | undefined): Data | null;
  integer(reply: Reply | undefined): number | string;
}

/** A call with its arguments checked. */
export interface Request<T = unknown> {
  readonly steps: readonly Step[];
  readonly effect: Effect;
  /** Takes one reply per step, none of them an error. */
  readonly reply: (replies: readonly Reply[], read: Reader) => T;
}

/** A request of one step, which is the request itself. A class, for the reason given at `listOf`. */
export class OneKey implements Request, Step {
  readonly steps: readonly Step[] = listOf(this);

  constructor(
    readonly effect: Effect,
    readonly reply: Request['reply'],
    readonly letter: string,
    readonly key: Data,
    readonly value?: Data,
    readonly flags?: string,
    readonly operand?: string,
  ) {}
}

/** A command, from which its client, pipeline, Buffer and callback forms are made. Takes the arguments after the namespace. */
export type Command = (args: unknown[]) => Request;

export const firstValue: Request['reply'] = (replies, read) => read.value(replies[0]);
export const firstInteger: Request['reply'] = (replies, read) => read.integer(replies[0]);
