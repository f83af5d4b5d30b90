import { expectHolds, pairs, range, sleep, useDeployment } from '../support/harness';

const servers = useDeployment('cluster');

const keysPerNode = async () => (await servers.onAll('dbsize')).filter((count) => count > 0);

test('a namespace spreads over all masters', async () => {
  await servers.connect().packMset('n', pairs(2000));
  expect(await keysPerNode()).toHaveLength(3);
});

test('a tagged namespace stays in one slot, grown or not', async () => {
  const redis = servers.connect({ keyPrefix: '{app}:' });
  const entries = pairs(2000, (i) => 'x'.repeat(i % 100));
  expect(await redis.multi().packMset('n', entries).set('done', 1).exec()).toEqual([
    [null, 'OK'],
    [null, 'OK'],
  ]);
  await expectHolds(redis, 'n', entries);
  expect(await keysPerNode()).toHaveLength(1);
});

test('a pipeline with pack steps may span nodes, and a transaction may not', async () => {
  const redis = servers.connect();
  const steps = [...pairs(50)].map((pair) => ['packSet', 'n', ...pair]);
  await expect(redis.multi(steps).exec()).rejects.toThrow('same slots allocation group');
  expect(await redis.packCount('n')).toBe(0);
  expect(await redis.pipeline(steps).exec()).toEqual(steps.map(() => [null, 'OK']));
  await expectHolds(redis, 'n', pairs(50));
});

test('a bulk call keeps a bounded number of scripts in flight', async () => {
  const redis = servers.connect();
  await redis.packDefine('n');
  const call = redis.packMset('n', pairs(5000));
  await Promise.resolve();
  expect(redis.nodes().reduce((sum, node) => sum + node.commandQueue.length, 0)).toBe(64);
  await call;
});

test('a master that hangs does not hold up a namespace on another', async () => {
  const redis = servers.connect();
  await redis.packDefine('{b}first');
  const { child } = servers.target.masters[2];
  child.kill('SIGSTOP');
  try {
    expect(await Promise.race([redis.packSet('{b}n', 'a', 1), sleep(30_000, 'hangs', { ref: false })])).toBe('OK');
  } finally {
    child.kill('SIGCONT');
  }
});

test('calls that wait behind one that times out time out too, and most are never sent', async () => {
  const redis = servers.connect({ commandTimeout: 1500 });
  await redis.packDefine('{a}n');
  const { child } = servers.target.masters[2];
  child.kill('SIGSTOP');
  const calls = range(10_000).map((i) => redis.packMset('{a}n', 'a', i, 'b', i));
  const outcomes = await Promise.allSettled(calls);
  child.kill('SIGCONT');
  expect(new Set(outcomes.map(({ reason }) => reason?.message))).toEqual(new Set(['Command timed out']));
  expect(Number(await redis.packGet('{a}n', 'a'))).toBeLessThan(1000);
});

test('a plain client on the wrong node gets MOVED, as for a plain command', async () => {
  await expect(servers.admins[0].packGet('{a}n', 'a')).rejects.toThrow(/^MOVED/);
});

describe('under stringNumbers, where ioredis 5 leaves a master out of its slot map', () => {
  test.each([false, true])('every call finds its node (merged: %s)', async (enableAutoPipelining) => {
    await servers.connect().packDefine('n');
    const redis = servers.connect({ stringNumbers: true, enableAutoPipelining });
    await Promise.all([...pairs(100)].map(([key, value]) => redis.packSet('n', key, value)));
    await expectHolds(redis, 'n', pairs(100));
  });

  test('the probe for limits reaches every master', async () => {
    await servers.admins[0].config('SET', 'hash-max-ziplist-value', 20);
    await servers.onAll('acl', 'setuser', 'app', 'on', '>pw', '~*', '+@all', '-config');
    await servers.connect().packDefine('mail', { buckets: 9, grow: false });
    const redis = servers.connect({ stringNumbers: true, username: 'app', password: 'pw' });
    // The first buckets are on masters 2, 1, 1 and 0. A redirect puts the second on the map, but not the third.
    await Promise.all(range(30).map(() => redis.exists('mail:1')));
    await expect(redis.packSet('mail', 'k', 'x'.repeat(21))).rejects.toThrow('takes 20');
  });
});
