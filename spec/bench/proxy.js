// The proxy beside one that only pipes bytes, each in a process of its own. The plain keys have a server of their own.
const { deepStrictEqual, strictEqual } = require('node:assert');
const { execFile, spawn } = require('node:child_process');
const { once } = require('node:events');
const { mkdtempSync, rmSync, writeFileSync } = require('node:fs');
const { tmpdir } = require('node:os');
const { join } = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { promisify } = require('node:util');
const { Redis } = require('ioredis');
require('../../dist');
const { sessions } = require('../support/records');
const { HOST, infoNumber } = require('../support/servers');
const { binaryOf, drive, interleave, ratioOf, withServer } = require('./measure');

const PLAN = { 'packed:sess': { match: 'sess:*', start: 'packed' } };
const [CONNECTIONS, FEW, MANY, TTL] = [50, 5, 1000, 86_400];

/** After this long a connection counts as idle, and its upkeep is then counted for as long again. */
const IDLE_MS = 10_000;

const run = promisify(execFile);

/** The name that redis-benchmark makes of `<prefix>__rand_int__`. */
const keyOf = (prefix, i) => prefix + String(i).padStart(12, '0');

/** Runs `work` with the port and the id of a Node process that prints where it listens. */
async function withListener(args, work) {
  const child = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 2] });
  try {
    const [line] = await once(child.stdout, 'data');
    return await work(/Listening on [\d.]+:(\d+)/.exec(line)[1], child.pid);
  } finally {
    child.kill();
    await once(child, 'exit');
  }
}

async function withProxy(server, work) {
  const folder = mkdtempSync(join(tmpdir(), 'packhash-bench-'));
  const plan = join(folder, 'routes.json');
  writeFileSync(plan, JSON.stringify(PLAN));
  const args = [
    require.resolve('../../dist/cli/main'),
    'proxy',
    '--routes',
    plan,
    '--listen',
    '0',
    '--url',
    server.url,
  ];
  return withListener(args, work).finally(() => rmSync(folder, { recursive: true }));
}

async function store(server, { count, entry }, isRouted) {
  const redis = server.connect();
  if (isRouted) await redis.packRoute(PLAN);
  const set = (prefix, i) => redis.set(keyOf(prefix, i), entry(i)[1], 'EX', TTL);
  await drive(count, 256, (i) => Promise.all([set('sess:', i), set('other:', i)]));
  if (isRouted) await redis.packCompress('packed:sess');
  strictEqual(await server.admin.exists(keyOf('sess:', 1)), isRouted ? 0 : 1);
  redis.disconnect();
}

async function speed({ thorough, web }, serverName, ports, { count, entry }, add) {
  const benchmark = binaryOf(serverName).replace(/server$/, 'benchmark');
  // It ends with a failure at the first error reply.
  const trial = (port, connections, requests, command) => async () => {
    const flags = `-h ${HOST} -p ${port} -c ${connections} -n ${requests} -r ${count} --csv`.split(' ');
    const { stdout } = await run(benchmark, [...flags, ...command]);
    const [rate, mean] = stdout.trim().split('","').slice(-7).map(Number);
    return { rate, latency: 1000 * mean };
  };
  const write = (prefix) => ['set', `${prefix}__rand_int__`, entry(0)[1], 'EX', String(TTL)];
  const rows = [
    ['`GET` with no route', ['get', 'other:__rand_int__'], { least: 0.6 }],
    ['`SET … EX` with no route', write('other:'), { least: 0.6 }],
    ['`GET` of a packed key', ['get', 'sess:__rand_int__'], { least: 0.4 }],
    ['`SET … EX` of a packed key', write('sess:')],
  ];
  for (const [name, command, target] of rows) {
    const trials = (names, ...size) =>
      Object.fromEntries(names.map((one) => [one, trial(ports[one], ...size, command)]));
    const loaded = await interleave(trials(['pipe', 'proxy'], CONNECTIONS, web.warmUp), thorough.rounds >> 1);
    add(`${name}: rate against the pipe`, ratioOf(loaded.proxy, loaded.pipe, 'rate'), target);
    if (command[0] !== 'get') continue;
    const lone = await interleave(trials(['direct', 'pipe', 'proxy'], 1, web.requests), thorough.rounds >> 1);
    add(`${name}: added latency, µs`, lone.proxy.latency - lone.direct.latency);
    if (name === rows[0][0]) add('the pipe: added latency, µs', lone.pipe.latency - lone.direct.latency);
  }
}

async function idle(server, port, pid, { entry }, add) {
  const clients = [];
  const commands = () => infoNumber(server.admin, 'stats', 'total_commands_processed');
  async function upkeepWith(count) {
    await drive(count - clients.length, 16, async (i) => {
      const client = new Redis(Number(port), HOST);
      clients.push(client);
      await client.set(keyOf('sess:', i), entry(i)[1], 'EX', TTL);
      deepStrictEqual(await client.get(keyOf('sess:', i)), entry(i)[1]);
    });
    await sleep(IDLE_MS);
    const before = await commands();
    await sleep(IDLE_MS);
    return (await commands()) - before;
  }
  try {
    const [few, many] = [await upkeepWith(FEW), await upkeepWith(MANY)];
    const kilobytes = Number((await run('ps', ['-o', 'rss=', '-p', String(pid)])).stdout);
    add('1,000 idle connections: resident memory of the proxy, MB', (kilobytes * 1024) / 1e6, { most: 200 });
    add(`1,000 idle connections: commands on the server, against ${FEW}`, many / few, { most: 1.5 });
  } finally {
    for (const client of clients) client.disconnect();
  }
}

function proxy(plan, serverName, add) {
  const records = sessions(plan.web.sessions);
  return withServer(serverName, (plain) =>
    withServer(serverName, async (routed) => {
      await store(plain, records, false);
      await store(routed, records, true);
      const direct = new URL(plain.url).port;
      await withListener([require.resolve('./pipe'), direct], (pipe) =>
        withProxy(routed, (port) => speed(plan, serverName, { direct, pipe, proxy: port }, records, add)),
      );
      await withProxy(routed, (port, pid) => idle(routed, port, pid, records, add));
    }),
  );
}

module.exports = { proxy };
