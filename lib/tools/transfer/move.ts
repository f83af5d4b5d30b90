/** Packs the keys of a route, or unpacks them again, while the application goes on. */
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, ignore, PackError } from '../../errors';
import { compileGlob } from '../../format/glob';
import { patternOf, type RouteState, type StoredRoute } from '../../format/manifest';
import { anotherMoveError } from '../../namespace/pack-keys';
import type { Layout } from '../../namespace/layout';
import type { Namespace } from '../../namespace/namespace';
import { BOOLEAN, FUNCTION, wholeNumber } from '../../namespace/options';
import { withExceptions } from '../../namespace/reconcile';
import type { Session } from '../../namespace/session';
import { exceptionsOf, PATTERNS } from '../../routes/route';
import { storedOverlaps } from '../../routes/stored-overlap';
import { Keyspace } from '../../server/keyspace';
import { findNamespaces, outside } from '../../storage/namespaces';
import { walk } from '../../storage/walk';
import { timing } from '../../timing';
import { openAfresh } from '../access';
import { CONFLICT_REMEDY, covers, describeConflicts, ordinaryKeys } from '../ordinary-keys';
import { Pager, type Progress } from '../pager';
import { blockersOf, needsRealKey, type RouteToWatch } from './checks';
import { type Finding, type MoveObstacle, obstaclesIn, refuse, warningsIn } from './findings';
import { routeSink } from './import-sinks';
import { PackedSource } from './packed-source';
import { PlainSource } from './plain-source';
import { forecast, type Room, withinRoom } from './room';
import { COUNT_ONLY, type Counts, transfer } from './transfer';
import { unpackSink } from './unpack-sink';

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
  /**
   * Keys that a client without the route has created beside a packed key. Both are kept until `packRepair` is told
   * which to keep. With `back` or `except`, a move that is no dry run fails instead.
   */
  conflicts: string[];
  /** How many keys the servers evicted while it ran, for whatever reason. */
  evicted: number;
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

/** A move back goes over the namespace at most this many times. */
const MOST_PASSES = 50;

function routeOf({ location, manifest }: Pick<Layout, 'location' | 'manifest'>): StoredRoute {
  if (manifest.route) return manifest.route;
  throw new PackError(
    'UNSUPPORTED_CALL',
    `The namespace ${describe(location.name)} has no route. Deploy redis.packRoute(${describe(location.name)}, '<pattern>') first`,
  );
}

/** Changes a route's state for one move. Each change raises the route's `moves`, by which an older move knows to stop. */
class RouteSwitch {
  constructor(
    private readonly namespace: Namespace,
    public route: StoredRoute,
    private readonly onPhase: MoveOptions['onPhase'],
  ) {}

  /** `packs` are the types beside strings that clients are to pack from now on. */
  async set(state: RouteState, except: readonly string[] = [], packs = this.route.packs): Promise<void> {
    const manifest = await this.namespace.amend((stored) => {
      const { route } = stored;
      if (route?.moves !== this.route.moves) throw anotherMoveError(this.namespace);
      const next = { state, packs: state === 'plain' ? undefined : packs, moves: route.moves + 1 };
      return { ...stored, route: { ...withExceptions(route, except), ...next } };
    });
    this.route = routeOf({ location: this.namespace.location, manifest });
  }

  /** Resolves once every client acts on the latest change. */
  async waitForClients(): Promise<void> {
    this.onPhase?.('waiting');
    await sleep(timing.everyoneKnows);
  }

  /** Resolves once no client packs a new key, or sends a command that needs a real one. */
  async setMixed(): Promise<void> {
    await this.set('mixed');
    await this.waitForClients();
  }

  /** Throws if another move has changed the route since this one did. */
  async requireLatest(): Promise<void> {
    const layout = await this.namespace.refreshed();
    if (layout?.manifest.route?.moves !== this.route.moves) throw anotherMoveError(this.namespace);
  }
}

/** What both directions of a move work with. */
interface Context {
  readonly session: Session;
  readonly namespace: Namespace;
  /** As it was when the move began. */
  readonly layout: Layout;
  readonly keyspace: Keyspace;
  readonly state: RouteSwitch;
  /** How many keys the servers had evicted when the move began. */
  readonly evictedBefore: number;
  readonly options: MoveOptions;
}

/** A move that has changed nothing yet. Several of them can share one watch of the traffic. */
export interface PreparedMove {
  /** Undefined if it needs no watch. */
  readonly toWatch: RouteToWatch | undefined;
  /** Takes what the watch has found. Then it moves the keys, or counts them in a dry run, or throws if it is refused. */
  finish(traffic: Finding[]): Promise<MoveResult>;
}

/** One direction of a move, which has run the checks that need no watch. */
interface CheckedMove {
  readonly toWatch?: RouteToWatch | undefined;
  readonly findings: Finding[];
  readonly blockers?: MoveResult['blockers'];
  readonly room?: Room;
  /** Whether this move concerns a key of that name. */
  readonly takes: (name: Buffer) => boolean;
  /** Says what `run` would move. */
  count(): Promise<Partial<Counts>>;
  run(): Promise<Partial<Counts>>;
}

const conflictsOf = async (layout: Layout, takes: CheckedMove['takes']) =>
  (await ordinaryKeys(layout, takes))?.conflicts ?? [];

async function preparePacking(context: Context): Promise<CheckedMove> {
  const { namespace, layout, keyspace, state, options } = context;
  const { dryRun, force, onPhase } = options;
  const start = state.route;
  const namespaces = await findNamespaces(keyspace);
  const isOrdinary = outside(namespaces, keyspace.keyPrefix);
  const isRouted = (name: Buffer) => covers(namespace.layout ?? layout, name) && isOrdinary(name);
  const types = ['string', ...(start.types ?? [])] as const;
  const source = new PlainSource(keyspace, {
    prefix: start.prefix,
    match: start.match,
    takes: isRouted,
    types,
    onlyStart: dryRun,
  });

  const blockers = start.state === 'packed' ? [] : await blockersOf(layout);
  const isChecked = dryRun === true || !force;
  const findings = isChecked
    ? [...storedOverlaps(layout.location, start, namespaces), ...(await needsRealKey(layout, blockers))]
    : [];

  async function startPacking(): Promise<void> {
    await state.setMixed();
    // A client that had not yet seen the move begin may have recorded a blocking command during the wait.
    const late = force || start.state === 'packed' ? [] : await blockersOf(await namespace.whenOpen(true));
    if (late.length > 0 && start.state === 'plain') await state.set('plain');
    refuse(await needsRealKey(layout, late));
    await state.set('packed', [], start.types);
  }

  async function run(): Promise<Partial<Counts>> {
    if (start.state !== 'packed' || start.types?.length !== start.packs?.length) await startPacking();
    onPhase?.('learning');
    // Where a script cannot read the state, clients go on creating ordinary keys until they have read it.
    await Promise.all([source.teach(namespace), namespace.layout?.isChecked ? undefined : sleep(timing.everyoneKnows)]);
    onPhase?.('moving');
    return transfer(source, routeSink(namespace), new Pager(options));
  }

  const count = () => transfer(source, COUNT_ONLY, new Pager(options));
  return {
    findings,
    blockers,
    toWatch: isChecked ? { layout, source, isRouted } : undefined,
    takes: isRouted,
    run,
    count,
  };
}

/** Unpacks the keys that match one of `except`, or all keys if that is empty. */
async function prepareUnpacking(context: Context, except: string[]): Promise<CheckedMove> {
  const { session, namespace, layout, keyspace, state, options } = context;
  const { dryRun = false, force, onPhase } = options;
  const start = state.route;
  const matchers = except.map(compileGlob);
  const takesName = (name: Buffer) => except.length === 0 || matchers.some((matches) => matches(name));
  const takes = (key: Buffer) => takesName(layout.plainName(key) as Buffer);
  const source = new PackedSource(session, namespace, { prefix: start.prefix, takes, withPlaceholders: true });
  const sink = unpackSink(layout, start.prefix, () => state.requireLatest());
  const expected = dryRun || !force ? await forecast(keyspace, source, sink, dryRun) : undefined;

  /** Nothing new is packed in the state `mixed`, so a pass that leaves nothing behind is the last. */
  async function unpack(): Promise<Partial<Counts>> {
    const pager = new Pager(options);
    for (let pass = 0, moved = 0; pass < MOST_PASSES; pass++) {
      const { written, changed, different } = await transfer(source, await withinRoom(keyspace, sink), pager);
      moved += written;
      if (changed > 0) continue;
      if (source.failure) throw source.failure;
      if (different === 0) return { written: moved };
      const conflicts = await conflictsOf(layout, takesName);
      if (conflicts.length === 0) continue;
      throw new PackError('ROUTED_KEY', `${describeConflicts(conflicts)}. ${CONFLICT_REMEDY}, and run the move again`);
    }
    throw new PackError(
      'TOO_MANY_CONFLICTS',
      `Some keys of ${describe(layout.location.name)} changed each time that they were read, and are still packed. Run the move again`,
    );
  }

  async function moveBack(): Promise<Partial<Counts>> {
    // A write that raced with a flush can leave a packed entry even in this state.
    if (start.state === 'plain') return unpack();
    await state.setMixed();
    onPhase?.('moving');
    const result = await unpack();
    await walk(await namespace.whenOpen(false), 'sweep');
    await state.set('plain');
    return result;
  }

  /** Clients look for an excepted key only among the ordinary ones, so the patterns are stored after their keys are out. */
  async function addExceptions(): Promise<Partial<Counts>> {
    if (start.state === 'plain') return state.set('plain', except).then(() => ({}));
    await state.setMixed();
    onPhase?.('moving');
    const result = await unpack().catch(async (error: unknown) => {
      await state.set(start.state).catch(ignore);
      throw error;
    });
    await state.set(start.state, except);
    // From then on, every client lets scripts and WATCH through to these keys.
    await state.waitForClients();
    return result;
  }

  return {
    findings: expected?.findings ?? [],
    takes: takesName,
    room: dryRun ? expected?.room : undefined,
    count: () => Promise.resolve({ written: expected?.entries }),
    run: except.length > 0 ? addExceptions : moveBack,
  };
}

export const MOVE_RULES = {
  back: BOOLEAN,
  except: PATTERNS,
  dryRun: BOOLEAN,
  rate: wholeNumber(1),
  watch: wholeNumber(1, 86_400),
  force: BOOLEAN,
  onProgress: FUNCTION,
  onPhase: FUNCTION,
};

/** Takes checked options. Unless it is a dry run, it throws if something is in the way that needs no watch to be found. */
export async function prepareMove(session: Session, name: unknown, options: MoveOptions): Promise<PreparedMove> {
  const namespace = session.namespace(name);
  const layout = await openAfresh(session, namespace);
  const route = routeOf(layout);
  const except = exceptionsOf(options.except, session.connection.prefix, patternOf(route));
  if (options.except !== undefined && (options.back || except.length === 0)) {
    throw new PackError('INVALID_OPTION', 'The option except needs at least one pattern, and does not go with back');
  }
  const keyspace = new Keyspace(session.connection, layout.db);
  const state = new RouteSwitch(namespace, route, options.onPhase);
  const context = { session, namespace, layout, keyspace, state, options, evictedBefore: await keyspace.evictions() };
  const unpacks = options.back === true || except.length > 0;
  const checked = await (unpacks ? prepareUnpacking(context, except) : preparePacking(context));
  if (!options.dryRun) refuse(checked.findings);
  return { toWatch: checked.toWatch, finish: (traffic) => finishMove(context, checked, traffic) };
}

async function finishMove(context: Context, checked: CheckedMove, traffic: Finding[]): Promise<MoveResult> {
  const { namespace, layout, keyspace, state, options, evictedBefore } = context;
  const findings = [...checked.findings, ...traffic];
  if (!options.dryRun) refuse(findings);

  const memoryBefore = await keyspace.usedMemory();
  const counts = await (options.dryRun ? checked.count() : checked.run());
  const latest = namespace.layout ?? layout;
  const mayHaveConflicts =
    latest.mayHoldEntries && (options.dryRun === true || (!options.back && options.except === undefined));
  return {
    pattern: patternOf(state.route),
    state: routeOf(latest).state,
    moved: counts.written ?? 0,
    otherTypes: counts.otherTypes ?? 0,
    tooLarge: counts.tooLarge ?? 0,
    changed: counts.changed ?? 0,
    conflicts: mayHaveConflicts ? await conflictsOf(latest, checked.takes) : [],
    evicted: (await keyspace.evictions()) - evictedBefore,
    blockers: checked.blockers ?? [],
    obstacles: obstaclesIn(findings),
    warnings: warningsIn(findings),
    room: checked.room ?? null,
    memoryBefore,
    memoryAfter: await keyspace.usedMemory(),
  };
}
