// A server at its maxmemory, and what follows when it loses a manifest.
import { randomBytes } from 'node:crypto';
import {
  expectHolds,
  failure,
  infoNumber,
  pairs,
  range,
  SOAK,
  TOPOLOGIES,
  until,
  useDeployment,
  useThrowaways,
} from '../support/harness';
import { isScript, useProxies } from '../support/proxies';
import { serveCache } from '../support/zipf';

const start = useThrowaways();
const proxies = useProxies();

const CACHE = { expectedKeys: 100_000, loadFactor: 0.125 };
const UUID = '3f2b8c1e-7d4a-4e6f-9a0b-5c8d7e6f1a2b';

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const evicted = async ({ admins }) => sum(await Promise.all(admins.map((a) => infoNumber(a, 'stats', 'evicted_keys'))));
const warningsOf = async (redis, name) => (await redis.packStats(name)).warnings;

/** Lets the servers take this many more bytes, all together. */
async function leaveRoom({ admins }, bytes) {
  for (const admin of admins) {
    const used = await infoNumber(admin, 'memory', 'used_memory');
    await admin.config('SET', 'maxmemory', used + Math.round(bytes / admins.length));
  }
}

/**
 * LRU counts in whole seconds, so in a short test all keys would look equally fresh. This fills each master with keys
 * that have been idle for a minute, and makes the manifest older still: only being used can save it.
 */
async function age(redis, manifest) {
  const restore = `local dump = redis.call('DUMP', KEYS[1])
    for i = 1, ARGV[1] do redis.call('RESTORE', KEYS[1] .. i, 0, dump, 'IDLETIME', 60) end`;
  for (const key of ['{a}', '{b}', '{c}']) {
    await redis.set(key, randomBytes(200));
    await redis.eval(restore, 1, key, 3000);
  }
  await redis.restore(manifest, 0, await redis.dumpBuffer(manifest), 'REPLACE', 'IDLETIME', 3600);
}

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);

  test.each(['allkeys-lru', 'allkeys-lfu'])('under %s the manifest stays while it is in use', async (policy) => {
    const [redis, observer] = [servers.connect(), servers.connect()];
    await servers.configure({ 'maxmemory-policy': policy });
    const { buckets } = await redis.packDefine('cache', CACHE);
    if (policy === 'allkeys-lru') await age(observer, 'cache:packhash');
    // The client cannot know of the forged idle time, so it is already at work when the server fills up.
    await serveCache(redis, 'cache', 300);
    await leaveRoom(servers, 1_200_000);
    const before = await evicted(servers);
    const looks = [];
    // EXISTS does not count as a use.
    const look = async () => void looks.push(await observer.exists('cache:packhash'));
    await serveCache(redis, 'cache', SOAK ? 500_000 : 15_000, look);

    expect((await evicted(servers)) - before).toBeGreaterThan(500);
    expect(looks.length - sum(looks)).toBe(0);
    expect(await servers.connect().packDefine('cache')).toMatchObject({ buckets });

    // A namespace that starts when the server is already full.
    await redis.packDefine('late', CACHE);
    await serveCache(redis, 'late', 3000, async () => void looks.push(await observer.exists('late:packhash')));
    expect(looks.length - sum(looks)).toBe(0);
  });

  describe('with the manifest lost', () => {
    const loseManifest = () => servers.connect().del('n:packhash');

    test('a client with no options refuses the few keys of a much larger layout', async () => {
      const [first, second] = [servers.connect(), servers.connect()];
      await first.packDefine('n', { expectedKeys: 5e6, loadFactor: 0.125 });
      await first.packMset('n', pairs(4).set('token', 'old'));
      first.disconnect();
      await loseManifest();
      const before = await servers.keys();
      await expect(second.packSet('n', 'token', 'new')).rejects.toMatchObject(failure('LAYOUT_CONFLICT'));
      await expect(second.packDel('n', 'token')).rejects.toMatchObject(failure('LAYOUT_CONFLICT'));
      expect(await servers.keys()).toEqual(before);
      await second.packDefine('n', { expectedKeys: 5e6, loadFactor: 0.125 });
      expect(await second.packGet('n', 'token')).toBe('old');
    });

    test.each([
      ['alone', 0, {}],
      ['among many other keys', 3000, { buckets: 4 }],
    ])('a client finds compact keys by one UUID, %s', async (_where, others, size) => {
      const first = servers.connect();
      await first.packDefine('n', { ...size, compactKeys: true });
      await first.packMset('n', new Map([...pairs(others), [UUID, 'old']]));
      first.disconnect();
      await loseManifest();
      const second = servers.connect();
      expect(await second.packDefine('n', size)).toMatchObject({ compactKeys: true });
      expect(await second.packSet('n', UUID, 'new', 'GET')).toBe('old');
    });

    test('a running client stores it again', async () => {
      const redis = servers.connect();
      await redis.packDefine('n', { buckets: 7 });
      await loseManifest();
      await redis.packMset('n', pairs(50));
      await Promise.all(range(100).map(() => redis.packGet('n', 'k0')));
      await until(() => redis.exists('n:packhash'));
      await expectHolds(servers.connect(), 'n', pairs(50));
    });
  });

  test('sweep frees the headers that fill a volatile-lru server, and stats says so', async () => {
    const redis = servers.connect();
    const fill = (name) => Promise.all(range(500).map((i) => redis.packSet(name, i, 1, 'PX', 50)));
    const names = ['job0', 'job1'];
    await servers.configure({ 'maxmemory-policy': 'volatile-lru' });
    for (const name of names) await fill(name);
    await until(async () => (await servers.keys('*}*')).length === 0);
    expect(await warningsOf(redis, 'job0')).toMatchObject([
      { code: 'EMPTY_HEADERS', remedy: expect.stringContaining('packSweep') },
    ]);

    await servers.configure({ maxmemory: 1 });
    await expect(redis.packSet('job0', 'a', 1, 'EX', 100)).rejects.toThrow(/OOM/);
    for (const name of names) await redis.packSweep(name);
    expect(await servers.keys()).toEqual(names.map((name) => `${name}:packhash`));
    expect(await warningsOf(redis, 'job0')).toEqual([]);
  });

  test.each([
    ['allkeys-lru', []],
    ['allkeys-lfu', [{ code: 'EVICTION_POLICY', remedy: expect.stringContaining('allkeys-lru') }]],
  ])('stats advises allkeys-lru for a cache: %s', async (policy, warnings) => {
    const redis = servers.connect();
    await redis.packSet('n', 'a', 1);
    await servers.configure({ 'maxmemory-policy': policy });
    expect(await warningsOf(redis, 'n')).toMatchObject(warnings);
  });
});

describe('after SWAPDB', () => {
  const servers = useDeployment('standalone');

  test.each([
    ['another layout', { buckets: 11 }],
    ['compact keys', { buckets: 5, compactKeys: true }],
    ['nothing', undefined],
  ])("an idle client's first write can be read, if the other database holds %s", async (_what, options) => {
    const idle = servers.connect();
    await idle.packDefine('n', { buckets: 5 });
    await idle.packSet('n', UUID, 'swapped out');
    if (options) {
      const builder = servers.connect({ db: 1 });
      await builder.packDefine('n', options);
      await builder.packSet('n', UUID, 'swapped in');
      builder.disconnect();
    }
    await servers.onAll('swapdb', 0, 1);
    expect(await idle.packSet('n', UUID, 'first write', 'GET')).toBe(options ? 'swapped in' : null);
    idle.disconnect();
    expect(await servers.connect().packGet('n', UUID)).toBe('first write');
  });
});

describe('OOM from a server that still has keys to evict', () => {
  test('a Zipf cache in 3 MB under allkeys-lfu has no write refused', async () => {
    const servers = await start('standalone', { 'maxmemory-policy': 'allkeys-lfu' });
    const redis = servers.connect();
    await redis.packDefine('cache', { buckets: 1024 });
    await leaveRoom(servers, 3 * 2 ** 20);
    await serveCache(redis, 'cache', SOAK ? 1_000_000 : 40_000);
    expect(await evicted(servers)).toBeGreaterThan(50);
  });

  test.each([
    [3, 1],
    [4, expect.objectContaining({ message: expect.stringMatching(/^OOM/) })],
  ])('a write is tried again three times: %i refusals', async (refusals, outcome) => {
    let left = 0;
    const refuse = (name, args) =>
      isScript(name) && args.some((arg) => `${arg}` === 'incrby') && left-- > 0
        ? new Error("OOM command not allowed when used memory > 'maxmemory'.")
        : undefined;
    const redis = (await proxies.small(refuse)).connect();
    await redis.packDefine('n', { buckets: 1 });
    left = refusals;
    expect(await redis.packIncr('n', 'a').catch((error) => error)).toEqual(outcome);
    expect(await redis.packGet('n', 'a')).toBe(refusals > 3 ? null : '1');
  });
});
