/** What `analyze` knows of each type of key, and how it looks at keys. */
import { MAX_KEY_BYTES, MAX_VALUE_BYTES } from '../../format/data';
import { isBookkeeping } from '../../format/manifest';
import type { Keyspace } from '../keyspace';

/** A key as it was found. */
export interface Sample {
  /** With the client's `keyPrefix`. */
  readonly name: Buffer;
  readonly type: string;
  /** From MEMORY USAGE, or 0 where that is denied. */
  readonly memory: number;
  readonly expires: boolean;
  /** The bytes of a string, or the elements of another type. 0 if the estimate has no need of it. */
  readonly length: number;
  /** Whether its elements are in a hash table. */
  readonly isTable: boolean;
  /** What was read: a string's value, or the elements. Empty if the key is too long to read. */
  readonly items: Buffer[];
}

/** The script's reply for one key. With `stringNumbers`, its numbers are strings. */
type Inspected = [Buffer, unknown, unknown, unknown, unknown, (Buffer | Buffer[])?];

interface KeyType {
  /** The command that gives a key's length. */
  readonly length: string;
  /** The greatest length that is read, the command that reads, and its arguments after the key. */
  readonly read?: readonly [longest: number, ...command: string[]];
  /** The value that a namespace would be given for a key, or undefined if this key cannot be packed. */
  readonly pack?: (sample: Sample) => Buffer | undefined;
}

/** Above this many elements or bytes in an element, a lookup in a listpack gets slow. */
export const HIGHEST_LIMIT = 512;

/** By the name that TYPE gives. A module's type has no row, and is only measured. */
export const TYPES: Readonly<Record<string, KeyType | undefined>> = {
  string: {
    length: 'STRLEN',
    read: [MAX_VALUE_BYTES, 'GET'],
    pack: ({ name, items: [value] }) =>
      value && name.length <= MAX_KEY_BYTES && !isBookkeeping(name, value) ? value : undefined,
  },
  hash: { length: 'HLEN', read: [HIGHEST_LIMIT, 'HGETALL'] },
  set: { length: 'SCARD', read: [HIGHEST_LIMIT, 'SMEMBERS'] },
  zset: { length: 'ZCARD', read: [HIGHEST_LIMIT, 'ZRANGE', '0', '-1', 'WITHSCORES'] },
  list: { length: 'LLEN' },
  stream: { length: 'XLEN' },
};

/** Measures the keys that still exist, and with `reads` also reads those of this type. */
export async function inspect(keyspace: Keyspace, names: Buffer[], type: string, reads = false): Promise<Sample[]> {
  const { length = '', read } = TYPES[type] ?? {};
  const args = [type, length, ...(reads && read ? read : [0]).map(String)];
  const samples: Sample[] = [];
  await keyspace.inGroups(names, async (keys) => {
    const replies = (await keyspace.run('plain_inspect', { keys, args })) as Inspected[];
    replies.forEach(([found, memory, expires, length, isTable, items = []], i) =>
      samples.push({
        name: keys[i] as Buffer,
        type: found.toString(),
        memory: Number(memory),
        expires: Number(expires) === 1,
        length: Number(length),
        isTable: Number(isTable) === 1,
        items: [items].flat(),
      }),
    );
  });
  return samples.filter((sample) => sample.type !== 'none');
}
