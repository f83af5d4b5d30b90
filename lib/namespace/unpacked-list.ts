/**
 * The sorted set in which clients find each other's unpacked keys. A member is a field, and its score is the time at
 * which the key was unpacked. It is only a hint: without it a key stays ordinary until its next write or a sweep.
 */
import { type Data, toKey } from '../format/data';
import { decodeField } from '../format/field';
import { ranges } from '../fan-out';
import type { Layout } from './layout';

/** Some services take few arguments in one command. */
const KEYS_PER_COMMAND = 512;

const serverTime = ({ readAt }: Layout) => Math.round(readAt.server + performance.now() - readAt.here);

function ask({ location: { connection, db, names } }: Layout, command: string, ...args: Data[]) {
  return connection.ask(db, names.unpacked, command, names.unpacked, ...args);
}

function change(layout: Layout, command: string, keys: readonly Data[], ...score: Data[]): Promise<unknown> {
  const argsOf = (key: Data) => [...score, layout.codec.encodeKey(key)];
  const groups = [...ranges(keys.length, KEYS_PER_COMMAND)];
  return Promise.all(groups.map(([from, to]) => ask(layout, command, ...keys.slice(from, to).flatMap(argsOf))));
}

export const list = (layout: Layout, keys: readonly Data[]) => change(layout, 'zadd', keys, String(serverTime(layout)));

export const unlist = (layout: Layout, keys: readonly Data[]) => change(layout, 'zrem', keys);

/** At most `most` of the keys that have been listed for `age` milliseconds, or all of them if `most` is negative. */
export async function listed(layout: Layout, age: number, most: number): Promise<Data[]> {
  const latest = age > 0 ? String(serverTime(layout) - age) : '+inf';
  const fields = await ask(layout, 'zrangebyscore', '-inf', latest, 'LIMIT', '0', String(most));
  return ((fields ?? []) as Buffer[]).map((field) => toKey(decodeField(field)));
}
