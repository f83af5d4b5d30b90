import { describe, PackError } from '../../errors';
import { MAX_KEY_BYTES, toKey } from '../../format/data';
import { compileGlob, escapeGlob } from '../../format/glob';
import { isBookkeeping } from '../../format/manifest';
import { BOOLEAN, FUNCTION, type PackOptions, splitOptions, STRING } from '../../namespace/options';
import type { Session } from '../../namespace/session';
import { survey } from '../../namespace/survey';
import { fanOut } from '../../send/fan-out';
import { ImportLock } from './import-lock';
import { Keyspace, type PlainKey, type Progress } from '../keyspace';
import { learnFromPlain } from '../maintain/compress';
import { measure } from '../maintain/stats';
import { atomically, type Destination, pretend, type Source, storeThenConfirm } from './transfer';

interface OwnOptions {
  /**
   * What the keys start with, as text and not as a pattern. It is stripped.
   *
   * @example
   * await redis.packImport('users', { prefix: 'user:' }); // user:42 becomes the key 42
   */
  prefix: string;
  /**
   * Takes only the keys that also match this SCAN pattern. It is compared with the whole key, prefix included.
   *
   * @example
   * await redis.packImport('users', { prefix: 'user:', match: 'user:*:email' });
   */
  match?: string;
  /**
   * Deletes each source key whose value is stored and that is still unchanged.
   *
   * @example
   * await redis.packImport('users', { prefix: 'user:', delete: true });
   */
  delete?: boolean;
  /**
   * Counts what would happen, and writes nothing.
   *
   * @example
   * const { imported } = await redis.packImport('users', { prefix: 'user:', dryRun: true });
   */
  dryRun?: boolean;
  /**
   * Called with the number of keys that have been looked at so far.
   *
   * @example
   * await redis.packImport('users', { prefix: 'user:', onProgress: (done) => console.log(done) });
   */
  onProgress?: Progress;
}

/**
 * The options of `packImport`. Those of `packDefine` among them apply to the namespace that it fills.
 *
 * @example
 * const options: ImportOptions = { prefix: 'user:', compress: true };
 */
export type ImportOptions = OwnOptions & PackOptions;

/**
 * How many keys `packImport` packed, and how many it left for each reason.
 *
 * @example
 * const { imported, tooLarge } = await redis.packImport('users', { prefix: 'user:' });
 */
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

/** How often a key that keeps changing is read again. */
const ROUNDS = 5;

export function requirePrefix({ prefix }: { prefix?: string }): string {
  if (prefix === undefined)
    throw new PackError('INVALID_OPTION', "The option prefix is needed, such as { prefix: 'user:' }");
  return prefix;
}

async function openFor(session: Session, name: unknown, options: PackOptions, dryRun: boolean) {
  const namespace = dryRun ? session.separate(name) : session.namespace(name);
  if (!dryRun) await namespace.line.inTurn(() => namespace.define(options));
  const layout = await session.open(namespace, false, dryRun ? options : undefined);
  if (!layout.manifest.route) return { namespace, layout };
  throw new PackError('UNSUPPORTED_CALL', `The namespace ${describe(name)} has a route. Use packhash move to fill it`);
}

class Import {
  readonly result: ImportResult = {
    imported: 0,
    present: 0,
    different: 0,
    changed: 0,
    deleted: 0,
    otherTypes: 0,
    own: 0,
    tooLarge: 0,
    evicted: 0,
    bytes: null,
  };
  private readonly prefixBytes: number;
  private readonly overlaps: boolean;

  constructor(
    private readonly to: Destination,
    prefix: string,
    private readonly dryRun: boolean,
  ) {
    this.prefixBytes = Buffer.byteLength(prefix);
    this.overlaps = to.layout.site.names.overlaps(prefix);
  }

  /** The application may have taken some of the names since the namespace was created. */
  async refuseCollisions(): Promise<void> {
    const { site, manifest } = this.to.layout;
    if (this.overlaps) await survey(site, [manifest.buckets], {});
  }

  async take(page: Buffer[]): Promise<void> {
    const { keyspace, layout, session } = this.to;
    const { isSpread } = layout.site;
    const isCluster = session.connection.isCluster || isSpread;
    const transfer = this.dryRun ? pretend : isCluster ? storeThenConfirm : atomically;
    let names = page.filter(
      (name) => !this.overlaps || !layout.site.names.owns(name.toString(), layout.manifest.buckets),
    );
    this.result.own += page.length - names.length;

    for (let round = 0; round < ROUNDS && names.length > 0; round++) {
      const again: Buffer[] = [];
      const otherTypes = await keyspace.read(names, isCluster ? 't' : '', async (keys) => {
        const sources = keys.flatMap((key) => this.toSource(key) ?? []);
        const outcomes = sources.length > 0 ? await transfer(this.to, sources) : [];
        sources.forEach(({ name }, i) => {
          const outcome = outcomes[i] ?? 'changed';
          if (outcome === 'changed') again.push(name);
          else this.result[outcome]++;
        });
      });
      this.result.otherTypes += otherTypes;
      names = again;
    }
    this.result.changed += names.length;
  }

  private toSource({ name, value, deadline }: PlainKey): Source | undefined {
    if (!value || name.length - this.prefixBytes > MAX_KEY_BYTES) this.result.tooLarge++;
    else if (isBookkeeping(name, value)) this.result.own++;
    else return { name, key: toKey(name.subarray(this.prefixBytes)), value, deadline };
    return undefined;
  }
}

export async function importKeys(session: Session, name: unknown, [given]: unknown[]): Promise<ImportResult> {
  const rules = { prefix: STRING, match: STRING, delete: BOOLEAN, dryRun: BOOLEAN, onProgress: FUNCTION };
  const [own, options] = splitOptions<OwnOptions>(given, rules);
  const prefix = requirePrefix(own);
  const { delete: deleteSources = false, dryRun = false } = own;
  const matches = compileGlob(Buffer.from(escapeGlob(session.connection.prefix) + (own.match ?? '*')));
  const { db } = session.connection;
  const { namespace, layout } = await openFor(session, name, options, dryRun);
  const keyspace = new Keyspace(session.connection, db, layout.site.isSpread);

  const lock = new ImportLock(layout.site);
  const run = new Import(
    { session, namespace, layout, keyspace, deleteSources, lock },
    session.connection.prefix + prefix,
    dryRun,
  );
  await run.refuseCollisions();
  const pattern = `${escapeGlob(prefix)}*`;
  if (!dryRun) await learnFromPlain(namespace, keyspace, pattern, matches);

  const evictions = async () =>
    (await keyspace.info('stats', 'evicted_keys')).reduce((sum, count) => sum + Number(count), 0);
  const evictedBefore = await evictions();
  const locks = (session.connection.isCluster || layout.site.isSpread) && !dryRun;
  if (locks) await lock.take();
  try {
    let done = 0;
    // With two pages under way, the server works on one while this process prepares the other.
    // SCAN may give a key twice, though, and on a Cluster that would race like two imports.
    await fanOut(keyspace.scan(pattern), locks ? 1 : 2, async (scanned) => {
      const page = scanned.filter(matches);
      await run.take(locks ? [...new Map(page.map((key) => [key.toString('latin1'), key])).values()] : page);
      own.onProgress?.((done += page.length));
    });
  } finally {
    if (locks) await lock.release();
  }

  const { result } = run;
  return {
    ...result,
    deleted: deleteSources ? result.imported + result.present : 0,
    evicted: Math.max(0, (await evictions()) - evictedBefore),
    bytes: dryRun ? null : (await measure(namespace.layout ?? layout)).bytes,
  };
}
