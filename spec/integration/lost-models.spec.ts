// What becomes of compressed entries when a model, or the master that has it, is lost.
import calculateSlot from 'cluster-key-slot';
import { SCRIPTS } from '../../lib/ioredis/scripts.generated';
import { timing } from '../../lib/timing';
import { inThisProcess } from '../support/cli';
import {
  expectHolds,
  failure,
  range,
  sleep,
  TOPOLOGIES,
  trustingRoutes,
  until,
  useDeployment,
  useShortWaits,
  useThrowaways,
} from '../support/harness';
import { openSlot } from '../support/migration';
import { evictSomething, modelOf, publish } from '../support/models';
import { prelude, useProxies } from '../support/proxies';
import { sessions } from '../support/records';

useShortWaits();

const { entry } = sessions(500);
const ENTRIES = new Map<string, string>(range(500).map((i) => entry(i)));
const [[KEY, VALUE]] = ENTRIES;
const MODEL = modelOf([...ENTRIES.values()]);
const HOME = `n:packhash:model:${MODEL.id}`;

/** Stores the entries under MODEL, and leaves no client running. */
async function fill(servers, options = {}) {
  const [first, writer] = [servers.connect(options), servers.connect(options)];
  await first.packDefine('n', { compress: true });
  await publish(first, 'n', MODEL);
  await writer.packMset('n', ENTRIES);
  expect((await writer.packStats('n')).compression.ratio).toBeGreaterThan(3);
  first.disconnect();
  writer.disconnect();
}

const copiesOn = (admins) => Promise.all(admins.map((admin) => admin.keys(`${HOME}*`)));
const isEverywhere = async (admins) => (await copiesOn(admins)).every((keys) => keys.length > 0);

async function loseModel(admins) {
  for (const admin of admins) for (const key of await admin.keys(`${HOME}*`)) await admin.del(key);
}

/** Every entry that is still stored reads as it was written, and they are about two thirds. */
async function expectTheRest(reader) {
  const found = await reader.packMget('n', [...ENTRIES.keys()]);
  const values = [...ENTRIES.values()];
  expect(found.filter((value, i) => value !== null && value !== values[i])).toEqual([]);
  expect(found.filter(Boolean).length).toBe(await reader.packCount('n'));
  expect(found.filter(Boolean).length).toBeGreaterThan(ENTRIES.size / 2);
}

/** Keeps the namespace in use for a few of the client's checks. */
async function keepReading(redis) {
  for (let i = 0; i < 5; i++) await Promise.all([redis.packGet('n', KEY), sleep(timing.recheckInterval / 2)]);
}

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);
  beforeEach(() => fill(servers));
  const snapshot = async (redis) =>
    Promise.all((await servers.keys()).map(async (key) => [key, await redis.dumpBuffer(key)]));

  test.each([
    ['', []],
    [' with the manifest', ['n:packhash']],
  ])('a client that only reads stores a model again that was deleted%s', async (_, others) => {
    const reader = servers.connect();
    await reader.packGet('n', KEY);
    await loseModel(servers.admins);
    for (const key of others) await reader.del(key);
    await until(
      async () => (await reader.packGet('n', KEY)) && (await reader.exists(HOME)) && isEverywhere(servers.admins),
    );
    await expectHolds(servers.connect(), 'n', ENTRIES);
  });

  describe.each(['listed', 'unlisted'])('a model that is %s', (kind) => {
    beforeEach(async () => {
      if (kind === 'listed') return;
      const holder = servers.connect();
      await holder.packGet('n', KEY);
      const models = range(32, 100_000).map((id) => ({ id: `${id}`, entries: 1e6, ratio: 1 }));
      await holder.set('n:packhash', JSON.stringify({ ...JSON.parse(await holder.get('n:packhash')), models }));
      await holder.packDefine('n');
      holder.disconnect();
    });

    test('is touched by a client that lists or holds it, and counted by stats', async () => {
      await servers.configure({ 'maxmemory-policy': 'allkeys-lfu', 'lfu-decay-time': 0 });
      await Promise.all(
        servers.admins.map(async (admin) => {
          for (const key of await admin.keys(`${HOME}*`))
            await admin.restore(key, 0, await admin.dumpBuffer(key), 'REPLACE', 'FREQ', 0);
        }),
      );
      const redis = servers.connect();
      await redis.packGet('n', kind === 'listed' ? 'absent' : KEY);
      await redis.packDefine('n');
      for (const admin of servers.admins)
        for (const key of await admin.keys(`${HOME}*`)) expect(await admin.object('FREQ', key)).toBeGreaterThan(0);
      expect((await redis.packStats('n')).compression.modelBytes).toBe(MODEL.bytes.length);
    });

    test('is reported by stats and repair once it is lost, with the number of entries', async () => {
      await loseModel(servers.admins);
      const redis = servers.connect();
      await redis.packSet('n', KEY, '1');
      expect((await redis.packStats('n')).warnings).toContainEqual(
        expect.objectContaining({ code: 'MODEL_LOST', message: expect.stringMatching(`^499 entries.*${MODEL.id}`) }),
      );
      expect((await redis.packRepair('n')).lostModels).toEqual([{ id: MODEL.id, entries: 499 }]);
      const flags = ['--url', servers.target.url, ...(servers.isCluster ? ['--cluster'] : [])];
      expect(await inThisProcess(['repair', 'n', ...flags])).toMatchObject({
        code: 1,
        stderr: expect.stringContaining('499 entries cannot be read'),
      });
      expect(await redis.packCount('n')).toBe(500);
    });
  });

  test('tools fail on a lost model and change nothing, even where keys have been evicted', async () => {
    await evictSomething(servers, 'allkeys-lru');
    await loseModel(servers.admins);
    const redis = servers.connect();
    await redis.set(`old:${KEY}`, VALUE);
    await redis.packDefine('source', { buckets: 1 });
    await redis.packSet('source', KEY, VALUE);
    const before = await snapshot(redis);
    const lost = failure('UNKNOWN_MODEL', /500 entries cannot be read/);
    await expect(redis.packExport('n', { prefix: 'out:' })).rejects.toMatchObject(lost);
    await expect(redis.packCopy('n', 'copy')).rejects.toMatchObject(lost);
    await expect(redis.packCompress('n')).rejects.toMatchObject(lost);
    await expect(redis.packCopy('source', 'n')).rejects.toMatchObject(failure('UNKNOWN_MODEL'));
    await expect(redis.packImport('n', { prefix: 'old:' })).rejects.toMatchObject(failure('UNKNOWN_MODEL'));
    expect(await snapshot(redis)).toEqual(before);
  });

  test('a move back fails on a lost model, and with force carries the other entries', async () => {
    const redis = servers.connect();
    await redis.packDrop('n');
    await redis.packRoute('n', 's:*', { start: 'packed' });
    await redis.packDefine('n');
    await publish(redis, 'n', MODEL);
    await redis.packDefine('n');
    await trustingRoutes(() => Promise.all([...ENTRIES].map(([key, value]) => redis.set(`s:${key}`, value))));
    redis.disconnect();
    await evictSomething(servers, 'allkeys-lru');
    await loseModel(servers.admins);
    const tool = servers.connect();
    const before = await snapshot(tool);
    await expect(tool.packMove('n', { back: true })).rejects.toMatchObject(failure('UNKNOWN_MODEL', /500 entries/));
    expect(await snapshot(tool)).toEqual(before);

    await tool.packSet('n', 'sound', '17');
    const forced = tool.packMove('n', { back: true, force: true });
    await expect(forced).rejects.toMatchObject(failure('UNKNOWN_MODEL', /Cannot read "s:.* and 495 more/));
    expect([await tool.get('s:sound'), await tool.packCount('n')]).toEqual(['17', 500]);
  });

  test('under allkeys-lru, a read deletes nothing if nothing was ever evicted', async () => {
    await servers.configure({ 'maxmemory-policy': 'allkeys-lru' });
    await servers.onAll('config', 'resetstat');
    await loseModel(servers.admins);
    const redis = servers.connect();
    await expect(redis.packGet('n', KEY)).rejects.toMatchObject(failure('UNKNOWN_MODEL'));
    expect(await redis.packCount('n')).toBe(500);
  });

  test('writes that are acknowledged just after FLUSHALL can be read when the writer has gone', async () => {
    const writer = servers.connect();
    await writer.packSet('n', KEY, VALUE);
    await servers.onAll('flushall');
    await writer.packMset('n', ENTRIES);
    await writer.quit();
    await expectHolds(servers.connect(), 'n', ENTRIES);
  });

  test('a transaction checks the model, and its native commands still find their keys', async () => {
    const redis = servers.connect();
    await redis.packRoute('r', 's:*', { start: 'packed' });
    await redis.packDefine('r');
    await publish(redis, 'r', MODEL);
    await redis.packDefine('r');
    for (const i of range(20)) await redis.multi().set(`s:{${i}}`, VALUE).sadd(`set{${i}}`, i).exec();
    for (const i of range(20))
      expect([await redis.get(`s:{${i}}`), await redis.smembers(`set{${i}}`)]).toEqual([VALUE, [`${i}`]]);
    const leaves = (await servers.hashes()).filter(({ key }) => key.startsWith('r:') && !key.includes(':model:'));
    const stored = (await Promise.all(leaves.map(({ key }) => redis.hvalsBuffer(key)))).flat();
    expect(stored.map((bytes) => bytes.toString('hex', 0, 4))).toEqual(range(20).map(() => `fb${MODEL.id}`));
  });

  test('after packDrop, live clients leave the models gone', async () => {
    const [writer, reader, dropper] = range(3).map(() => servers.connect());
    await writer.packSet('n', KEY, VALUE);
    await reader.packGet('n', KEY);
    await dropper.packDrop('n');
    expect(await servers.keys()).toEqual([]);
    await writer.packSet('n', KEY, VALUE);
    await Promise.all([keepReading(writer), keepReading(reader)]);
    expect(await servers.keys('*model*')).toEqual([]);
    expect(await dropper.packDefine('n')).toMatchObject({ compress: true, models: [] });
    expect(await dropper.packGet('n', KEY)).toBe(VALUE);
  });

  test('packDrop leaves no entry of the old model, although another client writes all the while', async () => {
    const [writer, dropper] = [servers.connect(), servers.connect()];
    await writer.packSet('n', KEY, VALUE);
    let isDropped = false;
    const dropping = dropper.packDrop('n').finally(() => (isDropped = true));
    for (let i = 0; !isDropped; i++) await writer.packSet('n', `k${i % 50}`, VALUE);
    await dropping;
    await keepReading(writer);
    expect((await copiesOn(servers.admins)).flat()).toEqual([]);
    expect((await dropper.packStats('n')).warnings.map(({ code }) => code)).not.toContain('MODEL_LOST');
  });
});

/** The suite that repeats tests on a Cluster runs these too. */
const withSeveralMasters = (name, tests) => TOPOLOGIES.includes('cluster') && describe(name, tests);

withSeveralMasters('a Cluster', () => {
  const servers = useDeployment('cluster');
  const start = useThrowaways();

  test.each(range(3))('loses only the entries of master %i with it, and that master gets the model back', async (i) => {
    await fill(servers);
    await servers.admins[i].flushall();
    const reader = servers.connect();
    await expectTheRest(reader);
    await until(async () => (await reader.packGet('n', KEY), isEverywhere(servers.admins)));
  });

  test('finds copies that resharding has moved, and gives each master one again', async () => {
    const own = await start('cluster');
    await fill(own);
    // The first two masters' copies move on, and then all but one are lost.
    const [[first], [second]] = (await copiesOn(own.admins)).map((keys) => keys.filter((key) => key !== HOME));
    for (const key of [first, first, second]) await (await openSlot(own, key)).finish();
    const tagOf = (key) => Number(/\{(\d+)\}/.exec(key)?.[1] ?? -1);
    const [kept, ...others] = (await copiesOn(own.admins))[2].sort((a, b) => tagOf(b) - tagOf(a));
    expect(others.length).toBeGreaterThan(1);
    const redis = own.connect();
    for (const key of await own.keys(`${HOME}*`)) if (key !== kept) await redis.del(key);
    await expectHolds(redis, 'n', ENTRIES);
    await until(async () => (await redis.packGet('n', KEY), isEverywhere(own.admins)));
    await redis.packMset('n', ENTRIES);
    expect((await redis.packStats('n')).compression.ratio).toBeGreaterThan(3);
    await redis.packDrop('n');
    expect(await own.keys()).toEqual([]);
  });

  test.each([
    ['spread over the masters', '', '{0}'],
    ['in one slot', '{t}', '{t}'],
  ])('stores no model on both nodes of a moving slot, for a namespace %s', async (_, keyPrefix, tag) => {
    const own = await start('cluster');
    await fill(own, { keyPrefix });
    const migration = await openSlot(own, tag);
    const reader = own.connect({ keyPrefix });
    await keepReading(reader);
    const models = await own.keys('*:model:*');
    expect(models).toEqual([...new Set(models)]);

    const dropping = reader.packDrop('n');
    await sleep(200);
    await migration.finish();
    await dropping;
    expect(await own.keys()).toEqual([]);
  });
});

withSeveralMasters('a proxy with three shards in place of a Cluster', () => {
  const proxies = useProxies();

  test.each(range(3))('loses only the entries of shard %i with it, and drops every copy', async (i) => {
    const proxy = await proxies.small(undefined, 3);
    const admins = proxy.shards.map(({ admin }) => admin);
    await fill(proxy);
    expect(await isEverywhere(admins)).toBe(true);
    await admins[i].flushall();
    const reader = proxy.connect();
    await reader.packDefine('n', { compress: true });
    await expectTheRest(reader);
    await reader.packDrop('n');
    expect((await Promise.all(admins.map((admin) => admin.keys('*model*')))).flat()).toEqual([]);
  });

  test('drops the copies of a model that no manifest lists, and the ids that version 2.0 keeps', async () => {
    const proxy = await proxies.small(undefined, 3);
    await fill(proxy);
    const admins = proxy.shards.map(({ admin }) => admin);
    for (const admin of admins) {
      await admin.set('n:packhash:model:abcdef', MODEL.bytes);
      await admin.hset('n:packhash:model:stored', 'abcdef', '');
    }
    await proxy.connect().packDrop('n');
    expect((await Promise.all(admins.map((admin) => admin.keys('*model*')))).flat()).toEqual([]);
  });

  test('stores no value with a model that its shard has lost', async () => {
    const proxy = await proxies.small(undefined, 3);
    await fill(proxy);
    const writer = proxy.connect();
    await writer.packSet('n', KEY, VALUE);
    for (const { admin } of proxy.shards) await admin.flushall();
    await writer.packMset('n', ENTRIES);
    writer.disconnect();
    const reader = proxy.connect();
    await reader.packDefine('n', { compress: true });
    await expectHolds(reader, 'n', ENTRIES);
  });

  test('still compresses if its shards keep a script from keys that it has not declared', async () => {
    const strict = prelude(`local real = redis
      local function guarded(run, refuse)
        return function(...)
          local _, key = ...
          if key ~= KEYS[1] and string.find(key or '', ':model:', 1, true) then return refuse({ err = 'ERR other shard' }) end
          return run(...)
        end
      end
      local calls = { call = guarded(real.call, error), pcall = guarded(real.pcall, function(reply) return reply end) }
      local redis = setmetatable(calls, { __index = real })`);
    // A shard is known by the address of its `redis.call`, so that script has to see the real one.
    const proxy = await proxies.small(
      (name, args) => (`${args[0]}` === SCRIPTS.identify ? undefined : strict(name, args)),
      3,
    );
    await fill(proxy);
    const redis = proxy.connect();
    await expectHolds(redis, 'n', ENTRIES);
    const home = proxy.shards[calculateSlot(HOME) % 3].admin;
    expect(await home.exists(HOME)).toBe(1);
    await redis.packDrop('n');
    expect(await home.exists(HOME)).toBe(0);
  });
});
