// Needs nutcracker, which is twemproxy's program.
import { renameSync } from 'node:fs';
import { range, sleep } from '../support/harness';
import { closesOf, testBehindProxy } from '../support/hosted';
import { useProxies } from '../support/proxies';

const proxies = useProxies();

describe.each([false, true])('behind twemproxy, with hash tags: %s', (hashTags) => {
  testBehindProxy(() => proxies.twemproxy({ hashTags }));
});

test.each([1, 3])("twemproxy with %i shards applies none of the application's commands twice", async (shards) => {
  const redis = (await proxies.twemproxy({ shards })).connect();
  const closes = closesOf(redis);
  let [sent, isOpen] = [0, false];
  const count = async () => {
    for (; !isOpen; sent++) await redis.incr('counter');
  };
  const counting = Promise.all(range(16).map(count));
  await redis.packSet('n', 'a', 1, 'EX', 100).finally(() => (isOpen = true));
  await counting;
  expect([Number(await redis.get('counter')), closes]).toEqual([sent, []]);
});

test('a first call while twemproxy is down does not make it hang up once it is back', async () => {
  const redis = (await proxies.twemproxy()).connect({ lazyConnect: true, maxRetriesPerRequest: null });
  const { path } = redis.options;
  renameSync(path, `${path}.away`);
  const written = redis.packSet('n', 'a', 1);
  await sleep(100);
  renameSync(`${path}.away`, path);
  const closes = await new Promise((resolve) => redis.once('connect', () => resolve(closesOf(redis))));
  expect([await written, closes]).toEqual(['OK', []]);
});
