/** What `stats` advises, given what it has measured. */
import { describe, someOf } from '../../errors';
import { describeLoss, LOSS_REMEDY, type LostModel } from '../lost-models';
import { CONFLICT_REMEDY, describeConflicts } from '../ordinary-keys';
import type { Compression } from './compress';
import type { PackStats, PackWarning } from './stats-types';

interface Circumstances {
  readonly lost: readonly LostModel[];
  /** The `maxmemory-policy` of each master. */
  readonly policies: readonly string[];
  readonly strays: readonly string[];
  readonly assumesLimits: boolean;
  /** Whether the route has got a type since its last move. */
  readonly hasNewTypes: boolean;
  /** What a model or a dictionary does to the values, if the namespace has either. */
  readonly coded: Compression | undefined;
  /** How many buckets may keep entries with a TTL in the same hashes as entries without. */
  readonly mixedBuckets: number;
}

const SWEEP = 'Run npx ioredis-packhash sweep, or call packSweep';

/** Values that shrink by a third save memory even outside a listpack. */
const GOOD_RATIO = 1.5;

/** About what the hashes of a bucket cost, which an entry that is alone there has to pay. */
const BUCKET_BYTES = 300;

function overflowRemedy({ compress, compactKeys }: PackStats): string {
  const raise = 'hash-max-listpack-value and copy them to a new namespace';
  if (compress) return `Raise ${raise}`;
  return `Run npx ioredis-packhash compress, or call packCompress. Or raise ${raise}${compactKeys ? '' : ', with compactKeys if the keys are long ids'}`;
}

export function* warningsFor(
  stats: PackStats,
  { lost, policies, strays, assumesLimits, mixedBuckets, coded, hasNewTypes }: Circumstances,
): Generator<PackWarning> {
  const { entries, promoted, overflowEntries, expiredEntries, buckets, grownBuckets, compression } = stats;
  if (lost.length > 0) yield { code: 'MODEL_LOST', message: describeLoss(lost), remedy: LOSS_REMEDY };
  const { conflicts = [], replaced = [] } = stats.ordinary ?? {};
  if (conflicts.length > 0)
    yield { code: 'KEY_CONFLICT', message: describeConflicts(conflicts), remedy: CONFLICT_REMEDY };
  if (replaced.length > 0) {
    yield {
      code: 'KEY_REPLACED',
      message:
        `A client without the route has written to ${someOf(replaced.map(describe))}, and so replaced the packed value. ` +
        'If it used INCR or APPEND, it started from an empty key',
      remedy: 'Give that client the route or the proxy, and check those values. The next move packs them as they are',
    };
  }
  if (strays.length > 0) {
    yield {
      code: 'STRAY_KEYS',
      message: `Names of this namespace hold other data: ${someOf(strays)}`,
      remedy: 'Rename or delete those keys, and find the code that writes them',
    };
  }
  if (stats.orphans) {
    yield {
      code: 'ORPHANS',
      message: `${stats.orphans} leaves have lost their bucket's header, so their entries cannot be read`,
      remedy:
        'Run npx ioredis-packhash repair, or call packRepair, to free them. Unless the server evicts keys, find the code that deletes headers',
    };
  }
  if (promoted) {
    yield {
      code: 'PROMOTED',
      message: `${promoted} buckets or leaves are hash tables, which take more memory than listpacks`,
      remedy: 'Run npx ioredis-packhash repair, or call packRepair',
    };
  }
  const rewritePays = compression !== undefined && compression.ratioIfRewritten > compression.ratio * 1.15;
  if (rewritePays) {
    yield {
      code: 'REWRITE_WOULD_PAY',
      message: `The values are ${compression.ratio} times smaller than raw, and would be ${compression.ratioIfRewritten} times smaller with the newest model`,
      remedy: 'Run npx ioredis-packhash compress, or call packCompress',
    };
  } else if (overflowEntries > entries / 2 && (coded?.ratio ?? 1) < GOOD_RATIO) {
    yield {
      code: 'MOSTLY_OVERFLOW',
      message: `${overflowEntries} of ${entries} entries are too long for a listpack, and save little`,
      remedy: overflowRemedy(stats),
    };
  }
  if (expiredEntries > entries / 2) {
    yield { code: 'EXPIRED', message: `${expiredEntries} expired entries still take memory`, remedy: SWEEP };
  }
  if (stats.emptyBuckets > grownBuckets / 2) {
    yield {
      code: 'EMPTY_HEADERS',
      message: `${stats.emptyBuckets} buckets are empty and still have a header, which stays while no client has the namespace open`,
      remedy: `${SWEEP}. If the namespace is no longer needed, drop it`,
    };
  }
  if (buckets > 1024 && entries > 0 && entries < 2 * buckets && (coded?.savedPerValue ?? 0) < BUCKET_BYTES) {
    yield {
      code: 'SPARSE',
      message: `${entries} entries in ${buckets} buckets share too little overhead to save memory`,
      remedy: stats.route
        ? 'If no more are coming, move them back'
        : 'If no more are coming, copy them to a namespace with a smaller expectedKeys',
    };
  }
  if (stats.route?.state === 'mixed') {
    yield {
      code: 'ROUTE_MIXED',
      message: 'The route is between its two states, so new keys are not packed',
      remedy: 'Unless a move is running, run npx ioredis-packhash move, or npx ioredis-packhash move --back',
    };
  }
  if (hasNewTypes && stats.route?.state === 'packed') {
    yield {
      code: 'TYPES_NOT_MOVED',
      message: 'The route covers hashes, and packs none until a move has checked who else uses them',
      remedy: 'Run npx ioredis-packhash move',
    };
  }
  if (assumesLimits) {
    yield {
      code: 'LIMITS_ASSUMED',
      message:
        'The server refuses CONFIG and OBJECT, so its listpack limits are assumed to be 128 entries and 64 bytes',
      remedy: 'If you know the limits, give the options maxListpackEntries and maxListpackValue',
    };
  }
  const volatile = policies.find((policy) => policy.startsWith('volatile-'));
  if (volatile && stats.grow && (stats.format < 3 || mixedBuckets > 0)) {
    yield {
      code: 'NEEDS_UPGRADE',
      message: `Under maxmemory-policy ${volatile}, one entry with no TTL keeps its neighbours from being evicted`,
      remedy: 'Run npx ioredis-packhash upgrade, or call packUpgrade',
    };
  }
  const risky = policies.find((policy) => policy.startsWith('allkeys-') && policy !== 'allkeys-lru');
  if (risky) {
    yield {
      code: 'EVICTION_POLICY',
      message: `Under maxmemory-policy ${risky}, Redis evicts whole leaves, and often those with entries in use`,
      remedy: 'Use noeviction for data that must stay, and allkeys-lru for a cache',
    };
  }
}
