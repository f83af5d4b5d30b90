/** Keeps keys ordinary for a command that cannot run in a script. See lua/includes/placeholder.lua. */
import { ignore, PackError } from '../errors';
import { traitsOf } from '../ioredis/command-table';
import type { Client, Command, Reply } from '../ioredis/internals';
import { sendStandIn, standInFor } from '../ioredis/pipelines';
import { mayWithhold, whenWritten } from '../ioredis/wire';
import type { Session } from '../namespace/session';
import { timing } from '../timing';
import { callOf, type Placed, unpacking } from './plan-calls';
import type { Plan } from './planner';

/** A command is written in the first half of its pin's time, and blocks for a third of that time at most. */
const [WRITTEN_WITHIN, LONGEST_SLICE] = [1 / 2, 1 / 3];

/** The commands that write to a key when they stop blocking. Their last argument is a timeout in seconds. */
const BLOCKING_MOVES = new Set(['blmove', 'brpoplpush']);

interface Pins {
  /** Whether a command may still be written. After a lost connection, ioredis may write it much later. */
  areFresh(): boolean;
  release(): void;
}

/** These calls skip the gate. There, an unpin would wait behind the rest of a pipeline, and delay all packing. */
async function pin(session: Session, { unpackedFirst, pinned }: Plan, since?: number): Promise<Pins> {
  const send = (placed: Placed[], isCommand = false) =>
    new Promise((resolve, reject) =>
      callOf(session, placed, { resolve, reject, isCommand }).sendNow(isCommand ? since : undefined),
    );
  const toPin = new Set(pinned);
  const sentAt = performance.now();
  const age = () => (performance.now() - sentAt) / timing.pin;
  await send(
    unpackedFirst.map((key) => unpacking(key, toPin.has(key) ? 'pin' : 'keep')),
    true,
  );
  return {
    areFresh: () => pinned.length === 0 || age() < WRITTEN_WITHIN,
    release() {
      // Once a pin has ended, the count may be that of other holders.
      if (pinned.length > 0 && age() < 1) send(pinned.map((key) => unpacking(key, 'unpin'))).catch(ignore);
    },
  };
}

/** Unpacks and pins the keys that the plan wants unpacked first, and unpins them once `last` has been answered. */
export async function unpackFirst(session: Session, plan: Plan, last: Command, since?: number): Promise<void> {
  let pins = await pin(session, plan, since);
  // The script may have waited behind a blocking command.
  if (!pins.areFresh()) {
    pins.release();
    pins = await pin(session, plan);
  }
  const { name, mayBlock } = traitsOf(last);
  // A command that only waits for data harms no packed key, so ioredis may send it again at any time.
  const isHarmless = mayBlock && !BLOCKING_MOVES.has(name);
  if (plan.pinned.length > 0 && !isHarmless) mayWithhold(last, () => (pins.areFresh() ? undefined : heldUp(last)));
  const release = () => pins.release();
  last.promise.then(release, release);
}

function heldUp({ name }: Command): PackError {
  const message = `${name.toUpperCase()} was held up for so long that its keys may be packed again. Call it again`;
  return new PackError('ROUTED_KEY', message);
}

/** Whether the command could write to its destination after the pin has ended. */
export function outlastsPin({ pinned }: Plan, command: Command): boolean {
  const timeout = String(command.args.at(-1));
  const seconds = /^\d{1,12}(?:\.\d+)?$/.test(timeout) ? Number(timeout) || Infinity : 0;
  return pinned.length > 0 && BLOCKING_MOVES.has(traitsOf(command).name) && 1000 * seconds > LONGEST_SLICE * timing.pin;
}

/** Sends such a command again and again with a short timeout, each time under a new pin, and settles it. */
export async function sendInSlices(session: Session, node: Client, plan: Plan, command: Command): Promise<void> {
  const { blockingTimeout = 0 } = node.options as { blockingTimeout?: number };
  const timeout = 1000 * Number(String(command.args.at(-1))) || blockingTimeout || Infinity;
  // A command can also end at the gate, by `commandTimeout`.
  let endsAt: number | undefined;
  const end = () => (endsAt = 0);
  command.promise.then(end, end);
  let reply: Reply = null;
  while (performance.now() < (endsAt ?? Infinity)) {
    const pins = await pin(session, plan);
    const left = (endsAt ??= performance.now() + timeout) - performance.now();
    const time = Math.max(Math.min(left, LONGEST_SLICE * timing.pin), 10);
    const slice = standInFor(command);
    Object.assign(slice, { args: [...command.args.slice(0, -1), (time / 1000).toFixed(3)] });
    let writtenAt = -Infinity;
    whenWritten(slice, () => {
      writtenAt = pins.areFresh() && endsAt !== 0 ? performance.now() : -Infinity;
      return writtenAt > 0 ? [slice.name, ...slice.args] : ['ping'];
    });
    session.outbox.flush();
    const [error, own = null] = await new Promise<[unknown, Reply?]>((resolve) => {
      sendStandIn(node, slice, false, (...outcome) => resolve(outcome));
    });
    pins.release();
    if (error) throw error as Error;
    reply = writtenAt < 0 ? null : own;
    // An early null is the work of CLIENT UNBLOCK.
    if (Buffer.isBuffer(reply) || performance.now() - writtenAt < 0.9 * time) break;
  }
  command.resolve(reply);
}
