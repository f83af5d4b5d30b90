// Moves a route whose clients are of the release 494f64a. That release keeps its real waits, so none is shortened.
import { failure, sleep, useDeployment } from '../support/harness';
import { HASHES, user } from '../support/hashes';
import { loadReleased } from '../support/released';

const released = loadReleased('494f64a');
const servers = useDeployment();

test('a move needs no flag beside its clients, busy or quiet, and an exception asks for an upgrade', async () => {
  const [old, mover] = [servers.connect({}, released), servers.connect()];
  await old.packRoute('n', 's:*');
  await old.set('s:a', 1);
  expect(await mover.packMove('n', { dryRun: true, watch: 1 })).toMatchObject({
    obstacles: [],
    warnings: [expect.stringMatching(/uses the route.*1\.1/)],
  });

  let result;
  const moving = mover.packMove('n').then((found) => (result = found));
  while (!result) await Promise.all([old.incr('s:a'), old.hset('s:h', 'f', 1), Promise.race([moving, sleep(20)])]);
  expect(result).toMatchObject({ moved: 1, state: 'packed', warnings: [] });

  await expect(mover.packMove('n', { except: 's:a' })).rejects.toMatchObject(failure('ROUTED_KEY', /packhash upgrade/));
  expect(Number(await old.get('s:a'))).toBeGreaterThan(1);
}, 60_000);

test('types make a route of format 2 one of format 3, which that release refuses', async () => {
  const [old, redis] = [servers.connect({}, released), servers.connect()];
  await old.packRoute('n', 'u:*', { start: 'packed' });
  await old.set('u:text', 'a');
  expect((await redis.packStats('n')).format).toBe(2);

  await redis.packRoute('n', 'u:*', HASHES);
  await redis.hset('u:1', user(1));
  await redis.packMove('n', { force: true });
  expect(await servers.keys('u:*')).toEqual([]);
  for (const call of [() => old.get('u:1'), () => old.set('u:1', 'a')])
    await expect(call()).rejects.toThrow(/format 3/);
  expect([await redis.get('u:text'), await redis.hgetall('u:1')]).toEqual(['a', user(1)]);
}, 60_000);
