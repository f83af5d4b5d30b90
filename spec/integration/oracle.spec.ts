// Sends the same random commands to plain keys and to a namespace. Redis itself says what is right.
import fc from 'fast-check';
import { trainDictionary } from '../../lib';
import { BYTES, commands, ENTRIES, expectSame, packed, PHRASE, settle } from '../support/commands';
import { limits, range, scanAll, SOAK, TOPOLOGIES, useDeployment } from '../support/harness';
import { modelOf, publish } from '../support/models';

const dictionary = trainDictionary(range(50).map((i) => `${PHRASE}${i}}`));
const models = ['', 'x', 'é', 'QUEUED'].map((filler) => modelOf(range(50).map((i) => PHRASE + i + filler.repeat(i))));

const MODES = [
  ['one call at a time', 'standalone', {}, {}],
  ['merged', 'standalone', { enableAutoPipelining: true }, {}],
  ['with codecs', 'standalone', {}, { compactKeys: true, dictionaries: [dictionary] }],
  [
    'merged, with codecs',
    'standalone',
    { enableAutoPipelining: true },
    { compactKeys: true, dictionaries: [dictionary] },
  ],
  ['in transactions', 'standalone', {}, {}],
  ['on a Cluster', 'cluster', {}, {}],
  ['merged on a Cluster', 'cluster', { enableAutoPipelining: true }, {}],
  ['compressed, with models changing', 'standalone', { enableAutoPipelining: true }, { compress: true }],
  ['compressed on a Cluster, with models changing', 'cluster', {}, { compress: true }],
  ['with no options', 'standalone', {}, undefined],
  ['compressed later, with models changing', 'standalone', { enableAutoPipelining: true }, { compress: true }],
];

const LENGTH = 150;
const RUNS = SOAK ? Math.ceil(1e6 / MODES.length / LENGTH) : 10;

const oracle = useDeployment();
const deployments = Object.fromEntries(TOPOLOGIES.map((one) => [one, useDeployment(one, limits(ENTRIES, BYTES))]));
const modes = MODES.filter(([, topology]) => `${topology}` in deployments);

test.each(modes)('a namespace does what plain keys do: %s', async (mode, topology, clientOptions, codecs) => {
  const servers = deployments[topology];
  const plain = oracle.connect({ stringNumbers: true });
  const redis = servers.connect({ ...clientOptions, stringNumbers: true });
  if (mode.includes('later')) await redis.packDefine('n', { buckets: 2, compactKeys: true });
  if (codecs) await redis.packDefine('n', { buckets: 2, ...codecs });

  async function send(sequence) {
    if (!mode.endsWith('in transactions'))
      return Promise.all(sequence.map(([name, ...args]) => settle(redis[packed(name)]('n', ...args))));
    const results = await redis.multi(sequence.map(([name, ...args]) => [packed(name), 'n', ...args])).exec();
    return Promise.all(results.map(([error, result]) => (error ? settle(Promise.reject(error)) : result)));
  }

  async function compare(sequence) {
    const theirs = await Promise.all(sequence.map(([name, ...args]) => settle(plain[name](...args))));
    const ours = await send(sequence);
    sequence.forEach((one, i) => expectSame(one, ours[i], theirs[i]));
  }

  /** Before each third of the commands there is a new model, with which another client rewrites values meanwhile. */
  const rewriter = servers.connect({ lazyConnect: true });
  let turn = 0;
  async function compareWhileModelsChange(sequence) {
    for (let from = 0; from < sequence.length; from += LENGTH / 3) {
      await publish(rewriter, 'n', models[turn++ % models.length]);
      // Every other time, the client goes on with the older model.
      if (turn % 2 === 1) await redis.packDefine('n');
      await Promise.all([rewriter.packCompress('n'), compare(sequence.slice(from, from + LENGTH / 3))]);
    }
  }

  const sequences = fc.array(commands(await plain.info('server')), { minLength: LENGTH, maxLength: LENGTH });
  const pattern = fc.array(fc.constantFrom(...'**??[]^-\\k1x0éf'), { maxLength: 6 }).map((parts) => parts.join(''));
  const property = fc.asyncProperty(sequences, pattern, async (sequence, match) => {
    await Promise.all([plain.flushall(), redis.packClear('n')]);
    await (mode.startsWith('compressed') ? compareWhileModelsChange : compare)(sequence);

    const names = await plain.keysBuffer('*');
    await compare(
      names.flatMap((name) => [
        ['getBuffer', name],
        ['pttl', name],
      ]),
    );
    expect(await redis.packCount('n')).toBe(names.length);
    for (const glob of ['*', match]) {
      const theirs = await scanAll((cursor) => plain.scanBuffer(cursor, 'MATCH', glob, 'COUNT', 100));
      const ours = await scanAll((cursor) => redis.packScanBuffer('n', cursor, 'MATCH', glob));
      expect([glob, ours.sort(Buffer.compare)]).toEqual([glob, theirs.sort(Buffer.compare)]);
    }
    expect(await servers.promoted()).toEqual([]);
    expect(await servers.unseparated()).toEqual([]);
  });
  await fc.assert(property, {
    seed: 1 + MODES.findIndex(([name]) => name === mode),
    numRuns: RUNS,
    endOnFailure: true,
  });
});
