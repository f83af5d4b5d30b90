/** What `analyze` knows of each type of key, and how it looks at keys. */
import { MAX_VALUE_BYTES, MOST_HASH_BYTES, MOST_HASH_FIELDS } from '../../format/constants';
import { startingWith } from '../../format/glob';
import { encodeHash } from '../../format/hash';
import { isBookkeeping } from '../../format/manifest';
import type { Keyspace } from '../../server/keyspace';
import type { Obstacle } from './obstacle';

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
  /** Known if the key was read. */
  readonly hasFieldTTLs: boolean;
}

/** The script's reply for one key. With `stringNumbers`, its numbers are strings. */
type Inspected = [Buffer, unknown, unknown, unknown, unknown, (Buffer | Buffer[])?, unknown?];

interface KeyType {
  /** The command that gives a key's length. */
  readonly length: string;
  /** The greatest length that is read, the command that reads, and its arguments after the key. */
  readonly read?: readonly [longest: number, ...command: string[]];
  /** The value that a namespace would be given for a key, or why this key would stay an ordinary key. */
  readonly pack?: (sample: Sample) => Buffer | Obstacle;
  /** The bytes in front of the stored value that say its type. */
  readonly tagBytes?: number;
  /** What a key's contents show of a use that needs a real key. */
  readonly danger?: (sample: Sample) => Obstacle | undefined;
}

/** Above this many elements or bytes in an element, a lookup in a listpack gets slow. */
export const HIGHEST_LIMIT = 512;

function packHash({ length, items, hasFieldTTLs }: Sample): Buffer | Obstacle {
  if (hasFieldTTLs) return 'field-ttl';
  if (items.length === 0 || length > MOST_HASH_FIELDS || Buffer.concat(items).length > MOST_HASH_BYTES)
    return 'oversized';
  const bytes = encodeHash(items);
  return bytes.length > MOST_HASH_BYTES ? 'oversized' : bytes;
}

/** The fields of a job of Bull or BullMQ, whose queues can have any prefix. */
const JOB_FIELDS = ['data', 'opts', 'timestamp'].map((field) => Buffer.from(field));

const isJob = ({ items }: Sample) =>
  JOB_FIELDS.every((field) => items.some((item, i) => i % 2 === 0 && item.equals(field)));

/** By the name that TYPE gives. A module's type has no row, and is only measured. */
export const TYPES: Readonly<Record<string, KeyType | undefined>> = {
  string: {
    length: 'STRLEN',
    read: [MAX_VALUE_BYTES, 'GET'],
    pack: ({ name, items: [value] }) => (value && !isBookkeeping(name, value) ? value : 'oversized'),
    danger: ({ items: [value] }) => (value?.toString('latin1', 0, 4) === 'HYLL' ? 'hyperloglog' : undefined),
  },
  hash: {
    length: 'HLEN',
    read: [HIGHEST_LIMIT, 'HGETALL'],
    pack: packHash,
    tagBytes: 1,
    danger: (sample) => (isJob(sample) ? 'queue' : undefined),
  },
  set: { length: 'SCARD', read: [HIGHEST_LIMIT, 'SMEMBERS'] },
  zset: { length: 'ZCARD', read: [HIGHEST_LIMIT, 'ZRANGE', '0', '-1', 'WITHSCORES'] },
  list: { length: 'LLEN' },
  stream: { length: 'XLEN' },
};

/** The keys to analyze. Nothing else is read from a server once `Server` is known. */
export interface KeyReader {
  /** Pages of the names that start with this text behind the `keyPrefix`. */
  scan(prefix: string, type?: string): AsyncIterable<Buffer[]>;
  /** Measures the keys that still exist, and with `reads` also reads those of this type. */
  inspect(names: Buffer[], type: string, reads?: boolean): Promise<Sample[]>;
}

export const readerOf = (keyspace: Keyspace): KeyReader => ({
  scan: (prefix, type) => keyspace.scan(startingWith(prefix), type),
  inspect: (names, type, reads) => inspect(keyspace, names, type, reads),
});

async function inspect(keyspace: Keyspace, names: Buffer[], type: string, reads = false): Promise<Sample[]> {
  const { length = '', read } = TYPES[type] ?? {};
  const args = [type, length, ...(reads && read ? read : [0]).map(String)];
  const samples: Sample[] = [];
  await keyspace.inGroups(names, async (keys) => {
    const replies = (await keyspace.run('plain_inspect', { keys, args })) as Inspected[];
    replies.forEach(([found, memory, expires, length, isTable, items = [], hasFieldTTLs], i) =>
      samples.push({
        name: keys[i] as Buffer,
        type: found.toString(),
        memory: Number(memory),
        expires: Number(expires) === 1,
        length: Number(length),
        isTable: Number(isTable) === 1,
        items: [items].flat(),
        hasFieldTTLs: Number(hasFieldTTLs) === 1,
      }),
    );
  });
  return samples.filter((sample) => sample.type !== 'none');
}
