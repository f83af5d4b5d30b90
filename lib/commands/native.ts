/** The requests that run a native command of the application's inside the entries script. See lua/includes/native.lua. */
import type { Data } from '../format/data';
import { traitsOf } from '../ioredis/command-table';
import type { Connection, Reply } from '../ioredis/connection';
import type { Command } from '../ioredis/internals';
import { Operation } from '../send/operation';
import type { CommandInfo } from '../server/commands';
import { widened } from './bitfield';

/** Lua's `unpack` fails near 8,000 items, and BITFIELD's arguments can triple. */
export const MOST_ARGUMENTS = 2500;

/** ACL rules cannot depend on a value, so the check of a command is not sent its long ones. */
const LONGEST_CHECKED = 32;

/** Replies have the same shape in RESP2 and RESP3 in these categories, except for these names. Any other may differ. */
const FLAT = ['@string', '@bitmap', '@hyperloglog', '@keyspace', '@list', '@set', '@hash', '@pubsub', '@connection'];
const SHAPED_NAMES = new Set([
  ...['hgetall', 'hrandfield', 'lcs', 'stralgo'],
  ...['smembers', 'sinter', 'sunion', 'sdiff', 'spop'],
]);

const isShaped = (name: string, { flags }: CommandInfo) =>
  SHAPED_NAMES.has(name) || !FLAT.some((flag) => flags.has(flag));

/** The writes whose bytes Lua can change. It turns a null list into a null string, and rounds a coordinate. */
function losesBytes(name: string, { length }: readonly Data[]): boolean {
  return /^(?:[lz]mpop|georadius(?:bymember)?)$/.test(name) || (/^[lr]pop$/.test(name) && length > 1);
}

/** Redis 6.2 has no flag for it. */
const isOfModule = (name: string, { flags }: CommandInfo) => flags.has('module') || name.includes('.');

/** Whether the command gives the same result in a script. */
export function isScriptable(connection: Connection, command: Command, info: CommandInfo): boolean {
  const { name, mayBlock, concernsAll } = traitsOf(command);
  if (info.flags.has('noscript') || info.flags.has('blocking') || mayBlock || concernsAll) return false;
  // Its fieldsets belong to the connection, and a script has none.
  if (name === 'himport') return false;
  // A module may shape its reply by the protocol, and Lua changes RESP3's booleans and lists of 64-bit integers.
  if (isOfModule(name, info) && (connection.speaksResp3 || connection.stringNumbers)) return false;
  // In RESP3, Lua would drop the nulls from the end of a read.
  const isShapedRead = !info.flags.has('write') && isShaped(name, info);
  if (connection.isProxied ? isShapedRead || losesBytes(name, command.args) : isShapedRead && connection.mapsResp3)
    return false;
  return command.args.length <= MOST_ARGUMENTS;
}

/** The operation that runs the command in the script that has `key`, and what makes the command's reply of its own. */
export function running(
  connection: Connection,
  command: Command,
  info: CommandInfo,
  key: Data,
): [Operation, (reply: Reply) => Reply] {
  const { name } = traitsOf(command);
  const toInteger = (digits: string) => (connection.stringNumbers ? digits : Number(digits));
  const isBitfield = name === 'bitfield' || name === 'bitfield_ro';
  const [args, finish] = isBitfield ? widened(command.args, toInteger) : [command.args, (own: Reply) => own];
  // A read-only script refuses a read that may write, as PFCOUNT does. COMMAND INFO does not show which reads may.
  const onlyReads = info.flags.has('readonly') && name !== 'pfcount' && !isOfModule(name, info);
  const kind = onlyReads ? 'read' : info.flags.has('denyoom') ? 'store' : 'write';
  const convert = (reply: Reply) => {
    const [own = null, digits] = reply as [Reply?, Buffer?];
    return digits ? toInteger(digits.toString()) : finish(own);
  };
  const protocol = isShaped(name, info) && connection.showsResp3 ? '3' : '2';
  return [new Operation(kind, key, [protocol, name, ...args]), convert];
}

/** What decides whether the user may run the command: its name, its keys, its channel and its options. */
export function rightsOf(command: Pick<Command, 'name' | 'args'>, keys: readonly Data[]): Data[] {
  const { name } = traitsOf(command);
  const kept = new Set(name.endsWith('publish') ? command.args.slice(0, 1) : keys);
  return [name, ...command.args.map((arg) => (arg.length > LONGEST_CHECKED && !kept.has(arg) ? '' : arg))];
}
