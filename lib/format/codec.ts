import { PackError } from '../errors';
import { compact, expand } from './compact';
import { type Data, ESCAPE, escape, isTagged } from './data';
import { COMPRESSED, type Dictionary, dictionaryIdOf, MIN_COMPRESSED_BYTES } from './dictionary';

/** Whatever INCRBYFLOAT may read. The server has to see such a value as it is. */
const NUMBER = /^[+-]?(?:[\d.]+(?:e[+-]?\d+)?|0x[\da-f.]+(?:p[+-]?\d+)?)$/i;

function unknownTag(what: string, bytes: Buffer): PackError {
  return new PackError(
    'DAMAGED_VALUE',
    `A stored ${what} starts with the byte 0x${bytes.toString('hex', 0, 1)}, and is nothing that this version writes. ` +
      'It is damaged, or another program wrote it',
  );
}

/** The key that a stored field stands for. */
export function decodeField(field: Buffer): Buffer {
  if (!isTagged(field)) return field;
  if (field[0] === ESCAPE) return field.subarray(1);
  const key = expand(field);
  if (key === undefined) throw unknownTag('key', field);
  return Buffer.from(key);
}

/** Turns keys into fields and values into stored bytes, and back. Deadlines are the scripts' business. */
export class Codec {
  constructor(
    private readonly compactKeys: boolean,
    /** The first compresses; all of them read. */
    private readonly dictionaries: readonly Dictionary[],
  ) {}

  /** Takes a key from `toKey`. */
  encodeKey(key: Data): Data {
    return (this.compactKeys && typeof key === 'string' ? compact(key) : undefined) ?? escape(key);
  }

  encodeValue(value: Data): Data {
    const current = this.dictionaries[0];
    const raw = escape(value);
    if (!current) return raw;
    const size = Buffer.byteLength(raw);
    if (size <= MIN_COMPRESSED_BYTES || NUMBER.test(value.toString('latin1'))) return raw;
    const compressed = current.compress(value);
    return compressed.length < size ? compressed : raw;
  }

  decodeValue(stored: Buffer): Buffer {
    if (!isTagged(stored)) return stored;
    if (stored[0] === ESCAPE) return stored.subarray(1);
    if (stored[0] !== COMPRESSED || stored.length < MIN_COMPRESSED_BYTES) throw unknownTag('value', stored);
    const id = dictionaryIdOf(stored);
    const dictionary = this.dictionaries.find((known) => known.id === id);
    if (!dictionary) {
      throw new PackError(
        'UNKNOWN_DICTIONARY',
        `The value was compressed with dictionary ${id}, which the namespace does not have. ` +
          'Add it to the `dictionaries` option of packDefine',
      );
    }
    return dictionary.restore(stored);
  }
}
