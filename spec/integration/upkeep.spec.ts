// What clients do by themselves, with no call from the application.
import crypto from 'node:crypto';
import calculateSlot from 'cluster-key-slot';
import { timing } from '../../lib/timing';
import { pairs, range, sleep, SOAK, TOPOLOGIES, until, useDeployment, useThrowaways } from '../support/harness';
import { giveModel } from '../support/models';

const real = { ...timing };
beforeAll(() => void Object.assign(timing, { recheckInterval: 25, sweepInterval: 50 }));
afterAll(() => void Object.assign(timing, real));
afterEach(() => jest.restoreAllMocks());

const start = useThrowaways();
const LEASE = 'n:packhash:sweep';

/** A server that may evict, on which idle clients keep their pace. */
const CACHE = { maxmemory: '1gb', 'maxmemory-policy': 'allkeys-lru' };

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const held = async (servers) => sum((await servers.hashes()).map(({ size }) => size));

async function callsOf(servers, command) {
  const stats = (await servers.onAll('info', 'commandstats')).join('');
  return sum([...stats.matchAll(new RegExp(`cmdstat_${command}:calls=(\\d+)`, 'g'))].map(([, calls]) => +calls));
}

/** Writes short sessions with one long one in 50, and leaves no client running. */
async function leaveSessions(servers, count, options = {}, short = 300) {
  const writer = servers.connect();
  await withoutSweeping(async () => {
    await writer.packDefine('n', options);
    await Promise.all(range(count).map((i) => writer.packSet('n', i, 'v', 'PX', i % 50 ? short : 1e6)));
    writer.disconnect();
  });
  return () => sleep(short + 5);
}

async function withoutSweeping(work) {
  const interval = jest.replaceProperty(timing, 'sweepInterval', 1e6);
  await work().finally(() => interval.restore());
}

async function reader(servers, options = {}) {
  const redis = servers.connect(options);
  await redis.packGet('n', 0);
  return redis;
}

/** LRU counts in whole seconds, so this forges an hour without use. */
async function age(servers) {
  for (const admin of servers.admins) {
    for (const key of await admin.keys('*')) {
      const [ttl, dump] = [Math.max(0, await admin.pttl(key)), await admin.dumpBuffer(key)];
      if (dump) await admin.restore(key, ttl, dump, 'REPLACE', 'IDLETIME', 3600);
    }
  }
}

async function cold(servers) {
  const found = [];
  for (const admin of servers.admins) {
    for (const key of await admin.keys('*')) if ((await admin.object('IDLETIME', key)) > 3000) found.push(key);
  }
  return found.sort();
}

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);

  test.each([
    ['with room', 0],
    ['that is full', 1],
  ])('an idle reader frees expired entries on a server %s', async (_state, maxmemory) => {
    const expiry = await leaveSessions(servers, 5000, { buckets: 8 });
    await expiry();
    expect(await held(servers)).toBeGreaterThan(500);
    await servers.configure({ maxmemory });
    const redis = await reader(servers);
    await until(async () => (await held(servers)) === 100);
    expect(await redis.packCount('n')).toBe(100);
  });

  test('empty headers go, also past a stray key', async () => {
    const redis = servers.connect();
    await Promise.all(range(2000).map((i) => redis.packSet('n', i, 'v', 'PX', 300)));
    await redis.set('n:17', 'Ada');
    await until(async () => (await servers.keys()).length === 2);
    expect(await servers.keys()).toEqual(['n:17', 'n:packhash']);
  });

  test("a route's empty headers go", async () => {
    // On a Cluster each slot has a bucket, and a round of them all takes long. So the keys are near the sweep's start.
    const keys = range(8000)
      .map((i) => `s:${i}`)
      .filter((key) => SOAK || calculateSlot(key) < 1000);
    const writer = servers.connect();
    await withoutSweeping(async () => {
      await writer.packRoute('n', 's:*', { start: 'packed' });
      await Promise.all(keys.map((key) => writer.set(key, 'v', 'PX', 300)));
      writer.disconnect();
    });
    await sleep(305);
    expect(sum(await servers.onAll('dbsize'))).toBeGreaterThan(4);
    jest.spyOn(Object(crypto), 'randomInt').mockImplementation((buckets: number) => buckets - 1);
    await servers.connect().packRoute('n', 's:*');
    await until(async () => sum(await servers.onAll('dbsize')) <= 4, 120_000);
  });

  test('20 clients read no more leaves than one, and another takes over from the one that stops', async () => {
    await servers.configure(CACHE);
    await leaveSessions(servers, 2000, { buckets: 2 }, 1e6);
    const readsInTenLooks = async () => {
      await servers.onAll('config', 'resetstat');
      await sleep(10 * timing.sweepInterval);
      return callsOf(servers, 'hvals');
    };
    const first = await reader(servers);
    await until(() => first.exists(LEASE));
    // Each look renews the lease with a SET. These looks are counted, since a busy machine fits fewer into the time.
    await servers.onAll('config', 'resetstat');
    await until(async () => (await callsOf(servers, 'set')) >= 10);
    const alone = await callsOf(servers, 'hvals');
    await Promise.all(range(19).map(() => reader(servers)));
    expect(alone).toBeGreaterThan(0);
    expect(await readsInTenLooks()).toBeLessThan(2 * alone);
    await first.quit();
    await until(async () => (await readsInTenLooks()) > 0);
  });

  test('an idle client keeps the manifest, the models and the headers warm, and few leaves', async () => {
    await servers.configure(CACHE);
    const writer = servers.connect();
    const record = (i) => JSON.stringify({ id: i, plan: 'free', email: `user${i}@example.com`, verified: true });
    await giveModel(writer, 'n', range(300).map(record));
    await Promise.all(range(8000).map((i) => writer.packSet('n', i, record(i), 'EX', 1000)));
    writer.disconnect();
    // The sweep moves on to other leaves after some looks, which must not pass while this test reads idle times.
    const slowed = jest.replaceProperty(timing, 'sweepInterval', topology === 'cluster' ? 400 : 100);
    await reader(servers);
    const leaves = (await servers.hashes()).map(({ key }) => key);
    await age(servers);
    expect(await servers.keys('*model*')).not.toEqual([]);
    await until(async () => (await cold(servers)).every((key) => leaves.includes(key)));
    await sleep(5 * timing.sweepInterval);
    const stillCold = await cold(servers);
    slowed.restore();
    expect(stillCold.length).toBeGreaterThan(0.6 * leaves.length);
  });

  test('buckets that have not grown stay cold', async () => {
    const redis = servers.connect();
    await redis.packDefine('n', { buckets: 8 });
    await redis.packMset('n', pairs(200));
    await age(servers);
    await until(() => redis.exists(LEASE));
    await until(async () => !(await cold(servers)).includes('n:packhash'));
    await sleep(3 * timing.sweepInterval);
    expect(await cold(servers)).toEqual(range(8).map((i) => `n:${i}`));
  });

  test('packDrop removes the lease, and an idle client does not bring it back', async () => {
    const [idle, other] = [servers.connect(), servers.connect()];
    await idle.packSet('n', 'a', 1, 'EX', 100);
    await until(() => idle.exists(LEASE));
    await other.set(LEASE, 'a client that has gone', 'EX', 1000);
    await other.packDrop('n');
    // A client that asks for the lease during the drop may get it once more, and then it expires.
    const keys = async () => (await servers.onAll('keys', '*')).flat();
    await until(async () => {
      await sleep(4 * timing.sweepInterval);
      return (await keys()).length === 0;
    });
    await sleep(4 * timing.sweepInterval);
    expect(await keys()).toEqual([]);
  });

  describe.each([
    ['DEL', (redis) => redis.del('n:1'), []],
    ['SET', (redis) => redis.set('n:1', 'Ada'), ['n:1']],
  ])('after a stray %s of a header', (_command, stray, left) => {
    let redis, leaves;
    beforeEach(async () => {
      redis = servers.connect();
      await redis.packDefine('n', { buckets: 2 });
      await redis.packMset(
        'n',
        pairs(2000, (i) => 'x'.repeat(i % 80)),
      );
      expect(await redis.packStats('n')).toMatchObject({ orphans: 0 });
      leaves = await servers.keys('n:1{*');
      await stray(redis);
    });

    test('stats counts the orphans, and deletes none', async () => {
      const { orphans, warnings } = await redis.packStats('n');
      expect([orphans, await servers.keys('n:1{*')]).toEqual([leaves.length, leaves]);
      expect(warnings).toContainEqual(expect.objectContaining({ code: 'ORPHANS' }));
    });

    test.each([
      ['packClear', ['n:packhash']],
      ['packDrop', []],
    ])('%s leaves none', async (call, kept) => {
      const outcome = await redis[call]('n').catch(({ code }) => code);
      expect([outcome, await servers.keys()]).toEqual([left.length ? 'NAMESPACE_TAKEN' : 'OK', [...left, ...kept]]);
    });
  });
});

describe('where it must not write', () => {
  test('a read-only user is refused once, and goes on reading', async () => {
    const servers = await start();
    const expiry = await leaveSessions(servers, 2000, { buckets: 2 });
    await expiry();
    const before = await held(servers);
    await servers.onAll('acl', 'setuser', 'reader', 'on', '>secret', '~*', '+@all', '-@write');
    const refusals = async () => sum((await servers.admins[0].acl('LOG')).map((entry) => Number(entry[1])));
    await servers.onTime(async () => {
      await servers.onAll('client', 'kill', 'user', 'reader');
      await servers.onAll('acl', 'log', 'reset');
      const redis = await reader(servers, { username: 'reader', password: 'secret', retryStrategy: null });
      await until(refusals);
      await sleep(6 * timing.sweepInterval);
      expect([await refusals(), await held(servers), await redis.packGet('n', 0)]).toEqual([1, before, 'v']);
    });
  });

  test.each(['yes', 'no'])('a replica keeps its data, with replica-read-only %s', async (readOnly) => {
    const master = await start('standalone', { 'repl-diskless-sync-delay': 0 });
    const replica = await start('standalone', { 'replica-read-only': readOnly });
    const expiry = await leaveSessions(master, 2000, { buckets: 2 });
    await expiry();
    await replica.onAll('replicaof', '127.0.0.1', master.target.port);
    await until(() => replica.admins[0].exists('n:packhash'));
    const redis = await reader(replica);
    await sleep(6 * timing.sweepInterval);
    expect([await held(replica), await redis.packGet('n', 0)]).toEqual([await held(master), 'v']);
  });
});

test('the cost of a beat does not rise with the number of idle namespaces, and each gets its turn', async () => {
  const servers = await start('standalone', CACHE);
  const redis = servers.connect();
  const count = SOAK ? 1000 : 500;
  await Promise.all(range(count).map((i) => redis.packDefine(`n${i}`, { buckets: 1 })));
  await sleep(3 * timing.recheckInterval);
  await age(servers);
  await servers.onAll('config', 'resetstat');
  const began = performance.now();
  await until(async () => (await callsOf(servers, 'time')) >= 2 * count);
  const scripts = await callsOf(servers, 'evalsha(?:_ro)?');
  expect(scripts / ((performance.now() - began) / timing.recheckInterval + 1)).toBeLessThan(400);
  await until(async () => (await cold(servers)).length === 0);
});

describe('an idle client', () => {
  const servers = useDeployment();

  /** Whether the server has got no command during this many beats. */
  async function isQuietFor(beats) {
    await servers.onAll('config', 'resetstat');
    await sleep(beats * timing.recheckInterval);
    return (await callsOf(servers, '(?:eval\\w*|config\\|get)')) === 0;
  }
  const backedOff = () => until(() => isQuietFor(5));

  test('backs off, keeps its lease, still frees what expires later, and keeps the beat again after a call', async () => {
    const redis = servers.connect();
    await redis.packDefine('n', { buckets: 2 });
    await Promise.all(range(500).map((i) => redis.packSet('n', i, 'v', 'PX', i % 50 ? 1500 : 1e6)));
    await servers.onTime(async () => {
      await backedOff();
      await until(() => servers.admins[0].exists(LEASE));
      for (let beat = 0; beat < 15; beat++) {
        await sleep(timing.recheckInterval);
        expect(await servers.admins[0].exists(LEASE)).toBe(1);
      }
    });
    await until(async () => (await held(servers)) === 10);

    await servers.onTime(async () => {
      await backedOff();
      await redis.packGet('n', 0);
      expect([await isQuietFor(4), await isQuietFor(4)]).toEqual([false, false]);
    });
  });

  test('backs off where INFO is refused, and asks only once', async () => {
    await servers.onAll('acl', 'setuser', 'modest', 'on', '>secret', '~*', '+@all', '-info');
    await servers.onAll('acl', 'log', 'reset');
    const redis = servers.connect({ username: 'modest', password: 'secret', enableReadyCheck: false });
    await redis.packDefine('n', { buckets: 1, grow: false });
    await backedOff();
    expect((await servers.admins[0].acl('LOG')).map((entry) => Number(entry[1]))).toEqual([1]);
  });

  test('keeps the beat on a server that may evict, and for a route that waits for its move', async () => {
    const cache = await start('standalone', CACHE);
    await cache.connect().packSet('n', 'a', 1);
    await servers.connect().packRoute('routed', 's:*');
    await servers.connect().packSet('n', 'a', 1);
    await sleep(30 * timing.recheckInterval);
    const reads = async (where) => {
      await where.onAll('config', 'resetstat');
      await sleep(20 * timing.recheckInterval);
      return callsOf(where, 'time');
    };
    // Clients that had backed off would read a manifest three times at most.
    const keepsBeat = (where) => until(async () => (await reads(where)) > 8);
    expect(await Promise.all([cache, servers].map(keepsBeat))).toEqual([true, true]);
  });

  test('is not taken by a move for a client without the route', async () => {
    const redis = servers.connect();
    await redis.packRoute('n', 's:*', { start: 'packed' });
    await redis.set('s:1', 1);
    await redis.client('TRACKING', 'ON', 'BCAST', 'PREFIX', 'other:');
    await backedOff();
    // The move goes on watching for as long as an idle client may wait. Longer beats leave room for a busy machine.
    jest.replaceProperty(timing, 'watch', 1);
    jest.replaceProperty(timing, 'recheckInterval', 100);
    expect(await servers.connect().packMove('n', { dryRun: true })).toMatchObject({ obstacles: [] });
  });
});
