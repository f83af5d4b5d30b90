// Cases in which a routed client could differ from a plain one without any error.
import { Command } from 'ioredis';
import Valkey from 'iovalkey';
import { withPack } from '../../lib';
import { settle } from '../support/commands';
import { failure, infoNumber, range, until, useDeployment } from '../support/harness';

const servers = useDeployment();
const LONG = 'compresses well. '.repeat(70);
const admin = () => servers.target.admin;

async function routed(options = {}, start = 'packed', ioredis = undefined) {
  const redis = servers.connect(options, ioredis);
  await redis.packRoute('n', 'k:*', { start });
  return redis;
}

/** Does the same work with a plain client and then with a routed one, and gives the result that they share. */
async function same(work, options = {}) {
  const results = [];
  for (const connect of [() => servers.connect(options), () => routed(options)]) {
    await servers.configure({ maxmemory: 0 });
    await admin().flushall();
    results.push(await work(await connect()));
  }
  expect(results[1]).toEqual(results[0]);
  return results[0];
}

const has = async (name) => (await admin().command('INFO', name))[0] !== null;
const codeOf = (promise) => promise.catch((error) => error.message.split(' ')[0]);
const calls = async (name) =>
  Number(new RegExp(`cmdstat_${name}:calls=(\\d+)`).exec(await admin().info('commandstats'))?.[1] ?? 0);

async function user(...rules) {
  await admin().acl('SETUSER', 'app', 'reset', 'on', '>secret', '~*', '+@all', ...rules);
  return { username: 'app', password: 'secret' };
}

describe('which arguments are keys', () => {
  const iovalkey = {
    Redis: function (...args) {
      return withPack(new Valkey(...args));
    },
  };

  test('a script that is called in upper case on iovalkey is refused', async () => {
    const redis = await routed({}, 'packed', iovalkey);
    await redis.set('k:a', 5);
    const sha = await redis.script('LOAD', "return redis.call('INCR', KEYS[1])");
    await expect(redis.call('EVALSHA', sha, 1, 'k:a')).rejects.toMatchObject(failure('ROUTED_KEY'));
    expect(await redis.get('k:a')).toBe('5');
  });

  test("call('SET') on iovalkey with a keyPrefix names the key that it names without a route", async () => {
    const names = [];
    for (const redis of [
      servers.connect({ keyPrefix: 'app:' }, iovalkey),
      await routed({ keyPrefix: 'app:' }, 'plain', iovalkey),
    ]) {
      await redis.call('SET', 'k:a', 1);
      names.push(await servers.keys('*k:a'));
      await admin().del('k:a', 'app:k:a');
    }
    expect(names[1]).toEqual(names[0]);
    expect(names[0]).toHaveLength(1);
  });

  test('an argument that only looks like a routed key is left alone', async () => {
    await same(async (redis) => {
      await redis.set('k:group', 'packed');
      await redis.xadd('events', '1-1', 'f', 1);
      await redis.xgroup('CREATE', 'events', 'k:group', 0);
      const replies = [
        await settle(redis.call('XACKDEL', 'events', 'k:group', 'IDS', 1, '1-1')),
        await settle(redis.call('FT.CREATE', 'index', 'PREFIX', 1, 'k:', 'SCHEMA', 'f', 'TEXT')),
        await settle(redis.call('HEXPIRE', 'hash', 100, 'FIELDS', 1, 'k:group')),
      ];
      return [replies, await redis.get('k:group')];
    });
    expect(await admin().exists('k:group')).toBe(0);
  });

  test('a server that denies COMMAND', async () => {
    const work = async (redis) => {
      await redis.mset('k:a', 1, 'k:b', LONG, 'k:c', 3);
      return [
        await redis.append('k:a', 2),
        await redis.getrange('k:b', 0, 3),
        await codeOf(redis.hset('k:c', 'f', 1)),
        await redis.multi().set('k:d', 1).append('k:d', 2).sadd('set', 1).exec(),
        await codeOf(redis.call('DELIFEQ', 'k:c', 3)),
        await redis.get('k:c'),
      ];
    };
    expect((await same(work, await user('-command'))).slice(0, 3)).toEqual([2, 'comp', 'WRONGTYPE']);
  });
});

describe('arguments and replies', () => {
  test('transformers apply', async () => {
    Command.setArgumentTransformer('set', ([key, value]) => [key, JSON.stringify(value)]);
    Command.setReplyTransformer('get', (reply) => JSON.parse(reply));
    try {
      const work = async (redis) => [await redis.set('k:a', { n: 1 }), await redis.get('k:a')];
      expect(await same(work)).toEqual(['OK', { n: 1 }]);
    } finally {
      delete Command._transformer.argument.set;
      delete Command._transformer.reply.get;
    }
  });

  test("a missing argument gives Redis's error", async () => {
    expect((await same((redis) => settle(redis.set('k:a')))).ReplyError).toMatch(/wrong number of arguments/);
  });

  test.each([65_536, 65_537, 65_538, 65_539, 70_000])('a key of %i bytes is stored', async (length) => {
    const key = 'k:'.padEnd(length, 'x');
    const work = async (redis) => [await redis.set(key, 1), await redis.append(key, 2), await redis.get(key)];
    expect(await same(work)).toEqual(['OK', 2, '12']);
  });

  test('integers keep their 64 bits', async () => {
    const replies = await same(
      async (redis) => {
        await redis.set('k:bits', 'abcdefghijklmnopq');
        const fields = 'GET i64 0 SET u63 #1 9007199254740993 INCRBY i64 3 -9007199254740995 GET u8 0';
        return [
          await redis.bitfield('k:bits', ...fields.split(' ')),
          await redis.bitfield('k:bits', ...'OVERFLOW FAIL INCRBY u63 0 9223372036854775807 GET i54 1'.split(' ')),
          await redis.hincrby('k:hash', 'f', '9007199254740993'),
          await redis.multi().hincrby('k:hash', 'f', '9007199254740994').get('k:none').exec(),
          await redis.getBuffer('k:bits'),
        ];
      },
      { stringNumbers: true },
    );
    expect(replies[2]).toBe('9007199254740993');
  });

  test('INCREX BYFLOAT in RESP3', async () => {
    // ioredis 5 has no RESP3.
    const [options, half] = process.env.IOREDIS === '5' ? [{}, '0.5'] : [{ replyMapping: 'resp3' }, 0.5];
    const redis = await routed(options);
    expect(await redis.call('INCREX', 'k:a', 'BYFLOAT', 0.5)).toEqual([half, half]);
  });

  test("a step's callback runs before exec() resolves", async () => {
    const work = async (redis) => {
      const seen = [];
      for (const way of ['pipeline', 'multi']) {
        const note = (error, reply) => seen.push(reply);
        await redis[way]().set('k:a', 1, note).append('k:a', 2, note).exec();
        seen.push('resolved');
      }
      return seen;
    };
    expect((await same(work)).slice(0, 3)).toEqual(['OK', 2, 'resolved']);
  });
});

describe('keys', () => {
  test('SADD and SREM on a packed string fail, and leave it', async () => {
    const work = async (redis) => {
      await redis.set('k:a', 'text');
      return [await codeOf(redis.sadd('k:a', 1)), await codeOf(redis.srem('k:a', 1)), await redis.get('k:a')];
    };
    expect(await same(work)).toEqual(['WRONGTYPE', 'WRONGTYPE', 'text']);
  });

  test('no other client sees half of an MSET of 5,000 keys', async () => {
    const [writer, reader] = [await routed(), await routed()];
    const keys = range(5000).map((i) => `k:${i}`);
    let isDone = false;
    const writing = (async () => {
      for (const round of range(4)) await writer.mset(keys.flatMap((key) => [key, round]));
    })().finally(() => (isDone = true));
    while (!isDone) expect(new Set(await reader.mget(keys[0], keys[2500], keys[4999])).size).toBe(1);
    await writing;
  });

  test('unpacking keeps an empty value and a binary one, and drops an expired one', async () => {
    const work = async (redis) => {
      await redis.mset('k:empty', '', 'k:bytes', Buffer.of(250, 1));
      await redis.set('k:old', 'value', 'PX', 1);
      await until(async () => (await redis.exists('k:old')) === 0);
      return [
        await codeOf(redis.llen('k:empty')),
        await redis.getrangeBuffer('k:bytes', 0, -1),
        [await redis.append('k:old', '!'), await redis.ttl('k:old')],
      ];
    };
    expect(await same(work)).toEqual(['WRONGTYPE', Buffer.of(250, 1), [1, -1]]);
  });

  test('a command that the ACL denies fails with NOPERM, where a script can ask', async () => {
    const redis = await routed(await user('-sadd'));
    expect(await codeOf(redis.sadd('k:a', 1))).toBe((await has('eval_ro')) ? 'NOPERM' : 'ERR');
  });

  test.each([{}, { replyMapping: 'resp3' }])(
    'a read that finds its ordinary key runs no script (%j)',
    async (options) => {
      const redis = await routed(options);
      await redis.hset('k:a', 'f', 'v');
      await redis.hgetall('k:a');
      const read = async () => expect(await redis.hgetall('k:a')).toEqual({ f: 'v' });
      expect(await servers.scriptsDuring(read)).toBe(0);
    },
  );

  test('MSETNX takes 300 keys', async () => {
    const entries = range(300).flatMap((i) => [`k:${i}`, i]);
    expect(await same(async (redis) => [await redis.msetnx(entries), await redis.msetnx(entries)])).toEqual([1, 0]);
  });

  test('a command with more arguments than a script can pass on', async () => {
    const work = async (redis) => {
      await redis.set('k:a', LONG);
      return [await codeOf(redis.rpush('k:a', range(9000))), await redis.rpush('k:b', range(9000))];
    };
    expect(await same(work)).toEqual(['WRONGTYPE', 9000]);
  });

  test.each(['short', LONG])('MOVE and COPY find a packed key in the other database (%#)', async (value) => {
    const work = async (redis) => {
      const other = servers.adopt(redis.duplicate({ db: 1 }));
      await other.mset('k:a', value, 'k:b', value, 'k:c', value, 'k:d', value);
      await redis.mset('k:a', 'new', 'k:d', 'new', 'k:e', value, 'outside', 'new');
      return [
        await redis.move('k:a', 1),
        await redis.copy('outside', 'k:b', 'DB', 1),
        await redis.copy('k:a', 'k:c', 'DB', 1, 'REPLACE'),
        await redis.multi().move('k:d', 1).move('k:e', 1).exec(),
        await other.mget('k:a', 'k:b', 'k:c', 'k:d', 'k:e'),
        await redis.mget('k:a', 'k:d', 'k:e'),
      ];
    };
    expect((await same(work)).slice(0, 3)).toEqual([0, 0, 1]);
  });

  test('SORT with a pattern over routed keys, CLIENT TRACKING and CLUSTERSCAN are refused', async () => {
    const redis = await routed();
    for (const command of [
      'sort ids BY *:age GET *:name',
      'clusterscan 0',
      'client TRACKING on',
      'client TRACKING on BCAST PREFIX k',
    ])
      await expect(redis.call(...command.split(' '))).rejects.toMatchObject(failure('ROUTED_KEY'));
    expect(await redis.sort('ids', 'BY', 'other:*')).toEqual([]);
    expect(await redis.client('TRACKING', 'on', 'BCAST', 'PREFIX', 'other:')).toBe('OK');
  });

  test('Redis runs INCR, TOUCH and STRLEN itself on an ordinary key', async () => {
    const [redis, listener] = [await routed(), servers.connect()];
    const events = [];
    await admin().set('k:a', 1);
    await servers.configure({ 'notify-keyspace-events': 'KA' });
    await listener.ping();
    await listener.on('message', (_, event) => events.push(event)).subscribe('__keyspace@0__:k:a');
    await redis.incr('k:a');
    await until(() => events.length > 0);
    await admin().config('RESETSTAT');
    expect([events, await redis.touch('k:a'), await redis.strlen('k:a')]).toEqual([['incrby'], 1, 1]);
    expect([await calls('touch'), await calls('strlen'), await calls('get')]).toEqual([1, 1, 0]);
  });

  test('one SCAN with a large COUNT lists a small database', async () => {
    const work = async (redis) => {
      await redis.mset('k:a', 1, 'k:b', 2);
      await redis.sadd('k:c', 1);
      const [cursor, keys] = await redis.scan(0, 'MATCH', 'k:*', 'COUNT', 1_000_000);
      return [cursor, keys.sort()];
    };
    expect(await same(work)).toEqual(['0', ['k:a', 'k:b', 'k:c']]);
  });

  test('a full server reads and deletes packed keys, and refuses to add to them', async () => {
    const work = async (redis) => {
      await redis.mset('k:a', 'text', 'k:b', LONG, 'k:c', 'text', 'k:d', 'text');
      await servers.configure({ maxmemory: 1 });
      return [
        await redis.getrange('k:a', 0, 1),
        await redis.bitcount('k:b'),
        await codeOf(redis.append('k:c', '!')),
        await redis.rename('k:d', 'k:e'),
        await redis.mget('k:a', 'k:b', 'k:c', 'k:d', 'k:e'),
      ];
    };
    expect((await same(work))[2]).toBe('OOM');
  });
});

describe('transactions', () => {
  const discarded = async (redis, transaction) => [await codeOf(transaction.exec()), await redis.mget('x', 'k:a')];
  const NOTHING = ['EXECABORT', [null, null]];

  test('a step with too few arguments discards the others', async () => {
    expect(await same((redis) => discarded(redis, redis.multi().set('x', 1).set('k:a')))).toEqual(NOTHING);
  });

  test.each([
    ['a command', ['-sadd'], (multi) => multi.sadd('set', 1)],
    ['a key', ['resetkeys', '~k:*', '~n:*', '~x'], (multi) => multi.sadd('set', 1)],
  ])('%s that the ACL denies discards the others', async (_, rules, add) => {
    const work = (redis) => discarded(redis, add(redis.multi().set('k:a', 1).set('x', 1)));
    expect(await same(work, await user(...rules))).toEqual(NOTHING);
  });

  test('a command on a routed key that the ACL denies discards the others, except in a real MULTI', async () => {
    const redis = await routed(await user('-append'));
    const [outcome, values] = await discarded(redis, redis.multi().set('k:a', 1).set('x', 1).append('k:b', 1));
    const inRealMulti = [
      [[null, 'OK'], [null, 'OK'], [expect.objectContaining({ name: 'ReplyError' })]],
      ['1', '1'],
    ];
    expect([outcome, values]).toEqual((await has('eval_ro')) ? NOTHING : inRealMulti);
  });

  test('steps after RENAME, SELECT and FLUSHDB find their keys', async () => {
    const work = async (redis) => [
      await redis.multi().set('k:a', LONG).rename('k:a', 'k:b').set('k:a', 2).bitcount('k:b').exec(),
      await redis.multi().select(1).set('k:a', 5).append('k:a', 1).select(0).get('k:a').exec(),
      await redis.multi().set('k:c', 1).flushdb().set('k:c', 2).append('k:c', 3).mget('k:a', 'k:c').exec(),
    ];
    expect((await same(work))[2].at(-1)).toEqual([null, [null, '23']]);
  });

  test.each([
    ['native', (multi) => multi.sadd('x', 1)],
    ['routed', (multi) => multi.set('k:a', 1)],
  ])('a full server discards one with a %s write', async (_, add) => {
    const work = async (redis) => {
      await redis.set('k:b', 1);
      await servers.configure({ maxmemory: 1 });
      return [await discarded(redis, add(redis.multi().del('k:b'))), await redis.get('k:b')];
    };
    expect(await same(work)).toEqual([NOTHING, '1']);
  });

  test.each([false, true])('IFEQ is decided on a compressed value (WATCH: %s)', async (watches) => {
    const redis = await routed();
    await redis.set('k:a', LONG);
    if (watches) await redis.watch('x');
    const transaction = redis.multi().set('x', 1).set('k:b', LONG);
    for (const [key, expected] of [
      ['k:a', 'other'],
      ['k:b', 'other'],
      ['k:a', LONG],
    ])
      transaction.set(key, 'new', 'IFEQ', expected);
    expect((await transaction.exec()).map(([error, reply]) => error ?? reply)).toEqual(['OK', 'OK', null, null, 'OK']);
    expect(await redis.mget('k:a', 'k:b')).toEqual(['new', LONG]);
  });

  test('SET with NX, GET or a deadline leaves its key packed', async () => {
    const redis = await routed();
    const transaction = redis.multi().set('k:a', 0, 'EX', 100, 'NX').incr('k:a').getset('k:b', 1);
    const replies = await transaction.set('k:c', 1, 'PXAT', 4e12).exec();
    expect(replies.map(([error, reply]) => error ?? reply)).toEqual(['OK', 1, null, 'OK']);
    expect([await servers.keys('k:*'), await redis.packCount('n')]).toEqual([[], 3]);
  });

  test('multi({ pipeline: false })', async () => {
    const work = async (redis) => {
      await redis.set('k:a', LONG);
      const replies = [];
      for (const [end, extra] of [['exec'], ['discard'], ['exec', 'k:b']]) {
        replies.push(await redis.multi({ pipeline: false }));
        replies.push(await redis.append('k:a', '!'), await redis.incr('k:n'), await redis.sadd('set', 1));
        if (extra) replies.push(await settle(redis.set(extra)));
        replies.push(await settle(redis[end]()));
      }
      return [replies, await redis.strlen('k:a'), await redis.get('k:n')];
    };
    expect((await same(work)).slice(1)).toEqual([LONG.length + 1, '1']);
  });

  test('a mixed one is applied once after SCRIPT FLUSH, and is small on the wire', async () => {
    const redis = await routed();
    const run = async () => (await redis.multi().incr('k:a').rpush('list', 1).exec()).map(([, reply]) => reply);
    expect(await run()).toEqual([1, 1]);
    await admin().script('FLUSH');
    expect(await run()).toEqual([2, 2]);
    const received = () => infoNumber(admin(), 'stats', 'total_net_input_bytes');
    const before = await received();
    expect(await run()).toEqual([3, 3]);
    // Redis 6.2 needs a real MULTI, which carries the script's source.
    expect((await received()) - before < 1000).toBe(await has('eval_ro'));
  });
});
