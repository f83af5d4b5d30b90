import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../errors';

/** Commands go in groups that name this many keys, and two groups can be under way. */
const GROUP_KEYS = 1024;

/** A group holds up a later one this many milliseconds at most, because it may be waiting for a node that is down. */
const LONGEST_HOLD = 1000;

interface Group {
  /** Resolves when the group has finished. It is undefined from then on. */
  unfinished?: Promise<unknown>;
}

/**
 * Holds back commands that may unpack hashes. The server works in order, so it would otherwise run all of a huge
 * pipeline, and unpack every hash in it, before it got to the first script that packs one again.
 */
export class Throttle {
  private keys = 0;
  private last: Group = {};
  private beforeLast: Group = {};

  /** `caughtUp` resolves when the packing that has begun so far has ended. */
  constructor(private readonly caughtUp: () => Promise<unknown>) {}

  /** Counts a command in. Gives a promise if it has to wait. */
  admit(keys: number, answered: Promise<unknown>): Promise<unknown> | undefined {
    const turn = this.beforeLast.unfinished;
    if ((this.keys += keys) < GROUP_KEYS) return turn;
    const group: Group = {};
    const finished = answered.catch(ignore).then(this.caughtUp);
    group.unfinished = Promise.resolve(turn)
      .then(() => Promise.race([finished, sleep(LONGEST_HOLD, undefined, { ref: false })]))
      .then(() => (group.unfinished = undefined));
    [this.keys, this.beforeLast, this.last] = [0, this.last, group];
    return turn;
  }
}
