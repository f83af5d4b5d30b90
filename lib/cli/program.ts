import { isUtf8 } from 'node:buffer';
import { writeFileSync } from 'node:fs';
import { type Command, Option } from 'commander';
import type { Cluster, Redis } from 'ioredis';
import { sessionOf } from '../api/sessions';
import { describe, PackError, someOf } from '../errors';
import { Dictionary } from '../format/dictionary';
import type { PackLayout } from '../namespace/layout';
import { analyzeDatabase } from '../tools/analyze/analyze';
import { KEEP_CHOICES } from '../tools/maintain/resolve';
import { action, type Context, inNamespace, onNamespace, openLayout, type Output } from './action';
import { analysis, planText } from './analysis';
import { addErasing } from './erase';
import { newFile, planFile } from './files';
import { count, layoutFrom, literalPrefix, seconds, withCompressFlags, withLayoutFlags } from './flags';
import { type FoundKey, keyFor, withKeys } from './keys';
import { missingNamespace, namespacesOf, requireNamespace } from './missing';
import { EVICTING, forecast, repeated, runMove, runMoves, watchEvictions, withRoomFlags } from './move';
import { addProxy } from './proxy';
import * as report from './report';
import { hashAt, printScan } from './scan';
import { tlsOptions } from './tls';
import { UsageError } from './usage-error';

async function routeOf(redis: Redis | Cluster, name: string): Promise<PackLayout['route']> {
  return (await openLayout(redis, name)).describe().route;
}

function addRouting(program: Command): void {
  program
    .command('analyze')
    .description('estimate what packing would save, and plan the routes; read-only')
    .option('--out <file>', 'write the plan to this new file, as JSON', newFile)
    .option('--match <pattern>', 'only keys that match this SCAN pattern')
    .option('--samples <count>', 'how many keys of each group to read', count)
    .option('--watch <seconds>', 'how long to look for keys that scripts use (default: 5)', count)
    .action(
      action(async ({ redis, flags, onProgress }) => {
        const evictions = await watchEvictions(redis);
        const found = await analyzeDatabase(sessionOf(redis), {
          match: flags.match,
          samples: flags.samples,
          watch: flags.watch,
          onProgress,
        });
        const writes = Boolean(flags.out) && Object.keys(found.plan).length > 0;
        if (writes) writeFileSync(flags.out, `${planText(found.plan)}\n`, { flag: 'wx' });
        const isLiteral = found.groups.length === 0 && flags.match !== undefined && !/[*?[]/.test(flags.match);
        const evicted = await evictions.count();
        const notices = [
          isLiteral && `--match takes a pattern, such as ${describe(`${flags.match}*`)}`,
          (evicted > 0 || evictions.wasFull) && `${evicted} keys were evicted meanwhile. ${EVICTING}`,
        ];
        const notice = notices.filter(Boolean).join('. ');
        const failure =
          flags.out && !writes
            ? `There is no route to recommend, so ${describe(flags.out)} was not written`
            : undefined;
        return { json: found.groups, text: analysis(found, flags), notice, failure };
      }),
    );

  program
    .command('move [namespace]')
    .description('pack the keys of a route, while the application runs')
    .addOption(new Option('--routes <file>', 'move every route of this plan').argParser(planFile).conflicts('except'))
    .option('--back', 'turn them into ordinary keys again')
    .option('--except <pattern>', 'unpack only these keys, and keep them ordinary; can be repeated', repeated)
    .option('--dry-run', 'count, list what is in the way, and change nothing')
    .option('--watch <seconds>', 'how long to look for clients without the route (default: 5)', count)
    .option('--rate <keys per second>', 'move no faster than this', count)
    .option('--force', 'move whatever is in the way')
    .action(
      action(async ({ redis, flags, args: [namespace], onProgress }) => {
        if ((namespace === undefined) === (flags.routes === undefined)) {
          throw new UsageError('Name either a namespace, or a plan with --routes');
        }
        // Opening the namespace can evict keys too, so the count starts before that.
        const evictions = await watchEvictions(redis);
        if (namespace !== undefined) return runMove(redis, namespace, flags, onProgress, evictions);
        return runMoves(redis, flags.routes ?? {}, flags, onProgress, evictions);
      }),
    );
}

function addMigration(program: Command): void {
  program
    .command('train')
    .description('write a dictionary file from sampled values')
    .requiredOption('--out <file>', 'the file to create')
    .option('--match <pattern>', 'sample the plain keys that match this SCAN pattern')
    .option('--namespace <namespace>', 'sample a namespace instead')
    .option('--samples <count>', 'how many values to sample', count)
    .option('--size <bytes>', 'the most bytes in the dictionary', count)
    .action(
      action(async ({ redis, flags: { out, match, namespace, samples, size }, onProgress }) => {
        const bytes = await redis.packTrain({ match, namespace, samples, size, onProgress });
        // Stored values may depend on a file that is there already.
        writeFileSync(out, bytes, { flag: 'wx' });
        const { id } = new Dictionary(bytes);
        return {
          json: { file: out, id, bytes: bytes.length },
          text: `Wrote dictionary ${id}, ${bytes.length} bytes, to ${out}`,
        };
      }),
    );

  withCompressFlags(withLayoutFlags(program.command('import <namespace>')))
    .description('copy plain string keys in, with their TTLs')
    .requiredOption('--prefix <text>', 'what the keys start with; it is stripped', literalPrefix)
    .option('--match <pattern>', 'only keys whose whole name matches this SCAN pattern')
    .option('--delete', 'delete each source key that is stored and unchanged')
    .option('--dry-run', 'count, and write nothing')
    .action(
      action(async ({ redis, flags, args: [namespace = ''], onProgress }) => {
        const { prefix, match, dryRun = false } = flags;
        const result = await redis.packImport(namespace, {
          ...layoutFrom(flags),
          prefix,
          match,
          delete: flags.delete,
          dryRun,
          onProgress,
        });
        const failure = dryRun ? undefined : report.importFailure(result);
        const found = result.imported + result.present + result.different + result.changed + result.tooLarge;
        const notice = found === 0 ? report.nothingToImport(prefix, match) : undefined;
        return { json: result, text: report.imported(result, dryRun), notice, failure };
      }),
    );

  withRoomFlags(withLayoutFlags(program.command('export <namespace>')))
    .description('copy a namespace out to plain keys, with their TTLs')
    .requiredOption('--prefix <text>', 'what to put before each key', literalPrefix)
    .option('--overwrite', 'replace plain keys that exist')
    .action(
      onNamespace(async ({ redis, flags: { prefix, overwrite, dryRun, force }, onProgress }, namespace) => {
        await requireNamespace(redis, namespace);
        const result = await redis.packExport(namespace, { prefix, overwrite, dryRun, force, onProgress });
        return forecast(result, force) ?? { json: result, text: report.copied(result, overwrite) };
      }),
    );

  withRoomFlags(withCompressFlags(withLayoutFlags(program.command('copy <from> <to>'))))
    .description('copy a namespace to one with another layout or codecs')
    .option('--overwrite', 'replace entries that exist')
    .action(
      action(async ({ redis, flags, args: [from = '', to = ''], onProgress }) => {
        await requireNamespace(redis, from);
        const { overwrite, dryRun, force } = flags;
        const result = await redis.packCopy(from, to, { ...layoutFrom(flags), overwrite, dryRun, force, onProgress });
        return forecast(result, force) ?? { json: result, text: report.copied(result) };
      }),
    );
}

const adderFor = (program: Command) => (usage: string, description: string, work: Parameters<typeof onNamespace>[0]) =>
  withLayoutFlags(program.command(usage)).description(description).action(onNamespace(work));

async function summarize(redis: Redis | Cluster, namespace: string): Promise<report.Listed> {
  try {
    return { namespace, ...(await redis.packStats(namespace)) };
  } catch (error) {
    if (!(error instanceof PackError)) throw error;
    return { namespace, entries: null, bytes: null, error: error.message };
  }
}

/** The stats of every namespace, with what to say if there is none or one cannot be opened. */
async function summarizeAll(redis: Redis | Cluster) {
  const all: report.Listed[] = [];
  for (const namespace of (await namespacesOf(redis)).keys()) all.push(await summarize(redis, namespace));
  const errors = all.flatMap(({ error }) => error ?? []).join('. ');
  return { all, notice: all.length > 0 ? errors : 'Found no namespace. Check the database and the key prefix' };
}

async function showStats(context: Context): Promise<Output> {
  const { redis, args } = context;
  if (args.length === 0) {
    const { all, notice } = await summarizeAll(redis);
    const json = { namespaces: all, total: report.totalOf(all) };
    return { json, text: all.length > 0 ? report.allStatistics(all) : undefined, notice };
  }
  return inNamespace(context, async (_, namespace) => {
    const stats = await redis.packStats(namespace);
    if (stats.warnings.some(({ code }) => code === 'NO_NAMESPACE')) {
      return { json: stats, notice: await missingNamespace(redis, namespace) };
    }
    return { json: stats, text: report.statistics(stats) };
  });
}

function addUpkeep(program: Command): void {
  const add = adderFor(program);

  program
    .command('list')
    .description('show the namespaces, with their entries and memory')
    .action(
      action(async ({ redis }) => {
        const { all, notice } = await summarizeAll(redis);
        const json = all.map(({ namespace, entries, bytes, route, error }) => ({
          namespace,
          entries,
          bytes,
          route,
          error,
        }));
        return { json, text: all.length > 0 ? report.listed(all) : undefined, notice };
      }),
    );

  const define = add(
    'define <namespace>',
    'store the manifest, as packDefine does',
    async ({ redis, flags }, namespace) => {
      const layout = await redis.packDefine(namespace, layoutFrom(flags));
      return { json: layout, text: report.defined(layout) };
    },
  );
  withCompressFlags(define);

  add(
    'compress <namespace>',
    'learn a model of the values, and rewrite them with it',
    async ({ redis, onProgress }, namespace) => {
      await requireNamespace(redis, namespace);
      const result = await redis.packCompress(namespace, { onProgress });
      return { json: result, text: report.compressed(result) };
    },
  );

  withLayoutFlags(program.command('stats [namespace]'))
    .description('show entries, memory and warnings, of one namespace or of all')
    .action(action(showStats));

  add(
    'repair <namespace>',
    'mend promoted buckets, orphans and conflicts',
    async ({ redis, flags: { keep } }, namespace) => {
      const result = await redis.packRepair(namespace, { keep });
      const failure = report.repairFailure(result, keep !== undefined);
      return { json: result, text: report.repaired(result), notice: await missingNamespace(redis, namespace), failure };
    },
  ).addOption(
    new Option('--keep <which>', 'what to keep of a key that is both packed and ordinary').choices(KEEP_CHOICES),
  );

  add('upgrade <namespace>', 'convert all of it to format 3 at once', async ({ redis }, namespace) => {
    const result = await redis.packUpgrade(namespace);
    return {
      json: result,
      text: `Upgraded from format ${result.from} to 3. ${result.moved} entries with a TTL were moved`,
    };
  });

  add('sweep <namespace>', 'free expired entries, and pack unpacked keys again', async ({ redis }, namespace) => {
    const notice = await missingNamespace(redis, namespace);
    const purged = await redis.packSweep(namespace);
    return { json: { purged }, text: `${purged} expired entries purged`, notice };
  });

  addErasing(program);
}

/** What to tell the user if keys are not found. */
async function noKey(redis: Redis | Cluster, keys: FoundKey[]): Promise<string> {
  const namespace = keys[0]?.namespace ?? '';
  const typed = keys.filter((key) => key.namespace === namespace).map((key) => JSON.stringify(key.typed));
  const others = keys.filter((key) => key.namespace !== namespace);
  const absent = `${JSON.stringify(namespace)} has no key ${someOf(typed)}`;
  if (others.length > 0) return `${absent}. ${await noKey(redis, others)}`;
  return (await missingNamespace(redis, namespace)) ?? `${absent}. npx ioredis-packhash scan lists its keys`;
}

type KeysWork = (redis: Redis | Cluster, keys: [FoundKey, ...FoundKey[]]) => Promise<Output>;

function addKeys(program: Command): void {
  const add = adderFor(program);

  add('scan <namespace>', "print the packed keys, without a route's prefix", async ({ redis, flags }, namespace) => {
    await requireNamespace(redis, namespace);
    const found = await printScan(redis, namespace, flags);
    const route = await routeOf(redis, namespace);
    if (route && route.state !== 'packed') {
      return { notice: `The route is in the state ${route.state}, and keys that are not packed are not listed` };
    }
    if (found > 0 || flags.match === undefined) return {};
    return { notice: `No packed key matches ${describe(flags.match)}` };
  })
    .option('--match <pattern>', 'only keys that match this SCAN pattern')
    .option('--values', 'print the TTL and the value after each key');

  /** The namespace can be left out before keys that a route covers. */
  const addForKeys = (name: string, keys: string, description: string, work: KeysWork) =>
    withLayoutFlags(program.command(`${name} <namespace> [${keys}]`))
      .usage(`[options] [namespace] <${keys}>`)
      .description(description)
      .action(action((context) => withKeys(context, (found) => work(context.redis, found), keys.endsWith('...'))));

  addForKeys('ttl', 'key', 'print the seconds left, or -1 for no expiry', async (redis, [found]) => {
    const ttl = await redis.packTtl(found.namespace, found.key);
    if (ttl === -2) return { json: { ttl }, failure: await noKey(redis, [found]) };
    return { json: { ttl }, text: String(ttl) };
  });

  addForKeys('get', 'key', 'print a value, or the fields of a hash', async (redis, [found]) => {
    const hash = await hashAt(redis, found.namespace, found.key);
    if (hash) return { json: { fields: hash }, text: JSON.stringify(hash, null, 2) };
    const value = await redis.packGetBuffer(found.namespace, found.key);
    if (!value) return { json: { value: null }, failure: await noKey(redis, [found]) };
    return { json: isUtf8(value) ? { value: value.toString() } : { base64: value.toString('base64') }, text: value };
  });

  add(
    'set <namespace> <key> <value> [options...]',
    'store a value; the options are those of SET',
    async ({ redis }, namespace, [key = '', ...rest]) => {
      const args = [await keyFor(redis, namespace, key), ...rest] as [key: string, value: string];
      const reply = (await redis.packSet(namespace, ...args)) as string | null;
      return { json: { reply }, text: reply ?? '(nil)' };
    },
  );

  addForKeys('del', 'keys...', 'delete keys', async (redis, keys) => {
    const unique = [...new Map(keys.map((found) => [JSON.stringify([found.namespace, found.key]), found])).values()];
    // A key that its namespace refuses must stop the command before anything is deleted.
    await Promise.all(unique.map(({ namespace, key }) => redis.packExists(namespace, key)));
    const counts = await Promise.all(unique.map(({ namespace, key }) => redis.packDel(namespace, key)));
    const absent = unique.filter((_, i) => counts[i] === 0);
    const deleted = unique.length - absent.length;
    return {
      json: { deleted },
      text: `${deleted} deleted`,
      notice: absent.length > 0 ? await noKey(redis, absent) : undefined,
    };
  });
}

export function addCommands(program: Command): Command {
  program
    .addOption(
      new Option('--url <url>', 'redis://user:password@host:port/db, rediss:// for TLS, or a socket path').env(
        'REDIS_URL',
      ),
    )
    .option('--cluster', 'the URL is a node of a Cluster')
    .option('--key-prefix <text>', "the keyPrefix of the application's client")
    .option('--timeout <seconds>', 'how long to wait for each answer', seconds, 10)
    .option('--json', 'print the result as JSON');
  for (const option of tlsOptions()) program.addOption(option);
  addRouting(program);
  addProxy(program);
  addMigration(program);
  addUpkeep(program);
  addKeys(program);
  return program;
}
