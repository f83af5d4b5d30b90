// What the tools do once a client without the route has written to packed hashes.
import { timing } from '../../lib/timing';
import { inThisProcess } from '../support/cli';
import { failure, range, TOPOLOGIES, useDeployment, useShortWaits } from '../support/harness';
import { HASHES, packNow, user } from '../support/hashes';
import { HOST } from '../support/servers';

useShortWaits();

afterEach(() => jest.restoreAllMocks());

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);
  let redis, foreign;

  async function packhash(line) {
    const { port } = servers.target.masters?.[0] ?? servers.target;
    const flags = ['--url', `redis://${HOST}:${port}`, ...(servers.isCluster ? ['--cluster'] : [])];
    const { code, stdout, stderr } = await inThisProcess([...line.split(' '), ...flags]);
    return { code, output: (stdout + stderr).replace(/\s+/g, ' ') };
  }

  const naming = (code) => ({ code, output: expect.stringMatching(/without the route.*"u:1".*repair with --keep/) });

  /** Removes the ordinary key, to show that the packed one is still behind it. */
  async function expectBoth() {
    expect(await foreign.hgetall('u:1')).toEqual({ logins: '5' });
    await foreign.del('u:1');
    expect(await redis.hgetall('u:1')).toEqual(user(1));
    await foreign.hincrby('u:1', 'logins', 5);
  }

  beforeEach(async () => {
    // No other client has to notice these moves.
    for (const wait of ['watch', 'everyoneKnows']) jest.replaceProperty(timing, wait, 20);
    [redis, foreign] = [servers.connect(), servers.connect()];
    await redis.packRoute('n', 'u:*', { ...HASHES, start: 'packed', compress: false, except: 'u:lock:*' });
    await Promise.all(range(10).map((i) => redis.hset(`u:${i}`, user(i))));
    await redis.expire('u:1', 9999);
    await packNow(redis);
    await foreign.hincrby('u:1', 'logins', 5);
  });

  test('stats counts packed and ordinary keys apart, and an unpacked hash is ordinary', async () => {
    jest.replaceProperty(timing, 'rest', 600_000);
    await Promise.all([foreign.del('u:1'), foreign.sadd('u:set', 1), foreign.set('u:lock:1', 1)]);
    await redis.hset('u:2', 'plan', 'pro');
    const bytes = (await foreign.memory('USAGE', 'u:2')) + (await foreign.memory('USAGE', 'u:set'));
    expect(await redis.packStats('n')).toMatchObject({
      entries: 9,
      expiredEntries: 0,
      ordinary: { keys: 2, bytes, conflicts: [] },
    });
    expect((await packhash('stats n')).output).toMatch(/packed keys 9, in [\d.]+ k?B ordinary keys 2, in \d+ B/);
  });

  test('stats names a counter that a client without the route has started again', async () => {
    await Promise.all([foreign.del('u:1'), redis.set('u:hits', 500), foreign.set('u:new', 1)]);
    await foreign.incr('u:hits');
    const { ordinary, warnings } = await redis.packStats('n');
    expect([ordinary.replaced, warnings.map(({ code }) => code)]).toEqual([
      ['u:hits'],
      expect.arrayContaining(['KEY_REPLACED']),
    ]);
  });

  test('stats, repair and move name the key, and keep both', async () => {
    expect(await packhash('stats n')).toEqual(naming(0));
    expect((await redis.packStats('n')).warnings.map(({ code }) => code)).toContain('KEY_CONFLICT');
    for (const line of ['repair n', 'move n --dry-run', 'move n --back --dry-run', 'move n', 'move n --force']) {
      expect(await packhash(line)).toEqual(naming(1));
    }
    await expectBoth();
  });

  test('a move back or an exception keeps both and fails, until the conflict is resolved', async () => {
    expect(await packhash('move n --except u:[12] --force')).toEqual(naming(1));
    expect((await redis.packStats('n')).route).toMatchObject({ state: 'packed', except: ['u:lock:*'] });
    expect(await packhash('move n --except u:3')).toMatchObject({ code: 0 });
    expect(await packhash('move n --back --force')).toEqual(naming(1));
    await expect(redis.packMove('n', { back: true })).rejects.toMatchObject(failure('ROUTED_KEY', /"u:1"/));
    expect(await redis.packStats('n')).toMatchObject({ entries: 1, route: { state: 'mixed' } });
    await expectBoth();

    expect(await packhash('repair n --keep both')).toEqual({ code: 0, output: expect.stringMatching(/resolved 1/) });
    expect(await redis.packMove('n', { back: true })).toMatchObject({ state: 'plain' });
    expect(await foreign.hgetall('u:1')).toEqual({ ...user(1), logins: '5' });
  });

  test.each([
    ['packed', user(1), true],
    ['ordinary', { logins: '5' }, false],
    ['both', { ...user(1), logins: '5' }, true],
  ])('repair keeps %s, also on a full server, and leaves it packed', async (keep, fields, hasTTL) => {
    await servers.configure({ maxmemory: 1 });
    expect(await redis.packRepair('n', { keep })).toEqual({ repaired: 0, needGrow: 0, orphans: 0, resolved: 1 });
    expect([await redis.hgetall('u:1'), (await redis.ttl('u:1')) > 9000]).toEqual([fields, hasTTL]);
    expect(await redis.packStats('n')).toMatchObject({ entries: 10, ordinary: { keys: 0, conflicts: [] } });
  });

  test('only two hashes are merged, and an ordinary string is no conflict', async () => {
    await redis.set('u:text', 'packed');
    await Promise.all([foreign.sadd('u:2', 'a'), foreign.hset('u:text', 'a', 1), foreign.set('u:3', 'newer')]);
    expect(await redis.packMove('n', { force: true })).toMatchObject({ conflicts: ['u:1', 'u:2', 'u:text'] });
    expect(await packhash('repair n --keep both')).toEqual({
      code: 1,
      output: expect.stringMatching(/resolved 1.* to "u:2", "u:text"\. .*Only two hashes/),
    });
    expect(await redis.packRepair('n', { keep: 'packed' })).toMatchObject({ resolved: 2 });
    expect([await redis.hgetall('u:2'), await redis.get('u:text'), await redis.get('u:3')]).toEqual([
      user(2),
      'packed',
      'newer',
    ]);
    expect(await packhash('move n')).toEqual({ code: 0, output: expect.stringMatching(/flush.*start: 'packed'/) });
    expect(await packhash('repair n --keep newer')).toMatchObject({ code: 2 });
    await expect(redis.packRepair('n', { keep: 'newer' })).rejects.toMatchObject(failure('INVALID_OPTION', /keep/));
  });
});
