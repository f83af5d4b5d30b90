// A client's commands on one key apply in the order of the calls, whether they are routed, pack or native commands.
import { asGiven, asPlain, contents, noise, play, randomBurst, ROUTE } from '../support/bursts';
import { Deployment, range, seeded, SOAK, TOPOLOGIES, useDeployment, useShortWaits } from '../support/harness';

const BURSTS = SOAK ? 300 : 8;
/** SEED=2 and so on give other bursts. */
const SEED = Number(process.env.SEED ?? 1) * 100;
const QUICK_RETRY = { retryStrategy: () => 1, clusterRetryStrategy: () => 1 };

const event = (redis, name) => new Promise((resolve) => redis.once(name, resolve));

/** `start` is the route's first state. Without one, there is no route. */
async function connect(servers, start, options = {}) {
  const redis = servers.connect({ ...QUICK_RETRY, ...options });
  // Until it knows the slots, a plain Cluster client lets direct calls pass pipelines.
  if (servers.isCluster) await event(redis, 'ready');
  if (start) redis.packRoute(...ROUTE, { start });
  return redis;
}

/** Resolves while the client has no connection. */
function drop(redis) {
  const dropped = event(redis, 'reconnecting');
  // A Cluster's own disconnect(true) can reconnect before each old node has ended, and then loses the order by itself.
  if (redis.isCluster) for (const node of redis.nodes()) node.disconnect();
  else redis.disconnect(true);
  return dropped;
}

/** What happens just before a burst. Nothing of the application is in flight then, so ioredis has nothing to resend. */
const EVENTS = {
  'on a warm client': () => {},
  'at first use': async (trial) => {
    trial.redis.disconnect();
    trial.redis = await trial.connect();
  },
  'while reconnecting': ({ redis }) => drop(redis),
  'after SCRIPT FLUSH': ({ servers }) => servers.onAll('script', 'flush'),
  'while scripts are flushed, and another client loads them': (trial) => {
    const load = (key) => Promise.all([trial.reader.get(key), trial.reader.del(key)]);
    trial.meanwhile = trial.servers.onAll('script', 'flush').then(() => Promise.all(['k:{a}-', 'k:{b}-'].map(load)));
  },
};

/** Sends the same bursts to a client under test, and to a plain client of another server. */
class Trial {
  redis;
  reader;
  meanwhile;
  asCall;

  constructor(
    public servers,
    public plain,
    public start,
    public options,
    public random,
  ) {
    this.asCall = start ? asGiven : asPlain;
  }

  connect() {
    return connect(this.servers, this.start, this.options);
  }

  async open() {
    [this.redis, this.reader] = await Promise.all([this.connect(), connect(this.servers, this.start)]);
    await Promise.all([this.redis, this.reader].map((redis) => contents(redis, this.asCall)));
    return this;
  }

  async burst(when) {
    const burst = randomBurst(this.random, this.options);
    const expected = [when, ...(await play(this.plain, burst, asPlain)), ...(await contents(this.plain, asPlain))];
    await EVENTS[when](this);
    const replies = await play(this.redis, burst, this.asCall);
    await this.meanwhile;
    expect([when, ...replies, ...(await contents(this.reader, this.asCall))].join('\n')).toBe(expected.join('\n'));
  }
}

const CLIENTS = [
  ['without auto-pipelining', { enableAutoPipelining: false }],
  ['with auto-pipelining', { enableAutoPipelining: true }],
] as const;

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);
  const oracle = useDeployment();
  let seed = SEED;
  const open = (start, options, own) => new Trial(servers, oracle.connect(), start, options, seeded(own * 7919)).open();

  describe.each(CLIENTS)('%s', (_, options) => {
    test('the bursts ask for no order that a plain client does not keep', async () => {
      const trial = await open(undefined, options, SEED);
      for (let i = 0; i < BURSTS / 2; i++) for (const when of Object.keys(EVENTS)) await trial.burst(when);
    });

    describe.each(['plain', 'packed'])('a route in the state %s', (start) => {
      test.each(Object.keys(EVENTS).map((name) => [name, ++seed] as const))('bursts %s', async (name, own) => {
        const trial = await open(start, options, own);
        for (let i = 0; i < BURSTS; i++) await trial.burst(name);
      });
    });
  });

  describe('known ways to lose the order', () => {
    test.each([
      ['SCRIPT FLUSH', () => servers.onAll('script', 'flush')],
      // Redis 7.4 and later keep only 500 of the scripts that came by EVAL.
      ['600 other scripts', () => Promise.all(range(600).map((i) => servers.onAll('eval', `return ${i}`, 0)))],
    ])('a pipeline of DEL and HSET leaves the hash, after %s', async (_, loseScripts) => {
      const redis = await connect(servers, 'plain');
      await redis.del('k:h');
      await redis.hset('k:h', 'old', 'old');
      await loseScripts();
      const replies = await redis.pipeline().del('k:h').hset('k:h', 'f', 'new').exec();
      expect([replies.flat(), await redis.hgetall('k:h')]).toEqual([[null, 1, null, 1], { f: 'new' }]);
    });

    test('GET, DEL and HSET on a large packed value leave the hash', async () => {
      const redis = await connect(servers, 'packed');
      const value = noise(40_000);
      await redis.set('k:m', value);
      const [read, ...replies] = await Promise.all([
        redis.getBuffer('k:m'),
        redis.del('k:m'),
        redis.hset('k:m', 'f', 'new'),
      ]);
      expect([replies, await redis.hgetall('k:m')]).toEqual([[1, 1], { f: 'new' }]);
      expect(value.equals(read)).toBe(true);
    });

    test('a GET of a large value sees the APPEND before it, and not the one after it', async () => {
      const redis = await connect(servers, 'plain');
      await redis.set('k:a', 'open');
      const pipeline = redis.pipeline().set('k:a', noise(40_000)).append('k:a', '1').getBuffer('k:a');
      const [, , [, read]] = await pipeline.append('k:a', '2').exec();
      expect(read.subarray(40_000).toString()).toBe('1');
      expect(await redis.strlen('k:a')).toBe(40_002);
    });

    test.each([
      ['at first use', () => {}],
      ['while reconnecting', (redis) => redis.set('k:n0', 1).then(() => drop(redis))],
      [
        'just after a reconnect',
        (redis) => redis.set('k:n0', 1).then(() => drop(redis).then(() => event(redis, 'ready'))),
      ],
    ])('an auto-pipelined EXPIRE follows the HINCRBY that makes its key, %s', async (_, before) => {
      const redis = await connect(servers, 'plain', { enableAutoPipelining: true });
      await before(redis);
      // The first SET on a connection has to wait for the server's limits.
      const replies = [redis.set('k:s', 1), redis.hincrby('k:n', 'f', 1), redis.expire('k:n', 100)];
      expect(await Promise.all(replies)).toEqual(['OK', 1, 1]);
      expect(await redis.ttl('k:n')).toBeGreaterThan(90);
    });

    test.each(['pipeline', 'multi'])('%s() does not pass a pack call that waits in an auto-pipeline', async (way) => {
      const redis = await connect(servers, undefined, { enableAutoPipelining: true });
      await redis.packSet('p', 'n', 0);
      const replies = await Promise.all([redis.packSet('p', 'n', 10), redis[way]().packIncr('p', 'n').exec()]);
      expect(replies).toEqual(['OK', [[null, 11]]]);
    });
  });
});

describe('during a move', () => {
  useShortWaits();

  /** These tests mostly wait for the move, so they run side by side, each on servers of its own. */
  const onOwnServers = (work) => async (topology) => {
    const [servers, oracle] = await Promise.all([new Deployment(topology).borrow(), new Deployment().start()]);
    await work(servers, oracle).finally(() => Promise.all([servers.stop(), oracle.stop()]));
  };

  test.concurrent.each(TOPOLOGIES)(
    '%s: bursts before, during and after it',
    onOwnServers(async (servers, oracle) => {
      const random = seeded(SEED);
      const trials = CLIENTS.map(([, options]) => new Trial(servers, oracle.connect(), 'plain', options, random));
      for (const trial of trials) await trial.open();
      const events = Object.keys(EVENTS);
      const burst = () => trials[random(trials.length)].burst(events[random(events.length)]);

      for (const back of SOAK ? [false, true, false] : [false]) {
        for (let i = 0; i < BURSTS; i++) await burst();
        let isOver = false;
        const move = servers.connect().packMove(ROUTE[0], { back });
        move.finally(() => (isOver = true)).catch(() => {});
        while (!isOver) await burst();
        expect(await move).toMatchObject({ state: back ? 'plain' : 'packed' });
      }
      for (let i = 0; i < BURSTS; i++) await burst();
    }),
  );

  test.concurrent.each(TOPOLOGIES)(
    '%s: an APPEND that waits behind a BLPOP is applied to the value, or refused',
    onOwnServers(async (servers) => {
      const [redis, other] = await Promise.all([connect(servers, 'plain'), connect(servers, 'plain')]);
      await redis.set('k:{1}', 'hello');
      const popped = redis.blpop('empty{1}', 0);
      const appended = redis.append('k:{1}', '!').catch((error) => error.code);
      // The APPEND may have been recorded by now, and a move that is not forced would then refuse to start.
      await other.packMove(ROUTE[0], { force: true });
      await other.rpush('empty{1}', 'go on');
      await popped;
      expect([
        [6, 'hello!'],
        ['ROUTED_KEY', 'hello'],
      ]).toContainEqual([await appended, await other.get('k:{1}')]);
    }),
  );
});
