/** Handles the commands that cannot work on packed keys. They are recorded in the state `plain`, and refused in the others. */
import type { Check } from '../api/routing';
import { describe, ignore, PackError } from '../errors';
import type { Data } from '../format/data';
import { overlaps, startingWith } from '../format/glob';
import { keysOf, traitsOf } from '../ioredis/command-table';
import type { Command } from '../ioredis/internals';
import { mayWithhold } from '../ioredis/wire';
import type { Namespace } from '../namespace/namespace';
import type { Route } from './route';
import type { RouteTable } from './route-table';
import { isScan, patternOf } from './scan';

/** The commands that name keys, and that a script cannot run. */
const UNSCRIPTABLE = new Set(['eval', 'evalsha', 'eval_ro', 'evalsha_ro', 'fcall', 'fcall_ro', 'watch']);

/** The commands that can reach keys by a pattern. */
const TAKE_PATTERNS = new Set(['sort', 'sort_ro', 'client', 'clusterscan', 'ft.create']);

const ENDS_WATCH = new Set(['exec', 'discard', 'unwatch']);

/** A client records this many kinds of key per command, and again after this long. A record lasts a week. */
const KINDS_PER_COMMAND = 16;
const RECORD_AGAIN_MS = 3_600_000;
const RECORD_SECONDS = String(7 * 86_400);

/** Learns a route's state just before a command that depends on it is sent. */
class StateCheck {
  failure: Error | undefined;
  private hasRead = false;
  private pending: Promise<unknown> | undefined;

  /** The server would run the command only after `blockers`, however old the state is by then. */
  constructor(
    readonly namespace: Namespace,
    private readonly route: Route,
    private blockers: Command[],
  ) {}

  readonly run: Check = () => (this.pending ??= this.next()?.then(() => (this.pending = undefined)));

  private next(): Promise<unknown> | undefined {
    const { namespace, blockers } = this;
    const { connection } = namespace.location;
    if (connection.state.isQueueing) return undefined;
    this.blockers = [];
    if (blockers.length > 0) return Promise.allSettled(blockers.map(({ promise }) => promise));
    if (this.hasRead || (connection.isReady && namespace.ready(false, this.route.options)?.isTrusted)) return undefined;
    this.hasRead = true;
    return namespace.open(false, this.route.options).catch((error: unknown) => (this.failure = error as Error));
  }
}

const allOf =
  (checks: readonly StateCheck[]): Check =>
  () =>
    checks.reduce<Promise<unknown> | undefined>((pending, { run }) => pending ?? run(), undefined);

/** The arguments that follow any of these words, from the third argument on. */
const valuesOf = (args: readonly Data[], words: RegExp) =>
  args.filter((_, i) => i > 1 && words.test(String(args[i - 1]))).map(String);

/** What the hashes start with that an FT.CREATE would index. */
function hashPrefixesOf(args: readonly Data[]): string[] {
  if (valuesOf(args, /^on$/i).some((type) => /^json$/i.test(type))) return [];
  const at = args.findIndex((arg) => /^prefix$/i.test(String(arg)));
  return at < 0 ? [''] : args.slice(at + 2, at + 2 + Number(args[at + 1])).map(String);
}

/** The key or the pattern by which the command would miss the route's packed keys, if it would. */
function obstacleIn(command: Command, name: string, route: Route, { session }: RouteTable): Data | undefined {
  const { args } = command;
  const { layout } = session.namespace(route.namespace);
  if (UNSCRIPTABLE.has(name)) return keysOf(command).find((key) => route.covers(key) && !layout?.isExcepted(key));
  const mayMatch = (pattern: Data) =>
    overlaps(route.pattern, pattern) && !layout?.manifest.route?.except.includes(pattern.toString());
  if (isScan(command) || name === 'clusterscan') return [patternOf(name, args)].find(mayMatch);
  const mayCover = (start: string) => mayMatch(startingWith(start));
  if (name === 'sort' || name === 'sort_ro') {
    return valuesOf(args, /^(?:by|get)$/i).find(
      (pattern) => pattern.includes('*') && mayCover(pattern.split('*')[0] ?? ''),
    );
  }
  if (name === 'ft.create') {
    const { types } = layout?.manifest.route ?? route.options.route;
    return types && hashPrefixesOf(args).map(startingWith).find(mayMatch);
  }
  if (name !== 'client' || !/^tracking on$/i.test(args.slice(0, 2).join(' '))) return undefined;
  const prefixes = valuesOf(args, /^prefix$/i);
  return prefixes.length === 0 ? route.pattern : prefixes.map(startingWith).find(mayMatch);
}

export class Guard {
  private readonly recorded = new Map<string, Set<string>>();
  private recordedSince = performance.now();
  /** The routes in which keys are watched, and how often each had changed its state when WATCH was sent. */
  private watched = new Map<Namespace, { route: Route; moves?: number }>();

  constructor(private readonly table: RouteTable) {}

  /** Whether it may have a check for a command that names no routed key. */
  concerns(command: Command): boolean {
    const { name } = traitsOf(command);
    return this.endsWatch(name) || TAKE_PATTERNS.has(name);
  }

  /** Takes each command of the application that may concern a route and is no pack call, in call order. */
  checkOf(command: Command): Check | undefined {
    const { name } = traitsOf(command);
    if (this.endsWatch(name)) return this.endWatch(command);
    const checks = this.table.routes.flatMap((route) => {
      const key = obstacleIn(command, name, route, this.table);
      return key === undefined ? [] : [this.guard(command, name === 'client' ? 'client tracking' : name, route, key)];
    });
    return checks.length > 0 ? allOf(checks) : undefined;
  }

  private endsWatch(name: string): boolean {
    return this.watched.size > 0 && ENDS_WATCH.has(name);
  }

  private guard(command: Command, name: string, route: Route, key: Data): StateCheck {
    const { session } = this.table;
    const namespace = session.namespace(route.namespace);
    const check = new StateCheck(namespace, route, session.connection.blockersOf(key));
    if (name === 'watch' && !this.watched.has(namespace)) this.watched.set(namespace, { route });
    const watch = name === 'watch' ? this.watched.get(namespace) : undefined;
    mayWithhold(command, () => {
      // The check may have brought news of an exception.
      if (obstacleIn(command, traitsOf(command).name, route, this.table) === undefined) return undefined;
      const { layout } = namespace;
      const { state, moves } = layout?.manifest.route ?? {};
      if (state === 'plain' && !layout?.isOutdated) {
        if (watch) watch.moves ??= moves;
        void Promise.resolve()
          .then(() => this.record(namespace, name, key.toString()))
          .catch(ignore);
        return undefined;
      }
      return state && state !== 'plain' ? refusal(name, route, key) : (check.failure ?? outdated(name, route));
    });
    return check;
  }

  /** A WATCH cannot see a packed write, so a transaction is discarded if a move has begun since. */
  private endWatch(command: Command): Check | undefined {
    const watched = [...this.watched];
    this.watched = new Map();
    if (traitsOf(command).name !== 'exec') return undefined;
    mayWithhold(command, () => {
      const isSafe = watched.every(
        ([{ layout }, { moves }]) => moves === undefined || layout?.manifest.route?.moves === moves,
      );
      return isSafe ? undefined : null;
    });
    return allOf(watched.map(([namespace, { route }]) => new StateCheck(namespace, route, [])));
  }

  private async record({ location }: Namespace, name: string, key: string): Promise<void> {
    if (performance.now() - this.recordedSince > RECORD_AGAIN_MS) {
      this.recordedSince = performance.now();
      this.recorded.clear();
    }
    const log = location.names.routeLog;
    const kind = `${name} ${key.slice(0, 200).replace(/[\w.-]*\d[\w.-]*/g, '*')}`;
    const id = `${location.db} ${log} ${name}`;
    const kinds = this.recorded.get(id) ?? new Set();
    if (kinds.has(kind) || kinds.size >= KINDS_PER_COMMAND || !location.connection.isReady) return;
    this.recorded.set(id, kinds.add(kind));
    await location.run('record', { keys: [log], args: [kind, key, RECORD_SECONDS] });
  }
}

function refusal(name: string, route: Route, key: Data): PackError {
  const command = name.toUpperCase();
  const where = `the route ${describe(route.pattern)} of ${describe(route.namespace)}`;
  const reason = UNSCRIPTABLE.has(name)
    ? `needs a real key, and ${describe(key.toString())} may be packed by ${where}. ` +
      'Add a pattern for this key with npx ioredis-packhash move --except'
    : name === 'scan' || name === 'keys'
      ? `in a transaction cannot list the keys that ${where} packs. Call it outside the transaction`
      : `cannot see the keys that ${where} packs, and ${describe(key.toString())} may stand for them. ` +
        'Give it a prefix that no routed key has';
  return new PackError('ROUTED_KEY', `${command} ${reason}`);
}

function outdated(name: string, route: Route): PackError {
  return new PackError(
    'ROUTED_KEY',
    `${name.toUpperCase()} was held up for so long that a move of ${describe(route.namespace)} may have begun, ` +
      'and was not sent. Call it again',
  );
}
