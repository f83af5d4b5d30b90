// Each store against the usual Redis store for its framework, and packIncrex against rate-limiter-flexible's script.
const { promisify } = require('node:util');
const { RedisStore: ConnectRedis } = require('connect-redis');
const { Keyv } = require('keyv');
const { RedisStore: RateLimitRedis } = require('rate-limit-redis');
const { RateLimiterRedis } = require('rate-limiter-flexible');
const { KeyvPackhash } = require('../../dist/stores/keyv');
const { PackRateLimitStore } = require('../../dist/stores/rate-limit');
const { PackSessionStore } = require('../../dist/stores/session');
const records = require('../support/records');
const { address } = require('./datasets');
const { drive, interleave, ratioOf, timeCalls, withServer } = require('./measure');
const { MODES } = require('./scenarios');

const HOUR = 3_600_000;
const SAMPLES = 500;

// A subject takes a client and gives `write(i)`, and `holds(i)`, which says whether entry i reads back.

const sessionsIn = (open, { entry }) =>
  function (redis) {
    const store = open(redis);
    const [get, set] = [store.get, store.set].map((method) => promisify(method).bind(store));
    return {
      write: (i) => set(entry(i)[0], JSON.parse(entry(i)[1])),
      holds: async (i) => JSON.stringify(await get(entry(i)[0])) === entry(i)[1],
    };
  };

/** Writes what @keyv/redis does under its shortest names: one SET of `<namespace>::<key>` with a TTL. */
const plainKeyvStore = (redis) => ({
  get: (key) => redis.get(key.replace(':', '::')),
  set: (key, value, ttl) => redis.set(key.replace(':', '::'), value, 'PX', ttl),
  delete: (key) => redis.unlink(key.replace(':', '::')),
  clear: () => redis.flushdb(),
});

const cacheIn = (open, { entry }) =>
  function (redis) {
    const keyv = new Keyv(open(redis), { throwOnErrors: true });
    return {
      write: (i) => keyv.set(entry(i)[0], JSON.parse(entry(i)[1]), HOUR),
      holds: async (i) => JSON.stringify(await keyv.get(entry(i)[0])) === entry(i)[1],
    };
  };

const hitsIn = (open) =>
  async function (redis) {
    const store = open(redis);
    await store.init({ windowMs: HOUR });
    return {
      write: (i) => store.increment(address(i)),
      holds: async (i) => (await store.get(address(i))).totalHits === 1,
    };
  };

const rateLimitRedis = hitsIn((redis) => new RateLimitRedis({ sendCommand: (...command) => redis.call(...command) }));
const packedHits = hitsIn((redis) => new PackRateLimitStore(redis));

/** The script alone, without the library's JavaScript around it. The constructor defines it as `rlflxIncr`. */
function flexible(redis) {
  const limiter = new RateLimiterRedis({ storeClient: redis, points: 100, duration: HOUR / 1000 });
  return {
    write: (i) => redis.rlflxIncr(limiter.getKey(address(i)), 1, limiter.duration),
    holds: async (i) => (await limiter.get(address(i))).consumedPoints === 1,
  };
}

const increx = (redis) => ({
  write: (i) => redis.packIncrex('limits', address(i), 'PX', HOUR, 'ENX'),
  holds: async (i) => (await redis.packGet('limits', address(i))) === '1',
});

/** Bytes per entry, by the growth of a fresh server. Fails if the entries do not read back. */
function bytesPerEntry(serverName, open, count) {
  return withServer(serverName, async (server) => {
    const before = await server.settledMemory();
    const { write, holds } = await open(server.connect(MODES.merged.options));
    await drive(count, MODES.merged.width, write);
    await drive(SAMPLES, 16, async (sample) => {
      const i = Math.floor((sample * count) / SAMPLES);
      if (!(await holds(i))) throw new Error(`Entry ${i} of ${count} did not read back`);
    });
    return ((await server.settledMemory()).used - before.used) / count;
  });
}

async function storeMemory({ keys }, server, record) {
  const sessions = records.sessions(keys, { start: Date.now() });
  const cities = records.fullCities;
  const comparisons = [
    {
      name: 'sessions',
      usual: ['connect-redis', sessionsIn((client) => new ConnectRedis({ client }), sessions)],
      ours: { PackSessionStore: sessionsIn((redis) => new PackSessionStore(redis), sessions) },
      target: { most: 0.33 },
    },
    { name: 'rate limits', usual: ['rate-limit-redis', rateLimitRedis], ours: { PackRateLimitStore: packedHits } },
    {
      name: 'counters',
      usual: ['rate-limiter-flexible', flexible],
      ours: { packIncrex: increx },
      target: { most: 0.35 },
    },
    {
      name: 'cached cities',
      count: Math.min(keys, cities.count),
      usual: ['plain keys', cacheIn(plainKeyvStore, cities)],
      ours: {
        KeyvPackhash: cacheIn((redis) => new KeyvPackhash(redis), cities),
        'KeyvPackhash with compress: false': cacheIn((redis) => new KeyvPackhash(redis, { compress: false }), cities),
      },
    },
  ];
  for (const { name, count = keys, usual, ours, target } of comparisons) {
    const baseline = await bytesPerEntry(server, usual[1], count);
    record(`${name}: bytes each, ${usual[0]}`, baseline);
    for (const [subject, open] of Object.entries(ours)) {
      const bytes = await bytesPerEntry(server, open, count);
      record(`${name}: bytes each, ${subject}`, bytes);
      record(`${name}: memory of ${subject} against ${usual[0]}`, bytes / baseline, target);
    }
  }
}

/** Hits on clients that already have a window, with 64 in flight. */
async function hitSpeed({ keys, thorough }, serverName, record) {
  const comparisons = [
    ['packIncrex against rate-limiter-flexible', increx, flexible, { least: 0.9 }],
    ['PackRateLimitStore against rate-limit-redis', packedHits, rateLimitRedis],
  ];
  for (const [name, ours, usual, target] of comparisons) {
    await withServer(serverName, async (server) => {
      for (const [label, { width, options }] of [
        ['auto-pipelined', MODES.merged],
        ['not pipelined', MODES.concurrent],
      ]) {
        const trialOf = async (open) => {
          const { write } = await open(server.connect(options));
          await drive(keys, width, write);
          let hits = 0;
          return () => timeCalls(server, width, thorough.milliseconds, () => write(hits++ % keys));
        };
        const results = await interleave({ ours: await trialOf(ours), usual: await trialOf(usual) }, thorough.rounds);
        record(`${name}, ${label}: rate`, ratioOf(results.ours, results.usual, 'rate'), target);
        record(`${name}, ${label}: server CPU`, ratioOf(results.ours, results.usual, 'cpu'));
      }
    });
  }
}

module.exports = { hitSpeed, storeMemory };
