// Packed hashes on a server that loses scripts, connections, models or its manifest, is full, or denies commands.
import { failure, infoNumber, range, sleep, until, useDeployment, useShortWaits } from '../support/harness';
import { HASHES, packNow, packUsers, user } from '../support/hashes';

useShortWaits();

const COUNT = 600;

const servers = useDeployment();
const ordinary = () => servers.keys('u:*');
const readAll = (redis, count = COUNT) => Promise.all(range(count).map((i) => redis.hgetall(`u:${i}`)));
const writeAll = (redis, value) => Promise.all(range(COUNT).map((i) => redis.hset(`u:${i}`, 'plan', value)));
const usersWith = (plan) => range(COUNT).map((i) => ({ ...user(i), plan }));

async function routed(clientOptions = {}, options = {}) {
  const client = servers.connect({ retryStrategy: () => 1, ...clientOptions });
  await client.packRoute('n', 'u:*', { ...HASHES, start: 'packed', ...options });
  return client;
}

/** A client, and hashes that are packed with a model. */
async function withUsers() {
  const redis = await routed();
  await packUsers(redis, COUNT);
  expect(await servers.keys('n:packhash:model:*')).not.toEqual([]);
  return redis;
}

test('a pipeline of first writes shares its scripts', async () => {
  const redis = await withUsers();
  await redis.hset('u:warm', 'a', 1);
  const write = () => redis.pipeline(range(512).map((i) => ['hset', `u:${i}`, 'plan', 'x'])).exec();
  expect(await servers.scriptsDuring(write)).toBeLessThan(20);
});

test('no field is lost while scripts are flushed and connections are cut', async () => {
  const redis = await withUsers();
  for (let round = 0; round < 6; round++) {
    const work = writeAll(redis, `p${round}`).then(() => packNow(redis));
    await sleep(5 * round);
    await servers.onAll('script', 'flush');
    await sleep(10 * round);
    await servers.onAll('client', 'kill', 'type', 'normal');
    await work;
    expect(await readAll(redis)).toEqual(usersWith(`p${round}`));
  }
  await until(async () => (await ordinary()).length === 0);
});

test('a write to a hash whose model is lost fails, and leaves the hash as it is', async () => {
  (await withUsers()).disconnect();
  const [admin] = servers.admins;
  const models = await servers.keys('n:packhash:model:*');
  for (const key of models) await admin.rename(key, `aside:${key}`);
  const redis = await routed();
  await expect(redis.hset('u:1', 'a', 1)).rejects.toMatchObject(failure('UNKNOWN_MODEL'));
  await expect(redis.hgetall('u:1')).rejects.toMatchObject(failure('UNKNOWN_MODEL'));
  await expect(redis.multi().sadd('all', 1).hset('u:1', 'a', 1).exec()).rejects.toThrow();
  expect([await ordinary(), await admin.exists('all')]).toEqual([[], 0]);
  for (const key of models) await admin.rename(`aside:${key}`, key);
  expect(await readAll(await routed())).toEqual(range(COUNT).map(user));
});

test.each(['running', 'new'])(
  'after the manifest is lost, a %s client writes no hash over a packed one',
  async (age) => {
    const first = await withUsers();
    if (age === 'new') first.disconnect();
    await servers.onAll('del', 'n:packhash');
    const redis = age === 'new' ? await routed({}, { start: undefined }) : first;
    expect(await writeAll(redis, 'x')).toEqual(range(COUNT).map(() => 0));
    await packNow(redis);
    expect(await readAll(redis)).toEqual(usersWith('x'));
    await redis.packMove('n', { force: true });
    expect([await ordinary(), await readAll(redis)]).toEqual([[], usersWith('x')]);
  },
);

test.each([
  ['MEMORY', []],
  ['HPTTL', ['u:1']],
])('a user who may not run %s keeps every field', async (denied, left) => {
  const [admin] = servers.admins;
  await withUsers();
  const [exists] = await admin.command('INFO', denied);
  await admin.acl('SETUSER', 'app', 'reset', 'on', 'nopass', '~*', '+@all', ...(exists ? [`-${denied}`] : []));
  const redis = await routed({ username: 'app', password: 'any' });
  await redis.hset('u:1', 'plan', 'x');
  await packNow(redis);
  expect([await ordinary(), await redis.hgetall('u:1')]).toEqual([exists ? left : [], { ...user(1), plan: 'x' }]);
});

test.each(['volatile-lru', 'allkeys-lru'])('under %s, a hash is evicted whole or not at all', async (policy) => {
  const redis = await withUsers();
  await Promise.all(range(COUNT / 2).map((i) => redis.expire(`u:${2 * i}`, 500)));
  await writeAll(redis, 'x');
  await packNow(redis);
  await Promise.all(range(COUNT / 3).map((i) => redis.hset(`u:${3 * i}`, 'plan', 'y')));
  const [admin] = servers.admins;
  await admin.config('RESETSTAT');
  await servers.configure({ 'maxmemory-policy': policy });
  while ((await infoNumber(admin, 'stats', 'evicted_keys')) < 40) {
    await servers.configure({ maxmemory: (await infoNumber(admin, 'memory', 'used_memory')) - 3000 });
  }
  await servers.configure({ maxmemory: 0 });
  await packNow(redis);
  const found = await readAll(redis);
  const mayBeGone = (i) => (i % 2 === 0 || policy === 'allkeys-lru') && Object.keys(found[i]).length === 0;
  expect(found).toEqual(range(COUNT).map((i) => (mayBeGone(i) ? {} : { ...user(i), plan: i % 3 ? 'x' : 'y' })));
});

test('a hash that expires or is deleted while it is unpacked stays gone, whatever tool runs', async () => {
  const redis = await withUsers();
  await writeAll(redis, 'x');
  await Promise.all([redis.pexpire('u:0', 20), redis.del('u:1'), redis.hdel('u:2', ...Object.keys(user(2)))]);
  await redis.rename('u:3', 'elsewhere');
  await sleep(30);
  const expected = usersWith('x').fill({}, 0, 4);
  for (const tool of ['packRepair', 'packUpgrade', 'packCompress', 'packStats', 'packSweep']) {
    await redis[tool]('n');
    expect(await readAll(redis)).toEqual(expected);
    expect([await redis.exists('u:2', 'u:3'), await redis.get('u:2'), await redis.ttl('u:3')]).toEqual([0, null, -2]);
  }
  await packNow(redis);
  expect([await redis.packCount('n'), await readAll(redis)]).toEqual([COUNT - 4, expected]);
});

test('each hash is packed in its own database, and an excepted one is not', async () => {
  const redis = await routed({}, { except: ['u:real:*'] });
  await Promise.all([
    redis.hset('u:1', 'db', 0),
    redis.hset('u:real:1', 'db', 0),
    redis.select(1),
    redis.hset('u:1', 'db', 1),
    redis.hset('u:2', 'db', 1),
  ]);
  await until(async () => (await ordinary()).length === 1);
  await packNow(redis);
  expect(await Promise.all([redis.move('u:1', 0), redis.move('u:2', 0), redis.swapdb(0, 1)])).toEqual([0, 1, 'OK']);
  await packNow(redis);
  const reads = () => Promise.all(['u:1', 'u:2', 'u:real:1'].map((key) => redis.hget(key, 'db')));
  expect(await reads()).toEqual(['0', '1', '0']);
  await redis.select(0);
  expect(await reads()).toEqual(['1', null, null]);
});
