import { describe, PackError } from '../errors';
import { UNPACKED_LIST } from './constants';
import { hashKey } from './fnv1a';
import { SLOTS, tagForSlot } from './slots';

const MAX_NAMESPACE_LENGTH = 1024;

/** The names of this many buckets are kept. Scripts compare and copy a name quicker than one that has just been joined. */
const KEPT_NAMES = 1024;

/** What follows `<namespace>:` in a manifest's name. */
const MANIFEST = 'packhash';

/** The part of a key that decides its Cluster slot, if it has a hash tag. */
export function hashTag(key: string): string | undefined {
  const open = key.indexOf('{');
  const close = key.indexOf('}', open);
  return open >= 0 && close > open + 1 ? key.slice(open + 1, close) : undefined;
}

/**
 * How buckets are named. `numbered`: `<ns>:<n>`. `own`: `<ns>:packhash:<n>`, which no application uses.
 * `by slot`: `<ns>:<n>{<tag>}`, which lies in Cluster slot n, as under a route on a Cluster.
 */
export type Scheme = 'numbered' | 'own' | 'by slot';

export function schemeOf({ ownNames, route }: { ownNames?: boolean; route?: { bySlot: boolean } }): Scheme {
  return route?.bySlot ? 'by slot' : ownNames ? 'own' : 'numbered';
}

/** The Redis keys of one namespace, with the client's `keyPrefix` in front. */
export class Names {
  /** What every one of the names starts with. */
  readonly stem: string;
  readonly manifest: string;
  readonly importLock: string;
  /** Held by the one client that sweeps in the background. */
  readonly sweepLease: string;
  /** The commands that a route has let through, for `move` to warn of. */
  readonly routeLog: string;
  /** Exists while `packDrop` deletes the models, so that other clients do not take them for evicted. */
  readonly dropNotice: string;
  /** See namespace/unpacked-list.ts. */
  readonly unpacked: string;
  readonly tag: string | undefined;
  /** Mixed into the hash of a key, to tell it from the same key in another namespace. */
  readonly salt: number;

  /** What the names of buckets start with. */
  readonly bucketStem: string;
  /** Where version 2 stores a header with no entries, if the buckets have other names. A drop deletes it. */
  readonly emptyHeader: string;
  readonly bySlot: boolean;
  private readonly kept: (string | undefined)[] = [];

  constructor(
    prefix: string,
    namespace: unknown,
    readonly scheme: Scheme = 'numbered',
  ) {
    if (typeof namespace !== 'string' || namespace === '' || namespace.length > MAX_NAMESPACE_LENGTH) {
      throw new PackError(
        'INVALID_NAMESPACE',
        `A namespace must be a string of 1 to ${MAX_NAMESPACE_LENGTH} characters, not ${namespace === '' ? 'empty' : describe(namespace)}`,
      );
    }
    this.stem = `${prefix}${namespace}:`;
    this.manifest = this.stem + MANIFEST;
    this.bySlot = scheme === 'by slot';
    this.bucketStem = scheme === 'own' ? `${this.manifest}:` : this.stem;
    this.emptyHeader = `${this.stem}0`;
    this.importLock = `${this.manifest}:import`;
    this.sweepLease = `${this.manifest}:sweep`;
    this.routeLog = `${this.manifest}:commands`;
    this.dropNotice = `${this.manifest}:drop`;
    this.unpacked = this.manifest + UNPACKED_LIST;
    this.tag = hashTag(this.stem);
    this.salt = hashKey(this.stem);
    if (this.tag === undefined && /[{}]/.test(this.stem)) {
      throw new PackError(
        'INVALID_NAMESPACE',
        `The braces in ${describe(prefix + namespace)} would part a bucket from its leaves on a Cluster. ` +
          'In a namespace and its keyPrefix, use no braces or a whole hash tag such as {users}',
      );
    }
  }

  bucket(index: number): string {
    return index < KEPT_NAMES ? (this.kept[index] ??= this.nameOf(index)) : this.nameOf(index);
  }

  model(id: string): string {
    return `${this.manifest}:model:${id}`;
  }

  /** Whether keys that start with `prefix` can be among these names. */
  overlaps(prefix: string): boolean {
    return prefix.startsWith(this.stem) || this.stem.startsWith(prefix);
  }

  owns(key: string, buckets: number): boolean {
    const isBookkeeping = key === this.manifest || key.startsWith(`${this.manifest}:`);
    // A pin is named like a leaf, with `~:` and a field in place of the number.
    return isBookkeeping || (this.parse(key.replace(/\}~:.*/s, '}0'))?.bucket ?? Infinity) < buckets;
  }

  /** The bucket that a Redis key is, or whose leaf or overflow it is. */
  parse(key: string): { bucket: number; leaf?: number } | undefined {
    const digits = key.startsWith(this.bucketStem)
      ? /^(0|[1-9]\d*)/.exec(key.slice(this.bucketStem.length))?.[0]
      : undefined;
    if (digits === undefined) return undefined;
    const name = this.bySlot ? this.bucket(Number(digits)) : this.bucketStem + digits;
    if (key === name) return { bucket: Number(digits) };
    const start = `${name}{${name}}`;
    const leaf = key.startsWith(start) ? /^(0|[1-9]\d*)~?\+?$/.exec(key.slice(start.length))?.[1] : undefined;
    return leaf === undefined ? undefined : { bucket: Number(digits), leaf: Number(leaf) };
  }

  /** Like `bucket`, for a name that is not needed again. */
  nameOf(index: number): string {
    return this.bySlot ? `${this.stem}${index}{${tagForSlot(index)}}` : this.bucketStem + String(index);
  }
}

/**
 * Whether the name alone shows a key to be some namespace's own: its bookkeeping, a bucket, a leaf or a pin. A bucket
 * `<ns>:<n>` does not show it. This is part of the stored format, because it decides which keys a pattern covers.
 */
export function isOwnName(key: string): boolean {
  if (/:packhash(?::|$)/.test(key)) return true;
  const found = /:(\d+)\{/.exec(key);
  if (!found) return false;
  const [brace, slot] = [found.index + found[0].length - 1, Number(found[1])];
  const isTag = (tag: string) => key.startsWith(`{${tag}}`, brace);
  return isTag(key.slice(0, brace)) || (slot < SLOTS && isTag(tagForSlot(slot)));
}

/** A name in the bucket's slot that exists only for moments inside a script. */
export function scratchName(bucket: string): string {
  return `${bucket}{${bucket}}~`;
}
