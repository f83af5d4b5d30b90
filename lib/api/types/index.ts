/*
 * The public methods, as the editor shows them. A method has one signature where that is enough, because TypeScript
 * then puts a short error on the wrong argument. If two or three overloads fail, it lists them all. If four fail, it
 * reports only the last, which is why `packSet` and `packIncrex` end in an overload that takes any options.
 */
import type { ClientContext } from 'ioredis';
import type { BulkCommands } from './bulk';
import type { CounterCommands } from './counters';
import type { ExpiryCommands } from './expiry';
import type { NamespaceCalls } from './namespaces';
import type { ReadCommands } from './reads';
import type { UpdateCalls } from './update';
import type { WriteCommands } from './writes';

export type { OnClient, PackClientCall, PackKey, PackValue } from './arguments';
export type { PackScanStreamOptions } from './namespaces';
export type { UpdateOptions } from './update';

/** The methods that the import adds. Each takes a namespace, then the arguments of the plain command. */
export interface PackCommands<Context extends ClientContext = { type: 'default' }>
  extends
    ReadCommands<Context>,
    WriteCommands<Context>,
    BulkCommands<Context>,
    CounterCommands<Context>,
    ExpiryCommands<Context>,
    UpdateCalls<Context>,
    NamespaceCalls<Context> {}
