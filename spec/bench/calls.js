// The calls whose instructions are counted. Each is made with ordinary commands, on plain keys and on routed ones.
//
//   call(redis, i)   makes call number i, and checks its reply
//   load(redis)      stores what the call needs, beside the strings that every row has
//   together         how many calls leave at once, auto-pipelined; 1 if absent
//   count            how many calls are counted
//   finish(redis)    work that the calls have left for later, which is counted with them
//   most, mostBytes  the targets: a share of the released version's instructions, and the bytes sent per call
//   mostOfGet        a target: a multiple of the instructions of the row `get`
//   packsHashes      the call needs the route for hashes, which the released version cannot have
//   isPublished      docs/benchmarks.md shows the row
const { deepStrictEqual, strictEqual } = require('node:assert');
const { users, uuids } = require('./datasets');
const { packWrittenHashes } = require('./hashes');
const { drive } = require('./measure');

const KEYS = 20_000;
const TTL = 3600;
const PREFIX = 'users:';
/** The keys of a second route, which stays in the state `plain`. */
const UNMOVED_PREFIX = 'unmoved:';

const HASH_PREFIX = 'user:';

const { entry } = uuids(KEYS);
const named = ([key, value]) => [PREFIX + key, value];
const stored = (i) => named(entry((i * 7919) % KEYS));
const fresh = (i) => named(entry(KEYS + i));

const loadStrings = (redis) => drive(KEYS, 256, (i) => redis.set(...stored(i), 'EX', TTL));

async function get(redis, i) {
  const [key, value] = stored(i);
  strictEqual(await redis.get(key), value);
}

const miss = async (redis, i) => strictEqual(await redis.get(fresh(100_000 + i)[0]), null);

const set = async (redis, i) => strictEqual(await redis.set(...stored(i), 'EX', TTL), 'OK');

const expire = async (redis, i) => strictEqual(await redis.expire(stored(i)[0], TTL), 1);

async function setThenExpire(redis, i) {
  const [key, value] = stored(i);
  deepStrictEqual([await redis.set(key, value), await redis.expire(key, TTL)], ['OK', 1]);
}

async function setAndExpire(redis, i) {
  const [key, value] = stored(i);
  deepStrictEqual(await redis.multi().set(key, value).expire(key, TTL).exec(), [
    [null, 'OK'],
    [null, 1],
  ]);
}

/** What a token store sends at a login. */
async function mixed(redis, i) {
  const [key, value] = fresh(i);
  deepStrictEqual(await redis.multi().set(key, value).expire(key, TTL).sadd(`tokens:${i}`, key).exec(), [
    [null, 'OK'],
    [null, 1],
    [null, 1],
  ]);
}

/** Commands of other types, on ordinary keys under a routed prefix. */
function otherTypes(state, prefix) {
  const load = (redis) => drive(1000, 256, (i) => redis.hset(`${prefix}hash:${i}`, 'name', 'Ada'));
  const row = (id, name, reply, call) => ({
    id: `${id}-${state}`,
    name: `${name}, ordinary key, route \`${state}\``,
    isPublished: state === 'packed' && ['hget', 'hget-miss', 'sadd'].includes(id),
    load,
    call: async (redis, i) => strictEqual(await call(redis, i), reply),
    count: 200,
  });
  return [
    row('hset', '`HSET`', 1, (redis, i) => redis.hset(`${prefix}hash:${i}`, 'role', 'reader')),
    row('hget', '`HGET` that finds its field', 'Ada', (redis, i) => redis.hget(`${prefix}hash:${i}`, 'name')),
    row('hget-miss', '`HGET` that finds nothing', null, (redis, i) => redis.hget(`${prefix}none:${i}`, 'name')),
    row('sadd', '`SADD`', 1, (redis, i) => redis.sadd(`${prefix}set:${i}`, 'member')),
    row('lpush', '`LPUSH`', 1, (redis, i) => redis.lpush(`${prefix}list:${i}`, 'item')),
  ];
}

/** Commands on packed hashes. There are as many as there are strings, and they have TTLs too. */
function packedHashes() {
  const nameOf = (i) => HASH_PREFIX + ((i * 7919) % KEYS);
  const fieldsOf = (i) => JSON.parse(users(KEYS).entry(i)[1]);
  const load = (redis) =>
    drive(KEYS, 256, (i) => Promise.all([redis.hset(nameOf(i), fieldsOf(i)), redis.expire(nameOf(i), TTL)]));
  const hgetall = async (redis, i) => deepStrictEqual(await redis.hgetall(nameOf(i)), fieldsOf(i));
  const hset = (which) => async (redis, i) => strictEqual(await redis.hset(nameOf(which(i)), 'logins', i), 0);
  // Each row has hashes of its own. The one row that packs comes before those that leave hashes unpacked.
  return [
    { id: 'hgetall', name: '`HGETALL` of nine fields', call: hgetall, mostOfGet: 1.2 },
    {
      id: 'hset-repack',
      name: 'A first `HSET`, and packing the hash again',
      call: hset((i) => 1000 + i),
      finish: packWrittenHashes,
    },
    { id: 'hset-first', name: 'A first `HSET`, which unpacks the hash', call: hset((i) => 2000 + i) },
    { id: 'hset-later', name: 'A later `HSET`', call: hset((i) => 3000 + (i % 32)) },
  ].map((row) => ({ ...row, load, count: 200, packsHashes: true, isPublished: true }));
}

const CALLS = [
  { id: 'get', name: '`GET`, alone', call: get, count: 400, most: 0.65, isPublished: true },
  { id: 'miss', name: '`GET` that misses, alone', call: miss, count: 400, most: 0.65, isPublished: true },
  { id: 'get-32', name: '`GET`, one of 32', call: get, together: 32, count: 1600, most: 0.55, isPublished: true },
  { id: 'set', name: '`SET … EX`, alone', call: set, count: 400, most: 0.65, isPublished: true },
  { id: 'set-32', name: '`SET … EX`, one of 32', call: set, together: 32, count: 1600, most: 0.6, isPublished: true },
  { id: 'expire', name: '`EXPIRE`, alone', call: expire, count: 400, most: 0.65, isPublished: true },
  { id: 'set-expire', name: '`SET`, then `EXPIRE`', call: setThenExpire, count: 200, most: 1 },
  { id: 'set-expire-multi', name: '`MULTI` of `SET` and `EXPIRE`', call: setAndExpire, count: 200, most: 1 },
  {
    id: 'multi',
    name: '`MULTI` of `SET` and `EXPIRE` with a native `SADD`',
    call: mixed,
    count: 100,
    most: 0.3,
    mostBytes: 6000,
    isPublished: true,
  },
  ...otherTypes('plain', UNMOVED_PREFIX),
  ...otherTypes('packed', PREFIX),
  ...packedHashes(),
];

module.exports = { CALLS, HASH_PREFIX, KEYS, PREFIX, UNMOVED_PREFIX, loadStrings };
