/** Runs lua/pack_keys.lua, which packs ordinary keys that are still as they were read. */
import { describe, hasCode, PackError } from '../errors';
import { type Data, sha1 } from '../format/data';
import { hashKey } from '../format/fnv1a';
import { type KeyType, typed } from '../format/types';
import type { Reply } from '../ioredis/connection';
import { fanOut, ranges } from '../fan-out';
import type { Namespace } from './namespace';
import type { Location } from '../storage/location';

/** An ordinary key on its way into a namespace. `key` is its `name` without the prefix. */
export interface KeyToPack {
  readonly name: Buffer;
  readonly key: Data;
  readonly type: KeyType;
  readonly value: Buffer;
  readonly deadline: number;
}

/** Each key may grow a bucket, so one script takes few. */
export const KEYS_PER_SCRIPT = 64;

/** On a Cluster, a script refuses a route's state that was read too long ago, so any stall costs a try. */
const MOST_TRIES = 5;

/** Runs a script on each group of keys that one script can take, and gives all the replies in order. */
export async function inScripts<T>(
  location: Location,
  keys: readonly T[],
  run: (group: T[]) => Promise<Reply[]>,
): Promise<Reply[]> {
  const groups = [...ranges(keys.length, location.isSpread ? 1 : KEYS_PER_SCRIPT)];
  const replies: Reply[][] = [];
  await fanOut(
    groups.entries(),
    Math.min(groups.length, Math.max(location.concurrency, 4)),
    async ([i, [from, to]]) => {
      replies[i] = await run(keys.slice(from, to));
    },
  );
  return replies.flat();
}

export const anotherMoveError = ({ location }: Namespace) =>
  new PackError(
    'IMPORT_RUNNING',
    `Another move of ${describe(location.name)} has started. Run this one again afterwards`,
  );

interface Extras {
  /** The bytes to store, in place of a new coding. */
  readonly stored?: Buffer;
  /** Whether the values are the application's own writes, from which the namespace learns. */
  readonly teaches?: boolean;
}

/** One script must be able to reach all the keys. The script lists the modes and the replies. */
export async function packKeys(
  namespace: Namespace,
  mode: 'copy' | 'move' | 'take over' | 'repack',
  sources: readonly KeyToPack[],
  { stored, teaches }: Extras = {},
): Promise<Reply[]> {
  for (let tries = 1; ; tries++) {
    // A `packClear` may be waiting for a write that in turn waits for this packing.
    const layout = teaches ? (namespace.ready(true) ?? (await namespace.open(true))) : await namespace.whenOpen(true);
    // One stall must not leave the values uncompressed. After more failures, the server may lack the model.
    const model = tries > 2 ? undefined : layout.modelToWrite();
    // A packed key that matches an exception would be out of every client's sight.
    if (sources.some(({ name }) => layout.isExcepted(name))) throw anotherMoveError(namespace);
    const keys: Data[] = sources.map(({ key, name }) => layout.bucketOf(hashKey(key), name));
    const args: Data[] = [mode];
    layout.introduce(args, keys, model && keys[0]);
    for (const { name, key, type, value } of sources) {
      const bytes = stored ?? typed(type, layout.codec.encodeValue(value, model));
      args.push(layout.codec.encodeKey(key), bytes, name, bytes === value ? '' : sha1(value));
      if (!layout.manifest.grow) keys.push(name);
      if (teaches && layout.manifest.compress && value.length > 0) namespace.learner.saw(layout, value, bytes);
    }
    try {
      return (await layout.location.run('pack_keys', { keys, args })) as Reply[];
    } catch (error) {
      if (tries === MOST_TRIES || !hasCode(error, 'LAYOUT_CONFLICT')) throw error;
      await namespace.open(true);
    }
  }
}
