import type { Entry } from '../../commands/scan';
import { describe, PackError } from '../../errors';
import { type Data, toKey } from '../../format/data';
import { hashKey } from '../../format/fnv1a';
import { escapeGlob } from '../../format/glob';
import { isPlaceholder, type KeyType } from '../../format/types';
import { inScripts } from '../../namespace/carry-in';
import type { Layout } from '../../namespace/layout';
import type { Namespace } from '../../namespace/namespace';
import type { Session } from '../../namespace/session';
import type { Reply } from '../../ioredis/connection';
import { Keyspace } from '../../server/keyspace';
import { learnFromPlain } from '../maintain/compress';
import type { Pager } from '../pager';
import { Inflow, type Transfer } from './inflow';
import { Outflow } from './outflow';
import { packedBytes, plainBytes } from './room';
import { takeOver } from './transfer';

/** A move back goes over the namespace at most this many times. */
const PASSES = 50;

/** The part of a move that carries keys. Each key goes in one script, and only if it is still as it was read. */
export class Carrier {
  readonly keyspace: Keyspace;
  readonly outflow: Outflow;
  private readonly types: KeyType[];
  private readonly inflow: Inflow;
  private readonly prefix: Buffer;
  private readonly pattern: string;
  private carriedOut = 0;

  constructor(
    session: Session,
    private readonly namespace: Namespace,
    private readonly layout: Layout,
    private readonly pager: Pager,
    /** Which packed keys go out, by their ordinary names. */
    goesOut: (name: Buffer) => boolean,
  ) {
    const prefix = layout.manifest.route?.prefix ?? '';
    this.types = ['string', ...(layout.manifest.route?.types ?? [])];
    this.keyspace = new Keyspace(session.connection, layout.db);
    this.inflow = new Inflow(this.keyspace, prefix, { types: this.types });
    this.outflow = new Outflow(session, namespace, {
      prefix,
      makesKeys: true,
      takesPlaceholders: true,
      cost: (entry) => plainBytes(prefix, entry) - packedBytes(entry, entry.stored.length),
      takes: (key) => goesOut(layout.plainName(key) as Buffer),
    });
    this.prefix = Buffer.from(prefix);
    this.pattern = `${escapeGlob(prefix.slice(session.connection.prefix.length))}*`;
  }

  get counts() {
    const { imported, present, different, otherTypes, tooLarge, changed } = this.inflow.counts;
    return { moved: imported + present + different + this.carriedOut, otherTypes, tooLarge, changed };
  }

  learn(): Promise<void> {
    return learnFromPlain(this.namespace, this.keyspace, this.pattern, this.isRouted, this.types);
  }

  countPlain(): Promise<void> {
    return this.takePlain((sources) => Promise.resolve(sources.map(() => 'imported')));
  }

  async hasPlainKeys(): Promise<boolean> {
    for await (const page of this.keyspace.scanFor(this.pattern, this.isRouted)) if (page.length > 0) return true;
    return false;
  }

  carryIn(): Promise<void> {
    return this.takePlain((sources) => takeOver(this.namespace, sources));
  }

  /**
   * Nothing new is packed in the state `mixed`, so a pass that leaves nothing behind is the last.
   * `mayGoOn` is called before each page, and throws to stop.
   */
  async carryOut(mayGoOn: () => Promise<void>): Promise<void> {
    for (let pass = 0; pass < PASSES; pass++) {
      let left = 0;
      await this.outflow.each(this.pager, async (entries) => {
        await mayGoOn();
        const replies = await inScripts(this.layout.location, entries, (group) => this.unpack(group));
        const gone = entries.filter((_, i) => Number(replies[i]) === 1);
        this.carriedOut += gone.filter(({ stored }) => !isPlaceholder(stored)).length;
        left += entries.length - gone.length;
      });
      if (left > 0) continue;
      this.outflow.requireAllRead();
      return;
    }
    throw new PackError(
      'TOO_MANY_CONFLICTS',
      `Some keys of ${describe(this.layout.location.name)} changed each time that they were read, and are still packed. Run the move again`,
    );
  }

  /** Whether a move would pack a key of this name. */
  readonly isRouted = (name: Buffer) =>
    this.prefix.equals(name.subarray(0, this.prefix.length)) &&
    this.inflow.fits(name) &&
    !(this.namespace.layout ?? this.layout).isExcepted(name);

  private takePlain(transfer: Transfer): Promise<void> {
    const pages = this.keyspace.scanFor(this.pattern, this.isRouted);
    return this.pager.each(pages, (names) => this.inflow.take(names, transfer));
  }

  private async unpack(entries: Entry[]): Promise<Reply[]> {
    const { layout } = this;
    const keys: Data[] = [];
    const args: Data[] = [layout.settings];
    for (const entry of entries) {
      const [key, name] = [toKey(entry.key), layout.plainName(entry.key) as Data];
      keys.push(layout.bucketOf(hashKey(key), name));
      args.push(layout.codec.encodeKey(key), entry.stored, name, entry.value);
    }
    return (await layout.location.run('carry_out', { keys, args })) as Reply[];
  }
}
