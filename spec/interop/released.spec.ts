// Runs release 2.0 beside this one, as during a rolling upgrade or after a rollback. Version 1 has to refuse loudly.
// Needs the git history, to build them.
import { Redis } from 'ioredis';
import { trainDictionary } from '../../lib';
import { timing } from '../../lib/timing';
import { uuid } from '../bench/datasets';
import { storedValues } from '../support/decoder';
import {
  expectHolds,
  failure,
  limits,
  pairs,
  range,
  scanAll,
  seeded,
  TOPOLOGIES,
  until,
  useDeployment,
  useShortWaits,
} from '../support/harness';
import { sessions } from '../support/records';
import { loadReleased, PREVIOUS, RELEASES } from '../support/released';
import { shorten } from '../support/short-waits';

const COMMITS = Object.keys(RELEASES);
const VERSIONS = Object.fromEntries(COMMITS.map((commit) => [commit, loadReleased(commit)]));
const released = VERSIONS[PREVIOUS];

useShortWaits();
shorten(released.timing);

const record = (i) => JSON.stringify({ kind: 'subscription', status: 'active', region: 'eu-west', seats: i });
const dictionary = trainDictionary(range(100).map(record));
const DEADLINE = Date.UTC(2100, 0);

/** Every form that a key or a value can be stored in. */
const KEYS = [
  ...range(100).flatMap((i) => [`k${i}`, `evt_${uuid(i)}`]),
  uuid(0).toUpperCase(),
  uuid(1).replaceAll('-', ''),
  uuid(2).replaceAll('-', '').toUpperCase(),
  '01ARZ3NDEKTSV4RRFFQ69G5FAV',
  '',
  'é😀',
  'long'.repeat(30),
  Buffer.of(0xff, 0),
];
const VALUES = [
  '',
  'é€',
  '42',
  record(7),
  'x'.repeat(58),
  'x'.repeat(65),
  'ab'.repeat(3000),
  Buffer.of(0xf9, 1, 2),
  Buffer.of(0xf8),
];

const LAYOUTS = [
  ['two buckets that grow', { buckets: 2 }],
  ['compact keys', { buckets: 2, compactKeys: true }],
  ['a dictionary', { buckets: 2, dictionaries: [dictionary] }],
  ['an estimate', { expectedKeys: 1000 }],
];

/** Seeded calls of every kind that writes, on few enough keys that most meet an earlier one's entry. */
function randomCalls(count) {
  const random = seeded(3);
  const pick = (list) => list[random(list.length)];
  const deadline = () => DEADLINE + random(1e6);
  const makers = [
    (key) => ['packSet', key, pick(VALUES)],
    (key) => ['packSet', key, pick(VALUES), 'PXAT', deadline()],
    (key) => ['packSetBuffer', key, pick(VALUES), pick(['NX', 'XX', 'GET', 'KEEPTTL'])],
    (key) => ['packMset', key, pick(VALUES), pick(KEYS), pick(VALUES)],
    (key) => ['packPexpireat', key, deadline(), pick(['NX', 'XX', 'GT', 'LT'])],
    (key) => ['packGetexBuffer', key, 'PXAT', deadline()],
    (key) => ['packPersist', key],
    (key) => [pick(['packDel', 'packGetdelBuffer']), key],
    (key) => ['packIncrby', key, random(100)],
    (key) => ['packIncrbyfloat', key, 0.25],
  ];
  return range(count).map(() => pick(makers)(pick(KEYS)));
}

/** The replies, with the message of an error in place of its reply. `clientFor` chooses who makes each call. */
async function replay(calls, clientFor) {
  const replies = [];
  for (const [i, [name, ...args]] of calls.entries()) {
    const client = clientFor(i);
    replies.push(await client[name]('n', ...args).catch(({ message }) => message));
  }
  return replies;
}

/** The background sweep would add its lease, and change headers, whenever the clock says. */
function stopSweeping() {
  for (const waits of [timing, released.timing]) jest.replaceProperty(waits, 'sweepInterval', 36_000_000);
}

afterEach(() => jest.restoreAllMocks());

test('each version patches its own ioredis', () => {
  const classes = [Redis, ...COMMITS.map((commit) => VERSIONS[commit].Redis)];
  const methods = new Set(classes.map(({ prototype }) => prototype.packSet));
  expect([...methods]).toEqual(classes.map(() => expect.any(Function)));
});

describe.each(TOPOLOGIES)('release 2.0, %s', (topology) => {
  const servers = useDeployment(topology, limits(16));
  const connect = (version, options = {}) => servers.connect(options, version === 'released' ? released : undefined);

  /** Every Redis key with its bytes, its encoding and whether it has a TTL. */
  async function stored() {
    const found = {};
    const hex = (bytes) => bytes.toString('hex');
    for (const admin of servers.admins) {
      const read = async (key) => {
        const isHash = (await admin.type(key)) === 'hash';
        const items = await admin.callBuffer(isHash ? 'HGETALL' : 'MGET', key);
        const content = isHash
          ? range(items.length / 2)
              .map((i) => `${hex(items[2 * i])} ${hex(items[2 * i + 1])}`)
              .sort()
          : hex(items[0]);
        found[key] = { content, encoding: await admin.object('ENCODING', key), expires: (await admin.pttl(key)) > 0 };
      };
      await Promise.all((await admin.keys('*')).map(read));
    }
    return found;
  }

  test.each(LAYOUTS)('the same calls give the same replies and store the same bytes: %s', async (_name, options) => {
    stopSweeping();
    // Under this policy, release 2.0 makes a namespace in format 3.
    await servers.configure({ 'maxmemory-policy': 'volatile-lru' });
    const calls = randomCalls(600);
    async function outcome(...versions) {
      await servers.onAll('flushall', 'sync');
      const clients = versions.map((version) => connect(version));
      await clients[0].packDefine('n', options);
      const replies = await replay(calls, (i) => clients[i % clients.length]);
      const data = await stored();
      servers.disconnect();
      return { replies, data };
    }
    const expected = await outcome('released');
    expect(Object.keys(expected.data)).toEqual(
      expect.arrayContaining([expect.stringMatching(/\}\d+$/), expect.stringMatching(/\+$/)]),
    );
    expect(await outcome('current')).toEqual(expected);
    expect(await outcome('current', 'released')).toEqual(expected);
  });

  test.each([
    ['soon sees the raised manifest', 50],
    ['still takes the manifest for format 1', 36_000_000],
  ])('both write to data of format 1, while the released version %s', async (_name, milliseconds) => {
    stopSweeping();
    jest.replaceProperty(released.timing, 'recheckInterval', milliseconds);
    const calls = [
      ...randomCalls(1200),
      ...KEYS.flatMap((key) => [
        ['packGetBuffer', key],
        ['packPexpiretime', key],
      ]),
    ];
    async function outcome(second) {
      await servers.onAll('flushall', 'sync');
      const clients = [connect('released'), connect(second)];
      expect(await clients[0].packDefine('n', { buckets: 2 })).toMatchObject({ format: 1 });
      const replies = await replay(calls, (i) => clients[i < 500 ? 0 : i % 2]);
      servers.disconnect();
      return replies;
    }
    const expected = await outcome('released');
    expect(await outcome('current')).toEqual(expected);

    // No entry is left in a hash that ends before it does.
    const redis = connect('current');
    for (const { key, ttl } of await servers.hashes()) {
      const deadlines = (await redis.hvalsBuffer(key)).map((value) =>
        value[0] === 0xf9 ? value.readUIntBE(1, 6) : Infinity,
      );
      expect(ttl < 0 ? Infinity : Date.now() + ttl + 1000).toBeGreaterThanOrEqual(Math.max(...deadlines));
    }
    await redis.packUpgrade('n');
    expect([await servers.unseparated(), await servers.promoted()]).toEqual([[], []]);
    const reads = -2 * KEYS.length;
    expect(await replay(calls.slice(reads), () => redis)).toEqual(expected.slice(reads));
  });

  describe.each([
    ['released', 'current'],
    ['current', 'released'],
  ])('the %s version writes, and the %s version has no options', (first, second) => {
    let writer, other;
    beforeEach(() => {
      [writer, other] = [first, second].map((version) => connect(version, { enableAutoPipelining: true }));
    });

    test.each([...LAYOUTS, ['the defaults', {}]])(
      'it reads, scans and drops everything: %s',
      async (_name, options) => {
        const layout = await writer.packDefine('n', options);
        const values = KEYS.map((_, i) => Buffer.from(VALUES[i % VALUES.length]));
        await Promise.all(
          KEYS.map((key, i) => writer.packSet('n', key, values[i], ...(i % 2 ? ['EX', 1000 * i] : []))),
        );

        expect(await other.packMgetBuffer('n', KEYS)).toEqual(values);
        const ttls = await Promise.all(KEYS.map((key) => other.packTtl('n', key)));
        expect(ttls.map((ttl) => (ttl < 0 ? ttl : Math.ceil(ttl / 1000)))).toEqual(
          KEYS.map((_, i) => (i % 2 ? i : -1)),
        );
        const scanned = await scanAll((cursor) => other.packScanBuffer('n', cursor, 'COUNT', 1000));
        expect(scanned.sort(Buffer.compare)).toEqual(KEYS.map((key) => Buffer.from(key)).sort(Buffer.compare));
        expect(await other.packDefine('n')).toMatchObject(
          Object.fromEntries(
            ['format', 'buckets', 'grow', 'compactKeys', 'dictionaries'].map((name) => [name, layout[name]]),
          ),
        );
        await other.packDrop('n');
        expect(await servers.keys()).toEqual([]);
      },
    );

    test('it sees entries expire, and sweeps them', async () => {
      await writer.packDefine('n', { buckets: 1 });
      await writer.packSet('n', 'lasting', 1, 'EX', 1000);
      await writer.packSet('n', 'brief', 1, 'PX', 20);
      await until(async () => (await other.packGet('n', 'brief')) === null);
      expect([await other.packSweep('n'), await other.packCount('n')]).toEqual([1, 1]);
    });

    test('it fetches a dictionary that is added while it runs', async () => {
      await other.packSet('n', 'k0', record(0));
      const train = first === 'released' ? released.trainDictionary : trainDictionary;
      await writer.packDefine('n', { dictionaries: [train(range(100).map(record))] });
      await writer.packSet('n', 'k1', record(1));
      await expectHolds(other, 'n', pairs(2, record));
    });

    test('it keeps to grow: false', async () => {
      await writer.packDefine('n', { buckets: 1, grow: false });
      await writer.packMset('n', pairs(16));
      await expectHolds(other, 'n', pairs(16));
      await expect(other.packSet('n', 'one more', 1)).rejects.toMatchObject(failure('BUCKET_FULL'));
    });

    test('it resumes a scan', async () => {
      await writer.packDefine('n', { buckets: 3 });
      await writer.packMset('n', pairs(300));
      let calls = 0;
      const found = await scanAll((cursor) => (calls++ % 2 ? other : writer).packScan('n', cursor, 'COUNT', 20));
      expect(calls).toBeGreaterThan(2);
      expect(found.sort()).toEqual([...pairs(300).keys()].sort());
    });

    test('both count and grow the buckets at once, and nothing is lost', async () => {
      await writer.packDefine('n', { buckets: 2 });
      await writer.packSet('n', 'count', '9007199254740993', 'EX', 1000);
      const entries = pairs(600, (i) => 'x'.repeat(i % 90));
      const work = async (client, share) => {
        for (const batch of range(15)) {
          const own = [...entries].slice(share * 300 + batch * 20).slice(0, 20);
          await Promise.all(
            own.flatMap(([key, value]) => [client.packSet('n', key, value), client.packIncr('n', 'count')]),
          );
        }
      };
      await Promise.all([writer, other].map(work));
      for (const client of [writer, other]) {
        await expectHolds(client, 'n', entries.set('count', '9007199254741593'));
        expect(await client.packTtl('n', 'count')).toBeGreaterThan(0);
      }
      expect(await servers.promoted()).toEqual([]);
    });
  });
});

describe.each(TOPOLOGIES)('models and routes, %s', (topology) => {
  const servers = useDeployment(topology);
  const SESSIONS = new Map<string, string>(range(200).map((i) => sessions(200).entry(i)));
  const [[, VALUE]] = SESSIONS;

  async function fill(redis) {
    await redis.packDefine('n', { buckets: 4 });
    await redis.packMset('n', SESSIONS);
  }

  const orders = [
    [PREVIOUS, 'the current version'],
    ['the current version', PREVIOUS],
  ];

  describe.each(orders)('%s leads, and %s follows', (first, second) => {
    let leader, follower;
    beforeEach(() => {
      [leader, follower] = [first, second].map((version) => servers.connect({}, VERSIONS[version]));
    });

    test('a model that is learned while it runs codes its values too', async () => {
      await fill(follower);
      expect(await leader.packCompress('n')).toMatchObject({ learned: true, rewritten: SESSIONS.size });
      await expectHolds(follower, 'n', SESSIONS);
      const isCoded = async () => (await storedValues(leader, 'n', ['new']))[0][0] === 0xfb;
      await until(async () => (await follower.packSet('n', 'new', VALUE)) && isCoded());
      expect([await leader.packGet('n', 'new'), await leader.packDelex('n', 'new', 'IFEQ', VALUE)]).toEqual([VALUE, 1]);
    });

    test('values stay readable under a model that has left a full list', async () => {
      await fill(leader);
      await leader.packCompress('n');
      const manifest = JSON.parse(await leader.get('n:packhash'));
      const models = range(33, 100_000).map((id) => ({ id: `${id}`, entries: 1, ratio: 1 }));
      await leader.set('n:packhash', JSON.stringify({ ...manifest, models }));
      await expectHolds(follower, 'n', SESSIONS);

      // Once both have seen the list, neither undoes what the other makes of it.
      const texts = [];
      for (const client of [leader, follower, leader, follower]) {
        await client.packDefine('n', { compress: true });
        texts.push(await client.get('n:packhash'));
      }
      expect(new Set(texts.slice(1)).size).toBe(1);
    });

    test('both count on routed keys during a move in and a move back, and nothing is lost', async () => {
      const clients = [leader, follower];
      for (const client of clients) await client.packRoute('n', 's:*');
      const keys = range(20).map((i) => `s:${i}`);
      await Promise.all(keys.map((key) => leader.set(key, 0, 'PXAT', DEADLINE)));
      let count = 0;
      for (const back of [false, true]) {
        let isOver = false;
        const moving = leader.packMove('n', { back }).finally(() => (isOver = true));
        const counting = until(async () => {
          const client = clients[count++ % 2];
          expect(await Promise.all(keys.map((key) => client.incr(key)))).toEqual(keys.map(() => count));
          return isOver;
        });
        const [{ changed }] = await Promise.all([moving, counting]);
        // A move leaves a key that changes during each of its tries to the next move.
        if (changed > 0) await leader.packMove('n', { back });
        expect([(await servers.keys('s:*')).length, await follower.packCount('n')]).toEqual(back ? [20, 0] : [0, 20]);
      }
      const unrouted = servers.connect();
      for (const key of keys) {
        expect([await unrouted.get(key), (await unrouted.pttl(key)) > 0]).toEqual([`${count}`, true]);
      }
    });
  });
});

const VERSION_1 = COMMITS.filter((commit) => RELEASES[commit] < 3);

describe.each(VERSION_1.flatMap((commit) => TOPOLOGIES.map((topology) => [commit, topology])))(
  '%s, %s',
  (commit, topology) => {
    const servers = useDeployment(topology, limits(16));
    const connectOld = () => servers.connect({}, VERSIONS[commit]);
    const refusal = failure('UNSUPPORTED_FORMAT');

    test.each([
      ['no options', (redis) => redis.packDefine('n')],
      ['a size', (redis) => redis.packDefine('n', { buckets: 2 })],
      ['grow: false', (redis) => redis.packDefine('n', { buckets: 2, grow: false })],
      ['a route', (redis) => redis.packRoute('n', 's:*', { start: 'packed' })],
    ])('refuses a new namespace with %s', async (_name, define) => {
      const redis = servers.connect();
      await define(redis);
      await redis.packSet('n', 'a', 1);
      const before = await servers.keys();
      await expect(connectOld().packGet('n', 'a')).rejects.toMatchObject(refusal);
      await expect(connectOld().packSet('n', 'a', 2)).rejects.toMatchObject(refusal);
      expect([await servers.keys(), await redis.packGet('n', 'a')]).toEqual([before, '1']);
    });

    test('keeps its namespace while this version only reads, and refuses it after the first write', async () => {
      const [old, redis, entries] = [connectOld(), servers.connect(), pairs(100)];
      await old.packDefine('n', { buckets: 1 });
      await Promise.all([...entries].map((entry, i) => old.packSet('n', ...entry, ...(i % 2 ? ['EX', 1000] : []))));
      await redis.packDefine('n');
      for (const client of [redis, old, connectOld()]) await expectHolds(client, 'n', entries);

      await redis.packSet('n', 'k1', 'v1', 'EX', 1000);
      for (const client of [old, connectOld()]) {
        await expect(client.packGet('n', 'k1')).rejects.toMatchObject(refusal);
        await expect(client.packSet('n', 'k2', 'lost')).rejects.toMatchObject(refusal);
        await expect(client.packDel('n', 'k3')).rejects.toMatchObject(refusal);
      }

      servers.disconnect();
      const later = servers.connect();
      await later.del('n:packhash');
      await expect(connectOld().packDefine('n', { buckets: 1 })).rejects.toMatchObject({ name: 'PackError' });
      await later.packDefine('n', { buckets: 1 });
      await expectHolds(later, 'n', entries);
    });

    test('cannot take a coded value while it runs, and a format 1 manifest that it stores is raised again', async () => {
      const [old, redis] = [connectOld(), servers.connect()];
      const entries = new Map<string, string>(range(200).map((i) => sessions(200).entry(i)));
      const [[key, value]] = entries;
      const listed = async () => (JSON.parse(await redis.get('n:packhash')).models ?? []).map(({ id }) => id);
      await old.packDefine('n', { buckets: 4 });
      await old.packMset('n', entries);
      const format1 = await redis.get('n:packhash');
      await redis.packCompress('n');
      const models = await listed();

      // This is what it writes when it finds the manifest evicted.
      await redis.set('n:packhash', format1);
      await expect(old.packGetdel('n', key)).rejects.toMatchObject(refusal);
      old.disconnect();
      await expectHolds(servers.connect(), 'n', entries);
      await until(async () => (await redis.packSet('n', key, value)) && (await listed()).length > 0);
      expect([await listed(), await redis.packDefine('n')]).toMatchObject([models, { format: 3 }]);
    });
  },
);
