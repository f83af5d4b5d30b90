import type { Entry } from '../../commands/scan';
import { type Data, toKey } from '../../format/data';
import { hashKey } from '../../format/fnv1a';
import { isPlaceholder } from '../../format/types';
import type { Reply } from '../../ioredis/connection';
import { inScripts } from '../../namespace/pack-keys';
import type { Layout } from '../../namespace/layout';
import { packedBytes, plainBytes, type SizedSink } from './room';
import type { Outcome } from './transfer';

/** In the order of the numbers in lua/unpack_keys.lua. The last stands for a conflict. */
const OUTCOMES: Outcome[] = ['changed', 'written', 'different'];

/**
 * Turns a route's entries into ordinary keys. A script checks the entry, writes the key and deletes the entry in one
 * step. `mayGoOn` is called before each page, and throws to stop.
 */
export function unpackSink(layout: Layout, prefix: string, mayGoOn: () => Promise<void>): SizedSink {
  async function unpack(entries: Entry[]): Promise<Reply[]> {
    const keys: Data[] = [];
    const args: Data[] = [layout.settings];
    for (const entry of entries) {
      const [key, name] = [toKey(entry.key), layout.plainName(entry.key) as Data];
      keys.push(layout.bucketOf(hashKey(key), name));
      args.push(layout.codec.encodeKey(key), entry.stored, name, entry.value);
    }
    return (await layout.location.run('unpack_keys', { keys, args })) as Reply[];
  }

  return {
    makesKeys: true,
    cost: (entry) => plainBytes(prefix, entry) - packedBytes(entry, entry.stored.length),
    async write(entries) {
      await mayGoOn();
      const replies = await inScripts(layout.location, entries, unpack);
      return entries.map(({ stored }, i) => {
        const outcome = OUTCOMES[Number(replies[i])] ?? 'changed';
        return outcome === 'written' && isPlaceholder(stored) ? 'own' : outcome;
      });
    },
  };
}
