/** Tries `compress` on sampled values, without storing anything. */
import { Codec, MOST_MODELLED_BYTES } from '../../compress/codec';
import type { Data } from '../../format/data';
import { train } from '../../compress/training';

const COMPRESSING = new Codec(false, [], new Map(), true);
const WITHOUT_MODEL = { codec: COMPRESSING, model: undefined };

interface Compressor {
  readonly modelBytes: number;
  readonly encode: (value: Buffer) => Data;
}

/** What a namespace of `count` values like these would compress them with. It has no model if none would pay. */
export async function compressorFor(values: Buffer[], count: number): Promise<Compressor> {
  const short = values.filter(({ length }) => length <= MOST_MODELLED_BYTES);
  const model = (await train({ values: short, entries: count }, WITHOUT_MODEL))?.model;
  return { modelBytes: model?.bytes.length ?? 0, encode: (value) => COMPRESSING.encodeValue(value, model) };
}
