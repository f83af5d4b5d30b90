// Servers, loading, and the measurements that the sections share.
const { readFileSync, writeFileSync } = require('node:fs');
const { join } = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { Cluster, Redis } = require('ioredis');
const { defaultServer, serverOf } = require('../support/binaries');
const { infoNumber, startCluster, startServer } = require('../support/servers');

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Half the distance between the quartiles, as a share of the median. */
function spread(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const quarter = values.length >> 2;
  return (sorted.at(-1 - quarter) - sorted[quarter]) / 2 / median(values);
}

const binaryOf = (version) => (version === 'default' ? defaultServer() : serverOf(version));

/** Runs `work` against a fresh server, or a fresh Cluster for a name such as `redis-7.0 cluster`. */
async function withServer(name, work, config = {}) {
  const [version, isCluster] = name.split(' ');
  const target = await (isCluster ? startCluster : startServer)(config, { binary: binaryOf(version) });
  const admins = (target.masters ?? [target]).map(({ admin }) => admin);
  const clients = [];
  const total = async (section, field) =>
    (await Promise.all(admins.map((admin) => infoNumber(admin, section, field)))).reduce((a, b) => a + b);
  const server = {
    url: target.url,
    admin: admins[0],
    admins,
    connect(options = {}) {
      clients.push(isCluster ? new Cluster(target.seeds, options) : new Redis(target.url, options));
      return clients.at(-1);
    },
    /** Gives the bytes of an RDB file. This and `restartWith` are not for a Cluster. */
    async snapshot() {
      await target.admin.save();
      return readFileSync(join(target.dir, 'dump.rdb'));
    },
    async restartWith(snapshot) {
      target.admin.disconnect();
      writeFileSync(join(target.dir, 'dump.rdb'), snapshot);
      await target.restart();
      await target.admin.connect();
    },
    cpuSeconds: async () => (await total('cpu', 'used_cpu_sys')) + (await total('cpu', 'used_cpu_user')),
    usedMemory: () => total('memory', 'used_memory'),
    /** With the clients gone, and once the server has had time to finish rehashing and to sample its RSS. */
    async settledMemory() {
      for (const client of clients.splice(0)) client.disconnect();
      await sleep(200);
      // jemalloc would give freed pages back by itself, but over ten seconds.
      await Promise.all(admins.map((admin) => admin.memory('PURGE')));
      await sleep(150);
      return { used: await total('memory', 'used_memory'), rss: await total('memory', 'used_memory_rss') };
    },
  };
  try {
    return await work(server);
  } finally {
    for (const client of clients) client.disconnect();
    await target.stop();
  }
}

/** Keeps `width` calls in flight until `count` have been made. */
async function drive(count, width, call) {
  let next = 0;
  const worker = async () => {
    while (next < count) await call(next++);
  };
  await Promise.all(Array.from({ length: width }, worker));
}

async function load(server, subject, dataset, name) {
  const redis = server.connect({ enableAutoPipelining: true });
  const store = await subject.open(redis, dataset, name);
  await drive(dataset.count, 256, (i) => store.set(...dataset.entry(i)));
  return { redis, store };
}

/** Bytes per entry, by the growth of a fresh server. Fails if the data does not read back, or if packing promoted a hash. */
function bytesPerEntry(serverName, subject, dataset) {
  return withServer(serverName, async (server) => {
    const before = await server.settledMemory();
    const { redis, store } = await load(server, subject, dataset);
    await store.settle?.();
    if (subject.rewrites) await redis.packCompress('users');
    await drive(Math.min(dataset.count, 500), 16, async (i) => {
      const [key, value] = dataset.entry((i * 7919) % dataset.count);
      if ((await store.get(key)) !== value.toString()) throw new Error(`${subject.name} lost ${key}`);
    });
    const after = await server.settledMemory();
    if (subject.isPacked && (await server.connect().packStats('users')).promoted !== 0)
      throw new Error(`${subject.name} promoted`);
    return { used: (after.used - before.used) / dataset.count, rss: (after.rss - before.rss) / dataset.count };
  });
}

/** Calls `call` with `width` in flight for a while. Times are in microseconds. */
async function timeCalls(server, width, milliseconds, call) {
  const latencies = [];
  const cpu = await server.cpuSeconds();
  const clientCpu = process.cpuUsage();
  const start = performance.now();
  const worker = async () => {
    for (let now = start; now < start + milliseconds;) {
      const sent = performance.now();
      await call();
      now = performance.now();
      latencies.push(now - sent);
    }
  };
  await Promise.all(Array.from({ length: width }, worker));
  const seconds = (performance.now() - start) / 1000;
  const { user, system } = process.cpuUsage(clientCpu);
  const sorted = Float64Array.from(latencies).sort();
  return {
    count: sorted.length,
    clientCpu: (user + system) / sorted.length,
    rate: sorted.length / seconds,
    p50: sorted[sorted.length >> 1] * 1000,
    p99: sorted[Math.floor(sorted.length * 0.99)] * 1000,
    cpu: (((await server.cpuSeconds()) - cpu) * 1e6) / sorted.length,
  };
}

/** Waits out the work that a trial has left in the background, such as learning a model, which would slow the next. */
async function untilIdle() {
  for (let waited = 0; waited < 120_000; waited += 20) {
    const before = process.cpuUsage();
    await sleep(20);
    const { user, system } = process.cpuUsage(before);
    if (user + system < 6000) return;
  }
  throw new Error('The process is still busy, two minutes after a trial');
}

/** Runs each trial once to warm up, then all in turn for some rounds. Gives each one's medians, the spread of its rate, and its runs. */
async function interleave(trials, rounds) {
  const runs = new Map(Object.keys(trials).map((name) => [name, []]));
  for (let round = 0; round <= rounds; round++) {
    for (const [name, trial] of Object.entries(trials)) {
      await untilIdle();
      const result = await trial();
      if (round > 0) runs.get(name).push(result);
    }
  }
  const summary = (results) => ({
    ...Object.fromEntries(Object.keys(results[0]).map((figure) => [figure, median(results.map((one) => one[figure]))])),
    spread: spread(results.map(({ rate }) => rate)),
    runs: results,
  });
  return Object.fromEntries([...runs].map(([name, results]) => [name, summary(results)]));
}

/** The median ratio within a round, which a machine that speeds up and slows down disturbs least. */
const ratioOf = (one, other, figure) => median(one.runs.map((run, i) => run[figure] / other.runs[i][figure]));

/** Up to 200,000 of a data set's entries, made in advance, and handed out round and round. */
function cycle({ count, entry }) {
  const size = Math.min(count, 200_000);
  // The round trip through JSON leaves flat strings, as an application's would be.
  const entries = JSON.parse(
    JSON.stringify(Array.from({ length: size }, (_, i) => entry(Math.floor((i * count) / size)))),
  );
  let at = 0;
  return () => entries[at++ % size];
}

module.exports = {
  binaryOf,
  bytesPerEntry,
  cycle,
  drive,
  interleave,
  load,
  median,
  ratioOf,
  spread,
  timeCalls,
  untilIdle,
  withServer,
};
