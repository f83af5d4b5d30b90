// What is unpacked takes memory that the server may not have, so it has to be bounded and packed again.
import { timing } from '../../lib/timing';
import { infoNumber, range, sleep, TOPOLOGIES, until, useDeployment, useShortWaits } from '../support/harness';
import { HASHES, packNow, packUsers, user } from '../support/hashes';

useShortWaits();

const LIST = 'n:packhash:unpacked';

function useRoutes(topology) {
  const servers = useDeployment(topology);
  const routed = async (options = {}) => {
    const client = servers.connect();
    await client.packRoute('n', 'u:*', { ...HASHES, start: 'packed', ...options });
    return client;
  };
  const withUsers = async (count = 10) => {
    const redis = await routed();
    await packUsers(redis, count);
    return redis;
  };
  return { servers, routed, withUsers, ordinary: () => servers.keys('u:*') };
}

let real;
beforeEach(() => void (real = { ...timing }));
afterEach(() => {
  Object.assign(timing, real);
  jest.restoreAllMocks();
});

describe.each(TOPOLOGIES)('%s', (topology) => {
  const { servers, routed, withUsers, ordinary } = useRoutes(topology);

  test('a read, and a write that fails, leave nothing', async () => {
    const redis = await withUsers();
    await redis.set('u:text', 'a', 'EX', 500);
    const before = await servers.keys();
    await redis.restore('copy', 0, await redis.dumpBuffer('u:1'));
    expect(await redis.pfcount('u:text').catch(String)).toMatch(/WRONGTYPE/);
    await expect(redis.hincrby('u:2', 'name', 1)).rejects.toThrow(/not an integer/);
    await expect(redis.sadd('u:text', 1)).rejects.toThrow(/^WRONGTYPE/);
    expect(await ordinary()).toEqual([]);
    // On a Cluster the client lists a key before it knows that the write has failed.
    await packNow(redis);
    expect(await servers.keys()).toEqual(['copy', ...before]);
    expect(await Promise.all(['copy', 'u:1', 'u:2'].map((key) => redis.hgetall(key)))).toEqual([1, 1, 2].map(user));
  });

  test('a string is packed again after APPEND or RENAME, and keeps its TTL', async () => {
    const redis = await routed();
    await Promise.all(['{a}1', '{a}2', 'set'].map((key) => redis.set(`u:${key}`, 'a', 'EX', 500)));
    await Promise.all([redis.append('u:{a}1', 'b'), redis.rename('u:{a}2', 'u:{a}3'), redis.append('u:set', 'b')]);
    await redis.set('u:set', 'c');
    expect(await ordinary()).toEqual(['u:set', 'u:{a}1', 'u:{a}3']);
    await packNow(redis);
    expect([await ordinary(), await servers.keys(LIST), await redis.packCount('n')]).toEqual([[], [], 3]);
    expect(await Promise.all([redis.mget('u:{a}1', 'u:{a}2', 'u:{a}3'), redis.get('u:set')])).toEqual([
      ['ab', null, 'a'],
      'c',
    ]);
    expect([(await redis.ttl('u:{a}3')) > 400, await redis.ttl('u:set')]).toEqual([true, -1]);
  });

  test('a hash table that has just been resized is packed at the first try', async () => {
    const redis = await routed();
    const hashOf = (size) => Object.fromEntries(range(size).map((i) => [`f${i}`, `${i}`.repeat(i ? 1 : 100)]));
    const sizes = range(40).map((i) => i + 1);
    await Promise.all(sizes.map((size) => redis.hset(`u:${size}`, hashOf(size - 1 || 1))));
    await packNow(redis);
    await Promise.all(sizes.map((size) => redis.hset(`u:${size}`, `f${size - 1}`, hashOf(size)[`f${size - 1}`])));
    await packNow(redis);
    expect(await ordinary()).toEqual([]);
    expect(await Promise.all(sizes.map((size) => redis.hgetall(`u:${size}`)))).toEqual(sizes.map(hashOf));
  });

  test.each(['a running client', 'a sweep', 'a sweep with no list'])('%s packs what a writer has left', async (who) => {
    (await withUsers()).disconnect();
    const writer = await routed();
    await Promise.all([writer.hset('u:1', 'plan', 'x'), writer.hset('u:new', 'a', 1), writer.append('u:text', 'a')]);
    await until(async () => (await servers.connect().zcard(LIST)) === 3);
    writer.disconnect();
    expect(await ordinary()).toHaveLength(3);
    if (who === 'a sweep with no list') await servers.connect().del(LIST);
    timing.rest = 20;
    if (who === 'a running client') await routed();
    else await servers.connect().packSweep('n');
    if (who === 'a running client') await until(async () => (await servers.keys(LIST)).length === 0);
    expect([await ordinary(), await servers.keys(LIST)]).toEqual([[], []]);
    const redis = await routed();
    const reads = [redis.hget('u:1', 'plan'), redis.hget('u:new', 'a'), redis.get('u:text')];
    expect(await Promise.all(reads)).toEqual(['x', '1', 'a']);
  });

  test.each(['packClear', 'packDrop'])('%s removes the list of unpacked keys', async (method) => {
    const redis = await routed();
    await redis.hset('u:1', 'a', 1);
    await until(async () => (await servers.keys(LIST)).length === 1);
    await redis[method]('n');
    expect(await servers.keys(LIST)).toEqual([]);
  });
});

describe('on one server', () => {
  const { servers, routed, withUsers, ordinary } = useRoutes('standalone');
  const used = () => infoNumber(servers.admins[0], 'memory', 'used_memory');
  const warnings = () => {
    const { mock } = jest.spyOn(process, 'emitWarning').mockImplementation(() => {});
    return () => mock.calls.map(([, options]) => Object(options).code);
  };

  test('a write to each hash evicts nothing with 400 KB free, and a full server unpacks nothing', async () => {
    const keys = range(3000).map((i) => `u:${i}`);
    await (await withUsers(keys.length)).quit();
    const redis = await routed();
    await redis.hget('u:0', 'plan');
    const evicted = () => infoNumber(servers.admins[0], 'stats', 'evicted_keys');
    const evictedBefore = await evicted();
    await servers.configure({ 'maxmemory-policy': 'allkeys-lru', maxmemory: (await used()) + 400_000 });
    const counts = await Promise.all(keys.map((key) => redis.hincrby(key, 'logins', 1)));
    expect(await evicted()).toBe(evictedBefore);
    expect(counts).toEqual(keys.map((_, i) => Number(user(i).logins) + 1));

    await packNow(redis);
    await servers.configure({ 'maxmemory-policy': 'noeviction', maxmemory: 1 });
    const before = await servers.keys();
    const refusals = await Promise.all(keys.slice(0, 100).map((key) => redis.hset(key, 'a', 1).catch(String)));
    expect(refusals.filter((text) => !/OOM/.test(text))).toEqual([]);
    expect(await servers.keys()).toEqual(before);
  });

  describe('large hashes evict nothing', () => {
    const large = (i) => ({ ...user(i), bio: 'lorem '.repeat(1000) });
    const keysOf = (route, count) => range(count).map((i) => `${route}:${i}`);
    const increment = (redis, keys) => Promise.all(keys.map((key) => redis.hincrby(key, 'visits', 1)));
    const evicted = () => infoNumber(servers.admins[0], 'stats', 'evicted_keys');

    /** Gives a new client with a route for each letter, once another has packed these hashes. */
    async function afterPacking(letters, keys, hashOf) {
      const match = (letter) => [`n${letter}`, { ...HASHES, match: `${letter}:*`, start: 'packed' }];
      const [writer, redis] = [servers.connect(), servers.connect()];
      await writer.packRoute(Object.fromEntries(letters.map(match)));
      await Promise.all(keys.map((key, i) => writer.hset(key, hashOf(i))));
      await writer.quit();
      await redis.packRoute(Object.fromEntries(letters.map(match)));
      return redis;
    }

    async function evictedBy(free, work) {
      await servers.admins[0].eval("collectgarbage('collect')", 0);
      const before = await evicted();
      await servers.configure({ 'maxmemory-policy': 'allkeys-lru', maxmemory: (await used()) + free });
      await work();
      return (await evicted()) - before;
    }

    test('if the client was quiet while the server filled up', async () => {
      const keys = keysOf('a', 500);
      const redis = await afterPacking(['a'], keys, large);
      await increment(redis, keys.slice(0, 10));
      await packNow(redis, 'na');
      await sleep(2 * timing.recheckInterval);
      expect(await evictedBy(1e6, () => increment(redis, keys))).toBe(0);
    });

    test('if they follow small ones', async () => {
      const keys = keysOf('a', 700);
      const redis = await afterPacking(['a'], keys, (i) => (i < 20 ? { visits: 0 } : large(i)));
      expect(await evictedBy(1e6, () => increment(redis, keys))).toBe(0);
    });

    test('if a client has many routes', async () => {
      const letters = [...'abcdefgh'];
      const keys = range(400).map((i) => `${letters[i % 8]}:${i}`);
      const redis = await afterPacking(letters, keys, large);
      expect(await evictedBy(1e6, () => increment(redis, keys))).toBe(0);
    });

    test('if they are the second keys of transactions over two routes', async () => {
      const keys = [...keysOf('a', 300), ...keysOf('b', 300)];
      const redis = await afterPacking(['a', 'b'], keys, (i) => (i < 300 ? { visits: 0 } : large(i)));
      const both = (i) => redis.multi().hincrby(`a:${i}`, 'visits', 1).hincrby(`b:${i}`, 'visits', 1).exec();
      expect(await evictedBy(1e6, () => Promise.all(range(300).map(both)))).toBe(0);
    });

    test('while they are moved', async () => {
      const [redis, keys] = [servers.connect(), keysOf('a', 600)];
      await redis.packRoute('n', 'a:*', HASHES);
      await Promise.all(keys.map((key, i) => redis.hset(key, large(i))));
      expect(await evictedBy(1e6, () => redis.packMove('n', { force: true }))).toBe(0);
      expect([await servers.keys('a:*'), await redis.packCount('n')]).toEqual([[], 600]);
    });
  });

  test('a hash that a client without the route has split stays whole, and a routed client warns once', async () => {
    const [redis, foreign, codes] = [await withUsers(), servers.connect(), warnings()];
    await foreign.hincrby('u:1', 'logins', 1);
    expect(await redis.hgetall('u:1')).toEqual({ logins: '1' });
    expect(codes()).toEqual(['PACKHASH_CONFLICT']);
    await redis.hincrby('u:1', 'logins', 1);
    await redis.multi().expire('u:1', 500).hset('u:1', 'a', 1).exec();
    await redis.hset(
      'u:1',
      range(1300).flatMap(() => ['a', 2]),
    );
    await packNow(redis);
    await redis.packSweep('n');
    expect([await foreign.hgetall('u:1'), codes()]).toEqual([{ logins: '2', a: '2' }, ['PACKHASH_CONFLICT']]);
    await foreign.del('u:1');
    expect([await redis.hgetall('u:1'), (await redis.ttl('u:1')) > 400]).toEqual([user(1), true]);
  });

  test('a client warns once when a flush has stopped its route, and not after a move back', async () => {
    const [redis, codes] = [await routed({ start: undefined }), warnings()];
    Object.assign(timing, { everyoneKnows: 0, watch: 0 });
    for (const back of [false, true, false]) await redis.packMove('n', { force: true, back });
    await redis.set('u:1', 'a');
    expect(codes()).toEqual([]);
    await servers.onAll('flushall');
    await until(async () => (await redis.set('u:1', 'a')) && codes().length > 0);
    expect(codes()).toEqual(['PACKHASH_ROUTE_RESET']);
  });

  test('an export takes a string that is unpacked for the moment', async () => {
    const redis = await routed();
    await redis.set('u:1', 'a');
    await redis.append('u:1', 'b');
    await redis.packExport('n', { prefix: 'out:' });
    expect(await redis.get('out:1')).toBe('ab');
  });

  test('packing sends no del event for a key of the application', async () => {
    const [redis, listener, deleted] = [await withUsers(), servers.connect(), []];
    await servers.configure({ 'notify-keyspace-events': 'Eg' });
    // ioredis 5 reconnects if it subscribes during its handshake.
    await listener.ping();
    await listener.on('message', (_, key) => deleted.push(key)).subscribe('__keyevent@0__:del');
    await Promise.all([redis.hset('u:1', 'a', 1), redis.dump('u:2'), redis.append('u:text', 'a')]);
    await packNow(redis);
    await redis.multi().set('last', 1).del('last').exec();
    await until(() => deleted.includes('last'));
    await servers.configure({ 'notify-keyspace-events': '' });
    expect([await ordinary(), deleted.filter((key) => key.startsWith('u:'))]).toEqual([[], []]);
  });

  test("a new client's first write puts no placeholder in an overflow", async () => {
    const first = await routed({ compress: false });
    await first.set('u:1', 'a');
    const redis = await routed({ compress: false });
    await Promise.all([redis.append('u:1', 'b'), redis.hset('u:2', 'a', 1)]);
    expect(await servers.keys('*+')).toEqual([]);
  });

  test.each([
    ['its counter', ['*~:1']],
    ['its placeholder too', ['*~:1', '*[0-9]~']],
  ])('a pin holds after the loss of %s', async (_, lost) => {
    const [redis, other] = [await withUsers(), await routed()];
    await other.hset('u:1', 'plan', user(1).plan);
    const moved = redis.blmove('jobs', 'u:1', 'LEFT', 'LEFT', 0).catch(String);
    await until(async () => (await infoNumber(other, 'clients', 'blocked_clients')) === 1);
    for (const pattern of lost) expect(await servers.admins[0].del(await servers.keys(pattern))).toBe(1);
    await packNow(other);
    await other.packSweep('n');
    await other.lpush('jobs', 'a');
    expect([await moved, await other.hgetall('u:1')]).toEqual([expect.stringMatching(/WRONGTYPE/), user(1)]);
  });

  test('a blocking move outlasts its first pin, sees a string that is set meanwhile, and keeps its order', async () => {
    timing.pin = 2400;
    const [redis, other] = [await routed(), await routed()];
    const began = performance.now();
    expect(await redis.brpoplpush('jobs', 'u:1', 1)).toBeNull();
    expect(performance.now() - began).toBeGreaterThan(990);
    const replies = [redis.blmove('jobs', 'u:1', 'LEFT', 'LEFT', 0).catch(String), redis.llen('jobs')];
    await sleep(timing.pin + 100);
    await other.set('u:1', 'a');
    await other.lpush('jobs', 'a');
    expect(await Promise.all(replies)).toEqual([expect.stringMatching(/WRONGTYPE/), 1]);
    expect(await redis.blmove('jobs', 'u:2', 'LEFT', 'LEFT', 0)).toBe('a');
    await redis.packSweep('n');
    expect([await ordinary(), await redis.get('u:1')]).toEqual([['u:2'], 'a']);
  });
});
