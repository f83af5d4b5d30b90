/** The reads that the client answers from a packed hash, which therefore stays packed. They have only a routed form. */
import { type Data, toBuffer, toData, toKey } from '../format/data';
import { decodeHash } from '../format/hash';
import type { Reply } from '../ioredis/connection';
import { Operation } from '../send/operation';
import { listOf } from '../young';
import { one, type Reader } from './request';
import type { CommandRow } from './table';

/** Takes the fields and values in turn, and the arguments after the key. Gives what the server would in RESP2. */
type Read = (items: Buffer[], args: readonly Data[], read: Reader) => unknown;

function valueOf(items: Buffer[], field: Data | undefined): Buffer | null {
  const wanted = toBuffer(field ?? '');
  for (let i = 0; i < items.length; i += 2) if (wanted.equals(items[i] as Buffer)) return items[i + 1] as Buffer;
  return null;
}

const READS: Record<string, Read> = {
  hgetall: (items) => items,
  hget: (items, [field]) => valueOf(items, field),
  hmget: (items, fields) => fields.map((field) => valueOf(items, field)),
  hexists: (items, [field], read) => read.integer(valueOf(items, field) ? 1 : 0),
  hlen: (items, _, read) => read.integer(items.length / 2),
  hkeys: (items) => items.filter((_, i) => i % 2 === 0),
  hvals: (items) => items.filter((_, i) => i % 2 === 1),
  hstrlen: (items, [field], read) => read.integer(valueOf(items, field)?.length ?? 0),
};

/** On an ordinary key, the script runs the command itself, and gives its reply in a list. */
const rowOf = (answer: Read): CommandRow => ({
  parse(args, name) {
    const words = args.map(toData);
    const convert = ([reply = null]: readonly Reply[], read: Reader) => {
      const own = Array.isArray(reply)
        ? reply[0]
        : answer(reply ? decodeHash(reply as Buffer) : [], words.slice(1), read);
      return name === 'hgetall' ? read.map(own as Buffer[]) : own;
    };
    return one(convert, new Operation('view', toKey(words[0]), listOf('2', name, ...words)).of('hash'));
  },
});

export const HASH_READS = new Map(Object.entries(READS).map(([name, answer]) => [name, rowOf(answer)]));
