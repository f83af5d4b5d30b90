/** Runs `move`, and says what it does before, during and after its work. `export` and `copy` share its lines on room. */
import type { Command } from 'commander';
import type { Cluster, Redis } from 'ioredis';
import { sessionOf } from '../api/sessions';
import { describe, hasCode, someOf } from '../errors';
import type { PackLayout } from '../namespace/layout';
import { type RoutePlan, routesOf } from '../routes/plan';
import { Keyspace } from '../server/keyspace';
import { sum } from '../tools/analyze/estimate';
import { CONFLICT_REMEDY, describeConflicts } from '../tools/ordinary-keys';
import type { Progress } from '../tools/pager';
import type { CopyResult } from '../tools/transfer/export';
import type { MoveOptions, MovePhase, MoveResult } from '../tools/transfer/move';
import { moveAll } from '../tools/transfer/move-all';
import { MAKE_ROOM, type Room } from '../tools/transfer/room';
import { openLayout } from './action';
import { missingNamespace } from './missing';
import { inform } from './output';
import { nonZero, number, paragraph, printable, type Row, size, table } from './text';

export const repeated = (value: string, earlier: string[] = []) => [...earlier, value];

export const withRoomFlags = (command: Command) =>
  command
    .option('--dry-run', 'count, estimate the memory needed, and write nothing')
    .option('--force', 'start although the estimate finds no room');

const PHASES: Record<MovePhase, string> = {
  watching: 'Watching the traffic for clients without the route.',
  waiting: 'Waiting a few seconds, until every client has seen the change.',
  learning: 'Sampling the values.',
  moving: 'Moving the keys.',
};

const RESIDENT =
  'These figures are used_memory, which maxmemory limits. The resident memory of the Redis process falls much less, ' +
  'until a restart, or until active defragmentation has run with low thresholds.';

const NO_SAVING =
  'The server uses no less memory than before. npx ioredis-packhash stats may say why, and --back undoes the move.';

const AFTER_FLUSH =
  'After a flush, or a restart without persistence, the route packs nothing until the next move. To prevent that, ' +
  "add start: 'packed' to the options of packRoute, now that every process has the route.";

export const EVICTING =
  'The server is at its maxmemory, and evicts keys for every write and for the buffers of this command. ' +
  'Those that it evicted to take the connection cannot be counted';

/** A server that has evicted, and has less than this many bytes free, may have made room for this connection. */
const NEARLY_FULL = 256 * 1024;

/** Starts to count the keys that the servers evict. */
export async function watchEvictions(redis: Redis | Cluster) {
  const keyspace = new Keyspace(sessionOf(redis).connection);
  const masters = await keyspace.status();
  const before = masters.reduce((sum, { evicted }) => sum + evicted, 0);
  return {
    wasFull: masters.some(
      ({ maxmemory, counted, evicted }) => maxmemory && evicted && maxmemory - counted < NEARLY_FULL,
    ),
    count: async () => (await keyspace.evictions()) - before,
  };
}

const list = (patterns: string | readonly string[]) => [patterns].flat().map(printable).join(', ');

/** What a move will do, and what it needs. */
function intentOf(
  namespace: string,
  route: NonNullable<PackLayout['route']>,
  { back, except, rate }: MoveOptions,
): string {
  const [name, keys] = [printable(namespace), printable(route.pattern)];
  const but = route.except.length > 0 ? `, except ${list(route.except)},` : '';
  const pace = rate === undefined ? '' : ` It moves at most ${number(rate)} keys a second.`;
  const what = except
    ? `The keys that match ${list(except)} become ordinary keys, and the route of ${name} leaves them out from then on.`
    : back
      ? `A move back turns the entries of ${name} into ordinary keys that match ${keys}.`
      : `A move packs the ${(route.types ?? ['string']).join(' and ')} keys that match ${keys}${but} into ${name}.`;
  return [paragraph(what + pace), precautions({ back, except })].join('\n');
}

function precautions({ back, except }: MoveOptions): string {
  const needs =
    back || except
      ? 'The server needs room for the ordinary keys. Every process must keep the route until the move has ended.'
      : 'Every process that uses these keys must have the route. One without it will not find the packed keys.';
  const safety = 'The application can keep running. If the move is stopped, run it again.';
  return [needs, safety].map((text) => paragraph(text)).join('\n');
}

const roomRows = ({ needed, free }: Room): Row[] => [
  ['more memory needed, about', size(needed)],
  ['usable below maxmemory', free === null ? 'no known limit' : size(free)],
];

const sentences = (texts: string[]) => texts.map((text) => paragraph(`${text}.`));

/** The output of a dry run of `export` or `copy`, if the result is that of one. */
export function forecast(result: CopyResult, force = false) {
  const { written, room, warnings = [] } = result;
  if (!room) return undefined;
  const text = [table([['to write (dry run)', written], ...roomRows(room)]), ...sentences(warnings)].join('\n\n');
  const isRefused = !force && room.needed > (room.free ?? Infinity);
  return { json: result, text, failure: isRefused ? `The server has no room for this. ${MAKE_ROOM}` : undefined };
}

function inTheWay({ blockers, obstacles }: MoveResult): string[] {
  const rows = blockers.map(({ command, key }): Row => [command, printable(key)]);
  return obstacles.flatMap(({ code, message, remedy }) =>
    code === 'NEEDS_REAL_KEY'
      ? [
          paragraph('The application has used these commands, which need a real string key:'),
          table(rows, '  '),
          paragraph(`${remedy}.`),
        ]
      : paragraph(`${message}. ${remedy}.`),
  );
}

/** What to know, or to do next. `target` is what names the routes on the command line. */
function afterwards(result: MoveResult, target: string, { back, except }: MoveOptions): string[] {
  if (back) {
    return [
      'Nothing is packed now. Take the routes out of every process, and stop any proxy. ' +
        `Then this deletes what is left: npx ioredis-packhash drop ${target}`,
    ];
  }
  if (except) {
    const keep = 'Add the pattern to the except option of packRoute too, so that it outlasts a flush of the server.';
    const rest = 'Other keys that were created meanwhile are ordinary keys until the next move.';
    return result.state === 'plain' ? [keep] : [keep, rest];
  }
  const savedNothing = (result.memoryAfter ?? 0) >= (result.memoryBefore ?? Infinity);
  const watch = `To find a process that was missed, watch for longer: npx ioredis-packhash move ${target} --dry-run --watch 60`;
  return result.moved === 0 ? [watch, AFTER_FLUSH] : [savedNothing ? NO_SAVING : RESIDENT, watch, AFTER_FLUSH];
}

function outcome(result: MoveResult, options: MoveOptions): string[] {
  const counts: Row[] = [
    [options.dryRun ? 'to move (dry run)' : 'keys moved', result.moved],
    ...nonZero([
      ['left, other types', result.otherTypes],
      ['left, too large', result.tooLarge],
      ['left, kept changing', result.changed],
      ['both packed and ordinary', result.conflicts.length],
      ['evicted by the server meanwhile', result.evicted],
    ]),
  ];
  const warnings = sentences(result.warnings);
  if (options.dryRun)
    return [table([...counts, ...(result.room ? roomRows(result.room) : [])]), ...inTheWay(result), ...warnings];
  const summary = table([
    ...counts,
    ['server memory before', size(result.memoryBefore)],
    ['server memory after', size(result.memoryAfter)],
    ['route state', result.state],
  ]);
  return [summary, ...warnings];
}

/** Why a move that ran to its end is a failure, if it is. */
function failureOf({ obstacles, conflicts, changed }: MoveResult, force = false): string | undefined {
  const reasons = [
    obstacles.length > 0 && !force && 'The move would be refused. --force moves anyway',
    conflicts.length > 0 && `${describeConflicts(conflicts)}. ${CONFLICT_REMEDY}`,
    changed > 0 && `${changed} keys kept changing. Run the move again`,
  ];
  return reasons.filter(Boolean).join('.\n') || undefined;
}

/** The stored route, if the namespace has one. It throws if there is no such namespace. */
async function deployedRoute(redis: Redis | Cluster, namespace: string): Promise<PackLayout['route']> {
  const missing = await missingNamespace(redis, namespace);
  if (missing) throw new Error(`${missing}. A route's namespace appears once its packRoute line has run`);
  return (await openLayout(redis, namespace)).describe().route;
}

type Evictions = Awaited<ReturnType<typeof watchEvictions>>;

export async function runMove(
  redis: Redis | Cluster,
  namespace: string,
  { back, except, dryRun, watch, rate, force }: MoveOptions,
  onProgress: Progress,
  evictions: Evictions,
) {
  const options = { back, except, dryRun, watch, rate, force };
  const route = await deployedRoute(redis, namespace);
  const intent = route ? intentOf(namespace, route, options) : '';
  // A move that is refused at once has no phase, and announces nothing.
  let hasBegun = dryRun;
  let isUnderWay = false;
  const onPhase = (phase: MovePhase) => {
    inform(hasBegun ? PHASES[phase] : `${intent}\n\n${PHASES[phase]}`);
    [hasBegun, isUnderWay] = [true, phase !== 'watching'];
  };
  const result = await redis.packMove(namespace, { ...options, onProgress, onPhase }).catch((error: unknown) => {
    const isRefusal = back || except ? hasCode(error, 'NO_ROOM') && !isUnderWay : hasCode(error, 'ROUTED_KEY');
    if (!isRefusal) throw error;
    throw new Error(`${(error as Error).message}. --dry-run shows what is in the way, and --force moves anyway`, {
      cause: error,
    });
  });
  result.evicted = await evictions.count();
  if (result.evicted > 0 || evictions.wasFull) result.warnings.push(EVICTING);
  const next = dryRun ? [] : afterwards(result, printable(namespace), options).map((text) => paragraph(text));
  const text = [...(dryRun ? [intent] : []), ...outcome(result, options), ...next].join('\n\n');
  return { json: result, text, failure: failureOf(result, force) };
}

/** The namespaces of a plan whose routes the server does not have as the plan gives them, each with the reason. */
async function notDeployed(redis: Redis | Cluster, plan: RoutePlan, back = false): Promise<Map<string, Error>> {
  const found = new Map<string, Error>();
  for (const { namespace, pattern, options } of routesOf(plan, sessionOf(redis).connection)) {
    try {
      const stored = await deployedRoute(redis, namespace);
      if (!stored) continue;
      if (stored.pattern !== pattern) {
        throw new Error(
          `Its stored route has the pattern ${describe(stored.pattern)}. To change that, move it back and drop it`,
        );
      }
      const lacking = [
        ...options.route.except
          .filter((glob) => !stored.except.includes(glob))
          .map((glob) => `the exception ${describe(glob)}`),
        ...(options.route.types ?? [])
          .filter((type) => !stored.types?.includes(type))
          .map((type) => `the type ${type}`),
      ];
      if (back || lacking.length === 0) continue;
      throw new Error(
        `Its stored route lacks ${someOf(lacking)}. Deploy this plan first. ` +
          'A route that is packed already takes a new exception from move <namespace> --except',
      );
    } catch (error) {
      found.set(namespace, error as Error);
    }
  }
  return found;
}

/** Each route of a plan gets its own part of the output. One that fails does not stop the others. */
export async function runMoves(
  redis: Redis | Cluster,
  plan: RoutePlan,
  { back, dryRun, watch, rate, force }: MoveOptions,
  onProgress: Progress,
  evictions: Evictions,
) {
  const options = { back, dryRun, watch, rate, force, onProgress };
  const names = Object.keys(plan);
  const errors = await notDeployed(redis, plan, back);
  if (!dryRun) inform(`${precautions(options)}\n`);
  const onPhase = (phase: MovePhase, name?: string) =>
    inform(name ? `${printable(name)}: ${PHASES[phase]}` : PHASES[phase]);
  const moved = await moveAll(
    sessionOf(redis),
    names.filter((name) => !errors.has(name)),
    options,
    { onPhase, onFailure: (error, name) => void errors.set(name, error as Error) },
  );

  const inOrder = [...errors, ...moved].sort(([a], [b]) => names.indexOf(a) - names.indexOf(b));
  const all = inOrder.map(([name, result]) => {
    const heading = `${printable(name)}: ${printable(plan[name]?.match ?? '')}`;
    const failure = result instanceof Error ? result.message : failureOf(result, force);
    const parts = [
      ...(result instanceof Error ? [] : outcome(result, options)),
      ...sentences(failure ? [failure.replaceAll('\n', ' ')] : []),
    ];
    const json = result instanceof Error ? { error: failure } : result;
    return { name, json, failure, text: `${heading}\n${parts.join('\n\n')}` };
  });
  const failed = all.filter(({ failure }) => failure).map(({ name }) => describe(name));
  const results = [...moved.values()];
  const [first] = results;
  const last = results.at(-1);
  const notes = (await evictions.count()) > 0 || evictions.wasFull ? [`${EVICTING}.`] : [];
  if (first && last && !dryRun && failed.length === 0) {
    const whole = { ...last, moved: sum(results, (result) => result.moved), memoryBefore: first.memoryBefore };
    const total = `In all, ${number(whole.moved)} keys were moved, and the server's memory went from ${size(whole.memoryBefore)} to ${size(whole.memoryAfter)}.`;
    notes.push(total, ...afterwards(whole, '--routes <file>', options));
  }
  const needed = sum(results, ({ room }) => room?.needed ?? 0);
  const failures = [
    failed.length > 0 &&
      `${failed.length} of ${names.length} routes ${dryRun ? 'would fail' : 'failed'}: ${someOf(failed)}`,
    !dryRun && failed.length > 0 && failed.length < names.length && 'The others have been moved',
    !force &&
      needed > (first?.room?.free ?? Infinity) &&
      `Together the routes need about ${size(needed)} more. ${MAKE_ROOM}`,
  ];
  return {
    json: Object.fromEntries(all.map(({ name, json }) => [name, json])),
    text: [...all.map(({ text }) => text), ...notes.map((note) => paragraph(note))].join('\n\n'),
    failure: failures.filter(Boolean).join('. '),
  };
}
