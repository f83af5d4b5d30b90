// One process of an application, with a session store or a Keyv whose methods its parent calls by message.
const { Cluster, Redis } = require('ioredis');

const { store: kind, url, isCluster, ...settings } = JSON.parse(process.argv[2]);
const { keyPrefix, options, keyvOptions, major } = settings;

const ioredis = () => (isCluster ? new Cluster([url], { keyPrefix }) : new Redis(url, { keyPrefix }));
const nodeRedisAddress = isCluster ? { rootNodes: [{ url }] } : { url };

// A project has one Keyv, and @keyv/redis 6 expects it to be Keyv 6.
if (major === 6) {
  require('keyv6');
  require.cache[require.resolve('keyv')] = require.cache[require.resolve('keyv6')];
}
const keyvRedis = () => require(major === 6 ? 'keyv-redis6' : '@keyv/redis');

const sessions =
  (store) =>
  (method, ...args) =>
    new Promise((resolve, reject) =>
      store[method](...args, (error, result) => (error ? reject(error) : resolve(result))),
    );

function cache(keyv) {
  keyv.throwOnErrors = true;
  return async (method, ...args) => {
    if (method !== 'iterator') return keyv[method](...args);
    const found = {};
    for await (const [key, value] of keyv.iterator()) found[key] = value;
    return found;
  };
}

const keyvOn = (store) => cache(new (require('keyv').Keyv)(store, keyvOptions));

const STORES = {
  'connect-redis 8': () => sessions(new (require('connect-redis').RedisStore)({ client: ioredis(), ...options })),
  'connect-redis 11': async () => {
    const { RedisStore } = await import('connect-redis11');
    const client = require('redis')[isCluster ? 'createCluster' : 'createClient'](nodeRedisAddress);
    await client.connect();
    return sessions(new RedisStore({ client, ...options }));
  },
  PackSessionStore: () => sessions(new (require('ioredis-packhash/session').PackSessionStore)(ioredis(), options)),
  KeyvRedis: () => keyvOn(new (keyvRedis().default)(nodeRedisAddress, options)),
  createKeyv: () => cache(keyvRedis().createKeyv(nodeRedisAddress, options)),
  KeyvPackhash: () => keyvOn(new (require('ioredis-packhash/keyv').KeyvPackhash)(ioredis(), options)),
};

const ready = STORES[kind]();
process.on('disconnect', () => process.exit());
process.on('message', async (request) => {
  try {
    process.send({ result: await (await ready)(...request) });
  } catch (error) {
    process.send({ error: error.message });
  }
});
