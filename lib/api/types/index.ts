/*
 * The public methods, as the editor shows them. Three habits of TypeScript decide the order of a method's overloads:
 *
 * - Hover shows the first overload that fits the call. If that has no comment, it shows the comment of the method's
 *   first overload. So the overloads with named parameters come first, and the very first has the comment.
 * - A union of tuples can be spread only into a rest parameter. So a call such as `packSet(namespace, ...args)` needs
 *   an overload that takes everything after the namespace as `...args`.
 * - If two or three overloads fail, the error lists them all. If more fail, it reports only the last. So an overloaded
 *   method has at least four, and the last has plain parameters, which puts the error on the wrong argument.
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

/**
 * The methods that the import adds. Each takes a namespace, then the arguments of the plain command.
 *
 * @example
 * const nameOf = (client: PackCommands, id: number) => client.packGet('users', id);
 */
export interface PackCommands<Context extends ClientContext = { type: 'default' }>
  extends
    ReadCommands<Context>,
    WriteCommands<Context>,
    BulkCommands<Context>,
    CounterCommands<Context>,
    ExpiryCommands<Context>,
    UpdateCalls<Context>,
    NamespaceCalls<Context> {}
