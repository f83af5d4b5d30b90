/** The ways in which ordinary keys go into a namespace. */
import { LATEST_DEADLINE } from '../../format/constants';
import { until } from '../../commands/arguments';
import { decodeLate } from '../../commands/decode';
import { setOperation } from '../../commands/writes';
import type { Reply } from '../../ioredis/connection';
import { packKeys, inScripts, type KeyToPack } from '../../namespace/pack-keys';
import type { Namespace } from '../../namespace/namespace';
import type { Session } from '../../namespace/session';
import { Condition, Operation } from '../../send/operation';
import type { Keyspace } from '../../server/keyspace';
import { sendOperations } from '../access';
import type { ImportLock } from './import-lock';
import type { Outcome, Sink } from './transfer';

/** What an import fills. */
interface Destination {
  readonly session: Session;
  readonly namespace: Namespace;
  readonly keyspace: Keyspace;
  readonly deleteSources: boolean;
}

/** In the order of the numbers in lua/pack_keys.lua. The last stands for a conflict. */
const OUTCOMES: Outcome[] = ['changed', 'written', 'present', 'tooLarge', 'different', 'different'];

/** An application that writes a value both as an ordinary key and packed gives the two slightly different deadlines. */
const DEADLINE_TOLERANCE = 2000;

async function send({ session, namespace }: Destination, operation: Operation): Promise<Reply | undefined> {
  return (await sendOperations(session, namespace, [operation]))[0];
}

/** Whether an entry that holds `found` has the value and the deadline of its source. */
async function isAlike(to: Destination, { key, value, deadline }: KeyToPack, found: Buffer): Promise<boolean> {
  if (!found.equals(value)) return false;
  const time = Number(await send(to, new Operation('pexpiretime', key)));
  return deadline === 0 ? time === -1 : time > 0 && Math.abs(time - deadline) <= DEADLINE_TOLERANCE;
}

const outcomeOf = (reply: Reply | undefined): Outcome =>
  Buffer.isBuffer(reply) ? 'different' : (OUTCOMES[Number(reply)] ?? 'changed');

/** For a move. A script checks the source, stores it and deletes it in one step. Only a string replaces a packed value. */
export const routeSink = (namespace: Namespace): Sink<KeyToPack> => ({
  async write(keys) {
    const replies = await inScripts(namespace.location, keys, (group) => packKeys(namespace, 'take over', group));
    return replies.map(outcomeOf);
  },
});

/** For an import on one server. A script checks the source, stores the entry and deletes the source in one step. */
export const atomicSink = ({ namespace, deleteSources }: Destination): Sink<KeyToPack> => ({
  async write(keys) {
    const mode = deleteSources ? 'move' : 'copy';
    const replies = await inScripts(namespace.location, keys, (group) => packKeys(namespace, mode, group));
    const outcomes: Outcome[] = [];
    for (const [i, source] of keys.entries()) {
      let reply = replies[i];
      // The same value may be stored as other bytes, under another dictionary or model.
      if (Buffer.isBuffer(reply) && (await decodeLate(namespace, reply)).equals(source.value)) {
        [reply] = await packKeys(namespace, mode, [source], { stored: reply });
      }
      outcomes.push(outcomeOf(reply));
    }
    return outcomes;
  },
});

/**
 * For an import on a Cluster, where the source key is in another slot. It stores the entry, and then checks that the
 * source has not changed. If it has, the entry is removed again, or the import could undo a delete by the application.
 */
export function shardedSink(to: Destination, lock: ImportLock): Sink<KeyToPack> {
  async function storeThenConfirm(source: KeyToPack): Promise<Outcome> {
    const { name, key, value, deadline } = source;
    if (deadline > LATEST_DEADLINE) return 'tooLarge';
    const before = await send(to, setOperation(key, value, new Condition('NX'), until(deadline), true));
    if (before && !(await isAlike(to, source, before as Buffer))) return 'different';

    const confirm = async (then: 'delete' | '') =>
      Number(await to.keyspace.run('plain_confirm', { keys: [name], args: [value, String(deadline), then] })) === 1;
    // Deleting is a second step, so that a resend after a lost connection cannot look like a change.
    if (!before && !(await confirm(''))) {
      await lock.renew();
      await send(to, new Operation('delex', key, undefined, undefined, new Condition('IFEQ', value)));
      return 'changed';
    }
    if (to.deleteSources && !(await confirm('delete'))) return 'changed';
    return before ? 'present' : 'written';
  }
  // SCAN may give a key on two pages, which would race like two imports.
  return { isSerial: true, write: (keys) => Promise.all(keys.map(storeThenConfirm)) };
}

/** Says what an import would do, and writes nothing. */
export function dryRunSink(to: Destination): Sink<KeyToPack> {
  async function compare(source: KeyToPack, stored: Buffer | null): Promise<Outcome> {
    if (source.deadline > LATEST_DEADLINE) return 'tooLarge';
    if (!stored) return 'written';
    return (await isAlike(to, source, stored)) ? 'present' : 'different';
  }
  return {
    async write(keys) {
      const reads = keys.map(({ key }) => new Operation('get', key));
      const replies = await sendOperations(to.session, to.namespace, reads);
      return Promise.all(keys.map((source, i) => compare(source, replies[i] as Buffer | null)));
    },
  };
}
