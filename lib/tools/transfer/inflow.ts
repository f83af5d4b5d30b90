import { MAX_KEY_BYTES, toKey } from '../../format/data';
import { isBookkeeping } from '../../format/manifest';
import type { Source } from '../../namespace/carry-in';
import type { Keyspace, PlainKey, Reading } from '../../server/keyspace';

export type Outcome = 'imported' | 'present' | 'different' | 'tooLarge' | 'changed';

/** Packs each source that is still as it was read, and gives an outcome for each. */
export type Transfer = (sources: readonly Source[]) => Promise<Outcome[]>;

/** A key that keeps changing is read this many times. */
const ROUNDS = 5;

/** Reads ordinary keys for an import or a move, hands them to a transfer, and counts what became of them. */
export class Inflow {
  readonly counts = { imported: 0, present: 0, different: 0, changed: 0, otherTypes: 0, own: 0, tooLarge: 0 };
  private readonly prefixBytes: number;

  constructor(
    private readonly keyspace: Keyspace,
    prefix: string,
    private readonly reading: Reading,
  ) {
    this.prefixBytes = Buffer.byteLength(prefix);
  }

  /** Whether a name, without the prefix, is short enough for a packed key. */
  fits(name: Buffer): boolean {
    return name.length - this.prefixBytes <= MAX_KEY_BYTES;
  }

  async take(names: Buffer[], transfer: Transfer): Promise<void> {
    let left = names;
    for (let round = 0; round < ROUNDS && left.length > 0; round++) left = await this.tryOnce(left, transfer);
    this.counts.changed += left.length;
  }

  /** Gives the names of the keys that changed between the read and the transfer. */
  private async tryOnce(names: Buffer[], transfer: Transfer): Promise<Buffer[]> {
    const changed: Buffer[] = [];
    const otherTypes = await this.keyspace.read(names, this.reading, async (keys) => {
      const sources = keys.flatMap((key) => this.toSource(key) ?? []);
      const outcomes = await transfer(sources);
      for (const [i, { name }] of sources.entries()) {
        const outcome = outcomes[i] ?? 'changed';
        if (outcome === 'changed') changed.push(name);
        else this.counts[outcome]++;
      }
    });
    this.counts.otherTypes += otherTypes;
    return changed;
  }

  private toSource({ name, type, value, deadline }: PlainKey): Source | undefined {
    if (!value || !this.fits(name)) this.counts.tooLarge++;
    else if (isBookkeeping(name, value)) this.counts.own++;
    else return { name, key: toKey(name.subarray(this.prefixBytes)), type, value, deadline };
    return undefined;
  }
}
