// The stores for express-session and express-rate-limit, under their frameworks and over HTTP.
import { once } from 'node:events';
import { promisify } from 'node:util';
import express from 'express';
import { rateLimit } from 'express-rate-limit';
import session from 'express-session';
import { PackRateLimitStore } from '../../lib/stores/rate-limit';
import { PackSessionStore } from '../../lib/stores/session';
import { failure, range, TOPOLOGIES, until, useDeployment } from '../support/harness';
import { HOST } from '../support/servers';

const HOUR = 3_600_000;
const about = (seconds) => expect.closeTo(seconds, -2);

const listening = [];
afterEach(() => {
  for (const server of listening.splice(0)) server.close().closeAllConnections();
});

/** Starts an application on a free port, and resolves to a function that requests a path from it. */
async function serve(app) {
  app.use((error, _request, response, next) =>
    response.headersSent ? next(error) : response.status(500).send(error.code ?? error.message),
  );
  const server = app.listen(0, HOST);
  listening.push(server);
  await once(server, 'listening');
  return async (path, headers = {}) => {
    const response = await fetch(`http://${HOST}:${server.address().port}${path}`, { headers });
    return { status: response.status, body: await response.text(), headers: Object.fromEntries(response.headers) };
  };
}

const call = (store, method, ...args) => promisify(store[method]).call(store, ...args);

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);

  describe('express-session', () => {
    const NAMESPACE = 'express-session';

    async function site(options = {}, cookie = { maxAge: HOUR }) {
      const redis = servers.connect();
      const store = new PackSessionStore(redis, options);
      const app = express().use(session({ store, cookie, secret: 'test', resave: false, saveUninitialized: false }));
      app.get('/login/:user', (request, response, next) =>
        request.session.regenerate((error) => {
          if (error) return next(error);
          request.session.user = request.params.user;
          response.send(request.sessionID);
        }),
      );
      app.get('/me', (request, response) => response.send(request.session.user ?? 'nobody'));
      app.get('/logout', (request, response, next) =>
        request.session.destroy((error) => (error ? next(error) : response.end())),
      );
      const get = await serve(app);
      const login = async (user, headers) => {
        const reply = await get(`/login/${encodeURIComponent(user)}`, headers);
        return { id: reply.body, headers: { cookie: reply.headers['set-cookie'].split(';')[0] } };
      };
      return { redis, store, get, login, whoIs: async ({ headers }) => (await get('/me', headers)).body };
    }

    test('its methods can be awaited, like those of connect-redis', async () => {
      const { store, redis } = await site();
      const data = { cookie: {}, user: 'Ada' };
      await store.set('a', data);
      expect([await store.get('a'), await store.length(), await store.all()]).toEqual([
        data,
        1,
        [{ cookie: {}, user: 'Ada', id: 'a' }],
      ]);
      await store.destroy('a');
      expect(await store.get('a')).toBeNull();
      await redis.packSet(store.namespace, 'b', 'no JSON');
      await expect(store.get('b')).rejects.toThrow(/JSON/);
    });

    test('a user stays logged in on another process, until logging out or in again', async () => {
      const [one, other] = [await site(), await site()];
      const [ada, zoe] = [await one.login('Ada'), await one.login('Zoë 🙂')];
      expect([await other.whoIs(ada), await other.whoIs(zoe), await other.whoIs({})]).toEqual([
        'Ada',
        'Zoë 🙂',
        'nobody',
      ]);
      expect(await one.redis.packTtl(NAMESPACE, ada.id)).toEqual(about(3600));
      await other.get('/logout', ada.headers);
      const renewed = await other.login('Zed', zoe.headers);
      expect([await one.whoIs(ada), await one.whoIs(zoe), await one.whoIs(renewed)]).toEqual([
        'nobody',
        'nobody',
        'Zed',
      ]);
    });

    test.each([
      [false, 3600],
      [true, 600],
      ['false', 3600],
      ['TRUE', 600],
      ['0', 3600],
    ])('with disableTouch: %p, a visit leaves a session %i s', async (disableTouch, seconds) => {
      const { redis, login, whoIs } = await site({ disableTouch });
      const ada = await login('Ada');
      await redis.packExpire(NAMESPACE, ada.id, 600);
      expect(await whoIs(ada)).toBe('Ada');
      expect(await redis.packTtl(NAMESPACE, ada.id)).toEqual(about(seconds));
    });

    test.each([
      [undefined, 86_400],
      [900, 900],
      ['3600', 3600],
      [' 900\r', 900],
    ])('with ttl: %p, a session whose cookie has no expiry lasts %i s', async (ttl, seconds) => {
      const { redis, login } = await site({ ttl }, {});
      expect(await redis.packTtl(NAMESPACE, (await login('Ada')).id)).toEqual(about(seconds));
    });

    test('a session ends with its cookie, and touch does not bring it back', async () => {
      const { store, login, whoIs } = await site();
      const [ada, bob] = [await login('Ada'), await login('Bob')];
      const stored = await call(store, 'get', ada.id);
      await call(store, 'set', ada.id, { ...stored, cookie: { expires: new Date(Date.now() + 50) } });
      await call(store, 'set', bob.id, { ...stored, cookie: { expires: new Date(0).toISOString() } });
      await until(async () => (await call(store, 'length')) === 0);
      await call(store, 'touch', ada.id, stored);
      expect([await whoIs(ada), await whoIs(bob), await call(store, 'all')]).toEqual(['nobody', 'nobody', []]);
    });

    test('all, length and clear cover every session of their namespace, and no other', async () => {
      const [{ store }, other] = [await site({ buckets: 1 }), await site({ namespace: 'other' })];
      const ada = await other.login('Ada');
      const sessions = range(700).map((i) => ({ cookie: {}, note: 'x'.repeat(i % 200), id: `id${i}` }));
      await Promise.all(sessions.map(({ id, ...data }) => call(store, 'set', id, data)));
      const byId = (list) => list.toSorted((a, b) => a.id.localeCompare(b.id));
      expect(byId(await call(store, 'all'))).toEqual(byId(sessions));
      expect(await call(store, 'length')).toBe(700);
      await call(store, 'clear');
      expect([await call(store, 'length'), await other.whoIs(ada)]).toEqual([0, 'Ada']);
    });

    test.each([
      [{}, true],
      [{ compress: false }, false],
      [{ compress: 'false', expectedKeys: '1e4', loadFactor: '0.5' }, false],
    ])('with the options %j, compress is %p', async (options, compress) => {
      const { store } = await site(options);
      await call(store, 'set', 'id', {});
      expect((await servers.connect().packDefine(NAMESPACE)).compress ?? false).toBe(compress);
    });

    test.each(['plain', 'packed'])(
      'with takeOver, the cookie of an ordinary session works in the state %s',
      async (start) => {
        const [before, after] = [await site(), await site({ takeOver: { start } })];
        const ada = await before.login('Ada');
        await before.redis.set(`sess:${ada.id}`, await before.redis.packGet(NAMESPACE, ada.id));
        const bob = await after.login('Bob');
        expect([await after.whoIs(ada), await after.whoIs(bob), await call(after.store, 'length')]).toEqual([
          'Ada',
          'Bob',
          2,
        ]);
        expect(await before.redis.packCount('packed:sess')).toBe(start === 'packed' ? 1 : 0);
        await call(after.store, 'clear');
        expect([await after.whoIs(ada), await after.whoIs(bob)]).toEqual(['nobody', 'nobody']);
      },
    );

    test('takeOver shares a route that the client has, and counts before any other call', async () => {
      await servers.connect().set('sess:a', '{}');
      const redis = servers.connect({ lazyConnect: true });
      redis.packRoute('packed:sess', 'sess:*');
      expect(await call(new PackSessionStore(redis, { takeOver: true }), 'length')).toBe(1);
    });

    test.each([
      [{ ttl: '' }, /ttl.*not ""/],
      [{ ttl: '1h' }, /ttl.*not "1h"/],
      [{ ttl: '0x10' }, /ttl.*not "0x10"/],
      [{ disableTouch: 'maybe' }, /true or false, not "maybe"/],
      [{ takeOver: 'sess:' }, /takeOver must be true, false or an object/],
      [{ takeOver: { prefix: '' } }, /a route needs a prefix/],
      [{ takeOver: { separator: ':' } }, /"separator".*prefix, except, start/],
    ])('refuses the options %j', (options, message) => {
      expect(() => new PackSessionStore(servers.connect(), options)).toThrow(message);
    });

    test('a failure reaches the error handler, or an error listener if the call has no callback', async () => {
      const { redis, store, get, login } = await site();
      const ada = await login('Ada');
      await redis.packSet(NAMESPACE, ada.id, 'not JSON');
      expect(await get('/me', ada.headers)).toMatchObject({ status: 500, body: expect.stringMatching(/JSON/) });
      const huge = { note: 'x'.repeat(2 ** 21) };
      store.set('unheard', huge);
      await expect(call(store, 'set', 'id', huge)).rejects.toMatchObject(failure('VALUE_TOO_LARGE'));
      store.set('id', huge);
      expect((await once(store, 'error'))[0]).toMatchObject(failure('VALUE_TOO_LARGE'));
    });
  });

  describe('express-rate-limit', () => {
    const NAMESPACE = 'rate-limit';

    async function site(settings = {}) {
      const redis = servers.connect();
      const store = new PackRateLimitStore(redis);
      const keyGenerator = (request) => request.query.user;
      const limiter = rateLimit({ store, windowMs: HOUR, limit: 3, keyGenerator, ...settings });
      const app = express().use(limiter);
      app.get('/', (request, response) => response.sendStatus(Number(request.query.status ?? 200)));
      const get = await serve(app);
      return { redis, store, limiter, get, hit: async (user) => (await get(`/?user=${user}`)).status };
    }

    test('processes share one limit for each client', async () => {
      const sites = [await site({ limit: 10 }), await site({ limit: 10 })];
      const statuses = await Promise.all(range(40).map((i) => sites[i % 2].hit('ada')));
      expect(statuses.toSorted()).toEqual([...Array(10).fill(200), ...Array(30).fill(429)]);
      expect(await sites[0].hit('bob')).toBe(200);
      expect(await sites[1].limiter.getKey('ada')).toMatchObject({ totalHits: 40 });
    });

    test('hits do not extend the window, the headers tell when it ends, and then counting starts again', async () => {
      const { redis, get, hit } = await site({ limit: 1, standardHeaders: 'draft-6' });
      const resetOf = ({ headers }) => Number(headers['ratelimit-reset']);
      expect(resetOf(await get('/?user=ada'))).toEqual(about(3600));
      await redis.packExpire(NAMESPACE, 'ada', 600);
      const refused = await get('/?user=ada');
      expect([refused.status, resetOf(refused)]).toEqual([429, about(600)]);
      await redis.packPexpire(NAMESPACE, 'ada', 20);
      await until(async () => (await hit('ada')) === 200);
      expect(await redis.packTtl(NAMESPACE, 'ada')).toEqual(about(3600));
    });

    test('a hit is one script', async () => {
      const { hit } = await site();
      await Promise.all(range(20).map(hit));
      const scripts = await servers.scriptsDuring(async () => {
        for (const user of range(20, 10)) await hit(user);
      });
      expect(scripts).toBe(20);
    });

    test('a hit that is taken back keeps the window, and never leaves a count below zero', async () => {
      const { redis, store, get, hit } = await site({ skipFailedRequests: true });
      await hit('ada');
      await get('/?user=ada&status=400');
      await until(async () => (await store.get('ada')).totalHits === 1);
      await Promise.all([store.decrement('ada'), store.decrement('ada'), store.decrement('absent')]);
      expect([(await store.get('ada')).totalHits, await store.get('absent')]).toEqual([0, undefined]);
      expect(await redis.packTtl(NAMESPACE, 'ada')).toEqual(about(3600));
    });

    test('resetKey forgets one client, and resetAll every one', async () => {
      const { store, limiter, hit } = await site({ limit: 1 });
      await Promise.all([hit('ada'), hit('bob')]);
      await limiter.resetKey('ada');
      expect([await hit('ada'), await hit('bob')]).toEqual([200, 429]);
      await store.resetAll();
      expect([await hit('ada'), await hit('bob')]).toEqual([200, 200]);
    });

    test('two limiters with their own namespaces count one request apart, and the default key works', async () => {
      const redis = servers.connect({ keyPrefix: 'app:', stringNumbers: true, enableAutoPipelining: true });
      const logger = { error: jest.fn(), warn: jest.fn() };
      const stores = ['minute', 'day'].map((namespace) => new PackRateLimitStore(redis, { namespace }));
      const limiters = stores.map((store, i) => rateLimit({ store, logger, windowMs: ['60000', HOUR + 0.5][i] }));
      const get = await serve(express().use(limiters, (_request, response) => response.end()));
      expect((await get('/')).status).toBe(200);
      for (const store of stores) expect(await store.get(HOST)).toMatchObject({ totalHits: 1 });
      expect([logger.error.mock.calls, logger.warn.mock.calls]).toEqual([[], []]);
    });

    test('a failure reaches the error handler', async () => {
      const [{ redis, get }, windowless] = [await site(), await site({ windowMs: NaN })];
      await redis.packSet(NAMESPACE, 'ada', 'text');
      expect(await get('/?user=ada')).toMatchObject({ status: 500, body: expect.stringMatching(/not an integer/) });
      expect(await windowless.get('/?user=bob')).toMatchObject({ status: 500, body: 'INVALID_OPTION' });
    });
  });

  test.each([PackSessionStore, PackRateLimitStore])('%p refuses a wrong client or option', (Store) => {
    const refusal = (code, message) => expect.objectContaining(failure(code, message));
    const redis = servers.connect();
    expect(() => new Store({ client: redis })).toThrow(
      refusal('INVALID_ARGUMENT', /Expected an ioredis.*client itself/),
    );
    expect(() => new Store(redis, { prefix: 'a:' })).toThrow(refusal('INVALID_OPTION', /"prefix".*namespace/));
  });
});
