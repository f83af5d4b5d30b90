// The memory of a whole server: as the libraries wrote it, after each alternative to packing, and packed.
const { deepStrictEqual } = require('node:assert');
const { execFile } = require('node:child_process');
const { join } = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { promisify } = require('node:util');
require('../../../dist');
const { withServer } = require('../measure');
const { compressValues, deflate, zstd } = require('./in-client');
const { CLIENT_OPTIONS, dataFor, openLibraries } = require('./libraries');

const MAIN = join(__dirname, '../../../dist/cli/main.js');

/** High enough for every hash, set and job in the database. */
const HIGH_LIMITS = Object.fromEntries(
  ['hash', 'set', 'zset'].flatMap((type) => [
    [`${type}-max-listpack-entries`, 1024],
    [`${type}-max-listpack-value`, 1024],
  ]),
);

async function packhash({ url }, ...args) {
  return (await promisify(execFile)(process.execPath, [MAIN, ...args, '--url', url])).stdout;
}

const routesOf = (groups) => [
  ...new Map(groups.flatMap(({ route }) => (route ? [[route.namespace, route]] : []))).values(),
];

async function addRoutes(redis, routes) {
  for (const { namespace, pattern, ...options } of routes) await redis.packRoute(namespace, pattern, options);
}

/** Follows the advice of `analyze`, while the application goes on reading. Resolves to the groups that it found. */
async function adopt({ server, redis, libraries }) {
  const groups = JSON.parse(await packhash(server, 'analyze', '--json'));
  const routes = routesOf(groups);
  await addRoutes(redis, routes);

  let isMoving = true;
  async function move() {
    for (const { namespace } of routes) await packhash(server, 'move', namespace);
    isMoving = false;
  }
  async function read() {
    while (isMoving) await Promise.all([libraries.check(20), sleep(250)]);
  }
  await Promise.all([move(), read()]);

  for (const { route, type, prefix } of groups.filter(({ route }) => route)) {
    const left = await server.admin.scanStream({ match: `${prefix}*`, type, count: 10_000 }).toArray();
    deepStrictEqual(left.flat().slice(0, 3), [], `The move of ${route.namespace} left ordinary keys`);
  }
  await libraries.check();
  return groups;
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
  { id: 'limits', name: 'Listpack limits raised to 1,024', config: HIGH_LIMITS },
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
    const groups = await withLibraries(server, data, adopt);
    const packed = { id: 'packed', name: 'Packed', ...(await memoryOf(server)) };
    await withLibraries(server, data, async ({ redis, libraries }) => {
      await addRoutes(redis, routesOf(groups));
      await libraries.check(1000);
    });

    for (const { id, name, config, codec } of ALTERNATIVES) {
      progress(`database: ${name}`);
      const memory = await onCopy(async (copy) => {
        if (codec) await compressValues(copy.connect(CLIENT_OPTIONS), codec);
        return memoryOf(copy);
      }, config);
      ways.push({ id, name, ...memory });
    }
    return { server: serverName, keys, groups, ways: [...ways, packed] };
  });
}

module.exports = { database };
