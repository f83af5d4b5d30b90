// Moves a route that release 1.1 has made, in format 2. Needs the git history, to build the releases.
import { failure, sleep, useDeployment, useShortWaits } from '../support/harness';
import { HASHES, user } from '../support/hashes';
import { loadReleased, PREVIOUS } from '../support/released';
import { shorten } from '../support/short-waits';

const [version1, version2] = ['494f64a', PREVIOUS].map(loadReleased);
const servers = useDeployment();

useShortWaits();
shorten(version2.timing);

test('a move needs no flag beside clients of 2.0, and they follow an exception', async () => {
  const [maker, old, mover] = [servers.connect({}, version1), servers.connect({}, version2), servers.connect()];
  await maker.packRoute('n', 's:*');
  maker.disconnect();
  await old.packRoute('n', 's:*');
  await old.set('s:a', 1);
  expect(await mover.packMove('n', { dryRun: true, watch: 1 })).toMatchObject({ obstacles: [] });

  let result;
  const moving = mover.packMove('n').then((found) => (result = found));
  while (!result) await Promise.all([old.incr('s:a'), old.hset('s:h', 'f', 1), Promise.race([moving, sleep(20)])]);
  // A move leaves a key that changes during each of its tries to the next move.
  if (result.changed > 0) result = await mover.packMove('n');
  expect(result).toMatchObject({ moved: 1, state: 'packed', warnings: [] });

  const count = await old.get('s:a');
  expect(Number(count)).toBeGreaterThan(1);
  await mover.packMove('n', { except: 's:a' });
  expect([await old.incr('s:a'), await mover.get('s:a')]).toEqual([Number(count) + 1, `${Number(count) + 1}`]);
}, 60_000);

test('types make a route of format 2 one of format 3, which release 1.1 refuses', async () => {
  const [old, redis] = [servers.connect({}, version1), servers.connect()];
  await old.packRoute('n', 'u:*', { start: 'packed' });
  await old.set('u:text', 'a');
  expect((await redis.packStats('n')).format).toBe(2);

  await redis.packRoute('n', 'u:*', HASHES);
  await redis.hset('u:1', user(1));
  await redis.packMove('n', { force: true });
  expect(await servers.keys('u:*')).toEqual([]);
  for (const call of [() => old.get('u:1'), () => old.set('u:1', 'a')])
    await expect(call()).rejects.toMatchObject(failure('UNSUPPORTED_FORMAT'));
  expect([await redis.get('u:text'), await redis.hgetall('u:1')]).toEqual(['a', user(1)]);
}, 60_000);

test('2.0 and this version write, pin and pack the same keys, and lose nothing', async () => {
  const [old, redis] = [servers.connect({}, version2), servers.connect()];
  for (const client of [old, redis]) await client.packRoute('n', 'u:*', { ...HASHES, start: 'packed' });
  // A command with this many arguments cannot run in a script, and so takes a pin.
  const many = Array.from({ length: 1300 }, () => ['plan', 'long']).flat();
  const write = async (client) => {
    for (let i = 0; i < 100; i++) {
      await Promise.all([client.hincrby('u:1', 'count', 1), client.append('u:text', 'a'), client.hset('u:1', many)]);
      expect([await client.type('u:text'), await client.hget('u:1', 'plan')]).toEqual(['string', 'long']);
      await redis.packSweep('n');
    }
  };
  await Promise.all([old, redis].map(write));
  await redis.append('u:new', 'a');
  expect((await old.keys('*')).sort()).toEqual(['u:1', 'u:new', 'u:text']);
  await old.quit();
  await redis.packSweep('n');
  // 2.0 leaves a string that it unpacks ordinary, and may leave a pin to end by itself.
  expect([await servers.keys('u:new'), await redis.get('u:new')]).toEqual([[], 'a']);
  expect([await redis.hget('u:1', 'count'), await redis.strlen('u:text')]).toEqual(['200', 200]);
}, 60_000);

test("version 2.0 shares a plan's prefix route, and refuses its pattern route", async () => {
  const [old, redis] = [servers.connect({}, version2), servers.connect()];
  await old.packRoute('n', 's:*', { start: 'packed' });
  const stored = await redis.get('n:packhash');
  await redis.del('n:packhash');
  await redis.packRoute({ n: { match: 's:*', start: 'packed' }, m: { match: 't:*:sess:*', start: 'packed' } });
  expect(await redis.get('n:packhash')).toBe(stored);

  await Promise.all([redis.set('s:a', 1), redis.set('t:1:sess:a', 2)]);
  expect(await old.get('s:a')).toBe('1');
  old.packRoute('m', 't:*');
  for (const call of [() => old.get('t:1:sess:a'), () => old.set('t:1:cart:a', 3), () => old.packGet('m', '1:sess:a')])
    await expect(call()).rejects.toMatchObject(failure('UNSUPPORTED_FORMAT', /format 4/));
}, 60_000);
