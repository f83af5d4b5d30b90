import { type Command, InvalidArgumentError, Option } from 'commander';
import { MAX_DICTIONARY_BYTES } from '../format/dictionary';
import { MAX_DICTIONARIES, type PackOptions } from '../namespace/options';
import { readFile } from './files';

const MULTIPLES: Record<string, number> = { '': 1, k: 1e3, m: 1e6 };

/** A count as people write it: 1000000, 1,000,000, 1_000_000, 1e6 or 1M. */
export function count(text: string): number {
  const [, digits, multiple = ''] =
    /^(\d{1,3}(?:[,_' ]\d{3})+|\d+(?:\.\d{1,2})?(?:e\d+)?) ?([km]?)$/i.exec(text.trim()) ?? [];
  if (digits === undefined) throw new InvalidArgumentError('Write a whole number, such as 1000000, 1,000,000 or 1M.');
  return Number((Number(digits.replace(/[,_' ]/g, '')) * (MULTIPLES[multiple.toLowerCase()] ?? 1)).toPrecision(15));
}

function fraction(text: string): number {
  const value = Number(text.replace(',', '.'));
  if (text.trim() === '' || Number.isNaN(value)) throw new InvalidArgumentError('Write a number, such as 0.75.');
  return value;
}

/** A timer cannot wait much longer than three weeks. */
const MOST_SECONDS = 1_000_000;

export function seconds(text: string): number {
  const value = Number(text);
  if (!(value > 0)) throw new InvalidArgumentError('Write a number of seconds above 0, such as 30.');
  return Math.min(value, MOST_SECONDS);
}

/** A star at the end may be a habit from --match or a part of the name, and only the user knows. */
export function literalPrefix(text: string): string {
  if (text.endsWith('\\*')) return `${text.slice(0, -2)}*`;
  if (!text.endsWith('*')) return text;
  throw new InvalidArgumentError(
    'A prefix is text, not a pattern: leave out the *, or write \\* if it is in the keys.',
  );
}

function dictionaryFile(path: string, earlier: Buffer[] = []): Buffer[] {
  if (earlier.length >= MAX_DICTIONARIES) throw new InvalidArgumentError(`Give at most ${MAX_DICTIONARIES} files.`);
  return [...earlier, readFile(path, MAX_DICTIONARY_BYTES)];
}

const layoutOptions = () => [
  new Option('--expected-keys <count>', 'roughly how many keys the namespace will hold').argParser(count),
  new Option('--load-factor <share>', 'how full a bucket should be at that count').argParser(fraction),
  new Option('--buckets <count>', 'the exact number of buckets').argParser(count),
  new Option('--max-listpack-entries <count>', "a limit below the server's").argParser(count),
  new Option('--max-listpack-value <bytes>', "a limit below the server's").argParser(count),
  new Option('--grow', 'let buckets grow, in a namespace that did not'),
  new Option('--no-grow', 'keep every bucket one plain hash'),
  new Option('--compact-keys', 'store UUIDs, hex digests and ULIDs as raw bytes'),
  new Option('--dictionary <file>', 'compress values; repeat for older dictionaries').argParser(dictionaryFile),
  new Option('--reshard-timeout <ms>', 'how long to wait for a moving Cluster slot').argParser(count),
];

/** Adds the options of packDefine as flags. */
export function withLayoutFlags(command: Command): Command {
  for (const option of layoutOptions()) command.addOption(option.helpGroup('Layout:'));
  return command;
}

/** For the commands that may create a namespace. Others do not take them, because it cannot be switched off again. */
export const withCompressFlags = (command: Command) =>
  command
    .addOption(new Option('--compress', 'learn a model of the values, also when given a size').helpGroup('Layout:'))
    .addOption(new Option('--no-compress', 'store the values as they are').helpGroup('Layout:'));

/** The options of packDefine among a command's flags. */
export function layoutFrom(flags: Record<string, unknown>): PackOptions {
  const names = [...layoutOptions().map((option) => option.attributeName()), 'compress'];
  return Object.fromEntries(
    names.filter((name) => name in flags).map((name) => [name === 'dictionary' ? 'dictionaries' : name, flags[name]]),
  );
}
