/** The loop that a move, a move back, an import, an export and a copy all run. They differ in their source and sink. */
import { Pager } from '../pager';

/** How many keys came to each end. */
export interface Counts {
  /** The sink has stored the key. */
  written: number;
  /** The sink had the key already, with the same value. */
  present: number;
  /** The sink had the key already, with another value, and has kept that. */
  different: number;
  /** The key changed between the read and the write, and stays in the source. */
  changed: number;
  /** The source passes over the key's type. */
  otherTypes: number;
  /** The key is a part of a namespace, and not the application's data. */
  own: number;
  /** The key, its value or its deadline is past the limits of a packed entry. */
  tooLarge: number;
}

export type Outcome = keyof Counts;

/** Where the keys come from. `Listed` is a key as a scan gives it, and `Key` has its value too. */
export interface Source<Listed, Key> {
  pages(): AsyncIterator<Listed[]>;
  /** Hands the keys of a page to `write`, in one or more parts. It counts those that it leaves out. */
  read(page: Listed[], write: (keys: Key[]) => Promise<void>, counts: Counts): Promise<void>;
  /** What to give to `read` for a key that has changed. Without this, a key gets one try. */
  relist?(key: Key): Listed;
}

/** Where the keys go. A sink that takes a key out of its source does so only if the key is still as it was read. */
export interface Sink<Key> {
  /** Gives an outcome for each key, in order. */
  write(keys: Key[]): Promise<Outcome[]> | Outcome[];
  /** Set if a page has to be written before the next one is begun. */
  readonly isSerial?: boolean;
  /** Runs after the last page, and may throw. */
  end?(): Promise<void>;
}

/** A key that keeps changing is read this many times. */
const MOST_TRIES = 5;

/** The sink of a dry run: it writes nothing, and counts each key as written. */
export const COUNT_ONLY: Sink<unknown> = { isSerial: true, write: (keys) => keys.map(() => 'written') };

export const noCounts = (): Counts => ({
  written: 0,
  present: 0,
  different: 0,
  changed: 0,
  otherTypes: 0,
  own: 0,
  tooLarge: 0,
});

/** Passes every key of the source to the sink, a page at a time, so that its memory is bounded. */
export async function transfer<Listed, Key>(
  source: Source<Listed, Key>,
  sink: Sink<Key>,
  pager = new Pager({}),
): Promise<Counts> {
  const counts = noCounts();

  async function transferPage(page: Listed[], tries = 1): Promise<void> {
    const again: Listed[] = [];
    const write = async (keys: Key[]) => {
      const outcomes = await sink.write(keys);
      for (const [i, key] of keys.entries()) {
        const outcome = outcomes[i] ?? 'changed';
        if (outcome === 'changed' && source.relist && tries < MOST_TRIES) again.push(source.relist(key));
        else counts[outcome]++;
      }
    };
    await source.read(page, write, counts);
    if (again.length > 0) await transferPage(again, tries + 1);
  }

  await pager.each(source.pages(), transferPage, sink.isSerial ? 1 : 2);
  await sink.end?.();
  return counts;
}
