// The ways of storing a data set that are compared. Each opens a store, which has the calls that are timed.
// against.js sets BENCH_DIST, to measure another build.
const { computeBuckets, fnv1a } = require(process.env.BENCH_DIST ?? '../../dist');
const { packWrittenHashes } = require('./hashes');

/** A rate limiter's window in milliseconds. It outlasts a run. */
const WINDOW = 3_600_000;

/** Runs a pipeline or a transaction, and fails if a step did: an error is quicker than the work. */
async function run(pipeline) {
  for (const [error] of await pipeline.exec()) if (error) throw error;
}

const plain = {
  name: 'plain keys',
  open(redis, { ttl }, prefix = 'users') {
    const named = (key) => `${prefix}:${key}`;
    return {
      get: (key) => redis.get(named(key)),
      set: ttl ? (key, value) => redis.set(named(key), value, 'EX', ttl) : (key, value) => redis.set(named(key), value),
      incr: (key) => redis.incr(named(key)),
      mget: (keys) => redis.mget(keys.map(named)),
      mset: (flat) => redis.mset(flat.map((item, i) => (i % 2 ? item : named(item)))),
      pipelinedGets: (keys) => run(keys.reduce((pipeline, key) => pipeline.get(named(key)), redis.pipeline())),
      hit(key) {
        const name = named(key);
        return run(redis.multi().incr(name).pexpire(name, WINDOW, 'NX').pttl(name));
      },
    };
  },
};

/** What redis-packhash sends: one HSET or HGET at 384 per bucket, and bulk calls one after another. */
const fixed = {
  name: 'fixed buckets',
  lacksTtl: true,
  open(redis, { count }, prefix = 'users') {
    const buckets = computeBuckets({ expectedKeys: count });
    const get = (key) => redis.hget(`${prefix}:${fnv1a(key) % buckets}`, key);
    const set = (key, value) => redis.hset(`${prefix}:${fnv1a(key) % buckets}`, key, value);
    return {
      get,
      set,
      async mget(keys) {
        const values = [];
        for (const key of keys) values.push(await get(key));
        return values;
      },
      async mset(flat) {
        for (let i = 0; i < flat.length; i += 2) await set(flat[i], flat[i + 1]);
      },
    };
  },
};

const packedWith = (name, optionsFor) => ({
  name,
  isPacked: true,
  usesPlugin: true,
  async open(redis, dataset, namespace = 'users') {
    const { ttl } = dataset;
    await redis.packDefine(namespace, optionsFor(dataset));
    return {
      get: (key) => redis.packGet(namespace, key),
      set: ttl
        ? (key, value) => redis.packSet(namespace, key, value, 'EX', ttl)
        : (key, value) => redis.packSet(namespace, key, value),
      incr: (key) => redis.packIncr(namespace, key),
      mget: (keys) => redis.packMget(namespace, keys),
      mset: (flat) => redis.packMset(namespace, flat),
      pipelinedGets: (keys) => run(keys.reduce((pipeline, key) => pipeline.packGet(namespace, key), redis.pipeline())),
      hit: (key) =>
        run(redis.multi().packIncr(namespace, key).packPexpire(namespace, key, WINDOW, 'NX').packPttl(namespace, key)),
    };
  },
});

/** With no compression, in the layout that a PackHash gets. */
const packed = packedWith('packed', () => ({ buckets: 1024 }));
const compressed = packedWith('compressed', () => ({ compress: true }));
const grown = packedWith('packed, grown', ({ count }) => ({ expectedKeys: count / 100 }));
const sparse = packedWith('packed, loadFactor 0.125', ({ count }) => ({ expectedKeys: count, loadFactor: 0.125 }));
const dense = packedWith('packed, loadFactor 0.75', ({ count }) => ({ expectedKeys: count }));

/** Ordinary commands on a client with a route, which covers the subject's keys or those of another namespace. */
const routedFor = (name, routeOf) => ({
  name,
  usesPlugin: true,
  async open(redis, dataset, prefix = 'users') {
    await redis.packRoute(`packed-${prefix}`, routeOf(prefix), { start: 'packed' });
    return plain.open(redis, dataset, prefix);
  },
});

const routed = routedFor('routed', (prefix) => `${prefix}:*`);
const besideRoute = routedFor('plain keys beside a route', (prefix) => `other-${prefix}:*`);

/** Stores each JSON record as a hash. With `options`, a route with those options packs the hashes. */
const hashesWith = (name, options) => ({
  name,
  isPacked: Boolean(options),
  async open(redis) {
    if (options) await redis.packRoute('users', 'user:*', { ...options, types: ['string', 'hash'], start: 'packed' });
    return {
      get: async (key) => JSON.stringify(await redis.hgetall(`user:${key}`)),
      set: (key, value) => redis.hset(`user:${key}`, JSON.parse(value)),
      settle: () => options && packWrittenHashes(redis),
    };
  },
});

/** The same subject, with a TTL of an hour on every write. */
const expiring = (subject) => ({
  ...subject,
  name: `${subject.name} with EX`,
  open: (redis, dataset, name) => subject.open(redis, { ...dataset, ttl: 3600 }, name),
});

module.exports = {
  besideRoute,
  compressed,
  dense,
  expiring,
  fixed,
  grown,
  hashesWith,
  packed,
  packedWith,
  plain,
  routed,
  sparse,
};
