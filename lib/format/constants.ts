/**
 * What TypeScript and Lua have to agree on. lua/bundle.mjs writes each value into the scripts in place of its name, and
 * .luacheckrc reads the names. So this file imports nothing, and exports only numbers and strings, one to a line.
 * In a string, each character stands for one byte.
 */

// The tags that can start a stored value. See docs/format.md.

/** UTF-8 never starts with this byte or a higher one, which leaves eight first bytes free as tags. */
export const ESCAPE = 0xf8;
export const DEADLINE_TAG = 0xf9;
export const DICTIONARY_TAG = 0xfa;
export const MODEL_TAG = 0xfb;
export const DEFLATE_TAG = 0xfc;
export const HASH_TAG = 0xfd;

/** A hash with no fields, which counts as absent. See lua/includes/placeholder.lua. */
export const PLACEHOLDER = String.fromCharCode(HASH_TAG);

/** What follows the manifest's name in the name of the list of unpacked keys. */
export const UNPACKED_LIST = ':unpacked';

// The header of a grown bucket.

/** The version of every header that is written, and of every manifest but that of a route with a `match`. */
export const FORMAT = 3;
export const HEADER_MAGIC = '\xffPKH';
export const HEADER_BYTES = 10;
export const MAX_LEAVES = 2 ** 22;

// Limits.

export const MAX_VALUE_BYTES = 1024 * 1024;
/** In milliseconds since 1970. A stored deadline has six bytes. */
export const LATEST_DEADLINE = 2 ** 48 - 1;
/** A larger hash stays an ordinary key, because each read of one field would fetch and decode all of it. */
export const MOST_HASH_FIELDS = 128;
export const MOST_HASH_BYTES = 8192;
/** A split copies whole values, so an overflow is kept to a few values that are larger than this. */
export const HEAVY_BYTES = 4096;
/**
 * A leaf splits when its overflow has this many entries. Valkey frees an evicted hash table of over 64 in the background,
 * and goes on evicting until that is done.
 */
export const CROWDED_OVERFLOW = 56;

/** An operation's place holds its bucket's index below this number, and its hint above. A run's size is split alike. */
export const PLACES = 8192;

// The flags of a namespace's settings. See settings.ts.

export const SLOTS_CAN_MOVE = 1;
export const MAY_GROW = 2;
// At most one of these: the state of the namespace's route.
export const ROUTE_PLAIN = 4;
export const ROUTE_MIXED = 8;
export const ROUTE_PACKED = 12;
// At most one of these: what a write does if it finds no manifest.
export const RESTORE_IF_MISSING = 16;
export const REFUSE_IF_MISSING = 32;

// The first word of a script's own errors. server/failures.ts says what each means.

export const PACK_DAMAGED = 'PACK_DAMAGED';
export const PACK_DEFERRED = 'PACK_DEFERRED';
export const PACK_FIXED = 'PACK_FIXED';
export const PACK_FORMAT = 'PACK_FORMAT';
export const PACK_FULL = 'PACK_FULL';
export const PACK_HEADER = 'PACK_HEADER';
export const PACK_LATE = 'PACK_LATE';
export const PACK_LONG = 'PACK_LONG';
export const PACK_MOVING = 'PACK_MOVING';
export const PACK_STALE = 'PACK_STALE';
export const PACK_TAKEN = 'PACK_TAKEN';
export const PACK_UNDECIDED = 'PACK_UNDECIDED';
