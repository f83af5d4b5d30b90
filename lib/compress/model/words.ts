// A stored model is a version byte and then 16-bit words. docs/format.md describes it in full.

export const VERSION = 1;
export const MAX_MODEL_BYTES = 64 * 1024;
export const WORD_BYTES = 2;

/** Symbols 0 to 255 are bytes. This one ends a value. */
export const END = 256;
/** Ends the list of a state, and stands for every symbol that the list lacks. */
export const ESCAPE = 257;
/** Stands for each digit that the state has not listed yet. */
export const DIGITS = 258;

/** The state of the empty context, and the state in which a value starts. */
export const ROOT = 0;
export const START = 1;

export const ZERO = 0x30;
export const isDigit = (symbol: number): boolean => symbol >= ZERO && symbol < ZERO + 10;

/** Contexts count all digits as one symbol, so that a context can span a number and still know its field. */
export const fold = (symbol: number): number => (isDigit(symbol) ? DIGITS : symbol);

export const MAX_LEVEL = 63;

/** Weights grow by four steps for each doubling, from 4 to 229,376. */
export const weightOf = (level: number): number => (4 + (level & 3)) << (level >> 2);

export const toWord = (symbol: number, hasChild: boolean, level: number): number =>
  (symbol << 7) | (hasChild ? 64 : 0) | level;
export const symbolIn = (word: number): number => word >> 7;
export const hasChildIn = (word: number): boolean => (word & 64) !== 0;
export const levelIn = (word: number): number => word & MAX_LEVEL;

/** For this many escapes in a row, the coder remembers the weight that they leave. */
export const REMEMBERED_ESCAPES = 6;
