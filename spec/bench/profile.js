// Where the server's time goes in a merged call: scripts that do one thing more each, up to the real one.
const { fnv1a } = require('../../dist');
const { SCRIPTS } = require('../../dist/server/scripts.generated');
const datasets = require('./datasets');
const { cycle, interleave, load, timeCalls, withServer } = require('./measure');
const { sparse } = require('./subjects');

const CALLS_PER_SCRIPT = 32;

const loop = (body, before = '') =>
  `local call, replies = redis.call, {} ${before} for i = 1, #KEYS do ${body} end return replies`;
const HGET = "replies[i] = call('HGET', KEYS[i], ARGV[4 + i])";
const HSET = "replies[i] = call('HSET', KEYS[i], ARGV[3 + 2 * i], ARGV[4 + 2 * i])";
const HLEN = "call('HLEN', KEYS[i])";
const MGET = "call('MGET', unpack(KEYS))";

const STAGES = [
  ['read: a script with the arguments, doing nothing', 'g', loop('replies[i] = 1')],
  ['read: and HGET', 'g', loop(HGET)],
  ['read: and MGET, to find headers', 'g', loop(HGET, MGET)],
  ['read: the real script', 'g', SCRIPTS.entries],
  ['write: a script with the arguments, doing nothing', 's', loop('replies[i] = 1')],
  ['write: and HSET', 's', loop(HSET)],
  ['write: and HLEN, to check the limit', 's', loop(`${HLEN} ${HSET}`)],
  ['write: and MGET, to find headers', 's', loop(`${HLEN} ${HSET}`, MGET)],
  ['write: the real script', 's', SCRIPTS.entries],
];

function profile(plan, serverName, record) {
  return withServer(serverName, async (server) => {
    const dataset = datasets.uuids(plan.keys);
    const { redis } = await load(server, sparse, dataset);
    const { buckets } = await redis.packDefine('users');
    const [direct, next, trials] = [server.connect(), cycle(dataset), {}];
    for (const [name, letter, lua] of STAGES) {
      const sha = await direct.script('LOAD', lua);
      const call = () => {
        const entries = Array.from({ length: CALLS_PER_SCRIPT }, next);
        const keys = entries.map(([key]) => `users:${fnv1a(key) % buckets}`);
        const args = entries.flatMap((entry) => (letter === 's' ? entry : entry[0]));
        return direct.evalsha(sha, keys.length, keys, 'g', 512, 64, letter.repeat(keys.length), args);
      };
      trials[name] = () => timeCalls(server, 2, plan.brief.milliseconds, call);
    }
    for (const [name, { cpu }] of Object.entries(await interleave(trials, plan.thorough.rounds)))
      record(name, cpu / CALLS_PER_SCRIPT);
  });
}

module.exports = { profile };
