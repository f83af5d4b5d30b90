import { promisify } from 'node:util';
import { fnv1a, PackHash } from '../../lib';
import { expectHolds, failure, limits, pairs, range, SOAK, TOPOLOGIES, useDeployment } from '../support/harness';

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);
  let redis;
  beforeEach(() => {
    redis = servers.connect();
  });

  describe('commands', () => {
    test('answer as the plain ones do', async () => {
      expect(await redis.packGet('n', 'a')).toBeNull();
      expect(await redis.packSet('n', 'a', 'one')).toBe('OK');
      expect(await redis.packGet('n', 'a')).toBe('one');
      expect(await redis.packGetBuffer('n', 'a')).toEqual(Buffer.from('one'));
      expect(await redis.packExists('n', 'a', 'a', 'b')).toBe(2);
      expect(await redis.packDel('n', 'a', 'a', 'b')).toBe(1);
      expect(await redis.packExists('n', 'a')).toBe(0);
    });

    test.each([
      [['a', 1, 'b', 2]],
      [[['a', 1, 'b', 2]]],
      [[{ a: 1, b: 2 }]],
      [[new Map(Object.entries({ a: 1, b: 2 }))]],
    ])('packMset takes %j', async (args) => {
      expect(await redis.packMset('n', ...args)).toBe('OK');
      expect(await redis.packMget('n', 'a', 'none', ['b'])).toEqual(['1', null, '2']);
    });

    test('take callbacks', async () => {
      const call = (name, ...args) => promisify(redis[name]).call(redis, ...args);
      expect(await call('packDefine', 'n')).toMatchObject({ buckets: servers.isCluster ? 64 : 4 });
      expect(await call('packSet', 'n', 'a', 'one')).toBe('OK');
      expect(await call('packMget', 'n', 'a', 'b')).toEqual(['one', null]);
      await expect(call('packSet', 'n', 'a', null)).rejects.toMatchObject(failure('INVALID_ARGUMENT'));
      expect(await redis.packGet('n', 'a', undefined)).toBe('one');
    });

    test('treat equal bytes as one key', async () => {
      await redis.packMset('n', 42, 'number', '\ud800', 'surrogate', Buffer.from('\ufeffé'), 'marked');
      expect(await redis.packMget('n', '42', Buffer.from('42'), '\ufffd', '\ufeffé', 'é')).toEqual([
        'number',
        'number',
        'surrogate',
        'marked',
        null,
      ]);
    });

    test('keep every first byte of a key and a value', async () => {
      const buffers = range(256).map((byte) => Buffer.of(byte, 1, 2, 3, 4, 5, 6, 7));
      await redis.packMset('n', new Map(buffers.map((bytes) => [bytes, bytes])));
      expect(await redis.packMgetBuffer('n', buffers)).toEqual(buffers);
    });

    test('take a key of 64 KiB and a value of 1 MiB', async () => {
      const [key, value] = ['k'.repeat(65536), Buffer.alloc(1 << 20, 0xf9)];
      await redis.packSet('n', key, value);
      expect((await redis.packGetBuffer('n', key)).equals(value)).toBe(true);
    });

    test('take bulk calls of any length', async () => {
      // That many arguments overflow the stack if they are spread.
      const entries = pairs(servers.isCluster && !SOAK ? 10_000 : 130_000);
      await redis.packDefine('n', { buckets: 1024 });
      await redis.packMset('n', entries);
      await expectHolds(redis, 'n', entries);
      expect(await redis.packDel('n', [...entries.keys()])).toBe(entries.size);
    });

    test('give strings for integers under stringNumbers', async () => {
      const exact = servers.connect({ stringNumbers: true });
      expect(await exact.packIncrby('n', 'a', '9223372036854775807')).toBe('9223372036854775807');
      expect(await Promise.all([exact.packTtl('n', 'a'), exact.packExists('n', 'a')])).toEqual(['-1', '1']);
      expect(await exact.packScan('n', 0, 'COUNT', 1000)).toEqual(['0', ['a']]);
    });
  });

  test.each([
    ['INVALID_NAMESPACE', /empty/, () => redis.packSet('', 'a', 1)],
    ['INVALID_NAMESPACE', /undefined/, () => redis.packGet(undefined, 'a')],
    ['INVALID_NAMESPACE', /braces/, () => redis.packSet('a{b', 'a', 1)],
    ['INVALID_NAMESPACE', /braces/, () => redis.packSet('{}a', 'a', 1)],
    ['INVALID_NAMESPACE', /braces/, () => servers.connect({ keyPrefix: 'a}' }).packSet('n', 'a', 1)],
    ['INVALID_ARGUMENT', /key .* undefined/, () => redis.packSet('n', undefined, 1)],
    ['INVALID_ARGUMENT', /value .* undefined/, () => redis.packSet('n', 'a')],
    ['INVALID_ARGUMENT', /value .* null/, () => redis.packMset('n', 'a', 1, 'b', null)],
    ['INVALID_ARGUMENT', /value .* an object/, () => redis.packSet('n', 'a', {})],
    ['INVALID_ARGUMENT', /value .* an array/, () => redis.packMset('n', { a: [1] })],
    ['INVALID_ARGUMENT', /key .* undefined/, () => redis.packMget('n', new Array(2))],
    ['KEY_TOO_LARGE', /65538 bytes.* 65536/, () => redis.packSet('n', 'é'.repeat(32769), 1)],
    ['VALUE_TOO_LARGE', /1048577 bytes.* 1048576/, () => redis.packSet('n', 'a', Buffer.alloc(2 ** 20 + 1))],
    ['INVALID_OPTION', /Unknown option "expectedkeys"/, () => redis.packDefine('n', { expectedkeys: 5 })],
    ['INVALID_OPTION', /loadFactor/, () => redis.packDefine('n', { loadFactor: 0 })],
    ['INVALID_OPTION', /expectedKeys .* "many"/, () => redis.packDefine('n', { expectedKeys: 'many' })],
    ['INVALID_OPTION', /limit is 16777216/, () => redis.packDefine('n', { expectedKeys: 1e15 })],
    ['INVALID_OPTION', /grow: false/, () => redis.packDefine('n', { grow: false, compactKeys: true })],
    ['INVALID_OPTION', /an object/, () => redis.packDefine('n', 1000)],
  ])('refuses with %s %s, and writes nothing', async (code, message, call) => {
    await expect(call()).rejects.toMatchObject(failure(code, message));
    expect(await servers.keys()).toEqual([]);
  });

  describe('growth', () => {
    test.each([
      [512, 64],
      [128, 32],
      [4, 8],
      [10_000, 64],
    ])('promotes nothing with limits of %i entries and %i bytes', async (count, bytes) => {
      await servers.configure(limits(count, bytes));
      await redis.packDefine('n', { buckets: 2 });
      const entries = pairs(3000, (i) => 'é'.repeat(i % 40));
      entries.set('k'.repeat(bytes), 'a').set('k'.repeat(bytes + 1), 'b');
      await Promise.all([...entries].map(([key, value]) => redis.packSet('n', key, value)));
      await expectHolds(redis, 'n', entries);
      expect(await servers.promoted()).toEqual([]);
      const hashes = await servers.hashes();
      expect(hashes.reduce((sum, { size }) => sum + size, 0)).toBe(entries.size);
      expect(Math.max(...hashes.map(({ size }) => size))).toBeLessThanOrEqual(512);
    });

    test('starts with the entry past the limit, and HGET then fails loudly', async () => {
      await redis.packDefine('n', { buckets: 1 });
      await redis.packMset('n', pairs(512));
      await redis.packSet('n', 'k0', 'again');
      expect(await redis.hget('n:0', 'k0')).toBe('again');
      await redis.packSet('n', 'one more', 1);
      await expect(redis.hget('n:0', 'k0')).rejects.toThrow('WRONGTYPE');
    });

    test('moves an entry between its leaf and the overflow', async () => {
      await redis.packDefine('n', { buckets: 1 });
      await redis.packSet('n', 'a', 'short');
      await redis.packSet('n', 'a', 'x'.repeat(65));
      expect(await servers.keys()).toEqual(['n:0', 'n:0{n:0}0+', 'n:packhash']);
      await redis.packSet('n', 'a', 'x'.repeat(64));
      expect(await servers.keys()).toEqual(['n:0', 'n:0{n:0}0', 'n:packhash']);
    });

    test('keeps overflows of large values small', async () => {
      await redis.packDefine('n', { buckets: 1 });
      await redis.packMset(
        'n',
        pairs(200, () => 'x'.repeat(5000)),
      );
      expect(Math.max(...(await servers.hashes()).map(({ size }) => size))).toBeLessThan(16);
    });

    // Valkey frees a larger hash table in the background, and evicts other keys while it waits.
    test.each([1, 200])('keeps nearly all overflows within 64 entries, with %i keys to a call', async (together) => {
      await redis.packDefine('n', { buckets: 1 });
      const long = [...pairs(2000, () => 'x'.repeat(100))];
      while (long.length > 0) await redis.packMset('n', new Map(long.splice(0, together)));
      const sizes = (await servers.hashes()).map(({ size }) => size);
      expect(sizes.filter((size) => size > 64).length).toBeLessThan(sizes.length / 10);
      expect(await redis.packCount('n')).toBe(2000);
    });

    test('does not revive the leaves of a lost header', async () => {
      await redis.packDefine('n', { buckets: 1 });
      const old = pairs(2000, (i) => (i % 2 ? 'old' : 'old'.repeat(30)));
      await redis.packMset('n', old);
      await redis.del('n:0');
      await redis.packMset(
        'n',
        range(2000).flatMap((i) => [`new${i}`, 'x'.repeat(i % 100)]),
      );
      expect(await redis.packExists('n', [...old.keys()])).toBe(0);
    });

    test('never raises the limits of the server', async () => {
      await redis.packDefine('n', { buckets: 1, maxListpackValue: 500 });
      await redis.packSet('n', 'a', 'x'.repeat(100));
      expect(await servers.promoted()).toEqual([]);
    });
  });

  describe('grow: false', () => {
    beforeEach(() => redis.packDefine('n', { buckets: 1, grow: false, maxListpackEntries: 3 }));

    test('names the limit, the size and the setting', async () => {
      await redis.packMset('n', pairs(3));
      await expect(redis.packSet('n', 'a', 1)).rejects.toMatchObject(
        failure('BUCKET_FULL', /n:0 would have 4 .* takes 3 .*hash-max-listpack-entries/),
      );
      await expect(redis.packSet('n', 'k0', 'é'.repeat(33))).rejects.toMatchObject(
        failure('ENTRY_TOO_LONG', /value has 66 bytes.* takes 64 .*hash-max-listpack-value/),
      );
      await expect(redis.packExpire('n', 'k0', 5)).rejects.toMatchObject(failure('NEEDS_GROW'));
      expect(await redis.hgetall('n:0')).toEqual(Object.fromEntries(pairs(3)));
      expect(await redis.packSet('n', 'k0', 'replaced')).toBe('OK');
    });

    test('writes nothing of a bulk call that does not fit', async () => {
      await expect(redis.packMset('n', pairs(4))).rejects.toMatchObject(failure('BUCKET_FULL'));
      await expect(redis.packMset('n', 'a', 1, 'k'.repeat(65), 2)).rejects.toMatchObject(
        failure('ENTRY_TOO_LONG', /key has 65/),
      );
      expect(await servers.keys()).toEqual(['n:packhash']);
      expect(await redis.packMset('n', 'a', 1, 'a', 2, 'a', 3, 'a', 4)).toBe('OK');
    });

    test('counts, and leaves no other key', async () => {
      expect(await redis.packIncrbyfloat('n', 'a', 1.5)).toBe('1.5');
      expect(await servers.keys()).toEqual(['n:0', 'n:packhash']);
    });
  });

  test("PackHash's options hold when the namespace is being opened already, and after a drop", async () => {
    const reading = redis.packGet('ph', 'a');
    const store = new PackHash(redis, { buckets: 3 });
    await Promise.all([reading, store.set('a', 1)]);
    expect(await redis.packDefine('ph')).toMatchObject({ buckets: 3 });
    await Promise.all([redis.packDrop('ph'), store.set('a', 1)]);
    expect(await redis.packDefine('ph')).toMatchObject({ buckets: 3 });
  });

  test('PackHash is a store over the same data', async () => {
    const store = new PackHash(redis, { namespace: 'users', expectedKeys: 1_000_000 });
    const id = 'f47ac10b-58cc-4372-a567-0e02b2c3d479';
    expect([store.buckets, store.bucketKeyFor(id)]).toEqual([2605, 'users:1342']);
    expect(await store.get(id)).toBeNull();
    expect(await servers.keys()).toEqual([]);
    await store.set(id, 'x');
    await store.mset(pairs(2).entries());
    await store.mset([]);
    expect(await redis.hget('users:1342', id)).toBe('x');
    expect([...(await store.mget(new Set(['k1', 'none'])))]).toEqual([
      ['k1', 'v1'],
      ['none', null],
    ]);
    expect([await store.has(id), await store.del(id), await store.del(id), await store.has(id)]).toEqual([
      true,
      true,
      false,
      false,
    ]);
    expect(new PackHash(redis).bucketKeyFor('a')).toBe(`ph:${fnv1a('a') % 1024}`);

    const later = new PackHash(servers.connect(), { namespace: 'users', expectedKeys: 5 });
    expect([await later.get('k1'), later.buckets]).toEqual(['v1', 2605]);
  });
});
