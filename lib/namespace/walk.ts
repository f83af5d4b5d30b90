import type { Reply } from '../ioredis/connection';
import { fanOut, ranges } from '../send/fan-out';
import type { Site } from './site';

/** How many entries one script looks at, give or take a leaf. */
export const WALK_BUDGET = 1000;

type WalkScript = 'clear' | 'count' | 'repair' | 'scan' | 'stats' | 'sweep' | 'upgrade';

/** What a walk needs of a layout. */
interface Terrain {
  readonly site: Site;
  readonly settings: string;
  readonly manifest: { readonly buckets: number };
}

/** A place in a namespace: a bucket, and in it a position as lua/includes/walk.lua defines it. */
export interface Place {
  readonly bucket: number;
  readonly position: number;
}

/** Runs a walking script once, from `place` up to the bucket `end` at the most. */
export async function stride(
  { site, settings }: Terrain,
  script: WalkScript,
  place: Place,
  end: number,
  budget: number,
  ...extra: string[]
): Promise<{ next: Place; found: Reply[] }> {
  const keys = site.buckets(place.bucket, Math.min(end, place.bucket + site.span));
  const args = [settings, String(place.position), String(budget), ...extra];
  const readOnly = script === 'count' || script === 'scan' || script === 'stats';
  const [finished, position, found] = (await site.run(script, { keys, args, readOnly })) as [Reply, Reply, Reply[]];
  return { next: { bucket: place.bucket + Number(finished), position: Number(position) }, found };
}

/** Runs a walking script over the whole namespace, in bounded steps. It passes over the buckets in `skipped`. */
export function walk(
  terrain: Terrain,
  script: WalkScript,
  collect?: (found: Reply[]) => void,
  skipped: { has(bucket: number): boolean } = new Set(),
  ...extra: string[]
): Promise<void> {
  const { site, manifest } = terrain;
  return fanOut(ranges(manifest.buckets, Math.min(site.span, 128)), site.concurrency, async ([from, to]) => {
    for (let place: Place = { bucket: from, position: 0 }; place.bucket < to;) {
      let end = place.bucket;
      while (end < to && !skipped.has(end)) end++;
      if (end === place.bucket) {
        place = { bucket: end + 1, position: 0 };
        continue;
      }
      const { next, found } = await stride(terrain, script, place, end, WALK_BUDGET, ...extra);
      collect?.(found);
      place = next;
    }
  });
}
