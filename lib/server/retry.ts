import { setTimeout as sleep } from 'node:timers/promises';
import type { Connection, Payload, Reply, ScriptName } from '../ioredis/connection';
import { isLostScript, isMoving, slotMoving, translate } from './failures';

export const DEFAULT_RESHARD_TIMEOUT = 30_000;

const LONGEST_PAUSE = 100;

/** Something that is sent until the server takes it. */
export interface Attempts<T> {
  /** How many milliseconds to wait for a moving slot. Undefined where no slot can move. */
  readonly reshardTimeout: number | undefined;
  /** When that time began, if not with the first refusal. */
  readonly since?: number | undefined;
  /** Sends what is left, and rejects with the reason if anything is still left. `inFull` asks for a script's source. */
  send(inFull: boolean): Promise<T>;
  /** Deals with any other refusal than a lost script or a moving slot. Gives whether another try is worthwhile. */
  cure?(refusal: unknown): Promise<boolean>;
}

/** The one loop that sends anything again. Meanwhile the gate keeps later commands on the same keys back. */
export async function retry<T>(attempts: Attempts<T>): Promise<T> {
  let { since } = attempts;
  // The first retry has no pause, because the refusal may be only a redirect that a pipeline did not follow.
  for (let inFull = false, pause = 0; ;) {
    try {
      return await attempts.send(inFull);
    } catch (refusal) {
      inFull = isLostScript(refusal);
      if (attempts.reshardTimeout !== undefined && isMoving(refusal)) {
        since ??= performance.now();
        if (pause > 0 && performance.now() - since >= attempts.reshardTimeout) throw slotMoving(refusal);
        if (pause > 0) await sleep(pause);
        pause = Math.min(2 * pause || 1, LONGEST_PAUSE);
      } else if (!inFull && !(await attempts.cure?.(refusal))) {
        throw translate(refusal);
      }
    }
  }
}

/** Runs a script whose order among the application's commands does not matter. */
export function runScript(
  connection: Connection,
  script: ScriptName,
  db: number,
  payload: Payload,
  reshardTimeout = DEFAULT_RESHARD_TIMEOUT,
): Promise<Reply> {
  return retry({
    reshardTimeout: connection.isCluster ? reshardTimeout : undefined,
    send: (inFull) => connection.run(script, db, payload, inFull),
  });
}
