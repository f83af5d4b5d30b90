// The groups and the advice that analyze makes of a list of keys.
import { analysis } from '../../lib/cli/analysis';
import { compileGlob } from '../../lib/format/glob';
import { parsePlan } from '../../lib/routes/plan';
import { analyzeKeys } from '../../lib/tools/analyze/analyze';
import { job, name, random, token, user, uuid } from '../support/keys';

const SERVER = {
  isCluster: false,
  keyPrefix: '',
  limits: { entries: 512, bytes: 64, source: 'config' },
  costs: { key: 50, listed: 16, expiry: 40, field: 50, element: 5, member: 5, slot: 0 },
  keys: 0,
  config: new Map(),
  indexed: [],
  namespaces: new Map(),
  setupBytes: 0,
};

const UUIDS = '????????-????-????-????-????????????';

const range = (count, from = 0) => Array.from({ length: count }, (_, i) => from + i);

/** The keys to analyze, by their names in latin1. */
const keys = new Map();
beforeEach(() => keys.clear());

function add(key, type, values, expires = false) {
  const items = values.map((value) => (Buffer.isBuffer(value) ? value : Buffer.from(String(value))));
  const [name, bytes] = [Buffer.from(key), Buffer.concat(items).length];
  const length = type === 'string' ? bytes : type === 'hash' ? items.length / 2 : items.length;
  const isTable = type === 'hash' && items.some((item) => item.length > 64);
  const memory = 56 + name.length + bytes + (isTable ? 24 : 2) * items.length;
  keys.set(name.toString('latin1'), { name, type, memory, expires, length, isTable, items, hasFieldTTLs: false });
}

function put(count, ...shapes) {
  for (const shape of shapes) for (const i of range(count)) add(shape(i), 'string', [`value ${i}`]);
}

function putHashes(count, shape, fields = user) {
  for (const i of range(count)) add(shape(i), 'hash', Object.entries(fields(i)).flat());
}

const reader = {
  async *scan(prefix, type) {
    const found = [...keys].filter(([id, key]) => id.startsWith(prefix) && (type ?? key.type) === key.type);
    yield found.map(([, key]) => key.name);
  },
  inspect: async (page) => page.map((key) => ({ ...keys.get(key.toString('latin1')), name: key })),
};

/** With too few samples to learn a model from, which would take most of the time. */
const analyze = (options = {}, server = SERVER, usage = undefined) =>
  analyzeKeys(reader, server, { samples: 40, ...options }, usage);
const groupsOf = async (options = {}) => (await analyze(options)).groups;
const printed = async (usage = undefined) =>
  analysis({ ...(await analyze({}, SERVER, usage)), serverBytes: null }, {}).replace(/\s+/g, ' ');
const counts = (groups) => Object.fromEntries(groups.map(({ shape, count }) => [shape, count]));

function names(pattern = '*') {
  const matches = compileGlob(Buffer.from(pattern));
  return [...keys]
    .filter(([, key]) => matches(key.name))
    .map(([id]) => id)
    .sort();
}

/** The keys that the recommended routes would pack. */
function covered(groups) {
  const routes = [...new Set(groups.flatMap(({ route }) => route ?? []))];
  return routes
    .flatMap(({ pattern, except }) => {
      const excepted = new Set(except.flatMap((other) => names(other)));
      return names(pattern).filter((key) => !excepted.has(key));
    })
    .sort();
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
  put(600, ...Object.values(shapes));
  expect(counts(await groupsOf())).toEqual(Object.fromEntries(Object.keys(shapes).map((shape) => [shape, 600])));
});

test('a route covers the shapes that it lists, and leaves locks and what would not shrink', async () => {
  put(
    1000,
    (i) => `user:${i}`,
    (i) => `user:${i}:email`,
    (i) => `user:seen:${i}`,
    (i) => `bull:mail:${i}`,
    uuid,
  );
  put(3, (i) => `user:${i}:lock`);
  put(
    1000,
    (i) => `lock:order:${i}`,
    (i) => `cart-${name(i)}`,
  );
  put(2, (i) => `cart-${name(i)}-lock`);
  for (const i of range(100)) add(`user:${i}:avatar`, 'string', [random(i, 3000)]);
  for (const i of range(100)) add(`user:${i}:visitors`, 'string', [`HYLL${i}`]);

  const groups = await groupsOf();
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
    'bull:mail:<id>': 'queue',
    'cart-<id>': { namespace: 'packed:cart-', pattern: 'cart-*', except: ['cart-*-lock'] },
    'cart-<id>-lock': 'lock',
    '<id>': { namespace: expect.any(String), pattern: UUIDS, except: ['cart-*', 'user:*'] },
  });
  expect(covered(groups)).toHaveLength(5000);
  for (const { match, count } of groups.filter((group) => group.match !== null)) {
    expect([match, names(match).length]).toEqual([match, count]);
  }
  expect(groups.find(({ shape }) => shape === '<id>').match).toBe(UUIDS);
});

test.each([
  ['user:*:email', /^user:\d+:email$/],
  ['*:email', /^user:\d+:email$/],
  ['user:*[0-9]', /^user:\d+$/],
  ['user:1*', /^user:1/],
  ['user:*5', /^$/],
])('a route covers no more than %s asks for', async (match, expected) => {
  put(
    2000,
    (i) => `user:${i}`,
    (i) => `user:${i}:email`,
    (i) => `users:${i}`,
  );
  const groups = await groupsOf({ match });
  expect(groups.reduce((sum, { count }) => sum + count, 0)).toBe(names(match).length);
  expect(covered(groups)).toEqual(names().filter((key) => expected.test(key)));
});

test.each([
  ['many words', (i) => `k:${i}:${'p:'.repeat(12)}`],
  ['binary ids', (i) => Buffer.concat([Buffer.from('k:'), Buffer.of(1, 0xff), Buffer.from(`${i}:`)])],
])('leaves a lock out of a route when its name has %s', async (_, start) => {
  const named = (end) => (i) => Buffer.concat([Buffer.from(start(i)), Buffer.from(end)]);
  put(500, named('name'), named('lock'));
  const packed = covered(await groupsOf());
  expect([packed.length, packed.filter((key) => key.endsWith('lock'))]).toEqual([500, []]);
});

test('gives routes namespaces that differ, and that no route covers', async () => {
  put(
    1000,
    (i) => `packed:${i}`,
    (i) => `a:${i}`,
    (i) => `{a}:${i}`,
  );
  const namespaces = (await groupsOf()).map(({ route }) => route.namespace);
  expect(namespaces.sort()).toEqual(['2-packed:a', '2-packed:packed', '3-packed:a']);
});

test('keys of another type with the same shape are a group of their own, and need no except', async () => {
  put(1000, (i) => `k:${i}`);
  for (const i of range(100, 1000)) add(`k:${i}`, 'list', [i]);
  expect(await groupsOf()).toMatchObject([
    { type: 'string', shape: 'k:<id>', count: 1000, match: 'k:*[0-9]', route: { except: [] } },
    { type: 'list', shape: 'k:<id>', count: 100, route: null },
  ]);
  expect(await printed()).toMatch(/all string 1,000 .* all list 100 .* total 1,100 /);
});

const verdicts = (groups) =>
  Object.fromEntries(groups.map(({ type, shape, route, obstacle }) => [`${type} ${shape}`, route ?? obstacle]));

test('a route takes hashes, and leaves those that need real keys or are too large', async () => {
  put(
    300,
    (i) => `user:${i}:email`,
    (i) => `sess:${i}`,
  );
  putHashes(300, (i) => `user:${i}`);
  putHashes(100, (i) => `user:${i}:job`, job);
  putHashes(
    40,
    (i) => `user:${i}:wide`,
    () => Object.fromEntries(range(129).map((i) => [i, i])),
  );
  putHashes(
    40,
    (i) => `user:${i}:long`,
    () => ({ text: 'x'.repeat(8192) }),
  );
  putHashes(100, (i) => `bull:mail:${i}`);
  // A pattern for these hashes would match the strings too, so that route keeps to strings.
  putHashes(100, (i) => `sess:${1000 + i}`, job);
  const route = {
    namespace: 'packed:user',
    pattern: 'user:*',
    types: ['string', 'hash'],
    except: ['user:*:job', 'user:*:long', 'user:*:wide'],
  };
  expect(verdicts(await groupsOf())).toEqual({
    'hash user:<id>': route,
    'string user:<id>:email': route,
    'hash user:<id>:job': 'queue',
    'hash user:<id>:wide': 'oversized',
    'hash user:<id>:long': 'oversized',
    'hash bull:mail:<id>': 'queue',
    'string sess:<id>': { namespace: 'packed:sess', pattern: 'sess:*', except: [] },
    'hash sess:<id>': 'queue',
  });
  expect(await printed()).toContain(
    '"packed:user": { "match": "user:*", "except": [ "user:*:job", "user:*:long", "user:*:wide" ], "types": [ "string", "hash" ] }',
  );
});

/** The plan, which has to pass the checks of `packRoute`. */
const planOf = async (usage = undefined, server = SERVER) =>
  parsePlan(JSON.stringify((await analyze({}, server, usage)).plan));

test.each([
  ['300 tenants, of whom a few have most keys', (i) => name(Math.floor(300 * ((i * 0.618034) % 1) ** 4))],
  ['12 tenants', (i) => name(i % 12)],
  ['4 tenants', (i) => name(i % 4)],
])('%s share a route for each kind of key', async (_, tenant) => {
  put(1500, (i) => `t:${tenant(i)}:sess:${token(i)}`);
  putHashes(600, (i) => `t:${tenant(i)}:cart:${i}`);
  const { groups, plan } = await analyze();
  expect(counts(groups)).toEqual({ 't:<id>:sess:<id>': 1500, 't:<id>:cart:<id>': 600 });
  expect(Object.values(parsePlan(JSON.stringify(plan)))).toEqual([
    { match: 't:*:cart:*', types: ['string', 'hash'] },
    { match: 't:*:sess:*', except: ['t:*:cart:*'] },
  ]);
  expect(covered(groups)).toEqual(names());
});

test.each([
  ['a word at the end', (i) => `${i}:profile`, '*:profile'],
  ['digests', (i) => random(i, 16).toString('hex'), `${'[0-9a-f]'.repeat(4)}${'?'.repeat(28)}`],
  ['numbers', (i) => String(i), '[0-9]*'],
  ['no form', (i) => name(i), 'no-prefix'],
])('keys with no prefix and %s', async (_, key, expected) => {
  put(600, key);
  expect((await groupsOf()).map(({ route, obstacle }) => route?.pattern ?? obstacle)).toEqual([expected]);
  await planOf();
});

test("names the routes of the stores' keys as their takeOver does", async () => {
  put(
    300,
    (i) => `acme:sess:${token(i)}`,
    (i) => `pages::pages:product:${i}`,
    (i) => `pages::pages:home:${i}`,
  );
  expect(await planOf()).toEqual({
    'packed:acme:sess': { match: 'acme:sess:*' },
    'packed:pages': { match: 'pages::*' },
  });
});

const usageOf = (scripted, written = []) => ({
  scripted: scripted.map((key) => Buffer.from(key)),
  written: { names: written.map((key) => Buffer.from(key)), rate: 1 },
});

test('keys that scripts use are excepted, whatever their type and even if they are gone, or rule a route out', async () => {
  put(
    600,
    (i) => `sess:${token(i)}`,
    (i) => `quota:${i}`,
    (i) => `k:${i}`,
  );
  add('k:9999', 'list', [1]);
  const usage = usageOf([`sess:${token(1)}:busy`, 'quota:7', 'k:9999']);
  expect(await planOf(usage)).toEqual({ 'packed:sess': { match: 'sess:*', except: ['sess:*:busy'] } });
  expect(await printed(usage)).toMatch(/quota:<id> string 600 \S+ kB - scripts/);
});

test('excepts keys of other types, and warns of the busy ones that it cannot', async () => {
  put(600, (i) => `k:${i}`);
  const others = range(20, 1000).flatMap((i) => [`k:${i}`, `k:${i}:log`]);
  for (const key of others) add(key, 'list', [1]);
  const { plan, shared } = await analyze({}, SERVER, usageOf([], [...others, ...names('k:1?')]));
  expect(plan).toEqual({ 'packed:k': { match: 'k:*', except: ['k:*:log'] } });
  expect(shared).toEqual([{ namespace: 'packed:k', match: 'k:*', type: 'list', writesPerSecond: 20 }]);
  expect(await printed(usageOf([], others))).toMatch(/list get about 20 writes a second.* five times/);
  expect(await printed()).not.toContain('five times');
});

test('names the routes that the watch saw no use of', async () => {
  put(
    300,
    (i) => `hot:${i}`,
    (i) => `cold:${i}`,
  );
  expect(await printed({ ...usageOf([]), used: [Buffer.from('hot:1')] })).toContain('No command was seen on cold:*,');
  expect(await printed()).not.toContain('No command');
});

test('counts once what packing costs a server that has no namespace', async () => {
  put(
    600,
    (i) => `a:${i}`,
    (i) => `b:${i}`,
  );
  const { saving } = await analyze();
  const after = await analyze({}, { ...SERVER, setupBytes: 0.75 * saving });
  expect([Object.keys(after.plan).length, after.saving / saving]).toEqual([2, expect.closeTo(0.25, 1)]);
  const none = await analyze({}, { ...SERVER, setupBytes: 1.25 * saving });
  expect(none).toMatchObject({ saving: 0, groups: Array(2).fill({ route: null, obstacle: 'few', pays: false }) });
});

test('keeps a bounded number of groups', async () => {
  put(4000, (i) => `k:${[0, 1, 2, 3].map((place) => name(Math.floor(i / 8 ** place) % 8)).join(':')}`);
  const groups = await groupsOf();
  // Each key has a shape of its own. Groups of under 30 keys are folded, and scan order decides how many those are.
  expect(groups.length).toBeLessThan(4000 / 30);
  expect(groups.reduce((sum, { count }) => sum + count, 0)).toBe(4000);
});

test('says when a higher hash-max-listpack-value would pay', async () => {
  const higherLimit = async (server = SERVER) => (await analyze({}, server)).higherLimit;
  put(3000, (i) => `short:${i}`);
  expect(await higherLimit()).toBeNull();
  for (const i of range(3000)) add(`wide:${i}`, 'string', [random(i, 118)], true);
  expect(await higherLimit()).toMatchObject({ from: 64, to: 128 });
  expect(await higherLimit({ ...SERVER, limits: { ...SERVER.limits, bytes: 128 } })).toBeNull();
});
