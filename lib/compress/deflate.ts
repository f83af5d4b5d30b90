import { deflateSync, inflateSync } from 'node:zlib';
import { DEFLATE_TAG, MAX_VALUE_BYTES } from '../format/constants';
import { damagedValue, type Data } from '../format/data';

export function deflate(value: Data): Buffer {
  return Buffer.concat([Buffer.of(DEFLATE_TAG), deflateSync(value)]);
}

export function inflate(stored: Buffer, mostBytes = MAX_VALUE_BYTES): Buffer {
  try {
    return inflateSync(stored.subarray(1), { maxOutputLength: mostBytes });
  } catch (cause) {
    throw damagedValue((cause as Error).message, { cause });
  }
}
