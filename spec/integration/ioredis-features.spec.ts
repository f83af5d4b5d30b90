// What ioredis promises its users, on a client with a route. Most tests make the same calls on a plain client too.
import { subscribe, tracingChannel, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { IORedisInstrumentation } from '@opentelemetry/instrumentation-ioredis';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { Command, Redis } from 'ioredis';
import { settle } from '../support/commands';
import { range, sleep, TOPOLOGIES, until, useDeployment, useShortWaits, useThrowaways } from '../support/harness';
import { packNow } from '../support/hashes';
import { HOST } from '../support/servers';

useShortWaits();

const PACKED = { start: 'packed', types: ['string', 'hash'] };

const WRAPPERS = {
  'a Proxy': (redis) => new Proxy(redis, {}),
  'an heir': (redis) => Object.create(redis),
};

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);

  async function routed(options = {}, route: object = PACKED) {
    const redis = servers.connect(options);
    await redis.packRoute('n', 'k:*', route);
    return redis;
  }

  /** Runs `work` on a plain client and then on a routed one, and expects the same result. */
  async function expectAlike(options, work) {
    const plain = servers.connect(options);
    await plain.ping();
    if (plain.isCluster) await Promise.all(plain.nodes().map((node) => node.ping()));
    const theirs = await work(plain);
    await servers.onAll('flushall');
    expect(await work(await routed(options))).toEqual(theirs);
    return theirs;
  }

  describe('a Buffer can be refilled as soon as the call returns', () => {
    const WRITES = {
      set: (redis, i, bytes) => redis.set(`k:{a}${i}`, bytes),
      'a key': (redis, i, bytes) => redis.set(bytes, i),
      hset: (redis, i, bytes) => redis.hset(`k:{a}${i}`, 'field', bytes),
      hget: (redis, i, bytes) => Promise.all([redis.hset('k:h', bytes, i), redis.hget('k:h', bytes)]),
      'a key with no route': (redis, i, bytes) =>
        Promise.all([
          redis.sadd('k:s', i),
          redis.mset('k:{a}', i, 'o{a}', i),
          redis.append('o{a}', bytes),
          redis.get('o{a}'),
        ]),
      pipeline: (redis, i, bytes) => redis.pipeline().rpush('k:{a}', bytes).set(`o{a}${i}`, bytes).exec(),
      'a pipeline with no route': (redis, i, bytes) =>
        Promise.all([redis.mset('k:{a}', i, 'o{a}', i), redis.pipeline().set('o{a}', bytes).get('o{a}').exec()]),
      multi: (redis, i, bytes) => redis.multi().rpush('k:{a}', bytes).set(`k:{a}${i}`, bytes).exec(),
      ...(topology === 'standalone' && {
        'an inline transaction': (redis, i, bytes) =>
          Promise.all([redis.multi({ pipeline: false }), redis.set(`k:{a}${i}`, bytes), redis.exec()]),
      }),
    };
    const refilling = (write) => {
      const bytes = Buffer.from('k:?\xff', 'latin1');
      return Promise.all(range(20).map((i) => write(i, bytes.fill(65 + i, 2, 3))));
    };

    test.each(Object.keys(WRITES))('in %s', (name) =>
      expectAlike({}, async (redis) => {
        const replies = await refilling((i, bytes) => WRITES[name](redis, i, bytes));
        const reads = range(20).flatMap((i) => [
          redis.getBuffer(`k:{a}${i}`),
          redis.getBuffer(`o{a}${i}`),
          redis.hgetBuffer(`k:{a}${i}`, 'field'),
        ]);
        const byKey = refilling((i, bytes) => redis.get(bytes));
        return [replies, await Promise.all([...reads, byKey, redis.lrangeBuffer('k:{a}', 0, -1)].map(settle))];
      }),
    );

    test('in a pack call', async () => {
      const redis = servers.connect();
      await refilling((i, bytes) => redis.packSet('n', bytes, bytes));
      expect(await refilling((i, bytes) => redis.packGetBuffer('n', bytes))).toEqual(
        await refilling((i, bytes) => Buffer.from(bytes)),
      );
    });
  });

  test.each(
    Object.keys(WRAPPERS).flatMap((name) => [
      [name, true],
      [name, false],
    ]),
  )('%s of a client shares its routes (routed through the wrapper: %s)', async (name: string, isFirst) => {
    const redis = servers.connect({ enableAutoPipelining: true });
    await redis.ping();
    const wrapper = WRAPPERS[name](redis);
    await (isFirst ? wrapper : redis).packRoute('n', 'k:*', PACKED);
    const twins = [redis, wrapper].map((client) => servers.adopt(client.duplicate()));
    const clients = [redis, wrapper, WRAPPERS[name](redis)];
    const counts = clients.flatMap((client) => [
      client.incr('k:a'),
      client
        .pipeline()
        .incr('k:a')
        .exec()
        .then(([[, count]]) => count),
      client
        .multi()
        .incr('k:a')
        .exec()
        .then(([[, count]]) => count),
      client.packIncr('n', 'a'),
    ]);
    expect(await Promise.all(counts)).toEqual(range(12, 1));
    expect([await twins[0].get('k:a'), await twins[1].get('k:a'), await servers.keys('k:*')]).toEqual(['12', '12', []]);
  });

  test('PFCOUNT works in a transaction that only reads', () =>
    expectAlike({}, async (redis) => {
      await redis.pfadd('visitors{a}', 1, 2);
      return redis.multi().get('k:{a}').pfcount('visitors{a}').exec();
    }));

  test("transformers change only the application's own commands", async () => {
    const names = ['get', 'mget', 'scan', 'config', 'command', 'evalsha', 'hgetall'];
    const { argument, reply } = Object(Command)._transformer;
    const before = [{ ...argument }, { ...reply }];
    const redis = servers.connect();
    await redis.ping();
    for (const name of [...names, 'info'])
      Command.setReplyTransformer(name, (given) =>
        given.length > 500 && name === 'info' && typeof given === 'string' ? given : { given },
      );
    for (const name of names)
      Command.setArgumentTransformer(name, (args) =>
        args.map((arg) => (String(arg).startsWith('k:') ? arg : 'changed')),
      );
    try {
      await redis.packRoute('n', 'k:*', PACKED);
      await Promise.all([redis.set('k:a', 1), redis.sadd('k:s', 1)]);
      expect([await redis.get('k:a'), await redis.packGet('n', 'a'), await redis.packCount('n')]).toEqual([
        { given: '1' },
        '1',
        1,
      ]);
      if (!servers.isCluster) expect((await redis.keys('*')).sort()).toEqual(['k:a', 'k:s']);
      expect(await redis.packMove('n', { back: true })).toMatchObject({ state: 'plain' });
    } finally {
      for (const name of [...names, 'info']) [argument[name], reply[name]] = before.map((table) => table[name]);
    }
  });

  test('a failed command gives an error span', async () => {
    const redis = await routed();
    await redis.set('k:a', 'text');
    const exporter = new InMemorySpanExporter();
    const instrumentation = new IORedisInstrumentation({ enabled: false, requireParentSpan: false });
    instrumentation.setTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }));
    const [{ patch, unpatch }] = instrumentation.getModuleDefinitions();
    const errors = [];
    const listener = { error: ({ command }) => errors.push(command) };
    patch(Redis);
    tracingChannel('ioredis:command').subscribe(listener);
    try {
      await expect(redis.hset('k:a', 'field', 1)).rejects.toThrow(/^WRONGTYPE/);
      await expect(redis.hgetall('k:a')).rejects.toThrow(/^WRONGTYPE/);
      await expect(redis.packIncr('n', 'a')).rejects.toThrow(/^ERR value/);
    } finally {
      unpatch(Redis);
      tracingChannel('ioredis:command').unsubscribe(listener);
    }
    const failed = exporter
      .getFinishedSpans()
      .filter(({ status }) => status.code === 2)
      .map(({ name }) => name);
    for (const names of [failed, errors]) expect(names).toEqual(expect.arrayContaining(['hset', 'hgetall', 'incr']));
  });

  test.each(['plain', 'packed'])('hash reads count hits and misses in the state %s', async (start) => {
    const redis = await routed({}, { ...PACKED, start });
    await redis.hset('k:h', 'field', '');
    await packNow(redis);
    const events = [];
    const listener = (event) => events.push([event.command, event.hits, event.misses]);
    subscribe('ioredis-packhash:call', listener);
    for (const key of ['k:h', 'k:none']) await redis.hgetall(key).then(() => redis.hget(key, 'field'));
    unsubscribe('ioredis-packhash:call', listener);
    expect(events).toEqual([
      ['hgetall', 1, 0],
      ['hget', 1, 0],
      ['hgetall', 0, 1],
      ['hget', 0, 1],
    ]);
  });

  test('reconnectOnError sees the errors that it would see with no route', async () => {
    let seen;
    const reconnectOnError = ({ message, command }) => seen.push([command.name, message]) < 0;
    await expectAlike({ reconnectOnError }, async (redis) => {
      seen = [];
      await redis.set('k:{a}', 'text');
      await Promise.allSettled([redis.incr('k:{a}'), redis.get('k:{a}'), redis.sadd('k:{a}', 1)]);
      await settle(redis.llen('k:{a}'));
      await redis.multi().incr('k:{a}').lpush('k:{a}', 1).exec();
      return seen;
    });
  });

  test('a client with himportFieldsets connects', async () => {
    const redis = servers.connect({ himportFieldsets: [{ name: 'user', fields: ['name'] }] });
    redis.packRoute('n', 'k:*', PACKED);
    expect(await redis.set('k:a', 1)).toBe('OK');
  });

  test.each([
    {},
    { stringNumbers: true },
    { showFriendlyErrorStack: true },
    { lazyConnect: true, enableReadyCheck: false },
    { commandTimeout: 20_000, socketTimeout: 20_000, blockingTimeout: 20_000 },
    { enableAutoPipelining: true, autoPipeliningIgnoredCommands: ['get'] },
    { protocol: 2, connectionName: 'app', disableClientInfo: true },
  ])('callbacks, streams and added commands work with %j', (options) =>
    expectAlike(options, async (redis) => {
      redis.addBuiltinCommand('strlen');
      await redis.mset(
        new Map([
          ['k:{a}1', 'é'],
          ['k:{a}2', null],
        ]),
      );
      await redis.hset('k:h', { field: 1 });
      await redis.xadd('k:x', '1-1', 'field', 1);
      return [
        await new Promise((resolve) => redis.get('k:{a}1', (...outcome) => resolve(outcome))),
        await redis.sendCommand(new Command('MGET', ['k:{a}1', 'k:{a}2'])),
        await redis.strlen('k:{a}1'),
        await redis.hscanStream('k:h').toArray(),
        await redis.xread('BLOCK', 1, 'STREAMS', 'k:x', 0),
        await redis.incr('k:{a}1').catch(({ name, command }) => [name, command]),
      ];
    }),
  );
});

describe('on one server', () => {
  const start = useThrowaways();
  const servers = useDeployment();
  const onReadOnly = (verdict) => ({
    retryStrategy: () => 1,
    reconnectOnError: ({ message }) => message.startsWith('READONLY') && verdict,
  });

  test.each(['quit', 'reset'])('%s is not queued in an inline transaction', async (name) => {
    const redis = servers.connect({ protocol: 2 });
    await redis.packRoute('n', 'k:*', PACKED);
    await redis.multi({ pipeline: false });
    await redis.set('k:a', 1);
    expect(await redis[name]()).toBe(name === 'quit' ? 'OK' : 'RESET');
    expect(await (name === 'quit' ? servers.connect().packGet('n', 'a') : redis.get('k:a'))).toBe(null);
  });

  test('blockingTimeout ends a command that waits for a connection', async () => {
    const redis = servers.connect({ blockingTimeout: 20, retryStrategy: () => 60_000 });
    await redis.packRoute('n', 'k:*', PACKED);
    redis.disconnect(true);
    await once(redis, 'reconnecting');
    expect(await Promise.all([redis.blpop('k:list', 0), redis.blpop('other', 0)])).toEqual([null, null]);
  });

  describe('after a failover', () => {
    const WRITES = {
      set: (redis, i) => redis.set('k:a', i),
      hset: (redis, i) => redis.hset('k:h', 'field', i),
      sadd: (redis, i) => redis.sadd('k:s', i),
      mset: (redis, i) => redis.mset('k:b', i, 'k:c', i),
      // Redis 6.2 rounds a timeout of 0.001 down to none.
      blmove: (redis) => redis.blmove('k:l', 'k:l', 'LEFT', 'LEFT', 0.01),
      packSet: (redis, i) => redis.packSet('n', 'p', i),
      'a new namespace': (redis, i) => redis.packSet('other', 'p', i),
    };
    const OTHERS = {
      multi: (redis) =>
        redis
          .multi()
          .set('k:a', 1)
          .sadd('k:s', 1)
          .exec()
          .then(([[error]]) => Promise.reject(error)),
      'pack multi': (redis) =>
        redis
          .multi()
          .packSet('n', 'a', 1)
          .exec()
          .then(([[error]]) => Promise.reject(error)),
      'real multi': (redis) =>
        redis
          .watch('x')
          .then(() => redis.multi().set('k:a', 1).exec())
          .then(([[error]]) => Promise.reject(error)),
      packUpdate: (redis) => redis.packUpdate('n', 'a', () => 'new'),
    };

    // The server is made a replica of one that never answers, and is a master again when the client has left it.
    async function demoted(verdict) {
      const redis = servers.connect(onReadOnly(verdict));
      await redis.packRoute('n', 'k:*', PACKED);
      await Promise.all([redis.set('k:a', 0), redis.hset('k:h', 'field', 0)]);
      await packNow(redis);
      await servers.onAll('replicaof', HOST, servers.target.port);
      const promoted = once(redis, 'close').then(() => servers.onAll('replicaof', 'no', 'one'));
      return { redis, promoted };
    }
    afterEach(() => servers.onAll('replicaof', 'no', 'one'));

    test.each(Object.keys({ ...WRITES, ...OTHERS }))('%s makes reconnectOnError reconnect', async (name) => {
      const { redis, promoted } = await demoted(true);
      await expect({ ...WRITES, ...OTHERS }[name](redis, 1)).rejects.toThrow(/^(?:READONLY|EXECABORT)/);
      await promoted;
      expect(await redis.set('k:a', 2)).toBe('OK');
    });

    test('a handler that gives 2 has every write sent again, once and in order', async () => {
      const { redis } = await demoted(2);
      const writes = range(5, 1).flatMap((i) => [
        ...Object.values(WRITES).map((write) => write(redis, i)),
        redis.rpush('k:order', i),
        redis.incr('k:count'),
      ]);
      await Promise.all(writes);
      const reads = [
        redis.mget('k:a', 'k:b', 'k:p', 'k:count'),
        redis.hget('k:h', 'field'),
        redis.packGet('other', 'p'),
        redis.lrange('k:order', 0, -1),
      ];
      expect((await Promise.all(reads)).flat().join('')).toBe('55555512345');
    });

    test('the calls behind a write that is sent again find its key', async () => {
      const { redis } = await demoted(2);
      const calls = [redis.incr('k:n'), redis.expire('k:n', 60), redis.set('k:m', 1), redis.del('k:m')];
      expect(await Promise.all(calls)).toEqual([1, 1, 'OK', 1]);
    });

    test.each(Object.keys(WRITES))('a handler that gives 2 has %s sent again', async (name) => {
      const { redis, promoted } = await demoted(2);
      const [[reply]] = await Promise.all([Promise.allSettled([WRITES[name](redis, 1)]), promoted]);
      expect(reply.status).toBe('fulfilled');
    });
  });

  test('a client that only reads stays connected to a replica', async () => {
    const writer = servers.connect();
    await writer.packRoute('n', 'k:*', PACKED);
    await writer.set('k:a', 1, 'EX', 1000);
    const replica = await start('standalone', { replicaof: `${HOST} ${servers.target.port}` });
    await until(async () => (await replica.keys('n:*')).length > 1);
    const reader = replica.connect(onReadOnly(true));
    const closed = jest.fn();
    reader.on('close', closed).packRoute('n', 'k:*', PACKED);
    reader.packRoute('unknown', 'u:*');
    for (const _ of range(10)) {
      expect([await reader.get('k:a'), await reader.get('u:a'), await sleep(30, _)]).toEqual(['1', null, _]);
    }
    expect((await replica.onAll('info', 'errorstats'))[0]).toMatch(/READONLY|ERR/);
    expect(closed).not.toHaveBeenCalled();
  });
});

if (TOPOLOGIES.includes('cluster')) {
  const start = useThrowaways();

  test('on a cluster with scaleReads, routed keys are read from the master', async () => {
    const servers = await start('cluster');
    const asked = [];
    const redis = servers.connect({ scaleReads: (nodes, { args }) => void asked.push(args[0]) });
    await redis.packRoute('n', 'k:*', PACKED);
    await redis.rpush('k:l', 1);
    expect([await redis.llen('k:l'), await redis.xread('STREAMS', 'k:x', 0), await redis.llen('other')]).toEqual([
      1,
      null,
      0,
    ]);
    await redis.packRoute('unmoved', 'u:*');
    // Redis 6.2 lacks this command.
    await redis.eval_ro('return 1', 1, 'u:a').catch(String);
    expect(asked).toEqual(['other']);
  });
}
