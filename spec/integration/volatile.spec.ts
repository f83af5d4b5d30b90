// A full server under the policies that evict only keys with a TTL.
import { randomBytes } from 'node:crypto';
import { thinned } from '../support/cases';
import {
  about,
  expectHolds,
  infoNumber,
  pairs,
  range,
  SOAK,
  TOPOLOGIES,
  until,
  useDeployment,
} from '../support/harness';

const POLICIES = ['volatile-lru', 'volatile-lfu', 'volatile-random', 'volatile-ttl'];

/** Each count is at least twice what fits into the room. */
const SIZES = [
  ['short', 40, 30_000],
  ['long', 300, 8000],
];
const ROOM = 900_000;
const BATCH = 100;

describe('a cache with one lasting entry in 100', () => {
  // Redis 8 needs this setting. See "Eviction" in docs/operating.md.
  const servers = useDeployment('standalone', { 'maxmemory-samples': 20 });

  const WAYS = {
    async 'a route'(redis) {
      await redis.packRoute('n', 'c:*', { start: 'packed', compress: false });
      return (key, value, isLasting) => redis.set(`c:${key}`, value, ...(isLasting ? [] : ['EX', 1000]));
    },
    async 'no options, and SET before EXPIRE'(redis) {
      await redis.packDefine('n');
      return (key, value, isLasting) =>
        Promise.all([redis.packSet('n', key, value), isLasting || redis.packExpire('n', key, 1000)]);
    },
  };
  const cases = POLICIES.flatMap((policy) => SIZES.map((size) => [policy, 'a route', ...size]));
  cases.push(...SIZES.map((size) => ['volatile-lru', 'no options, and SET before EXPIRE', ...size]));

  test.each(thinned(cases, 9))(
    'goes on evicting under %s, with %s and %s values',
    async (policy, way, _size, bytes, count) => {
      const [admin] = servers.admins;
      const redis = servers.connect({ enableAutoPipelining: true });
      await servers.configure({ 'maxmemory-policy': policy });
      const write = await WAYS[way](redis);
      const lasting = new Map();
      async function writeFrom(first) {
        const writes = range(BATCH, first).map((i) => {
          const value = randomBytes(bytes * 0.75).toString('base64');
          if (i === first) lasting.set(`k${i}`, value);
          return write(`k${i}`, value, i === first);
        });
        await Promise.all(writes);
      }
      await writeFrom(0);
      const evicted = () => infoNumber(admin, 'stats', 'evicted_keys');
      const before = await evicted();
      await admin.config(
        'SET',
        'maxmemory',
        (await infoNumber(admin, 'memory', 'used_memory')) + ROOM * (SOAK ? 3 : 1),
      );
      const total = count * (SOAK ? 4 : 1);
      for (let first = BATCH; first < total; first += BATCH) await writeFrom(first);

      expect(await admin.set('of another client', 1)).toBe('OK');
      expect((await evicted()) - before).toBeGreaterThan(20);
      await expectHolds(redis, 'n', lasting);
      await admin.config('SET', 'maxmemory', 0);
      expect(await servers.unseparated()).toEqual([]);
      const { entries, warnings } = await redis.packStats('n');
      expect(entries).toBeLessThan(total * 0.75);
      expect(entries).toBeGreaterThan(lasting.size * 2);
      expect(warnings.map(({ code }) => code)).not.toContain('NEEDS_UPGRADE');
    },
  );
});

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);
  const entries = pairs(600, (i) => `${i}`.padEnd(i % 2 ? 100 : 55, '-'));

  test('evicting every entry with a TTL leaves all the others', async () => {
    const redis = servers.connect({ enableAutoPipelining: true });
    await servers.configure({ 'maxmemory-policy': 'volatile-lru', 'maxmemory-samples': 20 });
    expect(await redis.packDefine('n', { buckets: 3 })).toMatchObject({ format: 3 });
    await Promise.all([...entries].map(([key, value]) => redis.packSet('n', key, value, 'EX', 1000)));
    const kept = new Map([...entries].slice(0, 100));
    await Promise.all(
      [...kept].map(([key, value], i) => (i % 4 < 2 ? redis.packPersist('n', key) : redis.packSet('n', key, value))),
    );
    await servers.configure({ maxmemory: 1 });
    // Redis evicts a little before each command.
    await until(async () => (await redis.packCount('n')) <= kept.size);
    await expectHolds(redis, 'n', kept);
  });

  describe.each([
    ['a size', {}],
    ['compress', { compress: true }],
  ])('a full server changes TTLs in a namespace with %s', (_name, options) => {
    test.each(['a running client', 'a new client', 'a new client with no CONFIG'])('for %s', async (who) => {
      const writer = servers.connect({ enableAutoPipelining: true });
      await writer.packDefine('n', { buckets: 3, ...options });
      await writer.packDefine('ungrown', { buckets: 3, ...options });
      await Promise.all(
        [...entries].map(([key, value], i) => writer.packSet('n', key, value, ...(i < 300 ? ['EX', 100] : []))),
      );
      await writer.packSet('ungrown', 'a', 1);
      await servers.onAll('acl', 'setuser', 'app', 'on', '>pw', '~*', '+@all', '-config');
      await servers.configure({ maxmemory: 1 });
      const user = who.endsWith('CONFIG') ? { username: 'app', password: 'pw' } : {};
      const redis = who === 'a running client' ? writer : servers.connect(user);

      for (const key of ['k0', 'k1', 'k400', 'k401']) {
        expect([await redis.packExpire('n', key, 5000), await redis.packTtl('n', key)]).toEqual([1, about(5000)]);
        expect([await redis.packPersist('n', key), await redis.packTtl('n', key)]).toEqual([1, -1]);
        expect([await redis.packGetex('n', key, 'EX', 50), await redis.packTtl('n', key)]).toEqual([
          entries.get(key),
          about(50),
        ]);
        expect(await redis.packGetex('n', key, 'PERSIST')).toBe(entries.get(key));
      }
      expect(await redis.packExpire('ungrown', 'a', 100)).toBe(1);

      // A write that shares a script with them is still refused.
      const calls = [redis.packExpire('n', 'k2', 5000), redis.packSet('n', 'k2', 'new'), redis.packSet('n', 'new', 1)];
      const refused = expect.stringMatching(/^OOM/);
      expect(await Promise.all(calls.map((call) => call.catch(({ message }) => message)))).toEqual([
        1,
        refused,
        refused,
      ]);
      await expectHolds(redis, 'n', entries);
      expect(await servers.promoted()).toEqual([]);
    });
  });

  test('a full server renews a routed session, for a client that starts then', async () => {
    const [writer, redis] = [servers.connect(), servers.connect()];
    await writer.packRoute('n', 's:*', { start: 'packed' });
    await writer.set('s:a', 'ada', 'EX', 100);
    await servers.configure({ maxmemory: 1 });
    await redis.packRoute('n', 's:*', { start: 'packed' });
    const replies = [await redis.expire('s:a', 500), await redis.persist('s:a'), await redis.getex('s:a', 'EX', 900)];
    expect([...replies, await redis.ttl('s:a'), await servers.keys('s:*')]).toEqual([1, 1, 'ada', about(900), []]);
  });
});
