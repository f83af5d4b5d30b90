// What has to work on any hosted server, and behind any proxy.
import { expectHolds, pairs, scanAll } from './harness';

export const closesOf = (redis) => {
  const closes = [];
  redis.on('close', () => closes.push(1));
  return closes;
};

/** Single, merged, bulk, pipelined and whole-namespace calls. Each write is read back in another way. */
export async function useEverything(redis, name) {
  const entries = pairs(100, (i) => `${i}`.repeat(i % 40));
  const keys = [...entries.keys()];
  expect(await redis.packSet(name, 'k0', 'old')).toBe('OK');
  await Promise.all(keys.map((key) => redis.packSet(name, key, 'merged', 'EX', 100)));
  expect(await redis.packMget(name, keys)).toEqual(keys.map(() => 'merged'));
  await redis.packMset(name, entries);
  expect(await Promise.all(keys.map((key) => redis.packGet(name, key)))).toEqual([...entries.values()]);
  const piped = await redis.pipeline(keys.map((key) => ['packGet', name, key])).exec();
  expect(piped).toEqual([...entries.values()].map((value) => [null, value]));
  expect(await redis.multi().packIncr(name, 'n').packExpire(name, 'n', 100).exec()).toEqual([
    [null, 1],
    [null, 1],
  ]);
  expect(await redis.packDel(name, 'n', ...keys.slice(75))).toBe(26);
  expect((await scanAll((cursor) => redis.packScan(name, cursor))).sort()).toEqual(keys.slice(0, 75).sort());
  expect([await redis.packCount(name), await redis.packSweep(name)]).toEqual([75, 0]);
  expect(await redis.packStats(name)).toMatchObject({ entries: 75 });
}

/** Declares the tests for a proxy over three shards. */
export function testBehindProxy(startProxy) {
  test.each(['n', '{n}'])('no read of %s is stale', async (name) => {
    const proxy = await startProxy();
    const redis = proxy.connect();
    const closes = closesOf(redis);
    await redis.packDefine(name, { buckets: 50 });
    await useEverything(redis, name);
    expect(await proxy.connect().packGet(name, 'k2')).toBe('22');
    const sizes = () => Promise.all(proxy.shards.map(({ admin }) => admin.dbsize()));
    if (name === 'n') expect(Math.min(...(await sizes()))).toBeGreaterThan(5);
    await redis.packDrop(name);
    expect([await sizes(), closes]).toEqual([[0, 0, 0], []]);
  });

  test('a pipeline may mix native commands with steps over several shards', async () => {
    const redis = (await startProxy()).connect();
    await redis.packDefine('n', { buckets: 50 });
    const pipeline = redis.pipeline().incr('a').packMset('n', pairs(20)).incr('a').packGet('n', 'k7');
    expect((await pipeline.exec()).map(([error, reply]) => error ?? reply)).toEqual([1, 'OK', 2, 'v7']);
    await expectHolds(redis, 'n', pairs(20));
  });

  test('the tools that need SCAN fail by its name', async () => {
    const redis = (await startProxy()).connect();
    await redis.packDefine('users', { buckets: 4 });
    await redis.set('user:1', 'a');
    await expect(redis.packImport('users', { prefix: 'user:' })).rejects.toThrow(/scan/i);
    expect(await redis.get('user:1')).toBe('a');
  });
}
