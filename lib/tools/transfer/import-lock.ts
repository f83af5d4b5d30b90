import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, ignore, PackError } from '../../errors';
import type { Location } from '../../storage/location';
import { timing } from '../../timing';

const [HELD_BY_ANOTHER, HELD] = [0, 2];

/**
 * Lets only one import at a time fill a namespace on a Cluster. An import there removes a new entry
 * if its source key has gone. If a second import had deleted that source, the value would be lost.
 */
export class ImportLock {
  private readonly token = randomUUID();
  private lapsed = false;

  constructor(private readonly location: Location) {}

  /** Takes the lock, and holds it until `work` has ended. */
  async during<T>(work: () => Promise<T>): Promise<T> {
    const until = performance.now() + timing.importLease * 1.5;
    while ((await this.hold(timing.importLease)) === HELD_BY_ANOTHER) {
      if (performance.now() > until) throw this.busy();
      await sleep(50);
    }
    const timer = setInterval(() => void this.renew().catch(ignore), timing.importLease / 4).unref();
    try {
      return await work();
    } finally {
      clearInterval(timer);
      await this.hold(0);
    }
  }

  /** Throws unless the lock has been held without a gap. */
  async renew(): Promise<void> {
    if ((await this.hold(timing.importLease)) !== HELD) this.lapsed = true;
    if (this.lapsed) throw this.busy();
  }

  private async hold(milliseconds: number): Promise<number> {
    return Number(
      await this.location.run('lock', {
        keys: [this.location.names.importLock],
        args: [this.token, String(milliseconds)],
      }),
    );
  }

  private busy(): PackError {
    return new PackError(
      'IMPORT_RUNNING',
      `Another import into ${describe(this.location.name)} ${this.lapsed ? 'may have started' : 'is running'}. Run this one again afterwards`,
    );
  }
}
