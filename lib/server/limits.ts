import { setTimeout as sleep } from 'node:timers/promises';
import { MAX_VALUE_BYTES } from '../format/constants';
import { describe, PackError } from '../errors';
import { DEFAULT_LISTPACK_ENTRIES } from '../format/sizing';
import type { Connection, Reply, Server } from '../ioredis/connection';
import { configOf } from './info';
import { runScript } from './retry';

/** What a hash may hold and stay a listpack, and how that is known. */
export interface Limits {
  readonly entries: number;
  readonly bytes: number;
  readonly source: 'config' | 'probe' | 'options' | 'assumed';
}

/** The limits in the configuration file that Redis ships. Without that file, a server allows more. */
export const ASSUMED: Limits = { entries: 128, bytes: 64, source: 'assumed' };

/** A master that hangs must not hold up writes to the others. Its limits count from a later check. */
const GRACE_MS = 1500;

function smallest(all: Limits[]): Limits {
  const least = (what: 'entries' | 'bytes') => Math.min(...all.map((limits) => limits[what]));
  const source = all.some((limits) => limits === ASSUMED) ? 'assumed' : (all[0] ?? ASSUMED).source;
  return { entries: least('entries'), bytes: least('bytes'), source };
}

async function askOne(server: Server): Promise<Limits | undefined> {
  // Every version still answers to the older name.
  const config = await configOf(server, 'hash-max-ziplist-*');
  const setting = (name: string) => Number(config.get(`hash-max-ziplist-${name}`));
  const [entries, bytes] = [setting('entries'), Math.min(setting('value'), 2 * MAX_VALUE_BYTES)];
  return Number.isNaN(entries + bytes) ? undefined : { entries, bytes, source: 'config' };
}

/** The smallest limits among the masters that can be reached, or undefined where CONFIG does not tell. */
export async function askLimits(connection: Connection, db: number): Promise<Limits | undefined> {
  const answers = connection.askMasters(db).map(askOne);
  const reached: (Limits | undefined)[] = [];
  const all = Promise.allSettled(answers.map(async (answer) => reached.push(await answer)));
  const graceOver = () => sleep(GRACE_MS, undefined, { ref: false });
  await Promise.race([all, ...(answers.length > 1 ? [Promise.any(answers).then(graceOver, () => all)] : [])]);
  if (reached.length === 0) return answers[0];
  return reached.every((limits) => limits !== undefined) ? smallest(reached) : undefined;
}

export function noListpacks(evidence: string): PackError {
  return new PackError('UNSUPPORTED_SERVER', `The server has no listpacks: ${evidence}, so packing would save nothing`);
}

function readProbe([entries, bytes]: Reply[]): Limits {
  if (entries === undefined) return ASSUMED;
  if (bytes !== undefined) return { entries: Number(entries), bytes: Number(bytes), source: 'probe' };
  const encoding = (entries as Buffer).toString();
  throw noListpacks(`it keeps even a hash of one field as ${describe(encoding)}`);
}

/** Finds the limits by filling a scratch key on each master. */
export async function probeLimits(connection: Connection, db: number, scratchNames: string[]): Promise<Limits> {
  const args = [String(DEFAULT_LISTPACK_ENTRIES), String(MAX_VALUE_BYTES)];
  const replies = await Promise.all(
    scratchNames.map((name) => runScript(connection, 'probe', db, { keys: [name], args })),
  );
  return smallest((replies as Reply[][]).map(readProbe));
}
