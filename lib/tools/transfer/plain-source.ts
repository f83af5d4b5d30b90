import { MAX_KEY_BYTES, toKey } from '../../format/data';
import { escapeGlob } from '../../format/glob';
import { isBookkeeping, patternOf } from '../../format/manifest';
import type { KeyToPack } from '../../namespace/pack-keys';
import type { Namespace } from '../../namespace/namespace';
import type { Keyspace, Reading } from '../../server/keyspace';
import { SMALL_PAGE } from '../../server/scan';
import { learnFromPlain } from '../maintain/compress';
import type { Counts, Source } from './transfer';

/** Which ordinary keys to take, and what to read of them. Names have the client's `keyPrefix` in front. */
interface Selection extends Reading {
  /** What the names start with. The rest of a name is the key's name in the namespace. */
  readonly prefix: string;
  /** A pattern that starts with the prefix, if the names have to match more than that. */
  readonly match?: string | undefined;
  /** Narrows those names. */
  readonly takes: (name: Buffer) => boolean;
  /** Whether a name is one of the destination's own. */
  readonly isOwn?: (name: Buffer) => boolean;
}

/** The ordinary keys that an import or a move packs. */
export class PlainSource implements Source<Buffer, KeyToPack> {
  private readonly prefixBytes: number;
  private readonly pattern: string;

  constructor(
    private readonly keyspace: Keyspace,
    private readonly selection: Selection,
  ) {
    this.prefixBytes = Buffer.byteLength(selection.prefix);
    this.pattern = patternOf(selection).slice(escapeGlob(keyspace.keyPrefix).length);
  }

  pages(): AsyncGenerator<Buffer[]> {
    const { takes, onlyStart } = this.selection;
    return this.keyspace.scanFor(this.pattern, takes, undefined, onlyStart ? SMALL_PAGE : undefined);
  }

  async read(page: Buffer[], write: (keys: KeyToPack[]) => Promise<void>, counts: Counts): Promise<void> {
    // SCAN may give a name twice, and two writes of one key would race.
    const unique = [...new Map(page.map((name) => [name.toString('latin1'), name])).values()];
    const names = unique.filter((name) => !this.selection.isOwn?.(name));
    counts.own += unique.length - names.length;
    const otherTypes = await this.keyspace.read(names, this.selection, (found) => {
      const keys: KeyToPack[] = [];
      for (const { name, type, value, deadline } of found) {
        const key = name.subarray(this.prefixBytes);
        if (!value || key.length > MAX_KEY_BYTES) counts.tooLarge++;
        else if (isBookkeeping(name, value)) counts.own++;
        else keys.push({ name, key: toKey(key), type, value, deadline });
      }
      return write(keys);
    });
    counts.otherTypes += otherTypes;
  }

  relist({ name }: KeyToPack): Buffer {
    return name;
  }

  async isEmpty(): Promise<boolean> {
    for await (const page of this.pages()) if (page.length > 0) return false;
    return true;
  }

  /** Gives a namespace that compresses a model of these keys' values. */
  teach(namespace: Namespace): Promise<void> {
    return learnFromPlain(namespace, this.keyspace, this.pattern, this.selection.takes, this.selection.types);
  }
}
