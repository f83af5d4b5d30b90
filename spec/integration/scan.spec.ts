import { expectHolds, limits, pairs, range, scanAll, TOPOLOGIES, useDeployment } from '../support/harness';

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology, limits(16));
  let redis;
  beforeEach(() => {
    redis = servers.connect({ keyPrefix: 'app:' });
  });

  test('a scan misses nothing while buckets grow, and another client resumes it', async () => {
    const other = servers.connect({ keyPrefix: 'app:' });
    await redis.packDefine('n', { buckets: 40 });
    await redis.packMset('n', pairs(400));
    let calls = 0;
    const found = await scanAll(async (cursor) => {
      if (calls++ < 100)
        await redis.packMset(
          'n',
          range(30).flatMap((i) => [`new${calls}.${i}`, 'x'.repeat(i * 3)]),
        );
      return (calls % 2 ? redis : other).packScan('n', cursor, 'match', 'k*', 'count', 5);
    });
    expect(new Set(found)).toEqual(new Set(pairs(400).keys()));
  });

  test('a resumed scan does not read the orphans of a lost header', async () => {
    await redis.packDefine('n', { buckets: 1 });
    await redis.packMset('n', pairs(500));
    const [cursor] = await redis.packScan('n', 0, 'COUNT', 50);
    await redis.del('n:0');
    await redis.packSet('n', 'new', 1, 'EX', 100);
    expect(await redis.packScan('n', cursor)).toEqual(['0', []]);
  });

  test('a call does bounded work, also in an adopted hash table', async () => {
    await redis.hset('n:0', pairs(3000));
    await redis.packDefine('n', { buckets: 1 });
    const found = await scanAll(async (cursor) => {
      const reply = await redis.packScan('n', cursor, 'COUNT', 50);
      expect(reply[1].length).toBeLessThan(200);
      return reply;
    });
    expect(new Set(found).size).toBe(3000);
    await redis.packDefine('empty', { buckets: 1024 });
    expect(await redis.packScan('empty', 0)).toEqual([expect.stringMatching(/^[1-9]\d*$/), []]);
  });

  test.each([
    [['x'], 'invalid cursor'],
    [[-1], 'invalid cursor'],
    [[0, 'COUNT', 0], 'syntax error'],
    [[0, 'COUNT', 'many'], 'not an integer'],
    [[0, 'MATCH'], 'syntax error'],
  ])('packScan refuses %j', async (args, message) => {
    await expect(redis.packScan('n', ...args)).rejects.toThrow(message);
  });

  test('packEntries gives every entry', async () => {
    const entries = pairs(3000, (i) => 'é'.repeat(i % 50));
    await redis.packMset('n', entries);
    const found = [];
    for await (const entry of redis.packEntries('n')) found.push(entry);
    expect([found.length, new Map(found)]).toEqual([3000, entries]);
  });

  test.each(['users', 'user*', 'user[s]'])('clearing and dropping %s touches no other name', async (name) => {
    const neighbours = ['users2', 'users:eu', 'users:1', 'users', 'user*'].filter((other) => other !== name);
    const fill = async (namespace, count) => {
      await redis.packDefine(namespace, { buckets: 2 });
      await redis.packMset(
        namespace,
        pairs(count, (i) => 'x'.repeat(i % 80)),
      );
    };
    for (const other of neighbours) await fill(other, 50);
    await redis.set(`${name}:config`, 'mine');
    const others = await servers.keys();

    await fill(name, 2000);
    expect(await redis.packCount(name)).toBe(2000);
    expect(await redis.packClear(name)).toBe('OK');
    expect(await servers.keys()).toEqual([...others, `app:${name}:packhash`].sort());
    await fill(name, 50);
    expect(await redis.packDrop(name)).toBe('OK');
    expect(await servers.keys()).toEqual(others);
    expect(await redis.packDefine(name, { expectedKeys: 120 })).toMatchObject({ buckets: 10 });
  });

  test('packClear takes its place among un-awaited calls', async () => {
    await Promise.all([redis.packSet('n', 'gone', 1), redis.packClear('n'), redis.packMset('n', pairs(500))]);
    await expectHolds(redis, 'n', pairs(500).set('gone', null));
  });
});
