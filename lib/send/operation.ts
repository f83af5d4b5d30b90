import type { Data } from '../format/data';
import type { Reply } from './connection';

/** What an operation may do, as bits. */
export const Effect = { read: 0, store: 1, remove: 2, either: 3 } as const;
export type Effect = (typeof Effect)[keyof typeof Effect];

/** A namespace, as far as a script has to be told about it. */
export interface Target {
  readonly db: number;
  readonly reshardTimeout: number;
  /** Set once a script has found that the stored manifest gives another layout. */
  isStale: boolean;
  /** Adds what lua/includes/enter.lua reads to a script's arguments, and any names that have to be declared. */
  introduce(args: Data[], declared: Data[], stores: boolean): void;
}

/** The call that an operation is a part of. */
export interface Owner {
  accept(index: number, reply: Reply): void;
  /** Prepares an operation to be sent again, after the script found its layout stale or could not compare its value. */
  revise(operation: Operation): Promise<void>;
  /** Addresses an operation again, by the layout that is in force now. */
  address(operation: Operation): void;
}

/** One step of the entries script, on one key. Its owner addresses it before it is queued. */
export class Operation {
  target!: Target;
  bucket = '';
  /** Equal for operations that may share a script, because one server is sure to have their buckets. */
  group = '';
  /** Equal for operations on one key. Two keys that share it merely wait for each other. */
  keyId = 0;
  /** The field, and the further arguments that lua/includes/decide.lua lists. */
  args!: Data[];
  bytes = 0;
  /** A further name that the script may touch. */
  declares: string | undefined;
  /** Whether only the client may be able to decide its condition, so that it may have to be sent twice. */
  mayReturn = false;
  /** Whether an earlier call on its key was unanswered when it was queued. */
  follows = false;
  /** Why the server last turned it away, and how often it has. */
  refusal: Reply = null;
  refusals = 0;

  constructor(
    readonly name: string,
    readonly effect: Effect,
    readonly owner: Owner,
    readonly index: number,
  ) {}
}
