import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer as createListener } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { fnv1a } from '../../lib';
import { count } from '../../lib/cli/flags';
import { inThisProcess, packhash } from '../support/cli';
import {
  expectHolds,
  infoNumber,
  pairs,
  range,
  TOPOLOGIES,
  until,
  useDeployment,
  useShortWaits,
  useThrowaways,
} from '../support/harness';
import { sessions } from '../support/records';
import { HOST } from '../support/servers';

useShortWaits();

const folder = mkdtempSync(join(tmpdir(), 'packhash-cli-'));
afterAll(() => rmSync(folder, { recursive: true }));

const argsFor = (servers, line) => [
  ...line.split(' '),
  ...['--url', servers.target.url, '--key-prefix', 'app:'],
  ...(servers.isCluster ? ['--cluster'] : []),
];

const tooWide = (text) => text.split('\n').filter((line) => line.length > 80);

const start = useThrowaways();
const record = (i) =>
  JSON.stringify({ kind: 'subscription', status: 'active', region: 'eu-west', renews: true, seats: i });

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);
  const run = (line) => inThisProcess(argsFor(servers, line));
  const json = async (line) => JSON.parse((await run(`${line} --json`)).stdout);

  test('takes keys in, looks after them, and lets them out', async () => {
    const redis = servers.connect({ keyPrefix: 'app:' });
    await Promise.all(range(500).map((i) => redis.set(`user:${i}`, record(i))));
    const file = join(folder, `${topology}.dict`);

    expect((await run('analyze --match user:* --samples 40 --watch 0')).stdout).toMatch(
      /^shape .*\nuser:<id> +string +500 /,
    );
    expect(await json(`train --match user:* --out ${file}`)).toMatchObject({
      bytes: readFileSync(file).length,
    });
    expect(await run(`train --out ${file}`)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('already exists'),
    });
    expect(await run('import user --prefix user: --expected-keys 1M')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^packhash: .*"user:packed"\n$/),
    });
    expect(await json(`import users --prefix user: --delete --expected-keys 1,000 --dictionary ${file}`)).toMatchObject(
      { imported: 500, deleted: 500 },
    );
    expect(await json('stats users')).toMatchObject({ entries: 500, buckets: 3, overflowEntries: 0, promoted: 0 });
    expect((await run('get users 7')).stdout).toBe(`${record(7)}\n`);
    expect((await run('set users new -5 ex 100 nx')).stdout).toBe('OK\n');
    expect(await json('del users 7 8 none')).toEqual({ deleted: 2 });
    expect(await run('get users 7')).toMatchObject({ code: 1, stdout: '' });
    expect([await json('sweep users'), (await json('repair users')).repaired]).toEqual([{ purged: 0 }, 0]);
    expect(await json('copy users other --buckets 2 --compact-keys')).toMatchObject({ written: 499 });
    expect((await run('export other --prefix user:')).stdout).toMatch(/^written +499\n$/);
    expect([await redis.get('user:9'), await redis.get('user:new')]).toEqual([record(9), '-5']);
  });

  test('analyze prints a plan, and on a cluster an import, that work as they stand, in 80 columns', async () => {
    const redis = servers.connect({ keyPrefix: 'app:', enableAutoPipelining: true });
    const keys = (i) => [`o'u[x]:${i}`, `o'u[x]:${i}:an-unusually-long-named-lock`];
    await Promise.all(range(500).flatMap((i) => keys(`{a}${i}`).map((key) => redis.set(key, i))));
    await Promise.all([...range(2000).map(() => redis.set(randomUUID(), 1)), redis.hset('profile', 'a', 1)]);
    await redis.packDefine('first', { buckets: 1 });
    const { stdout } = await run('analyze --samples 40 --watch 0');
    expect(tooWide(stdout)).toEqual([]);
    expect(stdout).toMatch(/^profile +hash +1 [^]*would save about [\d.]+ kB, \d+% of the [\d.]+ MB/m);

    const plan = JSON.parse(/^\{[^]*^\}/m.exec(stdout)[0]);
    const except = expect.arrayContaining(["o'u\\[x\\]:{a}*:an-unusually-long-named-lock"]);
    expect(Object.values(plan)).toContainEqual({ match: "o'u\\[x\\]:{a}*", except });
    await servers.connect({ keyPrefix: 'app:' }).packRoute(plan);
    expect(stdout).toContain(
      `npx ioredis-packhash move --routes routes.json${servers.isCluster ? ' --cluster' : ''} --key-prefix app:\n`,
    );

    expect(stdout.includes('ioredis-packhash proxy')).toBe(!servers.isCluster);

    // The UUIDs are too few for a route on a Cluster.
    const [, line] = /packhash (import(?:.*\\\n)*.*)/.exec(stdout) ?? [];
    expect([Object.keys(plan).length, line !== undefined]).toEqual(servers.isCluster ? [1, true] : [2, false]);
    if (!servers.isCluster) return;
    const words = execFileSync('/bin/sh', ['-c', `printf '%s\\n' ${line}`])
      .toString()
      .trim()
      .split('\n');
    expect((await inThisProcess(words, { REDIS_URL: servers.target.url })).stdout).toMatch(/^imported +2,000\n/);
  });

  test('compresses a namespace, an import and a copy, and shows the ratio', async () => {
    const redis = servers.connect({ keyPrefix: 'app:', enableAutoPipelining: true });
    const entries = new Map(range(300).map(sessions(0).entry));
    await Promise.all([...entries].map(([key, value]) => redis.set(`s:${key}`, value)));
    await run('import raw --prefix s: --buckets 4');
    expect((await run('stats raw')).stdout).toMatch(/^compress +no$[^]*Run\s+npx\s+ioredis-packhash\s+compress/m);
    expect(await json('import imported --prefix s:')).toMatchObject({ imported: 300 });
    expect(await json('copy raw copied --buckets 4 --compress')).toMatchObject({ written: 300 });
    expect((await run('compress raw')).stdout).toMatch(/^new model +yes\nentries +300\nrewritten +300\nvalues before/);

    for (const namespace of ['raw', 'imported', 'copied']) {
      const { stdout } = await run(`stats ${namespace}`);
      expect(stdout).toMatch(/^models +[\da-f]{6}, [\d.]+ kB$/m);
      expect(Number(/values are ([\d.]+) times smaller/.exec(stdout)[1])).toBeGreaterThan(3);
      expect([tooWide(stdout), /packhash\s+compress/.test(stdout)]).toEqual([[], false]);
      await expectHolds(redis, namespace, entries);
    }
    expect(await run('stats raw --compress')).toMatchObject({ code: 2 });
  });

  test('names stray keys, and leaves them', async () => {
    const redis = servers.connect({ keyPrefix: 'app:' });
    await redis.packDefine('n', { buckets: 64 });
    await redis.packSet('n', 'a', 1);
    const stray = `n:${(fnv1a('a') + 1) % 64}`;
    await redis.set(stray, 'mine');
    expect((await run('repair n')).stdout).toMatch(new RegExp(`Strays: .*\n  app:${stray}\n$`));
    const stderr = expect.stringMatching(new RegExp(`^packhash: Left alone.*: app:${stray}\\. `));
    expect(await run('clear n -y')).toEqual({ code: 1, stdout: 'Deleted 1 entry of "n"\n', stderr });
    expect(await json('drop n -y')).toEqual({ deleted: 0, strays: [`app:${stray}`] });
    expect(await servers.keys()).toEqual([`app:${stray}`]);
  });

  test('a move says what is in its way, and changes nothing', async () => {
    const redis = servers.connect({ keyPrefix: 'app:' });
    expect(await run('move n')).toMatchObject({ code: 1, stderr: expect.stringMatching(/no namespace.*packRoute/) });
    await redis.packDefine('unrouted', { buckets: 1 });
    expect(await run('move unrouted')).toMatchObject({ code: 1, stderr: expect.stringContaining('has no route') });

    await redis.packRoute('n', 's:*', { except: 's:*:lock' });
    await Promise.all([redis.set('s:1', 'a'), redis.set('s:1:lock', 'b'), redis.hset('s:2', 'a', 1)]);
    await redis.eval('return redis.call("GET", KEYS[1])', 1, 's:1');
    await until(async () => (await servers.keys('*:commands')).length > 0);
    const before = await servers.keys();
    const dry = await run('move n --dry-run');
    expect(dry.stdout).toMatch(
      /must have the route[^]*to move \(dry run\) +1\nleft, other types +1\n[^]*EVAL +app:s:1\n/,
    );
    expect([dry.code, tooWide(dry.stdout)]).toEqual([1, []]);
    expect(await run('move n')).toEqual({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(/^packhash: .*EVAL on "app:s:1".*--force moves anyway\n$/),
    });
    expect(await run('move n --force --rate 0')).toMatchObject({ code: 2, stderr: expect.stringContaining('rate') });
    expect((await run('stats n')).stdout).toMatch(/^route +app:s:\*\nexcept +app:s:\*:lock\nroute state +plain/m);
    expect(await servers.keys()).toEqual(before);
  });

  test('moves nothing out of a mistyped name, and opens data with no manifest after define', async () => {
    for (const line of ['export typo --prefix u:', 'copy typo other']) {
      expect(await run(line)).toMatchObject({ code: 1, stderr: expect.stringContaining('no namespace "typo"') });
    }
    expect(await servers.keys()).toEqual([]);
    await servers.connect().hset(`app:old:${fnv1a('a') % 37}`, 'a', 1);
    expect(await json('define old --buckets 37')).toMatchObject({ buckets: 37 });
    expect(await json('copy old new')).toMatchObject({ written: 1 });
  });

  test('lists, scans, clears and drops', async () => {
    const redis = servers.connect({ keyPrefix: 'app:' });
    expect(await run('list')).toEqual({ code: 0, stdout: '', stderr: expect.stringContaining('no namespace') });
    for (const name of ['users', 'odd']) await redis.packDefine(name, { buckets: 8 });
    await redis.packMset('users', pairs(2500));
    await redis.packMset('odd', ['two\nlines', 1, Buffer.of(0xff), 2]);
    await redis.packSet('odd', 'brief', 3, 'EX', 1000);
    await redis.set('notes:packhash', 'not a manifest');
    await servers.connect().packSet('elsewhere', 'a', 1);

    expect(await json('list')).toEqual([
      { namespace: 'odd', entries: 3, bytes: (await redis.packStats('odd')).bytes },
      { namespace: 'users', entries: 2500, bytes: (await redis.packStats('users')).bytes },
    ]);
    expect((await run('list')).stdout).toMatch(/^namespace +entries +memory\nodd +3 .*\nusers +2,500 +[\d.]+ kB\n$/);
    expect((await json('scan users')).sort()).toEqual([...pairs(2500).keys()].sort());
    expect([await json('scan users --match k249[0]'), await json('scan users --match x')]).toEqual([['k2490'], []]);
    expect((await run('scan odd')).stdout.split('\n').sort()).toEqual([
      '',
      '"two\\nlines"',
      'brief',
      '{"base64":"/w=="}',
    ]);
    expect((await json('ttl odd brief')).ttl).toBeGreaterThan(800);
    expect((await run('ttl users k1')).stdout).toBe('-1\n');
    expect(await run('ttl users none')).toMatchObject({ code: 1, stderr: expect.stringContaining('has no key') });

    for (const line of ['clear users', 'drop users']) {
      expect(await run(line)).toMatchObject({ code: 2, stderr: expect.stringMatching(/2,500 entries.*--yes/) });
    }
    expect([await json('clear users --yes'), await json('drop odd -y')]).toEqual([{ deleted: 2500 }, { deleted: 3 }]);
    expect(await json('list')).toMatchObject([{ namespace: 'users', entries: 0 }]);
  });

  test('names the namespaces that there are when nothing matches', async () => {
    const redis = servers.connect({ keyPrefix: 'app:' });
    await Promise.all([redis.packSet('sessions', 'a', 1), redis.packSet('carts', 'a', 1)]);
    await Promise.all(['user:1', 'user:1:lock', 'order:1'].map((key) => redis.set(key, 1)));
    const stderr = 'packhash: There is no namespace "sesions". This database has "carts", "sessions"\n';
    for (const [code, ...lines] of [
      [0, 'stats sesions', 'stats sesions --json', 'sweep sesions', 'repair sesions', 'del sesions a'],
      [1, 'get sesions a', 'ttl sesions a', 'scan sesions', 'clear sesions -y', 'drop sesions -y', 'compress sesions'],
    ]) {
      for (const line of lines) expect([line, await run(line)]).toMatchObject([line, { code, stderr }]);
    }
    expect(await run('import n --prefix Users:')).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/^packhash: No plain string key starts with "Users:"\..*packhash analyze/),
    });
    expect((await run('import n --prefix user: --match 1')).stderr).toContain('the whole key');
    expect(await run('import n --prefix user: --match *[0-9] --delete')).toMatchObject({ code: 0, stderr: '' });
    expect(await json('scan n')).toEqual(['1']);
    expect([await redis.get('user:1:lock'), await redis.get('order:1')]).toEqual(['1', '1']);
  });

  test('does not export a route onto its own keys', async () => {
    const redis = servers.connect({ keyPrefix: 'app:' });
    await redis.packRoute('n', 's:*', { start: 'packed' });
    await redis.set('s:1', 'a');
    expect(await run('export n --prefix s:')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('move --back'),
    });
    expect(await servers.keys('app:s:*')).toEqual([]);
    expect(await json('export n --prefix backup:')).toMatchObject({ written: 1 });
  });

  test('an import that is killed can run again', async () => {
    const redis = servers.connect({ keyPrefix: 'app:', enableAutoPipelining: true });
    const entries = pairs(servers.isCluster ? 3000 : 10_000);
    // On a busy machine the import can finish before it is killed.
    await until(async () => {
      await servers.onAll('flushall');
      await Promise.all([...entries].map(([key, value]) => redis.set(`u:${key}`, value)));
      const first = packhash(argsFor(servers, 'import n --prefix u: --delete --buckets 8'));
      await until(() => redis.exists('n:0'));
      first.child.kill('SIGKILL');
      await first;
      return (await servers.keys('app:u:*')).length > 1000;
    });
    expect((await json('import n --prefix u: --delete')).imported).toBeGreaterThan(0);
    await expectHolds(redis, 'n', entries);
    expect(await servers.keys('app:u:*')).toEqual([]);
  });

  test('says when --cluster is missing or wrong', async () => {
    const result = await inThisProcess([
      'stats',
      'n',
      '--url',
      servers.target.url,
      ...(servers.isCluster ? [] : ['--cluster']),
    ]);
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining('--cluster') });
  });
});

describe('wording', () => {
  const servers = useDeployment();
  const run = (line) => inThisProcess(argsFor(servers, line));

  test('says before a drop that the entries are the keys of a route', async () => {
    const redis = servers.connect({ keyPrefix: 'app:' });
    await redis.packRoute('n', 's:*', { start: 'packed' });
    expect((await run('drop n')).stderr).toMatch(/^packhash: Delete 0 entries/);
    await redis.set('s:1', 'a');
    expect((await run('drop n')).stderr).toMatch(/"app:s:\*" are packed here.*--back first\. Delete 1 entry/);
  });

  test('explains a pattern given for a namespace, and a prefix for a pattern', async () => {
    expect((await run('stats orders')).stderr).toContain('"orders". Check the name');
    await servers.connect({ keyPrefix: 'app:' }).packRoute('packed:sess', 'sess:*');
    for (const name of ['sess', 'sess:', 'sess:*', 'app:sess:*']) {
      expect((await run(`move ${name}`)).stderr).toContain('"app:sess:*" are routed to the namespace "packed:sess"');
    }
    expect((await run('get packed:sess a')).stderr).toMatch(/has no key "a"\. npx ioredis-packhash scan/);
    expect((await run('analyze --watch 0 --match sess:')).stderr).toContain('such as "sess:*"');
  });

  test('names quotation marks and white space in an address', async () => {
    const { url } = servers.target;
    expect((await inThisProcess(['list', '--url', `"${url}"`])).stderr).toContain('quotation mark');
    expect((await inThisProcess(['list', '--url', url.replace('//', '// ')])).stderr).toContain('white space');
  });

  test('analyze and list fit 80 columns when the prefixes are long', async () => {
    const redis = servers.connect({ keyPrefix: 'app:', enableAutoPipelining: true });
    const prefix = 'production:feature_flags:{tenant}:';
    await Promise.all(range(500).map((i) => redis.set(prefix + i, record(i))));
    await redis.packDefine('first', { buckets: 1 });
    const { stdout } = await run('analyze --samples 40 --watch 0');
    expect([tooWide(stdout), stdout]).toEqual([[], expect.stringContaining('  npx ioredis-packhash move ')]);
    await redis.packRoute(JSON.parse(/^\{[^]*^\}/m.exec(stdout)[0]));
    const list = (await run('list')).stdout;
    expect([tooWide(list), list]).toEqual([[], expect.stringContaining(`\n  route app:${prefix}* (plain)\n`)]);
  });
});

if (TOPOLOGIES.includes('cluster'))
  describe('a route that was taken from one server to a cluster', () => {
    const [single, cluster] = ['standalone', 'cluster'].map((topology) => useDeployment(topology));

    test('can be exported to its own keys', async () => {
      const [from, to] = [single.connect(), cluster.connect()];
      const routed = single.connect({ keyPrefix: 'app:' });
      await routed.packRoute('n', 's:*', { start: 'packed' });
      await routed.set('s:1', 'a');
      for (const key of await single.keys()) await to.restore(key, 0, await from.dumpBuffer(key));
      expect(await inThisProcess(argsFor(cluster, 'export n --prefix s:'))).toMatchObject({ code: 0 });
      expect(await to.get('app:s:1')).toBe('a');
    });
  });

describe('move', () => {
  const deployments = Object.fromEntries(TOPOLOGIES.map((topology) => [topology, useDeployment(topology)]));
  const entries = new Map(range(300).map(sessions(0).entry));
  const fill = (redis) => Promise.all([...entries].map(([key, value]) => redis.set(`s:${key}`, value, 'EX', 9999)));

  test.each(TOPOLOGIES)('can be killed, run again and undone, on a %s', async (topology) => {
    const servers = deployments[topology];
    const run = (line) => inThisProcess(argsFor(servers, line));
    const plainKeys = async () => (await servers.keys('app:s:*')).length;
    const [redis, unrouted] = range(2).map(() => servers.connect({ keyPrefix: 'app:' }));
    const expectAll = async (client) =>
      expect(await Promise.all([...entries.keys()].map((key) => client.get(`s:${key}`)))).toEqual([
        ...entries.values(),
      ]);
    await fill(unrouted);
    // On a Cluster each move waits once more, so that one starts further on.
    await redis.packRoute('n', 's:*', { start: servers.isCluster ? 'packed' : 'plain' });
    if (!servers.isCluster) await redis.eval('return 1', 1, 's:1');

    const first = packhash(argsFor(servers, 'move n --rate 20 --force'));
    await until(async () => (await plainKeys()) < entries.size, 120_000);
    first.child.kill('SIGKILL');
    const { stderr } = await first;
    expect(stderr).toMatch(/^A move packs .* app:s:\* into n[^]*at most 20 keys[^]*must have the route[^]*Moving/);
    expect(await plainKeys()).toBeGreaterThan(0);
    await expectAll(redis);

    const again = await run('move n');
    expect(again.stdout).toMatch(
      /^keys moved +\d+\nserver memory before .*B\nserver memory after .*B\nroute state +packed\n\n[^]*--watch/,
    );
    expect([again.code, await plainKeys(), await redis.packCount('n')]).toEqual([0, 0, entries.size]);
    await expectAll(redis);

    const back = await run('move n --back --json');
    expect(JSON.parse(back.stdout)).toMatchObject({ moved: entries.size, state: 'plain' });
    expect(tooWide(stderr + back.stderr)).toEqual([]);
    await expectAll(unrouted);
    expect(await unrouted.ttl(`s:${[...entries.keys()][0]}`)).toBeGreaterThan(9000);
  });

  test('fails if the server goes away while it learns', async () => {
    const servers = await start();
    await fill(servers.connect({ keyPrefix: 'app:' }));
    await servers.connect({ keyPrefix: 'app:' }).packRoute('n', 's:*', { start: 'packed' });
    await servers.onAll('config', 'resetstat');
    const moving = packhash(argsFor(servers, 'move n --rate 10'));
    // It has then read its samples, or nearly all of them.
    await until(async () =>
      /cmdstat_(?:get|mget|getrange):calls=\d{3}/.test((await servers.onAll('info', 'commandstats')).join()),
    );
    await servers.target.kill();
    expect(await moving).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('packhash: ') });
  });
});

test('uses the password and the database of the URL, and prints no password', async () => {
  const servers = await start('standalone', { requirepass: 's3cret/x' });
  const at = `${HOST}:${servers.target.port}`;
  expect(await inThisProcess(['set', 'n', 'a', '1', '--url', ` :s3cret%2Fx@${at}/3\r\n`])).toMatchObject({ code: 0 });
  expect(await servers.connect({ password: 's3cret/x', db: 3 }).packGet('n', 'a')).toBe('1');

  for (const [args, code, message, env] of [
    [['--url', `redis://:s3cret-wrong@${at}`], 1, 'WRONGPASS'],
    [['--url', `redis://${at}`], 1, 'NOAUTH'],
    [['--url', `redis://:s3cret%2Fx@${at}/99`], 1, 'DB index'],
    [['--url', `redis://:s3cret/x@${at}`], 2, '%2F'],
    [['--url', `redis://${at}?s3cret@${at}`], 2, '%3F'],
    [['--url', `redis://${at}#s3cret@${at}`], 2, '%23'],
    [['--timeout', '0'], 2, 'seconds above 0'],
    [[`--urll=redis://:s3cret/x@${at}`], 2, 'unknown option'],
    [['--password=s3cret'], 2, "unknown option '--password'"],
    [['-as3cret'], 2, "unknown option '-a'"],
    [['--url', 'http://s3cret'], 2, 'redis://user:password@host'],
    [['--buckets', `user:s3cret@${at}`], 2, 'whole number'],
    [[], 2, 'REDIS_URL'],
    [[], 2, 'REDIS_URL', { REDIS_URL: '' }],
  ]) {
    const result = await inThisProcess(['stats', 'n', ...args], env);
    expect(result).toEqual({
      code,
      stdout: '',
      stderr: expect.stringMatching(new RegExp(`^packhash: .*${message}.*\n$`)),
    });
    expect(result.stderr).not.toContain('s3cret');
  }
  for (const misplaced of [`redis://:s3cret@${at}`, `redis://:${'s3cret'.repeat(12)}@${at}`]) {
    for (const args of [[misplaced], ['export', misplaced, '--prefix', 'u:'], ['stats', misplaced]]) {
      const { stdout, stderr } = await inThisProcess([...args, '--url', `redis://:s3cret%2Fx@${at}`]);
      expect(stdout + stderr).toMatch(/no namespace|unknown command/);
      expect(stdout + stderr).not.toContain('s3cret');
    }
  }
  await servers.target.kill();
  expect(await packhash(['stats', 'n', '--url', at])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('ECONNREFUSED'),
  });
});

test('takes the addresses that ioredis takes', async () => {
  const socket = join(folder, 'redis@test.sock');
  const servers = await start('standalone', { unixsocket: socket, requirepass: 'p@ss' });
  const at = `${HOST}:${servers.target.port}`;
  await servers.connect({ password: 'p@ss', db: 2, keyPrefix: 'app:' }).packSet('n', 'a', 'found');
  const query = 'password=p@ss&keyPrefix=app:';
  for (const url of [
    `redis://${at}/2?family=0&${query}`,
    `valkey://:p%40ss@${at}?db=2&keyPrefix=app:&connectionName=web`,
    `//${at}/2?${query}`,
    `${at}?db=2&${query}`,
    `${socket}?db=2&${query}`,
    `unix://${socket}?db=2&${query}`,
  ]) {
    expect([url, await inThisProcess(['get', 'n', 'a', '--url', url])]).toEqual([
      url,
      { code: 0, stdout: 'found\n', stderr: '' },
    ]);
  }
  const { code, stderr } = await inThisProcess(['list', '--url', `redis://${at}/first`]);
  expect([code, stderr]).toEqual([2, expect.not.stringContaining('%2F')]);
});

// A process of its own shows that nothing keeps it from ending.
test.each([
  ['redis', inThisProcess],
  ['rediss', packhash],
])('gives up on a %s:// server that accepts and does not answer', async (scheme, run) => {
  const listener = createListener((socket) => socket.on('error', () => {}).resume());
  await once(listener.listen(0, HOST), 'listening');
  const result = await run(['list', '--timeout', '0.3', '--url', `${scheme}://${HOST}:${listener.address().port}`]);
  listener.close();
  expect(result).toMatchObject({ code: 1, stderr: expect.stringMatching(/no answer within 0.3 s.*--timeout/) });
});

test.each(TOPOLOGIES)('gives up on a %s that stops answering', async (topology) => {
  const servers = await start(topology);
  await servers.onAll('client', 'pause', 170_000, 'write');
  const where = ['--url', servers.target.url, ...(servers.isCluster ? ['--cluster'] : [])];
  expect(await packhash(['set', 'n', 'a', '1', '--timeout', '1', ...where])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/no answer within 1 s.*--timeout/),
  });
});

test('asks on a terminal before it deletes', async () => {
  const servers = await start();
  const redis = servers.connect();
  await redis.packSet('n', 'a', 1);
  for (const [answer, code, left] of [
    ['', 1, '1'],
    ['\n', 1, '1'],
    ['no\n', 1, '1'],
    ['Y\n', 0, null],
  ]) {
    const asking = inThisProcess(['drop', 'n', '--url', servers.target.url], {}, answer);
    expect(await asking).toMatchObject({ code, stderr: expect.stringContaining('Delete 1 entry of "n" and its') });
    expect(await redis.packGet('n', 'a')).toBe(left);
  }
});

test('prints its help in 80 columns', async () => {
  for (const command of [[], ['move'], ['import']]) {
    const { code, stdout } = await inThisProcess([...command, '--help']);
    expect([code, stdout.startsWith('Usage: packhash'), tooWide(stdout)]).toEqual([0, true, []]);
  }
});

test('prints its version', async () => {
  const { version } = JSON.parse(readFileSync(join(__dirname, '../../package.json')));
  expect(await inThisProcess(['--version'])).toEqual({ code: 0, stdout: `${version}\n`, stderr: '' });
});

test.each([
  ['allkeys-lru', /evicted \d+ keys.*Raise maxmemory/],
  ['noeviction', /OOM.*Raise maxmemory/],
])('an import on a full server under %s fails, and says what to do', async (policy, message) => {
  const servers = await start('standalone', { 'maxmemory-policy': policy });
  const redis = servers.connect();
  await redis.mset(new Map(range(15_000).map((i) => [`u:${i}`, 'x'.repeat(60)])));
  await servers.configure({ maxmemory: (await infoNumber(redis, 'memory', 'used_memory')) - 200_000 });
  expect(
    await inThisProcess(['import', 'n', '--prefix', 'u:', '--no-compress', '--url', servers.target.url]),
  ).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(message),
  });
});

test('names the host in a TLS handshake', async () => {
  const names = [];
  const listener = createServer({ SNICallback: (name, done) => done(new Error(`${names.push(name)}`)) });
  await once(listener.listen(0, HOST), 'listening');
  await inThisProcess(['stats', 'n', '--url', `rediss://localhost:${listener.address().port}`]);
  listener.close();
  expect(names).toEqual(['localhost']);
});

test('asks what a star at the end of a prefix means', async () => {
  expect(await inThisProcess(['import', 'n', '--prefix', 'user:*'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('not a pattern'),
  });
});

test('reads counts as people write them', () => {
  for (const text of ['1100000', '1,100,000', '1_100_000', '1 100 000', '1.1e6', '1.1M', ' 1100k '])
    expect(count(text)).toBe(1_100_000);
  for (const text of ['1.000', '1,5', '', '-1', 'many']) expect(() => count(text)).toThrow('whole number');
});
