import { decodeLate } from '../../commands/decode';
import { type Entry, entryPages } from '../../commands/scan';
import { describe, hasCode, PackError, someOf } from '../../errors';
import { type Data, toBuffer } from '../../format/data';
import type { Namespace } from '../../namespace/namespace';
import type { Session } from '../../namespace/session';
import { requireModels } from '../lost-models';
import { pagesWithUnpacked } from '../unpacked';
import type { Source } from './transfer';

/** Which entries to take. By default all, with the hashes that are unpacked for the moment. */
interface Selection {
  /** Put before a key in a message. */
  readonly prefix?: string;
  readonly takes?: (key: Buffer) => boolean;
  /** Gives the placeholder of an unpacked hash, in place of the hash. */
  readonly withPlaceholders?: boolean;
}

/**
 * The entries that a move back, an export or a copy takes from a namespace. It passes over those that cannot be
 * decoded, so that one of them does not hold up the rest.
 */
export class PackedSource implements Source<Entry, Entry> {
  /** The first few keys that could not be decoded in the last pass, how many there were, and why. */
  private unreadable: { keys: string[]; count: number; cause: PackError } | undefined;

  constructor(
    private readonly session: Session,
    private readonly namespace: Namespace,
    private readonly selection: Selection = {},
  ) {}

  async *pages(): AsyncGenerator<Entry[]> {
    const { takes, withPlaceholders } = this.selection;
    const pagesOf = withPlaceholders ? entryPages : pagesWithUnpacked;
    this.unreadable = undefined;
    for await (const page of pagesOf(this.session, this.namespace, { decode: this.decode, withPlaceholders })) {
      const taken = takes ? page.filter(({ key }) => takes(key)) : page;
      if (taken.length > 0) yield taken;
    }
  }

  /** A page of entries has its values already. */
  read(page: Entry[], write: (entries: Entry[]) => Promise<void>): Promise<void> {
    return write(page);
  }

  /** Throws if the namespace has lost a model that its entries need. */
  async requireModels(): Promise<void> {
    await requireModels(this.namespace, await this.session.open(this.namespace, false)).catch((error: unknown) => {
      if (hasCode(error, 'UNKNOWN_MODEL')) error.message += '. With force, the others are carried, and those are named';
      throw error;
    });
  }

  /** An error that names the entries that the last pass could not decode, if there were any. */
  get failure(): PackError | undefined {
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

  private readonly decode = async (stored: Buffer, key: Data): Promise<Buffer | null> => {
    const { prefix = '', takes } = this.selection;
    if (takes?.(toBuffer(key)) === false) return null;
    try {
      return await decodeLate(this.namespace, stored);
    } catch (error) {
      if (!(error instanceof PackError)) throw error;
      const unreadable = (this.unreadable ??= { keys: [], count: 0, cause: error });
      if (unreadable.count++ < 5) unreadable.keys.push(JSON.stringify(prefix + key.toString()));
      return null;
    }
  };
}
