/** Decides whether one script can take a whole transaction, and what has to happen before its first step. */
import type { Call, Caller } from '../commands/call';
import { permitting } from '../commands/native';
import { ignore } from '../errors';
import type { Session } from '../namespace/session';
import { MOST_BUCKETS } from '../send/batch';
import { Operation, Sequence } from '../send/operation';
import { listOf } from '../young';
import { PackStep } from './pack-call';
import { type Anchor, callOf, unpack } from './scripted';
import type { Part } from './transaction-part';

export interface Plan {
  /** Set if one script can take it all. */
  readonly operations?: Operation[];
  /** The calls of that script that stand for no step. */
  readonly preliminary: readonly Call[];
  /** The keys to unpack before the transaction is sent. */
  readonly packed: readonly Anchor[];
}

/** The transaction, which waits for each call that is made for it. */
export interface Waiter {
  /** The caller of the call that runs a native part. */
  awaitResult(part: Part): Caller;
  /** The caller of a call whose failure discards the transaction, in the name of that part. */
  awaitCheck(part: Part): Caller;
}

/** It also gives a call to each native part that a script is going to run. */
export function planTransaction(
  session: Session,
  parts: readonly Part[],
  mayBeOneScript: boolean,
  waiter: Waiter,
): Plan {
  const routed = parts.flatMap((part) => part.anchors());
  const abroad = parts.flatMap(({ scripted }) => scripted?.abroad ?? []);
  const own = listOf<Operation>();
  for (const { call } of parts) for (const operation of call?.operations ?? []) own.push(operation);
  if (routed.length > 0) for (const { call } of parts) if (call) keepPlain(call, routed);

  const [first] = own;
  const parent = parts.find(({ call }) => call?.operations?.length)?.call;
  const anchor =
    first && parent ? { handle: parent.handleOf(first), key: first.key, isOutside: first.isOutside } : routed[0];
  const bucket = first?.bucket ?? parts.find(({ scripted }) => scripted?.anchors.length)?.scripted?.keys[0]?.toString();
  const mayRunNatives = anchor?.handle.layout.mayTouchAnyKey === true && session.server.checksRights;
  const canRun = ({ scripted }: Part) =>
    mayRunNatives && scripted?.info?.arity !== undefined && scripted.canRun(bucket);
  const isOneScript =
    mayBeOneScript &&
    own.length + routed.length <= MOST_BUCKETS &&
    own.every(({ group, layout }) => group === first?.group && layout.db === first.layout.db) &&
    parts.every((part) => !part.isNative || canRun(part));

  for (const part of parts) {
    const { scripted } = part;
    if (scripted && (isOneScript || (scripted.anchors.length > 0 && scripted.canRun())))
      part.call = scripted.run(waiter.awaitResult(part), anchor);
  }
  if (!isOneScript) return { preliminary: [], packed: [...routed, ...abroad] };

  const preliminary = anchor ? preliminaries(session, parts, anchor, waiter) : [];
  const [operations, sequence] = [listOf<Operation>(), new Sequence('atomic')];
  const add = (call: Call | undefined) => {
    for (const operation of call?.operations ?? []) operations.push(Object.assign(operation, { sequence }));
  };
  for (const call of preliminary) add(call);
  for (const { call } of parts) add(call);
  return { operations, preliminary, packed: abroad };
}

/** What the script does before it changes anything: the checks of Redis before it queues a step, and unpacking. */
function preliminaries(session: Session, parts: readonly Part[], anchor: Anchor, waiter: Waiter): Call[] {
  const check = (part: Part, operation: Operation) =>
    callOf<unknown>(session, [[operation, anchor]], ignore, waiter.awaitCheck(part));
  const calls = listOf<Call>();
  let needsRoom: Part | undefined;
  for (const part of parts) {
    const { step, scripted, call } = part;
    const anchors = part.anchors();
    if (scripted) calls.push(check(part, permitting(scripted.command, scripted.keys, anchor.key)));
    // Nothing has changed before the first step, so the script can still stop there.
    if (anchors.length > 0 && part !== parts[0]) calls.push(unpack(session, anchors, waiter.awaitCheck(part)));
    if (scripted ? scripted.info?.flags.has('denyoom') : call?.needsRoom && !(step instanceof PackStep))
      needsRoom ??= part;
  }
  if (needsRoom) calls.unshift(check(needsRoom, new Operation('room', anchor.key)));
  return calls;
}

/** Keeps a call from packing a key that a step of its transaction needs as an ordinary key. */
function keepPlain(call: Call, needed: readonly Anchor[]): void {
  const keys = new Set(needed.map(({ key }) => key.toString()));
  for (const operation of call.operations ?? []) {
    const { namespace } = call.handleOf(operation);
    if (!keys.has(operation.key.toString()) || !needed.some(({ handle }) => handle.namespace === namespace)) continue;
    operation.staysPlain = true;
    call.address(operation);
  }
}
