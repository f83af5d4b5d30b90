/** A key that is being written still belongs to its namespace, so a tool that reads all entries must not skip it. */
import { type Entry, entryPages, type Listing } from '../commands/scan';
import { escape, toKey } from '../format/data';
import { isKeyType, isPlaceholder, type KeyType, typed } from '../format/types';
import type { Namespace } from '../namespace/namespace';
import type { Session } from '../namespace/session';
import { Operation } from '../send/operation';
import { Keyspace } from '../server/keyspace';
import { sendOperations } from './access';

/** The keys that these placeholders stand for. One that is gone, or can no longer be packed, is left out. */
async function keysOf(session: Session, namespace: Namespace, placeholders: Entry[]): Promise<Entry[]> {
  const layout = await namespace.whenOpen(false);
  const keyspace = new Keyspace(session.connection, layout.db);
  const found: Entry[] = [];
  const add = ({ key }: Entry, type: KeyType, value: Buffer, deadline: number) =>
    found.push({ key, type, value, stored: typed(type, escape(value)) as Buffer, deadline });
  const left = new Map(placeholders.map((entry) => [layout.plainName(entry.key) as Buffer, entry]));

  /** For a key that was no ordinary key just now. If it is one again, it is left for the next round. */
  async function readPacked([name, entry]: [Buffer, Entry]): Promise<void> {
    const reads = (['type', 'mget', 'pexpiretime'] as const).map((read) => new Operation(read, toKey(entry.key)));
    const [type, value, deadline] = await sendOperations(session, namespace, reads);
    const kind = String(type);
    if (isKeyType(kind) && !value) return;
    if (isKeyType(kind)) add(entry, kind, value as Buffer, Math.max(Number(deadline), 0));
    left.delete(name);
  }

  while (left.size > 0) {
    await keyspace.read([...left.keys()], { types: ['string', 'hash'], withDeadlines: true }, (keys) => {
      for (const { name, type, value, deadline } of keys) {
        if (value) add(left.get(name) as Entry, type, value, deadline);
        left.delete(name);
      }
    });
    await Promise.all([...left].map(readPacked));
  }
  return found;
}

/** Like `entryPages`, with the keys that are unpacked for the moment. */
export async function* pagesWithUnpacked(
  session: Session,
  namespace: Namespace,
  listing?: Listing,
): AsyncGenerator<Entry[]> {
  for await (const page of entryPages(session, namespace, { ...listing, withPlaceholders: true })) {
    const placeholders = page.filter(({ stored }) => isPlaceholder(stored));
    if (placeholders.length === 0) yield page;
    else
      yield [
        ...page.filter(({ stored }) => !isPlaceholder(stored)),
        ...(await keysOf(session, namespace, placeholders)),
      ];
  }
}
