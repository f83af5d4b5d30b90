import type { Data } from '../format/data';
import type { Traits } from '../ioredis/command-table';
import type { Client, Command } from '../ioredis/internals';
import type { OpenOptions } from '../namespace/reconcile';
import type { Ticket } from '../send/gate';
import type { ParsedCall } from './pending';

/** Gives a promise while a native command cannot be sent yet. */
export type Check = () => Promise<unknown> | undefined;

export interface Route {
  readonly namespace: string;
  readonly options: OpenOptions;
  /** The packed key of a name that the route covers. */
  keyOf(name: Data): Data;
}

/** What a client's routes do to its ordinary commands. lib/routes/ implements it. */
export interface Routing {
  readonly routes: readonly Route[];
  routeOf(name: Data): Route | undefined;
  /** The number by which the gate knows a routed key. */
  idOf(name: Data): number | undefined;
  /** Whether any of the following could have something to say about the command. */
  concerns(command: Command, traits?: Traits): boolean;
  /** The pack call that takes the command's place. */
  parse(command: Command): ParsedCall | undefined;
  /** For a command that cannot work on packed keys, and is sent as it is until a move begins. */
  checkOf(command: Command): Check | undefined;
  /** For a SCAN or KEYS outside a transaction, the ticket that answers it. */
  scanOf(command: Command, node: Client): Ticket | undefined;
}
