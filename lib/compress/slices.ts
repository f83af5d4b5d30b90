import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { Mutex } from '../mutex';

const SLICE_MS = 4;
const LONGEST_URGENT_SLICE_MS = 50;

/** A process is busy while its own work takes more than this share of the time. */
const BUSY = 1 / 4;

/** A busy process gets this many times the length of a slice for its own work, before the next slice. */
const REST_PER_SLICE = 19;

/** How much longer to rest after a slice, if the event loop has since been `active` and `idle`. All are milliseconds. */
export function restLeft(slice: number, { active, idle }: { active: number; idle: number }): number {
  return Math.min(slice * REST_PER_SLICE, active / BUSY) - (active + idle);
}

async function rest(slice: number): Promise<void> {
  const start = performance.eventLoopUtilization();
  for (let left = 1; left > 0; left = restLeft(slice, performance.eventLoopUtilization(start))) {
    await sleep(Math.ceil(left), undefined, { ref: false });
  }
}

const slices = new Mutex();
let lastSliceMs = 0;

/**
 * Runs a generator in short slices, with timers that do not keep the process alive. The generators of a process take
 * turns, so together they get most of an idle process's time, and a twentieth of a busy one's. While `isUrgent` holds,
 * a generator gets about half of a busy one's: it rests for one turn of the event loop, and then runs for as long.
 */
export async function inSlices<T>(steps: Generator<void, T>, isUrgent?: () => boolean): Promise<T> {
  const slice = async () => {
    const [hurries, paused] = [isUrgent?.(), performance.now()];
    await rest(hurries ? 0 : lastSliceMs);
    const start = performance.now();
    const end = start + Math.max(SLICE_MS, hurries ? Math.min(start - paused, LONGEST_URGENT_SLICE_MS) : 0);
    let step = steps.next();
    while (!step.done && performance.now() < end) step = steps.next();
    lastSliceMs = performance.now() - start;
    return step;
  };
  for (;;) {
    const step = await slices.run(slice);
    if (step.done) return step.value;
  }
}
