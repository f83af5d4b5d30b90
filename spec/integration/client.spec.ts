import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { withPack } from '../../lib';
import { SCRIPTS } from '../../lib/ioredis/scripts.generated';
import { expectHolds, failure, pairs, range, sleep, TOPOLOGIES, useDeployment } from '../support/harness';
import { ROOT } from '../support/setup';

const MODES = [
  {},
  { enableAutoPipelining: true },
  { keyPrefix: 'app:' },
  { keyPrefix: 'app:', enableAutoPipelining: true },
  { lazyConnect: true },
  { protocol: 2 },
  { protocol: 3, replyMapping: 'resp3' },
];

/** For tests that count scripts. A compressed namespace samples its values in the background, with further scripts. */
const NO_LEARNING = { compress: false };

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);

  describe.each(MODES)('%j', (mode) => {
    let redis;
    beforeEach(() => {
      redis = servers.connect(mode);
    });

    test('applies calls in order, from the very first', async () => {
      const calls = range(200).flatMap((i) => [redis.packSet('n', 'a', 'x'.repeat(i)), redis.packGet('n', 'a')]);
      expect(await Promise.all(calls)).toEqual(range(200).flatMap((i) => ['OK', 'x'.repeat(i)]));
      for (const key of await servers.keys()) expect(key).toMatch(new RegExp(`^${mode.keyPrefix ?? ''}n:`));
    });

    test('gives a pipeline one result per call, as the first use', async () => {
      const results = await redis
        .pipeline()
        .packSet('{t}n', 'a', 'one')
        .set('{t}plain', 'native')
        .packMset('{t}m', pairs(600))
        .packIncr('{t}n', 'a')
        .packSet('{t}n', 'b', undefined)
        .get('{t}plain')
        .packMgetBuffer('{t}m', 'k599', 'none')
        .exec();
      expect(results).toEqual([
        [null, 'OK'],
        [null, 'OK'],
        [null, 'OK'],
        [expect.objectContaining({ message: 'ERR value is not an integer or out of range' })],
        [expect.objectContaining(failure('INVALID_ARGUMENT'))],
        [null, 'native'],
        [null, [Buffer.from('v599'), null]],
      ]);
    });

    test('runs a transaction, as the first use and right after SCRIPT FLUSH', async () => {
      for (const round of [1, 2]) {
        const results = await redis
          .multi()
          .packIncr('{t}n', 'a')
          .incr('{t}b')
          .packSet('{t}n', 'q', 'QUEUED')
          .packGet('{t}n', 'q')
          .exec();
        expect(results.map(([error, value]) => error ?? value)).toEqual([round, round, 'OK', 'QUEUED']);
        await servers.onAll('script', 'flush');
      }
    });

    test('keeps order between calls and pipelines', async () => {
      for (const round of range(3)) {
        const [, [[, seen]], last] = await Promise.all([
          redis.packSet('n', 'a', round),
          redis.pipeline().packGet('n', 'a').packSet('n', 'a', 'piped').exec(),
          redis.packGet('n', 'a'),
        ]);
        expect([seen, last]).toEqual([`${round}`, 'piped']);
      }
    });

    test('keeps order across SCRIPT FLUSH', async () => {
      await redis.packSet('n', 'a', 'start');
      for (const round of range(20)) {
        const flushed = servers.isCluster ? servers.onAll('script', 'flush') : redis.script('FLUSH');
        const writes = [redis.packSet('n', 'a', 'first'), redis.packSet('n', 'a', round)];
        await flushed;
        expect(await redis.packGet('n', 'a')).toBe(`${round}`);
        await Promise.all(writes);
      }
    });

    test('finishes un-awaited calls before quit', async () => {
      const writes = [
        redis.packSet('n', 'a', 1),
        redis.packMset('m', pairs(300)),
        redis.multi().packSet('o', 'a', 1).exec(),
      ];
      const quit = redis.quit();
      await expect(redis.packGet('n', 'a')).rejects.toThrow('Connection is closed');
      expect(await quit).toBe('OK');
      await Promise.all(writes);
      const other = servers.connect(mode);
      expect([await other.packGet('n', 'a'), await other.packGet('o', 'a')]).toEqual(['1', '1']);
      await expectHolds(other, 'm', pairs(300));
    });

    test('works on a duplicate', async () => {
      await redis.packSet('n', 'a', 1);
      expect(await servers.adopt(redis.duplicate()).packGet('n', 'a')).toBe('1');
    });
  });

  test('knows a routed key in a native command, in whatever form it is given', async () => {
    const redis = servers.connect();
    await redis.packRoute('n', 'k:*', { start: 'packed' });
    for (const [key, alike] of [
      ['k:é', Buffer.from('k:é')],
      ['k:\ufffd', 'k:\ud800'],
    ]) {
      await redis.set(key, 1);
      await servers.onAll('script', 'flush');
      expect(await Promise.all([redis.del(key), redis.hset(alike, 'f', 1), redis.type(key)])).toEqual([1, 1, 'hash']);
    }
  });

  test('does not remember a failure from before the connection was ready', async () => {
    const redis = servers.connect({ enableOfflineQueue: false });
    const ready = once(redis, 'ready');
    await expect(redis.packSet('n', 'a', 1)).rejects.toThrow('enableOfflineQueue');
    await ready;
    await Promise.all((redis.nodes?.() ?? []).map((node) => node.ping()));
    expect(await redis.packSet('n', 'a', 1)).toBe('OK');
  });

  test('can be first used while an auto-pipeline is open', async () => {
    const redis = servers.connect({ enableAutoPipelining: true });
    await redis.ping();
    expect(await Promise.all([redis.set('x', 1), redis.packSet('n', 'a', 1), redis.get('x')])).toEqual([
      'OK',
      'OK',
      '1',
    ]);
  });

  test('takes callbacks, batches and inner transactions in a pipeline', async () => {
    const redis = servers.connect();
    await redis.ping();
    const seen = [];
    const pipeline = redis.pipeline([['packSet', '{t}n', 'a', 1]]).packGet('{t}n', 'a', (...args) => seen.push(args));
    pipeline.multi().packIncr('{t}n', 'a').get('{t}none').packGet('{t}n', 'a').exec().packTtl('{t}n', 'a');
    const results = await promisify(pipeline.exec).call(pipeline);
    expect(results.map(([, value]) => value)).toEqual([
      'OK',
      '1',
      'OK',
      'QUEUED',
      'QUEUED',
      'QUEUED',
      [2, null, '2'],
      -1,
    ]);
    expect(seen).toEqual([[null, '1']]);
  });

  test('fails one step of a pipeline, but a whole transaction, for a namespace that is taken', async () => {
    const redis = servers.connect();
    await redis.set('{t}n:packhash:3', 'mine');
    await expect(redis.multi().set('{t}x', 1).packSet('{t}n', 'a', 1).exec()).rejects.toMatchObject(
      failure('NAMESPACE_TAKEN'),
    );
    const [[error], native] = await redis.pipeline().packSet('{t}n', 'a', 1).get('{t}x').exec();
    expect([error.code, native]).toEqual(['NAMESPACE_TAKEN', [null, null]]);
    expect(() => redis.pipeline().packCount('n')).toThrow('not in a pipeline');
  });

  describe('with enableAutoPipelining', () => {
    test('merges a tick into one script, each call with its own reply', async () => {
      const redis = servers.connect({ enableAutoPipelining: true });
      await Promise.all([redis.packSet('{t}n', 'text', 'a'), redis.packDefine('{t}m')]);
      let results;
      const scripts = await servers.scriptsDuring(async () => {
        const calls = [
          redis.packIncr('{t}n', 'text'),
          ...range(50).map((i) => redis.packIncr(i % 2 ? '{t}n' : '{t}m', 'a')),
        ];
        results = await Promise.all(calls.map((call) => call.catch(({ message }) => message)));
      });
      expect(results).toEqual(['ERR value is not an integer or out of range', ...range(50).map((i) => (i >> 1) + 1)]);
      expect(scripts).toBe(1);
    });

    test('bounds a script', async () => {
      const redis = servers.connect({ enableAutoPipelining: true });
      await redis.packDefine('{t}n', NO_LEARNING);
      expect(await servers.scriptsDuring(() => Promise.all(range(1000).map((i) => redis.packSet('{t}n', i, i))))).toBe(
        4,
      );
    });

    test('keeps each call in its place among native commands', async () => {
      const redis = servers.connect({ enableAutoPipelining: true });
      await redis.packDefine('{t}n', { buckets: 1 });
      const calls = range(20).flatMap((i) => [redis.packSet('{t}n', i, i), redis.hlen('{t}n:0')]);
      expect(await Promise.all(calls)).toEqual(range(20).flatMap((i) => ['OK', i + 1]));
    });
  });

  test('sends a bulk call of up to 256 keys as one script', async () => {
    const redis = servers.connect();
    await redis.packDefine('{t}n', NO_LEARNING);
    expect(await servers.scriptsDuring(() => redis.packMset('{t}n', pairs(256)))).toBe(1);
    expect(await servers.scriptsDuring(() => redis.packMset('{t}n', pairs(257)))).toBe(5);
  });

  test('while a script is under way, the calls of one turn of the event loop share the next', async () => {
    const redis = servers.connect();
    await Promise.all([redis.packDefine('{t}n'), redis.packDefine('{t}m')]);
    const later = (i) => new Promise((done) => setImmediate(() => done(redis.packIncr(i % 2 ? '{t}n' : '{t}m', i))));
    let counts;
    expect(await servers.scriptsDuring(async () => (counts = await Promise.all(range(10).map(later))))).toBe(2);
    expect(counts).toEqual(Array(10).fill(1));
  });

  test('takes one script per call on an open namespace', async () => {
    const redis = servers.connect();
    await redis.packDefine('n', NO_LEARNING);
    const scripts = await servers.scriptsDuring(async () => {
      await redis.packSet('n', 'a', 'x'.repeat(100), 'EX', 10);
      await redis.packGet('n', 'a');
    });
    expect(scripts).toBe(2);
  });
});

describe('one connection', () => {
  const servers = useDeployment();

  test.each([false, true])('keeps each call in its database, with auto-pipelining %s', async (enableAutoPipelining) => {
    const redis = servers.connect({ enableAutoPipelining });
    const calls = [
      redis.packSet('n', 'a', 'zero'),
      redis.select(1),
      redis.packDefine('n', { buckets: 3 }),
      redis.packSet('n', 'a', 'one'),
    ];
    await Promise.all(calls);
    await Promise.all([redis.packSet('n', 'b', 'one'), redis.select(0)]);
    expect(await redis.packMget('n', 'a', 'b')).toEqual(['zero', null]);
    const results = await redis.pipeline().packGet('n', 'a').select(1).packMget('n', 'a', 'b').exec();
    expect(results.map(([, value]) => value)).toEqual(['zero', 'OK', ['one', 'one']]);
  });

  test.each([false, true])(
    'keeps order under a steady load, native commands and SCRIPT FLUSH (merged: %s)',
    async (enableAutoPipelining) => {
      const redis = servers.connect({ enableAutoPipelining });
      await redis.packDefine('n', { buckets: 1 });
      const work = (withNatives) =>
        range(64).map(async (worker) => {
          for (const round of range(40)) {
            if (!withNatives && worker === 20 && round % 10 === 9) redis.script('FLUSH');
            const calls = [redis.packSet('n', worker, 'first'), redis.packSet('n', worker, round)];
            calls.push(
              withNatives && (worker + round) % 50 === 0 ? redis.hget('n:0', worker) : redis.packGet('n', worker),
            );
            expect(await Promise.all(calls)).toEqual(['OK', 'OK', `${round}`]);
          }
        });
      await Promise.all(work(true));
      await Promise.all(work(false));
    },
  );

  test('refuses multi({ pipeline: false }), and queues nothing', async () => {
    const redis = servers.connect();
    await redis.packSet('n', 'a', 1);
    await redis.multi({ pipeline: false });
    await expect(redis.packSet('n', 'a', 2)).rejects.toMatchObject(failure('UNSUPPORTED_CALL', /pipeline: false/));
    await expect(redis.packGet('new', 'a')).rejects.toMatchObject(failure('UNSUPPORTED_CALL'));
    expect(await redis.exec()).toEqual([]);
    expect(await redis.packGet('n', 'a')).toBe('1');
  });

  test('gives null for a transaction that WATCH discards', async () => {
    const redis = servers.connect();
    await redis.watch('lock');
    await servers.onAll('set', 'lock', 1);
    expect(await redis.multi().packSet('n', 'a', 1).exec()).toBeNull();
    expect(await redis.packGet('n', 'a')).toBeNull();
  });

  test.each([false, true])(
    'an unanswered call does not part a pipeline from WATCH or SELECT (merged: %s)',
    async (enableAutoPipelining) => {
      const redis = servers.connect({ enableAutoPipelining });
      await redis.packDefine('n');
      await redis.watch('lock');
      await servers.onAll('set', 'lock', 1);
      const called = new Promise(
        (resolve) =>
          redis.packGet('n', 'a') &&
          redis
            .multi()
            .packSet('n', 'a', 1, (...args) => resolve(args))
            .exec(),
      );
      await redis.unwatch();
      expect([await called, await redis.packGet('n', 'a')]).toEqual([[null, null], null]);

      const other = servers.connect({ enableAutoPipelining });
      await other.packDefine('n');
      await Promise.all([
        other.packGet('n', 'a'),
        other.pipeline().packGet('n', 'a').select(2).exec(),
        other.packSet('n', 'b', 1),
      ]);
      expect(await servers.connect({ db: 2 }).packGet('n', 'b')).toBe('1');
    },
  );

  test('a call never applies after a later one on its key, whoever reloads a flushed script', async () => {
    const redis = servers.connect();
    await redis.packDefine('n');
    const race = async (reload) => {
      await redis.packSet('n', 'a', 0);
      await redis.script('FLUSH');
      const calls = [redis.packSet('n', 'a', 1), redis.packSet('n', 'b', 1), reload() && redis.packSet('n', 'a', 2)];
      const replies = await Promise.all(calls.map((call) => call.catch(({ message }) => message.split(' ')[0])));
      return [...replies, await redis.packGet('n', 'a')];
    };
    expect(await race(() => redis.pipeline().packGet('n', 'other').exec())).toEqual(['OK', 'OK', 'OK', '2']);
    expect(await race(() => redis.script('LOAD', SCRIPTS.entries))).toEqual(['OK', 'OK', 'OK', '2']);
  });

  test.each([false, true])(
    'resends a call whose NOSCRIPT arrives together with an earlier reply on its key (merged: %s)',
    async (enableAutoPipelining) => {
      const redis = servers.connect({ enableAutoPipelining });
      await redis.packSet('n', 'a', 0);
      // A stopped server reads all three at once, and so answers them in one write.
      servers.target.child.kill('SIGSTOP');
      const calls = [redis.packMset('n', { a: 1, b: 1 }), redis.script('FLUSH'), redis.packIncr('n', 'a')];
      await sleep(20);
      servers.target.child.kill('SIGCONT');
      expect(await Promise.all(calls)).toEqual(['OK', 'OK', 2]);
    },
  );

  test('a call that has timed out is not resent, and holds nothing up', async () => {
    const redis = servers.connect({ commandTimeout: 1000 });
    await redis.packSet('n', 'a', 'early');
    await servers.onAll('script', 'flush');
    servers.target.child.kill('SIGSTOP');
    const late = await redis.packSet('n', 'a', 'late').catch(({ message }) => message);
    servers.target.child.kill('SIGCONT');
    expect(late).toBe('Command timed out');
    await servers.onAll('ping');
    expect([await redis.packGet('n', 'a'), await redis.quit()]).toEqual(['early', 'OK']);
  });

  test('background learning writes nothing after QUIT, and the client can connect again', async () => {
    const writer = servers.connect();
    await writer.packDefine('n', { compress: true });
    await writer.packMset('n', pairs(300));
    const redis = servers.connect();
    await redis.packDefine('n');
    const sent = jest.spyOn(redis, 'sendCommand');
    await redis.packSet('n', 'a', 1);
    // The blocking command keeps the connection open while the learner starts.
    const replies = await Promise.all([redis.blpop('none', 0.2), redis.quit(), once(redis, 'end')]);
    expect([replies[1], sent.mock.lastCall[0].name]).toEqual(['OK', 'quit']);
    await redis.connect();
    expect(await redis.packGet('n', 'a')).toBe('1');
  });

  test('a call that is dropped with its connection holds nothing up', async () => {
    const redis = servers.connect({ autoResendUnfulfilledCommands: false });
    await redis.packDefine('n');
    const dropped = redis.packSet('n', 'a', 1);
    await Promise.resolve();
    redis.stream.destroy();
    await expect(dropped).rejects.toThrow('aborted');
    expect(await redis.pipeline().packSet('n', 'a', 2).exec()).toEqual([[null, 'OK']]);
  });

  test('sends a step again whose script was flushed in mid-pipeline', async () => {
    const results = await servers
      .connect()
      .pipeline()
      .packSet('n', 'a', 1)
      .packIncr('n', 'a')
      .script('FLUSH')
      .packIncr('n', 'a')
      .exec();
    expect(results.map(([, value]) => value)).toEqual(['OK', 2, 'OK', 3]);
  });

  test("works under a test framework's fake timers", async () => {
    const redis = servers.connect();
    await redis.packSet('n', 'a', 1);
    jest.useFakeTimers();
    const calls = [redis.packGet('n', 'a'), promisify(redis.packGet).call(redis, 'n', 'a'), redis.ping()];
    const replies = await Promise.race([Promise.all(calls), sleep(10_000, 'hung', { ref: false })]);
    jest.useRealTimers();
    expect(replies).toEqual(['1', '1', 'PONG']);
  });

  test('writes its calls before process.exit, as ioredis does', async () => {
    const program = `require('ioredis-packhash');
      const redis = new (require('ioredis').Redis)(process.argv[1]);
      redis.packSet('n', 'a', 0).then(() => [redis.packSet('n', 'a', 1), redis.packSet('n', 'b', 2), process.exit()]);`;
    await promisify(execFile)(process.execPath, ['-e', program, servers.target.url], { cwd: ROOT });
    expect(await servers.connect().packMget('n', 'a', 'b')).toEqual(['1', '2']);
  });

  test('names the caller in an error under showFriendlyErrorStack', async () => {
    const redis = servers.connect({ showFriendlyErrorStack: true });
    await redis.packSet('n', 'a', 'text');
    for (const theCaller of [() => redis.packIncr('n', 'a'), () => redis.packScan('n', 'x')]) {
      expect((await theCaller().catch((error) => error)).stack).toMatch(/^ReplyError: ERR [^]*client\.spec/);
    }
  });

  test('withPack serves another copy of ioredis', async () => {
    let Other;
    jest.isolateModules(() => (Other = jest.requireActual('ioredis5').Redis));
    const other = servers.adopt(new Other(servers.target.url, { enableAutoPipelining: true }));
    expect(other.packSet).toBeUndefined();
    expect(await withPack(withPack(other)).packSet('n', 'a', 1)).toBe('OK');
    expect(await other.multi().packGet('n', 'a').exec()).toEqual([[null, '1']]);
  });
});
