import { createHash } from 'node:crypto';
import { MAX_VALUE_BYTES, MODEL_TAG } from '../../format/constants';
import { PackError } from '../../errors';
import { decode, encode } from './coder';
import { load, type Tables } from './tables';

/** The tag and the id of the model. The code that follows may be empty. */
export const MIN_MODELLED_BYTES = 4;

export function modelIdOf(stored: Buffer): string {
  return stored.toString('hex', 1, MIN_MODELLED_BYTES);
}

/** Codes values by what tends to follow their last few bytes. docs/format.md gives the format. */
export class Model {
  readonly id: string;
  private readonly header: Buffer;
  private readonly tables: Tables;

  /** Throws DAMAGED_VALUE unless `bytes` is a valid model. */
  constructor(readonly bytes: Buffer) {
    this.tables = load(bytes);
    this.header = Buffer.of(
      MODEL_TAG,
      ...createHash('sha1')
        .update(bytes)
        .digest()
        .subarray(0, MIN_MODELLED_BYTES - 1),
    );
    this.id = modelIdOf(this.header);
  }

  /** The whole stored value, or undefined if it is longer than `most` bytes or `value` is over the value limit. */
  encode(value: string | Buffer, most: number): Buffer | undefined {
    const bytes = typeof value === 'string' ? Buffer.from(value) : value;
    return bytes.length > MAX_VALUE_BYTES ? undefined : encode(this.tables, this.header, bytes, most);
  }

  /** Whether a stored value starts with the tag and the id of this model. */
  coded(stored: Buffer): boolean {
    const { header } = this;
    return stored[0] === header[0] && stored[1] === header[1] && stored[2] === header[2] && stored[3] === header[3];
  }

  /** Throws DAMAGED_VALUE on a code that it cannot read. A code has no checksum, so damage may give another value. */
  decode(stored: Buffer): Buffer {
    if (!this.coded(stored)) {
      throw new PackError('DAMAGED_VALUE', `A compressed value does not start with the tag and id of model ${this.id}`);
    }
    return decode(this.tables, stored, MIN_MODELLED_BYTES);
  }
}
