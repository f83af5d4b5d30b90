import { DEFLATE_TAG, DICTIONARY_TAG, ESCAPE, MAX_VALUE_BYTES, MODEL_TAG } from '../format/constants';
import { PackError } from '../errors';
import { compact } from '../format/compact';
import { type Data, escape, isTagged } from '../format/data';
import { deflate, inflate } from './deflate';
import { type Dictionary, dictionaryIdOf, MIN_COMPRESSED_BYTES } from '../format/dictionary';
import { unknownTag } from '../format/field';
import { typeOf, untyped } from '../format/types';
import { MIN_MODELLED_BYTES, type Model, modelIdOf } from './model/model';

/** Whatever INCRBYFLOAT may read. The server has to see such a value as it is. */
const NUMBER = /^[+-]?(?:[\d.]+(?:e[+-]?\d+)?|0x[\da-f.]+(?:p[+-]?\d+)?)$/i;

/** Under `compress`, values longer than this are also tried with DEFLATE, which finds repeats that no model knows. */
const DEFLATE_ABOVE = 1024;
const TRIED_BYTES = 128;

/** A model is slow on data unlike its own, and gains little over DEFLATE on long values. */
export const MOST_MODELLED_BYTES = 8192;

function isNumber(value: Data): boolean {
  const first = typeof value === 'string' ? value.charCodeAt(0) : (value[0] ?? 0);
  return first <= 0x39 && NUMBER.test(value.toString('latin1'));
}

/** Of 256 random bytes about 162 differ, give or take 5. Text and most binary formats have under 100. */
const [NOISE_SAMPLES, FEWEST_IN_NOISE] = [256, 145];
const seen = new Uint8Array(256);

/** Whether a long value looks encrypted or compressed already. Trying to compress it would cost much, and gain nothing. */
function isNoise(value: Data): boolean {
  if (typeof value === 'string' || value.length < NOISE_SAMPLES) return false;
  seen.fill(0);
  // Each quarter gives a run of bytes, so that a record's fixed width cannot hide its regular parts.
  const run = NOISE_SAMPLES / 4;
  let different = 0;
  for (let i = 0; i < NOISE_SAMPLES; i++) {
    const byte = value[Math.floor(i / run) * (value.length >> 2) + (i % run)] as number;
    different += 1 - (seen[byte] as number);
    seen[byte] = 1;
  }
  return different >= FEWEST_IN_NOISE;
}

/** A model is slow on data unlike its own. So for a value that DEFLATE can take too, it first has to shrink a part. */
function suits(model: Model, value: Data): boolean {
  if (value.length <= DEFLATE_ABOVE) return true;
  const [from, to] = [(value.length - TRIED_BYTES) >> 1, (value.length + TRIED_BYTES) >> 1];
  const part = typeof value === 'string' ? value.slice(from, to) : value.subarray(from, to);
  return model.encode(part, Buffer.byteLength(part)) !== undefined;
}

/** Turns keys into fields and values into stored bytes, and back. Deadlines are the scripts' business. */
export class Codec {
  /** Most values have the model of the one before, and looking a model up costs a string. */
  private lastModel: Model | undefined;

  constructor(
    private readonly compactKeys: boolean,
    /** The first compresses; all of them read. */
    private readonly dictionaries: readonly Dictionary[],
    /** The models that it reads, by id. */
    private readonly models: ReadonlyMap<string, Model> = new Map(),
    /** The `compress` option. */
    private readonly hasCompress = false,
  ) {}

  /** Whether one value can have several stored forms. */
  get compresses(): boolean {
    return this.hasCompress || this.dictionaries.length > 0;
  }

  /** Takes a key from `toKey`. */
  encodeKey(key: Data): Data {
    return (this.compactKeys && typeof key === 'string' ? compact(key) : undefined) ?? escape(key);
  }

  encodeValue(value: Data, model?: Model): Data {
    return this.compress(value, model) ?? escape(value);
  }

  /** The shortest compressed form, if that is shorter than the value. A model takes the place of a dictionary. */
  compress(value: Data, model?: Model): Buffer | undefined {
    if (!this.compresses || isNumber(value) || isNoise(value)) return undefined;
    const size = Buffer.byteLength(escape(value));
    let best: Buffer | undefined;
    if (model && size <= MOST_MODELLED_BYTES) best = suits(model, value) ? model.encode(value, size - 1) : undefined;
    else if (size > MIN_COMPRESSED_BYTES) best = this.dictionaries[0]?.compress(value);
    // A model that has saved three quarters knows the data, and DEFLATE would not beat it.
    if (this.hasCompress && size > DEFLATE_ABOVE && size <= MAX_VALUE_BYTES && (best?.length ?? size) > size / 4) {
      const deflated = deflate(value);
      if (deflated.length < (best?.length ?? size)) best = deflated;
    }
    return best && best.length < size ? best : undefined;
  }

  /** The stored forms that a value is likely to have. */
  formsOf(value: Data): Data[] {
    const size = Buffer.byteLength(value);
    const models = size <= MOST_MODELLED_BYTES ? [...this.models.values()] : [];
    // A form is sent even if it is longer than the value. It shows that any other code from that model differs.
    const forms = [escape(value), this.compress(value), ...models.map((model) => model.encode(value, 4 * size + 16))];
    return forms.filter((form) => form !== undefined);
  }

  /** Gives the bytes of a key of any type. With `mostBytes`, it may throw on a longer value, to save inflating it. */
  decodeValue(stored: Buffer, mostBytes?: number): Buffer {
    if (!isTagged(stored)) return stored;
    const [tag] = stored;
    if (tag === ESCAPE) return stored.subarray(1);
    if (tag === MODEL_TAG && stored.length >= MIN_MODELLED_BYTES) return this.modelFor(stored).decode(stored);
    if (tag === DICTIONARY_TAG && stored.length >= MIN_COMPRESSED_BYTES)
      return this.dictionaryFor(stored).restore(stored);
    if (tag === DEFLATE_TAG) return inflate(stored, mostBytes);
    if (typeOf(stored) !== 'string') return this.decodeValue(untyped(stored), mostBytes);
    throw unknownTag('value', stored);
  }

  private modelFor(stored: Buffer): Model {
    if (this.lastModel?.coded(stored)) return this.lastModel;
    const id = modelIdOf(stored);
    const model = this.models.get(id);
    if (model) return (this.lastModel = model);
    throw new PackError(
      'UNKNOWN_MODEL',
      `The value was compressed with model ${id}, whose key is not on the server. ` +
        'A running client that holds the model will restore it. Otherwise restore that key from a backup',
    );
  }

  private dictionaryFor(stored: Buffer): Dictionary {
    const id = dictionaryIdOf(stored);
    const dictionary = this.dictionaries.find((known) => known.id === id);
    if (dictionary) return dictionary;
    throw new PackError(
      'UNKNOWN_DICTIONARY',
      `The value was compressed with dictionary ${id}, which the namespace does not have. ` +
        'Add it to the `dictionaries` option of packDefine',
    );
  }
}
