import type { Data } from '../format/data';
import type { SCRIPTS } from '../ioredis/scripts.generated';

export type ScriptName = keyof typeof SCRIPTS;

/** A script's reply. Integers arrive as strings under ioredis's `stringNumbers`. */
export type Reply = Buffer | number | string | null | Error | Reply[];

/** A script's KEYS, which already carry the `keyPrefix`, and its ARGV after the clock that every script is given. */
export interface Payload {
  readonly keys: readonly Data[];
  readonly args: readonly Data[];
  /** Whether it is sure to write nothing. It then runs while the server has paused writes. */
  readonly readOnly?: boolean;
}

/** A place for the entries script in one of ioredis's auto-pipelines. */
export interface Place {
  readonly reply: Promise<Reply>;
  /** Whether no command of the application has been put behind it. */
  isLast(): boolean;
}

/** One server, for the commands that no key routes. */
export type Server = (command: string, ...args: Data[]) => Promise<Reply>;

/** What the queue needs of an ioredis client. */
export interface Sender {
  readonly isCluster: boolean;
  readonly autoPipelines: boolean;
  /** Whether commands of the application wait in an auto-pipeline, so that one sent now would pass them. */
  readonly isCollecting: boolean;

  /** Sends a script at once. `inFull` sends its source, even if the server should have it. */
  run(script: ScriptName, db: number, payload: Payload, inFull?: boolean): Promise<Reply>;

  /**
   * Takes a place in the auto-pipeline for `key`, if there can be one. `seal` is called when
   * that pipeline leaves, and gives the payload, or undefined if the place is no longer needed.
   */
  join(key: Data, seal: () => Payload | undefined): Place | undefined;

  /** Sends the auto-pipelines now. */
  sendCollected(): void;

  /** Lets the commands that `send` sends share their system calls. */
  together(send: () => void): void;
}

/** All that the layers below `client/` know of an ioredis client. */
export interface Connection extends Sender {
  readonly prefix: string;
  readonly stringNumbers: boolean;
  readonly isReady: boolean;
  /** The database that a command sent now would reach. */
  readonly db: number;
  /** Whether the server has EVALSHA_RO. */
  hasReadOnlyScripts: boolean;
  /** How far the server's clock is ahead of this one, in milliseconds. Set only if scripts cannot read it. */
  clockOffset: number | undefined;

  shaOf(script: ScriptName): string;

  /** Sends a command to the server that has `key`. */
  send(db: number, key: Data, command: string, ...args: Data[]): Promise<Reply>;

  /** Like `send`, for a command that the server may refuse in any way, even by hanging up. Gives undefined then. */
  ask(db: number, key: Data, command: string, ...args: Data[]): Promise<Reply | undefined>;

  masters(db: number): Server[];

  /** Like `masters`, with commands that behave as under `ask`, and give null for a refusal. */
  askMasters(db: number): Server[];

  /** For each master, one of `nameAt(0)`, `nameAt(1)`, … that it holds, as far as there is one. */
  onePerMaster(nameAt: (index: number) => string): string[];

  /** `lost`: the next command may reach another server. `found`: a server has come, or come back. */
  watch(listeners: { lost(): void; found(): void }): void;
}
