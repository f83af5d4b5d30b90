import { isUtf8 } from 'node:buffer';
import type { Cluster, Redis } from 'ioredis';
import { sessionOf } from '../api/sessions';
import { entryPages } from '../commands/scan';
import { openLayout } from './action';
import { matcherFor } from './keys';
import { print } from './output';
import { printable } from './text';

type Row = { key: Buffer } | { key: Buffer; ttl: number; value: Buffer };

const asData = (bytes: Buffer) => (isUtf8(bytes) ? bytes.toString() : { base64: bytes.toString('base64') });

const asText = (bytes: Buffer) => (isUtf8(bytes) ? printable(bytes.toString()) : JSON.stringify(asData(bytes)));

const asJson = (row: Row) =>
  JSON.stringify('value' in row ? { key: asData(row.key), ttl: row.ttl, value: asData(row.value) } : asData(row.key));

const asLine = (row: Row) => asText(row.key) + ('value' in row ? `\t${row.ttl}\t${asText(row.value)}` : '');

async function* keysOf(redis: Redis | Cluster, namespace: string): AsyncGenerator<Row[]> {
  for await (const keys of redis.packScanBufferStream(namespace, { count: 1000 }) as AsyncIterable<Buffer[]>) {
    yield keys.map((key) => ({ key }));
  }
}

async function* entriesOf(redis: Redis | Cluster, namespace: string): AsyncGenerator<Row[]> {
  const session = sessionOf(redis);
  const { readAt } = await openLayout(redis, namespace);
  for await (const page of entryPages(session, session.namespace(namespace))) {
    // Deadlines go by the server's clock.
    const now = readAt.server + performance.now() - readAt.here;
    yield page.map(({ key, value, deadline }) => ({
      key,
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
