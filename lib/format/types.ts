import { HASH_TAG } from './constants';
import { type Data, toBuffer } from './data';

/** The types that a route can pack. A stored value that is no string starts with its type's tag. */
export const TYPE_TAGS = { string: undefined, hash: HASH_TAG } as const;

export type KeyType = keyof typeof TYPE_TAGS;

export const isKeyType = (name: unknown): name is KeyType => typeof name === 'string' && Object.hasOwn(TYPE_TAGS, name);

export function typeOf(stored: Buffer): KeyType {
  return stored[0] === TYPE_TAGS.hash ? 'hash' : 'string';
}

/** What follows the type's tag. It is stored like a string. */
export function untyped(stored: Buffer): Buffer {
  return typeOf(stored) === 'string' ? stored : stored.subarray(1);
}

export function typed(type: KeyType, stored: Data): Data {
  return type === 'string' ? stored : Buffer.concat([Buffer.of(TYPE_TAGS[type]), toBuffer(stored)]);
}

/** Whether a stored value only keeps the place of a key that is unpacked. See lua/includes/placeholder.lua. */
export const isPlaceholder = (stored: Buffer) => stored.length === 1 && typeOf(stored) !== 'string';
