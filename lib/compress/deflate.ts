import { deflateSync, inflateSync } from 'node:zlib';
import { damagedValue, type Data, MAX_VALUE_BYTES } from '../format/data';

/** The tag of a value that is a zlib stream with no dictionary. */
export const DEFLATED = 0xfc;

export function deflate(value: Data): Buffer {
  return Buffer.concat([Buffer.of(DEFLATED), deflateSync(value)]);
}

export function inflate(stored: Buffer, mostBytes = MAX_VALUE_BYTES): Buffer {
  try {
    return inflateSync(stored.subarray(1), { maxOutputLength: mostBytes });
  } catch (cause) {
    throw damagedValue((cause as Error).message, { cause });
  }
}
