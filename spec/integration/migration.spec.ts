import { randomUUID } from 'node:crypto';
import { fnv1a, trainDictionary } from '../../lib';
import { timing } from '../../lib/timing';
import {
  expectHolds,
  failure,
  limits,
  pairs,
  range,
  seeded,
  TOPOLOGIES,
  until,
  useDeployment,
} from '../support/harness';

const record = (i) =>
  JSON.stringify({ kind: 'subscription', status: 'active', region: 'eu-west', renews: true, seats: i });
const dictionary = trainDictionary(range(100).map(record));

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);
  let redis;
  beforeEach(() => {
    redis = servers.connect({ keyPrefix: 'app:' });
  });

  const setPlain = (prefix, entries, ...options) =>
    Promise.all([...entries].map(([key, value]) => redis.set(prefix + key, value, ...options)));

  describe('packImport', () => {
    test('and packExport carry binary keys, values and TTLs there and back', async () => {
      const binary = Buffer.of(0xf9, 0, 0xff);
      const entries = pairs(1500, (i) => (i % 3 ? record(i) : Buffer.alloc(i % 90, 0xfa)));
      await setPlain('u[*]:', entries);
      await redis.set(Buffer.concat([Buffer.from('u[*]:'), binary]), binary, 'EX', 1000);
      await Promise.all([
        redis.set('u*:other', 1),
        redis.sadd('u[*]:set', 1),
        redis.set('u[*]:huge', Buffer.alloc(2 ** 20 + 1)),
      ]);

      const result = await redis.packImport('n', {
        prefix: 'u[*]:',
        delete: true,
        buckets: 4,
        dictionaries: [dictionary],
      });
      expect(result).toMatchObject({ imported: 1501, deleted: 1501, otherTypes: 1, tooLarge: 1 });
      expect(await servers.keys('app:u*')).toEqual(['app:u*:other', 'app:u[*]:huge', 'app:u[*]:set']);
      expect(await redis.packTtl('n', binary)).toBeGreaterThan(900);

      expect(await redis.packExport('n', { prefix: 'out:' })).toEqual({ written: 1501, present: 0, different: 0 });
      const back = await Promise.all([...entries.keys()].map((key) => redis.getBuffer(`out:${key}`)));
      expect(back).toEqual([...entries.values()].map((value) => Buffer.from(value)));
      const name = Buffer.concat([Buffer.from('out:'), binary]);
      expect([await redis.getBuffer(name), await redis.ttl('out:k1')]).toEqual([binary, -1]);
      expect(await redis.ttl(name)).toBeGreaterThan(900);
    });

    test('keeps a newer packed value and its source, and can run again under a new dictionary', async () => {
      await setPlain('u:', pairs(20, record));
      await redis.packSet('n', 'k3', 'newer');
      expect(await redis.packImport('n', { prefix: 'u:' })).toMatchObject({ imported: 19, different: 1, deleted: 0 });
      const again = await redis.packImport('n', { prefix: 'u:', delete: true, dictionaries: [dictionary] });
      expect(again).toMatchObject({ imported: 0, present: 19, different: 1, deleted: 19 });
      expect(await servers.keys('app:u:*')).toEqual(['app:u:k3']);
      await expectHolds(redis, 'n', pairs(20, record).set('k3', 'newer'));
    });

    test('keeps a source whose TTL is no longer that of its entry', async () => {
      await setPlain('u:', pairs(3), 'EX', 100);
      await redis.packImport('n', { prefix: 'u:' });
      await Promise.all([redis.persist('u:k0'), redis.expire('u:k1', 900)]);
      expect(await redis.packImport('n', { prefix: 'u:', delete: true })).toMatchObject({ present: 1, different: 2 });
      expect(await servers.keys('app:u:*')).toEqual(['app:u:k0', 'app:u:k1']);
    });

    test('loses nothing when it runs twice at once', async () => {
      await setPlain('u:', pairs(1500));
      const clients = [redis, servers.connect({ keyPrefix: 'app:' })];
      // On a Cluster the second waits for the first, and gives up after little more than one lease.
      const lease = jest.replaceProperty(timing, 'importLease', 60_000);
      const imports = clients.map((client) => client.packImport('n', { prefix: 'u:', delete: true }));
      await Promise.all(imports).finally(() => lease.restore());
      await expectHolds(redis, 'n', pairs(1500));
    });

    test('counts in a dry run what the import then finds, also with TTLs', async () => {
      await setPlain('u:', pairs(3), 'EX', 100);
      await redis.packImport('n', { prefix: 'u:' });
      await Promise.all([redis.persist('u:k0'), redis.set('u:new', 1), redis.set('u:far', 1, 'PX', 2 ** 50)]);
      const counts = { imported: 1, present: 2, different: 1, tooLarge: 1 };
      expect(await redis.packImport('n', { prefix: 'u:', dryRun: true })).toMatchObject(counts);
      expect(await redis.packImport('n', { prefix: 'u:' })).toMatchObject(counts);
    });

    test('writes nothing in a dry run', async () => {
      await setPlain('u:', pairs(20));
      const before = await servers.keys();
      const result = await redis.packImport('n', { prefix: 'u:', dryRun: true, delete: true, buckets: 3 });
      expect([result.imported, await servers.keys()]).toEqual([20, before]);
      expect(await redis.packDefine('n')).toMatchObject({ buckets: servers.isCluster ? 64 : 4 });
    });

    test.each([false, true])('refuses names that collide with the source (manifest there: %s)', async (defined) => {
      if (defined) await redis.packDefine('user', { buckets: 1024 });
      await setPlain(
        'user:',
        new Map([
          [17, 'a'],
          ['abc', 'b'],
        ]),
      );
      const before = await servers.keys();
      await expect(redis.packImport('user', { prefix: 'user:', buckets: 1024 })).rejects.toMatchObject(
        failure('NAMESPACE_TAKEN', /user:17.*"user:packed"/),
      );
      expect(await servers.keys()).toEqual(before);
    });

    test('with no options, compresses, and takes the keys that are named like its namespace', async () => {
      const entries = new Map(range(300).map((i) => [String(i), record(i)]));
      await setPlain('user:', entries);
      expect(await redis.packImport('user', { prefix: 'user:', delete: true })).toMatchObject({ imported: 300 });
      expect(await redis.packCopy('user', 'twin')).toMatchObject({ written: 300 });
      for (const name of ['user', 'twin']) {
        expect(await redis.packStats(name)).toMatchObject({ models: [expect.any(String)], overflowEntries: 0 });
        await expectHolds(redis, name, entries);
      }
      expect(await redis.packExport('user', { prefix: 'user:' })).toEqual({ written: 300, present: 0, different: 0 });
      expect([await redis.get('user:0'), await redis.packGet('user', 0)]).toEqual([record(0), record(0)]);
    });

    test('skips the keys of every namespace', async () => {
      await setPlain(
        'user:',
        pairs(50, (i) => 'x'.repeat(i * 2)),
      );
      await redis.packSet('user:eu', 'a', 1, 'EX', 100);
      expect(await redis.packImport('user:packed', { prefix: 'user:', delete: true })).toMatchObject({ imported: 50 });
      expect([
        await redis.packCount('user:packed'),
        await servers.connect({ keyPrefix: 'app:' }).packGet('user:eu', 'a'),
      ]).toEqual([50, '1']);
    });

    test('loses no write or delete of an application that follows the recipe', async () => {
      const model = pairs(3000);
      await setPlain('u:', model);
      const app = servers.connect({ keyPrefix: 'app:' });
      await app.packDefine('n', { buckets: 4 });
      const random = seeded(11);
      // The versions of the application that are running. While one replaces another, either may take a write.
      let [versions, writes] = [['plain', 'both'], 0];
      const workers = range(8).map(async (worker) => {
        while (versions.length > 0) {
          const version = versions[random(versions.length)];
          const key = `k${worker + 8 * random(375)}`;
          const value = random(2) ? `write ${writes}` : null;
          await (value && version !== 'packed' ? app.set(`u:${key}`, value) : app.del(`u:${key}`));
          if (version !== 'plain') await (value ? app.packSet('n', key, value) : app.packDel('n', key));
          model.set(key, value);
          writes++;
        }
      });
      const run = async (...running) => {
        versions = running;
        const target = writes + 1000;
        await until(() => writes > target);
      };
      await run('plain', 'both');
      await run('both');
      await redis.packClear('n');
      await redis.packImport('n', { prefix: 'u:' });
      await run('both', 'packed');
      await run('packed');
      await redis.packImport('n', { prefix: 'u:', delete: true });
      versions = [];
      await Promise.all(workers);
      await expectHolds(redis, 'n', model);
      await redis.packImport('n', { prefix: 'u:', delete: true });
      expect(await servers.keys('app:u:*')).toEqual([]);
    });
  });

  test('packExport overwrites only when told to, and never the names of a namespace', async () => {
    await redis.packDefine('n', { buckets: 8 });
    await redis.packMset('n', { 5: 'five', a: 'packed', b: 'same' });
    await setPlain('out:', Object.entries({ a: 'plain', b: 'same' }));
    expect(await redis.packExport('n', { prefix: 'out:' })).toEqual({ written: 1, present: 1, different: 1 });
    expect(await redis.get('out:a')).toBe('plain');
    await redis.packExport('n', { prefix: 'out:', overwrite: true });
    expect(await redis.get('out:a')).toBe('packed');
    await redis.packDefine('other', { buckets: 8 });
    const before = await servers.keys();
    for (const prefix of ['n:', 'other:']) {
      await expect(redis.packExport('n', { prefix, overwrite: true })).rejects.toMatchObject(
        failure('NAMESPACE_TAKEN', new RegExp(`${prefix}5`)),
      );
    }
    expect(await servers.keys()).toEqual(before);
  });

  test('packCopy moves to another layout and codecs', async () => {
    const entries = new Map(range(1200).map((i) => [randomUUID(), record(i)]));
    await redis.packDefine('old', { buckets: 1024 });
    await redis.packMset('old', entries);
    await redis.packSet('old', 'timed', 1, 'EX', 1000);
    const options = { expectedKeys: 1200, compactKeys: true, dictionaries: [dictionary] };
    expect(await redis.packCopy('old', 'new', options)).toEqual({ written: 1201, present: 0, different: 0 });
    await expectHolds(redis, 'new', entries);
    expect(await redis.packTtl('new', 'timed')).toBeGreaterThan(900);
    expect(await redis.packStats('new')).toMatchObject({ buckets: 4, overflowEntries: 0 });
    await redis.packSet('new', 'timed', 2);
    expect(await redis.packCopy('old', 'new')).toEqual({ written: 0, present: 1200, different: 1 });
  });

  describe('packStats', () => {
    test('says when there is no such namespace', async () => {
      await Promise.all([redis.packDefine('empty'), redis.hset(`bare:${fnv1a('a') % 1024}`, 'a', 1)]);
      const warnings = async (name) => (await redis.packStats(name)).warnings.map(({ code }) => code);
      expect(await Promise.all(['typo', 'empty', 'bare'].map(warnings))).toEqual([['NO_NAMESPACE'], [], []]);
    });

    test('counts, and warns', async () => {
      await redis.packDefine('n', { buckets: 3 });
      const long = range(20)
        .map((i) => 'k'.repeat(70 + i))
        .find((key) => fnv1a(key) % 3 === 2);
      await redis.hset('n:2', long, 1);
      const keys = range(300)
        .filter((key) => fnv1a(key) % 3 === 0)
        .slice(0, 50);
      await redis.packMset(
        'n',
        keys.flatMap((key, i) => [key, 'x'.repeat(i < 10 ? 1 : 100)]),
      );
      await servers.configure({ 'maxmemory-policy': 'allkeys-lfu' });
      const stats = await redis.packStats('n');
      expect(stats).toMatchObject({ entries: 51, buckets: 3, grownBuckets: 1, overflowEntries: 40, promoted: 1 });
      expect(stats.fill).toEqual([
        { from: 1, to: 1, hashes: 1 },
        { from: 8, to: 15, hashes: 1 },
      ]);
      expect(stats.bytes).toBeGreaterThan(4000);
      expect(stats.warnings.map(({ code }) => code)).toEqual(['PROMOTED', 'MOSTLY_OVERFLOW', 'EVICTION_POLICY']);
    });

    test('reports the rest where MEMORY and OBJECT are denied', async () => {
      await redis.packMset('n', pairs(100));
      await servers.onAll(
        'acl',
        'setuser',
        'app',
        'on',
        '>pw',
        '~app:n:*',
        '+@all',
        '-@dangerous',
        '+cluster',
        '-memory',
        '-object',
      );
      const app = servers.connect({ username: 'app', password: 'pw', enableReadyCheck: false, keyPrefix: 'app:' });
      expect(await app.packStats('n')).toMatchObject({
        entries: 100,
        promoted: null,
        bytes: null,
        warnings: [{ code: 'LIMITS_ASSUMED' }],
      });
    });
  });

  describe('packRepair', () => {
    test('makes listpacks after the limits were lowered, while writes go on', async () => {
      const entries = pairs(3000, (i) => 'x'.repeat(i % 60));
      await redis.packDefine('n', { buckets: 6 });
      await redis.packMset('n', entries);
      await Promise.all(range(50).map((i) => redis.packExpire('n', `k${i * 50}`, 1000)));
      await servers.configure(limits(16, 32));
      for (const { key } of await servers.hashes()) {
        const name = key.slice('app:'.length);
        await redis.multi().hset(name, 'promote', 'x'.repeat(99)).hdel(name, 'promote').exec();
      }
      const app = servers.connect({ keyPrefix: 'app:' });
      await app.packDefine('n');
      const repairing = redis.packRepair('n');
      for (const i of range(100))
        await app.packSet('n', `k${i * 7 + 1}`, entries.set(`k${i * 7 + 1}`, 'new').get(`k${i * 7 + 1}`));
      expect((await repairing).repaired).toBeGreaterThan(0);
      expect(await servers.promoted()).toEqual([]);
      await expectHolds(redis, 'n', entries);
      expect([await redis.packCount('n'), (await redis.packTtl('n', 'k0')) > 900]).toEqual([3000, true]);
    });

    test('with grow: false, rebuilds what fits and reports the rest', async () => {
      const [small, long] = [0, 1].map((bucket) => range(9).find((key) => fnv1a(key) % 2 === bucket));
      await Promise.all([
        redis.hset('n:0', small, 'x'.repeat(99)),
        redis.hset('n:0', small, 'a'),
        redis.hset('n:1', long, 'x'.repeat(99)),
      ]);
      await redis.packDefine('n', { buckets: 2, grow: false });
      expect(await redis.packRepair('n')).toEqual({ repaired: 1, needGrow: 1, orphans: 0 });
      await redis.packDefine('n', { grow: true });
      expect(await redis.packRepair('n')).toEqual({ repaired: 1, needGrow: 0, orphans: 0 });
      expect([await redis.packMget('n', small, long), await servers.promoted()]).toEqual([['a', 'x'.repeat(99)], []]);
    });

    test('creates no namespace', async () => {
      expect([await redis.packRepair('typo'), await servers.keys()]).toEqual([
        { repaired: 0, needGrow: 0, orphans: 0 },
        [],
      ]);
    });

    test('removes orphans, and nothing else', async () => {
      await redis.packDefine('n', { buckets: 2 });
      await redis.packMset(
        'n',
        pairs(2000, (i) => 'x'.repeat(i % 80)),
      );
      await redis.del('n:0');
      await redis.hset('n:0{n:0}mine', 'a', 1);
      const all = await servers.keys();
      const kept = all.filter((key) => !/:0\}\d/.test(key));
      expect(await redis.packRepair('n')).toMatchObject({ orphans: all.length - kept.length });
      expect(await servers.keys()).toEqual(kept);
    });
  });
});
