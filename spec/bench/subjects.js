// The ways of storing a data set that are compared. Each makes `get`, `set`, `mget` and `mset` for a client.
const { computeBuckets, fnv1a } = require('../../dist');

const plain = {
  name: 'plain keys',
  open(redis, { ttl }, prefix = 'users') {
    const named = (key) => `${prefix}:${key}`;
    return {
      get: (key) => redis.get(named(key)),
      set: ttl ? (key, value) => redis.set(named(key), value, 'EX', ttl) : (key, value) => redis.set(named(key), value),
      mget: (keys) => redis.mget(keys.map(named)),
      mset: (flat) => redis.mset(flat.map((item, i) => (i % 2 ? item : named(item)))),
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
  async open(redis, dataset, namespace = 'users') {
    const { ttl } = dataset;
    await redis.packDefine(namespace, optionsFor(dataset));
    return {
      get: (key) => redis.packGet(namespace, key),
      set: ttl
        ? (key, value) => redis.packSet(namespace, key, value, 'EX', ttl)
        : (key, value) => redis.packSet(namespace, key, value),
      mget: (keys) => redis.packMget(namespace, keys),
      mset: (flat) => redis.packMset(namespace, flat),
    };
  },
});

const packed = packedWith('packed', () => ({}));
const grown = packedWith('packed, grown', ({ count }) => ({ expectedKeys: count / 100 }));
const sparse = packedWith('packed, loadFactor 0.125', ({ count }) => ({ expectedKeys: count, loadFactor: 0.125 }));
const dense = packedWith('packed, loadFactor 0.75', ({ count }) => ({ expectedKeys: count }));

module.exports = { dense, fixed, grown, packed, packedWith, plain, sparse };
