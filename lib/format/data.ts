import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import { ESCAPE, MAX_VALUE_BYTES } from './constants';
import { describe, PackError } from '../errors';

/** Bytes as they travel to Redis: a string stands for its UTF-8. */
export type Data = string | Buffer;

export const MAX_KEY_BYTES = 64 * 1024;

export const copyOf = (data: Data): Data => (typeof data === 'string' ? data : Buffer.from(data));

/** A value of any length. A Buffer is copied, because the caller may reuse it before it has been sent. */
export function toData(input: unknown): Data {
  return copyOf(checked(input, 'value'));
}

function checked(input: unknown, what: 'key' | 'value'): Data {
  if (typeof input === 'string' || Buffer.isBuffer(input)) return input;
  if (typeof input === 'number' || typeof input === 'bigint') return String(input);
  const hint = input === undefined ? '. A pack command takes the namespace first, and then the key' : '';
  throw new PackError(
    'INVALID_ARGUMENT',
    `A ${what} must be a string, a number or a Buffer, not ${describe(input)}${hint}`,
  );
}

function limited(input: Data, what: 'key' | 'value', limit: number): Data {
  // A UTF-16 code unit takes three bytes at most, so short input needs no measuring.
  if (input.length * 3 > limit && Buffer.byteLength(input) > limit) {
    throw new PackError(
      what === 'key' ? 'KEY_TOO_LARGE' : 'VALUE_TOO_LARGE',
      `The ${what} has ${Buffer.byteLength(input)} bytes, and the limit for a packed ${what} is ${limit}`,
    );
  }
  return input;
}

/** Equal bytes are one key, so a key is a well-formed string if it is UTF-8, and a Buffer only if it is not. */
export function toKey(input: unknown): Data {
  return copyOf(canonical(limited(checked(input, 'key'), 'key', MAX_KEY_BYTES)));
}

/** The one form of all keys that have the same bytes: a string if they are UTF-8, and else a Buffer. */
export function canonical(key: Data): Data {
  if (typeof key === 'string') return key.toWellFormed();
  return isUtf8(key) ? key.toString() : key;
}

export function checkValue(value: Data): Data {
  return limited(value, 'value', MAX_VALUE_BYTES);
}

export function toValue(input: unknown): Data {
  return checkValue(toData(input));
}

export function toBuffer(data: Data): Buffer {
  return typeof data === 'string' ? Buffer.from(data) : data;
}

export function isTagged(bytes: Buffer): boolean {
  return (bytes[0] ?? 0) >= ESCAPE;
}

export function escape(data: Data): Data {
  return typeof data !== 'string' && isTagged(data) ? Buffer.concat([Buffer.of(ESCAPE), data]) : data;
}

export const sha1 = (data: Data) => createHash('sha1').update(data).digest('hex');

export function damagedValue(reason: string, options?: { cause: unknown }): PackError {
  return new PackError('DAMAGED_VALUE', `A compressed value is damaged: ${reason}`, options);
}
