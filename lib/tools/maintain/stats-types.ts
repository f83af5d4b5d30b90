import type { PackLayout } from '../../namespace/layout';
import type { OrdinaryKeys } from '../ordinary-keys';
import type { Compression } from './compress';

/** A namespace's layout, entries and memory, as `packStats` measures them. */
export interface PackStats extends PackLayout {
  /** Live entries. A key that is unpacked for the moment counts under `ordinary` instead. */
  entries: number;
  /** Only under a route: its keys that are not packed. Null where SCAN is denied. */
  ordinary?: OrdinaryKeys | null;
  /** Entries that have expired and still take memory. */
  expiredEntries: number;
  /** Buckets that keep their entries in leaves. */
  grownBuckets: number;
  /** Grown buckets that hold nothing but their header. */
  emptyBuckets: number;
  /** The hashes that hold the grown buckets' entries. */
  leaves: number;
  /** Leaves and overflows that no header leads to. They count in no other figure. Null where SCAN is denied. */
  orphans: number | null;
  /** Live entries that are stored outside a listpack, usually because they are too long. */
  overflowEntries: number;
  /** Buckets and leaves that are hash tables. Null where OBJECT is denied. */
  promoted: number | null;
  /** The sum of MEMORY USAGE over buckets, leaves and overflows, and the bytes of the models. Null where MEMORY is denied. */
  bytes: number | null;
  /** How many leaves, and buckets that have not grown, hold from `from` to `to` entries. */
  fill: { from: number; to: number; hashes: number }[];
  /** Only with `compress`. */
  compression?: Compression;
  /** What needs attention, each with its remedy. */
  warnings: PackWarning[];
}

/** A problem that `packStats` has found, and what to do about it. */
export interface PackWarning {
  code:
    | 'NO_NAMESPACE'
    | 'MODEL_LOST'
    | 'KEY_CONFLICT'
    | 'KEY_REPLACED'
    | 'OVERLAP'
    | 'PROMOTED'
    | 'MOSTLY_OVERFLOW'
    | 'EXPIRED'
    | 'SPARSE'
    | 'EVICTION_POLICY'
    | 'NEEDS_UPGRADE'
    | 'STRAY_KEYS'
    | 'ORPHANS'
    | 'EMPTY_HEADERS'
    | 'LIMITS_ASSUMED'
    | 'REWRITE_WOULD_PAY'
    | 'ROUTE_MIXED'
    | 'TYPES_NOT_MOVED';
  message: string;
  remedy: string;
}
