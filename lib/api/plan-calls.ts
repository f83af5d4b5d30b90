/** Makes the calls that a plan asks for, beside those of the application. */
import { Call, type Caller } from '../commands/call';
import { running } from '../commands/native';
import { type Conversion, Request } from '../commands/request';
import { ignore } from '../errors';
import { traitsOf } from '../ioredis/command-table';
import type { Session } from '../namespace/session';
import { Operation } from '../send/operation';
import type { CommandInfo } from '../server/commands';
import { timing } from '../timing';
import { keysToUnpack, mayCreatePackable, type Plan } from './planner';
import type { NamespacedKey, Step } from './step';

/** An operation, and the key that decides its namespace and its script. */
export type Placed = readonly [Operation, NamespacedKey];

/** The namespaces must be open. */
export function callOf(
  session: Session,
  placed: readonly Placed[],
  caller: Caller,
  { name = '', isAtomic = false, reply = ignore }: { name?: string; isAtomic?: boolean; reply?: Conversion } = {},
): Call {
  const handles = [...new Set(placed.map(([, { handle }]) => handle))];
  const operations = placed.map(([operation, { handle, isOutside = false }]) =>
    Object.assign(operation, { handleIndex: handles.indexOf(handle), isOutside }),
  );
  const request = Object.assign(new Request(reply, operations), { name, isAtomic });
  const call = new Call(session, handles, request, 'all binary', caller);
  void call.prepare();
  return call;
}

type Purpose = 'read' | 'write' | 'store' | 'keep' | 'pin' | 'unpin';

/** See lua/includes/unpacking.lua. `mayCreate`: a string or a hash may be there afterwards that was not packed before. */
export function unpacking(key: NamespacedKey, purpose: Purpose, mayCreate = purpose !== 'keep'): Placed {
  const { layout } = key.handle;
  const types = mayCreate && layout.mayHoldEntries ? layout.packedTypes.join(' ') : '';
  const args = ['', '', purpose, types, ...(purpose.endsWith('pin') ? [String(timing.pin)] : [])];
  const operation = new Operation(purpose === 'unpin' ? 'unpin' : 'unpack', key.key, args);
  operation.mayLeaveOrdinary = types !== '';
  return [operation, key];
}

/** The call that unpacks the keys of a native step and runs it. */
export function scriptedCall(session: Session, step: Step, { scriptKey }: Plan, caller: Caller): Call {
  const [key = scriptKey as NamespacedKey] = step.routed;
  const [operation, convert] = running(session.connection, step.command, step.info as CommandInfo, key.key);
  operation.shownKey = step.keys[0];
  const purpose = step.info?.flags.has('readonly') ? 'read' : (operation.name as Purpose);
  const unpackings = keysToUnpack(step).map((needed) => unpacking(needed, purpose, mayCreatePackable(step, needed)));
  const placed = [...unpackings, [operation, key] as const];
  // The script reads the key after writing it. A user who may only write has to be refused before the write.
  const rights =
    session.connection.isProxied && step.routed.length > 0 && purpose !== 'read' ? ['mget', ...step.keys] : undefined;
  for (const [one] of placed) one.rights = rights;
  return callOf(session, placed, caller, {
    name: traitsOf(step.command).name,
    isAtomic: true,
    reply: (replies) => convert(replies.at(-1) ?? null),
  });
}

/** Keeps a call from packing a key that another step needs as an ordinary key. */
export function keepOrdinary(call: Call, { unpacked }: Plan): void {
  const keys = new Set(unpacked.map(({ key }) => key.toString()));
  for (const operation of call.operations ?? []) {
    const { namespace } = call.handleOf(operation);
    if (!keys.has(operation.key.toString()) || !unpacked.some(({ handle }) => handle.namespace === namespace)) continue;
    operation.staysPlain = true;
    call.address(operation);
  }
}
