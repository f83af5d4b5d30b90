import { createHash } from 'node:crypto';
import { sessionOf } from '../../lib/api/sessions';
import { analysis } from '../../lib/cli/analysis';
import { compileGlob } from '../../lib/format/glob';
import { analyzeDatabase } from '../../lib/tools/analyze/analyze';
import { infoNumber, limits, range, sleep, SOAK, TOPOLOGIES, until, useDeployment } from '../support/harness';
import { useProxies } from '../support/proxies';
import { fullCities, sessions } from '../support/records';

const random = (seed, length) => createHash('shake256', { outputLength: length }).update(String(seed)).digest();
const uuid = (i) =>
  random(i, 16)
    .toString('hex')
    .replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
const token = (i) => random(i, 24).toString('base64url');
const name = (i) => String.fromCharCode(...random(i, 7).map((byte) => 103 + (byte % 20)));

async function fill(redis, count, entry, ...options) {
  for (let from = 0; from < count; from += 2000) {
    await Promise.all(range(Math.min(2000, count - from), from).map((i) => redis.set(...entry(i), ...options)));
  }
}

const user = (i) => ({
  name: name(i),
  email: `${name(i)}@example.com`,
  plan: ['free', 'pro', 'team'][i % 3],
  locale: 'en-GB',
  created: 1.7e9 + i * 977,
  logins: i % 300,
  verified: i % 2,
  theme: i % 5 ? 'light' : 'dark',
  avatar: `https://images.example.com/avatars/large/${uuid(i)}.png`,
});

describe('on one server', () => {
  const servers = useDeployment();
  let redis;
  beforeEach(() => (redis = servers.connect({ enableAutoPipelining: true })));
  const put = (count, ...keys) => Promise.all(keys.map((key) => fill(redis, count, (i) => [key(i), `value ${i}`])));
  const counts = (groups) => Object.fromEntries(groups.map(({ shape, count }) => [shape, count]));

  /** The keys that the recommended routes would pack. */
  async function covered(groups) {
    const matches = (pattern, key) => compileGlob(Buffer.from(pattern))(Buffer.from(key));
    const routes = [...new Set(groups.flatMap(({ route }) => route ?? []))];
    return (await servers.keys()).filter((key) =>
      routes.some(({ pattern, except }) => matches(pattern, key) && !except.some((other) => matches(other, key))),
    );
  }

  test('groups by the shape of the whole key', async () => {
    const shapes = {
      'user:<id>': (i) => `user:${i}`,
      'user:<id>:email': (i) => `user:${i}:email`,
      'app-user-<id>': (i) => `app-user-${i}`,
      'app-cart-<id>': (i) => `app-cart-${i}`,
      'oauth2_token:<id>': (i) => `oauth2_token:${random(i, 20).toString('hex')}`,
      'sess:<id>': (i) => `sess:${token(i)}`,
      'sk_live_<id>': (i) => `sk_live_${token(i)}`,
      'member:<id>:name': (i) => `member:${name(i)}:name`,
      'mail:<id>:seen': (i) => `mail:${name(i)}.${name(i + 1)}@example.com:seen`,
      'hits/<id>/<id>': (i) => `hits/10.0.${i >> 8}.${i % 256}/2026-01-15`,
      'order.{<id>}.total': (i) => `order.{${uuid(i)}}.total`,
      'job<id>': (i) => `job${i}`,
      'raw:<any>': (i) => Buffer.concat([Buffer.from('raw:'), Buffer.of(0xff), random(i, 8)]),
      '<id>': uuid,
    };
    await put(SOAK ? 1500 : 600, ...Object.values(shapes));
    expect(counts(await redis.packAnalyze({ samples: 50 }))).toEqual(
      Object.fromEntries(Object.keys(shapes).map((shape) => [shape, SOAK ? 1500 : 600])),
    );
  });

  test('a route covers the shapes that it lists, and leaves locks and what would not shrink', async () => {
    await put(
      1000,
      (i) => `user:${i}`,
      (i) => `user:${i}:email`,
      (i) => `user:seen:${i}`,
      (i) => `bull:mail:${i}`,
      uuid,
    );
    await put(3, (i) => `user:${i}:lock`);
    await put(
      1000,
      (i) => `lock:order:${i}`,
      (i) => `cart-${name(i)}`,
    );
    await put(2, (i) => `cart-${name(i)}-lock`);
    await fill(redis, 100, (i) => [`user:${i}:avatar`, random(i, 3000)]);
    await Promise.all(range(100).map((i) => redis.pfadd(`user:${i}:visitors`, i)));

    const groups = await redis.packAnalyze();
    const route = {
      namespace: 'packed:user',
      pattern: 'user:*',
      except: ['user:*:avatar', 'user:*:lock', 'user:*:visitors'],
    };
    expect(Object.fromEntries(groups.map((group) => [group.shape, group.route ?? group.obstacle]))).toEqual({
      'user:<id>': route,
      'user:<id>:email': route,
      'user:seen:<id>': route,
      'user:<id>:lock': 'lock',
      'user:<id>:avatar': 'large',
      'user:<id>:visitors': 'hyperloglog',
      'lock:order:<id>': 'lock',
      'bull:mail:<id>': 'scripts',
      'cart-<id>': { namespace: 'packed:cart', pattern: 'cart-*', except: ['cart-*-lock'] },
      'cart-<id>-lock': 'lock',
      '<id>': 'no-prefix',
    });
    expect(await covered(groups)).toHaveLength(4000);
    for (const { match, prefix, count } of groups.filter((group) => group.match !== null)) {
      expect([match, (await redis.packImport('n', { prefix, match, dryRun: true })).imported]).toEqual([match, count]);
    }
    expect(groups.find(({ shape }) => shape === '<id>').match).toBe('????????-????-????-????-????????????');
  });

  test.each([
    ['user:*:email', /^user:\d+:email$/],
    ['*:email', /^user:\d+:email$/],
    ['user:*[0-9]', /^user:\d+$/],
    ['user:1*', /^user:1\d/],
    ['user:*5', /^$/],
  ])('a route covers no more than %s asks for', async (match, expected) => {
    await put(
      2000,
      (i) => `user:${i}`,
      (i) => `user:${i}:email`,
      (i) => `users:${i}`,
    );
    const groups = await redis.packAnalyze({ match });
    expect(groups.reduce((sum, { count }) => sum + count, 0)).toBe((await servers.keys(match)).length);
    expect(await covered(groups)).toEqual((await servers.keys()).filter((key) => expected.test(key)));
  });

  test.each([
    ['many words', (i) => `k:${i}:${'p:'.repeat(12)}`],
    ['binary ids', (i) => Buffer.concat([Buffer.from('k:'), Buffer.of(1, 0xff), Buffer.from(`${i}:`)])],
  ])('leaves a lock out of a route when its name has %s', async (_, start) => {
    const named = (end) => (i) => Buffer.concat([Buffer.from(start(i)), Buffer.from(end)]);
    await put(500, named('name'), named('lock'));
    const keys = await covered(await redis.packAnalyze());
    expect([keys.length, keys.filter((key) => key.endsWith('lock'))]).toEqual([500, []]);
  });

  test('gives routes namespaces that differ, and that no route covers', async () => {
    await put(
      1000,
      (i) => `packed:${i}`,
      (i) => `a:${i}`,
      (i) => `a-${i}`,
    );
    const names = (await redis.packAnalyze()).map(({ route }) => route.namespace);
    expect(names.sort()).toEqual(['2-packed:a', '2-packed:packed', '3-packed:a']);
  });

  test('recommends no name that is taken, and no route that overlaps one', async () => {
    await redis.packSet('packed:cart', 'a', 1);
    await servers.connect().packRoute('mine', 'sess:*');
    await put(
      1000,
      (i) => `cart:${i}`,
      (i) => `sess:web:${i}`,
    );
    const groups = await servers.connect().packAnalyze();
    expect(
      Object.fromEntries(groups.map(({ shape, route, obstacle }) => [shape, route?.namespace ?? obstacle])),
    ).toEqual({
      'cart:<id>': '2-packed:cart',
      'sess:web:<id>': 'routed',
    });
  });

  test('folds small groups, groups other types, sets apart namespaces, and writes nothing', async () => {
    await put(15, (i) => `page:/${name(i)}/index`);
    await Promise.all(range(7).flatMap((i) => [redis.hset(`h:${i}`, 'a', 1), redis.sadd(`s:${i % 3}`, i)]));
    await Promise.all(range(50).map((i) => redis.packSet('done', i, 1, 'EX', 999)));
    await servers.onAll('config', 'resetstat');
    const { groups, namespaceBytes } = await analyzeDatabase(sessionOf(servers.connect()), {});
    expect(counts(groups)).toEqual({ 'page:<any>': 15, 'h:<id>': 7, 's:<id>': 3 });
    expect(groups.find(({ type }) => type === 'set')).toMatchObject({ obstacle: 'type', match: null, pays: false });
    expect(namespaceBytes).toBeGreaterThan(50 * 100);
    expect((await servers.onAll('info', 'commandstats')).join()).not.toMatch(/cmdstat_(h?set|unlink)/);
    expect(await redis.packAnalyze({ match: 'none:*' })).toEqual([]);
  });

  const printed = async (client = redis) =>
    analysis(await analyzeDatabase(sessionOf(client), { samples: 40 }), {}).replace(/\s+/g, ' ');

  test('keys of another type with the same shape are a group of their own, and need no except', async () => {
    await put(1000, (i) => `k:${i}`);
    await Promise.all(range(100, 1000).map((i) => redis.rpush(`k:${i}`, i)));
    expect(await redis.packAnalyze()).toMatchObject([
      { type: 'string', shape: 'k:<id>', count: 1000, match: 'k:*[0-9]', route: { except: [] } },
      { type: 'list', shape: 'k:<id>', count: 100, route: null },
    ]);
    expect(await printed()).toMatch(/all string 1,000 .* all list 100 .* total 1,100 /);
  });

  test('says what will matter on this server', async () => {
    await put(1000, (i) => `k:${i}`);
    expect(await printed()).toContain('resident memory');
    expect(await printed()).not.toMatch(/maxmemory|notify|setting alone|denies/);
    await servers.configure({ maxmemory: '1gb', 'maxmemory-policy': 'allkeys-lfu', 'notify-keyspace-events': 'Ex' });
    const text = await printed();
    await servers.configure({ 'notify-keyspace-events': '' });
    expect(text).toMatch(/policy is allkeys-lfu\..* use allkeys-lru.*notify-keyspace-events is xE/);
  });

  test('prints the setting that would shrink hashes', async () => {
    await Promise.all(range(200).map((i) => redis.hset(`user:${i}`, user(i))));
    expect(await printed()).toMatch(/Raising hash-max-\w+-value from 64 to 128 would save about .*% of "?user:<id>/);
    await servers.configure(limits(512, 128));
    expect(await printed()).not.toContain('setting alone');
  });

  test('works out sizes from lengths where MEMORY, OBJECT and CONFIG are denied', async () => {
    await fill(redis, 1000, (i) => [`k:${i}`, 'x'.repeat(i % 200)]);
    await redis.sadd('tags', 'a');
    await redis.acl('SETUSER', 'limited', 'on', '>pw', '~*', '+@all', '-memory', '-object', '-config');
    const limited = servers.connect({ username: 'limited', password: 'pw' });
    const [[measured], [guessed]] = [await redis.packAnalyze(), await limited.packAnalyze()];
    expect(Math.abs(guessed.bytes / measured.bytes - 1)).toBeLessThan(0.15);
    expect(await printed(limited)).toMatch(/tags set 1 .*denies MEMORY USAGE/);
  });

  const putHashes = (count, key, fields = user, client = redis) =>
    Promise.all(range(count).map((i) => client.hset(key(i), fields(i))));
  const verdicts = (groups) =>
    Object.fromEntries(groups.map(({ type, shape, route, obstacle }) => [`${type} ${shape}`, route ?? obstacle]));
  const job = (i) => ({ name: 'send', data: `{"to":${i}}`, opts: '{"attempts":0}', timestamp: 1.7e12 + i });

  test('a route takes hashes, and leaves those that need real keys or are too large', async () => {
    await put(
      300,
      (i) => `user:${i}:email`,
      (i) => `sess:${i}`,
    );
    await putHashes(300, (i) => `user:${i}`);
    await putHashes(100, (i) => `user:${i}:job`, job);
    await putHashes(
      40,
      (i) => `user:${i}:wide`,
      () => range(2 * 129),
    );
    await putHashes(
      40,
      (i) => `user:${i}:long`,
      () => ({ text: 'x'.repeat(8192) }),
    );
    await putHashes(100, (i) => `bull:mail:${i}`);
    // A pattern for these hashes would match the strings too, so that route keeps to strings.
    await putHashes(100, (i) => `sess:${1000 + i}`, job);
    const route = {
      namespace: 'packed:user',
      pattern: 'user:*',
      types: ['string', 'hash'],
      except: ['user:*:job', 'user:*:long', 'user:*:wide'],
    };
    expect(verdicts(await redis.packAnalyze())).toEqual({
      'hash user:<id>': route,
      'string user:<id>:email': route,
      'hash user:<id>:job': 'scripts',
      'hash user:<id>:wide': 'oversized',
      'hash user:<id>:long': 'oversized',
      'hash bull:mail:<id>': 'scripts',
      'string sess:<id>': { namespace: 'packed:sess', pattern: 'sess:*', except: [] },
      'hash sess:<id>': 'scripts',
    });
    expect(await printed()).toContain(
      "packRoute('packed:user', 'user:*', { types: ['string', 'hash'], except: ['user:*:job', 'user:*:long', 'user:*:wide'] });",
    );
  });

  test('leaves hashes with field TTLs, on a server that has them', async () => {
    await putHashes(300, (i) => `k:${i}`);
    const expire = (i) => redis.call('HEXPIRE', `k:${i}`, 999, 'FIELDS', 1, 'plan');
    const [{ status }] = await Promise.allSettled(range(300).map(expire));
    const [{ obstacle }] = await redis.packAnalyze();
    expect(obstacle).toBe(status === 'fulfilled' ? 'field-ttl' : null);
  });

  const proxies = useProxies();
  const index = (type, ...prefixes) => [
    'index_name',
    'i',
    'index_definition',
    ['key_type', type, 'prefixes', prefixes],
  ];

  test.each([
    ['on a prefix', index('HASH', 'other:', 'app:doc:'), ['doc:<id>']],
    ['on a part of a shape', index('HASH', 'app:doc:1'), ['doc:<id>']],
    ['with no prefix', index('HASH'), ['doc:<id>', 'user:<id>']],
    ['that it may not ask about', new Error('NOPERM'), ['doc:<id>', 'user:<id>']],
    ['on JSON, which has none', index('JSON', 'app:doc:'), []],
  ])('leaves the hashes of a search index %s', async (_, info, indexed) => {
    const proxy = await proxies.small((command) => ({ 'ft._list': ['i'], 'ft.info': info })[command]);
    const client = proxy.connect({ keyPrefix: 'app:' });
    for (const prefix of ['doc:', 'user:']) await putHashes(100, (i) => prefix + i, user, client);
    const left = (await client.packAnalyze()).filter(({ route }) => !route);
    expect(left.map(({ shape, obstacle }) => [shape, obstacle]).sort()).toEqual(
      indexed.map((shape) => [shape, 'indexed']),
    );
  });

  test('keeps a bounded number of groups', async () => {
    await put(8000, (i) => `k:${[0, 1, 2, 3].map((place) => name(Math.floor(i / 10 ** place) % 10)).join(':')}`);
    const groups = await redis.packAnalyze({ samples: 40 });
    // Each key has a shape of its own. Groups of under 30 keys are folded, and scan order decides how many those are.
    expect(groups.length).toBeLessThan(8000 / 30);
    expect(groups.reduce((sum, { count }) => sum + count, 0)).toBe(8000);
  });

  test('says when a higher hash-max-listpack-value would pay', async () => {
    const higherLimit = async () => (await analyzeDatabase(sessionOf(redis), {})).higherLimit;
    await put(3000, (i) => `short:${i}`);
    expect(await higherLimit()).toBeNull();
    await fill(redis, 3000, (i) => [`wide:${i}`, random(i, 118)], 'EX', 999);
    expect(await higherLimit()).toMatchObject({ from: 64, to: 128 });
    await servers.configure(limits(512, 128));
    expect(await higherLimit()).toBeNull();
  });
});

describe.each(TOPOLOGIES)('the estimates on a %s are within 15%% of used_memory', (topology) => {
  const servers = useDeployment(topology);
  const session = sessions(0).entry;

  /** With no client but the one that asks, and with what the server frees in the background gone. */
  async function used() {
    servers.disconnect();
    const own = async (admin) =>
      (await infoNumber(admin, 'memory', 'used_memory')) - (await infoNumber(admin, 'memory', 'mem_clients_normal'));
    let last = NaN;
    return until(async () => {
      // The server resizes its tables ten times a second.
      await sleep(120);
      const [before, now] = [last, (await Promise.all(servers.admins.map(own))).reduce((sum, bytes) => sum + bytes)];
      last = now;
      return Math.abs(now - before) < 2000 && now;
    });
  }

  const connect = () => servers.connect({ enableAutoPipelining: true });

  async function load(entry, options) {
    const named = ([key, value]) => [`k:${key}`, value];
    await fill(connect(), COUNT, (i) => named(entry(i)), ...options);
  }

  async function emptied() {
    await servers.onAll('flushall', 'sync');
    return used();
  }

  function expectNear(what, estimate, measured) {
    expect([what, Math.abs(estimate / measured - 1) < 0.15 || estimate / measured]).toEqual([what, true]);
  }

  // The first use of a script or a command takes memory that is not the keys'.
  beforeAll(async () => {
    // From Redis 7 on, each command gets a histogram of 24 kB, and a Cluster client sends some commands to a random node.
    const [tracking] = await servers.admins[0].config('GET', 'latency-tracking');
    if (tracking) await servers.configure({ [tracking]: 'no' });
    const redis = connect();
    await fill(redis, 600, (i) => [`k:${i}`, 'x'.repeat(i % 100)], 'EX', 999);
    await redis.packAnalyze();
    await redis.packImport('n', { prefix: 'k:', delete: true, buckets: 4 });
    await redis.packDrop('n');
  });

  // A Cluster takes a script for each key, and a route pays there only for many keys. SOAK runs those cases.
  const isBrief = topology === 'cluster' && !SOAK;
  const COUNT = SOAK ? 30_000 : isBrief ? 6000 : 8000;

  const imports = [
    ['counters', (i) => [1e9 + i, i % 1000], []],
    ['UUIDs with TTLs', (i) => [uuid(i), 'x'.repeat(30)], ['EX', 9999]],
    ['72 random bytes with TTLs', (i) => [i, random(i, 72)], ['EX', 9999]],
    ['some values over the limit', (i) => [`${i}:name`, 'x'.repeat(i % 5 ? 40 : 100)], []],
    ['rare long values', (i) => [i, 'x'.repeat(i % 2000 ? 20 : 100_000)], []],
  ];

  test.each(isBrief ? imports.slice(0, 1) : imports)('for an import of %s', async (_, entry, options) => {
    const before = await used();
    await load(entry, options);
    const plain = (await used()) - before;
    const redis = connect();
    const [group] = await redis.packAnalyze();
    await redis.packImport(group.namespace, { prefix: group.prefix, ...group.options, delete: true });
    expectNear('plain', group.bytes, plain);
    expectNear('packed', group.packedBytes, (await used()) - (await emptied()));
  });

  const members = (i, count) => range(count).map((j) => name(i + j));
  const scored = (i, count) => members(i, count).flatMap((member, j) => [j, member]);
  const small = [
    ['small hashes', (i) => ['hset', { ...user(i), avatar: '' }]],
    ['sets', (i) => ['sadd', members(i, 8)]],
    ['sorted sets', (i) => ['zadd', scored(i, 8)]],
    ['lists', (i) => ['rpush', members(i, 8)]],
    ['sets of long members', (i) => ['sadd', members(i, 4).map((member) => member.repeat(10))]],
  ];

  async function loadOthers(count, command) {
    const redis = connect();
    await Promise.all(range(count).map((i) => redis[command(i)[0]](`k:${i}`, command(i)[1])));
  }

  test.each(isBrief ? small.slice(0, 1) : small)('for %s', async (_, command) => {
    await loadOthers(COUNT / 2, command);
    const [group] = await connect().packAnalyze({ samples: 50 });
    expectNear('plain', group.bytes, (await used()) - (await emptied()));
  });

  if (!isBrief)
    test('for streams', async () => {
      const redis = connect();
      await Promise.all(range(COUNT).map((i) => redis.xadd(`k:${i % 10}`, '*', 'event', token(i).repeat(3))));
      const [group] = await redis.packAnalyze();
      expectNear('plain', group.bytes, (await used()) - (await emptied()));
    });

  const overLimits = [
    ['hashes with a URL', COUNT / 2, (i) => ['hset', user(i)], /^hash-max-\w+-value$/, 128],
    ['sorted sets of 200', 200, (i) => ['zadd', scored(i % 5, 200)], /^zset-max-\w+-entries$/, 256],
  ];

  for (const [what, count, command, settingName, to] of isBrief ? [] : overLimits)
    test(`for a higher limit on ${what}`, async () => {
      await loadOthers(count, command);
      const [{ bytes, setting }] = await connect().packAnalyze({ samples: 50 });
      expect(setting).toMatchObject({ name: expect.stringMatching(settingName), to });
      const plain = (await used()) - (await emptied());
      await servers.configure({ [setting.name]: to });
      await loadOthers(count, command);
      await servers.configure({ [setting.name]: setting.from });
      expectNear('plain', bytes, plain);
      expectNear('saving', setting.saving, plain - ((await used()) - (await emptied())));
    });

  const routes = [
    ['sessions', session, ['EX', 9999]],
    ['cities', (i) => fullCities.entry(i * Math.floor(130_000 / COUNT)), []],
  ];

  for (const [what, entry, options] of isBrief ? [] : routes)
    test(`for a route on ${what}`, async () => {
      await load(entry, options);
      const redis = connect();
      const [{ route, routedBytes, compressedBytes, packedBytes }] = await redis.packAnalyze();
      expect(compressedBytes).toBeLessThan(packedBytes / 2);
      await redis.packRoute(route.namespace, route.pattern, { start: 'packed' });
      expect(await redis.packMove(route.namespace)).toMatchObject({ moved: COUNT });
      expectNear('routed', routedBytes, (await used()) - (await emptied()));
    });

  const hashRoutes = [
    ['users', user],
    ['cities', (i) => JSON.parse(fullCities.entry(i * Math.floor(130_000 / COUNT))[1])],
  ];

  for (const [what, fields] of isBrief ? [] : hashRoutes)
    test(`for a route on ${what} as hashes`, async () => {
      await loadOthers(COUNT, (i) => ['hset', fields(i)]);
      const [{ route, routedBytes }] = await connect().packAnalyze();
      const redis = connect();
      await redis.packRoute(route.namespace, route.pattern, { start: 'packed', types: route.types });
      expect(await redis.packMove(route.namespace)).toMatchObject({ moved: COUNT });
      expectNear('routed', routedBytes, (await used()) - (await emptied()));
    });

  if (topology === 'cluster') {
    test('and no route is recommended for few keys', async () => {
      await fill(connect(), 3000, (i) => [`k:${i}`, i], 'EX', 999);
      expect(await connect().packAnalyze()).toMatchObject([{ route: null, obstacle: 'cluster', pays: true }]);
    });
  }
});
