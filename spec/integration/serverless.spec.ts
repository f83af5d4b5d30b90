// ElastiCache Serverless, as a real Cluster behind an endpoint that has its restrictions.
import { MODEL_TAG } from '../../lib/format/constants';
import { timing } from '../../lib/timing';
import { expectHolds, failure, pairs, range, scanAll, useDeployment, useShortWaits } from '../support/harness';
import { useEverything } from '../support/hosted';
import { giveModel } from '../support/models';
import { MOST_WORDS, prelude, useProxies } from '../support/proxies';

useShortWaits();
const proxies = useProxies();

const record = (i) => JSON.stringify({ id: i, plan: 'free', email: `user${i}@example.com`, verified: true });
const records = pairs(300, record);

/** How many stored values are coded with a model. */
async function modelled(admins) {
  let count = 0;
  for (const admin of admins) {
    const values = await Promise.all((await admin.keys('*')).map((key) => admin.hvalsBuffer(key).catch(() => [])));
    count += values.flat().filter(([tag]) => tag === MODEL_TAG).length;
  }
  return count;
}

describe('shards that look like one node', () => {
  const servers = useDeployment('cluster');
  const startEndpoint = () => proxies.serverless(servers.target.masters);
  beforeAll(() => void jest.replaceProperty(timing, 'replication', 1));
  afterAll(() => void jest.restoreAllMocks());

  test.each(['connectCluster', 'connect'])('every shard stores compressed values, after %s', async (connect) => {
    const endpoint = await startEndpoint();
    const redis = endpoint[connect]();
    await redis.packDefine('n', { compress: true, buckets: 32 });
    const early = new Map([...records].slice(0, 150));
    await redis.packMset('n', early);
    await giveModel(redis, 'n', records.values());
    await endpoint[connect]().packMset('n', new Map([...records].slice(150)));
    expect(await modelled(servers.admins)).toBe(150);

    expect(await redis.packCompress('n')).toMatchObject({ entries: 300, rewritten: 150 });
    expect(await modelled(servers.admins)).toBe(300);
    await expectHolds(endpoint[connect](), 'n', records);
    await redis.packDrop('n');
    expect(await servers.keys()).toEqual([]);
  });

  test('a move compresses on every shard, and says that it could not watch', async () => {
    const redis = (await startEndpoint()).connectCluster();
    await Promise.all([...records].map(([key, value]) => redis.set(`u:${key}`, value)));
    await redis.packRoute('n', 'u:*', { start: 'packed' });
    await giveModel(redis, 'n', records.values());
    const warnings = expect.arrayContaining([expect.stringMatching(/MONITOR/)]);
    expect(await redis.packMove('n')).toMatchObject({ moved: 300, warnings });
    expect([await modelled(servers.admins), await redis.get('u:k7')]).toEqual([300, record(7)]);
  });

  test('calls work, and so does a transaction that one script can run', async () => {
    const redis = (await startEndpoint()).connectCluster();
    await redis.packDefine('n', { buckets: 16 });
    await useEverything(redis, 'n');
  });

  test('a transaction that needs a script inside MULTI applies nothing, and says why', async () => {
    const redis = (await startEndpoint()).connectCluster();
    await redis.packSet('{t}n', 'a', 1);
    await redis.watch('{t}other');
    const refusal = failure('UNSUPPORTED_SERVER', /not applied.*script inside MULTI.*not supported inside transaction/);
    await expect(redis.multi().set('{t}other', 1).packIncr('{t}n', 'a').exec()).rejects.toMatchObject(refusal);
    expect([await redis.get('{t}other'), await redis.packGet('{t}n', 'a')]).toEqual([null, '1']);
  });
});

test('no command has more than 3,999 words, however many calls are made at once', async () => {
  const proxy = await proxies.small();
  const redis = proxy.connect();
  await redis.packRoute('routed', 'u:*', { start: 'packed', types: ['string', 'hash'] });
  const fields = Object.fromEntries(range(20).map((i) => [i, i]));
  const lengths = await Promise.all(range(300).map((i) => redis.hset(`u:${i}`, fields)));
  expect(lengths).toEqual(range(300).map(() => 20));

  const names = range(260).map((i) => `n${i}`);
  await Promise.all(names.map((name) => redis.packDefine(name, { buckets: 1 })));
  await Promise.all(names.map((name) => redis.packSet(name, 'a', 1, 'EX', 100, 'NX')));
  await Promise.all(names.map((name) => redis.packSet(name, 'a', 2, 'EX', 100, 'XX')));

  await redis.packDefine('wide', { buckets: 5000 });
  await redis.packMset('wide', pairs(2500));
  await expectHolds(redis, 'wide', pairs(2500));
  expect(await scanAll((cursor) => redis.packScan('wide', cursor, 'COUNT', 10_000))).toHaveLength(2500);
  expect(await redis.packExport('wide', { prefix: 'out:' })).toMatchObject({ written: 2500 });
  expect(await redis.packImport('in', { prefix: 'out:', delete: true })).toMatchObject({ imported: 2500 });
  await Promise.all([redis.packStats('wide'), redis.packRepair('wide'), redis.packSweep('wide')]);
  await redis.packDrop('wide');
  expect(proxy.seen.reduce((most, { args }) => Math.max(most, 1 + args.length), 0)).toBeLessThanOrEqual(MOST_WORDS);
});

test('packCompress fails if the scripts that write do not find the model', async () => {
  const proxy = await proxies.small(
    prelude(`local real = redis
      local function try(name, ...) if name == 'STRLEN' then return 0 end return real.pcall(name, ...) end
      local redis = setmetatable({ pcall = try }, { __index = real })`),
  );
  const redis = proxy.connect();
  await redis.packDefine('n', { buckets: 2 });
  await redis.packMset('n', records);
  await giveModel(redis, 'n', records.values());
  await expect(redis.packCompress('n')).rejects.toMatchObject(failure('UNKNOWN_MODEL', /stay uncompressed/));
  expect(await modelled([proxy.shards[0].admin])).toBe(0);
  await expectHolds(redis, 'n', records);
});
