/** What `analyze` prints, for a terminal of 80 columns. */
import { type Obstacle, pays, type RouteAdvice } from '../tools/analyze/advice';
import type { Analysis, KeyGroup } from '../tools/analyze/analyze';
import { sum } from '../tools/analyze/estimate';
import type { ConnectionFlags } from './connection';
import { columns, fill, number, paragraph, size, WIDTH } from './text';

const SHAPE_WIDTH = 30;

/** A group with no route gets a row of its own if it is among the largest, and has this share of the memory. */
const MOST_PLAIN_ROWS = 10;
const NOTABLE_SHARE = 0.01;

/** The note in a group's row, and what it means. */
const OBSTACLES: Record<Obstacle, [note: string, meaning: string]> = {
  lock: ['lock', 'locks are mostly released by a script, which needs a plain key'],
  scripts: ['scripts', 'the library that uses this prefix runs scripts, which need plain keys'],
  hyperloglog: ['HLL', 'PFADD and PFCOUNT need plain keys'],
  few: ['too few', 'there are too few keys for packing to pay'],
  cluster: ['too few', 'on a Cluster a route keeps a bucket in each slot, and these keys are too few to pay for that'],
  large: ['no gain', 'the entries would be about as large packed'],
  'no-prefix': ['no prefix', 'a route needs the keys to start with fixed text'],
  mixed: ['mixed in', 'no pattern tells these keys from others that must stay plain'],
  routed: ['routed', 'a route with this prefix exists. packhash list shows it, and packhash move packs its keys'],
};

const TYPE_NAMES = {
  hash: ['hash', 'hashes'],
  set: ['set', 'sets'],
  zset: ['sorted set', 'sorted sets'],
  list: ['list', 'lists'],
  stream: ['stream', 'streams'],
} as const;

/** Key names come from the server, and these lines are there to be pasted into a shell or a program. */
const inShell = (text: string) =>
  /^[\p{L}\p{N}][\p{L}\p{N}:_.-]*$/u.test(text) ? text : `'${text.replaceAll("'", String.raw`'\''`)}'`;
const inCode = (text: string) =>
  `'${JSON.stringify(text)
    .slice(1, -1)
    .replace(/\\.|'/g, (found) => (found === "'" ? "\\'" : found))}'`;

const command = (words: string[]) => fill(['  npx packhash', ...words], '    ', ' \\');
const commas = (items: string[]) => items.map((item, i) => (i < items.length - 1 ? `${item},` : item));

const saving = ({ bytes, routedBytes }: KeyGroup) => bytes - (routedBytes ?? bytes);
const percent = (part: number, whole: number) => `${Math.round((100 * part) / whole)}%`;

/** Shapes mostly differ at their ends, so a long one loses its middle. */
const shorten = (shape: string) =>
  shape.length <= SHAPE_WIDTH ? shape : `${shape.slice(0, SHAPE_WIDTH / 2 - 1)}…${shape.slice(-SHAPE_WIDTH / 2)}`;

function row(label: string, groups: KeyGroup[], note = ''): string[] {
  const [bytes, saved] = [sum(groups, (group) => group.bytes), sum(groups, saving)];
  const start = [shorten(label), number(sum(groups, ({ count }) => count)), size(bytes)];
  if (groups.every(({ route }) => !route)) return [...start, '-', note];
  return [...start, size(bytes - saved), size(Math.max(0, saved)), percent(Math.max(0, saved), bytes)];
}

function overview(groups: KeyGroup[]): string[] {
  const notable = NOTABLE_SHARE * sum(groups, ({ bytes }) => bytes);
  const routed = groups.filter((group) => group.route && saving(group) >= notable / 10);
  const plain = groups.filter((group) => !group.route && (group.bytes >= notable || group.obstacle === 'lock'));
  const own = [...routed.sort((a, b) => saving(b) - saving(a)), ...plain.slice(0, MOST_PLAIN_ROWS)];
  const rest = groups.filter((group) => !own.includes(group));
  const shown = rest.length === 1 ? [...own, ...rest] : own;
  const rows = [
    ['shape', 'keys', 'now', 'packed', 'saving', ''],
    ...shown.map((group) => row(group.shape, [group], group.obstacle ? OBSTACLES[group.obstacle][0] : '')),
    ...(rest.length > 1 ? [row(`${number(rest.length)} smaller groups`, rest)] : []),
    row('total', groups),
  ];
  const notes = [...new Set(shown.flatMap(({ obstacle }) => obstacle ?? []))].map((obstacle) =>
    paragraph(`${OBSTACLES[obstacle].join(': ')}.`, '  '),
  );
  return [columns(rows, 'lrrrrr'), notes.join('\n')];
}

function totals({ groups, otherTypes, serverBytes }: Analysis): string {
  const saved = sum(groups, saving);
  const share =
    serverBytes === null ? '' : `, ${percent(saved, serverBytes)} of the ${size(serverBytes)} that Redis uses`;
  const verdict = saved > 0 ? `Packing would save about ${size(saved)}${share}.` : 'No route would pay.';
  const others = Object.entries(otherTypes).map(
    ([type, count]) => `${number(count)} ${TYPE_NAMES[type as keyof typeof TYPE_NAMES][count === 1 ? 0 : 1]}`,
  );
  return [
    groups.length > 0 ? verdict : 'Found no string keys.',
    ...(others.length > 0 ? [`Only strings can be packed. Left out: ${others.join(', ')}.`] : []),
  ]
    .map((text) => paragraph(text))
    .join('\n');
}

function routeCode({ namespace, pattern, except }: RouteAdvice): string {
  const start = `  redis.packRoute(${inCode(namespace)}, ${inCode(pattern)}`;
  const patterns = except.map(inCode);
  if (`${start}, {`.length > WIDTH) {
    const options =
      except.length > 0 ? ['{', '  except: [', ...patterns.map((one) => `    ${one},`), '  ],', '},'] : [];
    const args = [`${inCode(namespace)},`, `${inCode(pattern)},`, ...options];
    return ['  redis.packRoute(', ...args.map((arg) => `    ${arg}`), '  );'].join('\n');
  }
  if (except.length === 0) return `${start});`;
  const [line, list] = [`${start}, { except: [${patterns.join(', ')}] });`, `    except: [${patterns.join(', ')}],`];
  if (line.length <= WIDTH) return line;
  const listed = list.length <= WIDTH ? [list] : ['    except: [', ...patterns.map((one) => `      ${one},`), '    ],'];
  return [`${start}, {`, ...listed, '  });'].join('\n');
}

function steps(groups: KeyGroup[], connection: string[]): string[] {
  const covered = (route: RouteAdvice) => groups.filter((group) => group.route === route);
  const routes = [...new Set(groups.flatMap(({ route }) => route ?? []))];
  if (routes.length === 0) return [];
  routes.sort((a, b) => sum(covered(b), saving) - sum(covered(a), saving));
  const comment = (route: RouteAdvice) =>
    fill(['  // Covers', ...commas(covered(route).map(({ shape }) => shape))], '  // ');
  return [
    paragraph('1. Add this to every process that uses these keys, and deploy. Nothing stored changes yet.', '   '),
    routes.map((route) => `${comment(route)}\n${routeCode(route)}`).join('\n'),
    '2. Then move the keys. Adding --back undoes a move.',
    routes.map(({ namespace }) => command(['move', inShell(namespace), ...connection])).join('\n'),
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

function limitAdvice({ higherLimit }: Analysis): string {
  if (!higherLimit) return '';
  const { from, to, saving: more } = higherLimit;
  return paragraph(
    `Raising hash-max-listpack-value from ${from} to ${to} would save about ${size(more)} more. The setting applies to ` +
      'every hash on the server, and makes long entries slower to find. Raise it before you move, and run analyze again.',
  );
}

export function analysis(
  found: Analysis,
  { cluster, keyPrefix }: Pick<ConnectionFlags, 'cluster' | 'keyPrefix'>,
): string {
  const { groups } = found;
  const connection = [...(cluster ? ['--cluster'] : []), ...(keyPrefix ? [`--key-prefix ${inShell(keyPrefix)}`] : [])];
  const [table = '', notes = ''] = groups.length > 0 ? overview(groups) : [];
  return [table, totals(found), notes, ...steps(groups, connection), ...imports(groups, connection), limitAdvice(found)]
    .filter((part) => part !== '')
    .join('\n\n');
}
