// Order, closing and connection state, where they meet the gate. Each test runs on a plain client, which must pass, and on a client with a route.
import { once } from 'node:events';
import { connect as dial, createServer } from 'node:net';
import { Redis } from 'ioredis';
import { range, sleep, until, useDeployment } from '../support/harness';
import { openSlot } from '../support/migration';
import { HANG_UP, useProxies } from '../support/proxies';

const event = (redis, name) => new Promise((resolve) => redis.once(name, resolve));
const outcome = (promise, ms = 20_000) =>
  Promise.race([
    Promise.resolve(promise).catch((error) => `ERROR ${error.message}`),
    sleep(ms, 'HANGS', { ref: false }),
  ]);

const APPEND = "return redis.call('APPEND', KEYS[1], '!')";

describe.each(['unrouted', 'routed'])('%s', (kind) => {
  async function open(servers, options = {}) {
    const redis = servers.connect(options);
    await event(redis, 'ready');
    if (kind === 'routed') await redis.packRoute('p', 'k:*');
    await Promise.all(['k:{a}0', 'k:{b}0', 'k:{c}0'].map((key) => redis.set(key, 0)));
    return redis;
  }

  /** Passes bytes on to a port, until its `mode` is 'hang up'. */
  async function relay(port) {
    const state = { mode: 'pass', sockets: new Set(), port: 0, close: () => {} };
    const server = createServer({ noDelay: true }, (front) => {
      front.on('error', () => {});
      if (state.mode === 'hang up') return void front.once('data', () => front.destroy());
      const back = dial({ port, host: '127.0.0.1', noDelay: true }).on('error', () => {});
      state.sockets.add(front).add(back);
      front.on('data', (data) => state.mode === 'pass' && back.write(data));
      back.pipe(front);
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    state.port = server.address().port;
    state.close = () => (state.sockets.forEach((socket) => socket.destroy()), void server.close());
    return state;
  }

  describe('standalone', () => {
    const servers = useDeployment();

    test('a pipeline that mixes routed and native commands on many keys takes a few scripts', async () => {
      const redis = await open(servers);
      const steps = range(1000).flatMap((i) => [
        ['hget', `k:h${i}`, 'f'],
        ['del', `k:h${i}`],
        ['hset', `k:h${i}`, 'f', 'v'],
      ]);
      expect(await servers.scriptsDuring(() => redis.pipeline(steps).exec())).toBeLessThan(40);
      expect(await servers.keys('k:h*')).toHaveLength(1000);
    });

    test('so do such calls that nothing awaits', async () => {
      const redis = await open(servers);
      const scripts = await servers.scriptsDuring(() =>
        Promise.all(range(500).flatMap((i) => [redis.expire(`k:${i}`, 60), redis.hgetall(`k:${i}`)])),
      );
      expect(scripts).toBeLessThan(20);
    });

    test('a transaction after quit applies nothing', async () => {
      const redis = await open(servers);
      const calls = [redis.set('k:1', 1), redis.quit(), redis.multi().set('k:2', 1).rpush('list', 'x').exec()];
      await Promise.allSettled(calls);
      expect(await servers.admins[0].exists('k:2', 'list')).toBe(0);
    });

    test.each(['watch', 'multi'])('%s inside MULTI does not shift the replies', async (name) => {
      const redis = await open(servers);
      await redis.mset('k:1', 'one', 'k:2', 'two', 'n', 'native');
      const pipeline = redis
        .pipeline()
        .multi()
        .call(name, ...(name === 'watch' ? ['x'] : []));
      const replies = await pipeline.get('k:1').get('n').get('k:2').exec().exec();
      const [error, results] = replies.at(-1);
      if (!error) expect(results).toEqual(['one', 'native', 'two']);
      else expect(error.message).toMatch(/^EXECABORT/);
    });

    test('an ended client rejects commands, though a script was never answered', async () => {
      const link = await relay(servers.target.port);
      const retryStrategy = (times) => (times < 3 ? 5 : null);
      const redis = await open(
        { connect: (o) => servers.adopt(new Redis(link.port, '127.0.0.1', o)) },
        { retryStrategy },
      );
      link.mode = 'hang up';
      redis.set('k:1', 1).catch(() => {});
      await sleep(20);
      link.sockets.forEach((socket) => socket.destroy());
      await event(redis, 'end');
      const found = await Promise.all([redis.get('k:1'), redis.ping(), redis.quit()].map((call) => outcome(call)));
      link.close();
      expect(found).toEqual(Array(3).fill('ERROR Connection is closed.'));
    });

    test('disconnect writes what was called before it', async () => {
      const redis = await open(servers);
      await redis.hset('k:h', 'f', 0);
      const calls = [redis.del('k:h'), redis.hgetall('other'), redis.hset('k:h', 'f', 1), redis.rpush('list', 'x')];
      redis.disconnect();
      await Promise.allSettled(calls);
      await sleep(50);
      expect(await servers.admins[0].exists('k:h', 'list')).toBe(2);
    });

    test('monitor, subscribe and auto-pipelining', async () => {
      const redis = await open(servers, { enableAutoPipelining: true, retryStrategy: () => 1 });
      const monitor = await outcome(redis.monitor());
      monitor.disconnect();
      const sub = servers.adopt(redis.duplicate());
      await sub.subscribe('k:chan');
      sub.disconnect(true);
      await event(sub, 'ready');
      await until(async () => (await servers.admins[0].pubsub('NUMSUB', 'k:chan'))[1] === 1);
      expect(await redis.publish('k:chan', 'x')).toBe(1);
      redis.defineCommand('echoKey', { numberOfKeys: 1, lua: 'return KEYS[1]' });
      await redis.echoKey('x');
      await servers.onAll('script', 'flush');
      expect(await outcome(redis.pipeline().set('k:1', 1).echoKey('x').exec())).toEqual([
        [null, 'OK'],
        [null, 'x'],
      ]);
      expect(await outcome(redis.multi().set('k:1', 1).echoKey('x').exec())).toEqual([
        [null, 'OK'],
        [null, 'x'],
      ]);
    });

    test('a SELECT during the handshake keeps its place', async () => {
      const redis = servers.connect();
      if (kind === 'routed') redis.packRoute('p', 'k:*');
      const calls = [redis.set('k:1', 1), redis.select(1), redis.set('one', 1)];
      await event(redis, 'connect');
      await Promise.all([...calls, redis.select(0), redis.set('zero', 1)]);
      expect(await servers.admins[0].exists('zero')).toBe(1);
    });

    test('a transaction that fails as a whole gives an error without a cycle', async () => {
      const redis = await open(servers);
      redis.disconnect();
      await event(redis, 'end');
      const error = await redis
        .multi()
        .set('k:1', 1)
        .incr('n')
        .exec()
        .catch((e) => e);
      expect(error.previousErrors.includes(error)).toBe(false);
    });

    test('SCRIPT FLUSH during first use does not make one server look like several', async () => {
      let isOver = false;
      const flushing = (async () => {
        while (!isOver) await Promise.all([servers.onAll('script', 'flush'), sleep(5)]);
      })();
      try {
        for (let i = 0; i < 15; i++) expect(await (await open(servers)).get('k:{a}0')).toBe('0');
      } finally {
        isOver = true;
        await flushing;
      }
    });

    test('a repeated key in a long MSET gets its last value', async () => {
      const redis = await open(servers);
      const big = 'x'.repeat(600_000);
      await redis.mset('k:b1', big, 'k:b2', big);
      await redis.mset(
        'k:b1',
        1,
        'k:b2',
        1,
        'k:d',
        'first',
        ...range(300).flatMap((i) => [`k:${i}`, i]),
        'k:d',
        'last',
      );
      expect(await redis.get('k:d')).toBe('last');
    });
  });

  describe('cluster', () => {
    const servers = useDeployment('cluster');

    test('a later command does not pass SORT', async () => {
      const redis = await open(servers);
      await redis.rpush('list', 2, 1);
      const [, sorted] = await Promise.all([redis.set('k:1', 1), redis.sort('list'), redis.del('list')]);
      expect(sorted).toEqual(['1', '2']);
    });

    test('a later write does not pass a pipeline with WAIT', async () => {
      const redis = await open(servers);
      await Promise.all([
        redis.set('k:1', 1),
        redis.pipeline().set('n', 'old').wait(0, 0).exec(),
        redis.set('n', 'new'),
      ]);
      expect(await redis.get('n')).toBe('new');
    });

    test('UNSUBSCRIBE does not pass SUBSCRIBE', async () => {
      const redis = await open(servers);
      await redis.subscribe('warm');
      await Promise.all([redis.set('k:1', 1), redis.subscribe('chan'), redis.unsubscribe('chan')]);
      expect((await servers.onAll('pubsub', 'channels')).flat()).toEqual(['warm']);
    });

    test('EXEC does not pass WATCH', async () => {
      const redis = await open(servers);
      await Promise.all([redis.set('k:{a}1', 1), redis.watch('k:{a}1'), redis.multi().set('{a}n', 1).exec()]);
      await redis.set('k:{a}1', 2);
      expect(await redis.multi().set('{a}n', 2).exec()).toEqual([[null, 'OK']]);
    });

    test('quit waits for a native command at the gate', async () => {
      const redis = await open(servers);
      const popped = outcome(redis.blpop('{a}empty', 0.2));
      const appended = outcome(redis.eval(APPEND, 1, 'k:{a}0'));
      await redis.quit();
      expect([await popped, await appended]).toEqual([null, 2]);
    });

    test('a refused pipeline with XREAD blocks nothing', async () => {
      const redis = await open(servers);
      const refused = redis.pipeline().xread('STREAMS', '{a}s', 0).xread('STREAMS', '{b}s', 0).exec();
      await expect(refused).rejects.toThrow('same slots');
      expect(await outcome(redis.eval(APPEND, 1, 'k:{a}0'))).toBe(2);
    });

    test('auto-pipelined commands from before the first pack call keep their place', async () => {
      const redis = servers.connect({ enableAutoPipelining: true });
      const first = redis.set('n', 'old');
      const packed = kind === 'routed' ? redis.packGet('q', 1) : redis.get('q');
      await Promise.all([first, packed, redis.set('n', 'new')]);
      expect(await redis.get('n')).toBe('new');
    });

    test("a node's FLUSHALL does not pass an earlier write", async () => {
      const redis = await open(servers);
      await Promise.all([redis.set('k:1', 1), ...redis.nodes('master').map((node) => node.flushall())]);
      expect(await redis.get('k:1')).toBe(null);
    });

    test('WAIT in a pipeline goes to the node of its keys', async () => {
      const redis = await open(servers);
      await servers.onAll('config', 'resetstat');
      for (let i = 0; i < 20; i++) await redis.pipeline().set('k:{a}1', 1).wait(0, 0).exec();
      const stats = await servers.onAll('info', 'commandstats');
      expect(stats.filter((text) => text.includes('cmdstat_wait:')).length).toBe(1);
    });

    test('a defined script in a transaction survives a moving slot', async () => {
      const redis = await open(servers);
      redis.defineCommand('bump', { numberOfKeys: 1, lua: "return redis.call('INCR', KEYS[1])" });
      await redis.bump('{b}n');
      await (await openSlot(servers, '{a}')).finish();
      expect(await redis.multi().set('k:{a}1', 1).bump('{a}n').exec()).toEqual([
        [null, 'OK'],
        [null, 1],
      ]);
    });

    test('a defined script in a transaction survives an open slot', async () => {
      const redis = await open(servers);
      redis.defineCommand('bump', { numberOfKeys: 1, lua: "return redis.call('INCR', KEYS[1])" });
      await redis.set('{a}n', 0);
      const migration = await openSlot(servers, '{a}');
      const replies = outcome(redis.multi().set('k:{a}0', 1).bump('{a}n').exec());
      await sleep(200);
      await migration.finish();
      expect(await replies).toEqual([
        [null, 'OK'],
        [null, 1],
      ]);
    });
  });
});

describe('behind one address', () => {
  const proxies = useProxies();

  test('a client finds out anew whether its server hangs up on commands', async () => {
    const proxy = await proxies.small((name) => (/^(?:time|config|info)$/.test(name) ? HANG_UP : undefined));
    const redis = proxy.connect();
    const wasAsked = () => proxy.seen.some(({ name }) => name === 'config');
    await redis.packSet('n', 'a', 1);
    expect(wasAsked()).toBe(false);

    proxy.rule = () => {};
    redis.disconnect(true);
    await event(redis, 'ready');
    await redis.packSet('n', 'a', 2);
    expect(wasAsked()).toBe(true);
  });
});
