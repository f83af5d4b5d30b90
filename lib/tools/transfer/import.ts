import { describe, PackError } from '../../errors';
import { compileGlob, escapeGlob } from '../../format/glob';
import { BOOLEAN, FUNCTION, type PackOptions, splitOptions, STRING } from '../../namespace/options';
import type { Session } from '../../namespace/session';
import { findOwnEntries } from '../../namespace/existing-data';
import { Keyspace } from '../../server/keyspace';
import { measure } from '../maintain/stats';
import { Pager, type Progress } from '../pager';
import { ImportLock } from './import-lock';
import { atomicSink, dryRunSink, shardedSink } from './import-sinks';
import { PlainSource } from './plain-source';
import { transfer } from './transfer';

interface OwnOptions {
  /** What the keys start with, as text and not as a pattern. It is stripped. */
  prefix: string;
  /** Takes only the keys that also match this SCAN pattern. It is compared with the whole key, prefix included. */
  match?: string;
  /** Deletes each source key whose value is stored and that is still unchanged. */
  delete?: boolean;
  /** Counts what would happen, and writes nothing. */
  dryRun?: boolean;
  /** Called with the number of keys that have been looked at so far. */
  onProgress?: Progress;
}

/** The options of `packImport`. Those of `packDefine` among them apply to the namespace that it fills. */
export type ImportOptions = OwnOptions & PackOptions;

/** How many keys `packImport` packed, and how many it left for each reason. */
export interface ImportResult {
  /** Packed by this run. */
  imported: number;
  /** Packed already, with the same value and deadline. */
  present: number;
  /** Packed already, with another value or deadline. The entry and the source key both stay. */
  different: number;
  /** Changed each time that they were read. Another run takes them. */
  changed: number;
  /** Source keys that were deleted, under the option `delete`. */
  deleted: number;
  /** Skipped: not strings. */
  otherTypes: number;
  /** Skipped: keys of this or another namespace. */
  own: number;
  /** Skipped: past the limit on a key, a value or a deadline. */
  tooLarge: number;
  /** Redis keys of any kind that the server evicted meanwhile. They may have been sources, or buckets. */
  evicted: number;
  /** The namespace's memory afterwards. Null in a dry run, and where MEMORY is denied. */
  bytes: number | null;
}

export function requirePrefix({ prefix }: { prefix?: string }): string {
  if (prefix === undefined)
    throw new PackError('INVALID_OPTION', "The option prefix is needed, such as { prefix: 'user:' }");
  return prefix;
}

async function openFor(session: Session, name: unknown, options: PackOptions, dryRun: boolean) {
  const namespace = dryRun ? session.separate(name) : session.namespace(name);
  if (!dryRun) await namespace.define(options);
  const layout = await session.open(namespace, false, dryRun ? options : undefined);
  if (!layout.manifest.route) return { namespace, layout };
  throw new PackError(
    'UNSUPPORTED_CALL',
    `The namespace ${describe(name)} has a route. Use npx ioredis-packhash move to fill it`,
  );
}

export async function importKeys(session: Session, name: unknown, [given]: unknown[]): Promise<ImportResult> {
  const rules = { prefix: STRING, match: STRING, delete: BOOLEAN, dryRun: BOOLEAN, onProgress: FUNCTION };
  const [own, options] = splitOptions<OwnOptions>(given, rules);
  const { delete: deleteSources = false, dryRun = false } = own;
  const { connection } = session;
  const { prefix: keyPrefix, db } = connection;
  const prefix = requirePrefix(own);
  const matches = compileGlob(escapeGlob(keyPrefix) + (own.match ?? '*'));

  const { namespace, layout } = await openFor(session, name, options, dryRun);
  const { location, manifest } = layout;
  const keyspace = new Keyspace(connection, db, location.isSpread);
  const overlaps = location.names.overlaps(keyPrefix + prefix);
  // The application may have taken some of the namespace's names since it was created.
  if (overlaps) await findOwnEntries(location, manifest.buckets);

  const isSharded = connection.isCluster || location.isSpread;
  const source = new PlainSource(keyspace, {
    prefix: keyPrefix + prefix,
    takes: matches,
    isOwn: (key) => overlaps && location.names.owns(key.toString(), manifest.buckets),
    // On one server, the script that stores a key reads its deadline.
    withDeadlines: isSharded || dryRun,
  });
  if (!dryRun) await source.teach(namespace);

  const to = { session, namespace, keyspace, deleteSources };
  function run() {
    const [pager, lock] = [new Pager(own), new ImportLock(location)];
    if (dryRun) return transfer(source, dryRunSink(to), pager);
    if (isSharded) return lock.during(() => transfer(source, shardedSink(to, lock), pager));
    return transfer(source, atomicSink(to), pager);
  }

  const evictedBefore = await keyspace.evictions();
  const { written, ...counts } = await run();
  return {
    imported: written,
    ...counts,
    deleted: deleteSources ? written + counts.present : 0,
    evicted: Math.max(0, (await keyspace.evictions()) - evictedBefore),
    bytes: dryRun ? null : (await measure(namespace.layout ?? layout)).bytes,
  };
}
