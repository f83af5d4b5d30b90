/** The ways in which a group of plain keys gets into a namespace. None overwrites a packed value. */
import { createHash } from 'node:crypto';
import { decodeWith, perform } from '../commands/call';
import type { Request, Step } from '../commands/request';
import type { Data } from '../format/data';
import type { Layout } from '../namespace/layout';
import type { Namespace } from '../namespace/namespace';
import type { Session } from '../namespace/session';
import { Effect } from '../server/batch';
import { LATEST_DEADLINE } from '../server/failures';
import type { Reply } from '../server/link';
import type { ImportLock } from './import-lock';
import type { Keyspace } from './keyspace';

export interface Source {
  readonly name: Buffer;
  readonly key: Data;
  readonly value: Buffer;
  readonly deadline: number;
}

export interface Destination {
  readonly session: Session;
  readonly namespace: Namespace;
  readonly layout: Layout;
  readonly keyspace: Keyspace;
  readonly deleteSources: boolean;
  /** Taken on a Cluster only. */
  readonly lock: ImportLock;
}

/** In the order of the numbers in lua/includes/import.lua. */
const OUTCOMES = ['changed', 'imported', 'present', 'tooLarge', 'different'] as const;
export type Outcome = (typeof OUTCOMES)[number];

export type Transfer = (to: Destination, sources: readonly Source[]) => Promise<Outcome[]>;

function send({ session, namespace }: Destination, effect: Effect, steps: Step[]): Promise<readonly Reply[]> {
  const request: Request<readonly Reply[]> = { steps, effect, reply: (replies) => replies };
  return perform(session, namespace, request);
}

/** The same value may be stored as other bytes, under another dictionary. */
async function holds({ namespace, layout }: Destination, stored: Buffer, value: Buffer): Promise<boolean> {
  return (await decodeWith(namespace, namespace.latest ?? layout, ({ codec }) => codec.decodeValue(stored))).equals(
    value,
  );
}

/** Whether an entry has the value and the deadline of its source. */
async function isAlike(to: Destination, { key, value, deadline }: Source, stored: Buffer): Promise<boolean> {
  if (!(await holds(to, stored, value))) return false;
  const [reply] = await send(to, Effect.read, [{ letter: 'D', key, operand: String(deadline) }]);
  return Number(reply) === 1;
}

/** On one server, a script checks the source, stores the entry and deletes the source in one step. */
export const atomically: Transfer = async (to, sources) => {
  const step = ({ name, key, value }: Source, stored: Data): Step => ({
    letter: to.deleteSources ? 'M' : 'C',
    key,
    stored,
    flags: name,
    operand: stored === value ? '' : createHash('sha1').update(value).digest('hex'),
    declares: name,
  });
  const steps = sources.map((source) => step(source, to.layout.codec.encodeValue(source.value)));
  const replies = await send(to, Effect.either, steps);
  const outcomes: Outcome[] = [];
  for (const [i, source] of sources.entries()) {
    let reply = replies[i];
    if (Buffer.isBuffer(reply) && (await holds(to, reply, source.value))) {
      [reply] = await send(to, Effect.either, [step(source, reply)]);
    }
    outcomes.push(Buffer.isBuffer(reply) ? 'different' : (OUTCOMES[Number(reply)] ?? 'changed'));
  }
  return outcomes;
};

/**
 * On a Cluster the source is in another slot. So store it, then check that it has not changed
 * meanwhile; if it has, take the entry back, or a delete by the application would be undone.
 */
export const storeThenConfirm: Transfer = (to, sources) =>
  Promise.all(
    sources.map(async (source): Promise<Outcome> => {
      const { name, key, value, deadline } = source;
      if (deadline > LATEST_DEADLINE) return 'tooLarge';
      const stored = to.layout.codec.encodeValue(value);
      const flags = deadline ? 'nga' : 'ng';
      const [before] = await send(to, Effect.either, [{ letter: 'S', key, stored, flags, operand: String(deadline) }]);
      if (before && !(await isAlike(to, source, before as Buffer))) return 'different';

      const confirm = async (then: 'delete' | '') =>
        Number(await to.keyspace.run('plain_confirm', { keys: [name], args: [value, String(deadline), then] })) === 1;
      // Deleting is a second step, so that a resend after a lost connection cannot look like a change.
      if (!before && !(await confirm(''))) {
        await to.lock.renew();
        await send(to, Effect.remove, [{ letter: 'U', key, stored }]);
        return 'changed';
      }
      if (to.deleteSources && !(await confirm('delete'))) return 'changed';
      return before ? 'present' : 'imported';
    }),
  );

/** What an import would do, with nothing written. */
export const pretend: Transfer = async (to, sources) => {
  const replies = await send(
    to,
    Effect.read,
    sources.map(({ key }) => ({ letter: 'g', key })),
  );
  return Promise.all(
    sources.map(async (source, i) => {
      const stored = replies[i] as Buffer | null;
      return !stored ? 'imported' : (await isAlike(to, source, stored)) ? 'present' : 'different';
    }),
  );
};
