/** What the traffic shows of the keys, which their names and contents do not. */
import { traitsOf } from '../../ioredis/command-table';
import type { Connection } from '../../ioredis/connection';
import { bytesOf } from '../../ioredis/monitor';
import { belongsTo } from '../../storage/namespaces';
import { Reservoir } from '../reservoir';
import { watchTraffic } from '../transfer/traffic';
import type { Server } from './server';

const MOST_NAMES = 20_000;

/** One busy script must not crowd out a rare one, so only this many names that differ only in their ids are kept. */
const MOST_ALIKE = 100;

/** The names have the client's `keyPrefix`. */
export interface Usage {
  /** Keys that scripts and WATCH have used, whether they still exist or not. */
  readonly scripted: Buffer[];
  /** A sample of the keys of the other writes, and how many writes in a second each stands for. */
  readonly written: { names: Buffer[]; rate: number };
  /** A sample of the keys of all commands. Undefined with no watch. */
  readonly used?: Buffer[];
  /** Why the watch did not take place, or has gaps. */
  readonly failure?: string | undefined;
}

export const NO_USAGE: Usage = { scripted: [], written: { names: [], rate: 0 } };

export async function watchUsage(connection: Connection, server: Server, milliseconds: number): Promise<Usage> {
  const scripted = new Map<string, Buffer>();
  const alike = new Map<string, number>();
  const [used, written] = [new Reservoir<Buffer>(MOST_NAMES), new Reservoir<Buffer>(MOST_NAMES)];
  const skip = Buffer.byteLength(server.keyPrefix);
  const isOurs = (key: string) => belongsTo(server.namespaces, bytesOf(key).toString('utf8', skip));
  const failure = await watchTraffic(connection, connection.db, milliseconds, ({ name, keys, kind, marks }) => {
    if (marks.some(isOurs)) return;
    for (const key of keys) {
      used.offer(() => key);
      const text = key.toString('latin1');
      if (kind === 'plain' && name !== 'watch') {
        if (!traitsOf({ name }).isReadOnly) written.offer(() => key);
      } else if (!scripted.has(text)) {
        const form = text.replace(/[\w.+=-]*\d[\w.+=-]*/g, '*');
        const count = alike.get(form) ?? 0;
        if (count >= (scripted.size < MOST_NAMES / 2 ? MOST_ALIKE : 1) || scripted.size >= MOST_NAMES) continue;
        alike.set(form, count + 1);
        scripted.set(text, key);
      }
    }
  });
  const rate = written.seen / Math.max(1, written.items.length) / (milliseconds / 1000);
  return { scripted: [...scripted.values()], written: { names: written.items, rate }, used: used.items, failure };
}
