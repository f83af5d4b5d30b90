/** What `analyze` prints, for a terminal of 80 columns. */
import { MOST_HASH_BYTES, MOST_HASH_FIELDS } from '../format/constants';
import { someOf } from '../errors';
import { requirePathOf, type RoutePlan } from '../routes/plan';
import { pays } from '../tools/analyze/advice';
import type { Analysis, KeyGroup } from '../tools/analyze/analyze';
import { sum } from '../tools/analyze/estimate';
import type { Obstacle } from '../tools/analyze/obstacle';
import type { ConnectionFlags } from './connection';
import { columns, fill, number, paragraph, size } from './text';

const RESIDENT_MEMORY =
  'used_memory falls as keys are packed, but the process keeps much of the freed memory. Its resident memory falls fully only after a restart, or with activedefrag on and its thresholds lowered.';

const SHAPE_WIDTH = 24;

/** A group with no route gets a row of its own if it is among the largest, and has this share of the memory. */
const MOST_PLAIN_ROWS = 10;
const NOTABLE_SHARE = 0.01;

/** The note in a group's row, and what it means. */
const OBSTACLES: Record<Obstacle, [note: string, meaning: string]> = {
  type: ['type', 'only strings and hashes can be packed'],
  lock: ['lock', 'locks are mostly released by a script, which needs a plain key'],
  queue: ['queue', 'a job queue runs scripts, which need plain keys'],
  scripts: ['scripts', 'scripts or WATCH use these keys, and need plain ones'],
  hyperloglog: ['HLL', 'PFADD and PFCOUNT need plain keys'],
  indexed: ['indexed', 'a search index covers this prefix, and would lose the hashes that are packed'],
  'field-ttl': ['field TTL', 'a hash with field TTLs stays an ordinary key'],
  oversized: [
    'too big',
    `a hash with over ${MOST_HASH_FIELDS} fields or ${size(MOST_HASH_BYTES)} stays an ordinary key, as does a string over 1 MiB`,
  ],
  few: ['too few', 'there are too few keys for packing to pay'],
  cluster: ['too few', 'on a Cluster a route keeps a bucket in each slot, and these keys are too few to pay for that'],
  large: ['no gain', 'the entries would be about as large packed'],
  'no-prefix': ['no prefix', 'these names have no fixed text or form, so a pattern would match any key'],
  mixed: ['mixed in', 'no pattern tells these keys from others that must stay plain'],
  routed: [
    'routed',
    "a route covers these keys. npx ioredis-packhash list shows it, and npx ioredis-packhash move packs its keys. Hashes need 'hash' in the route's types",
  ],
};

/** Key names come from the server, and these lines are there to be pasted into a shell or a program. */
const inShell = (text: string) =>
  /^[\p{L}\p{N}][\p{L}\p{N}:_./-]*$/u.test(text) ? text : `'${text.replaceAll("'", String.raw`'\''`)}'`;
const inCode = (text: string) =>
  `'${JSON.stringify(text)
    .slice(1, -1)
    .replace(/\\.|'/g, (found) => (found === "'" ? "\\'" : found))}'`;

const command = (words: string[]) => fill(['  npx ioredis-packhash', ...words], '    ', ' \\');

const saving = ({ bytes, routedBytes }: KeyGroup) => bytes - (routedBytes ?? bytes);
const percent = (part: number, whole: number) => `${Math.round((100 * part) / whole)}%`;

/** Shapes mostly differ at their ends, so a long one loses its middle. */
const shorten = (shape: string) =>
  shape.length <= SHAPE_WIDTH ? shape : `${shape.slice(0, SHAPE_WIDTH / 2 - 1)}…${shape.slice(-SHAPE_WIDTH / 2)}`;

function row(label: string, type: string, groups: KeyGroup[], note = ''): string[] {
  const [bytes, saved] = [sum(groups, (group) => group.bytes), sum(groups, saving)];
  const start = [shorten(label), type, number(sum(groups, ({ count }) => count)), size(bytes)];
  if (groups.every(({ route }) => !route)) return [...start, '-', note];
  return [...start, size(bytes - saved), percent(Math.max(0, saved), bytes)];
}

function overview(groups: KeyGroup[]): string[] {
  const notable = NOTABLE_SHARE * sum(groups, ({ bytes }) => bytes);
  const routed = groups.filter((group) => group.route && saving(group) >= notable / 10);
  const plain = groups.filter((group) => !group.route && (group.bytes >= notable || group.obstacle === 'lock'));
  const own = [...routed.sort((a, b) => saving(b) - saving(a)), ...plain.slice(0, MOST_PLAIN_ROWS)];
  const ofType = (some: KeyGroup[], type: string) => some.filter((group) => group.type === type);
  const types = [...new Set(groups.map(({ type }) => type))];
  const others = groups.filter((group) => !own.includes(group));
  const rests = types.map((type) => [type, ofType(others, type)] as const);
  const shown = [...own, ...rests.flatMap(([, rest]) => (rest.length === 1 ? rest : []))];
  const rows = [
    ['shape', 'type', 'keys', 'now', 'packed', 'saving'],
    ...shown.map((group) => row(group.shape, group.type, [group], group.obstacle ? OBSTACLES[group.obstacle][0] : '')),
    ...rests.flatMap(([type, rest]) =>
      rest.length > 1 ? [row(`${number(rest.length)} smaller groups`, type, rest)] : [],
    ),
    ...(types.length > 1 ? types.map((type) => row('all', type, ofType(groups, type))) : []),
    row('total', '', groups),
  ];
  const notes = [...new Set(shown.flatMap(({ obstacle }) => obstacle ?? []))].map((obstacle) =>
    paragraph(`${OBSTACLES[obstacle].join(': ')}.`, '  '),
  );
  return [columns(rows, 'llrrrr'), notes.join('\n')];
}

function totals({ groups, namespaceBytes, serverBytes, isMeasured, saving: saved, setupBytes }: Analysis): string {
  const share =
    serverBytes === null ? '' : `, ${percent(saved, serverBytes)} of the ${size(serverBytes)} that Redis uses`;
  const verdict = saved > 0 ? `Packing would save about ${size(saved)}${share}.` : 'No route would pay.';
  const rest = (serverBytes ?? 0) - namespaceBytes - sum(groups, ({ bytes }) => bytes);
  const sentences = [
    groups.length > 0 ? verdict : 'Found no ordinary keys.',
    setupBytes > 0 &&
      groups.length > 0 &&
      `That counts ${size(setupBytes)} which packing costs Redis once, for its scripts.`,
    namespaceBytes > 0 && `Packed namespaces already take ${size(namespaceBytes)}.`,
    rest > 0 && `About ${size(rest)} goes to Redis itself, its clients, and keys that were not looked at.`,
    !isMeasured && 'The server denies MEMORY USAGE, so the sizes of keys that are not strings are guesses.',
  ];
  return paragraph(sentences.filter(Boolean).join(' '));
}

export const planText = (plan: RoutePlan) => JSON.stringify(plan, null, 2);

function steps(plan: RoutePlan, out: string | undefined, connection: string[]): string[] {
  if (Object.keys(plan).length === 0) return [];
  const file = out ?? 'routes.json';
  return [
    paragraph(out ? `This plan is now in ${out}:` : `Save this plan as ${file}, or have --out write it:`),
    planText(plan),
    paragraph('1. Add this to every process that uses these keys, and deploy. Nothing stored changes yet.', '   '),
    "  require('ioredis-packhash');",
    `  redis.packRoute(require(${inCode(requirePathOf(file))}));`,
    ...(connection.includes('--cluster')
      ? ['   On a Cluster only ioredis finds packed keys. Leave out what others use.']
      : [
          '   Point clients other than ioredis at a proxy:',
          command(['proxy', `--routes ${inShell(file)}`, ...connection]),
        ]),
    '2. Then move the keys. Adding --back undoes a move.',
    command(['move', `--routes ${inShell(file)}`, ...connection]),
  ];
}

/** Keys that no route can take may still pay in a namespace that the application calls by name. */
function imports(groups: KeyGroup[], connection: string[]): string[] {
  const notable = NOTABLE_SHARE * sum(groups, ({ bytes }) => bytes);
  return groups.flatMap((group) => {
    const { shape, obstacle, match, prefix, namespace, options, bytes, compressedBytes } = group;
    const packedBytes = compressedBytes ?? group.packedBytes;
    if (obstacle !== 'no-prefix' && obstacle !== 'cluster') return [];
    if (!pays(bytes, packedBytes) || match === null || bytes < notable) return [];
    return [
      paragraph(
        `With no route, ${shape} would save ${size(bytes - packedBytes)} if the application called packGet and packSet for it. To copy the keys in:`,
      ),
      command([
        `import ${inShell(namespace)}`,
        `--prefix ${inShell(prefix)}`,
        `--match ${inShell(match)}`,
        `--expected-keys ${options.expectedKeys}`,
        ...(options.compactKeys ? ['--compact-keys'] : []),
        ...(compressedBytes === null ? [] : ['--compress']),
        ...connection,
      ]),
    ];
  });
}

const list = (heading: string, items: string[]) =>
  items.length > 0 ? [paragraph(heading), ...items.map((item) => paragraph(`- ${item}`, '  '))].join('\n') : '';

function settings({ groups }: Analysis): string {
  const notable = NOTABLE_SHARE * sum(groups, ({ bytes }) => bytes);
  const offers = groups.flatMap(({ shape, bytes, setting }) => (setting ? { shape, bytes, ...setting } : []));
  const items = [...new Set(offers.map(({ name }) => name))].flatMap((name) => {
    const some = offers.filter((offer) => offer.name === name);
    const [saved, bytes] = [sum(some, (offer) => offer.saving), sum(some, (offer) => offer.bytes)];
    const to = Math.max(...some.map((offer) => offer.to));
    const shapes = someOf(some.map(({ shape }) => shape));
    const text = `Raising ${name} from ${some[0]?.from} to ${to} would save about ${size(saved)}, ${percent(saved, bytes)} of ${shapes}.`;
    return saved >= notable ? text : [];
  });
  return list(
    'A server setting alone would save memory, with nothing packed. Existing keys shrink when Redis next loads them, as at a restart. Lookups in them get a little slower.',
    items,
  );
}

function eviction(policy: string): string {
  const start = `maxmemory-policy is ${policy}.`;
  if (policy === 'noeviction')
    return `${start} If you lower maxmemory after the move, going back needs that room again.`;
  const evicts = `${start} Redis evicts packed keys a hash at a time, up to a few hundred at once, and keys in use go with their neighbours.`;
  if (policy.startsWith('volatile-')) return `${evicts} Keys with no TTL still stay.`;
  return policy === 'allkeys-lru' ? evicts : `${evicts} For a packed cache, use allkeys-lru.`;
}

function whatMatters({
  groups,
  policy,
  notifications,
  shared,
  idle,
  watchFailure,
  higherLimit: limit,
}: Analysis): string {
  const items = [
    ...shared.map(
      ({ match, type, writesPerSecond }) =>
        `Keys of the type ${type} get about ${number(writesPerSecond)} writes a second, and no pattern leaves them out of the route ${match}. ` +
        'Each of those writes will cost Redis about five times as much. Rename those keys, or take the route out of the plan.',
    ),
    limit &&
      `Raising ${limit.name} from ${limit.from} to ${limit.to} would let packing save about ${size(limit.saving)} more. The ` +
        'setting applies to every hash on the server, and makes long entries slower to find. Raise it before you move, and run analyze again.',
  ];
  if (groups.some(({ route }) => route)) {
    items.push(
      watchFailure ? `Scripts may use keys of these routes unseen. MONITOR failed: ${watchFailure}.` : null,
      idle.length > 0 && !watchFailure
        ? `No command was seen on ${someOf(idle)}, so scripts may use those keys unseen. Without --force, move refuses a route until the application has used it.`
        : null,
      policy ? eviction(policy) : null,
      /[KE]/.test(notifications ?? '')
        ? `notify-keyspace-events is ${notifications}. A packed key sends no events, not even when it expires, and the move sends a rename_from event for each key. Put keys that someone listens for in the route's except.`
        : null,
      RESIDENT_MEMORY,
    );
  }
  return list(
    'What will matter on this server:',
    items.filter((item) => item !== null),
  );
}

export function analysis(
  found: Analysis,
  { cluster, keyPrefix, out }: Pick<ConnectionFlags, 'cluster' | 'keyPrefix'> & { out?: string },
): string {
  const { groups } = found;
  const connection = [...(cluster ? ['--cluster'] : []), ...(keyPrefix ? [`--key-prefix ${inShell(keyPrefix)}`] : [])];
  const [table = '', notes = ''] = groups.length > 0 ? overview(groups) : [];
  return [
    table,
    totals(found),
    notes,
    settings(found),
    whatMatters(found),
    ...steps(found.plan, out, connection),
    ...imports(groups, connection),
  ]
    .filter((part) => part !== '')
    .join('\n\n');
}
