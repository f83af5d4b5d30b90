import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { nodeForKeyv6 } from './binaries';
import { failure } from './harness';
import { ROOT } from './setup';

/**
 * Runs `program` in a process of its own, on a Node that this major of Keyv supports, and returns its result as JSON
 * would. `program` is sent as text, so it can use only its argument.
 */
export async function under(servers, major, program) {
  const source = `
    const { Redis } = require('ioredis');
    const { KeyvPackhash } = require('ioredis-packhash/keyv');
    const { Keyv } = require('${major === 5 ? 'keyv' : 'keyv6'}');
    const redis = new Redis(process.env.REDIS_URL);
    const errors = [];
    const open = (options, store = new KeyvPackhash(redis)) => {
      const keyv = new Keyv(store, options);
      keyv.on('error', (error) => errors.push(error.code ?? error.message));
      return keyv;
    };
    const entries = async (keyv) => {
      const found = {};
      for await (const [key, value] of keyv.iterator()) found[key] = value;
      return found;
    };
    const refusal = (work) => {
      try { work(); } catch ({ name, code, message }) { return { name, code, message }; }
    };
    const { createCache } = require('cache-manager');
    const tools = { Keyv5: require('keyv').Keyv, KeyvPackhash, createCache, entries, errors, open, redis, refusal };
    (${program})(tools).then((result) => console.log(JSON.stringify(result ?? null))).finally(() => redis.quit());`;
  const node = major === 5 ? process.execPath : nodeForKeyv6();
  const env = { REDIS_URL: servers.target.url };
  return JSON.parse((await promisify(execFile)(node, ['-e', source], { cwd: ROOT, env })).stdout);
}

/** Declares the tests that both majors of Keyv have to pass. */
export function testKeyv(servers, major) {
  test('keeps namespaces apart, and answers for many keys in its own way', async () => {
    const result = await under(servers, major, async ({ open, entries, errors }) => {
      const [a, b] = [open({ namespace: 'a' }), open({ namespace: 'b' })];
      const set = await a.setMany(['x', 'y', 'z:1'].map((key) => ({ key, value: `a's ${key}` })));
      await b.set('x', "b's x");
      const [got, has] = [await a.getMany(['x', 'absent']), await a.hasMany(['x', 'absent'])];
      const deleted = [await a.deleteMany(['y', 'absent']), await a.deleteMany(['absent'])];
      const before = await entries(a);
      await a.clear();
      return { set, got, has, deleted, before, after: [await entries(a), await entries(b)], errors };
    });
    expect(result).toEqual({
      set: [true, true, true],
      got: ["a's x", null],
      has: [true, false],
      deleted: major === 5 ? [true, false] : [[true, false], [false]],
      before: { x: "a's x", 'z:1': "a's z:1" },
      after: [{}, { x: "b's x" }],
      errors: [],
    });
  });

  test('stores its entries under the names that released versions use', async () => {
    await under(servers, major, async ({ open }) => {
      await open({ namespace: 'pages' }).set('home', { title: 'Home' }, 600_000);
      await open({}).set('unnamed', ':1');
    });
    const redis = servers.connect();
    expect(await redis.packTtl('packhash:pages', 'pages:home')).toBeCloseTo(600, -2);
    expect(await redis.packGet('packhash:keyv', 'keyv:unnamed')).toBe('{"value":"::1"}');
    const read = await under(servers, major, async ({ open, entries }) => [
      await open({ namespace: 'pages' }).get('home'),
      await entries(open({})),
    ]);
    expect(read).toEqual([{ title: 'Home' }, { unnamed: ':1' }]);
  });

  test('works under cache-manager', async () => {
    const result = await under(servers, major, async ({ createCache, open, redis, errors }) => {
      const cache = createCache({ stores: [open({ namespace: 'c' })], ttl: 600_000 });
      let loads = 0;
      const load = async () => ({ load: ++loads });
      const wrapped = [await cache.wrap('w', load), await cache.wrap('w', load)];
      await cache.mset(['a', 'b', 'c'].map((key) => ({ key, value: key, ttl: 300_000 })));
      await cache.del('b');
      await cache.mdel(['c']);
      const got = await cache.mget(['a', 'b', 'c']);
      const ttls = [await redis.packTtl('packhash:c', 'c:w'), await redis.packTtl('packhash:c', 'c:a')];
      await cache.clear();
      return { wrapped, got, ttls, left: await redis.packCount('packhash:c'), errors };
    });
    expect(result).toEqual({
      // cache-manager 7 asks for `get(key, { raw: true })`, which Keyv 6 has dropped: `wrap` misses with every store.
      wrapped: [{ load: 1 }, { load: major === 5 ? 1 : 2 }],
      got: ['a', null, null],
      ttls: [expect.closeTo(600, -2), expect.closeTo(300, -2)],
      left: 0,
      errors: [],
    });
  });

  test('a store refuses a second Keyv with another namespace, and the first keeps working', async () => {
    const result = await under(servers, major, async ({ KeyvPackhash, open, entries, redis, refusal }) => {
      const shared = new KeyvPackhash(redis);
      const a = open({ namespace: 'a' }, shared);
      await a.set('k', 1);
      const second = refusal(() => open({ namespace: 'b' }, shared));
      const twin = open({ namespace: 'a' }, shared);
      const renamed = refusal(() => (open({ namespace: 'a' }, shared).namespace = 'b'));
      return { second, renamed, found: [await a.get('k'), await entries(twin)] };
    });
    const refused = failure('INVALID_NAMESPACE', /namespace "a".*"b".*its own KeyvPackhash/);
    expect(result).toEqual({ second: refused, renamed: refused, found: [1, { k: 1 }] });
  });

  test('the only Keyv of a store may change its namespace', async () => {
    await under(servers, major, async ({ open }) => {
      const keyv = open({ namespace: 'a' });
      keyv.store.on('error', () => {});
      JSON.stringify(keyv.store.opts);
      keyv.namespace = 'b';
      await keyv.set('k', 1);
    });
    expect(await servers.connect().packGet('packhash:b', 'b:k')).toBe('{"value":1}');
  });

  test('a refused write drops the earlier value', async () => {
    const result = await under(servers, major, async ({ open, entries, errors, redis }) => {
      const keyv = open({});
      const huge = 'x'.repeat(2 ** 20);
      for (const key of ['one', 'many', 'full', 'kept']) await keyv.set(key, 'old');
      const replies = [
        await keyv.set('one', huge),
        await keyv.setMany([
          { key: 'many', value: huge },
          { key: 'small', value: 'new' },
        ]),
      ];
      await redis.config('SET', 'maxmemory', 1);
      replies.push(await keyv.set('full', 'new'));
      return { replies, errors, left: await entries(keyv) };
    });
    expect(result).toEqual({
      replies: [false, [false, true], false],
      errors: ['VALUE_TOO_LARGE', 'VALUE_TOO_LARGE', expect.stringMatching(/OOM/)],
      left: { kept: 'old', small: 'new' },
    });
  });
}
