/** Bounds the memory that one client's unpacked keys take, because a server may have been shrunk to fit the packed data. */
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../errors';
import { MOST_HASH_BYTES } from '../format/constants';
import type { Connection } from '../ioredis/connection';
import { Mutex } from '../mutex';
import { infoOf } from '../server/info';
import type { Location } from '../storage/location';
import { timing } from '../timing';

/**
 * A client's unpacked keys may take this share of its part of a master's free memory, within these bounds in bytes.
 * The rest is for the buffers that the scripts and their replies need on the server.
 */
const [SHARE_OF_PART, LEAST_BYTES, MOST_BYTES] = [1 / 6, 4 * 1024, 1024 * 1024];

/** About what an ordinary key, its placeholder and its place in the list take beside the value. */
export const BYTES_PER_KEY = 256;

/** Keys are let through in groups. The first is small, because neither their sizes nor the free memory are known. */
const [FIRST_GROUP, LARGEST_GROUP] = [8, 512];

/** How many milliseconds a group holds up a later one at most. On a Cluster it may be waiting for a node that is down. */
const [LONGEST_HOLD, LONGEST_CLUSTER_HOLD] = [10_000, 1000];

/** The unpacked keys of one namespace. */
export interface Borrower {
  /** How many of them could be packed now, and their bytes. */
  readonly owed: { readonly keys: number; readonly bytes: number };
  /** Packs the oldest for as long as `isDue` holds, and waits for any other packing too. It does not reject. */
  packWhile(isDue: () => boolean): Promise<void>;
}

class Allowance {
  readonly borrowers = new Set<Borrower>();
  /** The commands of the present group, and how many more keys it takes. */
  private readonly group: Promise<unknown>[] = [];
  private room = FIRST_GROUP;
  private typicalBytes = BYTES_PER_KEY;
  private readonly admissions = new Mutex();
  /** This client's share of the free memory in bytes, and when that was read. */
  private share = 0;
  private readAt = -Infinity;

  /**
   * Counts in a command that may leave `count` more keys unpacked. Gives a promise if it has to wait. The server works
   * in order, so it would otherwise unpack every key of a huge pipeline before it got to a script that packs one again.
   */
  admit(location: Location, count: number, answered: Promise<unknown>): Promise<unknown> | undefined {
    const join = () => {
      this.room -= count;
      this.group.push(answered.then(ignore, ignore));
    };
    const hasRoom = () => this.room > 0 && this.total('bytes') <= this.bytes;
    // The server may have filled up since the group's size was chosen.
    if (this.isOld) this.room = Math.min(this.room, FIRST_GROUP);
    if (hasRoom() && this.admissions.isIdle) {
      join();
      return undefined;
    }
    return this.admissions.run(async () => {
      if (!hasRoom()) await this.nextGroup(location);
      join();
    });
  }

  private get bytes(): number {
    return Math.max(LEAST_BYTES, Math.min(this.share, MOST_BYTES));
  }

  private get isOld(): boolean {
    return performance.now() - this.readAt >= timing.recheckInterval;
  }

  private total(what: 'keys' | 'bytes'): number {
    let sum = 0;
    for (const { owed } of this.borrowers) sum += owed[what];
    return sum;
  }

  /** Half of the allowance is for the keys that wait, and half for the next group. */
  private async nextGroup(location: Location): Promise<void> {
    const makeRoom = async () => {
      await Promise.all([...this.group.splice(0), this.readShare(location)]);
      const bytes = this.total('bytes');
      if (bytes > 0) this.typicalBytes = Math.max(BYTES_PER_KEY, bytes / this.total('keys'));
      const isDue = () => this.total('bytes') > this.bytes / 2;
      await Promise.all([...this.borrowers].map((borrower) => borrower.packWhile(isDue)));
    };
    const timer = new AbortController();
    const longest = location.connection.isCluster ? LONGEST_CLUSTER_HOLD : LONGEST_HOLD;
    await Promise.race([makeRoom(), sleep(longest, undefined, { ref: false, signal: timer.signal })]).catch(ignore);
    timer.abort();
    // The next keys may be far larger than the last, so a group must also fit if it has only the largest hashes.
    const ifLargest = Math.max(FIRST_GROUP, Math.floor(this.share / MOST_HASH_BYTES));
    this.room = Math.min(Math.ceil(this.bytes / 2 / this.typicalBytes), ifLargest, LARGEST_GROUP);
  }

  private async readShare({ servers }: Location): Promise<void> {
    if (!this.isOld) return;
    this.readAt = performance.now();
    const masters = await Promise.all(servers.map((server) => infoOf(server)));
    const shares = masters.map((info) => {
      const free = (Number(info.get('maxmemory')) || Infinity) - Number(info.get('used_memory') ?? 0);
      return (SHARE_OF_PART * free) / Number(info.get('connected_clients') ?? 1);
    });
    this.share = Math.min(...shares);
  }
}

const allowances = new WeakMap<Connection, Allowance>();

/** All the routes of a client share one. */
export function allowanceOf(connection: Connection): Allowance {
  let allowance = allowances.get(connection);
  if (!allowance) allowances.set(connection, (allowance = new Allowance()));
  return allowance;
}
