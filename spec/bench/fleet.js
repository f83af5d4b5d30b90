// What a call costs the server when nothing merges: many connections, each with one call in flight.
const { deepStrictEqual, strictEqual } = require('node:assert');
require(process.env.BENCH_DIST ?? '../../dist');
const { sessions } = require('../support/records');
const { users } = require('./datasets');
const { packWrittenHashes } = require('./hashes');
const { drive, interleave, ratioOf, timeCalls, withServer } = require('./measure');

const CONNECTIONS = 48;
const TTL = 86_400;

/** Each row takes a client, a session and a user, and checks its reply. */
const CALLS = [
  ['`GET` that hits', 1.3, async (redis, { key, value }) => strictEqual(await redis.get(key), value)],
  ['`GET` that misses', 1.3, async (redis, { key }) => strictEqual(await redis.get(`${key}x`), null)],
  ['`HGETALL`', 1.3, async (redis, { user, fields }) => deepStrictEqual(await redis.hgetall(user), fields)],
  ['`SET … EX`', 1.9, async (redis, { key, value }) => strictEqual(await redis.set(key, value, 'EX', TTL), 'OK')],
  ['`EXPIRE`', 1.9, async (redis, { key }) => strictEqual(await redis.expire(key, TTL), 1)],
];

async function connect(server, isRouted) {
  const redis = server.connect();
  if (!isRouted) return redis;
  await redis.packRoute('packed:sess', 'sess:*', { start: 'packed' });
  await redis.packRoute('packed:user', 'user:*', { start: 'packed', types: ['string', 'hash'] });
  return redis;
}

/** Stores the records, and resolves to a function that makes a trial of one kind of call. */
async function prepare(server, records, isRouted, milliseconds) {
  const loader = await connect(server, isRouted);
  await drive(records.length, 256, (i) => {
    const { key, value, user, fields } = records[i];
    return Promise.all([loader.set(key, value, 'EX', TTL), loader.hset(user, fields), loader.expire(user, TTL)]);
  });
  if (isRouted) {
    await packWrittenHashes(loader);
    for (const namespace of ['packed:sess', 'packed:user']) await loader.packCompress(namespace);
    deepStrictEqual([...(await server.admin.keys('sess:*')), ...(await server.admin.keys('user:*'))], []);
  }
  loader.disconnect();

  const idle = await Promise.all(Array.from({ length: CONNECTIONS }, () => connect(server, isRouted)));
  let next = 0;
  return (call) => () =>
    timeCalls(server, CONNECTIONS, milliseconds, async () => {
      const redis = idle.pop();
      await call(redis, records[(next++ * 7919) % records.length]);
      idle.push(redis);
    });
}

/** Rows of { name, plain, routed, value, most }, on the first server. Each side has a server of its own. */
function fleet({ servers: [serverName], web, thorough, progress }) {
  const [{ entry }, profiles] = [sessions(web.sessions), users(web.sessions)];
  const records = Array.from({ length: web.sessions }, (_, i) => {
    const [[id, value], [, profile]] = [entry(i), profiles.entry(i)];
    return { key: `sess:${id}`, value, user: `user:${i}`, fields: JSON.parse(profile) };
  });
  return withServer(serverName, (plainServer) =>
    withServer(serverName, async (routedServer) => {
      progress(`fleet: storing ${records.length} sessions and users on ${serverName}`);
      const plainTrial = await prepare(plainServer, records, false, thorough.milliseconds);
      const routedTrial = await prepare(routedServer, records, true, thorough.milliseconds);
      const rows = [];
      for (const [name, most, call] of CALLS) {
        progress(`fleet: ${name}`);
        const { plain, routed } = await interleave(
          { plain: plainTrial(call), routed: routedTrial(call) },
          thorough.rounds,
        );
        const value = ratioOf(routed, plain, 'cpu');
        rows.push({ name: `${name}: Redis CPU, µs`, plain: plain.cpu, routed: routed.cpu, value, most });
      }
      return rows;
    }),
  );
}

module.exports = { fleet };
