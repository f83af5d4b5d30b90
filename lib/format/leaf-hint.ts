import { hash } from 'node:crypto';
import type { Data } from './data';

/** Spares a script the SHA-1 by which it finds a field's leaf. See lua/includes/leaf_index.lua. */
export function leafHint(field: Data): number {
  return parseInt(hash('sha1', field).slice(4, 8), 16) + 1;
}
