/** Sends a real MULTI, in which native commands stand beside scripts. */
import { PackError } from '../errors';
import { scratchName } from '../format/names';
import type { Connection } from '../ioredis/connection';
import type { Client, Command, Outcome, Reply } from '../ioredis/internals';
import { sendTogether, standInFor } from '../ioredis/pipelines';
import { Batch, cut } from './batch';
import { answerAll } from './delivery';
import { codeOf, isMoving } from '../server/failures';
import { type Operation, Sequence } from './operation';
import { DEFAULT_RESHARD_TIMEOUT, retry } from '../server/retry';

/** A native command, or the operations of one call. */
export type Queued = Command | readonly Operation[];

interface Multi {
  readonly multi: Command;
  readonly queued: readonly Queued[];
  /** The EXEC or DISCARD. */
  readonly end: Command;
  readonly mayRetry: boolean;
  readonly since: number | undefined;
}

interface MultiOutcome {
  readonly opened: Outcome;
  readonly ended: Outcome;
  /** For each of `queued`, why the server did not queue it, and what EXEC gave for it if it is a native command. */
  readonly refusals: (Error | undefined)[];
  readonly results: unknown[];
}

const QUEUED = new Sequence('queued');

/** Gives what is sent, and for each of `queued` the place of its last command there. */
function arrange(queued: readonly Queued[]): [(Command | Batch)[], number[]] {
  const sent: (Command | Batch)[] = [];
  const places = queued.map((item) => {
    if ('name' in item) return sent.push(item) - 1;
    const last = sent.at(-1);
    if (last instanceof Batch && last.fits(item)) {
      for (const operation of item) last.add(operation);
    } else if (item[0]?.sequence?.kind === 'bulk') {
      sent.push(...cut(item));
    } else {
      const batch = new Batch(item[0] as Operation);
      for (const operation of item) batch.add(operation);
      sent.push(batch);
    }
    // Each MSET keeps a sequence of its own, because the script checks its writes as one.
    const sequence = item.length > 1 ? new Sequence('queued') : QUEUED;
    for (const operation of item) operation.sequence = sequence;
    return sent.length - 1;
  });
  return [sent, places];
}

/** The refusal of a transaction that Redis discarded only because its slot is moving. */
function movingSlot(outcomes: readonly Outcome[]): Error | undefined {
  if (!outcomes.at(-1)?.[0]) return undefined;
  const causes = outcomes.flatMap(([error]) => (error && !error.message.startsWith('EXECABORT') ? [error] : []));
  return causes.every(isMoving) ? causes[0] : undefined;
}

/** Redis queues any script that the user may run, so a plain ERR in its place is a restriction of the service. */
function explained(sent: readonly (Command | Batch)[], outcomes: readonly Outcome[]): Outcome {
  const ended = outcomes.at(-1) as Outcome;
  const refusals = sent.map((item, i) => (item instanceof Batch ? outcomes[i + 1]?.[0] : undefined));
  const cause = refusals.find((error) => codeOf(error) === 'ERR');
  if (!cause || codeOf(ended[0]) !== 'EXECABORT') return ended;
  const message =
    `The transaction was not applied, because the server refuses a script inside MULTI: ${cause.message}. ` +
    'Without WATCH, and with only commands on the keys of one slot, a transaction needs no MULTI';
  return [new PackError('UNSUPPORTED_SERVER', message, { cause })];
}

/** If EXEC gives a list, the operations get their replies. It does not reject: a failure is each command's outcome. */
export async function sendMulti(connection: Connection, node: Client, request: Multi): Promise<MultiOutcome> {
  const { multi, end, since } = request;
  const [sent, places] = arrange(request.queued);
  const first = sent.find((item) => item instanceof Batch);
  const mayRetry = request.mayRetry && connection.isCluster;

  const commandOf = (item: Command | Batch): Command => {
    if (!(item instanceof Batch)) return standInFor(item);
    const payload = item.payload();
    // On a Cluster it also declares a key that never exists, so that Redis refuses all of it while the slot is moving.
    if (connection.isCluster) payload.keys.push(scratchName(payload.keys[0] as string));
    // After NOSCRIPT the other commands would commit, so a transaction never relies on the server's cache.
    return connection.queued('entries', payload, item === first);
  };
  const outcomes = await retry({
    reshardTimeout: mayRetry ? (first?.operations[0]?.layout.reshardTimeout ?? DEFAULT_RESHARD_TIMEOUT) : undefined,
    since,
    async send() {
      const found = await sendTogether(node, [multi, ...sent, end].map(commandOf));
      const refusal = mayRetry && movingSlot(found);
      if (refusal) throw refusal;
      return found;
    },
  }).catch((error: unknown) => [multi, ...sent, end].map((): Outcome => [error as Error]));

  const ended = explained(sent, outcomes);
  const given = Array.isArray(ended[1]) ? (ended[1] as Reply[]) : undefined;
  let at = 0;
  const replies = given && sent.map((_, i) => outcomes[i + 1]?.[0] ?? given[at++]);
  if (replies) sent.forEach((item, i) => item instanceof Batch && answerAll(item.operations, replies[i] ?? null));
  return {
    opened: outcomes[0] as Outcome,
    ended,
    refusals: places.map((place) => outcomes[place + 1]?.[0] ?? undefined),
    results: places.map((place) => replies?.[place]),
  };
}
