// What it costs to keep commands in order: many calls on one key, and a long line of calls that nothing awaits.
const { Redis } = require('ioredis');
const { withDelay } = require('./delay');
const { interleave, ratioOf, timeCalls, withServer } = require('./measure');
const { packed, plain, routed } = require('./subjects');

const ROUND_TRIP_MS = 2;
const IN_FLIGHT = 64;

const CLIENTS = { 'not pipelined': {}, 'auto-pipelined': { enableAutoPipelining: true } };
const COUNTERS = { INCR: plain, packIncr: packed, 'routed INCR': routed };

/** Resolves to the trials of one counter, and a check that it has counted every call. */
async function counterTrials(server, redis, subject, name, milliseconds) {
  const store = await subject.open(redis, {}, name);
  let calls = 0;
  const increment = () => {
    calls++;
    return store.incr('hot');
  };
  const time = (width, call) => timeCalls(server, width, milliseconds, call);
  const beside = (call) => async () => (await Promise.all([time(1, call), time(IN_FLIGHT, increment)]))[0];
  return {
    rates: {
      alone: () => time(IN_FLIGHT, increment),
      'each with a GET of another key': () =>
        time(IN_FLIGHT, () => Promise.all([increment(), redis.get(`other:${calls % 1000}`)])),
    },
    delays: {
      'a GET of another key': beside(() => redis.get('other:0')),
      'a read of another key that is stored alike': beside(() => store.get('cold')),
    },
    async check() {
      const counted = Number(await store.get('hot'));
      if (counted !== calls) throw new Error(`${subject.name} counted ${counted} of ${calls} increments`);
    },
  };
}

/** One counter with 64 calls in flight, far from the server: its rate, and how much it delays a call on another key. */
function hotCounter(plan, serverName, add) {
  const { rounds, milliseconds } = plan.thorough;

  async function compare(server, clients, mode, roundTrip) {
    const counters = {};
    for (const [i, [name, subject]] of Object.entries(COUNTERS).entries())
      counters[name] = await counterTrials(server, clients[i], subject, `counter${i}`, milliseconds);
    async function againstPlain(group, report) {
      for (const kind of Object.keys(counters.INCR[group])) {
        const trials = Object.entries(counters).map(([name, counter]) => [name, counter[group][kind]]);
        const { INCR, ...others } = await interleave(Object.fromEntries(trials), rounds);
        for (const [name, own] of Object.entries(others)) report(`${name}, ${mode}`, kind, own, INCR);
      }
    }
    await againstPlain('rates', (name, kind, own, baseline) =>
      add(`${name}, ${kind}: rate against INCR`, ratioOf(own, baseline, 'rate'), { least: 0.5 }),
    );
    await againstPlain('delays', (name, kind, own, baseline) =>
      add(`${name}: round trips added to ${kind}`, (own.p50 - baseline.p50) / roundTrip, { most: 1 }),
    );
    for (const { check } of Object.values(counters)) await check();
  }

  return withServer(serverName, (server) =>
    withDelay(server.url, ROUND_TRIP_MS, async (url) => {
      for (const [mode, options] of Object.entries(CLIENTS)) {
        await server.admin.flushall();
        const clients = Object.keys(COUNTERS).map(() => new Redis(url, options));
        try {
          const { p50: roundTrip } = await timeCalls(server, 1, milliseconds, () => clients[0].ping());
          add(`${mode}: a round trip through the proxy, ms`, roundTrip / 1000);
          await compare(server, clients, mode, roundTrip);
        } finally {
          for (const client of clients) client.disconnect();
        }
      }
    }),
  );
}

/** The client's CPU for 10,000 calls and 10,000 pipelines against 1,000 of each. If it grows in step, the figure is 10. */
function backlog(plan, serverName, add) {
  return withServer(serverName, async (server) => {
    for (const [mode, options] of Object.entries(CLIENTS)) {
      const redis = server.connect(options);
      await redis.packSet('users', 0, 'Ada');
      for (const [keys, keyOf] of Object.entries({ 'one key': () => 0, 'different keys': (i) => i })) {
        const trial = (count) => async () => {
          const before = process.cpuUsage();
          const replies = [];
          for (let i = 0; i < count; i++)
            replies.push(redis.packGet('users', keyOf(i)), redis.pipeline().packGet('users', keyOf(i)).exec());
          const failed = (await Promise.all(replies)).find((reply) => Array.isArray(reply) && reply[0][0]);
          if (failed) throw failed[0][0];
          const { user, system } = process.cpuUsage(before);
          return { clientCpu: user + system };
        };
        const { many, few } = await interleave({ many: trial(10_000), few: trial(1000) }, plan.brief.rounds);
        const name = `packGet and a pipeline in turn, ${keys}, ${mode}: client CPU of 10,000 against 1,000`;
        add(name, ratioOf(many, few, 'clientCpu'), { most: 20 });
      }
    }
  });
}

module.exports = { backlog, hotCounter };
