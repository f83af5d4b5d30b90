/**
 * Why no route covers a group.
 * - `type`: keys of its type cannot be packed.
 * - `lock`, `queue`, `scripts`, `hyperloglog`: its keys get, or are likely to get, commands that need a real key.
 * - `indexed`: its hashes may be under a search index, which would lose them.
 * - `field-ttl`, `oversized`: most of its keys have field TTLs or are past the size limits, and would stay ordinary.
 * - `few`: it has too few keys to pay, or all routes together would save less than packing costs a server.
 * - `cluster`: too few to pay for a bucket in each slot.
 * - `large`: its entries would be about as large packed.
 * - `no-prefix`: its names have neither fixed text nor a known form, so a pattern for them would match any key.
 * - `mixed`: no pattern tells its keys from others that must stay.
 * - `routed`: a route that exists covers it.
 */
export type Obstacle =
  | 'type'
  | 'lock'
  | 'queue'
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
