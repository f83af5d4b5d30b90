import { setTimeout as sleep } from 'node:timers/promises';
import { fanOut, ranges } from '../fan-out';

/** Called as a long-running tool advances, with the number of keys or entries that it has got through. */
export type Progress = (done: number) => void;

/** Takes a tool through the pages of its scans. It keeps to `rate` items a second, and reports the progress. */
export class Pager {
  private begun = 0;
  private done = 0;
  private startedAt: number | undefined;

  constructor(private readonly options: { rate?: number; onProgress?: Progress }) {}

  /** With two pages under way, the server works on one while this process prepares the other. */
  each<T>(pages: AsyncIterator<T[]>, work: (items: T[]) => Promise<void>, pagesAtOnce = 2): Promise<void> {
    const { rate = Infinity, onProgress } = this.options;
    return fanOut(pages, pagesAtOnce, async (page) => {
      // Under a rate, a page is cut into parts of a tenth of a second.
      for (const [from, to] of ranges(page.length, Math.ceil(rate / 10))) {
        await this.waitForTurn(to - from, rate);
        await work(page.slice(from, to));
        this.done += to - from;
        onProgress?.(this.done);
      }
    });
  }

  private async waitForTurn(items: number, rate: number): Promise<void> {
    this.startedAt ??= performance.now();
    this.begun += items;
    const wait = this.startedAt + (this.begun / rate) * 1000 - performance.now();
    if (wait > 0) await sleep(wait);
  }
}
