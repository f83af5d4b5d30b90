/** The reads that lua/includes/inspect.lua checks, and that leave a packed key as it is. They have only a routed form. */
import { type Data, toData, toKey } from '../format/data';
import { decodeHash } from '../format/hash';
import type { KeyType } from '../format/types';
import type { Reply } from '../ioredis/connection';
import type { Session } from '../namespace/session';
import { Operation } from '../send/operation';
import { ASSUMED } from '../server/limits';
import { isInteger } from './arguments';
import { CHECKED_HASH_READS, pairsOf } from './hash-reads';
import { type Conversion, one, type Reader, Request } from './request';
import { STRING_READS } from './string-reads';

export interface CheckedRead {
  /** Which of its arguments is its key. */
  readonly keyAt: number;
  /** The type of key that it reads, unless it takes any. */
  readonly type?: KeyType;
  /** Set if its reply depends on the server's listpack limits. */
  readonly needsLimits?: true;
  readonly parse: (args: readonly Data[], name: string, session: Session) => Request;
}

const EMPTY = Buffer.alloc(0);

const running = (operation: 'inspect' | 'view', keyAt: number, name: string, args: readonly Data[]) =>
  new Operation(operation, toKey(args[keyAt]), ['2', name, ...args.map(toData)]);

/** A reply that is a list holds the server's own. Any other is the packed value. */
const ofValue = (type: KeyType, answer: (value: Buffer, args: Data[], read: Reader) => unknown): CheckedRead => ({
  keyAt: 0,
  type,
  parse(args, name, { connection }) {
    const rest = args.slice(1).map(toData);
    const givesPairs = name === 'hrandfield' && rest.length === 2 && connection.showsResp3;
    const convert = ([reply]: readonly Reply[], read: Reader) => {
      const own = Array.isArray(reply) ? reply[0] : answer((reply as Buffer | null) ?? EMPTY, rest, read);
      return givesPairs ? pairsOf(own as Buffer[]) : own;
    };
    return one(convert, running('inspect', 0, name, args).of(type));
  },
});

/** The script gives the whole reply. */
const ownReply: Conversion = ([reply]) => (reply as Reply[])[0];

const ABOUT_KEY: CheckedRead = {
  keyAt: 1,
  parse: (args, name) => one(ownReply, running('inspect', 1, name, args)),
};

const USE_OF_KEY: CheckedRead = {
  keyAt: 1,
  parse: (args, name) => one(ownReply, Object.assign(running('inspect', 1, name, args), { hidesBucket: true })),
};

/** The script says what the compact encoding is. Only the client can decode the value, to see whether it would fit. */
const ENCODING: CheckedRead = {
  keyAt: 1,
  needsLimits: true,
  parse(args, name, { server }) {
    const convert = ([reply, value]: readonly Reply[]) => {
      const [compact, longest] = reply as Reply[];
      if (!Buffer.isBuffer(value)) return compact;
      if (longest !== undefined) {
        return isInteger(value) ? Buffer.from('int') : value.length <= Number(longest) ? compact : Buffer.from('raw');
      }
      const [items, { entries, bytes }] = [decodeHash(value), server.limits ?? ASSUMED];
      const fits = items.length <= 2 * entries && items.every(({ length }) => length <= bytes);
      return fits ? compact : Buffer.from('hashtable');
    };
    const request = new Request(convert, [running('inspect', 1, name, args), running('view', 1, name, args)]);
    return Object.assign(request, { isForTool: true });
  },
};

const READS = new Map<string, CheckedRead>([
  ...Object.entries(STRING_READS).map(([name, answer]) => [name, ofValue('string', answer)] as const),
  ...Object.entries(CHECKED_HASH_READS).map(
    ([name, answer]) => [name, ofValue('hash', (value, args, read) => answer(decodeHash(value), args, read))] as const,
  ),
  ['memory usage', ABOUT_KEY],
  ['object idletime', USE_OF_KEY],
  ['object freq', USE_OF_KEY],
  ['object refcount', ABOUT_KEY],
  ['object encoding', ENCODING],
]);

/** HRANDFIELD with a negative count gives that many fields. A longer reply is left to the server, which is quicker. */
const MOST_REPEATS = 1000;

export function checkedReadOf(name: string, [first = '', second]: readonly Data[]): CheckedRead | undefined {
  if (name === 'hrandfield' && Number(String(second)) < -MOST_REPEATS) return undefined;
  return READS.get(name === 'memory' || name === 'object' ? `${name} ${first.toString().toLowerCase()}` : name);
}
