// The libraries that write the database, with their default key names. Nothing here has to do with packing.
const { deepStrictEqual, strictEqual } = require('node:assert');
const { promisify } = require('node:util');
const { Queue, Worker } = require('bullmq');
const { createCache } = require('cache-manager');
const { RedisStore: SessionStore } = require('connect-redis');
const { Keyv } = require('keyv');
const { RedisStore: RateLimitStore } = require('rate-limit-redis');
const { address, uuid, users } = require('../datasets');
const { drive } = require('../measure');
const { makeData, secret } = require('../web/data');

const HOUR = 3_600_000;
const DAY_SECONDS = 86_400;

// Each part takes a client and the data, and gives `count`, `write(i)`, and `check(i)`, which reads entry i back.

function sessions(redis, { sessions: all }) {
  const store = new SessionStore({ client: redis });
  const load = promisify(store.load).bind(store);
  return {
    count: all.length,
    write(i) {
      const session = store.createSession({ sessionID: all[i][0], sessionStore: store }, { ...all[i][1] });
      return promisify(session.save).call(session);
    },
    async check(i) {
      const [id, session] = all[i];
      deepStrictEqual(JSON.parse(JSON.stringify(await load(id))), JSON.parse(JSON.stringify(session)));
    },
  };
}

function cache(redis, { products, pages }) {
  // @keyv/redis takes no ioredis client, and these are the commands that it sends.
  const store = {
    get: (key) => redis.get(key),
    set: (key, value, ttl) => redis.set(key, value, 'PX', ttl),
    delete: (key) => redis.unlink(key),
    clear: () => redis.flushdb(),
  };
  const manager = createCache({ stores: [new Keyv(store, { namespace: 'cache', throwOnErrors: true })], ttl: HOUR });
  const entry = (i) => (i < pages.length ? [`page:${i}`, pages[i]] : product(i - pages.length));
  const product = (id) => [`product:${id}`, JSON.parse(products[id])];
  return {
    count: pages.length + products.length,
    write: (i) => manager.set(...entry(i)),
    check: async (i) => deepStrictEqual(await manager.get(entry(i)[0]), entry(i)[1]),
  };
}

/** Each of the users who have tokens has two, and a set that lists them. */
function tokens(redis, { sessions, now }) {
  function entry(i) {
    const [token, user] = [secret(`token ${i}`, 24), i >> 1];
    const scope = ['read', 'read write', 'openid profile email'][i % 3];
    const grant = { user, client: uuid(i % 20), scope, issuedAt: now - ((i * 7919) % HOUR) };
    return { token, key: `token:${token}`, list: `tokens-of:${user}`, grant: JSON.stringify(grant) };
  }
  return {
    count: Math.round(sessions.length * 0.3),
    async write(i) {
      const { token, key, list, grant } = entry(i);
      const steps = redis.multi().set(key, grant, 'EX', DAY_SECONDS).sadd(list, token).expire(list, DAY_SECONDS);
      for (const [error] of await steps.exec()) if (error) throw error;
    },
    async check(i) {
      const { token, key, list, grant } = entry(i);
      const replies = await Promise.all([redis.get(key), redis.sismember(list, token), redis.ttl(key)]);
      deepStrictEqual([...replies.slice(0, 2), replies[2] > 0], [grant, 1, true]);
    },
  };
}

function userHashes(redis, { sessions }) {
  const { count, entry } = users(Math.round(sessions.length * 0.5));
  return {
    count,
    write: (i) => redis.hset(`user:${entry(i)[0]}`, JSON.parse(entry(i)[1])),
    check: async (i) => deepStrictEqual(await redis.hgetall(`user:${entry(i)[0]}`), JSON.parse(entry(i)[1])),
  };
}

const TENANTS = 300;

/** A service with many tenants keeps an API key as JSON and a cart as a hash. The first tenants are the largest. */
function tenants(redis, { sessions, now }) {
  const name = (n) =>
    secret(`tenant ${n}`, 18)
      .replace(/[^g-z]/gi, '')
      .slice(0, 8)
      .toLowerCase();
  const start = (i) => `t:${name(Math.floor(TENANTS * ((i * 0.618034) % 1) ** 2))}`;
  const grant = (i) => JSON.stringify({ user: i, role: ['viewer', 'editor', 'admin'][i % 3], seenAt: now - i * 977 });
  const cart = (i) => ({ product: String((i * 31) % 5000), quantity: String(1 + (i % 3)), currency: 'EUR' });
  const [keyOf, cartOf] = [(i) => `${start(i)}:key:${secret(`key ${i}`, 24)}`, (i) => `${start(i)}:cart:${i}`];
  return {
    count: Math.round(sessions.length * 0.25),
    write: (i) => Promise.all([redis.set(keyOf(i), grant(i), 'EX', DAY_SECONDS), redis.hset(cartOf(i), cart(i))]),
    check: async (i) =>
      deepStrictEqual(await Promise.all([redis.get(keyOf(i)), redis.hgetall(cartOf(i))]), [grant(i), cart(i)]),
  };
}

async function rateLimits(redis, { sessions }) {
  const store = new RateLimitStore({ sendCommand: (...command) => redis.call(...command) });
  await store.init({ windowMs: HOUR });
  return {
    count: Math.round(sessions.length * 0.2),
    write: (i) => store.increment(address(i)),
    check: async (i) => strictEqual((await store.get(address(i))).totalHits, 1),
  };
}

/** One job in five is delayed past the end of the run. A worker does the others, and the queue keeps them. */
function jobs(redis, { sessions, jobIds }) {
  const queue = new Queue('mail', { connection: redis });
  const { count, entry } = users(Math.round(sessions.length * 0.15));
  const isDelayed = (i) => i % 5 === 0;
  function mail(i) {
    const { name, email, locale } = JSON.parse(entry(i)[1]);
    return { to: email, template: ['welcome', 'receipt', 'digest'][i % 3], locale, variables: { name, ref: uuid(i) } };
  }
  return {
    count,
    async write(i) {
      jobIds[i] = (await queue.add('send', mail(i), { attempts: 3, delay: isDelayed(i) ? 24 * HOUR : 0 })).id;
    },
    async finish() {
      const send = async ({ id }) => ({ messageId: uuid(-id) });
      const worker = new Worker('mail', send, { connection: redis, concurrency: 64 });
      let left = count - Math.ceil(count / 5);
      await new Promise((resolve, reject) => worker.on('error', reject).on('completed', () => --left || resolve()));
      await worker.close();
    },
    async check(i) {
      const job = await queue.getJob(jobIds[i]);
      deepStrictEqual([job.data, await job.getState()], [mail(i), isDelayed(i) ? 'delayed' : 'completed']);
    },
    close: () => queue.close(),
  };
}

/** The client options that BullMQ asks for. */
const CLIENT_OPTIONS = { enableAutoPipelining: true, maxRetriesPerRequest: null };

/** What the database is made from. It has three keys for each session. BullMQ chooses `jobIds`. */
const dataFor = (sessionCount) => ({ ...makeData(sessionCount), now: Date.now(), jobIds: [] });

async function openLibraries(redis, data) {
  const parts = await Promise.all(
    [sessions, cache, tokens, userHashes, tenants, rateLimits, jobs].map((of) => of(redis, data)),
  );
  return {
    /** The parts are written side by side, so that their keys are mixed in the server's memory as in real use. */
    async write() {
      const { length } = data.sessions;
      await drive(length, 64, async (step) => {
        for (const { count, write } of parts) {
          const i = Math.floor((step * count) / length);
          if (i < Math.floor(((step + 1) * count) / length)) await write(i);
        }
      });
      for (const part of parts) await part.finish?.();
    },
    /** Reads this many entries of each part, spread evenly, or all of them. */
    async check(most = Infinity) {
      for (const { count, check } of parts) {
        const some = Math.min(most, count);
        await drive(some, 64, (i) => check(Math.floor((i * count) / some)));
      }
    },
    close: () => Promise.all(parts.map((part) => part.close?.())),
  };
}

module.exports = { CLIENT_OPTIONS, dataFor, openLibraries };
