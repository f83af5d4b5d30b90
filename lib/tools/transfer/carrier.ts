import { setTimeout as sleep } from 'node:timers/promises';
import { type Entry, entryPages } from '../../commands/scan';
import { describe, PackError } from '../../errors';
import { type Data, MAX_KEY_BYTES, toKey } from '../../format/data';
import { hashKey } from '../../format/fnv1a';
import { escapeGlob } from '../../format/glob';
import { isBookkeeping } from '../../format/manifest';
import type { Layout } from '../../namespace/layout';
import type { Namespace } from '../../namespace/namespace';
import type { Session } from '../../namespace/session';
import { walk } from '../../namespace/walk';
import type { Reply } from '../../send/connection';
import { fanOut, ranges } from '../../send/fan-out';
import { learnFromPlain } from '../maintain/compress';
import { Keyspace, type PlainKey, type Progress } from '../keyspace';
import { carryIn, KEYS_PER_SCRIPT, outcomeOf, type Source } from './transfer';

/** A key that keeps changing is read ROUNDS times. A move back goes over the namespace at most PASSES times. */
const ROUNDS = 5;
const PASSES = 50;

/** The part of a move that carries keys. Each key goes in one script, and only if it is still as it was read. */
export class Carrier {
  readonly counts = { moved: 0, otherTypes: 0, tooLarge: 0, changed: 0 };
  private readonly keyspace: Keyspace;
  private readonly prefixBytes: number;
  private readonly pattern: string;
  private done = 0;
  private startedAt: number | undefined;

  constructor(
    private readonly session: Session,
    private readonly namespace: Namespace,
    private readonly layout: Layout,
    private readonly options: { rate?: number; onProgress?: Progress },
  ) {
    const prefix = layout.manifest.route?.prefix ?? '';
    this.keyspace = new Keyspace(session.connection, layout.db);
    this.prefixBytes = Buffer.byteLength(prefix);
    this.pattern = `${escapeGlob(prefix.slice(session.connection.prefix.length))}*`;
  }

  memory(): Promise<number | null> {
    return this.keyspace.usedMemory();
  }

  learn(): Promise<void> {
    return learnFromPlain(this.namespace, this.keyspace, this.pattern, this.isRouted);
  }

  async countPlain(): Promise<void> {
    await this.eachPlainPage(async (names) => {
      const otherTypes = await this.keyspace.read(
        names,
        '',
        (keys) => void (this.counts.moved += this.toSources(keys).length),
      );
      this.counts.otherTypes += otherTypes;
    });
  }

  countPacked(): Promise<void> {
    return walk(this.layout, 'count', ([entries]) => (this.counts.moved += Number(entries ?? 0)));
  }

  carryIn(): Promise<void> {
    return this.eachPlainPage(async (page) => {
      let names = page;
      for (let round = 0; round < ROUNDS && names.length > 0; round++) {
        const again: Buffer[] = [];
        const otherTypes = await this.keyspace.read(names, '', (keys) =>
          this.inScripts(this.toSources(keys), async (sources) => {
            const outcomes = (await carryIn(this.namespace, 'take over', sources)).map(outcomeOf);
            for (const [i, { name }] of sources.entries()) {
              if (outcomes[i] === 'changed') again.push(name);
              else this.counts[outcomes[i] === 'tooLarge' ? 'tooLarge' : 'moved']++;
            }
          }),
        );
        this.counts.otherTypes += otherTypes;
        names = again;
      }
      this.counts.changed += names.length;
    });
  }

  /** Nothing new is packed in the state `mixed`, so a pass that leaves nothing behind is the last. */
  async carryOut(): Promise<void> {
    for (let pass = 0; pass < PASSES; pass++) {
      let left = 0;
      await fanOut(entryPages(this.session, this.namespace), 2, (page) =>
        this.paced(page, (entries) =>
          this.inScripts(entries.map(this.withName), async (group) => {
            const gone = (await this.unpack(group)).filter((reply) => Number(reply) === 1).length;
            this.counts.moved += gone;
            left += group.length - gone;
          }),
        ),
      );
      if (left === 0) return;
    }
    throw new PackError(
      'TOO_MANY_CONFLICTS',
      `Some keys of ${describe(this.layout.site.name)} changed each time that they were read, and are still packed. Run the move back again`,
    );
  }

  private readonly isRouted = (name: Buffer) =>
    name.length - this.prefixBytes <= MAX_KEY_BYTES && !(this.namespace.layout ?? this.layout).isExcepted(name);

  private readonly withName = (entry: Entry) => ({
    ...entry,
    key: toKey(entry.key),
    name: this.layout.plainName(entry.key) as Data,
  });

  private async unpack(entries: ReturnType<Carrier['withName']>[]): Promise<Reply[]> {
    const { layout } = this;
    const keys = entries.map(({ key, name }) => layout.bucketOf(hashKey(key), name));
    const args = [
      ...layout.settings,
      ...entries.flatMap(({ key, stored, name, value }) => [layout.codec.encodeKey(key), stored, name, value]),
    ];
    return (await layout.site.run('carry_out', { keys, args })) as Reply[];
  }

  private toSources(keys: PlainKey[]): Source[] {
    this.counts.tooLarge += keys.filter(({ value }) => !value).length;
    return keys.flatMap(({ name, value, deadline }) =>
      value && !isBookkeeping(name, value)
        ? { name, key: toKey(name.subarray(this.prefixBytes)), value, deadline }
        : [],
    );
  }

  private eachPlainPage(work: (names: Buffer[]) => Promise<void>): Promise<void> {
    // With two pages under way, the server works on one while this process prepares the other.
    return fanOut(this.keyspace.scan(this.pattern), 2, (page) => this.paced(page.filter(this.isRouted), work));
  }

  /** Works through a page no faster than the `rate` allows, in parts of a tenth of a second. */
  private async paced<T>(page: T[], work: (part: T[]) => Promise<void>): Promise<void> {
    const { rate = Infinity, onProgress } = this.options;
    for (const [from, to] of ranges(page.length, Math.ceil(rate / 10))) {
      this.startedAt ??= performance.now();
      const wait = this.startedAt + ((this.done += to - from) / rate) * 1000 - performance.now();
      if (wait > 0) await sleep(wait);
      await work(page.slice(from, to));
      onProgress?.(this.done);
    }
  }

  /** Works through keys in groups that one script can take. */
  private inScripts<T>(items: T[], work: (group: T[]) => Promise<void>): Promise<void> {
    const { site } = this.layout;
    const groups = [...ranges(items.length, site.isSpread ? 1 : KEYS_PER_SCRIPT)];
    return fanOut(groups.values(), Math.min(groups.length, Math.max(site.concurrency, 4)), ([from, to]) =>
      work(items.slice(from, to)),
    );
  }
}
