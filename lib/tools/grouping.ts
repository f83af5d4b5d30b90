/** Sorts a database's string keys into groups by prefix, in bounded memory. */
import { MAX_VALUE_BYTES } from '../format/data';
import type { Keyspace, Progress } from './keyspace';
import { Reservoir } from './reservoir';

/** Beyond the first number of groups, new prefixes are cut to their first part; beyond the second, to nothing. */
const MOST_GROUPS = [250, 500] as const;

/** A group this small joins a shorter prefix: at once if it has one, and else if there are many of its kind. */
const FEW_KEYS = 30;
const MOST_SMALL_GROUPS = 20;

/** A sample easily misses rare large values, and lengths are cheap, so many more keys are measured. */
const MOST_MEASURED = 100_000;

export class Group {
  readonly names: Reservoir<Buffer>;
  measured = 0;
  measuredBytes = 0;

  constructor(samples: number) {
    this.names = new Reservoir(samples);
  }

  /** Takes in a group that is small enough to have all of its names. */
  absorb({ names, measured, measuredBytes }: Group): void {
    for (const name of names.items) this.names.offer(() => name);
    this.measured += measured;
    this.measuredBytes += measuredBytes;
  }
}

/** A number, a mail address, or a long part with more digits than a name such as oauth2_token has. */
const looksLikeId = (part: string) => /^\d+.$|@/.test(part) || (part.length > 8 && /\d{5}|(?:\d\D+){2}\d/.test(part));

/** The leading parts of a key, up to the first that looks like an id. The first `given` are never taken for one. */
function prefixParts(key: string, given: number): string[] {
  const parts =
    /^(?:[^:/|\ufffd]{0,64}[:/|]){1,8}|^[a-z]{1,16}[_.=-](?![\da-f]{4}-)/i.exec(key)?.[0].split(/(?<=[:/|])/) ?? [];
  const id = parts.findIndex((part, i) => i >= given && looksLikeId(part));
  return id < 0 ? parts : parts.slice(0, id);
}

class Groups {
  readonly byPrefix = new Map<string, Group>();
  /** How many parts the pattern spells out. All keys share those. */
  private readonly given: number;

  constructor(
    match: string,
    private readonly samples: number,
  ) {
    this.given = match.replace(/[*?[\\].*/s, '').split(/[:/|]/).length - 1;
  }

  of(key: string): Group {
    const { byPrefix } = this;
    const choices = [Infinity, 1].map((depth) => this.cut(key, depth));
    const prefix = choices.find((choice, i) => byPrefix.has(choice) || byPrefix.size < (MOST_GROUPS[i] ?? 0));
    return this.at(prefix ?? this.cut(key, 0));
  }

  /** A few keys under a long prefix are most likely one id's keys, as in user:ada:name. */
  foldSmall(): void {
    const small = () => [...this.byPrefix].filter(([, { names }]) => names.seen <= Math.min(FEW_KEYS, this.samples));
    for (const depth of [1, 0]) {
      if (depth === 0 && small().length <= MOST_SMALL_GROUPS) return;
      for (const [prefix, group] of small()) {
        const parent = this.cut(prefix, depth);
        if (parent === prefix) continue;
        this.byPrefix.delete(prefix);
        this.at(parent).absorb(group);
      }
    }
  }

  /** A key's prefix, of at most `depth` parts or as many as are given. */
  private cut(key: string, depth: number): string {
    return prefixParts(key, this.given).slice(0, Math.max(depth, this.given)).join('');
  }

  private at(prefix: string): Group {
    const group = this.byPrefix.get(prefix) ?? new Group(this.samples);
    this.byPrefix.set(prefix, group);
    return group;
  }
}

/** `skip` is the length of the client's `keyPrefix`, in bytes. */
export async function groupKeys(
  keyspace: Keyspace,
  skip: number,
  match: string,
  samples: number,
  onProgress?: Progress,
): Promise<Map<string, Group>> {
  const groups = new Groups(match, samples);
  let done = 0;
  for await (const page of keyspace.scan(match, 'string')) {
    const toMeasure: { name: Buffer; group: Group }[] = [];
    for (const name of page) {
      const key = name.toString('utf8', skip);
      const group = groups.of(key);
      // A copy, as the name is a slice of a large network buffer.
      group.names.offer(() => Buffer.from(name));
      if (group.measured < MOST_MEASURED && !key.endsWith(':packhash')) toMeasure.push({ name, group });
    }
    await keyspace.inGroups(toMeasure, async (some) => {
      const lengths = (await keyspace.run('plain_length', {
        keys: some.map(({ name }) => name),
        args: [],
      })) as number[];
      some.forEach(({ group }, i) => {
        const length = Number(lengths[i]);
        if (length < 0 || length > MAX_VALUE_BYTES) return;
        group.measured++;
        group.measuredBytes += length;
      });
    });
    onProgress?.((done += page.length));
  }
  groups.foldSmall();
  return groups.byPrefix;
}
