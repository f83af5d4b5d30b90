/** Finds the hashes that can hold an entry, as lua/entries.lua does. See "Finding a key" in docs/format.md. */
import { listOf } from '../young';
import { FORMAT, HEADER_BYTES, HEADER_MAGIC } from './constants';

const MAGIC = Buffer.from(HEADER_MAGIC, 'latin1').readUInt32BE();

const [HAS_OVERFLOW, IS_MIXED, HAS_TWINS, HAS_ONLY_TWINS, UNKNOWN_FLAGS] = [1, 2, 4, 8, 0xe0];

/** A hint holds 16 bits of a field's hash. See leaf-hint.ts. */
const MOST_HINTED_LEAVES = 2 ** 16 - 1;

/** What a bucket's header says. */
export interface Header {
  readonly leaves: number;
  readonly flags: number;
}

/** Stands for the header of a bucket that has not grown. */
export const UNGROWN: Header = { leaves: 0, flags: 0 };

/** Takes what MGET gives for a bucket. Undefined for an older format, a huge bucket, and what is no header. */
export function parseHeader(bytes: Buffer | null): Header | undefined {
  if (bytes === null) return UNGROWN;
  if (bytes.length !== HEADER_BYTES || bytes.readUInt32BE() !== MAGIC || bytes[4] !== FORMAT) return undefined;
  const [flags, leaves] = [bytes.readUInt8(5), bytes.readUInt32BE(6)];
  const isUsual = (flags & (IS_MIXED | UNKNOWN_FLAGS)) === 0 && leaves > 0 && leaves <= MOST_HINTED_LEAVES;
  return isUsual ? { leaves, flags } : undefined;
}

export const hasDeadlines = ({ flags }: Header) => (flags & HAS_TWINS) !== 0;

/** The hashes in which to look for a field with this hint, in order. */
export function hashesOf(bucket: string, { leaves, flags }: Header, hint: number): string[] {
  if (leaves === 0) return [bucket];
  // This is linear hashing: one more leaf takes its fields from exactly one older leaf.
  const span = 2 ** (32 - Math.clz32(leaves));
  const index = (hint - 1) % span;
  const leaf = `${bucket}{${bucket}}${index < leaves ? index : index - span / 2}`;
  const hashes = listOf<string>();
  const add = (listpack: string) =>
    flags & HAS_OVERFLOW ? hashes.push(listpack, `${listpack}+`) : hashes.push(listpack);
  if (flags & HAS_TWINS) add(`${leaf}~`);
  if (!(flags & HAS_ONLY_TWINS)) add(leaf);
  return hashes;
}
