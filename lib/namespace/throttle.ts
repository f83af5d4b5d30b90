import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../errors';

/** Commands go in groups that name this many keys, and two groups can be under way. */
const GROUP_KEYS = 1024;

/** How many milliseconds a group holds up a later one at most. On a Cluster it may be waiting for a node that is down. */
const [LONGEST_HOLD, LONGEST_CLUSTER_HOLD] = [10_000, 1000];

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
  admit(keys: number, answered: Promise<unknown>, isCluster: boolean): Promise<unknown> | undefined {
    const turn = this.beforeLast.unfinished;
    if ((this.keys += keys) < GROUP_KEYS) return turn;
    const group: Group = {};
    const finished = answered.catch(ignore).then(this.caughtUp);
    const longest = isCluster ? LONGEST_CLUSTER_HOLD : LONGEST_HOLD;
    group.unfinished = Promise.resolve(turn)
      .then(() => Promise.race([finished, sleep(longest, undefined, { ref: false })]))
      .then(() => (group.unfinished = undefined));
    [this.keys, this.beforeLast, this.last] = [0, this.last, group];
    return turn;
  }
}
