// Brings the namespaces of release 1.1 to format 3 at once. Needs the git history, to build the releases.
import { timing } from '../../lib/timing';
import { inThisProcess, packhash } from '../support/cli';
import { openReader } from '../support/decoder';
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
  useShortWaits,
} from '../support/harness';
import { loadReleased, PREVIOUS } from '../support/released';
import { shorten } from '../support/short-waits';

const [released, previous] = ['494f64a', PREVIOUS].map(loadReleased);
const DEADLINE = Date.UTC(2100, 0);
const isLasting = (i) => i % 10 === 0;
const valueOf = (i) => `${i}`.padEnd(i % 7 ? 20 : 90, 'abc');

useShortWaits();
shorten(previous.timing);
// The tests count the entries that an upgrade moves, so the background sweep must move none.
timing.sweepInterval = 36_000_000;

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology, { ...limits(64), 'maxmemory-policy': 'volatile-lru' });
  const connect = (version?) => servers.connect({ enableAutoPipelining: true }, version);
  const warned = async (redis) => (await redis.packStats('n')).warnings.some(({ code }) => code === 'NEEDS_UPGRADE');
  const upgrade = () => ['upgrade', 'n', '--url', servers.target.url, ...(servers.isCluster ? ['--cluster'] : [])];

  /** Release 1.1 writes the entries, and stops. */
  async function fill(count, options = {}) {
    const old = connect(released);
    await old.packDefine('n', { buckets: 3, ...options });
    const entries = pairs(count, valueOf);
    await Promise.all(
      [...entries].map((entry, i) => old.packSet('n', ...entry, ...(isLasting(i) ? [] : ['PXAT', DEADLINE]))),
    );
    old.disconnect();
    return entries;
  }

  async function expectUpgraded(entries) {
    const redis = connect();
    await expectHolds(redis, 'n', entries);
    expect(await redis.packStats('n')).toMatchObject({ format: 3, entries: entries.size, promoted: 0 });
    expect([await warned(redis), await servers.unseparated()]).toEqual([false, []]);
  }

  test.each([
    [1, {}],
    [2, { compress: true }],
  ])('format %i is shared until the upgrade, and refused after it', async (from, options) => {
    const entries = await fill(1000, options);
    const [redis, old] = [connect(), connect(released)];
    expect(await redis.packDefine('n', options)).toMatchObject({ format: from });
    if (options.compress) await old.packCompress('n');
    for (const client of [redis, old]) await expectHolds(client, 'n', entries);
    expect(await warned(redis)).toBe(true);

    expect(await redis.packUpgrade('n')).toEqual({ from, moved: 900 });
    await expectUpgraded(entries);
    const deadlines = await Promise.all([...entries.keys()].map((key) => redis.packPexpiretime('n', key)));
    expect(deadlines).toEqual(range(1000).map((i) => (isLasting(i) ? -1 : DEADLINE)));
    const { get } = await openReader(redis, 'n');
    for (const i of range(30)) expect(`${await get(`k${i}`)}`).toBe(valueOf(i));
    expect(await redis.packUpgrade('n')).toEqual({ from: 3, moved: 0 });

    for (const client of [old, connect(released)])
      await expect(client.packDel('n', 'k1')).rejects.toMatchObject(failure('UNSUPPORTED_FORMAT'));
    servers.disconnect();
    await connect().del('n:packhash');
    await expect(connect(released).packDefine('n', { buckets: 3 })).rejects.toMatchObject(
      failure('UNSUPPORTED_FORMAT'),
    );
    await connect().packDefine('n', { buckets: 3 });
    await expectUpgraded(entries);
  });

  test('a route of release 1.1 is upgraded, and keeps its keys', async () => {
    const [old, redis] = [connect(released), connect()];
    await old.packRoute('n', 's:*', { start: 'packed' });
    const entries = pairs(200, valueOf);
    await Promise.all(
      [...entries].map(([key, value], i) => old.set(`s:${key}`, value, ...(isLasting(i) ? [] : ['EX', 1000]))),
    );
    old.disconnect();
    expect(await connect().packUpgrade('n')).toEqual({ from: 2, moved: 180 });
    await redis.packRoute('n', 's:*', { start: 'packed' });
    expect(await redis.get('s:k1')).toBe(valueOf(1));
    await expectUpgraded(entries);
    servers.disconnect();
    await connect().del('n:packhash');
    await expect(connect(released).packRoute('n', 's:*')).rejects.toMatchObject(failure('UNSUPPORTED_FORMAT'));
  });

  test.each([
    ['this version', undefined],
    ['release 2.0', previous],
  ])('clients of %s go on writing, and lose nothing', async (_name, version) => {
    const entries = await fill(4000);
    const lasting = new Set(
      range(4000)
        .filter(isLasting)
        .map((i) => `k${i}`),
    );
    const [redis, random] = [connect(version), seeded(5)];
    async function change(key) {
      const [kind, value] = [random(5), valueOf(random(1e6))];
      const [before, wasLasting] = [entries.get(key) ?? null, lasting.has(key)];
      if (kind === 0) {
        entries.delete(key);
        lasting.delete(key);
        return expect(await redis.packGetdel('n', key)).toBe(before);
      }
      const endsLasting = kind === 1 || kind === 3 ? true : kind === 2 ? false : wasLasting || before === null;
      if (kind !== 3) entries.set(key, value);
      if (endsLasting && entries.has(key)) lasting.add(key);
      else lasting.delete(key);
      const lifetime = [[], [], ['PXAT', DEADLINE + random(1000)], [], ['KEEPTTL']][kind];
      const reply =
        kind === 3 ? redis.packGetex('n', key, 'PERSIST') : redis.packSet('n', key, value, ...lifetime, 'GET');
      expect(await reply).toBe(before);
    }
    let isOver = false;
    const upgrading = connect()
      .packUpgrade('n')
      .finally(() => (isOver = true));
    while (!isOver) await Promise.all(range(50).map(() => change(`k${random(6000)}`)));
    // The writes of this version may have separated every leaf by then.
    expect((await upgrading).moved).toBeGreaterThanOrEqual(version ? 1 : 0);
    await expectUpgraded(entries);
    const keys = [...entries.keys()];
    const ttls = await Promise.all(keys.map((key) => redis.packTtl('n', key)));
    expect(new Set(keys.filter((_, i) => ttls[i] === -1))).toEqual(lasting);
  });

  test('it works on a full server, which can then evict again', async () => {
    const entries = await fill(3000);
    await servers.configure({ 'maxmemory-policy': 'noeviction', maxmemory: 1 });
    expect(await inThisProcess(upgrade())).toMatchObject({ code: 0, stdout: expect.stringContaining('2700') });
    await servers.configure({ maxmemory: 0 });
    await expectUpgraded(entries);
    await servers.configure({ 'maxmemory-samples': 20, 'maxmemory-policy': 'volatile-lru', maxmemory: 1 });
    const redis = connect();
    await until(async () => (await redis.packCount('n')) === 300);
    await expectHolds(redis, 'n', new Map([...entries].filter((_, i) => isLasting(i))));
  });

  test('after kill -9 the entries are whole, and a second run finishes', async () => {
    const entries = await fill(20_000, { buckets: 1 });
    const redis = connect();
    const preload = require.resolve('../support/killed-upgrade-preload');
    const running = packhash(upgrade(), { NODE_OPTIONS: `--require ${JSON.stringify(preload)}` });
    await running;
    expect(running.child.signalCode).toBe('SIGKILL');
    expect(await warned(redis)).toBe(true);
    await expectHolds(redis, 'n', entries);
    const { moved } = await redis.packUpgrade('n');
    expect([moved > 0, moved < 18_000]).toEqual([true, true]);
    await expectUpgraded(entries);
  });

  test('it refuses a namespace that does not exist, and stores nothing', async () => {
    const redis = connect();
    await expect(redis.packUpgrade('n')).rejects.toMatchObject(failure('INVALID_NAMESPACE'));
    expect(await servers.keys()).toEqual([]);
  });

  test('a namespace that cannot grow keeps its ordinary hashes', async () => {
    const [old, redis, entries] = [connect(released), connect(), pairs(50)];
    await old.packDefine('n', { buckets: 2, grow: false });
    await old.packMset('n', entries);
    expect(await redis.packUpgrade('n')).toEqual({ from: 1, moved: 0 });
    await expectUpgraded(entries);
    expect((await redis.hlen('n:0')) + (await redis.hlen('n:1'))).toBe(50);
  });
});
