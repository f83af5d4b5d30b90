import { fnv1a, PackHash } from '../../lib';
import { sessionOf } from '../../lib/api/sessions';
import { ManifestStore } from '../../lib/namespace/manifest-store';
import { timing } from '../../lib/timing';
import {
  expectHolds,
  failure,
  limits,
  pairs,
  range,
  sleep,
  TOPOLOGIES,
  until,
  useDeployment,
  useShortWaits,
} from '../support/harness';

/** Writes as redis-packhash does. */
const writeFixed = (redis, namespace, buckets, entries) =>
  Promise.all([...entries].map(([key, value]) => redis.hset(`${namespace}:${fnv1a(key) % buckets}`, key, value)));

useShortWaits();

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);
  let redis;
  beforeEach(() => {
    redis = servers.connect();
  });

  test('reads create nothing, and see a namespace that another client creates', async () => {
    expect(await Promise.all([redis.packGet('n', 'a'), redis.packDel('n', 'a'), redis.packCount('n')])).toEqual([
      null,
      0,
      0,
    ]);
    expect(await servers.keys()).toEqual([]);
    const other = servers.connect();
    await other.packDefine('n', { buckets: 7 });
    await other.packSet('n', 'a', 1);
    expect(await redis.packGet('n', 'a')).toBe('1');
  });

  test.each([
    ['no options', {}, true, true],
    ['compress: false', { compress: false }, true, false],
    ['dictionaries', { dictionaries: [Buffer.from('a dictionary')] }, true, false],
    ['a size and compress', { expectedKeys: 5000, compress: true }, true, true],
    ['a size', { expectedKeys: 5000 }, false, false],
    ['a bucket count', { buckets: 4 }, false, false],
    ['grow: false', { grow: false }, false, false],
  ])('a new namespace with %s gets its names and compression', async (_name, options, ownNames, compress) => {
    const layout = await redis.packDefine('n', options);
    await redis.packSet('n', 'a', 1);
    const bucket = `n:${ownNames ? 'packhash:' : ''}${fnv1a('a') % layout.buckets}`;
    expect([layout.format, layout.compress ?? false, await redis.exists(bucket)]).toEqual([3, compress, 1]);
    expect(await redis.exists('n:0')).toBe(Number(bucket === 'n:0'));
  });

  test('a size, or a PackHash, keeps the numbered names', async () => {
    const key = 'f47ac10b-58cc-4372-a567-0e02b2c3d479';
    await redis.packDefine('users', { expectedKeys: 1_000_000 });
    await redis.packSet('users', key, 'Ada');
    expect(await redis.hget('users:1342', key)).toBe('Ada');
    const store = new PackHash(redis, { namespace: 'ph', compress: true });
    const planned = store.bucketKeyFor('a');
    await store.set('a', 1);
    expect([store.bucketKeyFor('a'), await redis.exists(planned)]).toEqual([`ph:${fnv1a('a') % 1024}`, 1]);
  });

  test.each([1, 2, 300, 5000])('%i old entries with no options open with no manifest', async (count) => {
    await writeFixed(redis, 'n', 1024, pairs(count));
    await redis.set('n:5000', "the application's");
    await expectHolds(redis, 'n', pairs(count));
    expect(await redis.packDefine('n')).toEqual({
      format: 3,
      buckets: 1024,
      grow: true,
      compactKeys: false,
      dictionaries: [],
    });
  });

  test.each([
    ['beside a hash of the application', 100, 5000, true],
    ['that are few', 16, 3, false],
  ])('entries of another bucket count %s are refused', async (_name, buckets, count, hasNeighbour) => {
    await writeFixed(redis, 'n', buckets, pairs(count));
    if (hasNeighbour) await redis.hset('n:500', 'name', 'Ann');
    const refusal = await redis.packGet('n', 'k1').catch((error) => error);
    expect(refusal).toMatchObject(failure('LAYOUT_CONFLICT'));
    await redis.packDefine('n', { buckets: Number(/buckets: (\d+)/.exec(refusal.message)[1]) });
    await expectHolds(redis, 'n', pairs(count));
  });

  test.each([
    ['read', (client) => client.packGet('n', 'a')],
    ['written', (client) => client.packSet('n', 'a', 1)],
  ])("a client that has %s with no options leaves another client's new manifest as it is", async (_name, use) => {
    await use(redis);
    const other = servers.connect();
    await other.packDrop('n');
    const layout = await other.packDefine('n', { buckets: 8, grow: false });
    await redis.packDefine('n');
    await redis.packSet('n', 'a', 2);
    expect(await servers.connect().packDefine('n')).toEqual(layout);
  });

  test('old entries with a stray key among them are refused, and do not look empty', async () => {
    await writeFixed(redis, 'n', 1024, pairs(50));
    await redis.del('n:17');
    await redis.hset('n:17', { name: 'a', mail: 'b' });
    await expect(redis.packGet('n', 'k1')).rejects.toMatchObject(failure('NAMESPACE_TAKEN', /n:17/));
  });

  test('the stored layout wins over hints, and refuses contradictions', async () => {
    await redis.packDefine('n', { expectedKeys: 1000 });
    await redis.packMset('n', pairs(100));
    const other = servers.connect();
    expect(await other.packDefine('n', { expectedKeys: 9e6, loadFactor: 0.1 })).toMatchObject({ buckets: 3 });
    for (const [options, message] of [
      [{ buckets: 8 }, /buckets: 3.*buckets: 8/],
      [{ compactKeys: true }, /compactKeys: false.*compactKeys: true/],
      [{ grow: false }, /grow: true.*grow: false/],
    ]) {
      await expect(other.packDefine('n', options)).rejects.toMatchObject(failure('LAYOUT_CONFLICT', message));
    }
    await expectHolds(other, 'n', pairs(100));
  });

  test('grow can be switched on', async () => {
    await redis.packDefine('n', { grow: false });
    expect(await servers.connect().packDefine('n')).toMatchObject({ grow: false });
    await servers.connect().packDefine('n', { grow: true });
    await until(() => redis.packSet('n', 'a', 'x'.repeat(100)).catch(() => false));
    expect(await redis.packDefine('n', { grow: true })).toMatchObject({ grow: true });
  });

  test('sizes for the smallest limit among the servers', async () => {
    await servers.admins.at(-1).config('SET', 'hash-max-ziplist-entries', 128);
    expect(await redis.packDefine('n', { expectedKeys: 960 })).toMatchObject({ buckets: 10 });
  });

  test.each([512, 128])('adopts the data of redis-packhash on a server with %i entries', async (entries) => {
    await servers.configure(limits(entries));
    await writeFixed(redis, 'users', 27, pairs(1000));
    expect(await redis.packDefine('users', { expectedKeys: 10_000 })).toMatchObject({ buckets: 27 });
    await expectHolds(redis, 'users', pairs(1000));
  });

  test('adopts a promoted bucket of any size, and grows it into listpacks', async () => {
    const entries = pairs(9000, (i) => 'x'.repeat(i % 80));
    await redis.hset('n:0', entries);
    await redis.packDefine('n', { buckets: 1 });
    await redis.packSet('n', 'new', 1);
    await expectHolds(redis, 'n', entries);
    expect(await servers.promoted()).toEqual([]);
  });

  test.each([2048, 2605, 512, 500, 3, 1, 78_125])(
    'refuses data written with %i buckets, and names that count',
    async (buckets) => {
      await writeFixed(redis, 'n', buckets, pairs(300));
      const before = await servers.keys();
      const refusal = failure('LAYOUT_CONFLICT', new RegExp(`n:\\d+ .*buckets: ${buckets}`));
      await expect(redis.packSet('n', 'a', 1)).rejects.toMatchObject(refusal);
      await expect(redis.packGet('n', 'k1')).rejects.toMatchObject(refusal);
      expect(await servers.keys()).toEqual(before);
    },
  );

  test.each([
    ['user:17', (key) => redis.set(key, 'text')],
    ['user:17', (key) => redis.hset(key, { name: 'a', mail: 'b' })],
    ['user:1023', (key) => redis.rpush(key, 1)],
    ['user:packhash', (key) => redis.set(key, 'null')],
    ['user:packhash', (key) => redis.sadd(key, 1)],
  ])("refuses the application's own %s, until it is gone", async (key, write) => {
    const store = new PackHash(redis, { namespace: 'user' });
    await write(key);
    await expect(store.set('a', 1)).rejects.toMatchObject(failure('NAMESPACE_TAKEN', new RegExp(key)));
    expect(await servers.keys()).toEqual([key]);
    await redis.del(key);
    await store.set('a', 1);
    expect(await store.get('a')).toBe('1');
  });

  test('leaves alone a key that takes one of its names later', async () => {
    await redis.packDefine('n', { buckets: 1 });
    await redis.set('n:0', 'mine');
    for (const call of [redis.packSet('n', 'a', 1), redis.packGet('n', 'a'), redis.packClear('n')].map((p) =>
      p.catch((e) => e),
    )) {
      expect(await call).toMatchObject(failure('NAMESPACE_TAKEN', /n:0/));
    }
    expect(await redis.get('n:0')).toBe('mine');
  });

  test('looks again before it clears a namespace that has no manifest', async () => {
    await new PackHash(redis, { namespace: 'user' }).get('a');
    await redis.hset('user:17', { name: 'a', mail: 'b' });
    await expect(redis.packClear('user')).rejects.toMatchObject(failure('NAMESPACE_TAKEN'));
    expect(await servers.keys()).toEqual(['user:17']);
  });

  test("does not take one of the application's numbered hashes for its only bucket", async () => {
    await Promise.all(range(5).map((i) => redis.hset(`shard:${i}`, { name: 'a', mail: 'b', plan: 'c', seats: 4 })));
    await expect(redis.packDefine('shard', { expectedKeys: 300 })).rejects.toMatchObject(
      failure('NAMESPACE_TAKEN', /shard:0/),
    );
  });

  test('leaves a huge adopted hash table to packRepair', async () => {
    await redis.hset('n:0', pairs(33_000));
    await redis.packDefine('n', { buckets: 1 });
    await redis.packSet('n', 'new', 'x'.repeat(100));
    expect(await redis.hlen('n:0')).toBe(33_001);
    await redis.packRepair('n');
    expect(await redis.packStats('n')).toMatchObject({ entries: 33_001, promoted: 0 });
  });

  test('an idle client does not undo packDrop, and brings its layout back when it goes on', async () => {
    const other = servers.connect();
    await other.packDefine('n', { buckets: 3, compactKeys: true });
    await redis.packSet('n', 'a', 1);
    await other.packDrop('n');
    await sleep(timing.recheckInterval * 2);
    expect(await servers.keys()).toEqual([]);
    await redis.packSet('n', 'a', 1);
    expect(await other.packDefine('n')).toMatchObject({ buckets: 3, compactKeys: true });
  });

  test('refuses a newer format', async () => {
    await redis.set('n:packhash', '{"packhash":5}');
    await expect(redis.packGet('n', 'a')).rejects.toMatchObject(failure('UNSUPPORTED_FORMAT', /format 5.*format 4/));
  });

  test('opens grown data with compact keys whose manifest is lost', async () => {
    const entries = new Map(range(3000).map((i) => [`${i}`.padStart(32, 'a'), 'x'.repeat(i % 80)]));
    await redis.packDefine('n', { buckets: 3, compactKeys: true });
    await redis.packMset('n', entries);
    redis.disconnect();
    const other = servers.connect();
    await other.del('n:packhash');
    await expect(other.packGet('n', 'a')).rejects.toMatchObject(failure('LAYOUT_CONFLICT', /buckets: 3/));
    await expect(other.packDefine('n', { buckets: 3, compactKeys: false })).rejects.toMatchObject(
      failure('LAYOUT_CONFLICT'),
    );
    expect(await other.packDefine('n', { buckets: 3 })).toMatchObject({ compactKeys: true });
    await expectHolds(other, 'n', entries);
  });

  test('restores the manifest after FLUSHALL, and follows a new one', async () => {
    await redis.packDefine('n', { buckets: 5 });
    await redis.packDefine('m', { buckets: 5 });
    await servers.onAll('flushall');
    const other = servers.connect();
    await other.packDefine('m', { buckets: 11 });
    await other.packMset('m', pairs(50));
    await redis.packMset('n', pairs(50));
    await until(() => redis.exists('n:packhash'));
    await expectHolds(other, 'n', pairs(50));
    await until(async () => (await redis.packExists('m', [...pairs(50).keys()])) === 50);
  });

  test('restores the manifest for a write that lands just after a check has found no entries', async () => {
    await redis.packDefine('n', { buckets: 5 });
    await redis.packMset('n', pairs(50));
    const store = Object(sessionOf(redis).namespace('n').manifests);
    const propose = jest.spyOn(store, 'propose').mockImplementationOnce(async (...args) => {
      const proposed = await Object(ManifestStore.prototype).propose.apply(store, args);
      await redis.packMset('n', pairs(50));
      return proposed;
    });
    await servers.onAll('flushall');
    await until(() => propose.mock.calls.length);
    expect(await propose.mock.results[0].value).toBeUndefined();
    await until(() => redis.exists('n:packhash'));
    await expectHolds(servers.connect(), 'n', pairs(50));
  });

  describe('with CONFIG denied', () => {
    const connectAs = async (...rules) => {
      await servers.onAll(
        'acl',
        'setuser',
        'app',
        'reset',
        'on',
        '>pw',
        '~users:*',
        '+@all',
        '-@admin',
        '-@dangerous',
        '+cluster',
        ...rules,
      );
      return servers.connect({ username: 'app', password: 'pw', enableReadyCheck: false });
    };

    test('probes the limits, and every command works within ~users:*', async () => {
      await servers.admins.at(-1).config('SET', 'hash-max-ziplist-entries', 37);
      await servers.admins[0].config('SET', 'hash-max-ziplist-value', 21);
      const app = await connectAs();
      await app.packDefine('users', { buckets: 6 });
      const entries = pairs(2000, (i) => 'x'.repeat(i % 30));
      await app.packMset('users', entries);
      await app.packSet('users', 'n', 1, 'EX', 100);
      expect(await app.packIncrbyfloat('users', 'n', 0.5)).toBe('1.5');
      await expectHolds(app, 'users', entries);
      expect(await servers.promoted()).toEqual([]);
      expect([await app.packCount('users'), await app.packSweep('users')]).toEqual([2001, 0]);
      await app.packDrop('users');
      expect(await servers.keys()).toEqual([]);

      await app.packDefine('users', { buckets: 1, grow: false });
      await expect(app.packMset('users', pairs(38))).rejects.toThrow('takes 37');
      await expect(app.packSet('users', 'a', 'x'.repeat(22))).rejects.toThrow('takes 21');
    });

    test('assumes the limits of the stock configuration if OBJECT is denied too, unless they are given', async () => {
      const app = await connectAs('-object');
      await app.packDefine('users', { buckets: 1, grow: false });
      await expect(app.packMset('users', pairs(129))).rejects.toThrow('takes 128');
      await app.packDrop('users');
      await app.packDefine('users', { maxListpackEntries: 512, maxListpackValue: 64 });
      await app.packSet('users', 'a', 1);
      expect(await app.packSet('users', 'a', 'x'.repeat(100))).toBe('OK');
    });

    test.each(['set', 'hdel', 'unlink', 'hgetall'])(
      'loses nothing when %s is denied in mid-growth',
      async (command) => {
        await redis.packDefine('users', { buckets: 1 });
        await redis.packMset('users', pairs(512));
        const app = await connectAs();
        await app.packDefine('users');
        await servers.onAll('acl', 'setuser', 'app', `-${command}`);
        await expect(app.packSet('users', 'more', 1)).rejects.toThrow(/can't run|no permissions/);
        await expectHolds(redis, 'users', pairs(512));
        expect(await redis.packCount('users')).toBe(512);
      },
    );
  });
});
