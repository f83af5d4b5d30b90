/** Ends the conflicts of a route, in the way that the user has chosen. See ../ordinary-keys.ts. */
import { decodeLate } from '../../commands/decode';
import { decodeHash } from '../../format/hash';
import type { KeyToPack } from '../../namespace/pack-keys';
import type { Layout } from '../../namespace/layout';
import type { Namespace } from '../../namespace/namespace';
import { Keyspace } from '../../server/keyspace';
import { type Conflict, placeOf } from '../ordinary-keys';
import { routeSink } from '../transfer/import-sinks';
import { PlainSource } from '../transfer/plain-source';
import { noCounts } from '../transfer/transfer';

export const KEEP_CHOICES = ['packed', 'ordinary', 'both'] as const;

export type Keep = (typeof KEEP_CHOICES)[number];

/** Packs those of these keys that are ordinary hashes. */
async function packAgain(namespace: Namespace, { location, manifest }: Layout, names: Buffer[]): Promise<void> {
  const keyspace = new Keyspace(location.connection, location.db);
  const source = new PlainSource(keyspace, {
    prefix: manifest.route?.prefix ?? '',
    takes: () => true,
    types: ['hash'],
  });
  const sink = routeSink(namespace);
  const write = async (keys: KeyToPack[]) => {
    await sink.write(keys);
  };
  await source.read(names, write, noCounts());
}

/** Gives the conflicts that are left, because only two hashes can be merged. */
export async function resolveConflicts(namespace: Namespace, keep: Keep, conflicts: Conflict[]): Promise<Conflict[]> {
  if (conflicts.length === 0) return [];
  const layout = await namespace.whenOpen(true);
  const resolve = async ({ name, stored }: Conflict) => {
    const { bucket, field } = placeOf(layout, name);
    const merged = keep === 'both' ? [stored, ...decodeHash(await decodeLate(namespace, stored))] : [];
    const args = [layout.settings, keep, field, name, ...merged];
    return Number(await layout.location.run('resolve', { keys: [bucket], args })) === 1;
  };
  const isResolved = await Promise.all(conflicts.map(resolve));
  const names = conflicts.filter((_, i) => isResolved[i]).map(({ name }) => name);
  if (layout.packs('hash')) await packAgain(namespace, layout, names);
  return conflicts.filter((_, i) => !isResolved[i]);
}
