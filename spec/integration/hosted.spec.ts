// The restrictions of hosted servers and proxies, each put on a local server.
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import {
  expectHolds,
  failure,
  infoNumber,
  limits,
  pairs,
  range,
  TOPOLOGIES,
  until,
  useDeployment,
  useThrowaways,
} from '../support/harness';
import { testBehindProxy, useEverything } from '../support/hosted';
import { HANG_UP, isScript, prelude, refuseInScripts, useProxies } from '../support/proxies';
import { startServer } from '../support/servers';
import { ROOT } from '../support/setup';

const start = useThrowaways();
const proxies = useProxies();

const without = (...commands) => ({ args: commands.flatMap((command) => ['--rename-command', command, '']) });
const warningsOf = async (redis, name) => (await redis.packStats(name)).warnings.map(({ code }) => code);

describe('without CONFIG', () => {
  /** How many bytes `work` sends to a replica. */
  async function replicated(servers, work) {
    const offset = () => infoNumber(servers.admins[0], 'replication', 'master_repl_offset');
    const before = await offset();
    await work();
    return (await offset()) - before;
  }

  async function startWithReplica(config = {}) {
    const servers = await start('standalone', { 'repl-ping-replica-period': 3600, ...config }, without('CONFIG'));
    await start('standalone', { replicaof: `${servers.target.host} ${servers.target.port}` });
    await until(async () => (await servers.admins[0].info('replication')).includes('state=online'));
    return servers;
  }

  test.each([512, 128])('one probe of under 20 KB serves all namespaces, with a limit of %i', async (entries) => {
    const servers = await startWithReplica(limits(entries));
    const redis = servers.connect();
    const writeAll = () => Promise.all(range(50).map((i) => redis.packSet(`n${i}`, 'a', 1)));
    const cold = await replicated(servers, () => redis.packSet('first', 'a', 1));
    await writeAll();
    const warm = await replicated(servers, writeAll);
    redis.disconnect(true);
    await new Promise((resolve) => redis.once('ready', resolve));
    const probe = (await replicated(servers, writeAll)) - warm;
    expect(cold).toBeLessThan(20_000);
    expect(probe).toBeGreaterThan(1000);
    expect(probe).toBeLessThan(20_000);

    await redis.packDefine('fixed', { buckets: 1, grow: false });
    await expect(redis.packMset('fixed', pairs(entries + 1))).rejects.toThrow(`takes ${entries}`);
    await expect(redis.packSet('fixed', 'a', 'x'.repeat(65))).rejects.toThrow('takes 64');
  });

  test('nothing is probed if the options give both limits, or for a read', async () => {
    const servers = await startWithReplica();
    const redis = servers.connect();
    expect(await replicated(servers, () => Promise.all([redis.packGet('m', 'a'), redis.packStats('m')]))).toBe(0);
    const bytes = await replicated(servers, async () => {
      await redis.packDefine('n', { maxListpackEntries: 128, maxListpackValue: 64 });
      await redis.packSet('n', 'a', 1);
    });
    expect(bytes).toBeLessThan(400);
  });
});

describe('without CONFIG, OBJECT and MEMORY', () => {
  test('the stock limits are assumed, and stats says so', async () => {
    const servers = await start('standalone', limits(128), without('CONFIG', 'OBJECT', 'MEMORY'));
    const redis = servers.connect();
    await useEverything(redis, 'n');
    expect(await redis.packStats('n')).toMatchObject({ promoted: null, bytes: null });
    expect(await warningsOf(servers.connect(), 'n')).toContain('LIMITS_ASSUMED');

    await redis.packDefine('one', { buckets: 1 });
    await redis.packMset('one', pairs(1000));
    const sizes = await Promise.all((await servers.keys('one:*}*')).map((leaf) => redis.hlen(leaf)));
    expect(sizes.reduce((sum, size) => sum + size)).toBe(1000);
    expect(Math.max(...sizes)).toBeLessThanOrEqual(128);
    await redis.packDefine('fixed', { buckets: 1, grow: false });
    await expect(redis.packMset('fixed', pairs(129))).rejects.toThrow('takes 128');
  });

  test('stats has no such warning once the options give the limits', async () => {
    const redis = (await start('standalone', {}, without('CONFIG', 'OBJECT'))).connect();
    await redis.packDefine('n', { maxListpackEntries: 512, maxListpackValue: 64 });
    await redis.packSet('n', 'a', 1);
    expect(await warningsOf(redis, 'n')).toEqual([]);
  });

  test.each([
    ['an error in other words', new Error('SORRY not on this plan')],
    ['an empty list', []],
    ['hanging up', HANG_UP],
  ] as const)('CONFIG may be refused by %s', async (_way, refusal) => {
    const refuseObject = refuseInScripts('OBJECT');
    const proxy = await proxies.small((name, args) => (name === 'config' ? refusal : refuseObject(name, args)));
    const redis = proxy.connect();
    await redis.packDefine('n', { buckets: 4 });
    expect(await redis.packSet('n', 'a', 1)).toBe('OK');
    expect(await warningsOf(redis, 'n')).toEqual(['LIMITS_ASSUMED']);
    expect(proxy.seen.filter(({ name }) => name === 'config').length).toBeLessThan(3);
  });
});

describe('restricted scripts', () => {
  test('no script goes out without a key', async () => {
    const proxy = await proxies.small((name) => (name === 'config' ? new Error('ERR unknown command') : undefined));
    const redis = proxy.connect();
    await redis.packDefine('n', { buckets: 4 });
    await useEverything(redis, 'n');
    await redis.set('user:1', 'a');
    await redis.packAnalyze({ watch: 0 });
    await redis.packImport('users', { prefix: 'user:' });
    await redis.packExport('users', { prefix: 'user:' });
    await redis.packRepair('n');
    await redis.packDrop('n');
    const keyCounts = proxy.seen.filter(({ name }) => isScript(name)).map(({ args }) => Number(args[1]));
    expect(Math.min(...keyCounts)).toBe(1);
  });

  async function expectDeadlinesWork(redis, serverTime) {
    await redis.packDefine('n', { buckets: 4 });
    await redis.packSet('n', 'long', 1, 'EX', 100);
    await redis.packSet('n', 'short', 1, 'PX', 30);
    expect(Math.abs((await redis.packPexpiretime('n', 'long')) - (serverTime() + 100_000))).toBeLessThan(10_000);
    await until(async () => (await redis.packGet('n', 'short')) === null);
    expect(await redis.packCount('n')).toBe(1);
    await redis.packSweep('n');
    expect(await redis.packStats('n')).toMatchObject({ entries: 1, expiredEntries: 0 });
  }

  test('deadlines work on a server with no TIME at all', async () => {
    await expectDeadlinesWork((await start('standalone', {}, without('TIME'))).connect(), Date.now);
  });

  test("deadlines follow the server's clock if only scripts are refused TIME", async () => {
    const serverTime = () => Date.now() + 3_600_000;
    const refuseTime = refuseInScripts('TIME');
    const time = () => [String(Math.floor(serverTime() / 1000)), String((serverTime() % 1000) * 1000)];
    const proxy = await proxies.small((name, args) => (name === 'time' ? time() : refuseTime(name, args)));
    await expectDeadlinesWork(proxy.connect(), serverTime);
  });
});

describe('a server that cannot hold the data is refused before anything is stored', () => {
  test.each([
    ['writes 1 as 1.0', `local function tostring(x) return x == 1 and '1.0' or _G.tostring(x) end`],
    ['has no struct library', 'local struct'],
  ])('a Lua that %s', async (_what, lua) => {
    const proxy = await proxies.small(prelude(lua));
    await expect(proxy.connect().packSet('n', 'a', 1)).rejects.toMatchObject(failure('UNSUPPORTED_SERVER', /Lua 5\.1/));
    expect(await proxy.shards[0].admin.dbsize()).toBe(0);
  });

  test('Kvrocks, which has neither listpacks nor OBJECT ENCODING', async () => {
    const replies = { config: [], info: '# Server\r\nkvrocks_version:2.13.0\r\n' };
    const proxy = await proxies.small((name, args) => replies[name] ?? refuseInScripts('OBJECT')(name, args));
    const refusal = failure('UNSUPPORTED_SERVER', /no listpacks.*Kvrocks/);
    await expect(proxy.connect().packSet('n', 'a', 1)).rejects.toMatchObject(refusal);
    expect(await proxy.shards[0].admin.dbsize()).toBe(0);
  });

  test.each([{}, { maxListpackEntries: 128, maxListpackValue: 64 }])(
    'MemoryDB Multi-Region, which has no TTLs, with the options %j',
    async (options) => {
      const servers = await start('standalone', {}, without('CONFIG', 'OBJECT', 'PTTL', 'PEXPIREAT'));
      const refusal = failure('UNSUPPORTED_SERVER', /PTTL.*MemoryDB Multi-Region/);
      await expect(servers.connect().packDefine('n', options)).rejects.toMatchObject(refusal);
      await expect(servers.connect().packSet('n', 'a', 1)).rejects.toMatchObject(refusal);
      expect(await servers.keys()).toEqual([]);
    },
  );

  test('no listpacks', async () => {
    const servers = await start('standalone', limits(0), without('CONFIG'));
    const refusal = failure('UNSUPPORTED_SERVER', /no listpacks/);
    await expect(servers.connect().packSet('n', 'a', 1)).rejects.toMatchObject(refusal);
    await expect(servers.connect().packDefine('n')).rejects.toMatchObject(refusal);
    expect(await servers.keys()).toEqual([]);
  });
});

describe('shards behind one endpoint that refuses a script on two slots', () => {
  let node;
  beforeAll(async () => {
    node = await startServer({ 'cluster-enabled': 'yes' });
    await node.admin.cluster('ADDSLOTS', ...range(16384));
    await until(async () => (await node.admin.cluster('INFO')).includes('cluster_state:ok'));
  });
  afterAll(() => node.stop());
  afterEach(() => node.admin.client('KILL', 'TYPE', 'normal'));

  const connect = (options = {}) => node.connect({ retryStrategy: null, ...options });

  test.each([false, true])('a plain client works, with auto-pipelining %s', async (enableAutoPipelining) => {
    const redis = connect({ enableAutoPipelining });
    if (enableAutoPipelining) await redis.packDefine('n', { buckets: 50 });
    await useEverything(redis, 'n');
    const slots = await Promise.all((await redis.keys('n:*')).map((key) => redis.cluster('KEYSLOT', key)));
    expect(new Set(slots).size).toBeGreaterThan(25);
    await redis.packDrop('n');
    expect(await redis.dbsize()).toBe(0);
  });

  test('namespaces with different hash tags never share a script', async () => {
    const redis = connect();
    for (const name of ['{a}', '{b}']) await redis.packDefine(name, { buckets: 4 });
    await Promise.all([useEverything(redis, '{a}'), useEverything(redis, '{b}')]);
    await Promise.all([redis.packDrop('{a}'), redis.packDrop('{b}')]);
  });

  test('import and repair work', async () => {
    const redis = connect();
    await Promise.all(range(20).map((i) => redis.set(`user:k${i}`, `v${i}`)));
    expect(await redis.packImport('users', { prefix: 'user:', delete: true })).toMatchObject({ imported: 20 });
    await expectHolds(redis, 'users', pairs(20));
    expect(await redis.packRepair('users')).toEqual({ repaired: 0, needGrow: 0, orphans: 0 });
  });
});

describe('behind a proxy that answers what it does not know with an error', () => {
  testBehindProxy(() => proxies.small(envoy, 3));
});

function envoy(name) {
  return /^(config|scan|info|time)$/.test(name) ? new Error(`ERR unsupported command ${name}`) : undefined;
}

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);

  test('reads go on while writes are paused, from Redis 7 on', async () => {
    const redis = servers.connect();
    await redis.packSet('n', 'a', 1, 'EX', 100);
    await redis.packDefine('{tagged}');
    const [hasReadOnlyScripts] = await servers.admins[0].command('INFO', 'eval_ro');
    const fresh = servers.connect();
    await servers.onAll('client', 'pause', hasReadOnlyScripts ? 60_000 : 50, 'write');
    const reads = (client) => [
      client.packGet('n', 'a'),
      client.packMget('n', 'a', 'b'),
      client.packExists('n', 'a'),
      client.packTtl('n', 'b'),
      client.packGet('{tagged}', 'a'),
      client.packGet('unknown', 'a'),
      client.packCount('n'),
    ];
    const replies = await Promise.all([redis, fresh].map((client) => Promise.all(reads(client))));
    const write = redis.packSet('n', 'a', 2);
    if (hasReadOnlyScripts) expect(await fresh.packGet('n', 'a')).toBe('1');
    await servers.onAll('client', 'unpause');
    expect(replies).toEqual(range(2).map(() => ['1', ['1', null], 1, -2, null, null, 1]));
    expect(await write).toBe('OK');
  }, 30_000);

  test.each([0, 12_000])('the first use of a new namespace takes a few scripts, beside %i keys', async (count) => {
    const redis = servers.connect();
    await redis.eval("for i = 1, ARGV[1] do redis.call('SET', KEYS[1] .. i, 1) end", 1, '{other}', count);
    await redis.packGet('other', 'a');
    expect(await servers.scriptsDuring(() => redis.packGet('n', 'a'))).toBeLessThan(15);
    expect(await servers.scriptsDuring(() => redis.packSet('n', 'a', 1))).toBeLessThan(15);
  });
});

describe('what docs/operating.md says', () => {
  const servers = useDeployment();
  const page = readFileSync(join(ROOT, 'docs/operating.md'), 'utf8');
  const quoted = (text) => [...text.matchAll(/`(.+?)`/g)].map(([, code]) => code);
  const cellOf = (row) => new RegExp(`^\\| ${row} +\\|(.*)`, 'm').exec(page)[1];

  test('the example for prom-client counts hits, misses and failures', async () => {
    const program = `import { Redis } from 'ioredis'; import 'ioredis-packhash'; import { register } from 'prom-client';
      ${/^```js\n([^`]*prom-client[^`]*)^```/m.exec(page)[1]}
      const redis = new Redis(process.env.REDIS_URL);
      await redis.packSet('users', 1, 'Ada');
      await redis.packMget('users', 1, 2, 3);
      await redis.pipeline().packGet('users', 1).packIncr('users', 1).exec();
      await redis.quit();
      console.log(await register.metrics());`;
    const options = { cwd: ROOT, env: { REDIS_URL: servers.target.url } };
    const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', program], options);
    expect(stdout.split('\n').filter((line) => /^pack_(lookups_total|call_seconds_count)/.test(line))).toEqual([
      'pack_lookups_total{namespace="users",result="hit"} 2',
      'pack_lookups_total{namespace="users",result="miss"} 2',
      'pack_call_seconds_count{namespace="users",command="set",failed="false"} 1',
      'pack_call_seconds_count{namespace="users",command="mget",failed="false"} 1',
      'pack_call_seconds_count{namespace="users",command="get",failed="false"} 1',
      'pack_call_seconds_count{namespace="users",command="incr",failed="true"} 1',
    ]);
  });

  test('the commands that the ACL table lists are enough', async () => {
    const table = /\| Reads and scans[^]*?\| The server's limits/.exec(page)[0];
    const allowed = [...table.matchAll(/`(\w+)`/g)].map(([, command]) => `+${command}`);
    await servers.onAll('acl', 'setuser', 'basic', 'on', '>pw', '~n:*', '+object', ...allowed);
    const redis = servers.connect({ username: 'basic', password: 'pw', enableReadyCheck: false });
    await redis.packDefine('n', { buckets: 1, grow: false });
    await redis.packMset('n', 'a', 1, 'b', 2);
    await redis.packDefine('n', { grow: true });
    await Promise.all(Array.from({ length: 300 }, (_, i) => redis.packSet('n', i, 'x'.repeat(i), 'EX', 100)));
    const calls = [
      redis.packExpire('n', 'a', 5),
      redis.packPersist('n', 'a'),
      redis.packIncrbyfloat('n', 'a', 0.5),
      redis.packIncrby('n', 'b', 2 ** 52),
      redis.packDel('n', 7),
    ];
    expect(await Promise.all(calls)).toEqual([1, 1, '1.5', 2 ** 52 + 2, 1]);
    expect([
      await redis.packCount('n'),
      (await redis.packScan('n', 0, 'COUNT', 999))[1].length,
      await redis.packDrop('n'),
    ]).toEqual([301, 301, 'OK']);
  });

  test('the commands that the ACL table adds are enough for compress, and for a route', async () => {
    const commands = ['Reads and scans', 'Writes', 'Compression', 'Routes'].flatMap((row) => quoted(cellOf(row)));
    const known = (await servers.admins[0].command('INFO', ...commands)).flatMap((info) => (info ? `+${info[0]}` : []));
    await servers.onAll('acl', 'setuser', 'least', 'on', '>pw', '~*', ...known);
    const redis = servers.connect({ username: 'least', password: 'pw', enableReadyCheck: false });
    const entries = pairs(1000, (i) => JSON.stringify({ id: i, name: `user ${i}`, role: 'reader', isActive: true }));
    await redis.packMset('records', entries);
    await redis.packCompress('records');
    expect(await redis.packDefine('records')).toMatchObject({ models: [expect.any(String)] });
    await expectHolds(redis, 'records', entries);

    await servers.admins[0].set('user:1', 'plain', 'EX', 100);
    await redis.packRoute('routed', 'user:*');
    expect([await redis.getset('user:1', 'a'), await redis.incr('user:2')]).toEqual(['plain', 1]);
  });

  test('a small namespace saves memory, with an estimate or without', async () => {
    const redis = servers.connect();
    await redis.packDefine('sized', { expectedKeys: 500 });
    const write = (i) => [
      redis.setex(`plain:${i}`, 100, i),
      ...['n', 'sized'].map((n) => redis.packSetex(n, i, 100, i)),
    ];
    await Promise.all(range(500).flatMap(write));
    const usages = await Promise.all(range(500).map((i) => redis.memory('USAGE', `plain:${i}`)));
    const plain = usages.reduce((sum, bytes) => sum + bytes);
    expect((await redis.packStats('n')).bytes).toBeLessThan(plain * 0.75);
    expect((await redis.packStats('sized')).bytes).toBeLessThan(plain * 0.75);
  });
});
