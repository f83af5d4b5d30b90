/** What each command prints without --json. */
import { describe, someOf } from '../errors';
import type { PackLayout } from '../namespace/layout';
import { describeLoss, LOSS_REMEDY } from '../tools/lost-models';
import { CONFLICT_REMEDY, describeConflicts } from '../tools/ordinary-keys';
import type { CompressResult } from '../tools/maintain/compress';
import type { CopyResult } from '../tools/transfer/export';
import type { ImportResult } from '../tools/transfer/import';
import type { RepairResult } from '../tools/maintain/repair';
import type { PackStats } from '../tools/maintain/stats-types';
import { MAKE_ROOM } from '../tools/transfer/room';
import { columns, nonZero, number, paragraph, printable, type Row, size, table } from './text';

export function imported(result: ImportResult, dryRun: boolean): string {
  const rows = nonZero([
    ['packed already', result.present],
    ['kept, packed with another value', result.different],
    ['kept changing; run again', result.changed],
    [dryRun ? 'source keys to delete' : 'source keys deleted', result.deleted],
    ['skipped, not strings', result.otherTypes],
    ['skipped, keys of a namespace', result.own],
    ['skipped, too large', result.tooLarge],
    ['evicted by the server meanwhile', result.evicted],
  ]);
  if (!dryRun) rows.push(['namespace memory', size(result.bytes)]);
  return table([[dryRun ? 'to import (dry run)' : 'imported', result.imported], ...rows]);
}

/** What to tell the user after an import that found no string key. */
export function nothingToImport(prefix: string, match?: string): string {
  const found = `No plain string key starts with ${describe(prefix)}`;
  if (match === undefined)
    return `${found}. Check the database and the key prefix. npx ioredis-packhash analyze shows the prefixes in use`;
  return `${found} and matches ${describe(match)}. The pattern is compared with the whole key, prefix included`;
}

/** Why an import that ran to its end is a failure, if it is. */
export function importFailure({ evicted, changed, tooLarge }: ImportResult): string | undefined {
  if (evicted > 0) {
    return `The server is at its maxmemory and evicted ${evicted} keys during the import, plain or packed. ${MAKE_ROOM}`;
  }
  return changed + tooLarge > 0 ? `${changed + tooLarge} keys were not imported, and stay as plain keys` : undefined;
}

export function copied({ written, present, different }: CopyResult, overwrite = false): string {
  const rest = nonZero([
    ['there already', present],
    [overwrite ? 'left, not strings' : 'left with another value; --overwrite replaces them', different],
  ]);
  return table([['written', written], ...rest]);
}

export function compressed({ learned, entries, rewritten, bytesBefore, bytesAfter }: CompressResult): string {
  return table([
    ['new model', learned ? 'yes' : 'no, none would pay'],
    ['entries', entries],
    ['rewritten', rewritten],
    ['values before', size(bytesBefore)],
    ['values after', size(bytesAfter)],
  ]);
}

export const straysLeft = (names: string[]) =>
  `Left alone, because they hold data that is not the namespace's: ${someOf(names.map(printable))}. ` +
  'Rename or delete those keys, and find the code that writes them';

export function repaired(result: RepairResult): string {
  const rest = nonZero([
    ['conflicts resolved', result.resolved ?? 0],
    ['left promoted; --grow makes room for them', result.needGrow],
  ]);
  const summary = table([['repaired', result.repaired], ['orphans removed', result.orphans], ...rest]);
  if (!result.strays) return summary;
  const strays = result.strays.map((name) => `  ${printable(name)}`);
  return [
    summary,
    '',
    'Strays: these keys hold other data, and were left alone. Rename or delete them.',
    ...strays,
  ].join('\n');
}

/** Why a repair that ran to its end is a failure, if it is. */
export function repairFailure(
  { lostModels, conflicts, needGrow }: RepairResult,
  hasChosen: boolean,
): string | undefined {
  const remedy = hasChosen ? 'Only two hashes can be merged. Give --keep packed or --keep ordinary' : CONFLICT_REMEDY;
  const reasons = [
    lostModels && `${describeLoss(lostModels)}. ${LOSS_REMEDY}`,
    conflicts && `${describeConflicts(conflicts)}. ${remedy}`,
    needGrow > 0 && `${needGrow} buckets are still promoted`,
  ];
  return reasons.filter(Boolean).join('.\n') || undefined;
}

const codecs = ({ compactKeys, dictionaries, compress }: PackLayout): Row[] => [
  ['compact keys', compactKeys ? 'yes' : 'no'],
  ['dictionaries', dictionaries.join(', ') || 'none'],
  ['compress', compress ? 'yes' : 'no'],
];

function compressionRows({ compression, entries, models = [] }: PackStats): Row[] {
  if (!compression || entries === 0) return [];
  const { ratio, modelBytes } = compression;
  const [newest, ...older] = models;
  const ids = older.length > 0 ? `${newest} and ${older.length} older` : newest;
  return [
    ['compression', `values are ${ratio < 1.05 ? 'no' : `${ratio.toFixed(1)} times`} smaller, in a sample`],
    ['models', ids === undefined ? 'none yet' : `${ids}, ${size(modelBytes)}`],
  ];
}

const STATES = {
  plain: 'plain: nothing is packed',
  mixed: 'mixed: a move is under way, or was cut short',
  packed: 'packed: new keys are packed',
};

function routeRows({ route, entries, bytes, ordinary }: PackStats): Row[] {
  if (!route) return [];
  return [
    ['route', printable(route.pattern)],
    ...route.except.map((pattern, i): Row => [i === 0 ? 'except' : '', printable(pattern)]),
    ...(route.types ? [['types', route.types.join(', ')] as Row] : []),
    ['route state', STATES[route.state]],
    ['packed keys', `${number(entries)}, in ${size(bytes)}`],
    ['ordinary keys', ordinary ? `${number(ordinary.keys)}, in ${size(ordinary.bytes)}` : 'unknown'],
  ];
}

export function defined(layout: PackLayout): string {
  return table([['buckets', layout.buckets], ['grow', layout.grow ? 'yes' : 'no'], ...codecs(layout)]);
}

/** A namespace as `list` shows it. The figures are null, and `error` says why, if it cannot be opened. */
export interface Listed {
  namespace: string;
  entries: number | null;
  bytes: number | null;
  route?: PackLayout['route'];
  warnings?: PackStats['warnings'];
  error?: string;
}

/** Each route goes on a line below its namespace. */
export function listed(all: Listed[]): string {
  const rows = all.map(({ namespace, entries, bytes }) => [
    printable(namespace),
    entries === null ? 'unknown' : number(entries),
    size(bytes),
  ]);
  const routes = [
    '',
    ...all.map(({ route }) => (route ? `\n  route ${printable(route.pattern)} (${route.state})` : '')),
  ];
  const lines = columns([['namespace', 'entries', 'memory'], ...rows], 'lrr').split('\n');
  return lines.map((line, i) => line + (routes[i] ?? '')).join('\n');
}

/** A figure is null if that of any namespace is unknown. */
export function totalOf(all: Listed[]) {
  const total = (figure: 'entries' | 'bytes') =>
    all.some((one) => one[figure] === null) ? null : all.reduce((sum, one) => sum + (one[figure] ?? 0), 0);
  return { entries: total('entries'), bytes: total('bytes') };
}

const warningLines = (warnings: PackStats['warnings'] = [], start = 'Warning') =>
  warnings.map(({ message, remedy }) => paragraph(`${start}: ${message}. ${remedy}.`, '  '));

export function allStatistics(all: Listed[]): string {
  const warnings = all.flatMap(({ namespace, warnings }) =>
    warningLines(warnings, `Warning for ${printable(namespace)}`),
  );
  return [listed([...all, { namespace: 'total', ...totalOf(all) }]), ...warnings].join('\n\n');
}

export function statistics(stats: PackStats): string {
  const { bytes, entries, fill } = stats;
  const summary = table([
    ['entries', entries],
    ['expired entries', stats.expiredEntries],
    ['overflow entries', stats.overflowEntries],
    ['buckets', stats.buckets],
    ['grown buckets', stats.grow ? stats.grownBuckets : 'grow: false'],
    ['leaves', stats.leaves],
    ['promoted', stats.promoted ?? 'unknown'],
    ['memory', size(bytes) + (bytes && entries ? `, ${(bytes / entries).toFixed(1)} bytes per entry` : '')],
    ...codecs(stats),
    ...compressionRows(stats),
    ...routeRows(stats),
  ]);
  const most = Math.max(...fill.map(({ hashes }) => hashes));
  const bars = fill.map(({ from, to, hashes }): Row => [
    `${from}-${to}`,
    `${'#'.repeat(Math.ceil((40 * hashes) / most))} ${number(hashes)}`,
  ]);
  return [
    summary,
    ...(bars.length > 0 ? [`Listpacks by number of entries\n${table(bars, '  ')}`] : []),
    ...warningLines(stats.warnings),
  ].join('\n\n');
}
