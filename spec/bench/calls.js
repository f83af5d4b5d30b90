// The calls whose instructions are counted. Each is made with ordinary commands, on plain keys and on routed ones.
//
//   call(redis, i)   makes call number i, and checks its reply
//   load(redis)      stores what the call needs, beside the strings that every row has
//   together         how many calls leave at once, auto-pipelined; 1 if absent
//   count            how many calls are counted
//   most, mostBytes  the targets: a share of the released version's instructions, and the bytes sent per call
const { deepStrictEqual, strictEqual } = require('node:assert');
const { uuids } = require('./datasets');
const { drive } = require('./measure');

const KEYS = 20_000;
const TTL = 3600;
const PREFIX = 'users:';

const { entry } = uuids(KEYS);
const named = ([key, value]) => [PREFIX + key, value];
const stored = (i) => named(entry((i * 7919) % KEYS));
const fresh = (i) => named(entry(KEYS + i));

const loadStrings = (redis) => drive(KEYS, 256, (i) => redis.set(...stored(i), 'EX', TTL));

async function get(redis, i) {
  const [key, value] = stored(i);
  strictEqual(await redis.get(key), value);
}

const set = async (redis, i) => strictEqual(await redis.set(...stored(i), 'EX', TTL), 'OK');

const expire = async (redis, i) => strictEqual(await redis.expire(stored(i)[0], TTL), 1);

/** What a token store sends at a login. */
async function mixed(redis, i) {
  const [key, value] = fresh(i);
  deepStrictEqual(await redis.multi().set(key, value).expire(key, TTL).sadd(`tokens:${i}`, key).exec(), [
    [null, 'OK'],
    [null, 1],
    [null, 1],
  ]);
}

const CALLS = [
  { id: 'get', name: '`GET`, alone', call: get, count: 400, most: 0.65 },
  { id: 'get-32', name: '`GET`, one of 32', call: get, together: 32, count: 1600, most: 0.55 },
  { id: 'set', name: '`SET … EX`, alone', call: set, count: 400, most: 0.65 },
  { id: 'set-32', name: '`SET … EX`, one of 32', call: set, together: 32, count: 1600, most: 0.6 },
  { id: 'expire', name: '`EXPIRE`, alone', call: expire, count: 400, most: 0.65 },
  {
    id: 'multi',
    name: '`MULTI` of `SET` and `EXPIRE` with a native `SADD`',
    call: mixed,
    count: 100,
    most: 0.3,
    mostBytes: 6000,
  },
];

module.exports = { CALLS, KEYS, PREFIX, loadStrings };
