import { type Data, toKey } from './data';

const OFFSET_BASIS = 0x811c9dc5;
const PRIME = 0x01000193;

/** The hash of a key from `toKey`: over its UTF-16 code units or, if it is not text, its bytes. */
export function hashKey(key: Data): number {
  const units = typeof key === 'string' ? key : key.toString('latin1');
  let hash = OFFSET_BASIS | 0;
  for (let i = 0; i < units.length; i++) hash = Math.imul(hash ^ units.charCodeAt(i), PRIME);
  return hash >>> 0;
}

/** Gives the 32-bit FNV-1a hash of a key. A key's bucket is this hash modulo the bucket count. */
export function fnv1a(key: string | number | Buffer): number {
  return hashKey(toKey(key));
}
