import { setTimeout as sleep } from 'node:timers/promises';
import type { Payload, Reply, ScriptName, Sender } from './connection';
import { isLostScript, isMoving, slotMoving, translate } from './failures';

export const DEFAULT_RESHARD_TIMEOUT = 30_000;

const LONGEST_PAUSE = 100;

/** The growing pauses of one call that waits for a moving slot. The time counts from the first of them. */
export class Backoff {
  isOver = false;
  private until: number | undefined;
  private pause = 1;

  constructor(private readonly timeout: number) {}

  /** Pauses before the next try, or throws if the time is up. */
  async wait(refusal: unknown): Promise<void> {
    this.until ??= performance.now() + this.timeout;
    this.isOver = performance.now() >= this.until;
    if (this.isOver) throw slotMoving(refusal);
    await sleep(this.pause);
    this.pause = Math.min(this.pause * 2, LONGEST_PAUSE);
  }
}

/** Runs a script whose order among other calls does not matter. */
export async function runScript(
  sender: Sender,
  script: ScriptName,
  db: number,
  payload: Payload,
  reshardTimeout = DEFAULT_RESHARD_TIMEOUT,
): Promise<Reply> {
  const backoff = new Backoff(reshardTimeout);
  for (let inFull = false; ;) {
    try {
      return await sender.run(script, db, payload, inFull);
    } catch (error) {
      inFull = isLostScript(error);
      if (sender.isCluster && isMoving(error)) await backoff.wait(error);
      else if (!inFull) throw translate(error);
    }
  }
}
