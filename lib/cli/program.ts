import { isUtf8 } from 'node:buffer';
import { writeFileSync } from 'node:fs';
import { type Command, Option } from 'commander';
import type { Cluster, Redis } from 'ioredis';
import { sessionOf } from '../client/sessions';
import { Dictionary } from '../format/dictionary';
import { absence } from '../tools/stats';
import { action, onNamespace } from './action';
import { count, layoutFrom, literalPrefix, withLayoutFlags } from './flags';
import * as report from './report';

/** Moving nothing out of a mistyped name must not look like success. */
async function requireNamespace(redis: Redis | Cluster, name: string): Promise<void> {
  const session = sessionOf(redis);
  const warning = await absence(await session.open(session.namespace(name), false));
  if (warning) throw new Error(`${warning.message}. ${warning.remedy}`);
}

function addMigration(program: Command): void {
  program
    .command('analyze')
    .description('estimate what packing would save; read-only')
    .option('--match <pattern>', 'only keys that match this SCAN pattern')
    .option('--samples <count>', 'how many keys of each group to read', count)
    .action(
      action(async ({ redis, flags, onProgress }) => {
        const groups = await redis.packAnalyze({ match: flags.match, samples: flags.samples, onProgress });
        return { json: groups, text: report.analysis(groups, flags) };
      }),
    );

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

  withLayoutFlags(program.command('import <namespace>'))
    .description('copy plain string keys in, with their TTLs')
    .requiredOption('--prefix <text>', 'what the keys start with; it is stripped', literalPrefix)
    .option('--delete', 'delete each source key that is stored and unchanged')
    .option('--dry-run', 'count, and write nothing')
    .action(
      action(async ({ redis, flags, args: [namespace = ''], onProgress }) => {
        const { prefix, dryRun = false } = flags;
        const result = await redis.packImport(namespace, {
          ...layoutFrom(flags),
          prefix,
          delete: flags.delete,
          dryRun,
          onProgress,
        });
        const failure = dryRun ? undefined : report.importFailure(result);
        return { json: result, text: report.imported(result, dryRun), failure };
      }),
    );

  withLayoutFlags(program.command('export <namespace>'))
    .description('copy a namespace out to plain keys, with their TTLs')
    .requiredOption('--prefix <text>', 'what to put before each key', literalPrefix)
    .option('--overwrite', 'replace plain keys that exist')
    .action(
      onNamespace(async ({ redis, flags: { prefix, overwrite }, onProgress }, namespace) => {
        await requireNamespace(redis, namespace);
        const result = await redis.packExport(namespace, { prefix, overwrite, onProgress });
        return { json: result, text: report.copied(result, overwrite) };
      }),
    );

  withLayoutFlags(program.command('copy <from> <to>'))
    .description('copy a namespace to one with another layout or codecs')
    .option('--overwrite', 'replace entries that exist')
    .action(
      action(async ({ redis, flags, args: [from = '', to = ''], onProgress }) => {
        await requireNamespace(redis, from);
        const result = await redis.packCopy(from, to, { ...layoutFrom(flags), overwrite: flags.overwrite, onProgress });
        return { json: result, text: report.copied(result) };
      }),
    );
}

function addUpkeep(program: Command): void {
  const add = (usage: string, description: string, work: Parameters<typeof onNamespace>[0]) =>
    withLayoutFlags(program.command(usage)).description(description).action(onNamespace(work));

  add('define <namespace>', 'store the manifest, as packDefine does', async ({ redis, flags }, namespace) => {
    const layout = await redis.packDefine(namespace, layoutFrom(flags));
    return { json: layout, text: report.defined(layout) };
  });

  add('stats <namespace>', 'show entries, memory, fill and warnings', async ({ redis }, namespace) => {
    const stats = await redis.packStats(namespace);
    return { json: stats, text: report.statistics(stats) };
  });

  add(
    'repair <namespace>',
    'turn promoted buckets back into listpacks, and remove orphans',
    async ({ redis }, namespace) => {
      const result = await redis.packRepair(namespace);
      const failure = result.needGrow > 0 ? `${result.needGrow} buckets are still promoted` : undefined;
      return { json: result, text: report.repaired(result), failure };
    },
  );

  add('sweep <namespace>', 'free the memory of expired entries', async ({ redis }, namespace) => {
    const purged = await redis.packSweep(namespace);
    return { json: { purged }, text: `${purged} expired entries purged` };
  });

  add('get <namespace> <key>', 'print a value', async ({ redis }, namespace, [key = '']) => {
    const value = await redis.packGetBuffer(namespace, key);
    if (!value)
      return { json: { value: null }, failure: `${JSON.stringify(namespace)} has no key ${JSON.stringify(key)}` };
    return { json: isUtf8(value) ? { value: value.toString() } : { base64: value.toString('base64') }, text: value };
  });

  add(
    'set <namespace> <key> <value> [options...]',
    'store a value; the options are those of SET',
    async ({ redis }, namespace, rest) => {
      const reply = (await redis.packSet(namespace, ...(rest as [key: string, value: string]))) as string | null;
      return { json: { reply }, text: reply ?? '(nil)' };
    },
  );

  add('del <namespace> <keys...>', 'delete keys', async ({ redis }, namespace, keys) => {
    const deleted = await redis.packDel(namespace, keys);
    return { json: { deleted }, text: `${deleted} deleted` };
  });
}

export function addCommands(program: Command): Command {
  program
    .addOption(new Option('--url <url>', 'redis://user:password@host:port/db, or rediss:// for TLS').env('REDIS_URL'))
    .option('--cluster', 'the URL is a node of a Cluster')
    .option('--key-prefix <text>', "the keyPrefix of the application's client")
    .option('--json', 'print the result as JSON');
  addMigration(program);
  addUpkeep(program);
  return program;
}
