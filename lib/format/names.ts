import { describe, PackError } from '../errors';

const MAX_NAMESPACE_LENGTH = 1024;

/** What follows `<namespace>:` in a manifest's name. */
const MANIFEST = 'packhash';

/** The part of a key that decides its Cluster slot, if it has a hash tag. */
function hashTag(key: string): string | undefined {
  const open = key.indexOf('{');
  const close = key.indexOf('}', open);
  return open >= 0 && close > open + 1 ? key.slice(open + 1, close) : undefined;
}

/** The Redis keys of one namespace, with the client's `keyPrefix` in front. */
export class Names {
  /** What every one of the names starts with. */
  readonly stem: string;
  readonly manifest: string;
  readonly importLock: string;
  readonly tag: string | undefined;

  constructor(prefix: string, namespace: unknown) {
    if (typeof namespace !== 'string' || namespace === '' || namespace.length > MAX_NAMESPACE_LENGTH) {
      throw new PackError(
        'INVALID_NAMESPACE',
        `A namespace must be a string of 1 to ${MAX_NAMESPACE_LENGTH} characters, not ${namespace === '' ? 'empty' : describe(namespace)}`,
      );
    }
    this.stem = `${prefix}${namespace}:`;
    this.manifest = this.stem + MANIFEST;
    this.importLock = `${this.manifest}:import`;
    this.tag = hashTag(this.stem);
    if (this.tag === undefined && /[{}]/.test(this.stem)) {
      throw new PackError(
        'INVALID_NAMESPACE',
        `The braces in ${describe(prefix + namespace)} would part a bucket from its leaves on a Cluster. ` +
          'In a namespace and its keyPrefix, use no braces or a whole hash tag such as {users}',
      );
    }
  }

  bucket(index: number): string {
    return this.stem + String(index);
  }

  /** Whether keys that start with `prefix` can be among these names. */
  overlaps(prefix: string): boolean {
    return prefix.startsWith(this.stem) || this.stem.startsWith(prefix);
  }

  owns(key: string, buckets: number): boolean {
    return key === this.manifest || key === this.importLock || (this.parse(key)?.bucket ?? Infinity) < buckets;
  }

  /** The bucket that a Redis key is, or whose leaf or overflow it is. */
  parse(key: string): { bucket: number; leaf?: number } | undefined {
    const digits = key.startsWith(this.stem) ? /^(0|[1-9]\d*)/.exec(key.slice(this.stem.length))?.[0] : undefined;
    if (digits === undefined) return undefined;
    const name = this.stem + digits;
    if (key === name) return { bucket: Number(digits) };
    const start = `${name}{${name}}`;
    const leaf = key.startsWith(start) ? /^(0|[1-9]\d*)\+?$/.exec(key.slice(start.length))?.[1] : undefined;
    return leaf === undefined ? undefined : { bucket: Number(digits), leaf: Number(leaf) };
  }
}

/** A name in the bucket's slot that exists only for moments inside a script. */
export function scratchName(bucket: string): string {
  return `${bucket}{${bucket}}~`;
}
