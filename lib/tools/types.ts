import type { Callback, ClientContext } from 'ioredis';
import type { OnClient, PackClientCall } from '../api/types';
import type { PackLayout } from '../namespace/layout';
import type { RoutePlan } from '../routes/plan';
import type { RouteOptions } from '../routes/route';
import type { AnalyzeOptions, KeyGroup } from './analyze/analyze';
import type { CompressOptions, CompressResult } from './maintain/compress';
import type { CopyOptions, CopyResult, ExportOptions } from './transfer/export';
import type { ImportOptions, ImportResult } from './transfer/import';
import type { MoveOptions, MoveResult } from './transfer/move';
import type { RepairOptions, RepairResult } from './maintain/repair';
import type { UpgradeResult } from './maintain/upgrade';
import type { PackStats } from './maintain/stats-types';
import type { TrainFromOptions } from './maintain/train';

/** TypeScript reads the words in an imported JSON file as any strings, so those are checked only when the call runs. */
type ImportedPlan = Record<
  string,
  Omit<RoutePlan[string], 'start' | 'types'> & { start?: string; types?: readonly string[] }
>;

interface PackRoute {
  /** Adds all routes of a plan, or none. Nothing is packed until `packhash move`. */
  (plan: RoutePlan | ImportedPlan): PromiseLike<Record<string, PackLayout>>;
  /** Routes the keys that match a pattern to a namespace. Nothing is packed until `packhash move`. */
  (namespace: string, pattern: string, options?: RouteOptions): PromiseLike<PackLayout>;
}

/** The methods that inspect, move and repair data. They work on a client, and not in a pipeline. */
export interface PackTools<Context extends ClientContext = { type: 'default' }> {
  /**
   * Watches the traffic, groups the server's keys by type and shape, and estimates what packing each group would save.
   * It only reads.
   */
  packAnalyze: OnClient<Context, (options?: AnalyzeOptions) => Promise<KeyGroup[]>>;

  /**
   * Builds a compression dictionary from values sampled on the server. It only reads.
   *
   * @example
   * const dictionary = await redis.packTrain({ match: 'user:*' });
   * await redis.packDefine('users', { dictionaries: [dictionary] });
   */
  packTrain: OnClient<Context, (options?: TrainFromOptions) => Promise<Buffer>>;

  /**
   * Copies the plain string keys that have a prefix into a namespace, with their TTLs and without the prefix.
   *
   * @example
   * const { imported } = await redis.packImport('users', { prefix: 'user:' });
   */
  packImport: PackClientCall<[options: ImportOptions], ImportResult, Context>;

  /**
   * Copies a namespace's entries out to plain string keys, with their TTLs and with a prefix before each key.
   *
   * @example
   * const { written } = await redis.packExport('users', { prefix: 'user:' });
   */
  packExport: PackClientCall<[options: ExportOptions], CopyResult, Context>;

  /** Copies a namespace's entries into the namespace `to`, with their TTLs. The options also define that namespace. */
  packCopy: PackClientCall<[to: string] | [to: string, options: CopyOptions], CopyResult, Context>;

  /** Learns a model from a sample of a namespace's values, and rewrites the stored values with it. Writes can go on. */
  packCompress: PackClientCall<[options?: CompressOptions | Callback<CompressResult>], CompressResult, Context>;

  /**
   * Makes this client's ordinary commands on matching keys work on a namespace. It needs no `await`, and nothing is
   * packed until `packhash move`. The pattern is one of `SCAN`'s `MATCH`. Given a plan, it adds all of its routes or none.
   *
   * @example
   * redis.packRoute('sessions', 'sess:*');
   * redis.packRoute({ 'packed:cart': { match: 't:*:cart:*', types: ['string', 'hash'] } });
   */
  packRoute: OnClient<Context, PackRoute>;

  /**
   * Packs the keys of a namespace's route while the application runs, or with `back` makes them ordinary keys again.
   * Every process that writes those keys must have the route.
   */
  packMove: PackClientCall<[options?: MoveOptions | Callback<MoveResult>], MoveResult, Context>;

  /** Reports a namespace's layout, entries and memory, with warnings about what wastes memory. It only reads. */
  packStats: PackClientCall<[], PackStats, Context>;

  /**
   * Turns buckets that have become hash tables back into listpacks, and deletes leaves that no bucket refers to. It names
   * the keys of a route that are both ordinary and packed, and with `keep` it leaves one of each.
   */
  packRepair: PackClientCall<[options?: RepairOptions | Callback<RepairResult>], RepairResult, Context>;

  /** Brings a namespace to format 3 while it is in use. Releases before 2.0 refuse the namespace afterwards. */
  packUpgrade: PackClientCall<[], UpgradeResult, Context>;
}
