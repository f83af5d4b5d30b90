import { PackError } from '../errors';
import { Dictionary } from './dictionary';
import { MAX_BUCKETS } from './sizing';

export const FORMAT = 1;
const COMPACT_KEYS = 1;

/** What every client of a namespace has to agree on. */
export interface Manifest {
  readonly buckets: number;
  readonly grow: boolean;
  readonly compactKeys: boolean;
  readonly dictionaries: readonly Dictionary[];
}

const MARK = '{"packhash":';
const HEADER_MAGIC = '\xffPKH';
const HEADER_BYTES = 10;

export function serializeManifest({ buckets, grow, compactKeys, dictionaries }: Manifest): string {
  return JSON.stringify({
    packhash: FORMAT,
    buckets,
    grow,
    compactKeys: compactKeys ? COMPACT_KEYS : 0,
    dictionaries: dictionaries.map(({ bytes }) => bytes.toString('base64')),
  });
}

/** Whether a string key is the manifest, or the header of a bucket, of any namespace. */
export function isBookkeeping(key: Buffer, value: Buffer): boolean {
  if (value.length === HEADER_BYTES)
    return value.toString('latin1', 0, 4) === HEADER_MAGIC && /:\d+$/.test(key.toString());
  return value[0] === 0x7b && value.toString('latin1', 0, MARK.length) === MARK && key.toString().endsWith(':packhash');
}

function parseFields(text: string): Record<string, unknown> {
  try {
    return { ...(JSON.parse(text) as object) };
  } catch {
    return {};
  }
}

export function parseManifest(name: string, text: string): Manifest {
  const { packhash, buckets, grow, compactKeys, dictionaries } = parseFields(text);
  const newer = (what: string, stored: number, known: number) =>
    new PackError(
      'UNSUPPORTED_FORMAT',
      `${name} has ${what} ${stored}, and this version of ioredis-packhash reads up to ${what} ${known}. Upgrade it`,
    );
  if (typeof packhash === 'number' && packhash > FORMAT) throw newer('format', packhash, FORMAT);
  if (typeof compactKeys === 'number' && compactKeys > COMPACT_KEYS) {
    throw newer('compact keys version', compactKeys, COMPACT_KEYS);
  }
  const valid =
    packhash === FORMAT &&
    typeof buckets === 'number' &&
    Number.isInteger(buckets) &&
    buckets >= 1 &&
    buckets <= MAX_BUCKETS &&
    typeof grow === 'boolean' &&
    (compactKeys === 0 || compactKeys === COMPACT_KEYS) &&
    Array.isArray(dictionaries) &&
    dictionaries.every((entry): entry is string => typeof entry === 'string' && entry !== '');
  if (!valid) {
    throw new PackError(
      'NAMESPACE_TAKEN',
      `The key ${name} holds something that is not a manifest. Choose another namespace, or rename that key`,
    );
  }
  return {
    buckets,
    grow,
    compactKeys: compactKeys === COMPACT_KEYS,
    dictionaries: dictionaries.map((entry) => new Dictionary(Buffer.from(entry, 'base64'))),
  };
}
