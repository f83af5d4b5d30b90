// The memory of a whole server: as the libraries wrote it, after each alternative to packing, and packed.
const { deepStrictEqual } = require('node:assert');
const { execFile } = require('node:child_process');
const { mkdtemp, rm } = require('node:fs/promises');
const { tmpdir } = require('node:os');
const { join } = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { promisify } = require('node:util');
require('../../../dist');
const { withServer } = require('../measure');
const { compressValues, deflate, zstd } = require('./in-client');
const { CLIENT_OPTIONS, dataFor, openLibraries } = require('./libraries');

const MAIN = join(__dirname, '../../../dist/cli/main.js');

/** High enough for every hash, set and job in the database. Older servers lack some of the settings. */
async function highLimits({ admin }) {
  const names = (await admin.config('GET', '*-max-*')).filter((name) => /^(?:hash|z?set)-max-(?:list|zip)/.test(name));
  return Object.fromEntries(names.map((name) => [name, 1024]));
}

async function packhash({ url }, ...args) {
  return (await promisify(execFile)(process.execPath, [MAIN, ...args, '--url', url])).stdout;
}

/** Runs `work` while the application goes on reading. */
async function whileReading(libraries, work) {
  let isDone = false;
  async function read() {
    while (!isDone) await Promise.all([libraries.check(20), sleep(250)]);
  }
  return (await Promise.all([work.finally(() => (isDone = true)), read()]))[0];
}

/** Follows the plan that `analyze` writes. Resolves to that, and to the groups that it found. */
async function adopt({ server, redis, libraries }) {
  const folder = await mkdtemp(join(tmpdir(), 'packhash-plan-'));
  try {
    const file = join(folder, 'routes.json');
    const groups = JSON.parse(await whileReading(libraries, packhash(server, 'analyze', '--json', '--out', file)));
    const plan = require(file);
    await redis.packRoute(plan);
    await whileReading(libraries, packhash(server, 'move', '--routes', file));

    for (const { route, type } of groups.filter(({ route }) => route)) {
      const left = await server.admin.scanStream({ match: route.pattern, type, count: 10_000 }).toArray();
      deepStrictEqual(left.flat().slice(0, 3), [], `The move of ${route.namespace} left ordinary keys`);
    }
    await libraries.check();
    return { plan, groups };
  } finally {
    await rm(folder, { recursive: true });
  }
}

/** Resolves to the memory of a server as it is, and after a restart. */
async function memoryOf(server) {
  const running = await server.settledMemory();
  await server.restartWith(await server.snapshot());
  return { running, restarted: await server.settledMemory() };
}

/** Runs `work` with the libraries on a client of their own. */
async function withLibraries(server, data, work) {
  const redis = server.connect(CLIENT_OPTIONS);
  const libraries = await openLibraries(redis, data);
  const result = await work({ server, redis, libraries });
  await libraries.close();
  return result;
}

const ALTERNATIVES = [
  { id: 'limits', name: 'Listpack limits raised to 1,024', configOf: highLimits },
  { id: 'deflate', name: 'Deflate in the client', codec: deflate },
  { id: 'zstd', name: 'zstd with dictionaries in the client', codec: zstd },
];

/** Gives the number of `keys`, the `groups` of `analyze`, and `ways`, which are { id, name, running, restarted }. */
function database({ servers: [serverName], database: { sessions }, progress }) {
  const data = dataFor(sessions);
  return withServer(serverName, async (server) => {
    progress(`database: writing on ${serverName}`);
    await withLibraries(server, data, ({ libraries }) => libraries.write());
    const [keys, running] = [await server.admin.dbsize(), await server.settledMemory()];
    const snapshot = await server.snapshot();

    // A copy has just loaded the data, so an alternative starts with none of the first server's fragmentation.
    const onCopy = (work, config) =>
      withServer(serverName, (copy) => copy.restartWith(snapshot).then(() => work(copy)), config);
    const ways = [
      { id: 'plain', name: 'Plain keys', running, restarted: await onCopy((copy) => copy.settledMemory()) },
    ];

    progress('database: analyze and move');
    const { plan, groups } = await withLibraries(server, data, adopt);
    const packed = { id: 'packed', name: 'Packed', ...(await memoryOf(server)) };
    await withLibraries(server, data, async ({ redis, libraries }) => {
      await redis.packRoute(plan);
      await libraries.check(1000);
    });

    for (const { id, name, configOf, codec } of ALTERNATIVES) {
      progress(`database: ${name}`);
      const memory = await onCopy(
        async (copy) => {
          if (codec) await compressValues(copy.connect(CLIENT_OPTIONS), codec);
          return memoryOf(copy);
        },
        await configOf?.(server),
      );
      ways.push({ id, name, ...memory });
    }
    return { server: serverName, keys, groups, ways: [...ways, packed] };
  });
}

module.exports = { database };
