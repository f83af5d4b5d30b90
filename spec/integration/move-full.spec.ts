// A move on a server that is at its maxmemory.
import { execFileSync } from 'node:child_process';
import { Keyspace } from '../../lib/server/keyspace';
import { timing } from '../../lib/timing';
import { inThisProcess } from '../support/cli';
import { infoNumber, range, sleep, TOPOLOGIES, until, useDeployment, useShortWaits } from '../support/harness';
import { HASHES, user } from '../support/hashes';
import { HOST } from '../support/servers';

useShortWaits();

afterEach(() => jest.restoreAllMocks());

const session = (i) => JSON.stringify({ cookie: { secure: true, path: '/' }, ...user(i), theme: 'dark'.repeat(200) });

const total = async (servers, field) =>
  (await Promise.all(servers.admins.map((admin) => infoNumber(admin, 'default', field)))).reduce((a, b) => a + b);

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);

  test('a route is deployed on a full noeviction server, and the move frees memory with a model', async () => {
    jest.replaceProperty(timing, 'watch', 20);
    const [plain, redis, ids] = [servers.connect(), servers.connect(), range(600)];
    await Promise.all(ids.map((i) => (i % 4 ? plain.set(`s:${i}`, session(i)) : plain.hset(`s:${i}`, user(i)))));
    const bytesOfKeys = async () => {
      const sizes = (await servers.keys()).map((key) => plain.memory('USAGE', key));
      return (await Promise.all(sizes)).reduce((sum, bytes) => sum + bytes, 0);
    };
    const before = await bytesOfKeys();
    // The server stays full to the end.
    await servers.configure({ maxmemory: 1 });
    await redis.packRoute('n', 's:*', HASHES);
    expect(await redis.get('s:1')).toBe(session(1));
    await until(async () => (await plain.get('n:packhash')).includes('"used":true'));

    expect(await servers.connect().packMove('n')).toMatchObject({ state: 'packed', moved: 600, evicted: 0 });
    expect(await servers.keys('s:*')).toEqual([]);
    expect(await servers.keys('n:packhash:model:*')).toHaveLength(servers.isCluster ? servers.admins.length + 1 : 1);
    expect(await bytesOfKeys()).toBeLessThan(before / 2);
    expect(await Promise.all(ids.map((i) => (i % 4 ? redis.get(`s:${i}`) : redis.hgetall(`s:${i}`))))).toEqual(
      ids.map((i) => (i % 4 ? session(i) : user(i))),
    );
    await expect(redis.packSet('other', 1, 1)).rejects.toThrow(/^OOM/);
    expect(await servers.keys('other*')).toEqual([]);
  });

  test('a command that needs a real key is recorded on a full server, and stops the move', async () => {
    const redis = servers.connect();
    await servers.configure({ maxmemory: 1 });
    await redis.packRoute('n', 's:*');
    await redis.eval("return redis.call('GET', KEYS[1])", 1, 's:1');
    await until(async () => (await servers.keys('n:packhash:commands')).length > 0, 5000);
    await expect(redis.packMove('n')).rejects.toThrow(/need a real string key.*EVAL on "s:1"/);
  });
});

describe('a dry run on a cache', () => {
  const servers = useDeployment('standalone', { 'maxmemory-policy': 'volatile-lru' });
  const dryRun = (...flags) =>
    inThisProcess(['move', 'n', '--dry-run', '--url', `redis://${HOST}:${servers.target.port}`, ...flags]);

  beforeEach(async () => {
    jest.replaceProperty(timing, 'watch', 20);
    await servers
      .connect()
      .pipeline(range(2000).map((i) => ['setex', `s:${i}`, 9999, session(i)]))
      .exec();
    await servers.connect().packRoute('n', 's:*', { start: 'packed' });
    servers.disconnect();
  });

  test('fetches no values, and so fits in a little free memory', async () => {
    // From Redis 7, the first use of each command takes 24 kB for its statistics.
    await dryRun();
    await servers.configure({ maxmemory: (await total(servers, 'used_memory')) + 200_000 });
    const [sent, evicted] = [await total(servers, 'total_net_output_bytes'), await total(servers, 'evicted_keys')];
    expect(JSON.parse((await dryRun('--json')).stdout)).toMatchObject({ moved: 2000, evicted: 0 });
    expect(await total(servers, 'evicted_keys')).toBe(evicted);
    expect((await total(servers, 'total_net_output_bytes')) - sent).toBeLessThan((2000 * session(0).length) / 5);
  });

  test('reports the keys that are evicted while it runs', async () => {
    const before = await total(servers, 'evicted_keys');
    const maxmemory = (await total(servers, 'used_memory')) - 200_000;
    let isFull;
    const onPhase = () => void (isFull = servers.configure({ maxmemory }));
    const { evicted } = await servers.connect().packMove('n', { dryRun: true, onPhase });
    await isFull;
    expect(evicted).toBeGreaterThan(100);
    expect(evicted).toBeLessThanOrEqual((await total(servers, 'evicted_keys')) - before);

    // The move asks for the memory once it has watched the traffic.
    const { usedMemory } = Keyspace.prototype;
    jest.spyOn(Keyspace.prototype, 'usedMemory').mockImplementationOnce(async function () {
      await servers.configure({ maxmemory: maxmemory - 200_000 });
      return usedMemory.call(this);
    });
    expect((await dryRun()).stdout).toMatch(/evicted by the server meanwhile +\d+\s+The server is at its maxmemory/);
    // The keys that make room for its connection are gone before it can count.
    expect((await dryRun()).stdout).toMatch(/at its maxmemory[^]*cannot\sbe\scounted/);
    const analysis = await inThisProcess(['analyze', '--samples', '40', '--watch', '0', '--url', servers.target.url]);
    expect(analysis.stderr).toMatch(/\d+ keys were evicted meanwhile/);
  });

  test('passes over traffic that it has fallen behind, says so, and goes on watching', async () => {
    const monitors = async () => (await servers.target.admin.client('LIST')).match(/^id=\d+(?= .*flags=O)/gm) ?? [];
    jest.replaceProperty(timing, 'watch', 3000);
    const result = servers.connect().packMove('n', { dryRun: true });
    const first = await until(async () => (await monitors())[0]);
    await servers.target.admin.ping();
    await sleep(20);
    // This process reads nothing until the server has run the script.
    const script = "for _ = 1, 300 do redis.call('EXISTS', string.rep('x', 10000)) end";
    execFileSync(servers.target.cli, ['-h', HOST, '-p', String(servers.target.port), 'eval', script, '0']);
    await until(async () => (await monitors()).some((id) => id !== first), 5000);
    await servers.connect().get('s:1');
    expect(await result).toMatchObject({
      obstacles: [{ code: 'UNROUTED_CLIENT' }],
      warnings: [expect.stringMatching(/some were passed over/)],
    });
  });
});
