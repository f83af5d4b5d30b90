/** What each command prints without --json. */
import type { KeyGroup } from '../tools/analyze';
import type { CopyResult } from '../tools/export';
import type { ImportResult } from '../tools/import';
import type { RepairResult } from '../tools/repair';
import type { PackStats } from '../tools/stats';

type Row = [label: string, value: string | number];

const number = (value: number) => value.toLocaleString('en');

function size(bytes: number | null): string {
  if (bytes === null) return 'unknown';
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return `${(bytes / 1000 ** power).toFixed(power === 0 ? 0 : 1)} ${['B', 'kB', 'MB', 'GB', 'TB'][power]}`;
}

function table(rows: Row[], indent = ''): string {
  const width = Math.max(...rows.map(([label]) => label.length));
  return rows
    .map(([label, value]) => `${indent}${label.padEnd(width)}  ${typeof value === 'number' ? number(value) : value}`)
    .join('\n');
}

const nonZero = (rows: Row[]) => rows.filter(([, value]) => value !== 0);

/** Key names come from the server, and the line is there to be pasted into a shell. */
const quote = (text: string) => `'${text.replaceAll("'", String.raw`'\''`)}'`;

function group({ prefix, count, overLimit, bytes, packedBytes, compressedBytes, pays, namespace, options }: KeyGroup) {
  const share = (packed: number) => `${size(packed)} (${Math.round((100 * packed) / bytes)}% of now)`;
  const flags = `--expected-keys ${options.expectedKeys}${options.compactKeys ? ' --compact-keys' : ''}`;
  const rows: Row[] = [
    ['keys', count],
    ['over the limit', `${(100 * overLimit).toFixed(1)}%`],
    ['memory now', size(bytes)],
    ['packed', share(packedBytes)],
  ];
  if (compressedBytes !== null) rows.push(['with a dictionary', `${share(compressedBytes)}; see packhash train`]);
  if (!pays) rows.push(['verdict', `packing would not pay${compressedBytes === null ? '' : ' without a dictionary'}`]);
  if (pays || compressedBytes !== null) {
    const settings = Object.entries(options).map(([name, value]) => `${name}: ${value}`);
    rows.push(['in code', `redis.packDefine(${JSON.stringify(namespace)}, { ${settings.join(', ')} })`]);
    rows.push(['to move in', `packhash import ${quote(namespace)} --prefix ${quote(prefix)} ${flags}`]);
  }
  return `${prefix === '' ? '(no prefix)' : JSON.stringify(`${prefix}*`)}\n${table(rows, '  ')}`;
}

export function analysis(groups: KeyGroup[]): string {
  return groups.length > 0 ? groups.map(group).join('\n\n') : 'Found no string keys.';
}

export function imported(result: ImportResult, dryRun: boolean): string {
  const rows = nonZero([
    ['packed already', result.present],
    ['kept, packed with another value', result.different],
    ['kept changing; run again', result.changed],
    [dryRun ? 'source keys to delete' : 'source keys deleted', result.deleted],
    ['skipped, not strings', result.otherTypes],
    ['skipped, keys of a namespace', result.own],
    ['skipped, too large', result.tooLarge],
  ]);
  if (!dryRun) rows.push(['namespace memory', size(result.bytes)]);
  return table([[dryRun ? 'to import (dry run)' : 'imported', result.imported], ...rows]);
}

export function copied({ written, present, different }: CopyResult): string {
  const rest = nonZero([
    ['there already', present],
    ['left with another value; --overwrite replaces them', different],
  ]);
  return table([['written', written], ...rest]);
}

export function repaired(result: RepairResult): string {
  const rest = nonZero([['left promoted; --grow makes room for them', result.needGrow]]);
  return table([['repaired', result.repaired], ['orphans removed', result.orphans], ...rest]);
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
    ['compact keys', stats.compactKeys ? 'yes' : 'no'],
    ['dictionaries', stats.dictionaries.join(', ') || 'none'],
  ]);
  const most = Math.max(...fill.map(({ hashes }) => hashes));
  const bars = fill.map(({ from, to, hashes }): Row => [
    `${from}-${to}`,
    `${'#'.repeat(Math.ceil((40 * hashes) / most))} ${number(hashes)}`,
  ]);
  return [
    summary,
    ...(bars.length > 0 ? [`Listpacks by number of entries\n${table(bars, '  ')}`] : []),
    ...stats.warnings.map(({ message, remedy }) => `Warning: ${message}. ${remedy}.`),
  ].join('\n\n');
}
