/**
 * Why no route covers a group.
 * - `type`: keys of its type cannot be packed.
 * - `lock`, `scripts`, `hyperloglog`: its keys are likely to get commands that need a real key.
 * - `indexed`: its hashes may be under a search index, which would lose them.
 * - `field-ttl`, `oversized`: most of its keys have field TTLs or are past the size limits, and would stay ordinary.
 * - `few`: it has too few keys to matter. `cluster`: too few to pay for a bucket in each slot.
 * - `large`: its entries would be about as large packed.
 * - `no-prefix`: a route needs a prefix.
 * - `mixed`: no pattern tells its keys from others that must stay.
 * - `routed`: its prefix overlaps a route that exists.
 */
export type Obstacle =
  | 'type'
  | 'lock'
  | 'scripts'
  | 'hyperloglog'
  | 'indexed'
  | 'field-ttl'
  | 'oversized'
  | 'few'
  | 'cluster'
  | 'large'
  | 'no-prefix'
  | 'mixed'
  | 'routed';
