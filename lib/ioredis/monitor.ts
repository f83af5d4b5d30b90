import { closedError, isRefusal } from '../errors';
import type { Client } from './internals';

/** One command that a server has run. Its `words` are escaped as MONITOR prints them. */
export interface Observed {
  /** By the server's clock, in milliseconds. */
  readonly time: number;
  readonly db: number;
  /** The client's address, or `lua` for a command that a script has called. */
  readonly source: string;
  readonly words: string[];
}

interface Monitoring {
  duplicate(options: object): Monitoring;
  on(event: 'monitor', listener: (time: string, words: string[], source: string, db: string) => void): void;
  on(event: 'error', listener: (error: Error) => void): void;
  on(event: 'monitoring' | 'end', listener: () => void): void;
  disconnect(): void;
}

const START_TIMEOUT = 10_000;

const ESCAPES: Partial<Record<string, string>> = { n: '\n', r: '\r', t: '\t', a: '\x07', b: '\b' };

/** The bytes that an observed word stands for. */
export function bytesOf(word: string): Buffer {
  const unescape = (_: string, hex: string | undefined, letter: string) =>
    hex ? String.fromCharCode(parseInt(hex, 16)) : (ESCAPES[letter] ?? letter);
  return Buffer.from(word.replace(/\\(?:x([\da-f]{2})|(.))/g, unescape), 'latin1');
}

/**
 * Runs MONITOR on a connection of its own for this long. It rejects if the server refuses or hangs up, or if `listener`
 * throws. ioredis's own `monitor()` would reconnect for ever, and gives up if a busy server's first lines come with its OK.
 */
export function monitor(node: Client, milliseconds: number, listener: (observed: Observed) => void): Promise<void> {
  const options = { monitor: true, lazyConnect: false, enableOfflineQueue: true, retryStrategy: null };
  const twin = (node as unknown as Monitoring).duplicate(options);
  let timer: NodeJS.Timeout;
  return new Promise<void>((resolve, reject: (error: Error) => void) => {
    timer = setTimeout(() => reject(new Error('MONITOR got no answer')), START_TIMEOUT);
    twin.on('error', (error) => isRefusal(error) && reject(error));
    twin.on('end', () => reject(closedError()));
    twin.on('monitoring', () => {
      clearTimeout(timer);
      timer = setTimeout(resolve, milliseconds);
    });
    twin.on('monitor', (time, words, source, db) => {
      try {
        listener({ time: Number(time) * 1000, db: Number(db), source, words });
      } catch (error) {
        reject(error as Error);
      }
    });
  }).finally(() => {
    clearTimeout(timer);
    twin.disconnect();
  });
}
