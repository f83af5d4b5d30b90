// What analyze reads from a server. spec/unit/analyze.spec.ts tests the groups and the advice that it makes of that.
import { sessionOf } from '../../lib/api/sessions';
import { analysis } from '../../lib/cli/analysis';
import { analyzeDatabase } from '../../lib/tools/analyze/analyze';
import {
  infoNumber,
  limits,
  range,
  sleep,
  SOAK,
  TOPOLOGIES,
  until,
  useDeployment,
  useShortWaits,
  useThrowaways,
} from '../support/harness';
import { job, name, random, token, user, uuid } from '../support/keys';
import { useProxies } from '../support/proxies';
import { fullCities, sessions } from '../support/records';

async function fill(redis, count, entry, ...options) {
  for (let from = 0; from < count; from += 2000) {
    await Promise.all(range(Math.min(2000, count - from), from).map((i) => redis.set(...entry(i), ...options)));
  }
}

/** Too few samples to learn a model from, which would take most of the time. */
const FEW = { samples: 40, watch: 0 };

/** On a server with no namespace, a route pays only for many more keys than these tests write. */
const startPacking = (redis) => redis.packDefine('first', { buckets: 1 });

/** With no client but the one that asks, and with what the server frees in the background gone. */
async function settledMemory(servers) {
  servers.disconnect();
  // From Redis 7.4 on, Lua's garbage counts, and there can be 200 kB of it.
  await servers.onAll('eval', "collectgarbage('collect')", 0);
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

describe('on one server', () => {
  const servers = useDeployment();
  let redis;
  beforeEach(() => startPacking((redis = servers.connect({ enableAutoPipelining: true }))));
  const put = (count, ...keys) => Promise.all(keys.map((key) => fill(redis, count, (i) => [key(i), `value ${i}`])));
  const counts = (groups) => Object.fromEntries(groups.map(({ shape, count }) => [shape, count]));

  test('reads enough of a key to tell its use, and gives patterns that an import takes', async () => {
    await put(
      200,
      (i) => `user:${i}`,
      (i) => `user:${i}:email`,
      uuid,
    );
    await Promise.all(range(40).flatMap((i) => [redis.pfadd(`user:${i}:visitors`, i), redis.hset(`job:${i}`, job(i))]));
    const groups = await redis.packAnalyze(FEW);
    expect(Object.fromEntries(groups.map(({ shape, obstacle }) => [shape, obstacle]))).toEqual({
      'user:<id>': null,
      'user:<id>:email': null,
      'user:<id>:visitors': 'hyperloglog',
      'job:<id>': 'queue',
      '<id>': null,
    });
    const exact = groups.filter((group) => group.match !== null);
    expect(exact).toHaveLength(4);
    for (const { match, prefix, count } of exact) {
      expect([match, (await redis.packImport('n', { prefix, match, dryRun: true })).imported]).toEqual([match, count]);
    }
  });

  test('finds every type although keys are added while it runs', async () => {
    await put(100, (i) => `k:${i}`);
    await redis.hset('profile', 'a', 1);
    let added;
    // This write follows the first scan on the same connection, and so comes before the others.
    const onProgress = () => void (added ??= redis.set('k:100', 1));
    const { groups } = await analyzeDatabase(sessionOf(redis), { ...FEW, onProgress });
    expect(counts(groups)).toEqual({ 'k:<id>': 101, profile: 1 });
  });

  test('recommends no name that is taken, and no route that overlaps one', async () => {
    await redis.packSet('packed:cart', 'a', 1);
    await servers.connect().packRoute('mine', 'sess:*');
    await put(
      300,
      (i) => `cart:${i}`,
      (i) => `sess:web:${i}`,
    );
    const groups = await servers.connect().packAnalyze(FEW);
    expect(
      Object.fromEntries(groups.map(({ shape, route, obstacle }) => [shape, route?.namespace ?? obstacle])),
    ).toEqual({
      'cart:<id>': '2-packed:cart',
      'sess:web:<id>': 'routed',
    });
  });

  test('folds small groups, groups other types, sets apart namespaces, and writes nothing', async () => {
    await put(15, (i) => `page:/${name(i)}/${name(-i)}`);
    await Promise.all(range(7).flatMap((i) => [redis.hset(`h:${i}`, 'a', 1), redis.sadd(`s:${i % 3}`, i)]));
    await redis.packDefine('done', { buckets: 1024 });
    await Promise.all(range(50).map((i) => redis.packSet('done', i, 1, 'EX', 999)));
    await servers.onAll('config', 'resetstat');
    const { groups, namespaceBytes } = await analyzeDatabase(sessionOf(servers.connect()), FEW);
    expect(counts(groups)).toEqual({ 'page:<any>': 15, 'h:<id>': 7, 's:<id>': 3 });
    expect(groups.find(({ type }) => type === 'set')).toMatchObject({ obstacle: 'type', match: null, pays: false });
    expect(namespaceBytes).toBeGreaterThan(50 * 100);
    expect((await servers.onAll('info', 'commandstats')).join()).not.toMatch(/cmdstat_(h?set|unlink)/);
    expect(await redis.packAnalyze({ match: 'none:*', watch: 0 })).toEqual([]);
  });

  test("tells the application's keys from those of a namespace of the same name", async () => {
    await redis.packSet('user', 'a', 1, 'EX', 999);
    await put(
      40,
      (i) => `user:${i}`,
      (i) => `user:{${i}}:cart`,
    );
    expect(counts(await redis.packAnalyze(FEW))).toEqual({ 'user:<id>': 40, 'user:{<id>}:cart': 40 });
  });

  const printed = async (client = redis) =>
    analysis(await analyzeDatabase(sessionOf(client), FEW), {}).replace(/\s+/g, ' ');

  test('says what will matter on this server', async () => {
    await put(300, (i) => `k:${i}`);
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
    const [[measured], [guessed]] = [await redis.packAnalyze(FEW), await limited.packAnalyze(FEW)];
    expect(Math.abs(guessed.bytes / measured.bytes - 1)).toBeLessThan(0.15);
    expect(await printed(limited)).toMatch(/tags set 1 .*denies MEMORY USAGE/);
  });

  const putHashes = (count, key, fields = user, client = redis) =>
    Promise.all(range(count).map((i) => client.hset(key(i), fields(i))));

  test('leaves hashes with field TTLs, on a server that has them', async () => {
    await putHashes(300, (i) => `k:${i}`);
    const expire = (i) => redis.call('HEXPIRE', `k:${i}`, 999, 'FIELDS', 1, 'plan');
    const [{ status }] = await Promise.allSettled(range(300).map(expire));
    const [{ obstacle }] = await redis.packAnalyze(FEW);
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
    await startPacking(client);
    for (const prefix of ['doc:', 'user:']) await putHashes(100, (i) => prefix + i, user, client);
    const left = (await client.packAnalyze(FEW)).filter(({ route }) => !route);
    expect(left.map(({ shape, obstacle }) => [shape, obstacle]).sort()).toEqual(
      indexed.map((shape) => [shape, 'indexed']),
    );
  });
});

describe('on a small server that has never packed', () => {
  const start = useThrowaways();
  useShortWaits();

  test('the plan saves what is promised, within a tenth', async () => {
    const servers = await start();
    await fill(servers.connect({ enableAutoPipelining: true }), 60_000, (i) => [`count:${i}`, i % 977], 'EX', 9999);
    const { plan, saving } = await analyzeDatabase(sessionOf(servers.connect()), { watch: 0 });
    const before = await settledMemory(servers);
    const redis = servers.connect();
    await redis.packRoute(plan);
    expect(await redis.packMove('packed:count', { force: true })).toMatchObject({ moved: 60_000 });
    expect(Math.abs(saving / (before - (await settledMemory(servers))) - 1)).toBeLessThan(0.1);
  });
});

describe.each(TOPOLOGIES)('the estimates on a %s are within 15%% of used_memory', (topology) => {
  const servers = useDeployment(topology);
  const session = sessions(0).entry;

  const used = () => settledMemory(servers);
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
    await redis.packAnalyze(FEW);
    await redis.packImport('n', { prefix: 'k:', delete: true, buckets: 4 });
    await redis.packDrop('n');
  });

  // The suite `server` runs every case on one server of each version. A Cluster takes a script for each key, and a route
  // pays there only for many keys, so only SOAK runs them all on a Cluster.
  const isBrief = !SOAK && (topology === 'cluster' || !process.env.SUITE?.includes('server'));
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
    const [group] = await redis.packAnalyze(isBrief ? FEW : { watch: 0 });
    await redis.packImport(group.namespace, { prefix: group.prefix, ...group.options, delete: true });
    expectNear('plain', group.bytes, plain);
    expectNear('packed', group.packedBytes, (await used()) - (await emptied()));
  });

  if (!isBrief)
    test('for a compressed import of sessions', async () => {
      await load(session, ['EX', 9999]);
      const redis = connect();
      const [{ namespace, prefix, options, compressedBytes }] = await redis.packAnalyze({ watch: 0 });
      await redis.packImport(namespace, { prefix, ...options, compress: true, delete: true });
      expectNear('compressed', compressedBytes, (await used()) - (await emptied()));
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
    const [group] = await connect().packAnalyze({ samples: 50, watch: 0 });
    expectNear('plain', group.bytes, (await used()) - (await emptied()));
  });

  if (!isBrief)
    test('for streams', async () => {
      const redis = connect();
      await Promise.all(range(COUNT).map((i) => redis.xadd(`k:${i % 10}`, '*', 'event', token(i).repeat(3))));
      const [group] = await redis.packAnalyze({ watch: 0 });
      expectNear('plain', group.bytes, (await used()) - (await emptied()));
    });

  // Redis 8 spends 16 bytes on each collision in a hash table, which MEMORY USAGE does not show. Keys with the same
  // fields all have the same collisions, and the server's random seed decides how many. Different fields average that out.
  const ownFields = (i) => Object.entries(user(i)).flatMap(([field, value]) => [field + i.toString(36), value]);
  const overLimits = [
    ['hashes with a URL', COUNT / 2, (i) => ['hset', ownFields(i)], /^hash-max-\w+-value$/, 128],
    ['sorted sets of 200', 200, (i) => ['zadd', scored(i % 5, 200)], /^zset-max-\w+-entries$/, 256],
  ];

  for (const [what, count, command, settingName, to] of isBrief ? [] : overLimits)
    test(`for a higher limit on ${what}`, async () => {
      await loadOthers(count, command);
      const [{ bytes, setting }] = await connect().packAnalyze({ samples: 50, watch: 0 });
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
      await startPacking(redis);
      const [{ route, routedBytes, compressedBytes, packedBytes }] = await redis.packAnalyze({ watch: 0 });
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
      await startPacking(connect());
      const [{ route, routedBytes }] = await connect().packAnalyze({ watch: 0 });
      const redis = connect();
      await redis.packRoute(route.namespace, route.pattern, { start: 'packed', types: route.types });
      expect(await redis.packMove(route.namespace)).toMatchObject({ moved: COUNT });
      expectNear('routed', routedBytes, (await used()) - (await emptied()));
    });

  if (topology === 'cluster') {
    test('and no route is recommended for few keys', async () => {
      await fill(connect(), 3000, (i) => [`k:${i}`, i], 'EX', 999);
      await startPacking(connect());
      expect(await connect().packAnalyze({ watch: 0 })).toMatchObject([
        { route: null, obstacle: 'cluster', pays: true },
      ]);
    });
  }
});
