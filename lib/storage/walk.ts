import type { Reply } from '../ioredis/connection';
import { fanOut, ranges } from '../fan-out';
import type { Location } from './location';

/** How many entries one script looks at, give or take a leaf. */
export const WALK_BUDGET = 1000;

type WalkScript = 'clear' | 'count' | 'repair' | 'scan' | 'stats' | 'sweep';

/** What a walk needs of a layout. */
export interface Walkable {
  readonly location: Location;
  readonly settings: string;
  readonly manifest: { readonly buckets: number };
}

/** A place in a namespace: a bucket, and in it a position as lua/includes/walk.lua defines it. */
export interface Place {
  readonly bucket: number;
  readonly position: number;
}

/** Runs a walking script once, from `place` up to the bucket `end` at the most. */
export async function walkOnce(
  { location, settings }: Omit<Walkable, 'manifest'>,
  script: WalkScript,
  place: Place,
  end: number,
  budget: number,
  ...extra: string[]
): Promise<{ next: Place; found: Reply[] }> {
  const keys = location.buckets(place.bucket, Math.min(end, place.bucket + location.span));
  const args = [settings, String(place.position), String(budget), ...extra];
  const readOnly = script === 'count' || script === 'scan' || script === 'stats';
  const [finished, position, found] = (await location.run(script, { keys, args, readOnly })) as [Reply, Reply, Reply[]];
  return { next: { bucket: place.bucket + Number(finished), position: Number(position) }, found };
}

/** Where each bucket needs a script of its own, only those that exist are visited. A route on a Cluster has 16,384. */
async function* rangesToVisit(location: Location, buckets: number): AsyncGenerator<[from: number, to: number]> {
  if (!location.isSpread) {
    yield* ranges(buckets, Math.min(location.span, 128));
    return;
  }
  for (const [from, to] of ranges(buckets, 4096)) {
    for (const index of await location.existing(Array.from({ length: to - from }, (_, i) => from + i))) {
      yield [index, index + 1];
    }
  }
}

/** Runs a walking script over the whole namespace, in bounded steps. It passes over the buckets in `skipped`. */
export async function walk(
  layout: Walkable,
  script: WalkScript,
  collect?: (found: Reply[]) => void,
  skipped: { has(bucket: number): boolean } = new Set(),
  ...extra: string[]
): Promise<void> {
  const { location, manifest } = layout;
  await fanOut(rangesToVisit(location, manifest.buckets), location.concurrency, async ([from, to]) => {
    for (let place: Place = { bucket: from, position: 0 }; place.bucket < to;) {
      let end = place.bucket;
      while (end < to && !skipped.has(end)) end++;
      if (end === place.bucket) {
        place = { bucket: end + 1, position: 0 };
        continue;
      }
      const { next, found } = await walkOnce(layout, script, place, end, WALK_BUDGET, ...extra);
      collect?.(found);
      place = next;
    }
  });
}
