import { decodeLate } from '../../commands/decode';
import { type Entry, entryPages } from '../../commands/scan';
import { describe, hasCode, PackError, someOf } from '../../errors';
import { type Data, toBuffer } from '../../format/data';
import type { Namespace } from '../../namespace/namespace';
import type { Session } from '../../namespace/session';
import { requireModels } from '../lost-models';
import type { Pager } from '../pager';
import { pagesWithUnpacked } from '../unpacked';
import type { Finding } from './checks';
import { Memory, type Room } from './room';

/** Where the entries go. */
interface Way {
  /** Put before a key in a message. */
  readonly prefix: string;
  readonly makesKeys: boolean;
  /** Whether to hand on the placeholder of an unpacked hash, in place of the hash. */
  readonly takesPlaceholders?: boolean;
  /** The bytes by which carrying an entry makes the server's memory grow. */
  cost(entry: Entry): number;
  /** Which keys to carry. By default all. */
  takes?(key: Buffer): boolean;
}

/** What carrying the entries would come to. */
export interface Forecast {
  readonly entries: number;
  readonly room: Room;
  readonly findings: Finding[];
}

const MORE_ROOM = 'Raise maxmemory or free some memory, and run it again';

const megabytes = (bytes: number) => `${(bytes / 1e6).toFixed(1)} MB`;

export const obstaclesIn = (findings: Finding[]) => findings.filter((finding) => typeof finding !== 'string');

export const warningsIn = (findings: Finding[]) => findings.filter((finding) => typeof finding === 'string');

/** Throws if there is an obstacle. */
export function refuse(findings: Finding[]): void {
  const obstacles = obstaclesIn(findings);
  if (obstacles.length === 0) return;
  const code = obstacles.some((obstacle) => obstacle.code === 'NO_ROOM') ? 'NO_ROOM' : 'ROUTED_KEY';
  const shown = obstacles.slice(0, 5).map(({ message, remedy }) => `${message}. ${remedy}`);
  throw new PackError(code, shown.join('.\n'));
}

/**
 * Reads a namespace's entries for a move back, an export or a copy. It stops before the server has to evict, and passes
 * over entries that cannot be read, so that one of those does not hold up the rest.
 */
export class Outflow {
  /** The first few keys that could not be read in the last pass, how many there were, and why. */
  private unreadable: { keys: string[]; count: number; cause: PackError } | undefined;

  constructor(
    private readonly session: Session,
    private readonly namespace: Namespace,
    private readonly way: Way,
  ) {}

  /** Reads every entry, unless the server has no limit and `always` is false. It throws if a model is lost. */
  async forecast(always: boolean): Promise<Forecast> {
    await requireModels(this.namespace, await this.session.open(this.namespace, false)).catch((error: unknown) => {
      if (hasCode(error, 'UNKNOWN_MODEL')) error.message += '. With force, the others are carried, and those are named';
      throw error;
    });
    const memory = await this.memory();
    const { free } = memory;
    let [entries, timed, bytes] = [0, 0, 0];
    for await (const page of always || free !== null ? this.pages() : []) {
      entries += page.length;
      for (const entry of page) [timed, bytes] = [timed + Number(entry.deadline > 0), bytes + this.way.cost(entry)];
    }
    const needed = Math.max(0, bytes) + (this.way.makesKeys ? memory.growthFor(entries, timed) : 0);
    const findings: Finding[] = memory.isKnown ? [] : ['Could not check that the server has room: INFO is denied'];
    if (free !== null && needed > free) {
      const message = `The keys need about ${megabytes(needed)} more memory, and ${megabytes(free)} can be used below maxmemory`;
      findings.push({ code: 'NO_ROOM', message, remedy: MORE_ROOM });
    }
    const error = always && this.unreadableError();
    if (error) findings.push(error.message);
    return { entries, room: { needed, free }, findings };
  }

  /** Hands on each page once there is room for it. */
  async each(pager: Pager, carry: (entries: Entry[]) => Promise<void>): Promise<void> {
    const start = await this.memory();
    const work = async (entries: Entry[]) => {
      await this.requireRoom(start, entries);
      await carry(entries);
    };
    await pager.each(this.pages(this.way.takesPlaceholders), work, start.free === null ? 2 : 1);
    await this.requireRoom(start, []);
  }

  /** Throws an error that names the entries that the last pass could not read, if there were any. */
  requireAllRead(): void {
    const error = this.unreadableError();
    if (error) throw error;
  }

  private unreadableError(): PackError | undefined {
    if (!this.unreadable) return undefined;
    const { keys, count, cause } = this.unreadable;
    const names = someOf(keys) + (count > keys.length ? ` and ${count - keys.length} more` : '');
    return new PackError(
      cause.code,
      `Cannot read ${names} in ${describe(this.namespace.location.name)}. The other entries are not held up. ` +
        `${cause.message}. Repair or delete ${count === 1 ? 'that key' : 'those keys'}, and run it again`,
      { cause },
    );
  }

  private memory(): Promise<Memory> {
    return Memory.read(this.session.connection, this.namespace.location.db);
  }

  private async requireRoom(start: Memory, entries: Entry[]): Promise<void> {
    const memory = await this.memory();
    const evicted = memory.evicted - start.evicted;
    if (evicted > 0) {
      throw new PackError('NO_ROOM', `Stopped, because the server has evicted ${evicted} keys meanwhile. ${MORE_ROOM}`);
    }
    // For a moment a value is in the query buffer, in the script's arguments and in its new place.
    const bytes = entries.reduce(
      (sum, { key, value, stored }) => sum + 3 * (key.length + value.length + 64) + stored.length,
      0,
    );
    const timed = entries.filter(({ deadline }) => deadline > 0).length;
    if (bytes + (this.way.makesKeys ? memory.growthFor(entries.length, timed) : 0) > (memory.free ?? Infinity)) {
      throw new PackError('NO_ROOM', `Stopped before the server reaches maxmemory. No key is lost. ${MORE_ROOM}`);
    }
  }

  private async *pages(withPlaceholders = false): AsyncGenerator<Entry[]> {
    this.unreadable = undefined;
    const pagesOf = this.way.takesPlaceholders ? entryPages : pagesWithUnpacked;
    for await (const page of pagesOf(this.session, this.namespace, { decode: this.decode, withPlaceholders })) {
      const taken = page.filter(({ key }) => this.way.takes?.(key) ?? true);
      if (taken.length > 0) yield taken;
    }
  }

  private readonly decode = async (stored: Buffer, key: Data): Promise<Buffer | null> => {
    if (this.way.takes?.(toBuffer(key)) === false) return null;
    try {
      return await decodeLate(this.namespace, stored);
    } catch (error) {
      if (!(error instanceof PackError)) throw error;
      const unreadable = (this.unreadable ??= { keys: [], count: 0, cause: error });
      if (unreadable.count++ < 5) unreadable.keys.push(JSON.stringify(this.way.prefix + key.toString()));
      return null;
    }
  };
}
