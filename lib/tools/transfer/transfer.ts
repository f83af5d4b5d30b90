/** Moves groups of ordinary keys into a namespace. */
import { until } from '../../commands/arguments';
import { decodeLate } from '../../commands/decode';
import { setOperation } from '../../commands/writes';
import { LATEST_DEADLINE } from '../../format/data';
import { carryIn, inScripts, type Source } from '../../namespace/carry-in';
import type { Namespace } from '../../namespace/namespace';
import type { Session } from '../../namespace/session';
import type { Reply } from '../../ioredis/connection';
import { Condition, Operation } from '../../send/operation';
import { sendOperations } from '../access';
import type { Keyspace } from '../../server/keyspace';
import type { ImportLock } from './import-lock';
import type { Outcome } from './inflow';

interface Destination {
  readonly session: Session;
  readonly namespace: Namespace;
  readonly keyspace: Keyspace;
  readonly deleteSources: boolean;
  /** Taken on a Cluster only. */
  readonly lock: ImportLock;
}

/** In the order of the numbers in lua/carry_in.lua. */
const OUTCOMES: Outcome[] = ['changed', 'imported', 'present', 'tooLarge', 'different'];

/** An application that writes a value both as an ordinary key and packed gives the two slightly different deadlines. */
const DEADLINE_TOLERANCE = 2000;

function send({ session, namespace }: Destination, operations: Operation[]): Promise<readonly Reply[]> {
  return sendOperations(session, namespace, operations);
}

/** Whether an entry that holds `found` has the value and the deadline of its source. */
async function isAlike(to: Destination, { key, value, deadline }: Source, found: Buffer): Promise<boolean> {
  if (!found.equals(value)) return false;
  const time = Number((await send(to, [new Operation('pexpiretime', key)]))[0]);
  return deadline === 0 ? time === -1 : time > 0 && Math.abs(time - deadline) <= DEADLINE_TOLERANCE;
}

const outcomeOf = (reply: Reply | undefined): Outcome =>
  Buffer.isBuffer(reply) ? 'different' : (OUTCOMES[Number(reply)] ?? 'changed');

/** For a route. A script checks the source, stores it over any packed value and deletes it in one step. */
export async function takeOver(namespace: Namespace, sources: readonly Source[]): Promise<Outcome[]> {
  const replies = await inScripts(namespace.location, sources, (group) => carryIn(namespace, 'take over', group));
  return replies.map(outcomeOf);
}

/** On one server, a script checks the source, stores the entry and deletes the source in one step. */
export async function atomically(to: Destination, sources: readonly Source[]): Promise<Outcome[]> {
  const { namespace, deleteSources } = to;
  const mode = deleteSources ? 'move' : 'copy';
  const replies = await inScripts(namespace.location, sources, (group) => carryIn(namespace, mode, group));
  const outcomes: Outcome[] = [];
  for (const [i, source] of sources.entries()) {
    let reply = replies[i];
    // The same value may be stored as other bytes, under another dictionary or model.
    if (Buffer.isBuffer(reply) && (await decodeLate(namespace, reply)).equals(source.value)) {
      [reply] = await carryIn(namespace, mode, [source], { stored: reply });
    }
    outcomes.push(outcomeOf(reply));
  }
  return outcomes;
}

/**
 * On a Cluster the source key is in another slot. So this stores the entry, and then checks that the source has
 * not changed. If it has, the entry is removed again, or the import could undo a delete by the application.
 */
async function storeThenConfirm(to: Destination, source: Source): Promise<Outcome> {
  const { name, key, value, deadline } = source;
  if (deadline > LATEST_DEADLINE) return 'tooLarge';
  const life = until(deadline);
  const [before] = await send(to, [setOperation(key, value, new Condition('NX'), life, true)]);
  if (before && !(await isAlike(to, source, before as Buffer))) return 'different';

  const confirm = async (then: 'delete' | '') =>
    Number(await to.keyspace.run('plain_confirm', { keys: [name], args: [value, String(deadline), then] })) === 1;
  // Deleting is a second step, so that a resend after a lost connection cannot look like a change.
  if (!before && !(await confirm(''))) {
    await to.lock.renew();
    await send(to, [new Operation('delex', key, undefined, undefined, new Condition('IFEQ', value))]);
    return 'changed';
  }
  if (to.deleteSources && !(await confirm('delete'))) return 'changed';
  return before ? 'present' : 'imported';
}

export function oneByOne(to: Destination, sources: readonly Source[]): Promise<Outcome[]> {
  return Promise.all(sources.map((source) => storeThenConfirm(to, source)));
}

/** What an import would do, with nothing written. */
export async function pretend(to: Destination, sources: readonly Source[]): Promise<Outcome[]> {
  const reads = sources.map(({ key }) => new Operation('get', key));
  const replies = await send(to, reads);
  return Promise.all(
    sources.map(async (source, i) => {
      const stored = replies[i] as Buffer | null;
      return !stored ? 'imported' : (await isAlike(to, source, stored)) ? 'present' : 'different';
    }),
  );
}
