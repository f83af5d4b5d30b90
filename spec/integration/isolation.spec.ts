// The plugin shares a client with the application's own commands, with tracers, and with other stores.
import { subscribe, tracingChannel, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { IORedisInstrumentation } from '@opentelemetry/instrumentation-ioredis';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { Redis } from 'ioredis';
import { PackHash } from '../../lib';
import { timing } from '../../lib/timing';
import { failure, infoNumber, pairs, range, sleep, until, useDeployment, useShortWaits } from '../support/harness';

const servers = useDeployment();

const callsOf = async (command) =>
  Number(
    new RegExp(`cmdstat_${command}(?:\\|get)?:calls=(\\d+)`).exec(
      await servers.target.admin.info('commandstats'),
    )?.[1] ?? 0,
  );

describe.each([false, true])('merged: %s', (enableAutoPipelining) => {
  let redis;
  beforeEach(() => (redis = servers.connect({ enableAutoPipelining })));

  test.each([
    ['open', () => Promise.all([redis.packDefine('a'), redis.packDefine('b')])],
    ['not yet open', () => redis.ping()],
    ['not yet connected', () => {}],
  ])('native commands keep their order around a transaction whose namespace is %s', async (_, prepare) => {
    await prepare();
    await Promise.all([
      redis.packGet('b', 'k'),
      redis.multi().packSet('a', 'k', 2).set('x', 'first').exec(),
      redis.set('x', 'second'),
    ]);
    expect([await redis.get('x'), await redis.packGet('a', 'k')]).toEqual(['second', '2']);
  });

  test('un-awaited calls and transactions on one key share scripts, and apply in order', async () => {
    // A compressed namespace would sample its values, with further scripts.
    await redis.packDefine('n', { compress: false });
    let rounds;
    const scripts = await servers.scriptsDuring(() => {
      rounds = range(4000).map((i) => [redis.packSet('n', 'k', 2 * i), redis.multi().packIncr('n', 'k').exec()]);
      return Promise.all(rounds.flat());
    });
    expect(scripts).toBe(Math.ceil(8000 / 256));
    const outcomes = await Promise.all(rounds.map(([, transaction]) => transaction));
    expect(outcomes).toEqual(range(4000).map((i) => [[null, 2 * i + 1]]));
  });

  test('the steps of a pipeline share a script, which is not uploaded again', async () => {
    await redis.packMset('n', pairs(100));
    const steps = range(100).map((i) => ['packGet', 'n', `k${i}`]);
    for (const pipeline of [redis.pipeline([...steps, ['ping']]), redis.multi(steps)]) {
      expect(await servers.scriptsDuring(() => pipeline.exec())).toBe(1);
      // Counting the scripts has reset the server's statistics.
      expect(await infoNumber(servers.target.admin, 'stats', 'total_net_input_bytes')).toBeLessThan(5000);
    }
  });

  test('a tracer sees each command and its key, and no value', async () => {
    const exporter = new InMemorySpanExporter();
    const instrumentation = new IORedisInstrumentation({ enabled: false, requireParentSpan: false });
    instrumentation.setTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }));
    // Jest loads modules itself, so the instrumentation is applied by hand.
    const [{ patch, unpatch }] = instrumentation.getModuleDefinitions();
    const traced = [];
    const listener = { start: ({ args }) => traced.push(args) };
    patch(Redis);
    tracingChannel('ioredis:command').subscribe(listener);
    try {
      await redis.packRoute('packed', 'r:*', { start: 'packed' });
      await Promise.all([redis.set('visible', 'secret'), redis.packSet('n', 'alone', 'secret')]);
      await redis.set('r:1', 'secret');
      await redis.hset('r:h', 'field', 'secret');
      await Promise.all([redis.get('r:1'), redis.getset('r:2', 'secret')]);
      await redis.multi().set('r:3', 'secret').sadd('set', 'secret').exec();
      await Promise.all([redis.ping(), redis.packMset('n', { a: 'secret', b: 'secret' })]);
      await redis.multi().packSet('n', 'a', 'secret').ping().exec();
    } finally {
      unpatch(Redis);
      tracingChannel('ioredis:command').unsubscribe(listener);
    }
    const recorded = JSON.stringify([traced, exporter.getFinishedSpans().map(({ attributes }) => attributes)]);
    const statements = exporter.getFinishedSpans().map(({ attributes }) => attributes['db.statement']);
    expect(statements).toEqual(
      expect.arrayContaining([
        'set n:alone',
        'set r:1',
        'hset r:h',
        'evalsha get r:1 getset r:2',
        // Redis 6.2 needs a real MULTI.
        (await redis.command('INFO', 'eval_ro'))[0] ? 'evalsha set r:3 sadd set' : 'set r:3',
      ]),
    );
    expect(recorded).not.toMatch(/secret/);
  });

  test('large values are read in scripts of about a megabyte, and in order', async () => {
    const large = pairs(24, (i) => String(i).padEnd(2 ** 19, '.'));
    await redis.packMset('n', large);
    let values;
    const scripts = await servers.scriptsDuring(async () => (values = await redis.packMget('n', [...large.keys()])));
    expect([scripts >= 12, values.every((value, i) => value === large.get(`k${i}`))]).toEqual([true, true]);
    const calls = [...large.keys()].flatMap((key) => [
      redis.packStrlen('n', key),
      redis.packSet('n', key, 'new'),
      redis.packGet('n', key),
    ]);
    expect(await Promise.all(calls)).toEqual(range(24).flatMap(() => [2 ** 19, 'OK', 'new']));
  });
});

test('a store with the wrong options fails alone', async () => {
  const redis = servers.connect();
  const [right, wrong] = [8, 16].map((buckets) => new PackHash(redis, { namespace: 'n', buckets }));
  await right.set('a', 1);
  await expect(wrong.get('a')).rejects.toMatchObject(failure('LAYOUT_CONFLICT', /buckets: 8/));
  expect([await right.get('a'), await redis.packIncr('n', 'a'), right.maxListpackEntries]).toEqual(['1', 2, 512]);
  await expect(wrong.set('a', 1)).rejects.toMatchObject(failure('LAYOUT_CONFLICT'));
});

test('a second copy of the package leaves the stores of the first their options', async () => {
  const redis = servers.connect();
  const first = new PackHash(redis, { namespace: 'first', buckets: 3 });
  const ioredis = jest.requireActual('ioredis');
  let copy;
  jest.isolateModules(() => {
    jest.doMock('ioredis', () => ioredis);
    copy = jest.requireActual('../../lib');
  });
  jest.dontMock('ioredis');
  const second = new copy.PackHash(redis, { namespace: 'second', buckets: 5 });
  await Promise.all([first.set('a', 1), second.set('a', 1)]);
  const stored = await redis.mget('first:packhash', 'second:packhash');
  expect([copy.PackHash === PackHash, ...stored.map((text) => JSON.parse(text).buckets)]).toEqual([false, 3, 5]);
  await expect(redis.packGet('', 'a')).rejects.toBeInstanceOf(copy.PackError);
});

test('a grow: false client follows another that switches grow on, also while it reconnects', async () => {
  const redis = servers.connect();
  const store = new PackHash(redis, { namespace: 'n', grow: false });
  await Promise.all([redis.packDefine('n', { grow: false }), store.set('a', 1)]);
  await servers.connect().packDefine('n', { grow: true });
  redis.disconnect(true);
  await once(redis, 'close');
  expect(await Promise.all([redis.packSet('n', 'a', 2), store.set('b', 2)])).toEqual(['OK', undefined]);
});

describe('the upkeep', () => {
  useShortWaits();

  test('asks for the limits once, and stays out of an open MULTI', async () => {
    const [redis, inTransaction] = [servers.connect(), servers.connect()];
    await Promise.all(range(50).map((i) => redis.packDefine(`n${i}`, { buckets: 1 })));
    await inTransaction.packSet('n0', 'a', 1);
    await inTransaction.call('multi');
    await inTransaction.set('x', 1);
    await Promise.all(range(50).map((i) => redis.packSet(`n${i}`, 'a', 1)));
    await servers.onTime(async () => {
      const before = await callsOf('config');
      await until(async () => (await callsOf('config')) > before);
      await sleep(timing.recheckInterval / 2);
      expect((await callsOf('config')) - before).toBe(1);
    });
    expect(await inTransaction.call('exec')).toEqual(['OK']);
  });
});

test('a MULTI that was open when the connection was lost is over', async () => {
  const redis = servers.connect();
  await redis.multi({ pipeline: false });
  redis.disconnect(true);
  await once(redis, 'ready');
  expect(await redis.packSet('n', 'a', 1)).toBe('OK');
});

test('every command takes undefined in the place of its callback', async () => {
  const redis = servers.connect();
  const calls = [
    ['packMset', { a: 1 }],
    ['packMset', 'b', 2],
    ['packMset', ['c', 3]],
    ['packMget', ['a']],
    ['packMget', 'a', 'b'],
    ['packExists', 'c'],
    ['packDel', ['c']],
    ['packIncrby', 'a', 1],
  ];
  const replies = await Promise.all(calls.map(([name, ...args]) => redis[name]('n', ...args, undefined)));
  expect(replies).toEqual(['OK', 'OK', 'OK', ['1'], ['1', '2'], 1, 1, 2]);
});

test('each call is published on the diagnostics channel, with no key and no value', async () => {
  const redis = servers.connect();
  const events = [];
  const listener = (event) => events.push(event);
  subscribe('ioredis-packhash:call', listener);
  await redis.packSet('n', 'a', 'secret');
  await redis.pipeline().packMget('n', 'a', 'b', 'c').exec();
  await redis.packIncr('n', 'a').catch(() => {});
  await redis.packCount('n');
  unsubscribe('ioredis-packhash:call', listener);
  const event = (command, more = {}) => ({
    namespace: 'n',
    command,
    hits: 0,
    misses: 0,
    duration: expect.any(Number),
    ...more,
  });
  expect(events).toEqual([
    event('set'),
    event('mget', { hits: 1, misses: 2 }),
    event('incr', { error: expect.objectContaining({ message: 'ERR value is not an integer or out of range' }) }),
    event('count'),
  ]);
});
