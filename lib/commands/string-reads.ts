/** What the reads of a part of a string give for a packed value. The script has checked their arguments. */
import type { Data } from '../format/data';
import { integer, word } from './arguments';
import type { Reader } from './request';

/** Takes the value, and the arguments after the key. */
type StringRead = (value: Buffer, args: readonly Data[], read: Reader) => unknown;

/** Takes the first and the last index, which may count from the end. Gives the first, and the one after the last. */
function rangeOf(length: number, first: Data = '0', last: Data = '-1'): [from: number, to: number] {
  const [start, end] = [integer(first), integer(last)];
  if (start < 0 && start > end) return [0, 0];
  const place = (index: bigint) => Math.max(Number(index) + (index < 0 ? length : 0), 0);
  return [place(start), Math.min(place(end) + 1, length)];
}

const bitAt = (value: Buffer, index: number) => ((value[Math.floor(index / 8)] ?? 0) >> (7 - (index % 8))) & 1;

const getrange: StringRead = (value, [first, last]) => value.subarray(...rangeOf(value.length, first, last));

const bitcount: StringRead = (value, [first, last, unit], read) => {
  const width = word(unit) === 'BIT' ? 1 : 8;
  const [from, to] = rangeOf((value.length * 8) / width, first, last);
  let count = 0;
  for (let index = from * width; index < to * width; index++) count += bitAt(value, index);
  return read.integer(count);
};

export const STRING_READS: Record<string, StringRead> = {
  getrange,
  substr: getrange,
  getbit: (value, [offset], read) => read.integer(bitAt(value, Number(integer(offset)))),
  bitcount,
};
