/** What every command does around its work. */
import { SingleBar } from 'cli-progress';
import type { Command } from 'commander';
import type { Cluster, Redis } from 'ioredis';
import { sessionOf } from '../api/sessions';
import type { Layout } from '../namespace/layout';
import { checkPackOptions, type PackOptions } from '../namespace/options';
import type { RoutePlan } from '../routes/plan';
import type { RepairOptions } from '../tools/maintain/repair';
import type { Progress } from '../tools/pager';
import { connect, type ConnectionFlags, withRemedy } from './connection';
import { layoutFrom } from './flags';
import { complain, print, withoutPassword } from './output';

type Flags = ConnectionFlags & {
  json?: boolean;
  prefix: string;
  out: string;
  match?: string;
  namespace?: string;
  samples?: number;
  size?: number;
  delete?: boolean;
  dryRun?: boolean;
  overwrite?: boolean;
  yes?: boolean;
  values?: boolean;
  back?: boolean;
  force?: boolean;
  rate?: number;
  watch?: number;
  routes?: RoutePlan;
  keep?: RepairOptions['keep'];
} & Record<string, unknown>;

export interface Context {
  readonly redis: Redis | Cluster;
  readonly flags: Flags;
  /** The command's arguments. */
  readonly args: string[];
  readonly onProgress: Progress;
}

export interface Output {
  /** Left out by a command that has printed its result already. */
  readonly json?: unknown;
  readonly text?: string | Buffer;
  /** Goes to stderr, and does not change the exit code. */
  readonly notice?: string;
  /** Why the command, though it ran, ends in failure. */
  readonly failure?: string;
}

/** Connects, runs the work with a counter on a terminal, and prints its output. */
export const action = (work: (context: Context) => Promise<Output>) =>
  async function (this: Command) {
    const flags = this.optsWithGlobals<Flags>();
    const redis = await connect(flags);
    const bar = new SingleBar({
      format: `${this.name()}: {value} keys in {duration_formatted}`,
      clearOnComplete: true,
      linewrap: true,
    });
    const onProgress = (done: number) => {
      if (!bar.isActive) bar.start(Number.MAX_SAFE_INTEGER, 0);
      bar.update(done);
    };
    // Training does not keep a process alive. If the connection were lost meanwhile, this one would end as if it were done.
    const alive = setInterval(() => undefined, 60_000);
    const { json, text, notice, failure } = await work({ redis, flags, args: this.args, onProgress })
      .catch((error: unknown) => {
        throw withRemedy(error, flags);
      })
      .finally(() => {
        clearInterval(alive);
        bar.stop();
        redis.disconnect();
      });
    const printed = flags.json && json !== undefined ? JSON.stringify(json, null, 2) : text;
    if (printed !== undefined) await print(printed, '\n');
    if (notice) complain(withoutPassword(notice));
    if (failure) throw new Error(failure);
  };

/** Opens a namespace for reading, which does not create it. */
export function openLayout(redis: Redis | Cluster, name: string, options?: PackOptions): Promise<Layout> {
  const session = sessionOf(redis);
  return session.open(session.namespace(name), false, options);
}

export type NamespaceWork = (context: Context, namespace: string, rest: string[]) => Promise<Output>;

/** Opens the namespace that the first argument names. The layout flags let it open data that has no manifest yet. */
export async function inNamespace(context: Context, work: NamespaceWork): Promise<Output> {
  const [namespace = '', ...rest] = context.args;
  await openLayout(context.redis, namespace, checkPackOptions(layoutFrom(context.flags)));
  return await work(context, namespace, rest);
}

export const onNamespace = (work: NamespaceWork) => action((context) => inNamespace(context, work));
