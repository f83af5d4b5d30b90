/** Sorts a database's keys into groups by their type and shape, in bounded memory. */
import { compileGlob, escapeGlob, literalStart } from '../../format/glob';
import type { Progress } from '../pager';
import { belongsTo } from '../../storage/namespaces';
import { Reservoir } from '../reservoir';
import { plainBytes, sum } from './estimate';
import { type KeyReader, TYPES } from './inspect';
import type { Server } from './server';
import { ANY, cutShort, Shape, Vocabulary } from './shapes';

/** How many names the vocabulary is learned from. */
const VOCABULARY_KEYS = 20_000;

/** How many of them are asked for their type, to find the types of modules. */
const TYPED_KEYS = 500;

/** Beyond this many groups, a new shape is cut at the first token in which it differs from the known shapes. */
const MOST_GROUPS = 500;

/** A group of fewer keys is small. More than a few small groups that start alike become one. */
export const FEW_KEYS = 30;
const MOST_SMALL_GROUPS = 8;

/** A sample easily misses rare large keys. So many more keys are measured, and the large ones get a sample of their own. */
const MOST_MEASURED = 100_000;
const LARGE_BYTES = 2048;

/** The type of a group of names that scripts or WATCH were seen to use. Its keys need not exist. */
export const SCRIPTED = 'scripted';

/** The small or the large ones among a group's measured keys. */
export interface SizeClass {
  readonly names: Reservoir<Buffer>;
  bytes: number;
  largest: number;
}

export class Group {
  /** With the client's `keyPrefix`. */
  readonly names: Reservoir<Buffer>;
  readonly classes: readonly [small: SizeClass, large: SizeClass];
  /** For a route or an exception. It is set once the group has all its names. */
  pattern = '*';

  constructor(
    readonly type: string,
    readonly shape: Shape,
    /** False for keys that the user's pattern leaves out, and that a route could still cover. */
    readonly asked: boolean,
    samples: number,
  ) {
    this.names = new Reservoir(Math.max(samples, FEW_KEYS));
    const sizeClass = () => ({ names: new Reservoir<Buffer>(Math.max(samples, FEW_KEYS)), bytes: 0, largest: 1 });
    this.classes = [sizeClass(), sizeClass()];
  }

  get measured(): number {
    return sum(this.classes, ({ names }) => names.seen);
  }

  /** How many keys each measured key stands for. */
  get scale(): number {
    return this.names.seen / Math.max(1, this.measured);
  }

  get bytes(): number {
    return this.scale * sum(this.classes, ({ bytes }) => bytes);
  }

  measure(name: Buffer, bytes: number): void {
    const sizeClass = this.classes[bytes > LARGE_BYTES ? 1 : 0];
    sizeClass.names.offer(() => Buffer.from(name));
    sizeClass.bytes += bytes;
    sizeClass.largest = Math.max(sizeClass.largest, bytes);
  }

  /** Adds the keys of a small group, whose samples hold all of its names. */
  absorb({ names, classes }: Group): void {
    for (const name of names.items) this.names.offer(() => name);
    for (const { names, bytes } of classes) for (const name of names.items) this.measure(name, bytes / names.seen);
  }
}

/** The groups of one type. */
class Groups {
  private readonly byShape = new Map<string, Group>();
  /** Every start of a known shape. */
  private readonly starts = new Set<string>();

  constructor(
    private readonly type: string,
    private readonly given: string,
    private readonly samples: number,
  ) {}

  get all(): Group[] {
    return [...this.byShape.values()];
  }

  of(tokens: string[], asked: boolean): Group {
    const group = this.byShape.get(this.idOf(tokens, asked));
    if (group) return group;
    const starts = tokens.map((_, i) => tokens.slice(0, i + 1).join(''));
    if (this.byShape.size >= MOST_GROUPS) {
      const parting = tokens.findIndex((token, i) => token === ANY || !this.starts.has(starts[i] ?? ''));
      const known = parting < 0 ? tokens.length : parting;
      return this.at(cutShort(tokens.slice(0, known), tokens.slice(known)), asked);
    }
    for (const start of starts) this.starts.add(start);
    return this.at(tokens, asked);
  }

  /** Makes one group of many small ones with the same first word, such as the pages of a cache. */
  foldSmall(): void {
    const small = this.all.filter(({ names, shape, asked }) => asked && names.seen < FEW_KEYS && !shape.isLock);
    const startOf = ({ shape }: Group) => shape.tokens.slice(0, this.given === '' ? 2 : 0);
    for (const start of new Set(small.map((group) => startOf(group).join('')))) {
      const alike = small.filter((group) => startOf(group).join('') === start);
      if (alike.length <= MOST_SMALL_GROUPS) continue;
      for (const group of alike) this.byShape.delete(this.idOf(group.shape.tokens, true));
      for (const group of alike) this.at([...startOf(group).filter((token) => token !== ANY), ANY], true).absorb(group);
    }
  }

  private idOf(tokens: readonly string[], asked: boolean): string {
    return (asked ? '+' : '-') + tokens.join('');
  }

  private at(tokens: string[], asked: boolean): Group {
    const id = this.idOf(tokens, asked);
    const group = this.byShape.get(id) ?? new Group(this.type, new Shape(this.given, tokens), asked, this.samples);
    this.byShape.set(id, group);
    return group;
  }
}

interface Grouping {
  readonly groups: Group[];
  /** The memory of the matching keys that belong to namespaces. */
  readonly namespaceBytes: number;
  /** False where MEMORY is denied. */
  readonly isMeasured: boolean;
}

/**
 * Groups and measures the keys that start with the fixed text of `match`.
 * It scans once to learn the words in the names, and then once for each type.
 */
export async function groupKeys(
  reader: KeyReader,
  server: Server,
  scripted: readonly Buffer[],
  { match, samples, onProgress }: { match: string; samples: number; onProgress?: Progress | undefined },
): Promise<Grouping> {
  const skip = Buffer.byteLength(server.keyPrefix);
  const given = literalStart(match).text;
  const matches = compileGlob(escapeGlob(server.keyPrefix) + match);
  const restOf = (name: Buffer) => name.toString('utf8', skip).slice(given.length);
  const isPacked = (name: Buffer) => belongsTo(server.namespaces, name.toString('utf8', skip));

  let done = 0;
  async function* pages(type?: string) {
    for await (const page of reader.scan(given, type)) {
      yield page;
      done += page.length;
      onProgress?.(done);
    }
  }

  const sample = new Reservoir<Buffer>(VOCABULARY_KEYS);
  // Each kept name is a copy, as a name is a slice of a large network buffer.
  for await (const page of pages()) for (const name of page) if (!isPacked(name)) sample.offer(() => Buffer.from(name));
  const used = scripted.filter((name) => name.toString().startsWith(server.keyPrefix + given));
  const vocabulary = new Vocabulary([...sample.items, ...used].map((name) => restOf(name).slice(0, 1024)));
  const typed = await reader.inspect(sample.items.slice(0, TYPED_KEYS), '');

  const seen = new Groups(SCRIPTED, given, samples);
  for (const name of used) seen.of(vocabulary.shapeOf(restOf(name)), false).names.offer(() => name);

  const all = seen.all;
  let namespaceBytes = 0;
  for (const type of new Set([...Object.keys(TYPES), ...typed.map((key) => key.type)])) {
    const groups = new Groups(type, given, samples);
    const packed = new Group(type, new Shape(given, [ANY]), true, 0);
    for await (const page of pages(type)) {
      const toMeasure = new Map<Buffer, Group>();
      for (const name of page) {
        const [rest, asked, isOurs] = [restOf(name), matches(name), isPacked(name)];
        if (isOurs && !asked) continue;
        const group = isOurs ? packed : groups.of(vocabulary.shapeOf(rest), asked);
        group.shape.add(rest);
        group.names.offer(() => Buffer.from(name));
        if (asked && group.measured < MOST_MEASURED) toMeasure.set(name, group);
      }
      for (const key of await reader.inspect([...toMeasure.keys()], type)) {
        toMeasure.get(key.name)?.measure(key.name, plainBytes(key, server));
      }
    }
    groups.foldSmall();
    all.push(...groups.all);
    namespaceBytes += Math.round(packed.bytes);
  }
  for (const group of all) group.pattern = group.shape.patternFor(group.names.items.map(restOf));
  return { groups: all, namespaceBytes, isMeasured: typed.every(({ memory }) => memory > 0) };
}
