import KeyvRedis from '@keyv/redis';
import Keyv from 'keyv';
import { timing } from '../../lib/timing';
import { PlainSource } from '../../lib/tools/transfer/plain-source';
import { inThisProcess } from '../support/cli';
import { failure, infoNumber, range, sleep, TOPOLOGIES, until, useDeployment, useShortWaits } from '../support/harness';
import { giveModel } from '../support/models';
import { HOST } from '../support/servers';

useShortWaits();

afterEach(() => jest.restoreAllMocks());

/** For a check that does not depend on the traffic. */
const watchBriefly = () => jest.replaceProperty(timing, 'watch', 20);

const PACKED = { start: 'packed' };
const SECRET = 'hunter2';

const session = (i) =>
  JSON.stringify({
    cookie: { originalMaxAge: 86_400_000, secure: true, httpOnly: true, path: '/', sameSite: 'lax' },
    passport: { user: i, roles: ['reader', 'customer'], locale: 'en-GB', theme: 'dark' },
  });

const fill = (redis, count, prefix = 's:') =>
  Promise.all(range(count).map((i) => redis.set(prefix + i, session(i), 'EX', 9999)));

/** Repeats `work` until the promise has settled. */
async function during(promise, work) {
  let isOver = false;
  promise.finally(() => (isOver = true)).catch(() => {});
  for (let round = 0; !isOver; round++) await Promise.all([work(round), sleep(10)]);
  return promise;
}

const codes = ({ obstacles }) => obstacles.map(({ code }) => code);

function useRoutes(topology) {
  const servers = useDeployment(topology, { 'notify-keyspace-events': '' });
  const routed = async (options = {}, clientOptions = {}, pattern = 's:*') => {
    const client = servers.connect(clientOptions);
    // Learning a model would take most of the time.
    await client.packRoute('n', pattern, { compress: false, ...options });
    return client;
  };
  const move = (options = {}) => servers.connect().packMove('n', options);
  const state = async () => (await servers.connect().packStats('n')).route.state;
  return { servers, routed, move, state };
}

describe.each(TOPOLOGIES)('%s', (topology) => {
  const { servers, routed, move, state } = useRoutes(topology);

  test('a safe move needs no flag, whatever routed clients send and others do to other keys', async () => {
    const [redis, blocked] = [await routed({ except: 's:lock:*' }), await routed()];
    const [reader, other, otherScripts] = [await routed(), servers.connect(), servers.connect()];
    await fill(redis, 50);
    const result = await during(move(), (i) =>
      Promise.all([
        redis.get('s:1'),
        redis.append('s:2', '!'),
        redis.hset('s:hash', 'a', i),
        redis.multi().set('s:{t}', i).sadd('{t}', i).exec(),
        redis.eval("return redis.call('INCR', KEYS[1])", 1, 's:lock:1'),
        reader.getrange('s:3', 0, 5),
        blocked.blpop('s:list', 0.01),
        other.set('t:1', 's:1'),
        other.get('s:lock:1'),
        other.hget('s:hash', 'a'),
        otherScripts.eval("return redis.call('GET', KEYS[1])", 1, 't:1', 's:1'),
      ]),
    );
    expect(result).toMatchObject({ state: 'packed', obstacles: [], warnings: [] });
    expect(await redis.packCount('n')).toBeGreaterThan(45);
  });

  test('a second ioredis client with a keyPrefix stops a move, and is found after a forced one', async () => {
    const [redis, other] = [await routed(), servers.connect({ keyPrefix: 's:', connectionName: 'mailer' })];
    await fill(redis, 20);
    const work = (i) => other.set(`token:${i}`, SECRET);
    const error = await during(move(), work).catch((refusal) => refusal);
    expect(error).toMatchObject(
      failure('ROUTED_KEY', /client 127\.0\.0\.1:\d+ \(named mailer.*no route.*SET on "s:token:\d+".*packRoute/),
    );
    expect([error.message.includes(SECRET), await state()]).toEqual([false, 'plain']);
    await move({ force: true });
    expect(codes(await during(move({ dryRun: true }), work))).toContain('UNROUTED_CLIENT');
  });

  test('a script that builds key names stops a move, also on a routed client', async () => {
    const redis = await routed();
    await redis.set('s:{u}', SECRET);
    const dry = await during(move({ dryRun: true }), () =>
      redis.eval("return redis.call('SET', 's:' .. KEYS[1], ARGV[1])", 1, '{u}', SECRET),
    );
    expect(dry.obstacles).toMatchObject([
      { code: 'UNDECLARED_KEY', message: expect.stringMatching(/script of the client 127.*SET on "s:\{u\}"/) },
    ]);
    expect(JSON.stringify(dry)).not.toContain(SECRET);
  });

  test('an exception is added while the application runs, and every client follows the stored list', async () => {
    const redis = await routed(PACKED);
    await Promise.all([fill(redis, 30), fill(redis, 30, 's:lock:')]);
    const [ahead, idle] = [await routed({ except: 's:lock:*' }), await routed()];
    const script = (client) => client.eval("return redis.call('GET', KEYS[1])", 1, 's:lock:1');
    expect([await ahead.get('s:lock:1'), await ahead.get('s:1')]).toEqual([session(1), session(1)]);
    await expect(script(ahead)).rejects.toMatchObject(failure('ROUTED_KEY', /move --except/));
    expect(await move({ except: 's:lock:*', dryRun: true })).toMatchObject({ moved: 30, state: 'packed' });

    let count = 0;
    const result = await during(move({ except: 's:lock:*' }), async (round) => {
      const client = [redis, ahead][round % 2];
      expect(await Promise.all([client.incr('s:lock:n'), client.incr('s:n'), client.get('s:lock:2')])).toEqual([
        ++count,
        count,
        session(2),
      ]);
    });
    expect(result.state).toBe('packed');
    // This client may still have the old list, and a script inside MULTI cannot be sent again.
    expect(await idle.multi().set('s:lock:late', 1).ping().exec()).toEqual([
      [null, 'OK'],
      [null, 'PONG'],
    ]);
    expect(await servers.keys('s:lock:*')).toHaveLength(32);
    expect(await servers.keys('s:?')).toEqual(expect.not.arrayContaining(['s:1']));
    for (const client of [redis, ahead, idle, await routed()]) {
      expect([await script(client), await client.get('s:1')]).toEqual([session(1), session(1)]);
    }
    expect(await servers.connect().ttl('s:lock:1')).toBeGreaterThan(9000);
  });

  test('a move back stops once a newer move has started', async () => {
    const redis = await routed(PACKED);
    await fill(redis, 300);
    const back = move({ back: true, rate: 30 }).catch((error) => error);
    await until(async () => (await servers.keys('s:*')).length > 0, 30_000);
    expect(await move({ force: true })).toMatchObject({ state: 'packed' });
    expect(await back).toMatchObject(failure('IMPORT_RUNNING'));
    expect([await servers.keys('s:*'), await redis.packCount('n')]).toEqual([[], 300]);
  });
});

describe('on one server', () => {
  const { servers, routed, move, state } = useRoutes('standalone');
  const url = () => `redis://${HOST}:${servers.target.port}`;
  const packhash = async (line) => {
    const { code, stdout, stderr } = await inThisProcess([...line.split(' '), '--url', url()]);
    return { code, output: (stdout + stderr).replace(/\s+/g, ' ') };
  };
  const info = (field) => infoNumber(servers.target.admin, 'default', field);

  test('the keys of @keyv/redis stay as they are, whether it is quiet or busy', async () => {
    const tokens = new Keyv(new KeyvRedis(url()), { namespace: 'tokens' });
    try {
      await Promise.all(range(300).map((i) => tokens.set(`t${i}`, SECRET)));
      await routed({}, {}, 'tokens:*');
      for (const line of ['move n --dry-run', 'move n']) {
        expect(await packhash(line)).toEqual({
          code: 1,
          output: expect.stringMatching(/No client with the route has used a key "tokens:\*".*packRoute.*--force/),
        });
      }
      const { code, output } = await during(packhash('move n --dry-run'), () => tokens.set('t1', SECRET));
      expect([code, output.includes(SECRET)]).toEqual([1, false]);
      expect(output).toMatch(/client 127\.0\.0\.1:\d+ .*has no route.*SET on "tokens:.*t1"/);
      // Redis keeps the library's name from 7.2 on.
      expect(/node-redis/.test(output)).toBe(/lib-name=/.test(await servers.target.admin.client('LIST')));
      expect(await tokens.get(range(300).map((i) => `t${i}`))).toEqual(range(300).map(() => SECRET));
    } finally {
      await tokens.disconnect();
    }
  });

  test('one call by a process that then quits counts as a use, and the move tells what to expect', async () => {
    // Fewer keys would not save more than the scripts take.
    await servers.connect().mset(new Map(range(20_000).map((i) => [`s:${i}`, i])));
    const redis = await routed();
    await redis.get('s:1');
    await redis.quit();
    expect(await packhash('move n')).toEqual({
      code: 0,
      output: expect.stringMatching(/keys moved 20,000.*resident memory.*restart.*move n --dry-run --watch/),
    });
  });

  test('a client without the route is found by a read or a script, and under a prefix that MONITOR escapes', async () => {
    await (await routed({}, {}, 'é "\\\\:*')).set('é "\\:1', 1);
    const [reader, scripter, elsewhere] = [servers.connect(), servers.connect(), servers.connect({ db: 1 })];
    const { obstacles } = await during(move({ dryRun: true }), () =>
      Promise.all([
        reader.getrange('é "\\:1', 0, 1),
        scripter.eval('return 1', 1, 'é "\\:2'),
        elsewhere.get('é "\\:3'),
      ]),
    );
    expect(obstacles.map(({ message }) => /\w+ on .*/.exec(message)[0]).sort()).toEqual([
      `EVAL on ${JSON.stringify('é "\\:2')}`,
      `GETRANGE on ${JSON.stringify('é "\\:1')}`,
    ]);
  });

  test.each([
    ['Ex', 'subscribe', '__keyevent@0__:expired', ['NOTIFICATIONS']],
    ['KA', 'subscribe', '__keyspace@0__:s:1', ['NOTIFICATIONS']],
    ['KEA', 'psubscribe', '__key*__:*', ['NOTIFICATIONS']],
    ['KEA', 'subscribe', '__keyspace@0__:other __keyevent@1__:del __keyevent@0__:lpush news', []],
    ['', 'psubscribe', 'news:*', []],
  ])('with the notifications %j, a client that does %s %s gives %j', async (classes, command, channels, expected) => {
    await servers.configure({ 'notify-keyspace-events': classes });
    watchBriefly();
    await (await routed(PACKED)).set('s:1', 1);
    await servers.connect()[command](...channels.split(' '));
    expect(codes(await move({ dryRun: true }))).toEqual(expected);
  });

  test('a client that tracks keys stops a move', async () => {
    watchBriefly();
    await (await routed(PACKED)).set('s:1', 1);
    await servers.connect({ connectionName: 'cache' }).client('TRACKING', 'ON');
    await expect(move()).rejects.toMatchObject(failure('ROUTED_KEY', /named cache.*CLIENT TRACKING/));
  });

  test('where the server denies the watch, the move says what it could not check', async () => {
    await (await routed()).set('s:1', 1);
    await servers.onAll('acl', 'setuser', 'app', 'on', '>pw', '~*', '+@all', '-@dangerous');
    const limited = servers.connect({ username: 'app', password: 'pw', enableReadyCheck: false });
    const { moved, warnings } = await limited.packMove('n');
    expect([moved, ...warnings]).toEqual([
      1,
      expect.stringMatching(/clients without the route.*MONITOR.*NOPERM/),
      expect.stringMatching(/track keys/),
    ]);
    expect((await limited.packMove('n', { back: true })).warnings).toEqual([expect.stringMatching(/room.*INFO/)]);
  });

  test('move --except takes patterns behind the keyPrefix, and refuses one that matches nothing', async () => {
    const redis = await routed(PACKED, { keyPrefix: 'app:' });
    await redis.mset('s:a', 1, 's:b', 2, 's:c', 3);
    const line = 'move n --key-prefix app: --except';
    expect(await packhash(`${line} lock:*`)).toEqual({ code: 2, output: expect.stringMatching(/matches no key/) });
    expect(await packhash(`${line} s:a --back`)).toMatchObject({ code: 2 });
    expect(await packhash(`${line} s:a --except s:b`)).toMatchObject({ code: 0 });
    expect([await servers.keys('app:s:*'), await redis.mget('s:a', 's:c')]).toEqual([
      ['app:s:a', 'app:s:b'],
      ['1', '3'],
    ]);
  });

  describe('on a server that was downsized', () => {
    const COUNT = 8000;
    let redis, plainSize, packedSize;
    const dataSize = async () => (await info('used_memory')) - (await info('used_memory_scripts'));
    beforeEach(async () => {
      // From Redis 7, this takes 24 kB at the first use of each command, which would blur the sizes.
      await servers.configure({ 'latency-tracking': 'no' }).catch(() => {});
      await servers.onAll('config', 'resetstat');
      // No other client has to notice these moves.
      jest.replaceProperty(timing, 'everyoneKnows', 20);
      redis = await routed({ ...PACKED, compress: true });
      await giveModel(redis, 'n', range(600).map(session));
      await fill(servers.target.admin, COUNT);
      plainSize = await dataSize();
      // The move is to use that model, and learn no other.
      jest.spyOn(PlainSource.prototype, 'teach').mockResolvedValue();
      await redis.packMove('n', { force: true });
      packedSize = await dataSize();
      // This leaves room for the reserve and a page of entries, and not for all of them.
      const maxmemory = (await info('used_memory')) + 2.2e6;
      await servers.configure({ 'maxmemory-policy': 'volatile-lru', maxmemory });
    }, 120_000);

    const expectAll = async () => {
      const values = [];
      for (const page of range(COUNT / 200))
        values.push(...(await redis.mget(range(200, page * 200).map((i) => `s:${i}`))));
      expect([await info('evicted_keys'), values.filter((value, i) => value === session(i)).length]).toEqual([
        0,
        COUNT,
      ]);
    };

    test('going back is refused, stops in time if forced, and ends once there is room', async () => {
      expect(await packhash('move n --back --dry-run')).toEqual({
        code: 1,
        output: expect.stringMatching(/8,000 more memory needed, about [\d.]+ MB usable below maxmemory [\d.]+ MB/),
      });
      const { room } = await move({ back: true, dryRun: true });
      expect(room.needed / (plainSize - packedSize)).toBeGreaterThan(0.9);
      expect(room.needed / (plainSize - packedSize)).toBeLessThan(1.5);
      await expect(move({ back: true })).rejects.toMatchObject(failure('NO_ROOM', /need about.*Raise maxmemory/));
      expect([await state(), await servers.keys('s:*')]).toEqual(['packed', []]);

      await expect(move({ back: true, force: true })).rejects.toMatchObject(failure('NO_ROOM', /Stopped before/));
      expect(await redis.packCount('n')).toBeLessThan(COUNT);
      await expectAll();

      await servers.configure({ maxmemory: 2 * plainSize });
      expect(await move({ back: true })).toMatchObject({ state: 'plain' });
      await expectAll();
    }, 120_000);

    test('an export and a copy are refused, and stop in time if forced', async () => {
      for (const line of ['export n --prefix out:', 'copy n big --no-compress']) {
        const before = await servers.keys('[ob]*');
        expect(await packhash(`${line} --dry-run`)).toEqual({
          code: 1,
          output: expect.stringMatching(/8,000.*no room/),
        });
        expect(await packhash(line)).toEqual({ code: 1, output: expect.stringMatching(/need about/) });
        expect(await servers.keys('[ob]*')).toEqual(before);
        expect(await packhash(`${line} --force`)).toEqual({ code: 1, output: expect.stringMatching(/Stopped before/) });
        for (const key of await servers.keys('[ob]*')) servers.target.admin.del(key);
        await servers.target.admin.ping();
      }
      await expectAll();
    }, 120_000);
  });

  test('a damaged entry is named, and holds up no other', async () => {
    const redis = await routed(PACKED);
    await Promise.all(range(200).map((i) => redis.set(`s:${i}`, i)));
    await redis.set('s:broken', 1);
    for (const { key } of await servers.hashes()) {
      const { admin } = servers.target;
      if (await admin.hexists(key, 'broken')) await admin.hset(key, 'broken', Buffer.of(0xf9, 1));
    }
    const named = { code: 1, output: expect.stringMatching(/Cannot read "(s:)?broken"/) };
    for (const line of ['export n --prefix out:', 'copy n twin', 'move n --back']) {
      expect(await packhash(line)).toEqual(named);
    }
    const counts = [await servers.keys('out:*'), await servers.keys('s:*')].map((keys) => keys.length);
    expect([...counts, await redis.packCount('twin'), await state()]).toEqual([200, 200, 200, 'mixed']);
    await redis.del('s:broken');
    expect(await move({ back: true })).toMatchObject({ state: 'plain' });
  });
});
