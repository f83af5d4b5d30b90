import { deflateSync, inflateSync } from 'node:zlib';
import { DICTIONARY_TAG, MAX_VALUE_BYTES } from './constants';
import { damagedValue } from './data';

/** DEFLATE looks back no further. */
export const MAX_DICTIONARY_BYTES = 32 * 1024;

/**
 * A compressed value is a zlib stream with a tag in place of these two bytes. That keeps the
 * checksum of the dictionary, which is its id, and the checksum of the value, which exposes damage.
 */
const ZLIB_HEADER = Buffer.of(0x78, 0xf9);

/** The tag, both checksums and the shortest DEFLATE stream. */
export const MIN_COMPRESSED_BYTES = 11;

/** Node allocates 16 KiB per call by default, and zlib clears a table of 2^(memLevel + 8) bytes. */
const SMALL_VALUES = { chunkSize: 1024, memLevel: 6 };

export function dictionaryIdOf(compressed: Buffer): string {
  return compressed.toString('hex', 1, 5);
}

export class Dictionary {
  readonly id: string;

  constructor(readonly bytes: Buffer) {
    this.id = dictionaryIdOf(this.compress(''));
  }

  compress(value: string | Buffer): Buffer {
    const stream = deflateSync(value, { ...SMALL_VALUES, dictionary: this.bytes, level: 9 });
    stream[1] = DICTIONARY_TAG;
    return stream.subarray(1);
  }

  restore(compressed: Buffer): Buffer {
    try {
      return inflateSync(Buffer.concat([ZLIB_HEADER, compressed.subarray(1)]), {
        chunkSize: SMALL_VALUES.chunkSize,
        dictionary: this.bytes,
        maxOutputLength: MAX_VALUE_BYTES,
      });
    } catch (cause) {
      throw damagedValue((cause as Error).message, { cause });
    }
  }
}
