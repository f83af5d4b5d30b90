import { isUtf8 } from 'node:buffer';
import type { Cluster, Redis } from 'ioredis';
import { sessionOf } from '../api/sessions';
import { perform } from '../commands/call';
import { one } from '../commands/request';
import { decodeHash, encodeHash } from '../format/hash';
import type { KeyType } from '../format/types';
import { Operation } from '../send/operation';
import { pagesWithUnpacked } from '../tools/unpacked';
import { openLayout } from './action';
import { matcherFor } from './keys';
import { print } from './output';
import { printable } from './text';

type Row = { key: Buffer } | { key: Buffer; ttl: number; type: KeyType; value: Buffer };

const asData = (bytes: Buffer) => (isUtf8(bytes) ? bytes.toString() : { base64: bytes.toString('base64') });

const asText = (bytes: Buffer) => (isUtf8(bytes) ? printable(bytes.toString()) : JSON.stringify(asData(bytes)));

/** A hash as JSON can hold it. A field's name that is not UTF-8 is given in base64, after `base64:`. */
function fieldsOf(hash: Buffer): Record<string, unknown> {
  const items = decodeHash(hash);
  const nameOf = (field: Buffer) => (isUtf8(field) ? field.toString() : `base64:${field.toString('base64')}`);
  return Object.fromEntries(
    items.flatMap((item, i) => (i % 2 === 1 ? [[nameOf(items[i - 1] as Buffer), asData(item)]] : [])),
  );
}

const asJson = (row: Row) =>
  JSON.stringify(
    'value' in row
      ? {
          key: asData(row.key),
          ttl: row.ttl,
          ...(row.type === 'hash' ? { fields: fieldsOf(row.value) } : { value: asData(row.value) }),
        }
      : asData(row.key),
  );

const asLine = (row: Row) =>
  asText(row.key) +
  ('value' in row
    ? `\t${row.ttl}\t${asText(row.type === 'hash' ? Buffer.from(JSON.stringify(fieldsOf(row.value))) : row.value)}`
    : '');

/** The fields of a routed key, if it is a hash. */
export async function hashAt(redis: Redis | Cluster, namespace: string, key: string) {
  const session = sessionOf(redis);
  const layout = await openLayout(redis, namespace);
  const name = layout.plainName(key);
  if (name === undefined) return undefined;
  const read = new Operation('view', key, ['2', 'hgetall', name]).of('hash');
  const request = one(([reply]) => (Array.isArray(reply) ? encodeHash(reply[0] as Buffer[]) : reply), read);
  const bytes = await perform(session, session.namespace(namespace), request).catch((error: unknown) => {
    if (!(error as Error).message.startsWith('WRONGTYPE')) throw error;
  });
  return bytes ? fieldsOf(bytes as Buffer) : undefined;
}

async function* keysOf(redis: Redis | Cluster, namespace: string): AsyncGenerator<Row[]> {
  for await (const keys of redis.packScanBufferStream(namespace, { count: 1000 }) as AsyncIterable<Buffer[]>) {
    yield keys.map((key) => ({ key }));
  }
}

async function* entriesOf(redis: Redis | Cluster, namespace: string): AsyncGenerator<Row[]> {
  const session = sessionOf(redis);
  const { readAt } = await openLayout(redis, namespace);
  for await (const page of pagesWithUnpacked(session, session.namespace(namespace))) {
    // Deadlines go by the server's clock.
    const now = readAt.server + performance.now() - readAt.here;
    yield page.map(({ key, type, value, deadline }) => ({
      key,
      type,
      ttl: deadline === 0 ? -1 : Math.max(0, Math.round((deadline - now) / 1000)),
      value,
    }));
  }
}

/** Prints a namespace's keys or entries as they arrive, one on each line or as a JSON array. Resolves to their number. */
export async function printScan(
  redis: Redis | Cluster,
  namespace: string,
  { match = '*', values, json }: { match?: string; values?: boolean; json?: boolean },
): Promise<number> {
  const matches = await matcherFor(redis, namespace, match);
  let count = 0;
  for await (const page of (values ? entriesOf : keysOf)(redis, namespace)) {
    const rows = page.filter(({ key }) => matches(key));
    const lines = rows.map((row, i) =>
      json ? `${count + i === 0 ? '[' : ','}\n  ${asJson(row)}` : `${asLine(row)}\n`,
    );
    await print(lines.join(''));
    count += rows.length;
  }
  if (json) await print(count === 0 ? '[]\n' : '\n]\n');
  return count;
}
