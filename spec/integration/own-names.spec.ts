// A namespace beside the application's own keys users:0, users:1 and so on.
import { ModelKeys } from '../../lib/compress/copies';
import { uuid } from '../bench/datasets';
import { expectHolds, failure, range, sleep, TOPOLOGIES, until, useDeployment } from '../support/harness';

const USERS = new Map(range(1500).map((i) => [i % 2 ? `${i}` : uuid(i), JSON.stringify({ name: `user ${i}` })]));

const KINDS = {
  nothing: () => {},
  strings: (redis, key) => redis.set(key, 'Ada'),
  hashes: (redis, key) => redis.hset(key, { name: 'Ada', mail: key, plan: 'free', seats: 4 }),
};

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);

  // On one server a model has no copies.
  if (topology === 'cluster') {
    test('packDrop leaves no copy of a model that is being stored', async () => {
      const redis = servers.connect();
      const { store } = ModelKeys.prototype;
      let dropping;
      const late = jest.spyOn(ModelKeys.prototype, 'store').mockImplementationOnce(async function (...args) {
        await Promise.race([(dropping = redis.packDrop('users')), sleep(1000)]);
        return store.apply(this, args);
      });
      await redis.packMset('users', USERS);
      await until(() => dropping);
      await late.mock.results[0].value;
      late.mockRestore();
      expect(await servers.keys()).toEqual([]);
    });
  }

  describe.each(Object.keys(KINDS))('with no options, beside %s', (kind) => {
    let redis, theirs, layout;
    beforeEach(async () => {
      redis = servers.connect();
      await Promise.all(range(100).map((i) => KINDS[kind](redis, `users:${i}`)));
      theirs = await servers.keys();
      await redis.packMset('users', USERS);
      layout = await redis.packDefine('users');
    });

    test('no command on a numbered key costs an entry', async () => {
      await Promise.all(range(100).map((i) => (i % 2 ? redis.del(`users:${i}`) : redis.set(`users:${i}`, 'Bob'))));
      await expectHolds(servers.connect(), 'users', USERS);
      expect(await redis.packStats('users')).toMatchObject({ format: 3, entries: USERS.size });
      await redis.packDrop('users');
      expect(await servers.keys()).toEqual(
        range(50)
          .map((i) => `users:${2 * i}`)
          .sort(),
      );
    });

    test("packDrop leaves exactly the application's keys", async () => {
      await redis.packCompress('users');
      await redis.packDrop('users');
      expect(await servers.keys()).toEqual(theirs);
    });

    test.each([
      ['compress', { compress: true }],
      ['no options', {}],
    ])('with the manifest lost, a client with %s finds every entry', async (_name, options) => {
      await redis.packCompress('users');
      servers.disconnect();
      const later = servers.connect();
      await later.del('users:packhash');
      await expectHolds(servers.connect(), 'users', USERS);
      const { format, buckets, compactKeys, compress } = layout;
      expect(await later.packDefine('users', options)).toMatchObject({ format, buckets, compactKeys, compress });
      await expectHolds(later, 'users', USERS);
    });
  });

  test.each(['strings', 'hashes'])('one entry is found beside %s with the manifest lost', async (kind) => {
    const redis = servers.connect();
    await KINDS[kind](redis, 'users:1');
    await redis.packDefine('users', { compress: true });
    await redis.packSet('users', 'token', 'old');
    await redis.del('users:packhash');
    redis.disconnect();
    const later = servers.connect();
    await later.packDefine('users', { compress: true });
    expect(await later.packGet('users', 'token')).toBe('old');
  });

  test('with the manifest lost, another bucket count is refused until the options give it', async () => {
    const redis = servers.connect();
    await redis.packDefine('users', { compress: true, buckets: 7 });
    await redis.packMset('users', USERS);
    await redis.del('users:packhash');
    redis.disconnect();
    const later = servers.connect();
    await expect(later.packSet('users', 1, 1)).rejects.toMatchObject(failure('LAYOUT_CONFLICT', /buckets: 7/));
    await later.packDefine('users', { buckets: 7 });
    await expectHolds(later, 'users', USERS);
  });

  test('a route keeps its entries through a DEL of numbered keys', async () => {
    const redis = servers.connect();
    await redis.packRoute('users', 'u:*', { start: 'packed' });
    await Promise.all([...USERS].slice(0, 200).map(([key, value]) => redis.set(`u:${key}`, value)));
    const other = servers.connect();
    await Promise.all(range(100).map((i) => other.del(`users:${i}`)));
    expect(await other.packCount('users')).toBe(200);
  });

  test("a route's SCAN gives the application's users:0, and not the empty header of version 2", async () => {
    const redis = servers.connect();
    await redis.packRoute('users', 'u:*', { start: 'packed' });
    await redis.set('users:0', 'Ada');
    const keys = async () =>
      (await Promise.all((redis.nodes?.('master') ?? [redis]).map((node) => node.keys('*')))).flat();
    expect(await keys()).toEqual(['users:0']);
    await redis.set('users:0', Buffer.from('\xffPKH\x03\0\0\0\0\0', 'latin1'));
    expect(await keys()).toEqual([]);
  });

  test.each(['strings', 'hashes'].flatMap((kind) => [2, 17, 90_210].map((number) => [kind, `users:${number}`])))(
    'without compress, first use is refused beside %s such as %s',
    async (kind, key) => {
      const redis = servers.connect();
      await KINDS[kind](redis, key);
      await expect(redis.packDefine('users', { buckets: 4 })).rejects.toMatchObject(
        failure('NAMESPACE_TAKEN', new RegExp(`${key}.*users:packed`)),
      );
      expect(await servers.keys()).toEqual([key]);
    },
  );
});

describe('a lone hash whose fields all belong in the bucket that it is named like', () => {
  const servers = useDeployment();
  const RECORD = { name: 'Ada', mail: 'ada@example.com' };

  test.each([
    ['no options', (redis) => redis.packDefine('users')],
    ['a route', (redis) => redis.packRoute('users', 'u:*')],
  ])('is left to the application by a namespace with %s', async (_name, open) => {
    const redis = servers.connect();
    await redis.hset('users:2', RECORD);
    await open(redis);
    expect(await redis.packCount('users')).toBe(0);
    await redis.packDrop('users');
    expect([await servers.keys(), await redis.hgetall('users:2')]).toEqual([['users:2'], RECORD]);
  });

  test('is adopted if the options give the bucket count', async () => {
    const redis = servers.connect();
    await redis.hset('users:2', RECORD);
    await redis.packDefine('users', { compress: true, buckets: 4 });
    await expectHolds(redis, 'users', new Map(Object.entries(RECORD)));
  });
});
