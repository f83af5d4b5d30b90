// An application may close its client at any moment. Every call then has to settle, and no work in the background may
// leave a rejection unhandled, because Node ends the process for one. Jest fails the test for one.
import { range, sleep, SOAK, TOPOLOGIES, useDeployment, useShortWaits } from '../support/harness';
import { HASHES, packNow, user } from '../support/hashes';

useShortWaits();

/** What ioredis says to the commands of a closed client. */
const CLOSED = /^(?:Connection is closed|None of startup nodes)/;

const users = (count) => range(count).map((i) => [`k${i}`, JSON.stringify(user(i))]);

/** Each makes its calls in steps. The calls of a step go out together. */
const WORKLOADS = {
  'pack methods': (redis, name) => [
    () => [redis.packSet(name, 'a', 1, 'EX', 100), redis.packIncr(name, 'a'), redis.packGet(name, 'b')],
    () => [redis.packUpdate(name, 'a', (old) => `${old}!`), redis.packScan(name, '0'), redis.packCount(name)],
    () => [redis.packDrop(name), redis.packGet(name, 'a')],
  ],
  'routed commands': (redis, name, [a, b, c] = ['a', 'b', 'c'].map((key) => `r${name}:{${name}}${key}`)) => [
    () => [redis.packRoute(name, `r${name}:*`, { ...HASHES, start: 'packed' }), redis.set(a, 1), redis.hset(b, 'f', 1)],
    () => [packNow(redis, name)],
    () => [redis.hincrby(b, 'f', 1), redis.append(a, '0'), redis.lpush(c, 'x'), redis.blpop(c, 1)],
    () => [redis.pipeline().get(a).hgetall(b).exec(), redis.multi().incr(a).expire(b, 100).exec()],
    () => [redis.watch(`{${name}}`), redis.multi().set(a, 2).eval('return 1', 1, `{${name}}`).exec()],
  ],
  'a model that is learned in the background': (redis, name) => [
    () => [redis.packDefine(name, { compress: true, buckets: 4 })],
    () => [redis.packMset(name, new Map(users(300)))],
    () => [sleep(500)],
  ],
};

// A Cluster of ioredis 5 may never settle a command that is called after `disconnect`, even without the plugin.
describe.each(process.env.IOREDIS === '5' ? ['standalone'] : TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);

  test.each(Object.entries(WORKLOADS))('%s: the client may disconnect at any command', async (_, workload) => {
    /** Resolves to how many commands the client sent, and the errors of its calls. */
    async function closedAt(last) {
      const redis = servers.connect();
      await redis.ping();
      const send = redis.sendCommand.bind(redis);
      let sent = 0;
      redis.sendCommand = (...args) => {
        if (sent++ === last) redis.disconnect();
        return send(...args);
      };
      const errors = [];
      for (const step of workload(redis, `n${last}`)) {
        const outcomes = await Promise.allSettled(step());
        errors.push(...outcomes.flatMap(({ reason }) => reason?.message ?? []));
      }
      redis.disconnect();
      return { sent, errors };
    }

    const whole = await closedAt(Infinity);
    expect(whole.errors).toEqual([]);
    // A walk through a namespace repeats the same command, so later moments are tried ever more sparsely.
    const moments = [];
    for (let last = 0; last < whole.sent; last += last < 32 || SOAK ? 1 : last >> 1) moments.push(last);
    const errors = [];
    while (moments.length > 0) {
      for (const run of await Promise.all(moments.splice(0, 10).map(closedAt))) errors.push(...run.errors);
    }
    expect(errors).not.toEqual([]);
    expect(errors.filter((message) => !CLOSED.test(message))).toEqual([]);
  });
});
