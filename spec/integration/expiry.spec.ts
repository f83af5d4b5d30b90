import { failure, limits, pairs, range, scanAll, sleep, TOPOLOGIES, until, useDeployment } from '../support/harness';

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology, limits(16));
  let redis;
  beforeEach(async () => {
    redis = servers.connect();
    await redis.packDefine('n', { buckets: 2 });
  });

  const each = (count, call) => Promise.all(range(count).map((i) => call(`k${i}`, 'x'.repeat(i % 5 ? 5 : 100))));
  const stored = async () => (await servers.hashes()).reduce((sum, { size }) => sum + size, 0);

  /** Leaves entries that have expired, in hashes that 400 entries with a long TTL keep alive. Resolves to their number. */
  async function leaveExpired() {
    await each(400, (key, value) => redis.packSet('n', `lasting ${key}`, value, 'EX', 1000));
    await each(200, (key, value) => redis.packSet('n', key, value, 'PX', 200));
    await until(async () => (await redis.packCount('n')) === 400);
    await until(async () => (await servers.hashes()).every(({ ttl }) => ttl > 10_000));
    const expired = (await stored()) - 400;
    expect(expired).toBeGreaterThan(0);
    return expired;
  }

  test('an expired entry is invisible to every command', async () => {
    await leaveExpired();
    const replies = await Promise.all([
      redis.packGet('n', 'k1'),
      redis.packMget('n', 'k0', 'k1'),
      redis.packExists('n', 'k1'),
      redis.packTtl('n', 'k1'),
      redis.packPersist('n', 'k1'),
      redis.packExpire('n', 'k1', 100),
      redis.packGetex('n', 'k1', 'EX', 100),
      redis.packSet('n', 'k1', 1, 'XX'),
      redis.packDel('n', 'k2'),
      redis.packGetdel('n', 'k3'),
    ]);
    expect(replies).toEqual([null, [null, null], 0, -2, 0, 0, null, null, 0, null]);
    expect(await redis.packCount('n')).toBe(400);
    expect(await scanAll((cursor) => redis.packScan('n', cursor, 'MATCH', 'k*'))).toEqual([]);
    expect([await redis.packSet('n', 'k4', 1, 'NX', 'KEEPTTL'), await redis.packIncr('n', 'k5')]).toEqual(['OK', 1]);
    expect([await redis.packTtl('n', 'k4'), await redis.packTtl('n', 'k5')]).toEqual([-1, -1]);
  });

  test('packSweep frees expired entries', async () => {
    const expired = await leaveExpired();
    expect(await redis.packSweep('n')).toBe(expired);
    expect(await stored()).toBe(400);
  });

  test('new entries purge as they come', async () => {
    await leaveExpired();
    // A write purges by chance. A round does so for each hash with odds of 1 in 3 or better, so 60 leave none.
    for (let round = 0; round < 60 && (await stored()) > 400; round++) {
      await each(400, (key) => redis.packDel('n', `lasting ${key}`));
      await each(400, (key, value) => redis.packSet('n', `lasting ${key}`, value, 'EX', 1000));
    }
    expect(await stored()).toBe(400);
  });

  test.each([
    ['set with them', () => each(300, (key, value) => redis.packSet('n', key, value, 'PX', 200))],
    [
      'given them later',
      () =>
        each(300, (key, value) => redis.packSet('n', key, value)).then(() =>
          each(300, (key) => redis.packPexpire('n', key, 200)),
        ),
    ],
    [
      'given them in the transaction that wrote them',
      () => each(300, (key, value) => redis.multi().packSet('n', key, value).packPexpire('n', key, 200).exec()),
    ],
    [
      'given earlier ones',
      () =>
        each(300, (key, value) => redis.packSet('n', key, value, 'EX', 999)).then(() =>
          each(300, (key) => redis.packPexpire('n', key, 200)),
        ),
    ],
    [
      'left when the others are deleted',
      async () => {
        await redis.packMset(
          'n',
          range(100).flatMap((i) => [i, i]),
        );
        await each(300, (key, value) => redis.packSet('n', key, value, 'PX', 200));
        await redis.packDel('n', range(100));
      },
    ],
  ])('a namespace drains by itself when all entries have deadlines: %s', async (_name, fill) => {
    await fill();
    redis.disconnect();
    await until(async () => (await servers.keys()).length === 3);
    expect(await servers.keys()).toEqual(['n:0', 'n:1', 'n:packhash']);
  });

  test('a hash lasts no longer than its entries, however many have the same deadline', async () => {
    const deadline = Date.UTC(2100, 0);
    await each(8000, (key, value) => redis.packSet('n', key, value, 'PXAT', deadline));
    const deadlines = [];
    for (const admin of servers.admins) {
      for (const twin of await admin.keys('*~*')) {
        // The time is read first, so the sum is never late.
        const [[, [seconds, micros]], [, ttl]] = await admin.pipeline().time().pttl(twin).exec();
        deadlines.push(seconds * 1000 + Math.floor(micros / 1000) + ttl);
      }
    }
    expect(Math.max(...deadlines)).toBe(deadline);
  });

  test.each(['packExpire', 'packSetex'])("%s gives a hash a TTL with its bucket's first deadline", async (method) => {
    await redis.packSet('n', 'k', 'x'.repeat(100));
    await redis[method]('n', 'k', 100, ...(method === 'packSetex' ? ['y'.repeat(100)] : []));
    expect((await servers.hashes()).map(({ ttl }) => Math.ceil(ttl / 100_000))).toEqual([1]);
  });

  test('no entry goes with its hash before its time', async () => {
    await each(300, (key, value) => redis.packSet('n', key, value, 'PX', 600));
    // A transaction, so that the entry is still alive for its second step however slow the machine is.
    const briefly = (key, value) => redis.multi().packSet('n', key, value, 'PX', 600);
    await Promise.all([
      briefly('k1', 1).packPersist('n', 'k1').exec(),
      redis.packSet('n', 'k2', 1),
      briefly('k5', 'x'.repeat(100)).packExpire('n', 'k5', 100).exec(),
      redis.packSet('n', 'new', 1, 'EX', 100),
    ]);
    await each(300, (key, value) => redis.packSet('n', `more ${key}`, value, 'PX', 100));
    await sleep(700);
    expect((await scanAll((cursor) => redis.packScan('n', cursor))).sort()).toEqual(['k1', 'k2', 'k5', 'new']);
  });

  describe('a new counter that gets its TTL in the same transaction', () => {
    const counted = (key) => redis.multi().packIncr('one', key);
    const minutesLeft = async () =>
      (await servers.hashes()).sort((a, b) => a.ttl - b.ttl).map(({ ttl }) => ttl > 0 && Math.round(ttl / 60_000));
    beforeEach(async () => {
      await redis.packDefine('one', { buckets: 1 });
      await redis.packSet('one', 'first', 1, 'EX', 600);
    });

    test.each([
      ['an earlier deadline', (multi) => multi.packExpire('one', 'new', 60), [10]],
      ['a later deadline', (multi) => multi.packExpire('one', 'new', 1200), [20]],
      ['a lasting neighbour', (multi) => multi.packIncr('one', 'other').packExpire('one', 'new', 60), [false, 10]],
      ['a later neighbour', (multi) => multi.packSet('one', 'other', 1, 'EX', 1800).packExpire('one', 'new', 60), [30]],
      ['a deadline for its neighbour alone', (multi) => multi.packExpire('one', 'first', 60), [false, 1]],
    ])('leaves the hashes the right TTLs, with %s', async (_name, steps, minutes) => {
      await steps(counted('new')).exec();
      expect(await minutesLeft()).toEqual(minutes);
    });

    test.each([
      [[60], 1, 60],
      [[60, 'NX'], 1, 60],
      [[60, 'XX'], 0, -1],
      [[60, 'GT'], 0, -1],
      [[0, 'NX'], 1, -2],
    ])('gives the replies of plain keys with %j', async (args, reply, ttl) => {
      const steps = counted('new')
        .packExpire('one', 'new', ...args)
        .packExpire('one', 'new', 5, 'XX', 'GT');
      const results = await steps.packTtl('one', 'new').exec();
      expect(results.map(([, result]) => result)).toEqual([1, reply, 0, ttl]);
    });

    test('does not read its whole hash', async () => {
      await servers.onAll('config', 'resetstat');
      await counted('new').packExpire('one', 'new', 60).exec();
      const run = (await servers.onAll('info', 'commandstats')).join();
      expect([run.includes('cmdstat_hset'), run.includes('cmdstat_hgetall')]).toEqual([true, false]);
    });
  });

  test('EXPIRE has its conditions, and SET has NX with GET, on every server', async () => {
    await redis.packSet('n', 'a', 'first');
    const replies = [];
    for (const args of [
      [100, 'XX'],
      [100, 'GT'],
      [100, 'LT'],
      [200, 'NX'],
      [50, 'GT'],
      [200, 'XX', 'GT'],
      [300, 'LT'],
    ]) {
      replies.push(await redis.packExpire('n', 'a', ...args));
    }
    expect(replies).toEqual([0, 0, 1, 0, 0, 1, 0]);
    expect(await redis.packSet('n', 'a', 'second', 'NX', 'GET')).toBe('first');
  });

  test('the latest deadline is taken, and a later one refused', async () => {
    await redis.packSet('n', 'a', 'kept', 'PXAT', 2 ** 48 - 1);
    for (const args of [
      ['PXAT', 2 ** 48],
      ['PX', 2 ** 48 - 1],
    ]) {
      await expect(redis.packSet('n', 'a', 'lost', ...args)).rejects.toMatchObject(failure('DEADLINE_TOO_LATE'));
    }
    expect(await redis.packGet('n', 'a')).toBe('kept');
  });

  test('of racing clients exactly one wins NX, and no increment is lost', async () => {
    const clients = range(6).map(() => servers.connect());
    const race = (call) =>
      Promise.all(clients.flatMap((client) => [...pairs(50).keys()].map((key) => call(client, key))));
    expect((await race((client, key) => client.packSet('n', key, 1, 'NX', 'EX', 60))).filter(Boolean)).toHaveLength(50);
    await race((client) => client.packIncr('n', 'count'));
    expect(await redis.packGet('n', 'count')).toBe('300');
  });
});
