/** Carries the keys of a route into its namespace, or out again, while the application goes on. */
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, PackError } from '../../errors';
import type { RouteState, StoredRoute } from '../../format/manifest';
import type { Layout } from '../../namespace/layout';
import type { Namespace } from '../../namespace/namespace';
import { BOOLEAN, checkOptions, FUNCTION, wholeNumber } from '../../namespace/options';
import type { Session } from '../../namespace/session';
import { walk } from '../../namespace/walk';
import { openAfresh } from '../access';
import { requireModels } from '../lost-models';
import { Pager, type Progress } from '../pager';
import { Carrier } from './carrier';
import { timing } from '../../timing';

/** What `packMove` is doing: waiting for clients to notice the move, learning a model, or moving keys. */
export type MovePhase = 'waiting' | 'learning' | 'moving';

/** The options of `packMove`. */
export interface MoveOptions {
  /** Turns the packed keys back into ordinary ones. The route can then be removed. */
  back?: boolean;
  /** Counts the keys that would move, and changes nothing. */
  dryRun?: boolean;
  /** The most keys to move in a second. */
  rate?: number;
  /** Moves even if the application has used commands on these keys that will be refused afterwards. */
  force?: boolean;
  /** Called with the number of keys that have been looked at so far. */
  onProgress?: Progress;
  /** Called when it starts to wait for the clients, to learn a model, or to move keys. */
  onPhase?: (phase: MovePhase) => void;
}

/** What `packMove` did, or in a dry run would do. */
export interface MoveResult {
  /** The route's pattern, with the `keyPrefix`. */
  pattern: string;
  /** The route's state afterwards. */
  state: RouteState;
  /** How many keys were moved. */
  moved: number;
  /** Left as ordinary keys, because they are not strings. */
  otherTypes: number;
  /** Left as ordinary keys, because they are past the limit on a value or a deadline. */
  tooLarge: number;
  /** Left as ordinary keys, because they changed each time that they were read. Another run takes them. */
  changed: number;
  /** Commands that need a real string key, which the application has used in the last week, each with one such key. */
  blockers: { command: string; key: string }[];
  /** The servers' `used_memory` before the move. Null where INFO is refused. */
  memoryBefore: number | null;
  /** The same after the move. */
  memoryAfter: number | null;
}

function routeOf({ site, manifest }: Pick<Layout, 'site' | 'manifest'>): StoredRoute {
  if (manifest.route) return manifest.route;
  throw new PackError(
    'UNSUPPORTED_CALL',
    `The namespace ${describe(site.name)} has no route. Deploy redis.packRoute(${describe(site.name)}, '<prefix>*') first`,
  );
}

/** Changes the route's state, unless another move has changed it since it was `from`. */
async function change(namespace: Namespace, from: StoredRoute, state: RouteState): Promise<StoredRoute> {
  const amended = await namespace.amend((manifest) => {
    const { route } = manifest;
    if (route?.state === state) return manifest;
    if (route?.moves === from.moves) return { ...manifest, route: { ...route, state, moves: route.moves + 1 } };
    throw new PackError(
      'IMPORT_RUNNING',
      `Another move of ${describe(namespace.site.name)} has started. Run this one again afterwards`,
    );
  });
  return routeOf({ site: namespace.site, manifest: amended });
}

async function blockersOf(layout: Layout): Promise<MoveResult['blockers']> {
  const { connection, db, names } = layout.site;
  const reply = (await connection.send(db, names.routeLog, 'hgetall', names.routeLog)) as unknown as Record<
    string,
    Buffer
  >;
  return Object.entries(reply)
    .filter(([, key]) => !layout.isExcepted(key))
    .map(([kind, key]) => ({ command: (kind.split(' ')[0] ?? '').toUpperCase(), key: key.toString() }));
}

function refuseBlockers(blockers: MoveResult['blockers']): void {
  if (blockers.length === 0) return;
  const shown = blockers.slice(0, 5).map(({ command, key }) => `${command} on ${describe(key)}`);
  throw new PackError(
    'ROUTED_KEY',
    `The application uses commands that need a real string key, and would be refused after the move: ${shown.join(', ')}. ` +
      'Add those keys to the except option of packRoute and deploy that',
  );
}

async function forward(
  namespace: Namespace,
  carrier: Carrier,
  start: StoredRoute,
  { force, onPhase }: MoveOptions,
): Promise<void> {
  if (start.state !== 'packed') {
    const route = await change(namespace, start, 'mixed');
    onPhase?.('waiting');
    await sleep(timing.everyoneKnows);
    // A client that had not yet seen the move begin may have recorded a blocking command during the wait.
    const blockers = force ? [] : await blockersOf(await namespace.whenOpen(true));
    if (blockers.length > 0 && start.state === 'plain') await change(namespace, route, 'plain');
    refuseBlockers(blockers);
    await change(namespace, route, 'packed');
  }
  onPhase?.('learning');
  // Where a script cannot read the state, clients go on creating ordinary keys until they have read it.
  await Promise.all([carrier.learn(), namespace.layout?.isChecked ? undefined : sleep(timing.everyoneKnows)]);
  onPhase?.('moving');
  await carrier.carryIn();
}

async function back(
  namespace: Namespace,
  carrier: Carrier,
  start: StoredRoute,
  { onPhase }: MoveOptions,
): Promise<void> {
  // A write that raced with a flush can leave a packed entry even in this state.
  if (start.state === 'plain') return carrier.carryOut();
  const route = await change(namespace, start, 'mixed');
  onPhase?.('waiting');
  await sleep(timing.everyoneKnows);
  onPhase?.('moving');
  await carrier.carryOut();
  await walk(await namespace.whenOpen(false), 'sweep');
  await change(namespace, route, 'plain');
}

export async function move(session: Session, name: unknown, [given]: unknown[]): Promise<MoveResult> {
  const rules = {
    back: BOOLEAN,
    dryRun: BOOLEAN,
    rate: wholeNumber(1),
    force: BOOLEAN,
    onProgress: FUNCTION,
    onPhase: FUNCTION,
  };
  const options = checkOptions<MoveOptions>(given, rules);
  const namespace = session.namespace(name);
  const layout = await openAfresh(session, namespace);
  const route = routeOf(layout);
  const carrier = new Carrier(session, namespace, layout, new Pager(options));
  const blockers = options.back || route.state === 'packed' ? [] : await blockersOf(layout);
  const memoryBefore = await carrier.keyspace.usedMemory();

  if (options.back) await requireModels(namespace, layout);
  if (options.dryRun) await (options.back ? carrier.countPacked() : carrier.countPlain());
  else if (options.back) await back(namespace, carrier, route, options);
  else {
    if (!options.force) refuseBlockers(blockers);
    await forward(namespace, carrier, route, options);
  }
  const { state } = routeOf(namespace.layout ?? layout);
  return {
    pattern: `${route.prefix}*`,
    state,
    ...carrier.counts,
    blockers,
    memoryBefore,
    memoryAfter: await carrier.keyspace.usedMemory(),
  };
}
