import type { Contexts } from './contexts';
import * as words from './words';

const { END, isDigit, ROOT, START, WORD_BYTES } = words;

/** How often a symbol, or an escape, is taken to have occurred before any sample is read. */
const PRIOR = 0.4;

/** The share of a state's digits that is spread over all ten, for dates and counters that move on. */
export const DIGIT_ROOM = 0.02;

/** A context seldom saves more bits than this each time it occurs. */
const MOST_BITS = 10;

/** Roughly how many entries are read between two yields, and how many of them planning one entry is worth. */
const STEP = 16_384;
const PLAN_WORK = 16;

/** The bits saved on `times` of `total` events by knowing their rate, instead of expecting the rate `expected`. */
function surprise(times: number, total: number, expected: number): number {
  const rate = times / total;
  const rest = times < total ? (total - times) * Math.log2((1 - rate) / (1 - expected)) : 0;
  return times * Math.log2(rate / expected) + rest;
}

/**
 * Chooses the contexts that become states and the symbols that each lists. A word of the model has a price in bits,
 * and is spent where it saves more than that on the samples. Each occurrence is judged by the counts of all the others,
 * so that a context gains nothing by learning its samples by heart.
 */
export class Selection {
  /** By context. */
  readonly kept: Uint8Array;
  /** By entry: 1 if it has a word of its own, should its context be kept. */
  readonly listed: Uint8Array;
  /** By entry: how often the coder would come to it on the samples. */
  readonly arrivals: Int32Array;
  /** The size of the model. */
  bytes = 0;

  /** By entry: its probability under the contexts kept so far, and under its own context. */
  private readonly chance: Float32Array;
  private readonly own: Float32Array;
  /** By context: the bits lost by keeping it together with the parents that it needs. */
  private readonly debt: Float32Array;
  /** The words of the context planned last. */
  private cost = 0;

  constructor(readonly contexts: Contexts) {
    const entries = contexts.first[contexts.size] ?? 0;
    this.kept = new Uint8Array(contexts.size);
    this.arrivals = new Int32Array(entries);
    this.debt = new Float32Array(contexts.size);
    this.listed = new Uint8Array(entries);
    this.chance = new Float32Array(entries);
    this.own = new Float32Array(entries);
  }

  /** Chooses anew, at `price` bits a word. */
  *choose(price: number): Generator<void, void> {
    const { count, size } = this.contexts;
    this.kept.fill(0);
    for (let context = 0; context < size; yield) context = this.grow(context, price);
    this.arrivals.set(count.subarray(0, this.arrivals.length));
    this.bytes = 1;
    for (let context = size - 1; context >= 0; yield) context = this.prune(context, price);
  }

  /** Keeps each context that pays on all its occurrences, shortest first. Returns where to go on. */
  private grow(from: number, price: number): number {
    const { count, first, occurrences, parent, size, via } = this.contexts;
    let context = from;
    for (let work = 0; context < size && work < STEP; context++, work++) {
      if (context > START && (occurrences[context] ?? 0) * MOST_BITS < 2 * price) continue;
      work += PLAN_WORK * ((first[context + 1] ?? 0) - (first[context] ?? 0));
      let profit = this.plan(context, count, price);
      if (context > START) {
        const before = parent[context] ?? 0;
        if (!this.kept[before]) profit -= this.debt[before] ?? 0;
        if (!this.hasWord(via[context] ?? 0)) profit -= price;
      }
      this.debt[context] = -profit;
      if (profit > 0 || context <= START) this.keep(context);
    }
    return context;
  }

  private keep(context: number): void {
    const { first, parent } = this.contexts;
    this.kept[context] = 1;
    for (let entry = first[context] ?? 0; entry < (first[context + 1] ?? 0); entry++) {
      this.chance[entry] = this.own[entry] ?? 0;
    }
    if (!this.kept[parent[context] ?? 0]) this.keep(parent[context] ?? 0);
  }

  /**
   * Judges each kept context again, longest first, on only what the longer ones leave to it. That can be very
   * different from all that follows it. Returns where to go on.
   */
  private prune(from: number, price: number): number {
    const { count, first, shorter } = this.contexts;
    const { arrivals, kept } = this;
    let context = from;
    for (let work = 0; context >= 0 && work < STEP; context--) {
      const begin = first[context] ?? 0;
      const end = first[context + 1] ?? 0;
      work += (end - begin) * (kept[context] ? PLAN_WORK : 1);
      if (kept[context]) {
        let stays = this.plan(context, arrivals, price) > 0 || context <= START;
        for (let entry = begin; entry < end; entry++) stays ||= this.leadsOn(entry);
        if (stays) this.bytes += WORD_BYTES * this.cost;
        else kept[context] = 0;
      }
      for (let entry = begin; entry < end && context !== ROOT; entry++) {
        const passed = kept[context] && this.hasWord(entry) ? 0 : (arrivals[entry] ?? 0);
        const below = shorter[entry] ?? 0;
        arrivals[below] = (arrivals[below] ?? 0) - (count[entry] ?? 0) + passed;
      }
    }
    return context;
  }

  /** Whether the context of an entry codes its symbol. Digits without a word of their own share one. */
  private hasWord(entry: number): boolean {
    return this.listed[entry] === 1 || isDigit(this.contexts.symbol[entry] ?? 0);
  }

  /** Whether an entry has a child that is kept. */
  private leadsOn(entry: number): boolean {
    const child = this.contexts.child[entry] ?? ROOT;
    return child !== ROOT && this.kept[child] === 1;
  }

  /** Decides what the context would list, and returns the bits that it would save less the price of its words. */
  private plan(context: number, count: Int32Array, price: number): number {
    const { first, shared, shorter, symbol } = this.contexts;
    const { chance, listed, own } = this;
    const begin = first[context] ?? 0;
    const end = first[context + 1] ?? 0;
    let total = 0;
    let digits = 0;
    let anyDigit = false;
    for (let entry = begin; entry < end; entry++) {
      chance[entry] = context === ROOT ? 1 / (END + 1) : (chance[shorter[entry] ?? 0] ?? 0);
      total += count[entry] ?? 0;
      if (!isDigit(symbol[entry] ?? 0)) continue;
      anyDigit = true;
      digits += count[entry] ?? 0;
    }

    let cost = anyDigit ? 2 : 1;
    let escapes = 0;
    let covered = 0;
    let otherDigits = 10;
    let otherTimes = digits;
    for (let entry = begin; entry < end; entry++) {
      const times = count[entry] ?? 0;
      const digit = isDigit(symbol[entry] ?? 0);
      let pays = shared[entry] === 1 && times > 0;
      if (digit) pays &&= times * 10 > digits && surprise(times, digits, 0.1) > price;
      else pays = (pays && surprise(times, total, chance[entry] ?? 0) > price) || this.leadsOn(entry);
      listed[entry] = pays ? 1 : 0;
      if (pays) cost++;
      if (pays || digit) covered += chance[entry] ?? 0;
      else escapes += times;
      if (pays && digit) {
        otherDigits--;
        otherTimes -= times;
      }
    }

    const others = total - 1 + PRIOR * cost;
    const uncovered = Math.max(1 - covered, 1e-6);
    let saved = 0;
    for (let entry = begin; entry < end; entry++) {
      const times = count[entry] ?? 0;
      if (times === 0) continue;
      const before = chance[entry] ?? 0;
      const digit = isDigit(symbol[entry] ?? 0);
      let weight = times - 1 + PRIOR;
      if (!listed[entry]) {
        weight = digit
          ? (otherTimes - 1 + PRIOR) / otherDigits
          : (escapes - 1 + PRIOR) * Math.min(1, before / uncovered);
      }
      if (digit) weight += DIGIT_ROOM * (digits / 10 - weight);
      own[entry] = weight / others;
      saved += times * Math.log2(weight / others / before);
    }
    this.cost = cost;
    return saved - price * cost;
  }
}
