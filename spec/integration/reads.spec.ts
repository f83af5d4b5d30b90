// The reads that leave a packed key as it is, against plain keys on the same server.
import { settle } from '../support/commands';
import { range, seeded, TOPOLOGIES, until, useDeployment, useThrowaways } from '../support/harness';
import { HASHES, packNow, user } from '../support/hashes';
import { HOST, infoNumber } from '../support/servers';

const BYTES = Buffer.from([0xfd, 0x1b, 0x1e, 0, 0xff, 0x1f]);
const STRINGS = {
  text: 'hello, world',
  empty: '',
  number: '-12345',
  bytes: BYTES,
  long: 'compresses well. '.repeat(70),
};
const FIELDS = { user: user(1), odd: { '': '', name: BYTES, '[a]': 'x' }, wide: { name: 'x'.repeat(65) } };
const KEYS = [...Object.keys(STRINGS), ...Object.keys(FIELDS), 'absent', 'ordinary-string', 'ordinary-hash'];

/** `$` stands for the key. The server decides which of these are wrong. */
const CALLS = [
  ['getrange $', '0 -1 | 2 4 | -3 -1 | -1 -5 | 5 2 | -9999 -5000 | -5000 -9999 | 0 -9999 | 9999 -1 | x 1 | 1'],
  ['substr $', '1 9223372036854775807 | -9223372036854775807 -9223372036854775808 | 01 2'],
  ['getbit $', '0 | 1 | 7 | 42 | 4294967295 | 4294967296 | -1 | x'],
  [
    'bitcount $',
    ' | 1 | -2 | 1 -2 | -99 -50 | -1 -5 | 3 21 bit | -9 -2 BIT | 1 2 BYTE | x 1 | 0 x y | 0 1 x | 0 1 BIT x',
  ],
  ['hscan $', '0 | 0 MATCH *a* | 0 match x MATCH \\[a] COUNT 99 | 0 NOVALUES | 0 MATCH novalues | 0 COUNT 99 novalues'],
  ['hscan $', 'x | 0 x | 0 COUNT 0 | 0 MATCH | 0 TYPE hash | 0 NOSCORES'],
  ['hrandfield $', '0 | 99 | 99 withvalues | x | 1 x | 1 WITHVALUES x'],
  ['httl $', 'FIELDS 2 name none | FIELDS 2 name | FIELDS 0 name | x 1 name | FIELDS'],
  ...['hpttl $', 'hexpiretime $', 'hpexpiretime $'].map((start) => [start, 'fields 2 none name']),
  ['object', 'ENCODING $ | encoding $ x | freq $ | refcount $ x | other $'],
  ['memory usage $', 'x | SAMPLES x | SAMPLES -1'],
].flatMap(([start, ends]) => ends.split('|').map((end) => `${start} ${end.trim()}`.trim().split(' ')));

const on = (key, words) => words.map((word) => (word === '$' ? key : word));

/** Writes the keys under a prefix. Only `packer` may pack what it writes. */
async function fill(prefix, packer, plain) {
  await Promise.all([
    ...Object.entries(STRINGS).map(([key, value]) => packer.set(prefix + key, value)),
    ...Object.entries(FIELDS).map(([key, fields]) => packer.hset(prefix + key, fields)),
    packer.expire(`${prefix}text`, 1000),
    plain.set(`${prefix}ordinary-string`, 'ordinary'),
    plain.hset(`${prefix}ordinary-hash`, 'name', 'ordinary'),
  ]);
}

async function routedClient(servers, options = {}, pattern = 'k:*') {
  const redis = servers.connect(options);
  await redis.packRoute('n', pattern, { start: 'packed', ...HASHES });
  return redis;
}

/** The keys under `p:` are plain, and those under `k:` are routed. */
async function bothSides(servers, options = {}) {
  const [plain, routed] = [servers.connect(options), await routedClient(servers, options)];
  await Promise.all([fill('p:', plain, plain), fill('k:', routed, plain)]);
  await packNow(routed);
  return [plain, routed];
}

const unwrap = (results) =>
  Promise.all(results.map(([error, reply]) => (error ? settle(Promise.reject(error)) : reply)));

const WAYS = [
  (redis, words) => redis.call(...words),
  (redis, words) =>
    redis
      .pipeline()
      .callBuffer(...words)
      .exec()
      .then(unwrap),
  (redis, words) =>
    redis
      .multi()
      .call(...words)
      .exec()
      .then(unwrap),
];

/** Every call on every key, in turns of the ways. The error for an unknown command shows the key. */
async function repliesOf(redis, prefix, turn = 0) {
  const replies = {};
  for (const [i, words] of CALLS.entries()) {
    const call = async (key, k) => {
      const reply = await settle(WAYS[(i + k + turn) % WAYS.length](redis, on(prefix + key, words)));
      replies[on(key, words).join(' ')] = JSON.stringify(reply).replaceAll(prefix, '');
    };
    for (const [k, key] of KEYS.entries()) await call(key, k);
  }
  return replies;
}

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);
  // ioredis 5 has no RESP3.
  const OPTIONS = [{}, { stringNumbers: true }, ...(process.env.IOREDIS === '5' ? [] : [{ replyMapping: 'resp3' }])];

  test.each(OPTIONS.map((options, turn) => [options, turn]))(
    'replies and errors are those of plain keys, with %j',
    async (options, turn) => {
      const [plain, routed] = await bothSides(servers, options);
      const [theirs, ours] = await Promise.all([repliesOf(plain, 'p:', turn), repliesOf(routed, 'k:', turn)]);
      expect(ours).toEqual(theirs);
      expect(await servers.keys('k:*')).toEqual(['k:ordinary-hash', 'k:ordinary-string']);
    },
  );

  test('random ranges and bits are those of plain keys', async () => {
    const [plain, routed] = await bothSides(servers);
    const random = seeded(29);
    const index = (scale) => random(30 * scale) - 15 * scale;
    const calls = range(100).flatMap(() => [
      ['getrange', '$', index(1), index(1)],
      ['bitcount', '$', index(1), index(1)],
      ['bitcount', '$', index(8), index(8), 'BIT'],
      ['getbit', '$', Math.abs(index(8))],
    ]);
    const ask = (redis, key) => Promise.all(calls.map((words) => settle(redis.call(...on(key, words)))));
    expect(await ask(routed, 'k:text')).toEqual(await ask(plain, 'p:text'));
  });

  test('HRANDFIELD picks any field, and repeats one only for a negative count', async () => {
    const [, routed] = await bothSides(servers);
    const fields = Object.keys(FIELDS.user).sort();
    const seen = (picks) => [...new Set(picks.flat())].sort();
    const many = (...args) => Promise.all(range(200).map(() => routed.hrandfield('k:user', ...args)));
    const [ones, threes, repeats] = [await many(), await many(3), await routed.hrandfield('k:user', -200)];
    expect([seen(ones), seen(threes), seen(repeats)]).toEqual([fields, fields, fields]);
    expect([typeof ones[0], repeats.length]).toEqual(['string', 200]);
    expect(threes.filter((three) => new Set(three).size !== 3)).toEqual([]);
    const [field, value] = await routed.hrandfield('k:user', -1, 'WITHVALUES');
    expect(value).toBe(FIELDS.user[field]);
    expect([await routed.hrandfield('k:absent'), await routed.hrandfield('k:absent', -2)]).toEqual([null, []]);
  });

  test('OBJECT ENCODING changes at the lengths at which it does for plain keys', async () => {
    const [plain, routed] = [servers.connect(), await routedClient(servers)];
    // One at a time, because ioredis 5 may first send OBJECT to another node of a Cluster.
    async function ask(redis, key, ...lifetime) {
      const encodings = [];
      for (const length of range(120)) {
        await redis.set(key, 'x'.repeat(length), ...lifetime);
        encodings.push(await redis.object('ENCODING', key));
      }
      return encodings;
    }
    for (const [name, ...lifetime] of [['a'], ['b'.repeat(30), 'EX', 100]]) {
      expect(await ask(routed, `k:${name}`, ...lifetime)).toEqual(await ask(plain, `p:${name}`, ...lifetime));
    }
  });

  test('MEMORY USAGE is the size of the entry, and OBJECT REFCOUNT is 1', async () => {
    const [plain, routed] = await bothSides(servers);
    await routed.set('k:abc', '12345');
    await routed.set('k:def', '12345', 'EX', 100);
    const usage = (key) => routed.memory('USAGE', key, 'SAMPLES', 0);
    expect([await usage('k:abc'), await usage('k:def'), await usage('k:absent')]).toEqual([12, 19, null]);
    expect(await usage('k:long')).toBeLessThan(100);
    expect(await usage('k:ordinary-hash')).toBe(await plain.memory('USAGE', 'k:ordinary-hash', 'SAMPLES', 0));
    expect([await routed.object('REFCOUNT', 'k:user'), await routed.object('REFCOUNT', 'k:abc')]).toEqual([1, 1]);
  });

  test.each([
    ['leaf', ['EX', 100]],
    ['bucket', []],
  ])('OBJECT IDLETIME and FREQ are those of the %s that holds the entry', async (kind, lifetime) => {
    const routed = await routedClient(servers);
    await routed.set('k:a', 'value', ...lifetime);
    const [{ key }] = await servers.hashes();
    expect(key.endsWith('~')).toBe(kind === 'leaf');
    const plain = servers.connect();
    const restore = async (...age) => plain.restore(key, 100_000, await plain.dumpBuffer(key), 'REPLACE', ...age);
    await restore('IDLETIME', 5000);
    expect(await routed.object('IDLETIME', 'k:a')).toBeGreaterThanOrEqual(4999);
    await servers.configure({ 'maxmemory-policy': 'allkeys-lfu', 'lfu-decay-time': 0 });
    await restore('FREQ', 77);
    expect(await routed.object('FREQ', 'k:a')).toBe(77);
    await expect(routed.object('IDLETIME', 'k:a')).rejects.toThrow(/LFU maxmemory policy is selected/);
  });
});

describe('standalone', () => {
  const throwaway = useThrowaways();

  test('a replica and a read-only user get the same replies', async () => {
    const master = await throwaway();
    const [plain] = await bothSides(master);
    const replica = await throwaway();
    await replica.onAll('replicaof', HOST, master.target.port);
    await master.onAll('acl', 'setuser', 'reader', 'on', '>secret', '~*', '+@all', '-@write', '-@admin');
    const reader = await routedClient(master, { username: 'reader', password: 'secret' });
    const [theirs, ours] = await Promise.all([repliesOf(plain, 'p:'), repliesOf(reader, 'k:')]);
    expect(ours).toEqual(theirs);
    await until(async () => (await replica.target.admin.info('replication')).includes('master_link_status:up'));
    const copy = await routedClient(replica);
    expect(await repliesOf(copy, 'k:')).toEqual(theirs);
    for (const redis of [reader, copy]) {
      expect(await redis.memory('USAGE', 'k:number')).toBe(16);
      expect(await redis.object('IDLETIME', 'k:user')).toBeGreaterThanOrEqual(0);
    }
  });

  test('a transaction is not applied if its first use of a command finds that the server lacks it', async () => {
    const lacking = await throwaway('standalone', { 'rename-command': 'getbit ""' });
    const routed = await routedClient(lacking);
    await routed.set('k:a', 'old');
    const attempt = () => routed.multi().set('k:a', 'new').getbit('k:a', 0).exec();
    await expect(attempt()).rejects.toThrow(/^EXECABORT/);
    await expect(attempt()).rejects.toThrow(/^EXECABORT/);
    expect(await routed.get('k:a')).toBe('old');
  });

  test('a memory audit of a cache that is nearly full evicts nothing', async () => {
    const servers = await throwaway();
    const [routed, { admin }] = [await routedClient(servers, {}, 'u:*'), servers.target];
    await Promise.all(range(2000).map((i) => routed.set(`u:${i}`, STRINGS.long)));
    // As ordinary keys they would take 2.5 MB. From Redis 7.4 on, Lua's garbage counts as used memory too.
    async function audit() {
      const sizes = [];
      for await (const keys of routed.scanStream({ match: 'u:*', count: 100 })) {
        sizes.push(...(await Promise.all(keys.map((key) => routed.memory('USAGE', key)))));
      }
      return sizes;
    }
    // Left alone, Lua lets its garbage grow as large as all the loaded scripts.
    await admin.script('load', `return '${'x'.repeat(1_000_000)}'`);
    // The first use of a script or a command takes memory for good.
    await audit();
    await admin.eval("collectgarbage('collect')", 0);
    const maxmemory = (await infoNumber(admin, 'memory', 'used_memory')) + 600_000;
    await servers.configure({ maxmemory, 'maxmemory-policy': 'allkeys-lru' });
    for (const from of range(200))
      await Promise.all(range(50, (from * 50) % 2000).map((i) => routed.memory('USAGE', `u:${i}`)));
    const sizes = await audit();
    expect([await infoNumber(admin, 'stats', 'evicted_keys'), await servers.keys('u:*')]).toEqual([0, []]);
    expect(sizes.filter((size) => size > 10 && size < 100)).toHaveLength(2000);
  });
});
