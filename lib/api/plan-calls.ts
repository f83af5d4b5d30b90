/** Makes the calls that a plan asks for, beside those of the application. */
import { Call, type Caller } from '../commands/call';
import { running } from '../commands/native';
import { type Conversion, Request } from '../commands/request';
import { ignore, PackError } from '../errors';
import { traitsOf } from '../ioredis/command-table';
import type { Command } from '../ioredis/internals';
import { mayWithhold } from '../ioredis/wire';
import type { Session } from '../namespace/session';
import { Operation } from '../send/operation';
import type { CommandInfo } from '../server/commands';
import { keysToUnpack, type Plan } from './planner';
import type { NamespacedKey, Step } from './step';

/** An operation, and the key that decides its namespace and its script. */
type Placed = readonly [Operation, NamespacedKey];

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

/** Makes an ordinary key of a key, if it is packed. `pinTime` is in milliseconds. */
export function unpacking(key: NamespacedKey, pinTime = ''): Placed {
  return [new Operation('unpack', key.key, ['', '', pinTime]), key];
}

/** The call that unpacks the keys of a native step and runs it. */
export function scriptedCall(session: Session, step: Step, { scriptKey }: Plan, caller: Caller): Call {
  const [key = scriptKey as NamespacedKey] = step.routed;
  const [operation, convert] = running(session.connection, step.command, step.info as CommandInfo, key.key);
  operation.shownKey = step.keys[0];
  return callOf(session, [...keysToUnpack(step).map((needed) => unpacking(needed)), [operation, key]], caller, {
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

/**
 * Unpacks and pins the keys that the plan wants unpacked first, and unpins them once `last` has been answered. These
 * calls skip the gate. There, an unpin would wait behind the rest of a pipeline, and nothing could be packed until its end.
 */
export function unpackFirst(session: Session, plan: Plan, last: Command, since: number | undefined): Promise<void> {
  const pinned = new Set(plan.pinned);
  const send = (placed: Placed[], isCommand = false) =>
    new Promise((resolve, reject) =>
      callOf(session, placed, { resolve, reject, isCommand }).sendNow(isCommand ? since : undefined),
    );
  const unpin = () => send(plan.pinned.map((key) => [new Operation('unpin', key.key), key])).catch(ignore);

  // After a lost connection, ioredis may write the command too late for its pins.
  const deadline = performance.now() + plan.pinTime / 2;
  if (pinned.size > 0) mayWithhold(last, () => (performance.now() < deadline ? undefined : heldUp(last)));
  const unpackings = plan.unpackedFirst.map((key) => unpacking(key, pinned.has(key) ? String(plan.pinTime) : ''));
  return send(unpackings, true).then(() => {
    if (pinned.size > 0) last.promise.then(unpin, unpin);
  });
}

function heldUp({ name }: Command): PackError {
  const message = `${name.toUpperCase()} was held up for so long that its keys may be packed again. Call it again`;
  return new PackError('ROUTED_KEY', message);
}
