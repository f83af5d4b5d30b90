/** The commands `clear` and `drop`. */
import { type Command, Option } from 'commander';
import type { Cluster, Redis } from 'ioredis';
import { describe, hasCode } from '../errors';
import { ALL_FIELDS, Strays } from '../namespace/strays';
import { measure } from '../tools/maintain/stats';
import { action, type Context, inNamespace, onNamespace, openLayout, type Output } from './action';
import { confirm } from './confirm';
import { planFile } from './files';
import { withLayoutFlags } from './flags';
import { missingNamespace, requireNamespace } from './missing';
import { straysLeft } from './report';
import { number } from './text';
import { UsageError } from './usage-error';

/** What a namespace holds, and for a route with entries, the warning that they are the application's keys. */
async function contentsOf(redis: Redis | Cluster, name: string) {
  const layout = await openLayout(redis, name);
  const strays = await new Strays(layout).find(ALL_FIELDS);
  const entries = (await measure(layout, strays.all)).entries + [...strays.entriesAmong.values()].flat().length;
  const { route } = layout.describe();
  const warning =
    route && entries > 0
      ? `The keys ${describe(route.pattern)} are packed here. To keep them, run move --back first. `
      : '';
  return { name, entries, strays: strays.names, warning };
}

/** Asks once for all the namespaces. */
async function erase({ redis, flags }: Context, method: 'packClear' | 'packDrop', names: string[]): Promise<Output> {
  const all = [];
  for (const name of names) all.push(await contentsOf(redis, name));
  const alsoGoes = method === 'packDrop' ? ' and its layout' : '';
  const what = all
    .map(
      ({ name, entries }) =>
        `${number(entries)} ${entries === 1 ? 'entry' : 'entries'} of ${describe(name)}${alsoGoes}`,
    )
    .join(', ');
  if (!flags.yes) await confirm(`${all.map(({ warning }) => warning).join('')}Delete ${what}?`);

  const strays: string[] = [];
  for (const one of all) {
    await redis[method](one.name).catch((error: unknown) => {
      // With strays, the call deletes everything else and then fails.
      if (one.strays.length === 0 || !hasCode(error, 'NAMESPACE_TAKEN')) throw error;
      strays.push(...one.strays);
    });
  }
  const [deleted, text] = [all.reduce((sum, { entries }) => sum + entries, 0), `Deleted ${what}`];
  return strays.length > 0
    ? { json: { deleted, strays }, text, failure: straysLeft(strays) }
    : { json: { deleted }, text };
}

const eraseOne = (method: 'packClear' | 'packDrop') => async (context: Context, namespace: string) => {
  await requireNamespace(context.redis, namespace);
  return erase(context, method, [namespace]);
};

async function drop(context: Context): Promise<Output> {
  const { redis, flags, args } = context;
  if ((args.length === 0) === (flags.routes === undefined))
    throw new UsageError('Name either a namespace, or a plan with --routes');
  if (!flags.routes) return inNamespace(context, eraseOne('packDrop'));
  // A drop that was stopped has already taken some of them.
  const names: string[] = [];
  for (const name of Object.keys(flags.routes)) if (!(await missingNamespace(redis, name))) names.push(name);
  if (names.length === 0) throw new Error('Found no namespace of this plan. Check the database and the key prefix');
  return erase(context, 'packDrop', names);
}

export function addErasing(program: Command): void {
  withLayoutFlags(program.command('clear <namespace>'))
    .description('delete every entry, and keep the layout')
    .option('-y, --yes', 'do not ask first')
    .action(onNamespace(eraseOne('packClear')));

  withLayoutFlags(program.command('drop [namespace]'))
    .description('delete every entry and the layout')
    .addOption(new Option('--routes <file>', 'drop every namespace of this plan').argParser(planFile))
    .option('-y, --yes', 'do not ask first')
    .action(action(drop));
}
