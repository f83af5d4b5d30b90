/** Finds the application's own data at a namespace's names, as after a stray `SET users:17`. */
import { ranges } from '../fan-out';
import { type BucketSample, fits, namesInUse, sampleBuckets } from '../storage/buckets';
import type { Layout } from './layout';

/** Enough to read every field of a listpack. */
export const ALL_FIELDS = 512;

const FIELDS_AT_ONCE = 8192;

export class Strays {
  /** The buckets that hold anything but entries. */
  readonly all = new Set<number>();
  /** Those of `all` that are wholly the application's keys. */
  readonly foreign = new Set<number>();
  /** The real entries of the rest of `all`: buckets to which the application has added a few fields. */
  readonly entriesAmong = new Map<number, Buffer[]>();
  /** How many such fields the application has added. */
  fieldsAmong = 0;

  constructor(private readonly layout: Layout) {}

  get names(): string[] {
    return [...this.all].sort((a, b) => a - b).map((index) => this.layout.location.names.bucket(index));
  }

  /** Reads this many fields of each bucket that has not grown. */
  async find(fields: number): Promise<this> {
    const { location, manifest } = this.layout;
    const belongs = (sample: BucketSample) => fits(location, sample, manifest.buckets);
    for await (const indexes of namesInUse(location, manifest.buckets)) {
      for (const [from, to] of ranges(indexes.length, location.concurrency * Math.ceil(FIELDS_AT_ONCE / fields))) {
        for (const sample of await sampleBuckets(location, indexes.slice(from, to), fields, 0)) {
          if (belongs(sample)) continue;
          const { index, kind } = sample;
          const entries = sample.fields.filter((field) => belongs({ index, kind, fields: [field] }));
          this.all.add(index);
          // A field of the application's own hash may fit by chance, but not most of them.
          if (2 * entries.length >= sample.fields.length && entries.length > 0) {
            this.entriesAmong.set(index, entries);
            this.fieldsAmong += sample.fields.length - entries.length;
          } else {
            this.foreign.add(index);
          }
        }
      }
    }
    return this;
  }
}
