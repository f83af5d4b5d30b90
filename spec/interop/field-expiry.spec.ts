// Packing drops the TTLs of fields, so a hash must not be packed with a field whose TTL is just ending.
// Needs micromamba, to fetch Redis 8.8.
import { serverOf } from '../support/binaries';
import { range, sleep, useThrowaways } from '../support/harness';
import { HASHES } from '../support/hashes';

const start = useThrowaways();

test('a field expires although its hash is packed at that moment', async () => {
  const servers = await start('standalone', {}, { binary: serverOf('redis-8.8') });
  const redis = servers.connect();
  await redis.packRoute('n', 'u:*', { ...HASHES, start: 'packed', compress: false });
  const keys = range(200).map((i) => `u:${i}`);
  for (let round = 0; round < 20; round++) {
    await Promise.all(keys.map((key) => redis.hset(key, 'stays', 1, 'goes', 1)));
    await Promise.all(keys.map((key, i) => redis.call('hpexpire', key, 1 + (i % 20), 'FIELDS', 1, 'goes')));
    await redis.packSweep('n');
    await sleep(25);
    expect(await Promise.all(keys.map((key) => redis.hkeys(key)))).toEqual(keys.map(() => ['stays']));
  }
});
