// Sends the same random commands to plain keys and to a namespace. Redis itself says what is right.
import fc from 'fast-check';
import { trainDictionary } from '../../lib';
import { limits, range, scanAll, SOAK, useDeployment } from '../support/harness';

const [ENTRIES, BYTES] = [4, 24];
const UUID = 'f47ac10b-58cc-4372-a567-0e02b2c3d479';
const PHRASE = '{"name":"packed","country":"anywhere","population":';

const NUMBERS = [
  '0',
  '1',
  '-1',
  '007',
  '-0',
  '+1',
  ' 1',
  '1.5',
  '1e3',
  '0x10',
  '1e60',
  'inf',
  'nan',
  '',
  'ten',
  42,
  0.25,
];
const EDGES = [
  '9223372036854775807',
  '-9223372036854775808',
  '9223372036854775808',
  '9007199254740993',
  '999999999999999',
];
const ODD = [
  '',
  'é€😀',
  '\ud800',
  '\ufffd',
  'QUEUED',
  ...[0x00, 0x80, 0xf8, 0xf9, 0xfa, 0xff].map((byte) => Buffer.alloc(17, byte)),
  ...[BYTES - 8, BYTES - 7, BYTES - 6, BYTES, BYTES + 1].map((length) => 'x'.repeat(length)),
  'é'.repeat(BYTES / 2 + 1),
];
const IDS = [UUID, UUID.toUpperCase(), `evt_${UUID}`, UUID.replaceAll('-', ''), '01ARZ3NDEKTSV4RRFFQ69G5FAV'];

const key = fc.oneof(
  fc.constantFrom(...ODD, ...IDS, 42, '42', '007'),
  fc.nat(12).map((i) => `k${i}`),
);
const amount = fc.constantFrom(...NUMBERS, ...EDGES);
const value = fc.oneof(amount, fc.constantFrom(...ODD, `${PHRASE}1}`, PHRASE.repeat(100), '1'.padEnd(18, '0')));
const inAnyCase = (...words) => fc.constantFrom(...words.flatMap((word) => [word, word.toLowerCase()]));

/** Times are whole hours from now, so that none passes while a sequence runs. */
const HOUR = 3_600_000;
const START = Math.floor(Date.now() / 1000) * 1000;
const hours = fc.integer({ min: 2, max: 1e6 });
const absolute = hours.map((count) => START + HOUR / 2 + count * HOUR);
/** Unbiased, so that none repeats: GT between two equal lifetimes depends on whether the clock ticked. */
const relative = fc.noBias(hours).map((count) => count * HOUR);
const time = (unit) =>
  fc.oneof(
    {
      weight: 5,
      arbitrary: (unit.endsWith('AT') ? absolute : relative).map((ms) => (unit[0] === 'E' ? ms / 1000 : ms)),
    },
    fc.constantFrom(0, -1, 'soon', '1.5', '', ...(unit.endsWith('AT') ? [1000] : [])),
  );
const UNITS = ['EX', 'PX', 'EXAT', 'PXAT'];
const lifetime = fc.constantFrom(...UNITS).chain((unit) => fc.tuple(inAnyCase(unit), time(unit)));
const options = (...words) =>
  fc.array(fc.oneof(lifetime, fc.tuple(inAnyCase(...words))), { maxLength: 3 }).map((groups) => groups.flat());
const keys = fc.array(key, { maxLength: 5 });

const command = (name, ...parts) => fc.tuple(...parts).map((args) => [name, ...args.flat()]);

/**
 * Leaves out what this server answers otherwise than Redis 7, which the library follows. Redis 6.2 lacks EXPIRE's
 * conditions and SET NX GET, and wraps around on overflow. Valkey checks GETEX's time even if there is no key.
 */
function commands(info) {
  const modern = !info.includes('redis_version:6');
  const isBadTime = (arg) => ['soon', '1.5', '', 0, -1].includes(arg);
  const conditions = fc.array(inAnyCase('NX', 'XX', 'GT', 'LT', 'GT', 'LT', 'NOPE'), { maxLength: modern ? 2 : 0 });
  const expires = { expire: 'EX', pexpire: 'PX', expireat: 'EXAT', pexpireat: 'PXAT' };
  const set = command('set', key, value, options('NX', 'XX', 'GET', 'KEEPTTL', 'EX'));
  return fc.oneof(
    { weight: 4, arbitrary: command('set', key, value) },
    { weight: 6, arbitrary: set.filter((args) => modern || !/nx.*get|get.*nx/is.test(args.slice(3).join())) },
    ...['get', 'getBuffer', 'getdel', 'incr', 'decr', 'persist', 'ttl', 'pttl'].map((name) => command(name, key)),
    ...['incrby', 'incrbyfloat'].map((name) => command(name, key, amount)),
    command(
      'decrby',
      key,
      amount.filter((by) => modern || by !== EDGES[1]),
    ),
    ...['del', 'exists', 'mgetBuffer'].map((name) => command(name, keys)),
    command(
      'mset',
      fc.array(fc.tuple(key, value), { maxLength: 8 }).map((all) => all.flat()),
    ),
    command('getex', key, options('PERSIST', 'KEEPTTL')).filter(
      (args) => !info.includes('valkey_version') || !args.slice(2).some(isBadTime),
    ),
    ...Object.entries(expires).map(([name, unit]) => command(name, key, time(unit), conditions)),
    ...(modern ? [command('expire', key, fc.constantFrom(...EDGES.slice(0, 3)))] : []),
  );
}

const packed = (name) => `pack${name[0].toUpperCase()}${name.slice(1)}`;

/** Servers word a few errors differently; the library follows Redis 7. */
const settle = (promise) =>
  promise.catch((error) => ({
    [error.name]: error.message.replace(/invalid expire time in (\w+)$/, "invalid expire time in '$1' command"),
  }));

function expectSame([name, ...args], ours, theirs) {
  const slack = name.endsWith('ttl') && theirs > 0 ? (name === 'ttl' ? 10 : 10_000) : 0;
  const close = slack > 0 && typeof ours === typeof theirs && Math.abs(ours - theirs) <= slack;
  expect([name, args, close ? theirs : ours]).toEqual([name, args, theirs]);
}

const dictionary = trainDictionary(range(50).map((i) => `${PHRASE}${i}}`));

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
];

const LENGTH = 150;
const RUNS = SOAK ? Math.ceil(1e6 / MODES.length / LENGTH) : 20;

const oracle = useDeployment();
const deployments = {
  standalone: useDeployment('standalone', limits(ENTRIES, BYTES)),
  cluster: useDeployment('cluster', limits(ENTRIES, BYTES)),
};

test.each(MODES)('a namespace does what plain keys do: %s', async (mode, topology, clientOptions, codecs) => {
  const servers = deployments[topology];
  const plain = oracle.connect({ stringNumbers: true });
  const redis = servers.connect({ ...clientOptions, stringNumbers: true });
  await redis.packDefine('n', { buckets: 2, ...codecs });

  async function send(sequence) {
    if (mode !== 'in transactions')
      return Promise.all(sequence.map(([name, ...args]) => settle(redis[packed(name)]('n', ...args))));
    const results = await redis.multi(sequence.map(([name, ...args]) => [packed(name), 'n', ...args])).exec();
    return Promise.all(results.map(([error, result]) => (error ? settle(Promise.reject(error)) : result)));
  }

  async function compare(sequence) {
    const theirs = await Promise.all(sequence.map(([name, ...args]) => settle(plain[name](...args))));
    const ours = await send(sequence);
    sequence.forEach((one, i) => expectSame(one, ours[i], theirs[i]));
  }

  const sequences = fc.array(commands(await plain.info('server')), { minLength: LENGTH, maxLength: LENGTH });
  const pattern = fc.array(fc.constantFrom(...'**??[]^-\\k1x0éf'), { maxLength: 6 }).map((parts) => parts.join(''));
  const property = fc.asyncProperty(sequences, pattern, async (sequence, match) => {
    await Promise.all([plain.flushall(), redis.packClear('n')]);
    await compare(sequence);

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
  });
  await fc.assert(property, {
    seed: 1 + MODES.findIndex(([name]) => name === mode),
    numRuns: RUNS,
    endOnFailure: true,
  });
});
