import { setTimeout as sleep } from 'node:timers/promises';

const SLICE_MS = 4;

let turn: Promise<unknown> = Promise.resolve();

/**
 * Runs a generator in short slices, with timers that do not keep the process alive. The generators of a process
 * take turns, so the event loop runs between any two slices however many there are.
 */
export async function inSlices<T>(steps: Generator<void, T>): Promise<T> {
  for (;;) {
    await (turn = turn.then(() => sleep(1, undefined, { ref: false })));
    for (const until = performance.now() + SLICE_MS; performance.now() < until;) {
      const step = steps.next();
      if (step.done) return step.value;
    }
  }
}
