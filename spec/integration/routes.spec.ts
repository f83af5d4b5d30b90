import { once } from 'node:events';
import calculateSlot from 'cluster-key-slot';
import { RedisStore } from 'connect-redis';
import express from 'express';
import session from 'express-session';
import { Command } from 'ioredis';
import { RateLimiterRedis } from 'rate-limiter-flexible';
import {
  about,
  failure,
  range,
  TOPOLOGIES,
  until,
  useDeployment,
  useShortWaits,
  useThrowaways,
} from '../support/harness';
import { openSlot } from '../support/migration';

useShortWaits();

const PACKED = { start: 'packed' };

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);
  const routed = (options = {}, clientOptions = {}) => {
    const client = servers.connect(clientOptions);
    client.packRoute('n', 's:*', options);
    return client;
  };
  const plainKeys = () => servers.keys('*s:*');
  const nodesOf = (client) => (client.isCluster ? client.nodes('master') : [client]);
  const scanned = async (client, options) =>
    (await Promise.all(nodesOf(client).map((node) => node.scanStream({ count: 1000, ...options }).toArray())))
      .flat(2)
      .sort();

  test('in plain, a client without the route shares the keys, and neither notices', async () => {
    const [redis, other] = [routed(), servers.connect()];
    await redis.set('s:a', 1, 'PX', 100_000);
    const before = await other.pttl('s:a');
    await Promise.all(range(2000).map(() => redis.incr('s:a')));
    expect([await other.incr('s:a'), await redis.append('s:a', '!'), await redis.get('s:a')]).toEqual([
      2002,
      5,
      '2002!',
    ]);
    expect(before - (await other.pttl('s:a'))).toBeLessThan(30_000);
    expect([await plainKeys(), await redis.packCount('n')]).toEqual([['s:a'], 0]);
  });

  test.each([{}, { enableAutoPipelining: true, keyPrefix: 'app:' }, { keyPrefix: '{app}:' }])(
    'packs every form of a call (%j)',
    async (options) => {
      const redis = routed(PACKED, options);
      const viaCallback = new Promise((resolve) => redis.set('s:{t}a', 1, (...outcome) => resolve(outcome)));
      expect(
        await Promise.all([
          viaCallback,
          redis.call('SET', 's:{t}b', 2),
          redis.setBuffer(Buffer.from('s:{t}c'), 3),
          redis.mset({ 's:{t}d': 4, '{t}other': 5 }),
          redis.sendCommand(new Command('set', ['s:{t}e', 6], { keyPrefix: options.keyPrefix, replyEncoding: 'utf8' })),
          redis.type('s:{t}a'),
          redis.touch('s:{t}a', 's:{t}none'),
        ]),
      ).toEqual([[null, 'OK'], 'OK', Buffer.from('OK'), 'OK', 'OK', 'string', 1]);
      const twin = servers.adopt(redis.duplicate());
      expect(await twin.mget(['s:{t}a', 's:{t}b', 's:{t}c', 's:{t}d', '{t}other'])).toEqual(['1', '2', '3', '4', '5']);
      expect([await plainKeys(), await servers.connect(options).packGet('n', '{t}e')]).toEqual([[], '6']);
    },
  );

  test('a call that has to open its namespace does not pass commands that wait in an auto-pipeline', async () => {
    const redis = routed({}, { enableAutoPipelining: true });
    await redis.ping();
    expect(await Promise.all([redis.hset('s:h', 'f', 1), redis.expire('s:h', 60)])).toEqual([1, 1]);
  });

  test('a duplicate with another keyPrefix reaches the same packed keys, or is refused', async () => {
    const redis = routed(PACKED, { keyPrefix: 'app:' });
    const twin = (keyPrefix) =>
      servers.adopt(
        redis.isCluster
          ? redis.duplicate([], { keyPrefix, redisOptions: { keyPrefix } })
          : redis.duplicate({ keyPrefix }),
      );
    await Promise.all([redis.set('s:a', 1), redis.set('s:b', 2)]);
    const bare = twin('');
    expect([await bare.get('app:s:a'), await bare.del('app:s:b'), await bare.set('app:s:c', 3)]).toEqual([
      '1',
      1,
      'OK',
    ]);
    expect([await scanned(bare), await redis.get('s:c'), await plainKeys()]).toEqual([['app:s:a', 'app:s:c'], '3', []]);
    expect(await twin('other:').get('s:a')).toBeNull();
    expect(() => twin('app:s:')).toThrow(/cannot reach its namespace "app:n"/);
  });

  test('a deadline past the limit is exact on an ordinary key, and the latest possible on a packed one', async () => {
    const [redis, other, seconds] = [routed(PACKED), servers.connect(), 1_800_000_000_000];
    const yearsLeft = async (key) => Math.floor(((await redis.ttl(key)) + Date.now() / 1000) / 31_556_952) + 1970;
    await other.set('s:plain', 1);
    await redis.set('s:packed', 1);
    expect([await redis.expireat('s:plain', seconds), await redis.expireat('s:packed', seconds)]).toEqual([1, 1]);
    expect(await redis.set('s:new', 1, 'PX', Number.MAX_SAFE_INTEGER)).toBe('OK');
    expect(await Promise.all(['s:plain', 's:packed', 's:new'].map(yearsLeft))).toEqual([59_009, 10_889, 10_889]);
  });

  test('a move back takes out an entry that is packed although the state is plain', async () => {
    await routed(PACKED).set('s:a', 1);
    servers.disconnect();
    const other = servers.connect();
    await other.set('n:packhash', (await other.get('n:packhash')).replace('"packed"', '"plain"'));
    expect(await other.packMove('n', { back: true })).toMatchObject({ moved: 1, state: 'plain' });
    expect(await other.get('s:a')).toBe('1');
  });

  test('a flush does not undo a move back', async () => {
    await routed().set('s:a', 1);
    servers.disconnect();
    const redis = routed(PACKED);
    await redis.set('s:a', 2);
    await servers.onAll('flushall');
    await until(async () => (await redis.set('s:b', 1)) && redis.exists('n:packhash'));
    expect((await redis.packStats('n')).route.state).toBe('plain');
  });

  test('keys with one hash tag work together in MULTI, routed or not', async () => {
    const redis = routed(PACKED);
    redis.packRoute('m', 'count:*', PACKED);
    const outcomes = await redis
      .multi()
      .set('s:{u}', 'x')
      .incr('count:{u}')
      .hset('h:{u}', 'a', 1)
      .mget('count:{u}', 's:{u}', 'h:{u}')
      .exec();
    expect(outcomes.map(([error, reply]) => error ?? reply)).toEqual(['OK', 1, 1, ['1', 'x', null]]);
    expect([await redis.packCount('n'), await redis.packCount('m')]).toEqual([1, 1]);
  });

  test('keys of other types, and values over the limit, stay ordinary keys', async () => {
    const redis = routed(PACKED, { enableAutoPipelining: true });
    await redis.set('s:big', 'small');
    const large = 'x'.repeat(2 ** 20 + 1);
    // The pipeline must not take the EXPIRE past the HSET that waits in an auto-pipeline.
    const calls = [redis.hset('s:h', 'a', 1), redis.expire('s:h', 100), redis.pipeline().set('s:big', large).exec()];
    expect(await Promise.all(calls)).toEqual([1, 1, [[null, 'OK']]]);
    expect([await redis.ttl('s:h'), await redis.type('s:h'), await redis.strlen('s:big')]).toEqual([
      about(100),
      'hash',
      large.length,
    ]);
    await expect(redis.get('s:h')).rejects.toThrow('WRONGTYPE');
    expect([await plainKeys(), await redis.packCount('n')]).toEqual([['s:big', 's:h'], 0]);
    expect([await redis.del('s:h'), await redis.del('s:big'), await redis.get('s:big')]).toEqual([1, 1, null]);
  });

  test('an ordinary key wins over a packed one, and the next change removes both', async () => {
    const redis = routed(PACKED);
    await redis.set('s:a', 'packed');
    await servers.connect().set('s:a', 'plain');
    expect([await redis.get('s:a'), await redis.del('s:a'), await redis.get('s:a')]).toEqual(['plain', 1, null]);
  });

  test.each([false, true])(
    'refuses a command that needs a real key, and its whole transaction (merged: %s)',
    async (enableAutoPipelining) => {
      const redis = routed({ ...PACKED, except: 's:*:lock' }, { enableAutoPipelining });
      const refusal = failure('ROUTED_KEY', /EVAL needs.*"s:\{t\}".*"s:\*".*except/);
      const [append, ...others] = await Promise.allSettled([
        redis.eval('return 1', 1, 's:{t}'),
        redis.set('{t}', 1),
        redis.eval('return 1', 1, 's:{t}:lock'),
      ]);
      expect([append.reason, others.map(({ value }) => value)]).toMatchObject([refusal, ['OK', 1]]);
      await expect(redis.watch('s:a')).rejects.toMatchObject(failure('ROUTED_KEY', /WATCH/));
      expect(await redis.eval('return ARGV[1]', 1, 'other', 's:a')).toBe('s:a');
      await expect(redis.multi().set('s:{t}', 2).eval('return 1', 1, 's:{t}').exec()).rejects.toMatchObject({
        previousErrors: [refusal],
      });
      expect(await redis.get('s:{t}')).toBeNull();
    },
  );

  test('SCAN and KEYS give plain names, and hide the namespace', async () => {
    const redis = routed(PACKED);
    const names = range(40).map((i) => `s:${i}`);
    await Promise.all([...[...names, 'other'].map((name) => redis.set(name, 1, 'EX', 100)), redis.hset('s:h', 'a', 1)]);
    expect(await scanned(redis)).toEqual([...names, 'other', 's:h'].sort());
    expect(await scanned(redis, { type: 'hash' })).toEqual(['s:h']);
    const found = await Promise.all(nodesOf(redis).map((node) => node.keys('s:3?')));
    expect(found.flat().sort()).toEqual(names.slice(30));
    await Promise.all(nodesOf(redis).map((node, i) => node.pipeline(found[i].map((name) => ['del', name])).exec()));
    expect(await redis.packCount('n')).toBe(30);
  });

  test('says that the namespace comes before the pattern', () => {
    expect(() => servers.connect().packRoute('s:*', 'n')).toThrow(/namespace comes first/);
  });

  test('refuses routes that could lose keys', async () => {
    const redis = routed(PACKED);
    await redis.set('s:a', 1);
    for (const pattern of ['*', '**', 's:', ''])
      expect(() => redis.packRoute('m', pattern)).toThrow(/must have a wildcard and be more than \*/);
    expect(() => redis.packRoute('sess', 'sess:*')).toThrow(/covers the keys of the namespace/);
    expect(() => redis.packRoute('m', 's:a*')).toThrow(/overlaps/);
    expect(() => redis.packRoute('m', 't:*', { except: 'lock:*' })).toThrow(/"lock:\*" matches no key of the route/);
    const other = servers.connect();
    other.packRoute('n', 's*');
    await expect(other.get('s:a')).rejects.toMatchObject(failure('LAYOUT_CONFLICT', /stored with the route "s:\*"/));
    await redis.packSet('full', 'a', 1);
    await expect(Promise.resolve(redis.packRoute('full', 'f:*'))).rejects.toMatchObject(
      failure('LAYOUT_CONFLICT', /already has entries/),
    );
  });

  test('with its manifest lost, the route is mixed', async () => {
    await routed(PACKED).set('s:a', 'x'.repeat(2000));
    servers.disconnect();
    await servers.connect().del('n:packhash');
    const redis = routed();
    expect([await redis.strlen('s:a'), await redis.set('s:b', 1), await plainKeys()]).toEqual([2000, 'OK', ['s:b']]);
    expect((await redis.packStats('n')).warnings.map(({ code }) => code)).toContain('ROUTE_MIXED');
  });

  test('does not connect a lazy client, and leaves other clients as they were', async () => {
    const [redis, other] = [routed(PACKED, { lazyConnect: true }), servers.connect()];
    await redis.connect();
    await redis.set('s:a', 1);
    expect([await other.get('s:a'), Object.hasOwn(other, 'get')]).toEqual([null, false]);
  });
});

describe('a move under real libraries', () => {
  const start = useThrowaways();

  async function serve(redis) {
    const app = express().use(
      session({
        store: new RedisStore({ client: redis }),
        secret: 'secret',
        resave: false,
        saveUninitialized: false,
        cookie: { maxAge: 600_000 },
      }),
    );
    app.get('/', (request, response) => response.json((request.session.visits = (request.session.visits ?? 0) + 1)));
    const server = app.listen(0, '127.0.0.1');
    await once(server, 'listening');
    return server;
  }

  async function check(topology) {
    const servers = await start(topology);
    const limiterOf = (storeClient) =>
      new RateLimiterRedis({ storeClient, keyPrefix: 'sess:limit', points: 1000, duration: 600 });
    const [old, mover] = [servers.connect(), servers.connect()];
    old.packRoute('sessions', 'sess:*');
    await limiterOf(old).consume('1');
    const dry = await until(async () => {
      const result = await mover.packMove('sessions', { dryRun: true });
      return result.blockers.length > 0 && result;
    });
    expect(dry.blockers.map(({ key }) => key).sort()).toEqual(['sess:limit:1']);
    await expect(mover.packMove('sessions')).rejects.toMatchObject(
      failure('ROUTED_KEY', /EVAL\w* on "sess:limit:1".*except/),
    );

    const redis = servers.connect({ enableAutoPipelining: true });
    await redis.packRoute('sessions', 'sess:*', { except: ['sess:limit:*'] });
    const limiter = limiterOf(redis);
    expect((await mover.packMove('sessions', { dryRun: true })).blockers).toEqual([]);
    const watcher = servers.adopt(redis.duplicate());
    await watcher.watch('sess:watched');
    const server = await serve(redis);
    const users = range(20).map(() => ({ visits: 0, cookie: '' }));
    const visit = async (user) => {
      const response = await fetch(`http://127.0.0.1:${server.address().port}/`, { headers: { cookie: user.cookie } });
      user.cookie ||= response.headers.get('set-cookie').split(';')[0];
      expect(await response.json()).toBe(++user.visits);
    };
    try {
      await Promise.all(users.map(visit));
      let result;
      const moving = mover.packMove('sessions', { force: true }).then((found) => (result = found));
      await until(async () => (await Promise.all(users.slice(0, 5).map(visit))) && result);
      await moving;
      await Promise.all(users.map(visit));
    } finally {
      server.close().closeAllConnections();
    }
    expect((await limiter.consume('1')).consumedPoints).toBe(2);
    await mover.packMove('sessions');
    expect([await servers.keys('sess:*'), await redis.packCount('sessions')]).toEqual([['sess:limit:1'], 20]);

    // The WATCH from before the move could not see this write.
    await redis.set('sess:watched', 'new');
    expect([await watcher.multi().set('sess:watched', 'old').exec(), await redis.get('sess:watched')]).toEqual([
      null,
      'new',
    ]);
  }

  test('users stay logged in, and a library with its own Lua is warned of and works under except', async () => {
    await Promise.all(TOPOLOGIES.map(check));
  });
});

describe('after resharding', () => {
  const servers = useDeployment('cluster');

  test('a scan finds the packed keys of a slot whose move the client learns of between two nodes', async () => {
    const redis = servers.connect();
    await redis.packRoute('n', 's:*', PACKED);
    await redis.set('s:{moved}', 1);
    const ownerOf = () => redis.slots[calculateSlot('moved')][0];
    const before = ownerOf();
    const migration = await openSlot(servers, '{moved}');
    await migration.move(await migration.keys());
    await migration.finish();

    const isOld = ({ options }) => `${options.host}:${options.port}` === before;
    const keysOn = async (nodes) => (await Promise.all(nodes.map((node) => node.keys('s:*')))).flat();
    const found = await keysOn(redis.nodes('master').filter((node) => !isOld(node)));
    await redis.get('s:{moved}');
    expect(ownerOf()).not.toBe(before);
    expect([...found, ...(await keysOn(redis.nodes('master').filter(isOld)))]).toEqual(['s:{moved}']);
  });
});
