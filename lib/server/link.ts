import type { Data } from '../format/data';
import type { SCRIPTS } from './scripts.generated';

export type ScriptName = keyof typeof SCRIPTS;

/** A script's reply. Integers arrive as strings under ioredis's `stringNumbers`. */
export type Reply = Buffer | number | string | null | Error | Reply[];

/** A script's KEYS, which already carry the `keyPrefix`, and its ARGV. */
export interface Payload {
  readonly keys: readonly Data[];
  readonly args: readonly Data[];
}

/** A script that waits in an auto-pipeline. */
export interface Ticket {
  readonly reply: Promise<Reply>;
  /** Whether an operation added to it now would still be in order with the application's own commands. */
  readonly isOpen: () => boolean;
}

export type OnLostScript = (error: Error) => void;

/** One server, for the commands that no key routes. */
export type Server = (command: string, ...args: Data[]) => Promise<Reply>;

/** All that the layers below `client/` know of an ioredis client. */
export interface Link {
  readonly isCluster: boolean;
  readonly prefix: string;
  readonly stringNumbers: boolean;
  readonly autoPipelines: boolean;
  readonly isReady: boolean;
  /** Whether this is one connection, with no auto-pipeline collecting or running. */
  readonly isQuiet: boolean;
  /** The database that a command sent now would reach. */
  readonly db: number;

  /**
   * Sends a script at once. `onLostScript` is called in the very step in which NOSCRIPT
   * arrives, before any code that awaits an earlier reply can send something newer.
   */
  run(script: ScriptName, db: number, payload: Payload, onLostScript?: OnLostScript): Promise<Reply>;

  /** Puts the entries script into the auto-pipeline for `key`. `seal` is called when it leaves. */
  enqueue(key: Data, seal: () => Payload, onLostScript?: OnLostScript): Ticket;

  masters(db: number): Server[];

  /** For each master, one of `nameAt(0)`, `nameAt(1)`, … that it holds, as far as there is one. */
  onePerMaster(nameAt: (index: number) => string): string[];

  /** `lost`: the next command may reach another server. `found`: a server has come, or come back. */
  watch(listeners: { lost(): void; found(): void }): void;
}
