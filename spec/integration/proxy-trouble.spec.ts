// The proxy under pressure, beside a server that goes away, and when it is stopped.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Model } from '../../lib/compress/model/model';
import * as tables from '../../lib/compress/model/tables';
import { timing } from '../../lib/timing';
import { packhash } from '../support/cli';
import { infoNumber, range, sleep, until, useDeployment, useShortWaits, useThrowaways } from '../support/harness';
import { addressOf, bulk, frame, PACKED_PLAN, useProxies } from '../support/raw';
import { sessions } from '../support/records';

useShortWaits();
const servers = useDeployment();
const start = useThrowaways();
const { rawClient, startProxy } = useProxies();
afterEach(() => jest.restoreAllMocks());

const folder = mkdtempSync(join(tmpdir(), 'packhash-proxy-'));
const planFile = join(folder, 'routes.json');
writeFileSync(planFile, JSON.stringify(PACKED_PLAN));
afterAll(() => rmSync(folder, { recursive: true }));

const [OK, MIB] = ['+OK\r\n', 2 ** 20];

const blocked = (count) =>
  until(async () => (await infoNumber(servers.target.admin, 'clients', 'blocked_clients')) === count);

/** Resolves to a number once it has stopped changing. */
async function settled(read) {
  let before;
  return until(async () => {
    const last = before;
    await sleep(300);
    return (before = await read()) === last && before;
  });
}

test.each(['k:large', 'other'])(
  'the replies of %s wait on the server while their client does not read',
  async (key) => {
    const [proxy, { admin }] = [await startProxy(servers.target), servers.target];
    const [slow, other] = [proxy.connect(), proxy.connect()];
    const value = Buffer.from(range(50_000).map((i) => (i * i * 7919) % 251));
    await slow.call(['set', key, value]);
    await admin.config('resetstat');
    slow.socket.removeAllListeners('data').pause();
    slow.send(...range(4000).map(() => `get ${key}`));
    const sent = await settled(() =>
      infoNumber(admin, 'stats', 'total_net_output_bytes').then((bytes) => Math.ceil(bytes / MIB)),
    );
    expect([sent < 100, await other.call('incr k:a')]).toEqual([true, ':1\r\n']);

    let received = 0;
    slow.socket.on('data', ({ length }) => (received += length)).resume();
    await until(() => received === 4000 * bulk(value.toString('latin1')).length);
  },
);

test('a client that writes faster than the server works is held up, and loses nothing', async () => {
  const client = (await startProxy(servers.target)).connect();
  const write = frame(['set', 'k:a', 'x'.repeat(100_000)]);
  client.send('blpop list 0');
  for (let i = 0; i < 600; i++) client.write(write);
  expect(await settled(() => client.socket.writableLength)).toBeGreaterThan(20 * MIB);
  await servers.target.admin.rpush('list', 'go');
  expect((await client.read(601)).slice(1)).toEqual(Array(600).fill(OK));
});

test('a client may write a long pipeline before it reads', async () => {
  const client = (await startProxy(servers.target)).connect();
  const value = 'x'.repeat(1000);
  client.socket.removeAllListeners('data').pause();
  const pipeline = frame(['echo', value]).repeat(25_000);
  await new Promise((resolve) => client.socket.write(pipeline, resolve));
  let received = 0;
  client.socket.on('data', ({ length }) => (received += length)).resume();
  await until(() => received === 25_000 * bulk(value).length);
});

test('clients lose their connections with the server, nothing is sent again, and new clients get in', async () => {
  const { target } = await start();
  const errors = [];
  const proxy = await startProxy(target, { onError: (error) => errors.push(error.message) });
  const [busy, idle] = [proxy.connect(), proxy.connect()];
  await Promise.all([busy.call('incr k:n'), idle.call('ping')]);
  await target.admin.client('pause', 60_000, 'write');
  busy.send('incr k:n', 'incr other');
  await until(async () => (await infoNumber(target.admin, 'clients', 'blocked_clients')) > 0);
  await target.kill();
  expect(await Promise.all([busy.rest(), idle.rest(), proxy.connect().call('ping')])).toEqual(['', '', 'closed']);
  await until(() => errors.some((message) => message.includes('ECONNREFUSED')));

  await target.restart();
  expect(await proxy.connect().inTurn('mget k:n other', 'set k:a 1')).toEqual(['*2\r\n$-1\r\n$-1\r\n', OK]);
});

test.each(['has been busy', 'denies COMMAND'])(
  'a step with too few arguments discards its transaction on a server that %s',
  async (what) => {
    const { target } = await start();
    const client = (await startProxy(target)).connect();
    await client.call('set k:a 1');
    if (what === 'has been busy') {
      await target.admin.config('set', 'lua-time-limit', 10);
      const other = rawClient(target.port);
      rawClient(target.port).send(['eval', 'while true do end', 0]);
      await until(async () => (await other.call('ping')).startsWith('-BUSY'));
      expect(await client.call('append k:a 1')).toMatch(/^-BUSY/);
      await other.call('script kill');
      await until(async () => (await other.call('ping')) === '+PONG\r\n');
    } else {
      await target.admin.acl('setuser', 'default', '-command');
    }
    const replies = await client.pipeline('multi', 'incr k:a', 'append k:a', 'exec', 'get k:a');
    expect(replies.slice(3)).toEqual([expect.stringMatching(/^-EXECABORT/), bulk('1')]);
  },
);

test('a connection that the server closes, and one that breaks the protocol, end alone', async () => {
  const proxy = await startProxy(servers.target);
  const [killed, broken, other] = range(3).map(proxy.connect);
  await other.call(`client kill id ${(await killed.call('client id')).slice(1, -2)}`);
  broken.write(`${frame('incr k:a')}*1\r\nnonsense\r\n${frame('incr k:a')}`);
  expect([await killed.rest(), await broken.rest(), await other.call('get k:a')]).toEqual([
    '',
    ":1\r\n-ERR Protocol error: expected '$', got 'n'\r\n",
    bulk('1'),
  ]);
});

test.each(['get other', 'get k:a', 'hset k:h f v', 'multi'])(
  'a server with too many clients tells so to one that begins with %s',
  async (command) => {
    const { target } = await start('standalone');
    const proxy = await startProxy(target);
    await target.admin.config('set', 'maxclients', 1);
    const client = proxy.connect();
    client.send(command);
    expect(await client.rest()).toBe('-ERR max number of clients reached\r\n');

    await target.admin.config('set', 'maxclients', 100);
    expect(await proxy.connect().inTurn('set k:a 1', 'get k:a')).toEqual([OK, bulk('1')]);
  },
);

test('close answers what has come, gives up what blocks, and packs the hashes that were written', async () => {
  const [proxy, { admin }] = [await startProxy(servers.target), servers.target];
  const [busy, waiter, listener] = range(3).map(proxy.connect);
  await Promise.all([busy.call('hset k:h f 1'), listener.call('subscribe news')]);
  waiter.send('blpop list 0');
  await blocked(1);
  await admin.client('pause', 60_000, 'write');
  busy.send(...range(600).map(() => 'incr k:n'));
  await until(async () => (await infoNumber(admin, 'clients', 'blocked_clients')) >= 2);
  const closing = proxy.close();
  await admin.client('unpause');
  await closing;
  expect([await busy.rest(), await waiter.rest(), await listener.rest(), await proxy.connect().call('ping')]).toEqual([
    range(600, 1)
      .map((i) => `:${i}\r\n`)
      .join(''),
    '',
    '',
    'closed',
  ]);
  expect(await servers.keys('k:*')).toEqual([]);
});

test.each(['SIGTERM', 'SIGKILL'])('after %s, every write that was acknowledged is there, once', async (signal) => {
  const proxy = packhash(['proxy', '--routes', planFile, '--listen', '0'], { REDIS_URL: servers.target.url });
  const address = await addressOf(proxy.child);
  const counts = range(8).map(() => 0);
  const writers = counts.map(async (_, i) => {
    const client = rawClient(address);
    while ((await client.call(i % 2 ? `incr k:${i}` : `hincrby k:${i} f 1`)) !== 'closed') counts[i]++;
  });
  await until(() => counts.every((count) => count > 50));
  proxy.child.kill(signal);
  await Promise.all(writers);
  expect((await proxy).code).toBe(signal === 'SIGTERM' ? 0 : null);

  const redis = servers.connect();
  await redis.packRoute(PACKED_PLAN);
  const stored = await Promise.all(counts.map((_, i) => (i % 2 ? redis.get(`k:${i}`) : redis.hget(`k:${i}`, 'f'))));
  // A killed proxy may have passed on one more write, whose reply is lost.
  for (const [i, count] of counts.entries()) expect(signal === 'SIGTERM' ? [0] : [0, 1]).toContain(stored[i] - count);
});

test('the clients together teach one model and hold one copy, and cause no upkeep once they are idle', async () => {
  const [proxy, { admin }] = [await startProxy(servers.target), servers.target];
  const loads = jest.spyOn(tables, 'load');
  const clients = range(40).map(proxy.connect);
  const { count, entry } = sessions(2000);
  const write = (i) => clients[i % clients.length].call(['set', `k:${i}`, entry(i % count)[1]]);
  let written = 0;
  await until(async () => {
    await Promise.all(clients.map(() => write(written++)));
    return JSON.parse(await admin.get('n:packhash')).models?.length > 0;
  }, 120_000);
  const { id } = JSON.parse(await admin.get('n:packhash')).models[0];
  await sleep(timing.recheckInterval);
  for (const [i, client] of clients.entries()) {
    await write(i);
    expect(await client.call(`get k:${i}`)).toBe(bulk(Buffer.from(entry(i)[1]).toString('latin1')));
  }
  const copies = loads.mock.calls.slice().filter(([bytes]) => new Model(bytes).id === id);
  // One is made by learning, and one from the stored bytes.
  expect([1, 2]).toContain(copies.length);

  const idleSeconds = async () =>
    [...(await admin.client('list')).matchAll(/ idle=(\d+)/g)].map(([, idle]) => Number(idle));
  await until(async () => (await idleSeconds()).filter((seconds) => seconds >= 3).length >= clients.length);
});
