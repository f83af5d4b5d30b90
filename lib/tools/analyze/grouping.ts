/** Sorts a database's string keys into groups by their shape, in bounded memory. */
import { MAX_VALUE_BYTES } from '../../format/data';
import { compileGlob, escapeGlob, literalStart } from '../../format/glob';
import { sds } from './costs';
import type { Keyspace } from '../keyspace';
import type { Progress } from '../pager';
import { belongsTo, findNamespaces, type Namespaces } from '../namespaces';
import { Reservoir } from '../reservoir';
import { ANY, cutShort, Shape, Vocabulary } from './shapes';

/** How many names the vocabulary is learned from. */
const VOCABULARY_KEYS = 20_000;

/** Beyond this many groups, a new shape is cut at the first token in which it differs from the known shapes. */
const MOST_GROUPS = 500;

/** A group of fewer keys is small. More than a few small groups that start alike become one. */
export const FEW_KEYS = 30;
const MOST_SMALL_GROUPS = 8;

/** A sample easily misses rare long values, and lengths are cheap, so many more keys are measured. */
const MOST_MEASURED = 100_000;
export const LONG_VALUE_BYTES = 1024;

const OTHER_TYPES = ['hash', 'set', 'zset', 'list', 'stream'] as const;

/** How many keys there are of each type that cannot be packed. */
export type OtherTypes = Partial<Record<(typeof OTHER_TYPES)[number], number>>;

export class Group {
  /** With the client's `keyPrefix`. */
  readonly names: Reservoir<Buffer>;
  measured = 0;
  /** The memory of the long values among those measured. */
  longBytes = 0;

  constructor(
    readonly shape: Shape,
    /** False for keys that the user's pattern leaves out, and that a route on its prefix would still cover. */
    readonly asked: boolean,
    samples: number,
  ) {
    this.names = new Reservoir(Math.max(samples, FEW_KEYS));
  }

  /** Adds the keys of a small group, whose sample holds all of its names. */
  absorb({ names, measured, longBytes }: Group): void {
    for (const name of names.items) this.names.offer(() => name);
    this.measured += measured;
    this.longBytes += longBytes;
  }
}

class Groups {
  private readonly byShape = new Map<string, Group>();
  /** Every start of a known shape. */
  private readonly starts = new Set<string>();

  constructor(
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
    const group = this.byShape.get(id) ?? new Group(new Shape(this.given, tokens), asked, this.samples);
    this.byShape.set(id, group);
    return group;
  }
}

async function measure(keyspace: Keyspace, keys: { name: Buffer; group: Group }[]): Promise<void> {
  await keyspace.inGroups(keys, async (some) => {
    const lengths = (await keyspace.run('plain_length', { keys: some.map(({ name }) => name), args: [] })) as number[];
    some.forEach(({ group }, i) => {
      const length = Number(lengths[i]);
      if (length < 0 || length > MAX_VALUE_BYTES) return;
      group.measured++;
      if (length > LONG_VALUE_BYTES) group.longBytes += sds(length);
    });
  });
}

/**
 * Groups the string keys that start with the fixed text of `match`, and counts the matching keys of other types.
 * It scans once to learn the words in the names, once to group them, and once for each other type.
 */
export async function groupKeys(
  keyspace: Keyspace,
  keyPrefix: string,
  match: string,
  samples: number,
  onProgress?: Progress,
): Promise<{ groups: Group[]; otherTypes: OtherTypes; namespaces: Namespaces }> {
  const skip = Buffer.byteLength(keyPrefix);
  const given = literalStart(match).text;
  const matches = compileGlob(Buffer.from(escapeGlob(keyPrefix) + match));
  const namespaces = await findNamespaces(keyspace, skip);

  let done = 0;
  async function* pages(type?: string) {
    for await (const page of keyspace.scan(`${escapeGlob(given)}*`, type)) {
      yield page
        .map((name) => ({ name, key: name.toString('utf8', skip), asked: matches(name) }))
        .filter(({ key }) => !belongsTo(namespaces, key))
        .map(({ name, key, asked }) => ({ name, rest: key.slice(given.length), asked }));
      onProgress?.((done += page.length));
    }
  }

  const sample = new Reservoir<string>(VOCABULARY_KEYS);
  let uncounted = 0;
  for await (const page of pages()) {
    for (const { rest, asked } of page) {
      sample.offer(() => rest.slice(0, 1024));
      if (asked) uncounted++;
    }
  }

  const vocabulary = new Vocabulary(sample.items);
  const groups = new Groups(given, samples);
  for await (const page of pages('string')) {
    const toMeasure: { name: Buffer; group: Group }[] = [];
    for (const { name, rest, asked } of page) {
      const group = groups.of(vocabulary.shapeOf(rest), asked);
      group.shape.add(rest);
      // A copy, as the name is a slice of a large network buffer.
      group.names.offer(() => Buffer.from(name));
      if (asked) uncounted--;
      if (asked && group.measured < MOST_MEASURED) toMeasure.push({ name, group });
    }
    await measure(keyspace, toMeasure);
  }
  groups.foldSmall();

  const otherTypes: OtherTypes = {};
  for (const type of OTHER_TYPES) {
    if (uncounted <= 0) break;
    let count = 0;
    for await (const page of pages(type)) count += page.filter(({ asked }) => asked).length;
    if (count > 0) otherTypes[type] = count;
    uncounted -= count;
  }
  return { groups: groups.all, otherTypes, namespaces };
}
