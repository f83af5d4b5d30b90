/** Packs keys that are ordinary for the moment. That changes nothing that a client can see, so it skips the gate. */
import { type Data, toBuffer } from '../format/data';
import { Keyspace } from '../server/keyspace';
import { packKeys, inScripts, type KeyToPack } from './pack-keys';
import type { Namespace } from './namespace';
import { list, unlist } from './unpacked-list';

/** Replies of lua/pack_keys.lua. */
const [CHANGED, PACKED] = [0, 1];

const NO_FIELDS = Buffer.alloc(0);

/** Resolves to how many it has packed. A key that is pinned, or changes meanwhile, stays listed for a later try. */
export async function repack(
  namespace: Namespace,
  keys: readonly Data[],
  mode: 'repack' | 'take over' = 'repack',
): Promise<number> {
  const { layout } = namespace;
  if (keys.length === 0 || !layout || layout.manifest.route?.state === 'mixed') return 0;
  const { location } = layout;
  // A key that is gone, or cannot be packed, is sent as a hash with no fields. That ends its placeholder.
  const byName = new Map<Buffer, KeyToPack>();
  for (const key of layout.packs('string') ? keys : []) {
    const name = toBuffer(layout.plainName(key) as Data);
    if (!layout.isExcepted(name)) byName.set(name, { name, key, type: 'hash', value: NO_FIELDS, deadline: 0 });
  }
  await new Keyspace(location.connection, location.db).read(
    [...byName.keys()],
    { types: layout.packedTypes },
    (found) => {
      for (const { name, type, value } of found) {
        if (value) byName.set(name, { ...(byName.get(name) as KeyToPack), type, value });
      }
    },
  );
  const sources = [...byName.values()];
  const replies = await inScripts(location, sources, (group) => packKeys(namespace, mode, group, { teaches: true }));
  const left = new Set(sources.filter((_, i) => Number(replies[i]) === CHANGED).map(({ key }) => key));
  const done = keys.filter((key) => !left.has(key));
  await Promise.all([list(layout, [...left]), unlist(layout, done)]);
  return replies.filter((reply) => Number(reply) === PACKED).length;
}
