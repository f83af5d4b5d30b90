// A range coder over the tables of a model. Every number is an integer below 2^53, so the arithmetic is exact.
import * as constants from '../../format/constants';
import { damagedValue } from '../../format/data';
import type { Tables } from './tables';
import * as words from './words';

// Copied, since compiled code would look an import up again for each byte.
const { END, ESCAPE, REMEMBERED_ESCAPES, START } = words;
const { MAX_VALUE_BYTES } = constants;

/** The coder sees this many bytes of the code at a time, and moves on by a byte when its range is below BOTTOM. */
const WINDOW_BYTES = 6;
const TOP = 2 ** 48;
const BOTTOM = 2 ** 40;

/** Output starts here, and is copied out before a call returns. */
const scratch = new Uint8Array(4096);

/** After an escape, a mask for each symbol's weight: 0 if the symbol is ruled out for the current byte, and else -1. */
const allowed = new Int8Array(ESCAPE + 1);

/**
 * Rules out the symbols of `state`, and returns the weight that is left in its fallback.
 * That depends only on the state in which this byte began, and on the number of `escapes` before this one.
 */
function exclude(tables: Tables, state: number, began: number, escapes: number): number {
  const { first, fallback, symbol, weight, remaining } = tables;
  if (escapes === 0) allowed.fill(-1);
  const escape = (first[state + 1] ?? 0) - 1;
  const mask = allowed;
  for (let entry = first[state] ?? 0; entry < escape; entry++) mask[symbol[entry] ?? 0] = 0;
  const place = began * REMEMBERED_ESCAPES + escapes;
  const known = escapes < REMEMBERED_ESCAPES ? (remaining[place] ?? 0) : 0;
  if (known > 0) return known;
  const shorter = fallback[state] ?? 0;
  const end = first[shorter + 1] ?? 0;
  let sum = 0;
  for (let entry = first[shorter] ?? 0; entry < end; entry++) {
    sum += (weight[entry] ?? 0) & (mask[symbol[entry] ?? 0] ?? 0);
  }
  if (escapes < REMEMBERED_ESCAPES) remaining[place] = sum;
  return sum;
}

function doubled(bytes: Uint8Array): Uint8Array<ArrayBuffer> {
  const larger = new Uint8Array(2 * bytes.length);
  larger.set(bytes);
  return larger;
}

function copyOf(bytes: Uint8Array, length: number): Buffer {
  const copy = Buffer.allocUnsafe(length);
  copy.set(bytes.subarray(0, length));
  return copy;
}

/** Adds one to the number that the first `length` bytes spell. */
function carry(bytes: Uint8Array, length: number): void {
  let at = length - 1;
  while (bytes[at] === 0xff) bytes[at--] = 0;
  bytes[at] = (bytes[at] ?? 0) + 1;
}

/** Ends a code and returns its length. The decoder reads zeros after it, so at most one more byte is needed. */
function close(out: Uint8Array, length: number, low: number, range: number): number {
  if (low + range > TOP) {
    carry(out, length);
    return length;
  }
  out[length] = Math.ceil(low / BOTTOM);
  return low > 0 ? length + 1 : length;
}

/** Returns `header` and the code of `value`, or undefined as soon as they are longer than `most` bytes. */
export function encode(tables: Tables, header: Buffer, value: Buffer, most: number): Buffer | undefined {
  const { first, total, fallback, symbol, weight, upTo, next, inverse, likelyWeight, likely } = tables;
  const size = value.length;
  let out = scratch;
  out.set(header);
  let length = header.length;
  let low = 0;
  let range = TOP;
  let state = START;
  const mask = allowed;
  // Both coders finish inside their loops. Rare branches after a hot loop can make V8 deoptimize on every call.
  for (let at = 0; ; at++) {
    // The likeliest byte leaves `low` as it is, and seldom completes a byte of the code.
    for (; at < size; at++) {
      const step = likely[state] ?? 0;
      const narrowed = Math.floor(range * (inverse[state] ?? 0)) * (likelyWeight[state] ?? 0);
      if ((step & 255) !== value[at] || narrowed < BOTTOM) break;
      range = narrowed;
      state = step >> 8;
    }
    const wanted = at < size ? (value[at] ?? 0) : END;
    let sum = total[state] ?? 0;
    for (let began = state, escapes = 0; ; escapes++) {
      const unit = Math.floor(range / sum);
      let entry = first[state] ?? 0;
      let one = symbol[entry] ?? 0;
      let below = 0;
      if (escapes === 0) {
        while (one !== wanted && one !== ESCAPE) one = symbol[++entry] ?? 0;
        below = (upTo[entry] ?? 0) - (weight[entry] ?? 0);
      } else {
        while (one !== wanted && one !== ESCAPE) {
          below += (weight[entry] ?? 0) & (mask[one] ?? 0);
          one = symbol[++entry] ?? 0;
        }
      }
      low += unit * below;
      range = unit * (weight[entry] ?? 0);
      if (low >= TOP) {
        low -= TOP;
        carry(out, length);
      }
      while (range < BOTTOM) {
        const byte = Math.floor(low / BOTTOM);
        out[length++] = byte;
        if (length === out.length) out = doubled(out);
        low = (low - byte * BOTTOM) * 256;
        range *= 256;
      }
      if (one === wanted) {
        state = next[entry] ?? 0;
        break;
      }
      sum = exclude(tables, state, began, escapes);
      state = fallback[state] ?? 0;
    }
    if (at === size) length = close(out, length, low, range);
    if (length > most) return undefined;
    if (at === size) return copyOf(out, length);
  }
}

/** Decodes the code that fills `stored` from `start` on. */
export function decode(tables: Tables, stored: Buffer, start: number): Buffer {
  const { first, total, fallback, symbol, weight, upTo, next, inverse, likelyWeight, likely } = tables;
  const size = stored.length;
  let out = scratch;
  let length = 0;
  let at = start;
  let code = 0;
  let range = 1;
  let state = START;
  let sum = 0;
  let began = state;
  let escapes = 0;
  for (; range < TOP; range *= 256, at++) code = code * 256 + (at < size ? (stored[at] ?? 0) : 0);
  const mask = allowed;
  for (;;) {
    if (escapes === 0) {
      // The likeliest byte leaves `code` as it is, and seldom needs another byte of it.
      for (const room = out.length; length < room;) {
        const narrowed = Math.floor(range * (inverse[state] ?? 0)) * (likelyWeight[state] ?? 0);
        if (code >= narrowed || narrowed < BOTTOM) break;
        const step = likely[state] ?? 0;
        range = narrowed;
        out[length++] = step & 255;
        state = step >> 8;
      }
      began = state;
      sum = total[state] ?? 0;
    }
    const unit = Math.floor(range / sum);
    if (!(code < unit * sum)) throw damagedValue('its code stands for no symbol');
    const target = (code / unit) | 0;
    let entry = first[state] ?? 0;
    let reached = 0;
    if (escapes === 0) {
      while ((upTo[entry] ?? 0) <= target) entry++;
      reached = upTo[entry] ?? 0;
    } else {
      while ((reached += (weight[entry] ?? 0) & (mask[symbol[entry] ?? 0] ?? 0)) <= target) entry++;
    }
    const one = symbol[entry] ?? 0;
    const share = weight[entry] ?? 0;
    code -= unit * (reached - share);
    range = unit * share;
    for (; range < BOTTOM; range *= 256, at++) {
      if (at >= size + WINDOW_BYTES) throw damagedValue('its code ends too soon');
      code = code * 256 + (at < size ? (stored[at] ?? 0) : 0);
    }
    if (one === ESCAPE) {
      sum = exclude(tables, state, began, escapes++);
      state = fallback[state] ?? 0;
      continue;
    }
    escapes = 0;
    if (one === END) {
      // The encoder closes a code with at most one byte, the lowest that will do.
      const closing = size + WINDOW_BYTES - at;
      if (closing > 1) throw damagedValue('bytes follow the end of its code');
      if (closing === 1 && code >= BOTTOM) throw damagedValue('its last byte is wrong');
      return copyOf(out, length);
    }
    if (length === MAX_VALUE_BYTES) throw damagedValue(`it is longer than ${MAX_VALUE_BYTES} bytes`);
    if (length === out.length) out = doubled(out);
    out[length++] = one;
    state = next[entry] ?? 0;
  }
}
