import { PackError } from '../../errors';
import * as words from './words';

const { DIGITS, END, ESCAPE, MAX_MODEL_BYTES, REMEMBERED_ESCAPES, ROOT, START, VERSION, WORD_BYTES, ZERO } = words;
const { hasChildIn, isDigit, levelIn, symbolIn, weightOf } = words;

/** Bounds the time that loading takes. */
const MAX_CONTEXT = 64;

/** A model as the coder walks it. The entries of state `s` run from `first[s]` up to `first[s + 1]`. */
interface States {
  readonly first: Int32Array;
  /** By state: the sum of its weights, the escape's included. */
  readonly total: Int32Array;
  /** By state: where its escape leads. */
  readonly fallback: Uint16Array;
  /** By entry. The last entry of a state is its escape. */
  readonly symbol: Uint16Array;
  readonly weight: Int32Array;
  /** By entry: the sum of the weights in its state, up to and including its own. */
  readonly upTo: Int32Array;
  /** By entry: the state after its symbol. */
  readonly next: Uint16Array;
  /** By state and number of escapes: the weight that is left after them, or 0 until the coder has added it up. */
  readonly remaining: Int32Array;
}

/** A state's first symbol is its likeliest, and most bytes of a value are that one. These let the coder take it at once. */
interface Shortcuts {
  /** By state: `Math.floor(range * inverse)` is `Math.floor(range / total)`, and quicker. */
  readonly inverse: Float64Array;
  /** By state: the weight of its first symbol, or 0 if that is no byte. */
  readonly likelyWeight: Int32Array;
  /** By state: that byte, plus 256 times the state after it. */
  readonly likely: Int32Array;
}

export type Tables = States & Shortcuts;

/**
 * Keeps a product with an inverse from being rounded below the exact quotient. For a range of up to 2^48 it adds less than
 * 1 / (2 * total), which cannot reach the next integer.
 */
const JUST_OVER_ONE = 1 + 2 ** -50;

function damaged(reason: string): PackError {
  return new PackError('DAMAGED_VALUE', `A compression model is damaged: ${reason}`);
}

function readWords(bytes: Buffer): Uint16Array {
  if (bytes.length === 0) throw damaged('it is empty');
  if (bytes[0] !== VERSION) throw damaged(`its version is ${bytes[0]}, and this release reads version ${VERSION}`);
  if (bytes.length > MAX_MODEL_BYTES) throw damaged(`it is longer than ${MAX_MODEL_BYTES} bytes`);
  if ((bytes.length - 1) % WORD_BYTES !== 0) throw damaged('it ends within a word');
  const list = new Uint16Array((bytes.length - 1) / WORD_BYTES);
  for (let i = 0; i < list.length; i++) list[i] = ((bytes[2 * i + 1] ?? 0) << 8) | (bytes[2 * i + 2] ?? 0);
  return list;
}

/** Checks the words and lists the entries, with DIGITS spelled out. Only entries with a child get their `next`. */
function readStates(list: Uint16Array): States {
  let states = 0;
  let room = list.length + ESCAPE + 1;
  for (let i = 0; i < list.length; i++) {
    const one = symbolIn(list[i] ?? 0);
    if (one === ESCAPE) states++;
    if (one === DIGITS) room += 9;
  }
  if (symbolIn(list.at(-1) ?? 0) !== ESCAPE) throw damaged('it does not end with an escape');

  const first = new Int32Array(states + 2);
  const total = new Int32Array(states + 1);
  const symbol = new Uint16Array(room);
  const weight = new Int32Array(room);
  const upTo = new Int32Array(room);
  const next = new Uint16Array(room);
  const listedBy = new Int32Array(DIGITS + 1).fill(-1);
  const depth = new Uint8Array(list.length + 2);
  depth[START] = 1;
  let [state, declared, size] = [0, 2, 0];
  const add = (one: number, share: number, child: number) => {
    listedBy[one] = state;
    symbol[size] = one;
    weight[size] = share;
    upTo[size] = total[state] = (total[state] ?? 0) + share;
    next[size++] = child;
  };

  for (let i = 0; i < list.length; i++) {
    const word = list[i] ?? 0;
    const one = symbolIn(word);
    const share = weightOf(levelIn(word));
    if (state >= declared) throw damaged(`no word leads to state ${state}`);
    if (one > DIGITS) throw damaged(`state ${state} lists the unknown symbol ${one}`);
    if (listedBy[one] === state) throw damaged(`state ${state} lists symbol ${one} twice`);
    let child = ROOT;
    if (hasChildIn(word)) {
      if (one === END || one === ESCAPE || isDigit(one)) throw damaged(`symbol ${one} cannot have a child`);
      if (depth[state] === MAX_CONTEXT) throw damaged(`a context is longer than ${MAX_CONTEXT} symbols`);
      child = declared++;
      depth[child] = (depth[state] ?? 0) + 1;
    }
    if (one === DIGITS) {
      listedBy[DIGITS] = state;
      for (let entry = first[state] ?? 0; entry < size; entry++) {
        if (isDigit(symbol[entry] ?? 0)) next[entry] = child;
      }
      for (let digit = ZERO; digit < ZERO + 10; digit++) if (listedBy[digit] !== state) add(digit, share, child);
    } else {
      add(one, share, child);
    }
    if (one === ESCAPE) first[++state] = size;
  }
  if (states < declared) throw damaged(`it has ${states} of its ${declared} states`);

  // The root escapes to one more state, which lists every symbol. Nothing may take that state's escape.
  for (let one = 0; one <= ESCAPE; one++) add(one, one === ESCAPE ? 0 : 1, ROOT);
  first[states + 1] = size;
  const fallback = new Uint16Array(states + 1);
  fallback[ROOT] = states;
  return {
    first,
    total,
    fallback,
    symbol,
    weight,
    upTo,
    next,
    remaining: new Int32Array((states + 1) * REMEMBERED_ESCAPES),
  };
}

/**
 * Gives each entry the state of the longest context that holds after its symbol, and each child its fallback,
 * as the Aho-Corasick algorithm does. A fallback comes before its state, so one pass in order is enough.
 */
function link({ first, fallback, symbol, next }: States): void {
  // Most searches end at the root, whose list is the longest.
  const afterRoot = new Uint16Array(ESCAPE + 1);
  for (let entry = 0; entry < (first[START] ?? 0); entry++) afterRoot[symbol[entry] ?? 0] = next[entry] ?? 0;
  const after = (from: number, one: number): number => {
    for (let state = from; state !== ROOT; state = fallback[state] ?? 0) {
      const end = first[state + 1] ?? 0;
      for (let entry = first[state] ?? 0; entry < end; entry++) if (symbol[entry] === one) return next[entry] ?? 0;
    }
    return afterRoot[one] ?? 0;
  };

  for (let state = START; state < fallback.length - 1; state++) {
    const escape = (first[state + 1] ?? 0) - 1;
    for (let entry = first[state] ?? 0; entry < escape; entry++) {
      const shorter = after(fallback[state] ?? 0, symbol[entry] ?? 0);
      const child = next[entry] ?? 0;
      if (child === ROOT) next[entry] = shorter;
      else fallback[child] = shorter;
    }
  }
}

function shortcuts({ first, total, symbol, weight, next }: States): Shortcuts {
  const inverse = new Float64Array(total.length);
  const likelyWeight = new Int32Array(total.length);
  const likely = new Int32Array(total.length);
  for (let state = 0; state < total.length; state++) {
    const entry = first[state] ?? 0;
    const one = symbol[entry] ?? 0;
    if (one >= END) continue;
    inverse[state] = JUST_OVER_ONE / (total[state] ?? 0);
    likelyWeight[state] = weight[entry] ?? 0;
    likely[state] = one + 256 * (next[entry] ?? 0);
  }
  return { inverse, likelyWeight, likely };
}

/** Throws DAMAGED_VALUE unless `bytes` is a valid model. */
export function load(bytes: Buffer): Tables {
  const states = readStates(readWords(bytes));
  link(states);
  return Object.assign(states, shortcuts(states));
}
