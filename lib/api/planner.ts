/**
 * Decides, for a list of steps, what runs in a script, what is unpacked first, and what goes natively. It sends nothing.
 *
 * A list is a lone native command, or the steps of a transaction. A pipeline is a row of such lists. A lone pack call
 * always runs in a script and unpacks nothing, so it goes to the gate without a plan.
 */
import { isScriptable } from '../commands/native';
import { slotOf } from '../format/slots';
import { traitsOf } from '../ioredis/command-table';
import type { Session } from '../namespace/session';
import { MOST_BUCKETS } from '../send/batch';
import type { Operation } from '../send/operation';
import { listOf } from '../young';
import { PipelinedCall } from './pack-call';
import type { NamespacedKey, Step } from './step';

/** `multi` is a transaction that has to be a real MULTI, for example because it follows a WATCH. */
export type ListKind = 'lone' | 'transaction' | 'multi';

export interface Plan {
  /** Whether one script takes all the steps. Otherwise a lone command goes natively, and a transaction as a MULTI. */
  readonly isOneScript: boolean;
  /** The native steps that a script runs, each just after it has unpacked the step's keys. */
  readonly scripted: readonly Step[];
  /** A key of the script, with which those operations go that have no key of their own. */
  readonly scriptKey: NamespacedKey | undefined;
  /** The keys that have to be ordinary keys when their steps run. No other step may pack them. */
  readonly unpacked: readonly NamespacedKey[];
  /** The keys to unpack in a round trip before the steps are sent. */
  readonly unpackedFirst: readonly NamespacedKey[];
  /** Those among them that no client may pack again until the steps are answered. */
  readonly pinned: readonly NamespacedKey[];
  /** The keys that may stay ordinary afterwards, until they are packed again. */
  readonly leftUnpacked: readonly NamespacedKey[];
  /** Whether to send the command as it is first. If it finds something, its key is an ordinary one, and it is done. */
  readonly mayReadFirst: boolean;
}

/** The ACL categories of the commands that make keys of a type that is never packed. */
const OTHER_TYPES = ['@list', '@set', '@sortedset', '@stream', '@geo'];

const NONE: readonly never[] = [];

/** The steps must be prepared. */
export function plan(session: Session, steps: readonly Step[], kind: ListKind): Plan {
  const lone = kind === 'lone' ? steps[0] : undefined;
  const blocks = lone !== undefined && traitsOf(lone.command).mayBlock;
  const unpacked = steps.flatMap(keysToUnpack);
  const inOtherDb = steps.flatMap((step) => step.inOtherDb);
  const scriptKey = firstCallKey(steps) ?? unpacked[0];

  const runsByItself = (step: Step) => step.routed.length > 0 && canRunInScript(session, step);
  const isOneScript = lone
    ? runsByItself(lone)
    : kind === 'transaction' && fitOneScript(session, steps, scriptKey, unpacked.length);
  const scripted = steps.filter((step) => step.isNative && (isOneScript || runsByItself(step)));

  // Only the client can decode a value. One script can stop to ask it, but a native command or a MULTI cannot.
  const first = isOneScript ? inOtherDb : [...unpacked, ...inOtherDb];
  const unpackedFirst = blocks && !first.some(mayBePacked) ? NONE : first;
  const mayBeLeft = (key: NamespacedKey) => !lone || !isOneScript || mayCreatePackable(lone, key);
  return {
    isOneScript,
    scripted,
    scriptKey,
    unpacked,
    unpackedFirst,
    pinned: lone && !blocks && readsOtherType(lone) ? NONE : unpackedFirst.filter(mayBePackedAgain),
    leftUnpacked: blocks ? NONE : unpacked.filter((key) => mayBeLeft(key) && key.handle.layout.packs('string')),
    mayReadFirst: lone !== undefined && !blocks && readsOneRoutedKey(lone),
  };
}

/**
 * The routed keys of a native command, and the key of a routed IFEQ or IFNE. Only the client can compare a compressed
 * value, and a transaction cannot stop half-way to ask it.
 */
export function keysToUnpack({ isNative, routed, source, call }: Step): readonly NamespacedKey[] {
  if (isNative || !call || source instanceof PipelinedCall) return routed;
  const [operation] = call.operations ?? NONE;
  const condition = operation?.condition?.name;
  const compares = operation && (condition === 'IFEQ' || condition === 'IFNE');
  return compares ? [{ handle: call.handleOf(operation), key: operation.key }] : NONE;
}

/** False if no move has begun. */
export const mayBePacked = ({ handle: { layout } }: NamespacedKey) =>
  layout.manifest.route?.state !== 'plain' || !layout.isTrusted;

/** Under a route with `types`, a move that begins meanwhile must not split a hash in two. */
const mayBePackedAgain = (key: NamespacedKey) =>
  mayBePacked(key) || key.handle.layout.manifest.route?.types !== undefined;

/** Whether a native step may write a key of a type that the route packs. */
export function mayCreatePackable({ info }: Step, { handle: { layout } }: NamespacedKey): boolean {
  const has = (flag: string) => info?.flags.has(flag) === true;
  return !has('readonly') && !OTHER_TYPES.some(has) && (!has('@hash') || layout.packedTypes.includes('hash'));
}

/** Such a read can only fail on a string or a hash. A pin would be a write, which a replica refuses. */
function readsOtherType({ info }: Step): boolean {
  return info?.flags.has('readonly') === true && OTHER_TYPES.some((type) => info.flags.has(type));
}

function readsOneRoutedKey({ keys, routed, info, command }: Step): boolean {
  const isRead = info?.flags.has('readonly') === true && !traitsOf(command).concernsAll;
  return isRead && keys.length === 1 && routed.length === 1;
}

function firstCallKey(steps: readonly Step[]): NamespacedKey | undefined {
  for (const { call } of steps) {
    const first = call?.operations?.[0];
    if (call && first) return { handle: call.handleOf(first), key: first.key, isOutside: first.isOutside };
  }
  return undefined;
}

/** Whether the script that has the key `beside`, or else the step's own first key, can run a native step. */
function canRunInScript({ connection, server }: Session, step: Step, beside = step.keys[0]): boolean {
  const { info, keys, command } = step;
  const isThere = connection.isCluster
    ? keys.every((key) => slotOf(key) === slotOf(beside ?? ''))
    : server.holdsEverything || step.routed.length > 0;
  const isOnData = keys.length > 0 || traitsOf(command).name === 'publish';
  return info !== undefined && isThere && isOnData && isScriptable(connection, command, info);
}

/** Whether one script can run all the steps of a transaction, and refuse what Redis would refuse to queue. */
function fitOneScript(
  session: Session,
  steps: readonly Step[],
  scriptKey: NamespacedKey | undefined,
  unpackings: number,
): boolean {
  const operations = listOf<Operation>();
  for (const { call } of steps) for (const operation of call?.operations ?? NONE) operations.push(operation);
  const [first] = operations;
  const beside = first?.bucket ?? steps.find(({ routed }) => routed.length > 0)?.keys[0];
  const mayRunNatives = scriptKey?.handle.layout.mayTouchAnyKey === true && session.server.checksRights;
  const canRun = (step: Step) =>
    mayRunNatives && step.info?.arity !== undefined && canRunInScript(session, step, beside);
  return (
    operations.length + unpackings <= MOST_BUCKETS &&
    operations.every(({ group, layout }) => group === first?.group && layout.db === first.layout.db) &&
    steps.every((step) => !step.isNative || canRun(step))
  );
}
