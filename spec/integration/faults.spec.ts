import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { fnv1a } from '../../lib';
import { thinned } from '../support/cases';
import {
  expectHolds,
  infoNumber,
  limits,
  pairs,
  range,
  seeded,
  SOAK,
  until,
  useDeployment,
  useThrowaways,
} from '../support/harness';

const start = useThrowaways();
const servers = useDeployment();

test('kill -9 loses no acknowledged write under appendfsync always', async () => {
  const durable = await start('standalone', { appendonly: 'yes', appendfsync: 'always', ...limits(16) });
  const redis = durable.connect({ maxRetriesPerRequest: null });
  await redis.packDefine('n', { buckets: 2 });
  const acknowledged = new Map();
  let [next, stopped] = [0, false];
  const writers = range(16).map(async () => {
    while (!stopped) {
      const [key, value] = [`k${next}`, 'x'.repeat(next++ % 80)];
      await redis.packSet('n', key, value, 'EX', 3600);
      acknowledged.set(key, value);
    }
  });
  for (const round of range(SOAK ? 20 : 2, 1)) {
    await until(() => acknowledged.size > round * 400);
    await durable.target.restart();
  }
  stopped = true;
  await Promise.all(writers);
  await expectHolds(redis, 'n', acknowledged);
  expect(await redis.packCount('n')).toBe(acknowledged.size);
  expect(await durable.promoted()).toEqual([]);
});

test('limits are discovered again after a reconnect', async () => {
  const redis = servers.connect();
  await redis.packDefine('n', { buckets: 1 });
  await servers.configure(limits(8));
  const closed = new Promise((resolve) => redis.once('close', resolve));
  redis.disconnect(true);
  await closed;
  await redis.packMset('n', pairs(100));
  expect(await servers.promoted()).toEqual([]);
});

test.each([false, true])(
  'a full server refuses writes whole, and serves the rest (merged: %s)',
  async (enableAutoPipelining) => {
    await servers.configure(limits(8));
    const redis = servers.connect({ enableAutoPipelining });
    for (const [name, count] of [
      ['full', 8],
      ['grown', 100],
    ]) {
      await redis.packDefine(name, { buckets: 1 });
      await redis.packMset(name, pairs(count));
    }
    await redis.packSet('grown', 'timed', 1, 'EX', 100);
    const shape = async () => (await servers.hashes()).map(({ key, encoding, size }) => [key, encoding, size]);
    const before = await shape();
    await servers.configure({ maxmemory: 1 });

    const writes = ['full', 'grown'].flatMap((name) => [
      ...range(20).map((i) => redis.packSet(name, `new${i}`, 1)),
      redis.packSet(name, 'k0', 'x'.repeat(100)),
      redis.packSet(name, 'k0', 1, 'EX', 5),
      redis.packIncrbyfloat(name, 'sum', 1),
      redis.packMset(name, pairs(3)),
    ]);
    for (const { reason } of await Promise.allSettled([...writes, redis.packSet('unopened', 'a', 1)])) {
      expect(reason?.message).toMatch(/^OOM/);
    }
    expect(await shape()).toEqual(before);

    const mixed = [
      redis.packDel('grown', 'k1'),
      redis.packSet('grown', 'k1', 1),
      redis.packExpire('grown', 'timed', 0),
      redis.packSet('grown', 'k2', 1),
      redis.packGetdel('full', 'k1'),
    ];
    const outcomes = await Promise.all(mixed.map((call) => call.catch(({ message }) => message.slice(0, 3))));
    expect(outcomes).toEqual([1, 'OOM', 1, 'OOM', 'v1']);
    const fresh = servers.connect();
    expect([await fresh.packGet('grown', 'k2'), await fresh.packSweep('grown'), await fresh.packDrop('grown')]).toEqual(
      ['v2', 0, 'OK'],
    );
  },
);

const POLICIES = [
  'allkeys-lru',
  'allkeys-lfu',
  'allkeys-random',
  ...(process.env.SERVER === 'redis-8.8' ? ['allkeys-lrm'] : []),
];

test.each(thinned(POLICIES, 3))('eviction under %s gives misses, never an old value', async (policy) => {
  await servers.configure(limits(16));
  const redis = servers.connect({ enableAutoPipelining: true });
  await redis.packDefine('n', { buckets: 16 });
  await servers.onAll('config', 'resetstat');
  const random = seeded(3);
  const model = new Map();
  const stale = [];
  let hits = 0;
  for (const round of range(SOAK ? 5000 : 700)) {
    if (round === 300) {
      await servers.configure({
        'maxmemory-policy': policy,
        maxmemory: await infoNumber(redis, 'memory', 'used_memory'),
      });
    }
    const calls = range(50).map(async (i) => {
      const key = `k${random(16_000)}`;
      const expected = model.get(key);
      if (i % 2 === 0) {
        model.set(key, `${round}.${i}`.padEnd(random(4) ? 60 : 200));
        await redis.packSet('n', key, model.get(key));
      } else if (i % 10 === 1) {
        model.delete(key);
        await redis.packDel('n', key);
      } else {
        const value = await redis.packGet('n', key);
        if (value === null) return;
        hits++;
        if (value !== expected) stale.push({ key, value, expected });
      }
    });
    await Promise.all(calls);
  }
  expect(stale).toEqual([]);
  expect(hits).toBeGreaterThan(50);
  expect(await infoNumber(redis, 'stats', 'evicted_keys')).toBeGreaterThan(50);
});

test('eight processes open and fill one new namespace at once', async () => {
  const script = join(__dirname, '../support/filler.js');
  const outputs = await Promise.all(
    range(8).map((i) => promisify(execFile)(process.execPath, [script, servers.target.url, `${i}`])),
  );
  expect(new Set(outputs.map(({ stdout }) => stdout)).size).toBe(1);
  const entries = new Map(range(8).flatMap((worker) => range(1500).map((i) => [`${worker}:${i}`, 'x'.repeat(i % 80)])));
  await expectHolds(servers.connect(), 'n', entries);
  expect(await servers.promoted()).toEqual([]);
});

test('thousands of keys with one FNV hash spread over leaves', async () => {
  // After the blocks before them, the two blocks of a pair take the hash to the same state. So each pair doubles the keys.
  const twins = `3ck52 mk4c9, et26a 7ydxp, esl7v zch5g, 35eb6 e0iwl, h3o0a 694i5, fhr8u gfz4f,
    vcwbh dkut2, blcqm u65py, 84o9a qfz0p, lr09t 2ufae, 6ke0h ah8jm, 1e0nj caa6u`;
  let keys = [''];
  for (const pair of twins.split(','))
    keys = keys.flatMap((key) =>
      pair
        .trim()
        .split(' ')
        .map((block) => key + block),
    );
  expect([new Set(keys).size, new Set(keys.map((key) => fnv1a(key))).size]).toEqual([4096, 1]);
  const redis = servers.connect();
  await redis.packDefine('n', { buckets: 1024 });
  const entries = new Map(keys.map((key, i) => [key, `${i}`]));
  await redis.packMset('n', entries);
  await expectHolds(redis, 'n', entries);
  expect((await servers.hashes()).filter(({ encoding, key }) => encoding === 'hashtable' || key.endsWith('+'))).toEqual(
    [],
  );
});
