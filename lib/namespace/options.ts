import { describe, PackError, someOf } from '../errors';
import { MAX_DICTIONARY_BYTES } from '../format/dictionary';
import { bucketsFor, MAX_BUCKETS, type Sizing } from '../format/sizing';
import { fromText } from './from-text';

/** The options of `packDefine`. Routes, stores, imports and copies take them too. */
export interface PackOptions extends Sizing {
  /** The exact number of buckets, in place of `expectedKeys`. */
  buckets?: number;
  /** The most bytes in one field or value of a listpack. Default: the server's `hash-max-listpack-value`. */
  maxListpackValue?: number;
  /** Whether a bucket may grow into leaves. Default true. It can be switched on later, but not off. */
  grow?: boolean;
  /** Stores UUIDs, hex digests and ULIDs as raw bytes. Default: as `compress`. Fixed when the namespace is created. */
  compactKeys?: boolean;
  /**
   * Learns a model of the values, and stores them coded with it. Default true, unless the namespace is given a size,
   * `dictionaries` or `grow: false`. It can be switched on later, but not off.
   */
  compress?: boolean;
  /** Values are compressed with the first of these, and read with all. */
  dictionaries?: readonly Buffer[];
  /** How many milliseconds a call waits for a moving Cluster slot. Default 30,000. */
  reshardTimeout?: number;
}

export const MAX_DICTIONARIES = 64;

/** What an option must be, in words and as a test. */
export type Rule = readonly [expected: string, test: (value: unknown) => boolean];

const number = (expected: string, test: (value: number) => boolean): Rule => [
  expected,
  (value) => typeof value === 'number' && test(value),
];

export const wholeNumber = (least: number, most = Number.MAX_SAFE_INTEGER): Rule =>
  number(
    `a whole number ${most === Number.MAX_SAFE_INTEGER ? `of at least ${least}` : `from ${least} to ${most}`}`,
    (value) => Number.isInteger(value) && value >= least && value <= most,
  );

export const BOOLEAN: Rule = ['true or false', (value) => typeof value === 'boolean'];
export const FUNCTION: Rule = ['a function', (value) => typeof value === 'function'];
export const STRING: Rule = ['a string', (value) => typeof value === 'string'];

const SIZING_RULES: Record<keyof Sizing, Rule> = {
  expectedKeys: number('a number of at least 0', (value) => value >= 0 && Number.isFinite(value)),
  loadFactor: number('a number above 0 and at most 1', (value) => value > 0 && value <= 1),
  maxListpackEntries: wholeNumber(1),
};

const PACK_RULES: Record<keyof PackOptions, Rule> = {
  ...SIZING_RULES,
  buckets: wholeNumber(1, MAX_BUCKETS),
  maxListpackValue: wholeNumber(1),
  grow: BOOLEAN,
  compactKeys: BOOLEAN,
  compress: BOOLEAN,
  dictionaries: [
    `an array of up to ${MAX_DICTIONARIES} Buffers, each of 1 to ${MAX_DICTIONARY_BYTES} bytes`,
    (value) =>
      Array.isArray(value) &&
      value.length <= MAX_DICTIONARIES &&
      value.every((item) => Buffer.isBuffer(item) && item.length > 0 && item.length <= MAX_DICTIONARY_BYTES),
  ],
  reshardTimeout: number('a number of milliseconds, at least 0', (value) => value >= 0),
};

/** Returns a copy of the options without those that are undefined, or says what is wrong with them. */
export function checkOptions<T extends object>(input: unknown, rules: Record<keyof T, Rule>): T {
  if (input === undefined) return {} as T;
  if (typeof input !== 'object' || input === null || Array.isArray(input)) {
    throw new PackError('INVALID_OPTION', `The options must be an object, not ${describe(input)}`);
  }
  const checked: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(input)) {
    if (!Object.hasOwn(rules, name)) {
      const known = Object.keys(rules).join(', ');
      throw new PackError('INVALID_OPTION', `Unknown option ${describe(name)}. The options are: ${known}`);
    }
    const [expected, test] = rules[name as keyof T];
    if (value === undefined) continue;
    checked[name] = fromText(value, test);
    if (!test(checked[name])) {
      const given = Array.isArray(value) ? `[${someOf(value.map(describe))}]` : describe(value);
      throw new PackError('INVALID_OPTION', `The option ${name} must be ${expected}, not ${given}`);
    }
  }
  return checked as T;
}

export function sizeBuckets(sizing: Sizing): number {
  const buckets = bucketsFor(sizing);
  if (buckets <= MAX_BUCKETS) return buckets;
  throw new PackError(
    'INVALID_OPTION',
    `The option expectedKeys: ${sizing.expectedKeys} needs ${buckets} buckets, and the limit is ${MAX_BUCKETS}. ` +
      'Give a smaller estimate: buckets grow by themselves',
  );
}

/**
 * Gives the number of buckets for an estimate of the keys. It asks no server, so give `maxListpackEntries` if your
 * server allows fewer than 512.
 */
export function computeBuckets(sizing: Sizing = {}): number {
  return bucketsFor(checkOptions<Sizing>(sizing, SIZING_RULES));
}

/** Checks a tool's own options together with those of packDefine, and returns the two separately. */
export function splitOptions<Own extends object>(input: unknown, rules: Record<keyof Own, Rule>): [Own, PackOptions] {
  const all = Object.entries(checkOptions<PackOptions>(input, { ...rules, ...PACK_RULES }));
  const own = Object.fromEntries(all.filter(([name]) => name in rules)) as Own;
  return [own, checkPackOptions(Object.fromEntries(all.filter(([name]) => !(name in rules))))];
}

export function checkPackOptions(input: unknown): PackOptions {
  const options = checkOptions<PackOptions>(input, PACK_RULES);
  if (options.buckets === undefined) sizeBuckets(options);
  if (options.grow === false && (options.compress || options.compactKeys || options.dictionaries?.length)) {
    throw new PackError(
      'INVALID_OPTION',
      'The options compress, compactKeys and dictionaries do not go with grow: false',
    );
  }
  return options;
}
