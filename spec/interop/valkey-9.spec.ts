// Valkey 9 has databases on a Cluster. Needs micromamba, to fetch that server.
import { serverOf } from '../support/binaries';
import { inThisProcess } from '../support/cli';
import { range, sleep, useShortWaits, useThrowaways } from '../support/harness';

const start = useThrowaways();
useShortWaits();

test('the command line keeps to the database of its URL on a Cluster', async () => {
  const servers = await start('cluster', { 'cluster-databases': 4 }, { binary: serverOf('valkey-9.1') });
  const run = (db, line) => inThisProcess([...line.split(' '), '--cluster', '--url', `${servers.target.url}/${db}`]);
  const json = async (db, line) => JSON.parse((await run(db, `${line} --json`)).stdout);
  const [first, third] = [servers.connect(), servers.connect({ db: 2 })];
  await Promise.all(range(30).flatMap((i) => [first.packSet('n', i, 'zero'), third.set(`u:${i}`, 'two')]));
  const before = await servers.keys();

  expect(await json(2, 'import n --prefix u: --delete')).toMatchObject({ imported: 30, deleted: 30 });
  expect([await json(2, 'get n 7'), await json(0, 'get n 7')]).toEqual([{ value: 'two' }, { value: 'zero' }]);
  expect([await json(2, 'list'), await json(1, 'list')]).toMatchObject([[{ namespace: 'n', entries: 30 }], []]);
  expect(await json(2, 'export n --prefix v:')).toMatchObject({ written: 30 });
  expect(await json(2, 'drop n --yes')).toEqual({ deleted: 30 });
  expect(await run(9, 'drop n --yes')).toMatchObject({ code: 1, stderr: expect.stringContaining('DB index') });
  expect([await json(2, 'list'), await third.get('v:7')]).toEqual([[], 'two']);

  await third.packRoute('routed', 'v:*');
  await third.get('v:7');
  expect(await json(2, 'move routed --force')).toMatchObject({ moved: 30 });
  expect([await third.get('v:7'), await servers.keys(), await first.packCount('n')]).toEqual(['two', before, 30]);
});

test('packMove watches and moves the database of its Cluster client', async () => {
  const config = { 'cluster-databases': 4, 'notify-keyspace-events': 'Ex' };
  const servers = await start('cluster', config, { binary: serverOf('valkey-9.1') });
  const [routed, unrouted, elsewhere] = [servers.connect({ db: 2 }), servers.connect({ db: 2 }), servers.connect()];
  await routed.packRoute('n', 'u:*');
  await Promise.all(range(30).flatMap((i) => [routed.set(`u:${i}`, 'two'), elsewhere.set(`u:${i}`, 'zero')]));
  async function obstaclesWhile(reader) {
    let result;
    const move = routed.packMove('n', { dryRun: true }).then((found) => (result = found));
    while (!result) await Promise.race([move, Promise.all([reader.get('u:1'), sleep(20)])]);
    return result.obstacles.map(({ code }) => code);
  }

  await elsewhere.subscribe('__keyevent@0__:expired');
  expect(await obstaclesWhile(servers.connect())).toEqual([]);
  const listener = servers.connect();
  await listener.subscribe('__keyevent@2__:expired');
  expect(await obstaclesWhile(unrouted)).toEqual(['UNROUTED_CLIENT', 'NOTIFICATIONS']);
  listener.disconnect();

  expect(await routed.packMove('n')).toMatchObject({ moved: 30 });
  const clients = [routed, unrouted, servers.connect()];
  expect(await Promise.all(clients.map((client) => client.get('u:7')))).toEqual(['two', null, 'zero']);
  expect(await routed.packMove('n', { back: true, dryRun: true })).toMatchObject({ moved: 30 });
});
