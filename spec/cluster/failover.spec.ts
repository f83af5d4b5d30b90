import { Redis } from 'ioredis';
import { Deployment, expectHolds, limits, pairs, until, useThrowaways } from '../support/harness';
import { HOST } from '../support/servers';

const start = useThrowaways();

const before = pairs(3000, (i) => 'x'.repeat(i % 80));
const afterwards = pairs(6000, (i) => `new ${i}`);

const isInStep = async (master, replica) => {
  const offset = async ({ admin }) => /master_repl_offset:(\d+)/.exec(await admin.info('replication'))[1];
  const linked = (await replica.admin.info('replication')).includes('master_link_status:up');
  return linked && (await offset(master)) === (await offset(replica));
};

describe('a Cluster with a replica', () => {
  const servers = new Deployment('cluster');
  let master, replica;
  beforeAll(async () => {
    await servers.start({ 'cluster-node-timeout': 2500, ...limits(32) }, { replicas: 1 });
    [master, , , replica] = servers.target.servers;
  });
  beforeEach(() => Promise.all([servers.onAll('flushall', 'sync'), replica.admin.config('RESETSTAT')]));
  afterEach(() => servers.disconnect());
  afterAll(() => servers.stop());

  test.each([false, true])(
    'under scaleReads, a native read takes no pack call to a replica (merged: %s)',
    async (enableAutoPipelining) => {
      await master.admin.set('{b}plain', 1);
      const listsReplica = async ({ admin }) => (await admin.cluster('SLOTS')).some((range) => range.length > 3);
      await until(async () => (await Promise.all(servers.target.servers.map(listsReplica))).every(Boolean));
      await until(() => isInStep(master, replica));
      const redis = servers.connect({ scaleReads: 'slave', enableAutoPipelining });
      await redis.packDefine('{b}n');

      const results = await redis.pipeline().get('{b}plain').packSet('{b}n', 'a', 2).packGet('{b}n', 'a').exec();
      expect(results.map(([error, value]) => error ?? value)).toEqual(['1', 'OK', '2']);
      expect(await Promise.all([redis.get('{b}plain'), redis.packIncr('{b}n', 'a')])).toEqual(['1', 3]);
      await redis.get('{b}plain');
      const served = await replica.admin.info('commandstats');
      expect([/cmdstat_get:/.test(served), /cmdstat_eval/.test(served)]).toEqual([true, false]);
    },
  );

  // This kills a master, so it comes last.
  test('fails over', async () => {
    const redis = servers.connect({
      scaleReads: 'slave',
      enableAutoPipelining: true,
      retryDelayOnFailover: 500,
      retryDelayOnClusterDown: 500,
      maxRedirections: 60,
    });
    await redis.packDefine('n', { buckets: 12 });
    await redis.packMset('n', before);
    await expectHolds(redis, 'n', before);
    await until(() => isInStep(master, replica));

    await master.kill();
    await expectHolds(redis, 'n', before);
    await redis.packMset('n', afterwards);
    await expectHolds(redis, 'n', afterwards);
    expect(await replica.admin.info('replication')).toContain('role:master');
  });
});

test('Sentinel fails over to a server with smaller limits', async () => {
  const master = (await start()).target;
  const replicas = await start('standalone', { replicaof: `${HOST} ${master.port}` });
  await until(() => isInStep(master, replicas.target));
  const config = {
    'sentinel monitor': `main ${HOST} ${master.port} 1`,
    'sentinel down-after-milliseconds': 'main 2000',
    'sentinel failover-timeout': 'main 5000',
  };
  const sentinel = (await start('standalone', config, { args: ['--sentinel'] })).target;
  const redis = replicas.adopt(
    new Redis({ name: 'main', sentinels: [{ host: HOST, port: sentinel.port }], maxRetriesPerRequest: null }),
  );
  await redis.packMset('n', pairs(100));
  await redis.packDefine('small', { buckets: 1 });
  // A replica that got these writes under the smaller limits would promote their hashes.
  await until(() => isInStep(master, replicas.target));
  await replicas.configure(limits(16));
  await until(async () => (await sentinel.admin.call('sentinel', 'replicas', 'main')).length > 0);

  await master.kill();
  await expectHolds(redis, 'n', pairs(100));
  await redis.packMset('small', pairs(100));
  await expectHolds(redis, 'small', pairs(100));
  expect(await replicas.promoted()).toEqual([]);
});

test('a replica ends identical, and serves reads', async () => {
  const masters = await start('standalone', limits(32));
  const replicas = await start('standalone', { replicaof: `${HOST} ${masters.target.port}`, ...limits(32) });
  await until(() => isInStep(masters.target, replicas.target));
  const [writer, reader] = [masters.connect(), replicas.connect()];
  await writer.packDefine('n', { buckets: 4 });
  await writer.packMset('n', before);
  await Promise.all([...pairs(500).keys()].map((key) => writer.packExpire('n', key, 3600)));
  await writer.packIncrbyfloat('n', 'sum', 0.1);
  await until(() => isInStep(masters.target, replicas.target));

  const contents = async (client) =>
    Promise.all(
      (await client.keys('*'))
        .sort()
        .map(async (key) => [key, await client.hgetallBuffer(key).catch(() => client.getBuffer(key))]),
    );
  expect(await contents(reader)).toEqual(await contents(writer));
  await expectHolds(reader, 'n', before);
  expect([await reader.packCount('n'), await reader.packGet('none', 'a')]).toEqual([3001, null]);
  expect(await reader.packTtl('n', 'k1')).toBeGreaterThan(3500);
  expect(await reader.packDefine('unwritten', { buckets: 9 })).toMatchObject({ buckets: 9 });
  await expect(reader.packSet('n', 'a', 1)).rejects.toThrow(/^READONLY/);

  const seen = [];
  const watchful = replicas.connect({
    enableAutoPipelining: true,
    reconnectOnError: ({ message }) => seen.push(message) < 0,
  });
  await watchful.packDefine('n');
  // Redis 6.2 has answered the test for EVAL_RO with an error.
  seen.length = 0;
  const [read, write] = await Promise.allSettled([watchful.packGet('n', 'k1'), watchful.packSet('n', 'a', 1)]);
  expect([read.value, write.status]).toEqual(['x', 'rejected']);
  expect(seen).toEqual([expect.stringMatching(/^READONLY/)]);
});
