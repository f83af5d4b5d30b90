/** Carries the keys of a route into its namespace, or out again, while the application goes on. */
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, ignore, PackError, someOf } from '../../errors';
import { compileGlob } from '../../format/glob';
import type { RouteState, StoredRoute } from '../../format/manifest';
import { overtaken } from '../../namespace/carry-in';
import type { Layout } from '../../namespace/layout';
import type { Namespace } from '../../namespace/namespace';
import { BOOLEAN, checkOptions, FUNCTION, wholeNumber } from '../../namespace/options';
import { withExceptions } from '../../namespace/reconcile';
import type { Session } from '../../namespace/session';
import { walk } from '../../storage/walk';
import { exceptionsOf, PATTERNS } from '../../routes/route';
import { openAfresh } from '../access';
import { Pager, type Progress } from '../pager';
import { Carrier } from './carrier';
import { type Finding, look, type MoveObstacle } from './checks';
import { obstaclesIn, refuse, warningsIn } from './outflow';
import type { Room } from './room';
import { timing } from '../../timing';

/** What `packMove` is doing: watching the traffic, waiting for clients to notice the move, learning a model, or moving keys. */
export type MovePhase = 'watching' | 'waiting' | 'learning' | 'moving';

/** The options of `packMove`. */
export interface MoveOptions {
  /** Turns the packed keys back into ordinary ones. The route can then be removed. */
  back?: boolean;
  /** Adds exceptions to the stored route, and turns only the keys that match them back into ordinary ones. */
  except?: string | readonly string[];
  /** Counts the keys that would move, lists what is in the way, and changes nothing. */
  dryRun?: boolean;
  /** The most keys to move in a second. */
  rate?: number;
  /** For how many seconds to watch the traffic before packing, or in a dry run. The default is 5. */
  watch?: number;
  /** Skips the checks, and moves whatever is in the way. Unpacking still stops before the server has to evict. */
  force?: boolean;
  /** Called with the number of keys that have been looked at so far. */
  onProgress?: Progress;
  /** Called when it starts to watch, to wait for the clients, to learn a model, or to move keys. */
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
  /** Left as ordinary keys, because the route does not pack their type. */
  otherTypes: number;
  /** Left as ordinary keys, because they are past the limit on a value or a deadline, or have field TTLs. */
  tooLarge: number;
  /** Left as ordinary keys, because they changed each time that they were read. Another run takes them. */
  changed: number;
  /** Commands that need a real string key, which the application has used in the last week, each with one such key. */
  blockers: { command: string; key: string }[];
  /** In a dry run, why the move would be refused. */
  obstacles: MoveObstacle[];
  /** What could not be checked, and in a dry run the entries that cannot be read. */
  warnings: string[];
  /** With `back` or `except`, in a dry run: the memory that the ordinary keys need. Otherwise null. */
  room: Room | null;
  /** The servers' `used_memory` before the move. Null where INFO is refused. */
  memoryBefore: number | null;
  /** The same after the move. */
  memoryAfter: number | null;
}

function routeOf({ location, manifest }: Pick<Layout, 'location' | 'manifest'>): StoredRoute {
  if (manifest.route) return manifest.route;
  throw new PackError(
    'UNSUPPORTED_CALL',
    `The namespace ${describe(location.name)} has no route. Deploy redis.packRoute(${describe(location.name)}, '<prefix>*') first`,
  );
}

/** A move's hold on a route. Each change raises the route's `moves`, by which an older move knows that it has to stop. */
class Claim {
  constructor(
    readonly namespace: Namespace,
    public route: StoredRoute,
  ) {}

  /** `packs` are the types beside strings that clients are to pack from now on. */
  async change(state: RouteState, except: readonly string[] = [], packs = this.route.packs): Promise<void> {
    const manifest = await this.namespace.amend((stored) => {
      const { route } = stored;
      if (route?.moves !== this.route.moves) throw overtaken(this.namespace);
      const next = { state, packs: state === 'plain' ? undefined : packs, moves: route.moves + 1 };
      return { ...stored, route: { ...withExceptions(route, except), ...next } };
    });
    this.route = routeOf({ location: this.namespace.location, manifest });
  }

  readonly confirm = async (): Promise<void> => {
    const layout = await this.namespace.refreshed();
    if (layout?.manifest.route?.moves !== this.route.moves) throw overtaken(this.namespace);
  };

  /** Resolves once no client packs a new key, or sends a command that needs a real one. */
  async mix({ onPhase }: MoveOptions): Promise<void> {
    await this.change('mixed');
    onPhase?.('waiting');
    await sleep(timing.everyoneKnows);
  }
}

async function blockersOf(layout: Layout): Promise<MoveResult['blockers']> {
  const { connection, db, names } = layout.location;
  const reply = (await connection.send(db, names.routeLog, 'hgetall', names.routeLog)) as unknown as Record<
    string,
    Buffer
  >;
  return Object.entries(reply)
    .filter(([, key]) => !layout.isExcepted(key))
    .map(([kind, key]) => ({ command: (kind.split(' ')[0] ?? '').toUpperCase(), key: key.toString() }));
}

function blocking(blockers: MoveResult['blockers']): Finding[] {
  if (blockers.length === 0) return [];
  const shown = someOf(blockers.map(({ command, key }) => `${command} on ${describe(key)}`));
  return [
    {
      code: 'NEEDS_REAL_KEY',
      message: `The application uses commands that need a real string key, and would be refused after the move: ${shown}`,
      remedy: 'Add those keys to the except option of packRoute and deploy that',
    },
  ];
}

/** Release 1.1 can open only the older formats, and fails every routed call if the stored exceptions are not its own. */
function oldClients({ location, manifest }: Layout): Finding[] {
  if (manifest.separates || manifest.route?.state === 'plain') return [];
  return [
    {
      code: 'OLD_FORMAT',
      message: `A process of release 1.1 may use ${describe(location.name)}, and would fail every routed call after a new exception`,
      remedy: 'Once every process runs this release, run packhash upgrade, and then add the exception',
    },
  ];
}

async function forward(claim: Claim, carrier: Carrier, options: MoveOptions): Promise<void> {
  const { namespace, route: start } = claim;
  const { force, onPhase } = options;
  if (start.state !== 'packed' || start.types?.length !== start.packs?.length) {
    await claim.mix(options);
    // A client that had not yet seen the move begin may have recorded a blocking command during the wait.
    const blockers = force || start.state === 'packed' ? [] : await blockersOf(await namespace.whenOpen(true));
    if (blockers.length > 0 && start.state === 'plain') await claim.change('plain');
    refuse(blocking(blockers));
    await claim.change('packed', [], start.types);
  }
  onPhase?.('learning');
  // Where a script cannot read the state, clients go on creating ordinary keys until they have read it.
  await Promise.all([carrier.learn(), namespace.layout?.isChecked ? undefined : sleep(timing.everyoneKnows)]);
  onPhase?.('moving');
  await carrier.carryIn();
}

async function back(claim: Claim, carrier: Carrier, options: MoveOptions): Promise<void> {
  // A write that raced with a flush can leave a packed entry even in this state.
  if (claim.route.state === 'plain') return carrier.carryOut(claim.confirm);
  await claim.mix(options);
  options.onPhase?.('moving');
  await carrier.carryOut(claim.confirm);
  await walk(await claim.namespace.whenOpen(false), 'sweep');
  await claim.change('plain');
}

/** Clients look for an excepted key only among the ordinary ones, so the patterns are stored after their keys are out. */
async function addExceptions(claim: Claim, carrier: Carrier, except: string[], options: MoveOptions): Promise<void> {
  const { state } = claim.route;
  if (state !== 'plain') {
    await claim.mix(options);
    options.onPhase?.('moving');
    try {
      await carrier.carryOut(claim.confirm);
    } catch (error) {
      await claim.change(state).catch(ignore);
      throw error;
    }
  }
  await claim.change(state, except);
  if (state === 'plain') return;
  // From then on, every client lets scripts and WATCH through to these keys.
  options.onPhase?.('waiting');
  await sleep(timing.everyoneKnows);
}

const RULES = {
  back: BOOLEAN,
  except: PATTERNS,
  dryRun: BOOLEAN,
  rate: wholeNumber(1),
  watch: wholeNumber(1, 86_400),
  force: BOOLEAN,
  onProgress: FUNCTION,
  onPhase: FUNCTION,
};

export async function move(session: Session, name: unknown, [given]: unknown[]): Promise<MoveResult> {
  const options = checkOptions<MoveOptions>(given, RULES);
  const { dryRun = false, force = false } = options;
  const namespace = session.namespace(name);
  const layout = await openAfresh(session, namespace);
  const claim = new Claim(namespace, routeOf(layout));
  const { prefix } = claim.route;
  const except = exceptionsOf(options.except, session.connection.prefix, prefix);
  const excepts = options.except !== undefined;
  if (excepts && (options.back || except.length === 0)) {
    throw new PackError('INVALID_OPTION', 'The option except needs at least one pattern, and does not go with back');
  }
  const matchers = except.map((glob) => compileGlob(Buffer.from(glob)));
  const goesOut = (key: Buffer) => !excepts || matchers.some((matches) => matches(key));
  const carrier = new Carrier(session, namespace, layout, new Pager(options), goesOut);
  const packs = !options.back && !excepts;
  const checks = dryRun || !force;

  const blockers = packs && claim.route.state !== 'packed' ? await blockersOf(layout) : [];
  const findings = checks ? [...blocking(blockers), ...(excepts ? oldClients(layout) : [])] : [];
  if (!dryRun) refuse(findings);
  const forecast = checks && !packs ? await carrier.outflow.forecast(dryRun) : undefined;
  findings.push(...(forecast?.findings ?? []));
  if (checks && packs) {
    options.onPhase?.('watching');
    findings.push(...(await look(session, layout, carrier, options.watch ? options.watch * 1000 : timing.watch)));
  }
  if (!dryRun) refuse(findings);

  const memoryBefore = await carrier.keyspace.usedMemory();
  if (dryRun) await (packs ? carrier.countPlain() : undefined);
  else if (excepts) await addExceptions(claim, carrier, except, options);
  else await (packs ? forward : back)(claim, carrier, options);
  return {
    pattern: `${prefix}*`,
    state: routeOf(namespace.layout ?? layout).state,
    ...carrier.counts,
    ...(dryRun && forecast && { moved: forecast.entries }),
    blockers,
    obstacles: obstaclesIn(findings),
    warnings: warningsIn(findings),
    room: dryRun && forecast ? forecast.room : null,
    memoryBefore,
    memoryAfter: await carrier.keyspace.usedMemory(),
  };
}
