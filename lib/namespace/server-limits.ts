import { hasCode } from '../errors';
import { scratchName } from '../format/names';
import { askLimits, type Limits, probeLimits } from '../server/limits';
import type { PackOptions } from './options';
import type { Site } from './site';

/** The listpack limits of the servers that hold one namespace. They belong to a connection, not to the manifest. */
export class ServerLimits {
  known: Limits | undefined;
  /** Whether CONFIG answered, which makes asking again cheap. */
  fromConfig = false;

  constructor(private readonly site: Site) {}

  /** Asks CONFIG alone, which writes nothing. */
  async ask(): Promise<Limits | undefined> {
    const limits = await askLimits(this.site.link, this.site.db);
    this.fromConfig = limits !== undefined;
    if (limits) this.known = limits;
    return limits;
  }

  async discover({ maxListpackEntries: entries, maxListpackValue: bytes }: PackOptions): Promise<void> {
    if (await this.ask()) return;
    const { site } = this;
    const scratchNames = site.link.onePerMaster((index) => scratchName(site.names.bucket(index)));
    try {
      this.known = await probeLimits(scratchNames, (payload) => site.run('probe', payload));
    } catch (error) {
      if (!hasCode(error, 'LIMITS_UNKNOWN') || entries === undefined || bytes === undefined) throw error;
      this.known = { entries, bytes };
    }
  }
}
