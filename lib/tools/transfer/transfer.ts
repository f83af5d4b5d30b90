/** Moves groups of ordinary keys into a namespace. Only the mode `take over` overwrites a packed value. */
import { until } from '../../commands/arguments';
import { decodeLate } from '../../commands/decode';
import { setOperation } from '../../commands/writes';
import { describe, hasCode, PackError } from '../../errors';
import { type Data, LATEST_DEADLINE, sha1 } from '../../format/data';
import { hashKey } from '../../format/fnv1a';
import type { Namespace } from '../../namespace/namespace';
import type { Session } from '../../namespace/session';
import type { Site } from '../../namespace/site';
import type { Reply } from '../../ioredis/connection';
import { fanOut, ranges } from '../../send/fan-out';
import { Condition, Operation } from '../../send/operation';
import { sendOperations } from '../access';
import type { Keyspace } from '../keyspace';
import type { ImportLock } from './import-lock';
import type { Outcome, Source } from './inflow';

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

/** Each key may grow a bucket, so one script takes few. */
const KEYS_PER_SCRIPT = 64;

/** Runs a script on each group of keys that one script can take, and gives all the replies in order. */
export async function inScripts<T>(
  site: Site,
  keys: readonly T[],
  run: (group: T[]) => Promise<Reply[]>,
): Promise<Reply[]> {
  const groups = [...ranges(keys.length, site.isSpread ? 1 : KEYS_PER_SCRIPT)];
  const replies: Reply[][] = [];
  await fanOut(groups.entries(), Math.min(groups.length, Math.max(site.concurrency, 4)), async ([i, [from, to]]) => {
    replies[i] = await run(keys.slice(from, to));
  });
  return replies.flat();
}

function send({ session, namespace }: Destination, operations: Operation[]): Promise<readonly Reply[]> {
  return sendOperations(session, namespace, operations);
}

/** Whether an entry that holds `found` has the value and the deadline of its source. */
async function isAlike(to: Destination, { key, value, deadline }: Source, found: Buffer): Promise<boolean> {
  if (!found.equals(value)) return false;
  const time = Number((await send(to, [new Operation('pexpiretime', key)]))[0]);
  return deadline === 0 ? time === -1 : time > 0 && Math.abs(time - deadline) <= DEADLINE_TOLERANCE;
}

export const overtaken = ({ site }: Namespace) =>
  new PackError('IMPORT_RUNNING', `Another move of ${describe(site.name)} has started. Run this one again afterwards`);

/** Runs lua/carry_in.lua on keys that one script can reach. `stored` gives the bytes to store, in place of a new coding. */
async function carryIn(
  namespace: Namespace,
  mode: 'copy' | 'move' | 'take over',
  sources: readonly Source[],
  stored?: Buffer,
): Promise<Reply[]> {
  for (let isRetry = false; ; isRetry = true) {
    const layout = await namespace.whenOpen(true);
    // The first try may have failed because the server lacks the model, so the second does without it.
    const model = isRetry ? undefined : layout.modelToWrite();
    // A packed key that matches an exception would be out of every client's sight.
    if (sources.some(({ name }) => layout.isExcepted(name))) throw overtaken(namespace);
    const keys: Data[] = sources.map(({ key, name }) => layout.bucketOf(hashKey(key), name));
    const args: Data[] = [mode];
    layout.introduce(args, keys, model && keys[0]);
    for (const { name, key, value } of sources) {
      const bytes = stored ?? layout.codec.encodeValue(value, model);
      args.push(layout.codec.encodeKey(key), bytes, name, bytes === value ? '' : sha1(value));
      if (!layout.manifest.grow) keys.push(name);
    }
    try {
      return (await layout.site.run('carry_in', { keys, args })) as Reply[];
    } catch (error) {
      if (isRetry || !hasCode(error, 'LAYOUT_CONFLICT')) throw error;
      await namespace.open(true);
    }
  }
}

const outcomeOf = (reply: Reply | undefined): Outcome =>
  Buffer.isBuffer(reply) ? 'different' : (OUTCOMES[Number(reply)] ?? 'changed');

/** For a route. A script checks the source, stores it over any packed value and deletes it in one step. */
export async function takeOver(namespace: Namespace, sources: readonly Source[]): Promise<Outcome[]> {
  const replies = await inScripts(namespace.site, sources, (group) => carryIn(namespace, 'take over', group));
  return replies.map(outcomeOf);
}

/** On one server, a script checks the source, stores the entry and deletes the source in one step. */
export async function atomically(to: Destination, sources: readonly Source[]): Promise<Outcome[]> {
  const { namespace, deleteSources } = to;
  const mode = deleteSources ? 'move' : 'copy';
  const replies = await inScripts(namespace.site, sources, (group) => carryIn(namespace, mode, group));
  const outcomes: Outcome[] = [];
  for (const [i, source] of sources.entries()) {
    let reply = replies[i];
    // The same value may be stored as other bytes, under another dictionary or model.
    if (Buffer.isBuffer(reply) && (await decodeLate(namespace, reply)).equals(source.value)) {
      [reply] = await carryIn(namespace, mode, [source], reply);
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
