import type { PackValue } from '../../api/types';
import { entryPages } from '../../commands/scan';
import { describe, PackError } from '../../errors';
import { MAX_DICTIONARY_BYTES } from '../../format/dictionary';
import { isBookkeeping } from '../../format/manifest';
import { DEFAULT_DICTIONARY_BYTES, SAMPLE_BYTES, train } from '../../compress/train-dictionary';
import { checkOptions, FUNCTION, STRING, wholeNumber } from '../../namespace/options';
import type { Session } from '../../namespace/session';
import { Keyspace } from '../../server/keyspace';
import type { Progress } from '../pager';
import { Reservoir } from '../reservoir';

/** The options of `trainDictionary`. */
export interface TrainOptions {
  /** The most bytes in the dictionary, up to 32,768. Default 8,192. */
  size?: number;
}

/** The options of `packTrain`. Give `match` or `namespace`, but not both. */
export interface TrainFromOptions extends TrainOptions {
  /** Samples the plain string keys that match this pattern. Default `*`. */
  match?: string;
  /** Samples this namespace instead of plain keys. */
  namespace?: string;
  /** How many values to sample. Default 2,000. */
  samples?: number;
  /** Called with the number of keys that have been looked at so far. */
  onProgress?: Progress;
}

const SIZE = wholeNumber(1, MAX_DICTIONARY_BYTES);

/**
 * Builds a dictionary for the `dictionaries` option from typical values. The same samples give the same bytes. The
 * dictionary holds pieces of the samples verbatim, so keep secrets out of them.
 *
 * @example
 * const dictionary = trainDictionary(['{"plan":"free","seats":1}', '{"plan":"free","seats":2}']);
 * await redis.packDefine('accounts', { dictionaries: [dictionary] });
 */
export function trainDictionary(samples: Iterable<PackValue>, options?: TrainOptions): Buffer {
  const { size } = checkOptions<TrainOptions>(options, { size: SIZE });
  if (typeof samples !== 'object' || Buffer.isBuffer(samples) || !(Symbol.iterator in Object(samples))) {
    throw new PackError('INVALID_ARGUMENT', `The samples must be a list of values, not ${describe(samples)}`);
  }
  return train(samples, size ?? DEFAULT_DICTIONARY_BYTES);
}

/** A copy of as much as training reads, so that a sample keeps no network buffer alive. */
const head = (bytes: Buffer) => Buffer.from(bytes.subarray(0, SAMPLE_BYTES));

async function sample<T>(pages: AsyncIterable<T[]>, keep: (item: T) => Buffer, options: TrainFromOptions) {
  const reservoir = new Reservoir<Buffer>(options.samples ?? 2000);
  for await (const page of pages) {
    for (const item of page) reservoir.offer(() => keep(item));
    options.onProgress?.(reservoir.seen);
  }
  return reservoir.items;
}

async function samplePlain(keyspace: Keyspace, options: TrainFromOptions): Promise<Buffer[]> {
  const values: Buffer[] = [];
  const names = await sample(keyspace.scan(options.match ?? '*', 'string'), (name) => Buffer.from(name), options);
  await keyspace.read(names, {}, (keys) => {
    for (const { name, value } of keys) if (value && !isBookkeeping(name, value)) values.push(head(value));
  });
  return values;
}

export async function trainFromServer(session: Session, given: unknown): Promise<Buffer> {
  const rules = { size: SIZE, match: STRING, namespace: STRING, samples: wholeNumber(1, 20_000), onProgress: FUNCTION };
  const options = checkOptions<TrainFromOptions>(given, rules);
  const { match, namespace, size } = options;
  if (match !== undefined && namespace !== undefined) {
    throw new PackError('INVALID_OPTION', 'Give either match or namespace, not both');
  }
  const values = await (namespace === undefined
    ? samplePlain(new Keyspace(session.connection), options)
    : sample(entryPages(session, session.namespace(namespace)), ({ value }) => head(value), options));
  if (values.length === 0) {
    throw new PackError('INVALID_ARGUMENT', `Found no values to train on in ${describe(namespace ?? match ?? '*')}`);
  }
  return trainDictionary(values, { size });
}
