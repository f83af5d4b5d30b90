// The commands that only newer servers have. Redis 8.8 says what is right, whichever server holds the namespace.
// Needs micromamba, to fetch that server.
import fc from 'fast-check';
import { trainDictionary } from '../../lib';
import { timing } from '../../lib/timing';
import { serverOf } from '../support/binaries';
import { BYTES, ENTRIES, expectSame, newerCommands, packed, PHRASE, settle } from '../support/commands';
import { Deployment, limits, range, SOAK, TOPOLOGIES, useDeployment } from '../support/harness';

const oracle = new Deployment();
beforeAll(() => oracle.start({}, { binary: serverOf('redis-8.8') }));
afterAll(() => oracle.stop());

const dictionaries = [trainDictionary(range(50).map((i) => `${PHRASE}${i}}`))];

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology, limits(ENTRIES, BYTES));

  test.each([
    ['single calls', {}],
    ['single calls', { compress: true, dictionaries }],
    ['pipeline', { compress: true }],
    ['pipeline', { compress: true, dictionaries }],
    ['multi', {}],
  ])('they answer as on Redis 8.8, in %s (%#)', async (mode, options) => {
    const plain = oracle.connect({ stringNumbers: true, protocol: 2 });
    const client = servers.connect({ stringNumbers: true });
    await client.packDefine('{t}n', { buckets: 2, ...options });
    async function send(sequence) {
      const steps = sequence.map(([name, ...args]) => [packed(name), '{t}n', ...args]);
      if (mode === 'single calls') return Promise.all(steps.map(([name, ...args]) => settle(client[name](...args))));
      // With a native command among them, the steps cannot travel as single calls.
      const native = options.dictionaries ? [['exists', '{t}']] : [];
      const results = (await client[mode]([...native, ...steps]).exec()).slice(native.length);
      return Promise.all(results.map(([error, result]) => (error ? settle(Promise.reject(error)) : result)));
    }
    const call = (name, args) => (name.endsWith('Buffer') ? plain[name](...args) : plain.call(name, ...args));
    const sequences = fc.array(newerCommands(), { minLength: 100, maxLength: 100 });
    const property = fc.asyncProperty(sequences, async (sequence) => {
      await Promise.all([plain.flushall(), client.packClear('{t}n')]);
      for (const step of [async () => sequence, () => readEverything(plain)]) {
        const steps = await step();
        const theirs = await Promise.all(steps.map(([name, ...args]) => settle(call(name, args))));
        const ours = await send(steps);
        steps.forEach((one, i) => expectSame(one, ours[i], theirs[i]));
      }
      expect(await client.packCount('{t}n')).toBe((await plain.keys('*')).length);
    });
    await fc.assert(property, { seed: mode.length + topology.length, numRuns: SOAK ? 1000 : 12, endOnFailure: true });
  });

  const readEverything = async (plain) =>
    (await plain.keysBuffer('*')).flatMap((name) => [
      ['getBuffer', name],
      ['pttl', name],
    ]);
});

test.each([
  ['Sh', '__subkeyspace@0__:u:1', 'hash', ['NOTIFICATIONS']],
  ['Th', '__subkeyevent@0__:hset', 'hash', ['NOTIFICATIONS']],
  ['Ih', '__subkeyspaceitem@0__:u:1\nname', 'hash', ['NOTIFICATIONS']],
  ['VA', '__subkeyspaceevent@0__:hset|u:1', 'hash', ['NOTIFICATIONS']],
  ['Sh', '__subkeyspace@0__:*', 'hash', ['NOTIFICATIONS']],
  ['SVh', '__subkeyspaceevent@0__:hset|other', 'hash', []],
  ['SA', '__subkeyspace@0__:*', 'string', []],
  ['KSA', '__subkeyspace@0__:u:1', 'string', []],
])(
  'under the notifications %j, a listener to %j and a route of the type %s give %j',
  async (classes, channel, type, codes) => {
    oracle.disconnect();
    await oracle.onAll('flushall');
    await oracle.configure({ 'notify-keyspace-events': classes });
    const redis = oracle.connect();
    await redis.packRoute('n', 'u:*', { types: ['string', type] });
    await oracle.connect()[channel.endsWith('*') ? 'psubscribe' : 'subscribe'](channel);
    const watch = jest.replaceProperty(timing, 'watch', 20);
    const { obstacles } = await redis.packMove('n', { dryRun: true }).finally(() => watch.restore());
    expect(obstacles.map(({ code }) => code)).toEqual(codes);
  },
);
