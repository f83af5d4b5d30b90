// The commands that only newer servers have. spec/interop/redis-8.spec.ts compares their replies with Redis 8.8's.
import { BYTES, ENTRIES } from '../support/commands';
import { about, failure, limits, pairs, range, SOAK, TOPOLOGIES, useDeployment } from '../support/harness';

const UPDATES = SOAK ? 1000 : 20;

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology, limits(ENTRIES, BYTES));
  let redis;
  beforeEach(() => (redis = servers.connect()));

  test.each(['IFDEQ', 'IFDNE'])('%s is refused by name, and changes nothing', async (condition) => {
    await redis.packSet('n', 'a', 1);
    const refusal = failure('UNSUPPORTED_CALL', new RegExp(`${condition} compares a digest`));
    await expect(redis.packSet('n', 'a', 2, condition, '00')).rejects.toMatchObject(refusal);
    await expect(redis.packDelex('n', 'a', condition, '00')).rejects.toMatchObject(refusal);
    expect(await redis.packGet('n', 'a')).toBe('1');
  });

  test('packMsetnx writes all of its keys or none, and refuses what one script cannot do', async () => {
    const racers = range(8).map((i) =>
      servers.connect().packMsetnx(
        '{t}n',
        pairs(256, () => i),
      ),
    );
    const winner = (await Promise.all(racers)).indexOf(1);
    expect(new Set(await redis.packMget('{t}n', [...pairs(256).keys()]))).toEqual(new Set([String(winner)]));
    expect([await redis.packMsetnx('{t}m', pairs(2000)), await redis.packCount('{t}m')]).toEqual([1, 2000]);
    await redis.packClear('{t}m');
    const spread = await redis.packMsetnx('n', pairs(9)).catch(({ message }) => message.split(' ')[0]);
    expect([spread, await redis.packCount('n')]).toEqual(servers.isCluster ? ['CROSSSLOT', 0] : [1, 9]);
  });

  test('packScanStream gives the keys that match, and stops when it is closed', async () => {
    await redis.packDefine('n', { buckets: 4 });
    await redis.packMset('n', pairs(300));
    const matching = (await redis.packScanStream('n', { match: 'k2?', count: 50 }).toArray()).flat();
    expect(matching.sort()).toEqual(range(10, 20).map((i) => `k${i}`));
    expect((await redis.packScanBufferStream('n', { match: 'k7' }).toArray()).flat()).toEqual([Buffer.from('k7')]);
    const stream = redis.packScanStream('n');
    stream.once('data', () => stream.close());
    expect((await stream.toArray()).flat().length).toBeLessThan(300);
  });

  describe('packUpdate', () => {
    test('loses none of the updates of ten clients', async () => {
      const add = async (old) => JSON.stringify({ n: (old ? JSON.parse(old).n : 0) + 1 });
      const work = async (client) => {
        for (let i = 0; i < UPDATES; i++) await client.packUpdate('n', 'record', add);
      };
      await Promise.all(range(10).map(() => work(servers.connect())));
      expect(await redis.packGet('n', 'record')).toBe(`{"n":${10 * UPDATES}}`);
    });

    test('keeps the TTL unless told otherwise, deletes on null, and changes nothing on undefined', async () => {
      await redis.packSet('n', 'a', 1, 'EX', 100);
      const after = async (...args) => [await redis.packUpdate('n', 'a', ...args), await redis.packTtl('n', 'a')];
      expect(await after((old) => `${old}!`)).toEqual(['1!', about(100)]);
      expect(await after(() => undefined, { ttl: 5000 })).toEqual(['1!', about(100)]);
      expect(await after(() => 2, { ttl: 50_000 })).toEqual(['2', about(50)]);
      expect(await after(() => 3, { ttl: null })).toEqual(['3', -1]);
      expect(await after(() => null)).toEqual([null, -2]);
      expect(await redis.packUpdateBuffer('n', 'a', () => Buffer.of(0xfb))).toEqual(Buffer.of(0xfb));
      expect(await redis.packUpdateBuffer('n', 'a', (old) => Buffer.concat([old, old]))).toEqual(Buffer.of(0xfb, 0xfb));
    });

    test('gives up after its retries, and passes on what the function throws', async () => {
      const interfere = jest.fn(async () => (await redis.packIncr('n', 'a')) + 100);
      await expect(redis.packUpdate('n', 'a', interfere, { retries: 2 })).rejects.toMatchObject(
        failure('TOO_MANY_CONFLICTS', /3 tries/),
      );
      await expect(redis.packUpdate('n', 'a', () => Promise.reject(new Error('mine')))).rejects.toThrow('mine');
      await expect(redis.packUpdate('n', 'a', () => ({}))).rejects.toMatchObject(failure('INVALID_ARGUMENT'));
      expect([interfere.mock.calls.length, await redis.packGet('n', 'a')]).toEqual([3, '3']);
    });
  });
});
