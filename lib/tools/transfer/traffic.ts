/** Follows the commands that the servers run on one database, for `move` and `analyze`. It keeps no value. */
import { keysOf, traitsOf } from '../../ioredis/command-table';
import type { Connection } from '../../ioredis/connection';
import type { Client, Command } from '../../ioredis/internals';
import { bytesOf, monitor, type Observed } from '../../ioredis/monitor';

const RUNS_SCRIPT = /^(?:eval|evalsha|fcall)(?:_ro)?$/;

/**
 * What the watch has not read yet fills the sockets' buffers, and then takes the server's memory. So a watch that is
 * this many bytes behind hangs up, and goes on with the commands of the present.
 */
const MOST_BYTES_BEHIND = 1024 * 1024;

/** About what a line of MONITOR has before the command. */
const LINE_BYTES = 32;

const BEHIND = new Error('the server ran commands faster than they could be read, so some were passed over');

/** One command that a server has run. */
export interface Call {
  /** Of the client that sent it, or that sent the script which called it. */
  readonly address: string;
  /** In lower case. */
  readonly name: string;
  /** Escaped as MONITOR prints them. */
  readonly args: string[];
  /** If a script called it, only those that are not among the script's KEYS. */
  readonly keys: Buffer[];
  /** `script` is EVAL or the like, and `nested` a command that a script has called. */
  readonly kind: 'plain' | 'script' | 'nested';
  /**
   * The keys that show whether it is a routed client's own work. Each of our scripts declares a bucket or the manifest,
   * and a native read (send/native-read.ts) is a transaction that starts with an MGET of a bucket.
   */
  readonly marks: readonly string[];
}

/** Makes calls of one server's lines. A script's commands follow it, and a transaction's have no others between them. */
function callsOf(db: number, listener: (call: Call) => void): (observed: Observed) => void {
  let script: { address: string; keys: string[] } | undefined;
  let read: { address: string; keys: string[] } | undefined;
  return ({ db: usedDb, source, words: [first = '', ...args] }) => {
    const { name, isKnown } = traitsOf({ name: first });
    const kind = source === 'lua' ? 'nested' : RUNS_SCRIPT.test(name) ? 'script' : 'plain';
    if (kind === 'script') script = { address: source, keys: args.slice(2, 2 + Number(args[1])) };
    if (name === 'mget' && kind === 'plain') read = { address: source, keys: args.slice(0, 1) };
    else if (name === 'exec' || source !== read?.address) read = undefined;
    const { address = source, keys: marks = [] } = (kind === 'plain' ? read : script) ?? {};
    if (usedDb !== db || address === 'lua') return;
    // Any later argument of an unknown command may be a value.
    const named = (isKnown ? keysOf({ name, args } as Command) : args.slice(0, 1)) as string[];
    const keys = named.filter((key) => kind !== 'nested' || !marks.includes(key)).map(bytesOf);
    listener({ address, name, args, keys, kind, marks });
  };
}

function follow(node: Client, milliseconds: number, listener: (observed: Observed) => void): Promise<void> {
  let leastDelay = Infinity;
  // A moment by the server's clock, and the bytes of the commands that had run by then and were still to be read.
  let [moment, behind] = [-Infinity, 0];
  return monitor(node, milliseconds, (observed) => {
    const { time, words } = observed;
    leastDelay = Math.min(leastDelay, performance.now() - time);
    if (time > moment) [moment, behind] = [performance.now() - leastDelay, 0];
    else behind += words.reduce((sum, { length }) => sum + length + 3, LINE_BYTES);
    if (behind > MOST_BYTES_BEHIND) throw BEHIND;
    listener(observed);
  });
}

/** Watches every node for this long. If the watch did not take place or has gaps, it resolves to the reason. */
export async function watchTraffic(
  connection: Connection,
  db: number,
  milliseconds: number,
  listener: (call: Call) => void,
): Promise<string | undefined> {
  const end = performance.now() + milliseconds;
  let failure: string | undefined;
  const followUntilEnd = (node: Client): Promise<void> =>
    follow(node, end - performance.now(), callsOf(db, listener)).catch((error: unknown) => {
      failure ??= (error as Error).message;
      return error === BEHIND && performance.now() < end ? followUntilEnd(node) : undefined;
    });
  await Promise.all(connection.nodes().map(followUntilEnd));
  return failure;
}
