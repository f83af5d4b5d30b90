import type { Layout } from '../namespace/layout';
import { fanOut, ranges } from '../server/fan-out';
import type { Reply, ScriptName } from '../server/link';

/** How many entries one script looks at, give or take a leaf. */
export const WALK_BUDGET = 1000;

/** A place in a namespace: a bucket, and in it a position as lua/includes/walk.lua defines it. */
export interface Place {
  readonly bucket: number;
  readonly position: number;
}

/** Runs a walking script once, from `place` up to the bucket `end` at the most. */
export async function stride(
  layout: Layout,
  script: ScriptName,
  place: Place,
  end: number,
  budget: number,
  ...extra: string[]
): Promise<{ next: Place; found: Reply[] }> {
  const { site, route } = layout;
  const keys = site.buckets(place.bucket, Math.min(end, place.bucket + site.span));
  const args = [...route.settings, String(place.position), String(budget), ...extra];
  const [finished, position, found] = (await site.run(script, { keys, args })) as [Reply, Reply, Reply[]];
  return { next: { bucket: place.bucket + Number(finished), position: Number(position) }, found };
}

/** Runs a walking script over the whole namespace, in bounded steps. */
export function walk(layout: Layout, script: ScriptName, collect?: (found: Reply[]) => void): Promise<void> {
  const { site, manifest } = layout;
  return fanOut(ranges(manifest.buckets, Math.min(site.span, 128)), site.concurrency, async ([from, to]) => {
    for (let place: Place = { bucket: from, position: 0 }; place.bucket < to;) {
      const { next, found } = await stride(layout, script, place, to, WALK_BUDGET);
      collect?.(found);
      place = next;
    }
  });
}
