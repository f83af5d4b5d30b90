import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { trainDictionary } from '../../lib';
import { Dictionary } from '../../lib/format/dictionary';
import { expectHolds, failure, pairs, range, scanAll, TOPOLOGIES, until, useDeployment } from '../support/harness';

const UUID = 'f47ac10b-58cc-4372-a567-0e02b2c3d479';
const record = (i) =>
  JSON.stringify({ kind: 'subscription', status: 'active', region: 'eu-west', renews: true, seats: i });
const first = trainDictionary(range(100).map(record));
const second = trainDictionary(range(100, 5000).map(record));

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);
  let redis;
  beforeEach(() => {
    redis = servers.connect();
  });

  test('any client opens a namespace with codecs rightly, with no options', async () => {
    await redis.packDefine('n', { buckets: 1, compactKeys: true, dictionaries: [first] });
    await redis.packSet('n', `evt_${UUID}`, record(1));
    const [field, value] = await Promise.all([redis.hkeysBuffer('n:0'), redis.hvalsBuffer('n:0')]);
    expect([field[0].length, value[0].length < 25]).toEqual([21, true]);
    const other = servers.connect();
    expect(await other.packGet('n', `evt_${UUID}`)).toBe(record(1));
    expect(await scanAll((cursor) => other.packScan('n', cursor, 'MATCH', 'evt_*-58cc-*'))).toEqual([`evt_${UUID}`]);
  });

  test('dictionaries are added and replaced under running clients', async () => {
    const running = range(4).map(() => servers.connect());
    for (const client of running) await client.packSet('n', 'k0', record(0));
    await redis.packDefine('n', { dictionaries: [first] });
    await redis.packSet('n', 'k1', record(1));
    const { dictionaries } = await redis.packDefine('n', { dictionaries: [second] });
    expect(dictionaries).toEqual([second, first].map((bytes) => new Dictionary(bytes).id));
    await redis.packSet('n', 'k2', record(2));

    await expectHolds(running[0], 'n', pairs(3, record));
    expect(await running[1].multi().packGet('n', 'k2').exec()).toEqual([[null, record(2)]]);
    expect(await running[2].pipeline().packGet('n', 'k1').exec()).toEqual([[null, record(1)]]);
    const found = new Map();
    for await (const [key, value] of running[3].packEntries('n')) found.set(key, value);
    expect(found).toEqual(pairs(3, record));
  });

  test('a lost dictionary is an error until the application supplies it', async () => {
    await redis.packDefine('n', { dictionaries: [first] });
    await redis.packSet('n', 'a', record(1));
    // While it is connected, its next check would supply the dictionary.
    const ended = once(redis, 'end');
    redis.disconnect();
    await ended;
    const other = servers.connect();
    await other.del('n:packhash');
    await other.packDefine('n');
    await expect(other.packGet('n', 'a')).rejects.toMatchObject(
      failure('UNKNOWN_DICTIONARY', new RegExp(new Dictionary(first).id)),
    );
    await redis.connect();
    await redis.packGet('n', 'a');
    expect(await until(() => other.packGet('n', 'a').catch(() => false))).toBe(record(1));
  });

  test('what does not compress, and numbers, are stored as they are', async () => {
    await redis.packDefine('n', { buckets: 1, dictionaries: [first] });
    const noise = Buffer.concat([Buffer.of(1), randomBytes(40)]);
    await redis.packMset('n', 'noise', noise, 'number', '1'.padEnd(40, '0'));
    expect(await redis.hmgetBuffer('n:0', 'noise', 'number')).toEqual([noise, Buffer.from('1'.padEnd(40, '0'))]);
  });

  test('a damaged value or an unknown tag fails that call alone', async () => {
    const merging = servers.connect({ enableAutoPipelining: true });
    await merging.packDefine('n', { buckets: 1, dictionaries: [first] });
    await merging.packMset('n', pairs(3, record));
    await redis.hset('n:0', 'k0', (await redis.hgetBuffer('n:0', 'k0')).subarray(0, -1), 'k1', Buffer.of(0xff, 1));
    const results = await Promise.all(range(3).map((i) => merging.packGet('n', `k${i}`).catch(({ code }) => code)));
    expect(results).toEqual(['DAMAGED_VALUE', 'DAMAGED_VALUE', record(2)]);
  });
});
