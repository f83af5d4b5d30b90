// Checks docs/format.md: its vectors, and a reader that follows it, against what real namespaces store.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { uuid } from '../bench/datasets';
import { openReader } from '../support/decoder';
import { limits, range, TOPOLOGIES, until, useDeployment } from '../support/harness';
import { giveModel } from '../support/models';
import { emoji, sessions } from '../support/records';
import { ROOT } from '../support/setup';

const page = readFileSync(join(ROOT, 'docs/format.md'), 'utf8');
const hex = (text) => Buffer.from(text.replaceAll(' ', ''), 'hex');
const manifests = page.match(/^\{"packhash".*/gm);

const standalone = useDeployment('standalone', limits(32));

const entriesOf = ({ entry }, count, from = 0) => range(count, from).map((i) => entry(i));

async function expectReads(redis, namespace, entries) {
  const { get } = await openReader(redis, namespace);
  const found = await Promise.all(entries.map(([key]) => get(key)));
  expect(found.map((value) => value?.toString('hex'))).toEqual(
    entries.map(([, value]) => (value === null ? undefined : Buffer.from(value).toString('hex'))),
  );
}

test('the manifests shown are what is stored', async () => {
  const redis = standalone.connect();
  await redis.packDefine('a', { buckets: 1024 });
  await redis.packDefine('b');
  await redis.packRoute('sessions', 'sess:*', { except: 'sess:*:lock' });
  const stored = await redis.mget('a:packhash', 'b:packhash', 'sessions:packhash');
  expect(stored).toEqual([manifests[0], manifests[1], manifests[3]]);

  await redis.set('sess:17', 'a');
  await until(async () => JSON.parse(await redis.get('sessions:packhash')).route.used === true);
  await redis.eval('return 1', 1, 'sess:17');
  await until(async () => (await redis.ttl('sessions:packhash:commands')) > 6.9 * 86_400);
  expect(await redis.hgetall('sessions:packhash:commands')).toEqual({ 'eval sess:*': 'sess:17' });
});

test('the vectors of values read as shown, and a write of a coded one sets its flag in the header', async () => {
  const redis = standalone.connect();
  const vectors = [
    ...page
      .split('### Vectors')[1]
      .split('\n## ')[0]
      .matchAll(/^\| `(.*?)` +\| `(.*?)`/gm),
  ];
  const model = /The model `(\w+)` has the id `0d3e5f`/.exec(page)[1];
  await redis.mset('n:packhash', manifests[2], 'n:packhash:model:0d3e5f', hex(model));
  await redis.packDefine('n', { dictionaries: [Buffer.from('{"country":"FR","population":')] });

  await redis.packSet('n', 'k', 'hi', 'EX', 100);
  const [bucket, leaf] = await standalone.keys('n:[0-9]*');
  expect(await redis.getBuffer(bucket)).toEqual(hex('ff504b48 03 0c 00000001'));
  await redis.packSet('n', 'k', 'na7000000000', 'PXAT', Date.UTC(2100, 0));
  expect(await redis.getBuffer(bucket)).toEqual(hex('ff504b48 03 1c 00000001'));
  expect(await redis.hgetBuffer(leaf, 'k')).toEqual(hex(vectors[4][1]));

  expect(vectors).toHaveLength(6);
  for (const [, stored, value] of vectors) {
    await redis.hset(leaf, 'k', hex(stored));
    expect(await redis.packGet('n', 'k')).toBe(value);
    await expectReads(redis, 'n', [['k', value]]);
  }
});

test('the reader finds every kind of key and value in a namespace that has used a dictionary and two models', async () => {
  const redis = standalone.connect();
  const [first, second] = [entriesOf(sessions(Infinity), 150), entriesOf(emoji, 300)];
  const dictionaries = [Buffer.from(first[0][1].slice(0, 120))];
  await redis.packDefine('n', { buckets: 3, compactKeys: true, dictionaries });
  await redis.packMset('n', first.flat());
  const { stored } = await openReader(redis, 'n');
  expect((await stored(first[0][0]))[0]).toBe(0xfa);
  await expectReads(redis, 'n', first);

  await giveModel(
    redis,
    'n',
    first.map(([, value]) => value),
  );
  await redis.packMset('n', first.flat());
  await expectReads(redis, 'n', first.slice(0, 40));
  const earliest = await stored(first[0][0]);
  await giveModel(
    redis,
    'n',
    second.map(([, value]) => value),
  );
  await redis.packMset('n', second.flat());
  const keys = ['', 'é😀', hex('ff00'), uuid(0), `evt_${uuid(1).toUpperCase()}`, '01ARZ3NDEKTSV4RRFFQ69G5FAV'];
  const ids = [`a${uuid(2).replaceAll('-', '')}`, 'F'.repeat(131), '1'.repeat(16), 'long'.repeat(30)];
  const values = ['', '42', hex('fb0102'), JSON.stringify(second), `${first[0][1]}\0é\x7f`];
  const odd = [...keys, ...ids].map((key, i) => [key, values[i % values.length]]);
  await Promise.all(odd.map(([key, value]) => redis.packSet('n', key, value, 'EX', 100)));
  await redis.packSet('n', 'expired', first[0][1], 'PX', 1);
  await until(async () => (await redis.packExists('n', 'expired')) === 0);
  // No model knows these letters, so DEFLATE gives the shortest form.
  odd.push(['repeats', 'ЖЩЮ'.repeat(500)]);
  await redis.packSet('n', ...odd.at(-1));

  const all = [...[...first, ...second].filter((_, i) => i % 4 === 0), ...odd];
  await expectReads(redis, 'n', [...all, ['expired', null], ['absent', null]]);
  const forms = [earliest, ...(await Promise.all(all.map(([key]) => stored(key))))].map((bytes) =>
    bytes.toString('hex', 0, bytes[0] === 0xfb ? 4 : 1),
  );
  const { models } = await redis.packDefine('n');
  expect(models.length).toBeGreaterThan(1);
  expect([...new Set(forms)]).toEqual(expect.arrayContaining(['f8', 'fc', `fb${models[0]}`, `fb${models.at(-1)}`]));
});

for (const topology of TOPOLOGIES.filter((one) => one === 'cluster'))
  describe(topology, () => {
    const cluster = useDeployment(topology);

    test('a route has the buckets shown, and the reader finds its keys', async () => {
      const [redis, unrouted] = [cluster.connect(), cluster.connect()];
      redis.packRoute('sessions', 'sess:*', { start: 'packed' });
      const shown = [...page.matchAll(/^\| `(sess:.*?)` +\| `(.*?)` +\| `(.*?)`/gm)];
      for (const [, key] of shown) await redis.set(key, 'a', 'EX', 100);
      const names = shown.flatMap(([, , bucket, leaf]) => [bucket, leaf]);
      expect([names.length, await cluster.keys()]).toEqual([4, [...names, 'sessions:packhash']]);
      const slots = await Promise.all(['1bz', 'emj', 'hia'].map((tag) => unrouted.cluster('KEYSLOT', tag)));
      expect(slots).toEqual([0, 1, 16383]);

      const entries = entriesOf(sessions(Infinity), 100);
      await Promise.all(entries.map(([key, value]) => redis.set(`sess:${key}`, value)));
      await unrouted.set('sess:abc', 'ordinary');
      await expectReads(unrouted, 'sessions', [...entries, ['{user1}:cart', 'a'], ['abc', 'ordinary']]);
    });
  });
