/** In the background, frees expired entries and empty headers, keeps the other headers warm, and upgrades old buckets. */
import { randomInt, randomUUID } from 'node:crypto';
import { FORMAT } from '../format/constants';
import { isReadOnly } from '../server/failures';
import { info } from '../server/info';
import { timing } from '../timing';
import type { Layout } from './layout';
import type { Namespace } from './namespace';
import type { Location } from '../storage/location';
import type { Job } from './upkeep';
import { type Place, walkOnce } from '../storage/walk';

/** What one step may spend, in entries. Looking at a bucket's name counts as one. */
const BUDGET = 512;

/** Where each bucket needs a script of its own, a step sends this many, or more while it finds much. */
const SCRIPTS_PER_LOOK = 16;

/** A freed entry pays for looking at this many, and a freed header for ten times as many. */
const [ENTRY_WORTH, HEADER_WORTH] = [10, 100];

/** How much a sweep may spend without finding anything, once it has found much. */
const MOST_CREDIT = 4 * BUDGET;

/** After this many looks at the same leaves, a sweep moves on, in case they are not typical. */
const MOST_LOOKS = 16;

/** The lease outlasts this many waits between two looks. */
const LEASE_WAITS = 2.5;

/** A client that may not write asks again after this many leases. */
const LEASES_AFTER_REFUSAL = 6;

/** Goes round and round a namespace's buckets. See lua/sweep.lua for the depths. */
class SweepCursor {
  /** Rises with what is freed, and falls with what is looked at. */
  private credit = 0;
  private looks = 0;
  /** The ranges of buckets that have been begun. */
  private ranges: { place: Place; end: number }[] = [];
  private next: number;

  constructor(
    readonly depth: 'entries' | 'headers' | 'upgrade',
    buckets: number,
  ) {
    this.next = randomInt(buckets);
  }

  get pays(): boolean {
    return this.credit > 0;
  }

  /** Resolves to whether it found anything to do. */
  async step({ location, settings, manifest }: Layout): Promise<boolean> {
    const { buckets } = manifest;
    const width = Math.min(location.concurrency, buckets, this.pays ? Infinity : SCRIPTS_PER_LOOK);
    while (this.ranges.length < width) {
      const bucket = this.next % buckets;
      this.next = Math.min(bucket + Math.min(location.span, BUDGET), buckets);
      this.ranges.push({ place: { bucket, position: 0 }, end: this.next });
    }
    // A slot that is moving is passed over, like any other range that fails.
    const layout = {
      location: Object.assign(Object.create(location) as Location, { reshardTimeout: 0 }),
      settings,
      manifest,
    };
    let [earned, read, spent] = [0, 0, 0];
    const advanced = await Promise.all(
      this.ranges.map(async ({ place, end }) => {
        const { next, found } = await walkOnce(layout, 'sweep', place, end, BUDGET / width, this.depth).catch(() => ({
          next: { bucket: end, position: 0 },
          found: [],
        }));
        const [entries = 0, headers = 0, seen = 0, , separated = 0] = found.map(Number);
        earned += entries * ENTRY_WORTH + headers * HEADER_WORTH + separated * BUDGET;
        read += seen;
        spent += 1 + seen + next.bucket - place.bucket;
        return { place: next, end };
      }),
    );
    this.credit = Math.max(0, Math.min(this.credit + earned - spent, MOST_CREDIT));
    // Reading a leaf makes an evicting server take it for used. Keys spread evenly, so the same few leaves will do.
    if (read > 0 && earned === 0 && !this.pays && ++this.looks < MOST_LOOKS) return false;
    this.looks = 0;
    this.ranges = advanced.filter(({ place, end }) => place.bucket < end);
    return earned > 0;
  }
}

/** One client's part in sweeping one namespace. Only the holder of the namespace's lease sweeps. */
class Sweeper {
  private readonly token = randomUUID();
  private readonly entries: SweepCursor;
  private headers: SweepCursor | undefined;
  private holdsLease = false;
  /** Until every client has read the raised manifest, one of version 2 may still grow a bucket in the old way. */
  private upgradesAt = Infinity;
  /** The first look is put off, so that a program that makes a few calls and ends does not sweep. */
  private dueAt = performance.now() + timing.sweepInterval / 4;

  constructor(readonly first: Layout) {
    this.entries = new SweepCursor('entries', first.manifest.buckets);
  }

  async step(namespace: Namespace, layout: Layout, round: number): Promise<boolean> {
    const now = performance.now();
    if (layout.manifest.format === FORMAT) this.upgradesAt = Math.min(this.upgradesAt, now + timing.everyoneKnows);
    const isDue = now >= this.dueAt;
    if (isDue) {
      const lease = Math.ceil(LEASE_WAITS * Math.max(round, timing.sweepInterval));
      const answer = await this.askForLease(layout.location, lease).catch((error: unknown) =>
        isReadOnly(error) || /NOPERM|permission|can't run/.test(String(error)) ? 'refused' : 'taken',
      );
      this.holdsLease = answer === 'held';
      const shortestLease = LEASE_WAITS * timing.sweepInterval;
      const wait = { held: timing.sweepInterval, taken: shortestLease, refused: lease * LEASES_AFTER_REFUSAL }[answer];
      // Turns come at beats, so a wait that ended just after one would last a beat longer.
      this.dueAt = now + wait - timing.recheckInterval / 2;
    }
    if (!this.holdsLease) return false;
    // Writes to an old bucket are slow until all its leaves are upgraded, so the sweep finishes what a write has begun.
    const depth = now >= this.upgradesAt && layout.serverLimits ? 'upgrade' : 'headers';
    if (this.headers?.depth !== depth) this.headers = new SweepCursor(depth, layout.manifest.buckets);
    const cursors = [this.entries, this.headers];
    for (const cursor of cursors) {
      if ((isDue || cursor.pays) && (await cursor.step(layout))) namespace.activeAt = performance.now();
    }
    return cursors.some(({ pays }) => pays);
  }

  private async askForLease(location: Location, lease: number): Promise<'held' | 'taken' | 'refused'> {
    const { connection, db, names } = location;
    // A namespace that another client has just dropped must not get a key again.
    if (!(await location.touch(names.manifest))) return 'taken';
    const reply = Number(await location.run('lock', { keys: [names.sweepLease], args: [this.token, String(lease)] }));
    if (reply === 0) return 'taken';
    // A replica may be set to accept writes. Without its headers, it would not find what its master writes later.
    const mayBeReplica = !this.holdsLease && !connection.isCluster;
    return mayBeReplica && (await info(connection.askMasters(db), 'replication', 'role')).includes('slave')
      ? 'refused'
      : 'held';
  }
}

const sweepers = new WeakMap<Namespace, Sweeper>();

export const sweepExpired: Job = {
  perBeat: 25,
  async step(namespace, round) {
    const { layout } = namespace;
    if (!layout?.manifest.grow || !layout.mayHoldEntries || namespace.shared) return false;
    let sweeper = sweepers.get(namespace);
    if (!sweeper?.first.addressesLike(layout)) sweepers.set(namespace, (sweeper = new Sweeper(layout)));
    return sweeper.step(namespace, layout, round);
  },
};
