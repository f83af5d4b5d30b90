import { countContexts, MIN_SAMPLES } from './contexts';
import { Selection } from './select';
import { MAX_MODEL_BYTES } from './words';
import { write } from './write';

/** Learning reads this many samples, this much of each and this much in all, which bounds its time and memory. */
const MAX_SAMPLES = 8192;
export const MAX_SAMPLE_BYTES = 4096;
export const MAX_TOTAL_BYTES = 1024 * 1024;

/** Bits that a word of the model must save on the samples. Below the lowest price, a model would learn noise. */
const LOWEST_PRICE = 4;
const HIGHEST_PRICE = 8 * MAX_TOTAL_BYTES;

/** The search for a price ends when the model fills this share of its budget, or the price is known this closely. */
const CLOSE_ENOUGH = 0.96;

/** After this many guesses at the price, the search only halves its interval. */
const GUESSES = 5;

/** The distinct samples, cut to length. If they are too many, those taken are spread evenly over all. */
function* gather(samples: readonly Buffer[]): Generator<void, Buffer[]> {
  const distinct = new Map<string, Buffer>();
  const count = Math.min(samples.length, MAX_SAMPLES);
  let total = 0;
  for (let i = 0; i < count; i++) {
    const sample = samples[Math.floor((i * samples.length) / count)]?.subarray(0, MAX_SAMPLE_BYTES) ?? Buffer.of();
    const text = sample.toString('latin1');
    if (!distinct.has(text)) total += sample.length;
    distinct.set(text, sample);
    if (i % 64 === 63) yield;
  }
  let offered = 0;
  let taken = 0;
  return [...distinct.values()].filter(({ length }) => {
    offered += length;
    if ((taken + length) * total > offered * MAX_TOTAL_BYTES) return false;
    taken += length;
    return true;
  });
}

/** Leaves `selection` at about the lowest price at which it fits, if there is one. */
function* fit(selection: Selection, budget: number): Generator<void, void> {
  let [low, high] = [LOWEST_PRICE, HIGHEST_PRICE];
  for (let price = low, tries = 1; low < high * CLOSE_ENOUGH; tries++) {
    yield* selection.choose(price);
    if (selection.bytes > budget) low = price;
    else if (selection.bytes >= budget * CLOSE_ENOUGH || price === LOWEST_PRICE) return;
    else high = price;
    // The size falls about as the price rises. Where that guess fails, halve the interval.
    const guess = price * (selection.bytes / (budget * Math.sqrt(CLOSE_ENOUGH))) ** 1.3;
    price = tries <= GUESSES && guess > low && guess < high ? guess : Math.sqrt(low * high);
  }
  yield* selection.choose(high);
}

/**
 * Learns a model of at most `mostBytes` bytes, the same for the same arguments. It yields every millisecond or so,
 * for the caller to let other work run. It returns undefined if fewer than MIN_SAMPLES samples are distinct,
 * or if no model fits.
 */
export function* learn(samples: readonly Buffer[], mostBytes: number): Generator<void, Buffer | undefined> {
  const budget = Math.min(mostBytes, MAX_MODEL_BYTES);
  const distinct = yield* gather(samples);
  if (distinct.length < MIN_SAMPLES || !(budget > 0)) return undefined;
  yield;
  const selection = new Selection(yield* countContexts(distinct));
  yield* fit(selection, budget);
  return selection.bytes <= budget ? yield* write(selection) : undefined;
}
