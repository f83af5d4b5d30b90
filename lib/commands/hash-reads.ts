/** The reads that the client answers from a packed hash, which therefore stays packed. They have only a routed form. */
import { type Data, toBuffer, toData, toKey } from '../format/data';
import { compileGlob } from '../format/glob';
import { decodeHash } from '../format/hash';
import type { Reply } from '../ioredis/connection';
import { Operation } from '../send/operation';
import { listOf } from '../young';
import { integer, word } from './arguments';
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

export const pairsOf = (items: Buffer[]) => items.flatMap((_, i) => (i % 2 === 0 ? [items.slice(i, i + 2)] : []));

const listed = (pairs: Buffer[][], withValues: boolean) => (withValues ? pairs.flat() : pairs.map(([field]) => field));

/** Like a small ordinary hash, it gives every field at once, whatever the cursor and the COUNT. */
const hscan: Read = (items, [, ...options]) => {
  let [pattern, withValues]: [Data, boolean] = ['*', true];
  for (let i = 0; i < options.length; i++) {
    const name = word(options[i]);
    if (name === 'NOVALUES') withValues = false;
    else if (name === 'MATCH') pattern = options[++i] ?? '';
    else i++;
  }
  const matches = compileGlob(toBuffer(pattern));
  const found = pairsOf(items).filter(([field]) => matches(field as Buffer));
  return [Buffer.from('0'), listed(found, withValues)];
};

/** A negative count may repeat fields. A positive one does not, and keeps them in their order. */
const hrandfield: Read = (items, [given, withValues]) => {
  const pairs = pairsOf(items);
  const anyIndex = () => Math.floor(Math.random() * pairs.length);
  if (given === undefined) return pairs[anyIndex()]?.[0] ?? null;
  const count = pairs.length > 0 ? Number(integer(given)) : 0;
  while (count >= 0 && pairs.length > count) pairs.splice(anyIndex(), 1);
  const picked = count >= 0 ? pairs : Array.from({ length: -count }, () => pairs[anyIndex()] as Buffer[]);
  return listed(picked, withValues !== undefined);
};

/** A hash is packed only while none of its fields has a TTL. */
const httl: Read = (items, [, , ...fields], read) =>
  fields.map((field) => read.integer(valueOf(items, field) ? -1 : -2));

/** The reads whose arguments the script has to check. reads.ts makes their requests. */
export const CHECKED_HASH_READS = { hscan, hrandfield, httl, hpttl: httl, hexpiretime: httl, hpexpiretime: httl };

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
