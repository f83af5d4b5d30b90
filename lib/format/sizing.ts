/** Redis's own default for `hash-max-listpack-entries`, and the most that a growing bucket holds. */
export const DEFAULT_LISTPACK_ENTRIES = 512;

const DEFAULT_BUCKETS = 1024;

/** Keys spread unevenly: the fullest bucket runs about 18% over the mean. */
const DEFAULT_LOAD_FACTOR = 0.75;

/** First use looks at every bucket's name, so the count has to be bounded. */
export const MAX_BUCKETS = 2 ** 24;

export interface Sizing {
  /** Roughly how many keys the namespace will hold. A wrong guess costs a little memory or speed. */
  expectedKeys?: number;
  /** How full a bucket should be at `expectedKeys`: above 0, at most 1. Default 0.75. */
  loadFactor?: number;
  /** The most fields in one listpack. Default: the server's `hash-max-listpack-entries`. */
  maxListpackEntries?: number;
}

export function bucketsFor({
  expectedKeys,
  loadFactor = DEFAULT_LOAD_FACTOR,
  maxListpackEntries = DEFAULT_LISTPACK_ENTRIES,
}: Sizing): number {
  if (expectedKeys === undefined) return DEFAULT_BUCKETS;
  return Math.max(1, Math.ceil(expectedKeys / Math.max(1, Math.floor(maxListpackEntries * loadFactor))));
}
