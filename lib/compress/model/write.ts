import { DIGIT_ROOM, type Selection } from './select';
import { DIGITS, ESCAPE, isDigit, MAX_LEVEL, ROOT, START, toWord, VERSION, weightOf } from './words';

/** A weight is a count plus a prior. The more symbols a state has seen, the likelier it is to meet a new one. */
const PRIOR = 0.3;
const ESCAPE_PRIOR = 0.3;
const ESCAPE_PER_WORD = 0.2;

/** Roughly how many words are written between two yields. */
const STEP = 256;

interface Word {
  readonly symbol: number;
  readonly weight: number;
  /** ROOT for none. */
  readonly child: number;
}

/** The words of one state, likeliest first so that the coder finds them soon. */
function wordsOf({ arrivals, contexts, kept, listed }: Selection, context: number): Word[] {
  const own: Word[] = [];
  const ownDigits: Word[] = [];
  let [escapes, digits, otherDigits] = [0, 0, 0];
  let digitChild: number | undefined;
  for (let entry = contexts.first[context] ?? 0; entry < (contexts.first[context + 1] ?? 0); entry++) {
    const symbol = contexts.symbol[entry] ?? 0;
    const times = arrivals[entry] ?? 0;
    const longer = contexts.child[entry] ?? ROOT;
    const child = kept[longer] ? longer : ROOT;
    if (isDigit(symbol)) {
      digitChild = child;
      digits += times;
      if (listed[entry]) ownDigits.push({ symbol, weight: times + PRIOR, child: ROOT });
      else otherDigits += times;
    } else if (listed[entry]) {
      own.push({ symbol, weight: times + PRIOR, child });
    } else {
      escapes += times;
    }
  }
  const list = [...own, ...ownDigits].sort((a, b) => b.weight - a.weight);
  if (digitChild !== undefined) {
    const weight = Math.max((otherDigits + PRIOR) / (10 - ownDigits.length), (DIGIT_ROOM * digits) / 10);
    const after = list.findLastIndex((word) => isDigit(word.symbol) || word.weight > weight);
    list.splice(after + 1, 0, { symbol: DIGITS, weight, child: digitChild });
  }
  return [...list, { symbol: ESCAPE, weight: escapes + ESCAPE_PRIOR + ESCAPE_PER_WORD * list.length, child: ROOT }];
}

/** The level whose weight is nearest to `share` of the greatest weight. */
function levelOf(share: number): number {
  const weight = share * weightOf(MAX_LEVEL);
  const octave = Math.floor(Math.log2(weight / 4));
  return Math.max(0, 4 * octave + Math.round(weight / 2 ** octave) - 4);
}

/** Weighs the symbols of the kept contexts, and lays them out as a stored model. */
export function* write(selection: Selection): Generator<void, Buffer> {
  const bytes = Buffer.alloc(selection.bytes);
  let at = bytes.writeUInt8(VERSION);
  let work = 0;
  const queue = [ROOT, START];
  for (const context of queue) {
    const list = wordsOf(selection, context);
    const most = Math.max(...list.map(({ weight }) => weight));
    for (const { symbol, weight, child } of list) {
      at = bytes.writeUInt16BE(toWord(symbol, child !== ROOT, levelOf(weight / most)), at);
      if (child !== ROOT) queue.push(child);
    }
    work += list.length;
    if (work < STEP) continue;
    work = 0;
    yield;
  }
  return bytes;
}
