// What ten routes cost the client for a key that none of them covers.
require('../../dist');
const { overlaps } = require('../../dist/format/glob');
const { interleave, ratioOf, timeCalls, withServer } = require('./measure');

const PREFIXES = ['sess', 'user', 'cart', 'feed', 'rate', 'page', 'geo', 'token', 'order', 'image'].map(
  (name) => `${name}:*`,
);
const UUID = '????????-????-????-????-????????????';
const PATTERNS = [...PREFIXES.slice(0, 4), 't:*:sess:*', 'q:*:cart:*', '*:profile', '*:settings', '*:cache:*', UUID];

const VALUE = 'x'.repeat(150);

async function clientWith(server, name, patterns) {
  const redis = server.connect();
  const exceptionsOf = (match, i) => patterns.slice(0, i).filter((earlier) => overlaps(earlier, match));
  const plan = patterns.map((match, i) => [`packed:${name}${i}`, { match, except: exceptionsOf(match, i) }]);
  if (plan.length > 0) await redis.packRoute(Object.fromEntries(plan));
  return redis;
}

function uncovered({ thorough: { rounds, milliseconds } }, serverName, add) {
  return withServer(serverName, async (server) => {
    const trials = {};
    for (const [name, patterns] of Object.entries({ none: [], prefixes: PREFIXES, patterns: PATTERNS })) {
      const redis = await clientWith(server, name, patterns);
      let calls = 0;
      const call = (key) => (calls % 2 ? redis.get(key) : redis.set(key, VALUE, 'EX', 100));
      trials[name] = () => timeCalls(server, 64, milliseconds, () => call(`other:thing:${calls++ % 9999}`));
    }
    const { none, ...routed } = await interleave(trials, 3 * rounds);
    for (const [name, own] of Object.entries(routed))
      add(`ten routes with ${name}: client CPU for another key, against no route`, ratioOf(own, none, 'clientCpu'), {
        most: 1.05,
      });
  });
}

module.exports = { uncovered };
