import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import {
  expectHolds,
  failure,
  limits,
  pairs,
  range,
  seeded,
  sleep,
  SOAK,
  until,
  useDeployment,
} from '../support/harness';
import { openSlot } from '../support/migration';
import { startLoad } from '../support/model';

const servers = useDeployment('cluster', limits(32));

const isLeaf = (key) => /\}\d+\+?$/.test(key);
const random = seeded(7);
const ORDERS = {
  'header first': (keys) => keys.sort((a, b) => isLeaf(a) - isLeaf(b)),
  'header last': (keys) => keys.sort((a, b) => isLeaf(b) - isLeaf(a)),
  random: (keys) => range(keys.length).map(() => keys.splice(random(keys.length), 1)[0]),
};

async function expectIntact(load, namespace) {
  const { model, problems } = await load.stop();
  expect(problems).toEqual([]);
  const reader = servers.connect();
  await expectHolds(reader, namespace, model);
  expect(await reader.packCount(namespace)).toBe(model.size);
  expect(await servers.promoted()).toEqual([]);
}

describe.each([
  ['single calls', 'n', {}, false],
  ['merged calls', '{t}n', { enableAutoPipelining: true }, false],
  ['pipelines and transactions', 'n', {}, true],
])('%s', (_name, namespace, options, piped) => {
  test.each(Object.keys(ORDERS))('lose nothing while a slot moves, %s', async (order) => {
    const redis = servers.connect(options);
    await redis.packDefine(namespace, { buckets: 3 });
    const load = startLoad(redis, namespace, { piped });
    for (const round of range(SOAK ? 20 : 2)) {
      await until(load.progress(1200));
      const migration = await openSlot(servers, `${namespace}:${round % 3}`);
      const keys = ORDERS[order](await migration.keys());
      expect(keys.filter(isLeaf).length).toBeGreaterThan(2);
      await migration.move(keys.slice(0, keys.length / 2));
      await sleep(150);
      await migration.move(keys.slice(keys.length / 2));
      await migration.finish();
    }
    await until(load.progress(500));
    await expectIntact(load, namespace);
  });
});

test.each(['{t}n', 'n'])('a slot of plain buckets moves under load in %s', async (namespace) => {
  await servers.configure(limits(512, 128));
  const redis = servers.connect({ enableAutoPipelining: true });
  await redis.packDefine(namespace, { buckets: 4, grow: false });
  await redis.packMset(namespace, pairs(8));
  const migration = await openSlot(servers, `${namespace}:0`);
  await migration.move((await migration.keys()).slice(0, 2));
  const calls = range(8).flatMap((i) => [
    redis.packDel(namespace, `k${i}`),
    redis.packGet(namespace, `k${i}`),
    redis.packIncrbyfloat(namespace, `k${i}`, 1.5),
  ]);
  await sleep(200);
  await migration.finish();
  expect(await Promise.all(calls)).toEqual(range(8).flatMap(() => [1, null, '1.5']));
});

test('a write does not store a second manifest on the node that is importing its slot', async () => {
  const redis = servers.connect();
  await redis.packDefine('{t}n', { buckets: 1, reshardTimeout: 200 });
  await redis.packSet('{t}n', 'a', 1);
  const migration = await openSlot(servers, '{t}n');
  await migration.move(['{t}n:0']);
  await expect(redis.packSet('{t}n', 'b', 2)).rejects.toMatchObject(failure('SLOT_MOVING'));
  await migration.finish();
  expect(await redis.packMget('{t}n', 'a', 'b')).toEqual(['1', null]);
});

test('a call outlasts the retries of ioredis, and fails clearly at reshardTimeout', async () => {
  const [patient, hasty] = [servers.connect(), servers.connect()];
  await hasty.packDefine('n', { buckets: 1, reshardTimeout: 200 });
  await patient.packMset('n', pairs(200));
  const migration = await openSlot(servers, 'n:0');
  const waiting = Promise.all([
    patient.packSet('n', 'k1', 'late'),
    patient.multi().packSet('n', 'k2', 'late').incr('{n:0}native').exec(),
    patient.packCount('n'),
  ]);

  expect(await hasty.packGet('n', 'k3')).toBe('v3');
  const refused = await Promise.allSettled([
    hasty.packGet('n', 'none'),
    ...range(20).map(() => hasty.packSet('n', 'k3', 'lost')),
  ]);
  for (const { reason } of refused) expect(reason).toMatchObject(failure('SLOT_MOVING', /reshardTimeout/));
  await sleep(2000);
  await migration.finish();
  expect(await waiting).toEqual([
    'OK',
    [
      [null, 'OK'],
      [null, 1],
    ],
    200,
  ]);
  expect(await hasty.packMget('n', 'k1', 'k2', 'k3')).toEqual(['late', 'late', 'v3']);
});

test('redis-cli --cluster reshard runs under load', async () => {
  const redis = servers.connect({ enableAutoPipelining: true });
  await redis.packDefine('n', { buckets: SOAK ? 400 : 120 });
  await redis.packMset('n', pairs(6000));
  await redis.packDel('n', [...pairs(6000).keys()]);
  const load = startLoad(redis, 'n');
  await until(load.progress(3000));
  const [from, to] = servers.target.masters;
  const hashesOnTarget = await to.admin.dbsize();
  const what = [
    '--cluster-from',
    from.id,
    '--cluster-to',
    to.id,
    '--cluster-slots',
    SOAK ? '4000' : '700',
    '--cluster-yes',
  ];
  await promisify(execFile)(from.cli, ['--cluster', 'reshard', `${from.host}:${from.port}`, ...what], {
    maxBuffer: 1e8,
  });
  expect(await to.admin.dbsize()).toBeGreaterThan(hashesOnTarget);
  await expectIntact(load, 'n');
});
