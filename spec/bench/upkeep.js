// What clients do for namespaces while the application is quiet, with the real waits.
const { setTimeout: sleep } = require('node:timers/promises');
require('../../dist');
const datasets = require('./datasets');
const { drive, withServer } = require('./measure');

const [SESSIONS, NAMESPACES] = [100_000, 2000];

/** One session in 100 is long. The others expire together, after the last write. Gives the share of memory left. */
function expire(serverName, isRouted) {
  return withServer(serverName, async (server) => {
    const redis = server.connect({ enableAutoPipelining: true });
    if (isRouted) await redis.packRoute('sessions', 'sess:*').then(() => redis.packMove('sessions'));
    const set = (key, ...rest) =>
      isRouted ? redis.set(`sess:${key}`, ...rest) : redis.packSet('sessions', key, ...rest);
    const before = await server.usedMemory();
    const deadline = Date.now() + (isRouted ? 60_000 : 30_000);
    await drive(SESSIONS, 256, (i) => set(datasets.uuid(i), `user ${i}`, 'PXAT', deadline + (i % 100 ? 0 : 1e6)));
    const full = (await server.usedMemory()) - before;
    if (Date.now() > deadline) throw new Error('The sessions expired before the last one was written');
    await sleep(deadline + 30_000 - Date.now());
    return ((await server.usedMemory()) - before) / full;
  });
}

/** Both cases mostly wait, so the shorter one runs during the other's wait. */
async function sessions(_plan, serverName, record) {
  const shares = await Promise.all([
    sleep(40_000).then(() => expire(serverName, false)),
    expire(`${serverName} cluster`, true),
  ]);
  for (const [i, name] of ['one server', 'a route on a Cluster'].entries())
    record(`expired sessions, ${name}: share of their memory left after 30 s`, shares[i], { most: 0.3 });
}

function idleNamespaces(_plan, serverName, record) {
  return withServer(serverName, async (server) => {
    const redis = server.connect({ enableAutoPipelining: true });
    await drive(NAMESPACES, 16, (i) => redis.packSet(`n${i}`, 'key', 'value', 'EX', 1000));
    await sleep(5000);
    const [before, seconds] = [await server.cpuSeconds(), 20];
    await sleep(seconds * 1000);
    const share = ((await server.cpuSeconds()) - before) / seconds;
    record("2,000 idle namespaces: share of the server's core", share, { most: 0.05 });
  });
}

/** Other keys push a quarter of the data of 20 idle, compressed namespaces out of an LRU cache. */
function idleCache(_plan, serverName, record) {
  return withServer(serverName, async (server) => {
    const redis = server.connect({ enableAutoPipelining: true });
    const names = Array.from({ length: 20 }, (_, i) => `n${i}`);
    const keys = Array.from({ length: 3000 }, (_, i) => `${i}`);
    const valueOf = (id) => JSON.stringify({ id, plan: 'free', email: `user${id}@example.com`, verified: true });
    await server.admin.config('SET', 'maxmemory-policy', 'allkeys-lru');
    for (const name of names) {
      await redis.packDefine(name, { compress: true });
      await redis.packMset(name, new Map(keys.map((key) => [key, valueOf(key)])));
      await redis.packCompress(name);
    }
    await sleep(10_000);
    const countLeaves = async () => (await server.admin.keys('*}*')).length;
    const leaves = await countLeaves();
    await server.admin.config('SET', 'maxmemory', await server.usedMemory());
    for (let i = 0; (await countLeaves()) > 0.75 * leaves; i++) await redis.set(`other${i}`, 'x'.repeat(4000));
    await server.admin.config('SET', 'maxmemory', 0);
    const surviving = (await countLeaves()) / leaves;
    redis.disconnect();
    const later = server.connect({ enableAutoPipelining: true });
    let readable = 0;
    for (const name of names) {
      const values = await Promise.all(keys.map((key) => later.packGet(name, key).catch(() => null)));
      readable += values.filter((value, i) => value === valueOf(keys[i])).length / keys.length / names.length;
    }
    record('20 idle namespaces under allkeys-lru: share readable against share of leaves left', readable / surviving, {
      least: 0.9,
    });
  });
}

module.exports = { idleCache, idleNamespaces, sessions };
