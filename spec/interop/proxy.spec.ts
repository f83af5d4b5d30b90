// Real clients through the proxy. Needs micromamba, which fetches Python with redis-py, and Node 22.19 or later.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { pythonWithRedis } from '../support/binaries';
import { range, useDeployment, useShortWaits } from '../support/harness';
import { PACKED_PLAN, useProxies } from '../support/raw';
import { session, useStoreProcesses } from '../support/stores';

useShortWaits();
const [servers, oracle] = [useDeployment(), useDeployment()];
const { startProxy } = useProxies();
const startStore = useStoreProcesses();

async function run(program, args, input = undefined) {
  const running = promisify(execFile)(program, args);
  running.child.stdin.end(input);
  return (await running).stdout;
}

async function routedClient() {
  const redis = servers.connect();
  await redis.packRoute(PACKED_PLAN);
  return redis;
}

test.each(['2', '3'])('redis-py in RESP%s prints what it does with plain keys', async (protocol) => {
  const [proxy, routed] = [await startProxy(servers.target), await routedClient()];
  for (const redis of [routed, oracle.connect()]) await redis.set('k:from-node', 'Ada');
  const play = ({ url }) => run(pythonWithRedis(), [require.resolve('../support/redis-py.py'), url, protocol]);
  expect(await play(proxy)).toBe(await play(oracle.target));
  expect([await routed.get('k:n0'), await servers.keys('k:[bfn]*')]).toEqual(['61', []]);
});

test.each(['-2', '-3'])('redis-cli %s prints what it does with plain keys', async (protocol) => {
  const proxy = await startProxy(servers.target);
  const typed =
    'set k:a "two words"\nget k:a\nhset k:h f 1\nhgetall k:h\nmulti\nincr k:a\nincr k:n\nexec\nselect 1\nget k:a\n';
  async function play({ url }) {
    const cli = (args, input = undefined) => run(servers.target.cli, ['-u', url, protocol, ...args], input);
    const loaded = await cli(
      ['--pipe'],
      range(3000)
        .map((i) => `set k:p${i} ${i}\r\n`)
        .join(''),
    );
    return [loaded, await cli(['--no-raw'], typed), (await cli(['--scan', '--pattern', 'k:p1*'])).split('\n').sort()];
  }
  expect(await play(proxy)).toEqual(await play(oracle.target));
  expect(await servers.keys('k:[anp]*')).toEqual([]);
});

test('redis-benchmark counts on packed keys, and loses no increment', async () => {
  const [proxy, routed] = [await startProxy(servers.target), await routedClient()];
  const benchmark = servers.target.cli.replace(/cli$/, 'benchmark');
  for (const depth of ['1', '10'])
    await run(benchmark, ['-u', proxy.url, ...`-q -n 5000 -c 10 -r 50 -P ${depth} incr k:__rand_int__`.split(' ')]);
  const counts = await routed.mget(await routed.keys('k:*'));
  expect([counts.reduce((sum, count) => sum + Number(count), 0), await servers.keys('k:*')]).toEqual([10_000, []]);
});

test.each([
  ['connect-redis 11', undefined, 'sess:*', (i) => session(`user ${i}`), (found) => found?.user],
  ['createKeyv', 5, 'pages:*', (i) => `user ${i}`, (found) => found],
  ['createKeyv', 6, 'pages:*', (i) => `user ${i}`, (found) => found],
])('%s %s goes on working while its keys move in and out', async (library, major, match, valueOf, userOf) => {
  const proxy = await startProxy(servers.target, { routes: { n: { match } } });
  const store = startStore({ target: proxy, isCluster: false }, library, { major, options: { namespace: 'pages' } });
  const mover = servers.connect();
  for (const i of range(50)) await store('set', `id${i}`, valueOf(i));

  for (const [options, ordinary] of [
    [{}, 0],
    [{ back: true }, 50],
  ]) {
    let isMoving = true;
    const move = mover.packMove('n', options).finally(() => (isMoving = false));
    move.catch(() => {});
    for (let i = 0; isMoving; i = (i + 1) % 50) {
      expect(userOf(await store('get', `id${i}`))).toBe(`user ${i}`);
      await store('set', `id${i}`, valueOf(i));
    }
    await move;
    expect(await servers.keys(match)).toHaveLength(ordinary);
  }
  await mover.packMove('n');
  await store('clear');
  expect([await store('get', 'id1'), await mover.packCount('n')]).toEqual([undefined, 0]);
});
