// The groups and the advice that analyze makes of a list of keys.
import { analysis } from '../../lib/cli/analysis';
import { compileGlob } from '../../lib/format/glob';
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
};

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
const analyze = (options = {}, server = SERVER) => analyzeKeys(reader, server, { samples: 40, ...options });
const groupsOf = async (options = {}) => (await analyze(options)).groups;
const printed = async () => analysis({ ...(await analyze()), serverBytes: null }, {}).replace(/\s+/g, ' ');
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
    'bull:mail:<id>': 'scripts',
    'cart-<id>': { namespace: 'packed:cart', pattern: 'cart-*', except: ['cart-*-lock'] },
    'cart-<id>-lock': 'lock',
    '<id>': 'no-prefix',
  });
  expect(covered(groups)).toHaveLength(4000);
  for (const { match, count } of groups.filter((group) => group.match !== null)) {
    expect([match, names(match).length]).toEqual([match, count]);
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
    (i) => `a-${i}`,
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

test('keeps a bounded number of groups', async () => {
  put(4000, (i) => `k:${[0, 1, 2, 3].map((place) => name(Math.floor(i / 10 ** place) % 10)).join(':')}`);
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
