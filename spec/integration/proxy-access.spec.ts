// Who gets in through the proxy, and where it listens.
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createClient } from 'redis';
import { serve } from '../../lib/proxy';
import { placeOf } from '../../lib/proxy/listen';
import { inThisProcess, packhash } from '../support/cli';
import { failure, useDeployment, useThrowaways } from '../support/harness';
import { addressOf, bulk, frame, PACKED_PLAN, useProxies } from '../support/raw';
import { HOST, nextPort } from '../support/servers';

const servers = useDeployment();
const start = useThrowaways();
const { rawClient, startProxy } = useProxies();

const folder = mkdtempSync(join(tmpdir(), 'packhash-proxy-'));
const planFile = join(folder, 'routes.json');
writeFileSync(planFile, JSON.stringify(PACKED_PLAN));
afterAll(() => rmSync(folder, { recursive: true }));

const [OK, PASSWORD, SECRET] = ['+OK\r\n', 'p@ss/word', 'the secret value'];

/** A server with a password, a proxy that knows it, and packed keys. */
async function guarded() {
  const deployment = await start('standalone', { requirepass: PASSWORD });
  const url = `redis://:${encodeURIComponent(PASSWORD)}@${HOST}:${deployment.target.port}`;
  const proxy = await startProxy({ url });
  const owner = proxy.connect();
  await owner.inTurn(['auth', PASSWORD], ['set', 'k:secret', SECRET], 'set k:own 1', ['hset', 'k:hash', 'f', SECRET]);
  await owner.inTurn('quit');
  const admin = deployment.connect({ password: PASSWORD });
  return { url, proxy, admin, direct: () => rawClient(deployment.target.port) };
}

const READS = [
  ...['get k:secret', 'mget k:own k:secret', 'getex k:secret', 'getdel k:secret', 'getset k:secret x', 'dump k:secret'],
  ...['getrange k:secret 0 -1', 'strlen k:secret', 'exists k:secret', 'ttl k:secret', 'type k:secret'],
  ...['copy k:secret k:own replace', 'rename k:secret k:own', 'hgetall k:hash', 'hget k:hash f', 'hscan k:hash 0'],
];

test('a client that has not authenticated gets what the server gives it, also after RESET', async () => {
  const { proxy, direct } = await guarded();
  const attempts = [...READS, 'keys *', 'scan 0', 'multi', 'get k:secret', 'exec', 'select 1', 'hello 3'];
  const play = (client) => client.pipeline(...attempts, ['auth', PASSWORD], 'ping', 'reset', ...attempts);
  const replies = await play(proxy.connect());
  expect(replies).toEqual(await play(direct()));
  expect(replies.slice(0, READS.length)).toEqual(READS.map(() => expect.stringMatching(/^-NOAUTH/)));
});

test('a stranger cannot send a large request, and a user can', async () => {
  const { proxy } = await guarded();
  for (const [text, what] of [
    ['*11\r\n', 'multibulk'],
    ['watch a\r\nmulti\r\n*11\r\n', 'multibulk'],
    ['*2\r\n$3\r\nget\r\n$16385\r\n', 'bulk'],
  ]) {
    const client = proxy.connect();
    client.write(text);
    expect((await client.rest()).replace(/-NOAUTH .*\r\n/g, '')).toBe(
      `-ERR Protocol error: unauthenticated ${what} length\r\n`,
    );
  }
  const long = 'x'.repeat(3_000_000);
  const replies = await proxy
    .connect()
    .pipeline(['hello', 3, 'auth', 'default', PASSWORD], ['set', 'k:a', long], 'get k:a');
  expect(replies.slice(1)).toEqual([OK, bulk(long)]);
});

test.each([
  ['the namespace but not the key', ['~n:*', '~k:own', '+@all']],
  ['the key but not the namespace', ['~k:*', '+@all']],
  ['no scripts', ['~*', '+@all', '-@scripting']],
])('a user with the right to %s reads nothing, even on a connection that has had every right', async (_case, rules) => {
  const { proxy, admin } = await guarded();
  await admin.acl('setuser', 'limited', 'on', '>pw', ...rules);
  const client = proxy.connect();
  expect(await client.inTurn(['auth', PASSWORD], 'get k:secret', 'get k:secret', 'auth limited pw')).toEqual([
    OK,
    bulk(SECRET),
    bulk(SECRET),
    OK,
  ]);
  // A lone read may go without a script from the second on.
  for (const read of [READS[0], ...READS]) {
    const [alone, inTransaction] = [await client.call(read), await client.pipeline('multi', read, 'exec')];
    expect([read, alone, inTransaction.join('')]).toEqual([read, ...[/^-/, /^-/m].map(expect.stringMatching)]);
  }
  expect(await proxy.connect().inTurn(['auth', PASSWORD], 'mget k:own k:secret')).toEqual([
    OK,
    `*2\r\n${bulk('1')}${bulk(SECRET)}`,
  ]);
});

const WRITES = [
  ...['set k:secret x', 'set k:secret x get', 'mset k:own 2 k:secret x', 'del k:own k:secret', 'expire k:secret 9000'],
  ...['incr k:own', 'append k:secret x', 'hset k:hash f x', 'hdel k:hash f', 'keys k:own'],
];

test.each([
  ['~n:* %R~k:* +@all'],
  ['~n:* %W~k:* +@all'],
  ['~n:* ~k:own +@all'],
  ['~* +@all -del -getdel -getex -getset -mset -expire -ttl -hgetall -hscan -keys'],
  ['~* +@all -exec'],
])('the user %s is refused whatever the server would refuse, and then changes nothing', async (rules) => {
  const { proxy, admin, direct } = await guarded();
  // Redis 6.2 has no such key patterns, and its scripts cannot ask for a command's rights.
  const isOld = (await admin.info()).includes('redis_version:6');
  await admin.acl('setuser', 'limited', 'on', '>pw', ...(isOld ? ['~*', '+@all', '-@scripting'] : rules.split(' ')));
  const [client, plain, owner] = [proxy.connect(), direct(), proxy.connect()];
  await Promise.all([client.call('auth limited pw'), plain.call('auth limited pw'), owner.call(['auth', PASSWORD])]);
  const contents = () => owner.pipeline('mget k:own k:secret', 'hgetall k:hash', 'ttl k:secret');
  const before = await contents();

  let refused = 0;
  for (const command of [...READS, ...WRITES]) {
    // This runs nothing.
    const [, queued, ended] = await plain.pipeline('multi', command, 'get', 'exec').then((all) => all.toSpliced(2, 1));
    const ways = isOld || queued[0] === '-' ? [[command], [command], [command]] : [];
    if (ways.length > 0 || ended.includes('NOPERM')) ways.push(['multi', 'set k:own 5', command, 'exec']);
    for (const way of ways) {
      expect([way, (await client.pipeline(...way)).at(-1)]).toEqual([way, expect.stringMatching(/^-/)]);
      refused++;
    }
  }
  expect([refused > 20, await contents()]).toEqual([true, before]);
});

test.each(['mset k:a 1 k:b 2', 'del k:a k:b', 'set k:b 2 xx ex 100', 'msetnx k:c 1 k:b 2'])(
  '%s works for a user who may only write, on a key that is ordinary',
  async (command) => {
    const { proxy, admin, direct } = await guarded();
    const rights = (await admin.info()).includes('redis_version:6') ? '~k:*' : '%W~k:*';
    await admin.acl('setuser', 'writer', 'on', '>pw', '~n:*', rights, '+@all');
    async function play(client, db) {
      const asOwner = ['auth', 'default', PASSWORD];
      await client.inTurn(asOwner, `select ${db}`, 'set k:a 5', 'append k:b 6', 'expire k:b 500', 'auth writer pw');
      return client.inTurn(command, asOwner, 'mget k:a k:b k:c', 'persist k:b');
    }
    expect(await play(proxy.connect(), 0)).toEqual(await play(direct(), 1));
  },
);

test('a transaction that is typed runs once or not at all, whatever rights its user has or loses', async () => {
  const { proxy, admin } = await guarded();
  await admin.acl('setuser', 'limited', 'on', '>pw', '~*', '+@all', '-discard', '-unwatch');
  const client = proxy.connect();
  expect((await client.inTurn('auth limited pw', 'multi', 'incr n', 'incr k:own', 'exec')).at(-1)).toBe(
    '*2\r\n:1\r\n:2\r\n',
  );
  const stillWatched = await client.inTurn('watch n', 'unwatch', 'incr n', 'multi', 'incr k:own', 'exec');
  expect(stillWatched.at(-1)).toBe('*-1\r\n');
  await admin.acl('setuser', 'limited', '-multi');
  expect([await client.inTurn('multi', 'incr n', 'exec'), await admin.get('n')]).toEqual([
    [OK, 'closed', 'closed'],
    '2',
  ]);
});

test('a user with no right to a namespace can list other keys', async () => {
  const { proxy, admin } = await guarded();
  await admin.acl('setuser', 'limited', 'on', '>pw', '~other:*', '+@all');
  const replies = await proxy.connect().inTurn('auth limited pw', 'set other:a 1', 'keys other:*');
  expect(replies.at(-1)).toBe(`*1\r\n${bulk('other:a')}`);
});

test('a user who may only read does so, and writes nothing', async () => {
  const { proxy, admin } = await guarded();
  await admin.acl('setuser', 'reader', 'on', '>pw', '~*', '+@all', '-@write');
  const replies = await proxy
    .connect()
    .inTurn('auth reader pw', 'get k:secret', 'hget k:hash f', 'set k:own 2', 'del k:own', 'get k:own');
  const refusal = expect.stringMatching(/^-/);
  expect(replies).toEqual([OK, bulk(SECRET), bulk(SECRET), refusal, refusal, bulk('1')]);
  // Nor does the proxy's own connection write for this user.
  await proxy.connect().inTurn('auth reader pw', 'select 3', 'get k:a', 'get k:b', 'get k:c', 'get k:d', 'quit');
  expect(await admin.info('keyspace')).not.toContain('db3');
});

test("proxy.url has the caller's credentials and database", async () => {
  const { url, admin } = await guarded();
  const proxy = await startProxy({ url: `${url}/2` });
  const client = await createClient({ url: proxy.url }).connect();
  await client.set('k:a', 'two');
  await client.close();
  await admin.select(2);
  expect([await admin.packGet('n', 'a'), proxy.url]).toEqual(['two', `redis://:p%40ss%2Fword@${proxy.address}/2`]);
});

test('the command prints no password and no value', async () => {
  const { url, admin } = await guarded();
  const proxy = packhash(['proxy', '--routes', planFile, '--listen', '0'], { REDIS_URL: url });
  const client = rawClient(await addressOf(proxy.child));
  await client.inTurn('auth wrong-word', ['auth', PASSWORD], 'get k:secret');
  client.write(`${frame(['set', 'k:a', SECRET])}*${SECRET}\r\n`);
  await client.closed;
  await admin.config('set', 'requirepass', 'another');
  await admin.client('kill', 'type', 'normal');
  await once(proxy.child.stderr, 'data');
  proxy.child.kill();
  const { code, stdout, stderr } = await proxy;
  expect([code, stderr]).toEqual([0, expect.stringMatching(/^packhash: Cannot reach 127[\d.:]+ WRONGPASS/)]);
  expect(stdout + stderr).not.toMatch(/p@ss|p%40ss|wrong-word|secret/);
});

test('it listens on a socket, also on one that a killed proxy has left', async () => {
  const path = join(folder, 'proxy.sock');
  const killed = packhash(['proxy', '--routes', planFile, '--listen', path], { REDIS_URL: servers.target.url });
  await rawClient(await addressOf(killed.child)).call('set k:a 1');
  await expect(startProxy(servers.target, { listen: path })).rejects.toThrow(/EADDRINUSE/);
  killed.child.kill('SIGKILL');
  await killed;
  const proxy = await startProxy(servers.target, { listen: path });
  expect([await proxy.connect().call('get k:a'), proxy.url]).toEqual([bulk('1'), `unix://${path}`]);
});

test.each([0, '0', ' 127.0.0.1:0 ', ':0', 'redis://127.0.0.1:0/'])('%j listens on loopback', async (listen) => {
  expect((await startProxy(servers.target, { listen })).address).toMatch(/^127\.0\.0\.1:\d+$/);
});

test('another address is taken with the flag', async () => {
  expect(await placeOf('0.0.0.0:6380', true)).toEqual({ host: '0.0.0.0', port: 6380 });
});

test('what cannot work is refused at the start, with its cause', async () => {
  const { url } = servers.target;
  const [node, locked] = await Promise.all(
    [{ 'cluster-enabled': 'yes' }, { requirepass: 'pw' }].map((config) => start('standalone', config)),
  );
  for (const [options, error] of [
    [{ listen: '0.0.0.0:0' }, failure('INVALID_OPTION', /not a loopback.*--allow-remote/)],
    [{ listen: '[::]:0' }, failure('INVALID_OPTION', /not a loopback/)],
    [{ listen: '70000' }, failure('INVALID_OPTION', /must look like/)],
    [{ listen: `/${'x'.repeat(200)}` }, failure('INVALID_OPTION', /at most 103 bytes/)],
    [{ url: undefined }, failure('INVALID_OPTION', /url is missing/)],
    [{ routes: 'routes.json' }, failure('INVALID_OPTION', /require\(/)],
    [{ routes: undefined }, failure('INVALID_ARGUMENT', /A plan must be an object/)],
    [{ routes: { n: { mtach: 'k:*' } } }, failure('INVALID_OPTION', /"n".*mtach/)],
    [{ url: node.target.url }, failure('UNSUPPORTED_SERVER', /Cluster, which the proxy does not support/)],
    [{ url: locked.target.url }, { message: expect.stringMatching(/^Cannot connect to .*NOAUTH/) }],
    [{ url: `redis://${HOST}:${nextPort()}` }, { message: expect.stringMatching(/^Cannot connect to .*ECONNREFUSED/) }],
  ]) {
    await expect(serve({ url, routes: PACKED_PLAN, ...options })).rejects.toMatchObject(error);
  }
  for (const flags of [[], ['--cluster']]) {
    const result = await inThisProcess([
      'proxy',
      '--routes',
      planFile,
      '--listen',
      '0',
      '--url',
      node.target.url,
      ...flags,
    ]);
    expect(result).toEqual({ code: 1, stdout: '', stderr: expect.stringMatching(/does not support/) });
  }
});
