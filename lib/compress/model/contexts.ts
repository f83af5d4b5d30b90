import * as words from './words';

const { DIGITS, END, fold, ROOT, START } = words;

/** A context must occur in this many samples, which keeps what is particular to one value out of the model. */
export const MIN_SAMPLES = 4;

const LONGEST_CONTEXT = 24;

/** Counting stops here, which bounds memory. Short contexts are counted first. */
const MAX_CONTEXTS = 2 ** 17;
const MAX_ENTRIES = 2 ** 19;

/** A context must also occur once in this many symbols, since a rarer one would not earn its place in a model. */
const RAREST = 100_000;

/** Roughly how many symbols are read between two yields. */
const STEP = 4096;

/**
 * The frequent contexts of some samples, and an entry for each symbol that followed each of them.
 * A context comes after its parent and after its suffix. Its entries run from `first[c]` up to `first[c + 1]`.
 */
export class Contexts {
  size = 0;
  readonly first = new Int32Array(MAX_CONTEXTS + 1);
  readonly occurrences = new Int32Array(MAX_CONTEXTS);
  /** The context without its last symbol, and the entry there which leads here. */
  readonly parent = new Int32Array(MAX_CONTEXTS);
  readonly via = new Int32Array(MAX_CONTEXTS);
  /** The context without its first symbol. */
  readonly suffix = new Int32Array(MAX_CONTEXTS);

  readonly symbol = new Uint16Array(MAX_ENTRIES);
  readonly count = new Int32Array(MAX_ENTRIES);
  /** 1 if more than one sample has the entry. */
  readonly shared = new Uint8Array(MAX_ENTRIES);
  /** The entry for the same symbol in the suffix. */
  readonly shorter = new Int32Array(MAX_ENTRIES);
  /** The context that the symbol extends this one to, or ROOT if that is too rare. */
  readonly child = new Int32Array(MAX_ENTRIES);
}

/** Counts one context after another, by sorting the places where each occurs among its children. */
class Counter {
  readonly contexts = new Contexts();
  /** The samples in a row, each closed by END, and the sample that each place belongs to. */
  private readonly text: Uint16Array;
  private readonly owner: Uint16Array;
  /** The places that follow each context, from `begin[c]` on, in one array for even lengths and one for odd. */
  private readonly places: [Int32Array, Int32Array];
  private readonly begin = new Int32Array(MAX_CONTEXTS);
  private readonly length = new Uint8Array(MAX_CONTEXTS);
  private known = 2;

  // By symbol, for the context being counted.
  private readonly seen: number[] = [];
  private readonly times = new Int32Array(DIGITS + 1);
  private readonly holders = new Int32Array(DIGITS + 1);
  private readonly lastHolder = new Int32Array(DIGITS + 1);
  private readonly cursor = new Int32Array(DIGITS + 1);

  constructor(private readonly samples: readonly Buffer[]) {
    const size = samples.reduce((sum, sample) => sum + sample.length + 1, 0);
    this.text = new Uint16Array(size);
    this.owner = new Uint16Array(size);
    this.places = [new Int32Array(size), new Int32Array(size)];
  }

  *run(): Generator<void, Contexts> {
    const { contexts } = this;
    yield* this.read();
    let work = 0;
    for (let context = 0; context < this.known; context++) {
      if ((contexts.first[context] ?? 0) + END >= MAX_ENTRIES) break;
      const begin = this.begin[context] ?? 0;
      const end = begin + (contexts.occurrences[context] ?? 0);
      for (let at = begin; at < end; at += STEP) {
        if (at > begin) yield;
        this.tally(context, at, Math.min(end, at + STEP));
      }
      work += end - begin + 16 * this.seen.length;
      this.record(context);
      for (let at = begin; at < end; at += STEP) {
        if (at > begin) yield;
        this.scatter(context, at, Math.min(end, at + STEP));
      }
      if (work < STEP) continue;
      work = 0;
      yield;
    }
    return contexts;
  }

  private *read(): Generator<void, void> {
    const { contexts, text, owner, samples } = this;
    const [even, odd] = this.places;
    let at = 0;
    for (const [index, sample] of samples.entries()) {
      const start = at;
      odd[index] = start;
      text.set(sample, start);
      text[start + sample.length] = END;
      for (; at <= start + sample.length; at++) even[at] = at;
      owner.fill(index + 1, start, at);
      if (start % STEP > at % STEP) yield;
    }
    contexts.occurrences[ROOT] = at;
    contexts.occurrences[START] = samples.length;
    this.length[START] = 1;
  }

  private placesOf(length: number): Int32Array {
    return this.places[length % 2 === 0 ? 0 : 1];
  }

  private tally(context: number, from: number, to: number): void {
    const places = this.placesOf(this.length[context] ?? 0);
    for (let at = from; at < to; at++) {
      const place = places[at] ?? 0;
      const symbol = this.text[place] ?? 0;
      const owner = this.owner[place] ?? 0;
      this.note(symbol, owner);
      if (fold(symbol) === DIGITS) this.note(DIGITS, owner);
    }
  }

  private note(symbol: number, owner: number): void {
    const times = this.times[symbol] ?? 0;
    if (times === 0) this.seen.push(symbol);
    this.times[symbol] = times + 1;
    if (this.lastHolder[symbol] === owner) return;
    this.lastHolder[symbol] = owner;
    this.holders[symbol] = (this.holders[symbol] ?? 0) + 1;
  }

  /** Turns the tally into entries and children, and clears it. */
  private record(context: number): void {
    const { contexts, seen, times, holders } = this;
    let entry = contexts.first[context] ?? 0;
    let digitChild: number | undefined;
    for (const symbol of seen) {
      if (symbol === DIGITS) continue;
      let shorter = contexts.first[contexts.suffix[context] ?? 0] ?? 0;
      contexts.symbol[entry] = symbol;
      while (contexts.symbol[shorter] !== symbol) shorter++;
      contexts.shorter[entry] = shorter;
      contexts.count[entry] = times[symbol] ?? 0;
      contexts.shared[entry] = (holders[symbol] ?? 0) > 1 ? 1 : 0;
      contexts.child[entry] =
        fold(symbol) === DIGITS ? (digitChild ??= this.extend(context, entry)) : this.extend(context, entry);
      entry++;
    }
    for (const symbol of seen) times[symbol] = holders[symbol] = this.lastHolder[symbol] = 0;
    seen.length = 0;
    contexts.first[++contexts.size] = entry;
  }

  /** Makes the child of an entry if it is frequent enough, and reserves room for its places. */
  private extend(context: number, entry: number): number {
    const { contexts } = this;
    const symbol = fold(contexts.symbol[entry] ?? 0);
    const times = this.times[symbol] ?? 0;
    const length = (this.length[context] ?? 0) + 1;
    this.cursor[symbol] = -1;
    if (symbol === END || length > LONGEST_CONTEXT || this.known === MAX_CONTEXTS) return ROOT;
    if ((this.holders[symbol] ?? 0) < MIN_SAMPLES || times * RAREST < this.text.length) return ROOT;
    const child = this.known++;
    const taken = (this.begin[child - 1] ?? 0) + (contexts.occurrences[child - 1] ?? 0);
    this.cursor[symbol] = this.begin[child] = length === this.length[child - 1] ? taken : 0;
    this.length[child] = length;
    contexts.occurrences[child] = times;
    contexts.parent[child] = context;
    contexts.via[child] = entry;
    contexts.suffix[child] = context === ROOT ? ROOT : (contexts.child[contexts.shorter[entry] ?? 0] ?? 0);
    return child;
  }

  private scatter(context: number, from: number, to: number): void {
    const { cursor, text } = this;
    const length = this.length[context] ?? 0;
    const source = this.placesOf(length);
    const target = this.placesOf(length + 1);
    for (let at = from; at < to; at++) {
      const place = source[at] ?? 0;
      const symbol = fold(text[place] ?? 0);
      const free = cursor[symbol] ?? 0;
      if (free < 0) continue;
      target[free] = place + 1;
      cursor[symbol] = free + 1;
    }
  }
}

/** Takes fewer than 65,536 samples. */
export function countContexts(samples: readonly Buffer[]): Generator<void, Contexts> {
  return new Counter(samples).run();
}
