import type { PackValue } from '../client/types';
import { describe, PackError } from '../errors';
import { MAX_DICTIONARY_BYTES } from '../format/dictionary';
import { DEFAULT_DICTIONARY_BYTES, train } from '../format/train';
import { checkOptions, wholeNumber } from '../namespace/options';

export interface TrainOptions {
  /** The most bytes in the dictionary, up to 32,768. Default 8,192. */
  size?: number;
}

/** Builds a dictionary for the `dictionaries` option from typical values. The same samples give the same bytes. */
export function trainDictionary(samples: Iterable<PackValue>, options?: TrainOptions): Buffer {
  const { size } = checkOptions<TrainOptions>(options, { size: wholeNumber(1, MAX_DICTIONARY_BYTES) });
  if (typeof samples !== 'object' || Buffer.isBuffer(samples) || !(Symbol.iterator in Object(samples))) {
    throw new PackError('INVALID_ARGUMENT', `The samples must be a list of values, not ${describe(samples)}`);
  }
  return train(samples, size ?? DEFAULT_DICTIONARY_BYTES);
}
