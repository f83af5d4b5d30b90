import type { Data } from '../format/data';
import type { Reply } from '../ioredis/connection';
import { Condition, type Operation } from '../send/operation';
import { listOf } from '../young';

export const ALWAYS = new Condition('');

/** Turns replies into what this client and this form of the command return. */
export interface Reader {
  value(reply: Reply | undefined): Data | null;
  integer(reply: Reply | undefined): number | string;
  /** For a reply that is a double in RESP3. */
  float(reply: Reply | undefined): Data | number | null;
  /** For keys and values in turn, which are a map in RESP3. */
  map(items: Buffer[]): unknown;
  status(text: string): Data;
}

/** Takes one reply per operation, none of them an error. Values are already decoded. */
export type Conversion<T = unknown> = (replies: readonly Reply[], read: Reader) => T;

/** What a command's arguments ask for: its operations, and how their replies make its own. */
export class Request<T = unknown> {
  /** The command's name, for a tracer. */
  name = '';
  /** Whether its operations must share one script. */
  isAtomic = false;
  /** Whether values are left in their stored form. */
  isRaw = false;
  /** Whether a read takes a key of any type, and a value whose model is gone never counts as evicted. */
  isForTool = false;

  constructor(
    readonly reply: Conversion<T>,
    readonly operations: readonly Operation[],
  ) {}
}

export function one<T>(reply: Conversion<T>, operation: Operation): Request<T> {
  return new Request(reply, listOf(operation));
}
