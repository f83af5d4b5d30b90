import { ESCAPE } from './constants';
import { PackError } from '../errors';
import { expand } from './compact';
import { isTagged } from './data';

export function unknownTag(what: string, bytes: Buffer): PackError {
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
