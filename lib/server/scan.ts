import type { Data } from '../format/data';
import type { Server } from '../ioredis/connection';

/** Replies about this many keys usually fit the buffer that a server has for each client anyway, and so evict nothing. */
export const SMALL_PAGE = 200;

export interface ScanFilter {
  /** A pattern for the whole name, `keyPrefix` included. */
  readonly match: Data;
  readonly type?: string | undefined;
  readonly count?: number | undefined;
  /** The most calls to send to each server. */
  readonly mostCalls?: number;
}

/**
 * Hands the names that match to `use`, one page at a time, and one server after the other. A name may come twice.
 * Resolves to false if a server had pages left, or gave null for a refusal, as those of `askMasters` do.
 */
export async function scan(
  servers: readonly Server[],
  filter: ScanFilter,
  use: (names: Buffer[]) => Promise<void> | void,
): Promise<boolean> {
  const pages = scanPages(servers, filter);
  for (;;) {
    const page = await pages.next();
    if (page.done) return page.value;
    await use(page.value);
  }
}

/** Like `scan`, as a generator. */
export async function* scanPages(
  servers: readonly Server[],
  { match, type, count = 1000, mostCalls = Infinity }: ScanFilter,
): AsyncGenerator<Buffer[], boolean> {
  const args = ['MATCH', match, 'COUNT', String(count), ...(type ? ['TYPE', type] : [])];
  let isComplete = servers.length > 0;
  for (const server of servers) {
    let cursor: string | undefined;
    for (let calls = 0; cursor !== '0' && calls < mostCalls; calls++) {
      const page = (await server('scan', cursor ?? '0', ...args)) as [Buffer, Buffer[]] | null;
      if (!page) break;
      cursor = page[0].toString();
      if (page[1].length > 0) yield page[1];
    }
    isComplete &&= cursor === '0';
  }
  return isComplete;
}
