// Pins the stored format, as docs/format.md gives it. Stored data depends on every byte here: add vectors, never change them.
import { createHash } from 'node:crypto';
import { computeBuckets, fnv1a } from '../../lib';
import { timing } from '../../lib/timing';
import { about, expectHolds, limits, pairs, range, until, useDeployment } from '../support/harness';

const servers = useDeployment();
let redis;
beforeEach(() => {
  redis = servers.connect();
});

const hex = (text) => Buffer.from(text.replaceAll(' ', ''), 'hex');
const UUID = 'f47ac10b-58cc-4372-a567-0e02b2c3d479';
const RAW = 'f47ac10b58cc4372a5670e02b2c3d479';
const DICTIONARY = Buffer.from('{"country":"FR","population":');
const VALUE = '{"country":"FR","population":2138551}';

test.each([
  ['', 2166136261],
  ['a', 3826002220],
  [UUID, 1533351232],
  ['é😀', 1154239905],
  [hex('ff00'), 1847468234],
])('fnv1a(%j) is %i', (key, hash) => {
  expect([fnv1a(key), fnv1a(Buffer.from(key))]).toEqual([hash, hash]);
});

test.each([
  [{}, 1024],
  [{ expectedKeys: 0 }, 1],
  [{ expectedKeys: 1_000_000 }, 2605],
  [{ expectedKeys: 1_000_100, maxListpackEntries: 512 }, 2605],
  [{ expectedKeys: 10, maxListpackEntries: 1 }, 10],
])('computeBuckets(%j) is %i', (sizing, buckets) => {
  expect(computeBuckets(sizing)).toBe(buckets);
});

test('a plain bucket is what redis-packhash writes', async () => {
  await redis.packDefine('users', { expectedKeys: 1_000_000, grow: false });
  await redis.packSet('users', UUID, 'é');
  expect(await redis.hgetall('users:1342')).toEqual({ [UUID]: 'é' });
  expect(await redis.get('users:packhash')).toBe(
    '{"packhash":3,"buckets":2605,"grow":false,"compactKeys":0,"compress":false,"dictionaries":[]}',
  );
});

test('the manifest holds the codecs', async () => {
  const layout = await redis.packDefine('n', { buckets: 1024, compactKeys: true, dictionaries: [DICTIONARY] });
  expect(layout).toEqual({ format: 3, buckets: 1024, grow: true, compactKeys: true, dictionaries: ['956f09df'] });
  expect(await redis.get('n:packhash')).toBe(
    '{"packhash":3,"buckets":1024,"grow":true,"compactKeys":1,"compress":false,"dictionaries":["eyJjb3VudHJ5IjoiRlIiLCJwb3B1bGF0aW9uIjo="]}',
  );
});

test.each([
  [hex('f801'), 'f8 f801'],
  [hex('f701'), 'f701'],
  [UUID, `f9 ${RAW}`],
  [`evt_${UUID}`, `f9 ${RAW} 6576745f`],
  [UUID.toUpperCase(), `fa ${RAW}`],
  ['01ARZ3NDEKTSV4RRFFQ69G5FAV', 'fb 01563e3ab5d3d6764c61efb99302bd5b'],
  [RAW, `fc 10 ${RAW}`],
  [`md5=a${RAW}`, `fc 10 ${RAW} 6d64353d61`],
  [RAW.toUpperCase(), `fd 10 ${RAW}`],
  ['1234567890123456', '31323334353637383930313233343536'],
  ['abcdefabcdefabc', '616263646566616263646566616263'],
])('the key %j is the field %s', async (key, field) => {
  await redis.packDefine('n', { buckets: 7, compactKeys: true });
  await redis.packSet('n', key, 1);
  expect(await redis.hkeysBuffer(`n:${fnv1a(key) % 7}`)).toEqual([hex(field)]);
});

test.each([
  ['hi', 'ff504b48 03 0c 00000001', '0~', 'f9 03bb2cc3d800 6869'],
  [hex('f9'), 'ff504b48 03 0c 00000001', '0~', 'f9 03bb2cc3d800 f8 f9'],
  ['a'.repeat(58), 'ff504b48 03 0d 00000001', '0~+', `f9 03bb2cc3d800 ${'61'.repeat(58)}`],
])('the value %j with a deadline', async (value, header, leaf, stored) => {
  await redis.packDefine('n', { buckets: 1 });
  await redis.packSet('n', 'k', value, 'PXAT', 4102444800000);
  expect([await redis.getBuffer('n:0'), await redis.hgetBuffer(`n:0{n:0}${leaf}`, 'k')]).toEqual([
    hex(header),
    hex(stored),
  ]);
});

test('a compressed value', async () => {
  await redis.packDefine('n', { buckets: 1, dictionaries: [DICTIONARY] });
  await redis.hset('n:0', 'pinned', hex('fa 956f09df abc6276964686c616a6a580b00 ebea0bc5'));
  expect(await redis.packGet('n', 'pinned')).toBe(VALUE);
  // The DEFLATE stream between the two checksums may differ from one zlib to another.
  await redis.packSet('n', 'k', VALUE, 'PXAT', 4102444800000);
  expect((await redis.hgetBuffer('n:0{n:0}0~', 'k')).toString('hex')).toMatch(/^f903bb2cc3d800fa956f09df.+ebea0bc5$/);
});

test('a reader that follows the documentation finds every entry of a grown bucket', async () => {
  await servers.configure(limits(16));
  await redis.packDefine('n', { buckets: 1 });
  const entries = pairs(700, (i) => 'x'.repeat(i % 80));
  await redis.packMset('n', entries);
  const header = await redis.getBuffer('n:0');
  expect(header.subarray(0, 6)).toEqual(hex('ff504b48 03 01'));
  const leaves = header.readUInt32BE(6);
  const span = 2 ** leaves.toString(2).length;
  for (const [key, value] of entries) {
    const index = createHash('sha1').update(key).digest().readUInt32BE(0) % span;
    const leaf = `n:0{n:0}${index < leaves ? index : index - span / 2}`;
    expect((await redis.hget(leaf, key)) ?? (await redis.hget(`${leaf}+`, key))).toBe(value);
  }
});

describe.each([1, 2])('a bucket of format %i', (format) => {
  const DEADLINE = 4102444800000;
  const header = (version, flags, leaves) =>
    Buffer.concat([hex('ff504b48'), Buffer.of(version, flags, 0, 0, 0, leaves)]);
  /** Format 2 allows coded values with no flag. */
  const coded = format === 2 ? 16 : 0;
  const leafOf = (key, leaves) => `n:0{n:0}${createHash('sha1').update(key).digest().readUInt32BE(0) % leaves}`;
  const entries = pairs(24, (i) => `v${i}`.padEnd(i % 3 ? 0 : 70));

  // Only one test wants the background sweep.
  beforeEach(() => void jest.replaceProperty(timing, 'sweepInterval', 36_000_000));
  afterEach(() => jest.restoreAllMocks());

  /** Stores `entries` as an old release did. `leaves` is a power of two. */
  async function store(leaves, isTimed = (i) => i % 2 === 1) {
    const compress = format === 2 ? true : undefined;
    const manifest = { packhash: format, buckets: 1, grow: true, compactKeys: 0, compress, dictionaries: [] };
    await redis.mset(
      'n:packhash',
      JSON.stringify(manifest),
      'n:0',
      header(format, range(24).some(isTimed) ? 3 : 1, leaves),
    );
    for (const [i, [key, value]] of [...entries].entries()) {
      const stored = Buffer.concat([hex(isTimed(i) ? 'f9 03bb2cc3d800' : ''), Buffer.from(value)]);
      await redis.hset(leafOf(key, leaves) + (i % 3 ? '' : '+'), key, stored);
    }
    if (range(24).every(isTimed)) for (const key of await servers.keys('n:0{*')) await redis.pexpireat(key, DEADLINE);
  }

  test('is read, and deleted from, as it is', async () => {
    await store(2);
    const before = await servers.keys();
    await expectHolds(redis, 'n', entries);
    expect([await redis.packPexpiretime('n', 'k1'), await redis.packPexpiretime('n', 'k2')]).toEqual([DEADLINE, -1]);
    expect([await redis.packDel('n', 'k1', 'k2'), await redis.packCount('n')]).toEqual([2, 22]);
    expect([await redis.getBuffer('n:0'), await servers.keys()]).toEqual([header(format, 3, 2), before]);
  });

  test('with no deadlines only gets a new header at a write', async () => {
    await store(2, () => false);
    await redis.packSet('n', 'k1', 'v1');
    expect(await redis.getBuffer('n:0')).toEqual(header(3, 1 + coded, 2));
    await expectHolds(redis, 'n', entries);
  });

  test.each([
    ['packSet', 'k2', 'v2'],
    ['packSet', 'k1', 'v1', 'KEEPTTL'],
    ['packExpire', 'k2', 100],
    ['packPersist', 'k1'],
    ['packIncr', 'new'],
  ])('has the leaf that %s %s lands in separated, and no other', async (method, key, ...args) => {
    await store(2);
    const others = (await servers.unseparated()).filter((name) => !name.startsWith(leafOf(key, 2)));
    await redis[method]('n', key, ...args);
    expect(others).toHaveLength(2);
    expect((await servers.unseparated()).sort()).toEqual(others.sort());
    expect(await redis.getBuffer('n:0')).toEqual(header(3, 7 + coded, 2));
    await expectHolds(redis, 'n', entries);
  });

  test('is finished by the background sweep once a write has raised the manifest', async () => {
    jest.replaceProperty(timing, 'sweepInterval', 100);
    jest.replaceProperty(timing, 'recheckInterval', 50);
    await store(8);
    await redis.packSet('n', 'k2', 'v2');
    await until(async () => (await redis.getBuffer('n:0')).equals(header(3, 5 + coded, 8)));
    expect(await servers.unseparated()).toEqual([]);
    await expectHolds(redis, 'n', entries);
  });

  test('with one leaf is no longer mixed after a write, which does not inherit the TTL of the leaf', async () => {
    await store(1, () => true);
    await redis.packSet('n', 'lasting', 1);
    expect([await redis.getBuffer('n:0'), await servers.unseparated()]).toEqual([header(3, 5 + coded, 1), []]);
    expect([await redis.pttl('n:0{n:0}0'), await redis.packPexpiretime('n', 'k3')]).toEqual([-1, DEADLINE]);
    await expectHolds(redis, 'n', entries);
  });

  test('on a full server takes deletes and changes of a TTL, and refuses a write whole', async () => {
    await store(2);
    await servers.configure({ maxmemory: 1 });
    await expect(redis.packSet('n', 'k1', 'new')).rejects.toThrow(/^OOM/);
    expect(await redis.getBuffer('n:0')).toEqual(header(format, 3, 2));
    expect([await redis.packExpire('n', 'k2', 100), await redis.packTtl('n', 'k2')]).toEqual([1, about(100)]);
    expect([await redis.packPersist('n', 'k3'), await redis.packTtl('n', 'k3')]).toEqual([1, -1]);
    await expectHolds(redis, 'n', entries);
    expect(await redis.packDel('n', [...entries.keys()])).toBe(entries.size);
  });
});
