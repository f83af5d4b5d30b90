import { hasCode } from '../errors';
import { scratchName } from '../format/names';
import { askLimits, type Limits, probeLimits } from '../server/limits';
import type { PackOptions } from './options';
import type { Site } from './site';

/** The listpack limits of the servers that hold one namespace. They belong to a connection, not to the manifest. */
export class ServerLimits {
  known: Limits | undefined;
  /** Whether `known` was found on the present connection. */
  fresh = false;
  /** Whether CONFIG answered, which makes asking again cheap. */
  fromConfig = false;

  constructor(
    private readonly site: Site,
    private readonly onFound: () => void,
  ) {}

  /** Asks CONFIG alone, which writes nothing. */
  async ask(): Promise<Limits | undefined> {
    const limits = await askLimits(this.site.link, this.site.db);
    this.fromConfig = limits !== undefined;
    if (limits) this.found(limits);
    return limits;
  }

  async discover({ maxListpackEntries: entries, maxListpackValue: bytes }: PackOptions): Promise<void> {
    if (await this.ask()) return;
    const { site } = this;
    const scratchNames = site.link.onePerMaster((index) => scratchName(site.names.bucket(index)));
    try {
      this.found(await probeLimits(scratchNames, (payload) => site.run('probe', payload)));
    } catch (error) {
      if (!hasCode(error, 'LIMITS_UNKNOWN') || entries === undefined || bytes === undefined) throw error;
      this.found({ entries, bytes });
    }
  }

  private found(limits: Limits): void {
    this.known = limits;
    this.fresh = true;
    this.onFound();
  }
}
