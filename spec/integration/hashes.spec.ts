import { sessionOf } from '../../lib/api/sessions';
import { Keyspace } from '../../lib/server/keyspace';
import { timing } from '../../lib/timing';
import { inThisProcess } from '../support/cli';
import { openReader, storedValues } from '../support/decoder';
import {
  failure,
  infoNumber,
  range,
  scanAll,
  TOPOLOGIES,
  trustingRoutes,
  until,
  useDeployment,
  useShortWaits,
  useThrowaways,
} from '../support/harness';
import { HASHES, packNow, packUsers, user } from '../support/hashes';
import { HOST } from '../support/servers';

useShortWaits();

const PACKED = { ...HASHES, start: 'packed' };
const WRONGTYPE = /^WRONGTYPE Operation against a key/;
const MODELLED = 0xfb;

const fill = (redis, count) => Promise.all(range(count).map((i) => redis.hset(`u:${i}`, user(i))));
const readAll = (redis, count, prefix = 'u:') => Promise.all(range(count).map((i) => redis.hgetall(prefix + i)));

/** Meanwhile a hash has to rest for this many milliseconds before it is packed. */
async function withRest(time, work) {
  const { rest } = timing;
  timing.rest = time;
  try {
    return await work();
  } finally {
    timing.rest = rest;
  }
}

function useRoutes(topology) {
  const servers = useDeployment(topology);
  const routed = async (options = PACKED, clientOptions = {}) => {
    const client = servers.connect(clientOptions);
    await client.packRoute('n', 'u:*', options);
    return client;
  };
  const expectModelled = async () => {
    const [stored] = await storedValues(servers.connect(), 'n', ['0']);
    expect([...stored.subarray(0, 2)]).toEqual([0xfd, MODELLED]);
  };
  /** A client, and hashes that are packed with a model. */
  const withUsers = async (count = 600) => {
    const redis = await routed();
    await packUsers(redis, count);
    // A script that fails on a busy machine leaves its hashes for the next try.
    await until(async () => (await packNow(redis), (await servers.keys('u:*')).length === 0));
    await expectModelled();
    return redis;
  };
  return { servers, routed, withUsers, expectModelled, ordinary: () => servers.keys('u:*') };
}

describe.each(TOPOLOGIES)('%s', (topology) => {
  const { servers, routed, withUsers, expectModelled, ordinary } = useRoutes(topology);

  test('a hash is packed by itself once it rests, keeps its TTL, and is packed again after a write', async () => {
    const redis = await routed();
    await redis.multi().hset('u:{1}', user(1)).expire('u:{1}', 500).sadd('{1}:all', 1).exec();
    expect(await ordinary()).toEqual(['u:{1}']);
    await until(async () => (await ordinary()).length === 0);
    expect([await redis.type('u:{1}'), await redis.hgetall('u:{1}')]).toEqual(['hash', user(1)]);

    expect(await redis.hincrby('u:{1}', 'logins', 5)).toBe(6);
    expect(await ordinary()).toEqual(['u:{1}']);
    await until(async () => (await ordinary()).length === 0);
    expect(await redis.hget('u:{1}', 'logins')).toBe('6');
    expect(await redis.ttl('u:{1}')).toBeGreaterThan(400);
  });

  test('quit packs the hashes that have not rested yet', async () => {
    const redis = await routed();
    await Promise.all([fill(redis, 100), redis.quit()]);
    expect(await ordinary()).toEqual([]);
    expect(await readAll(await routed(), 100)).toEqual(range(100).map(user));
  });

  test('a move learns a model from the hashes that it packs', async () => {
    const redis = await routed();
    await fill(servers.connect(), 600);
    await redis.packMove('n', { force: true });
    await expectModelled();
    expect(await readAll(redis, 600)).toEqual(range(600).map(user));
  });

  test('a read takes at most one script, the first write two, and a later write one', async () => {
    const redis = await withUsers(10);
    const reads = [['hgetall'], ['hget', 'plan'], ['hmget', 'a', 'plan'], ['hexists', 'plan'], ['hlen'], ['hkeys']];
    for (const [name, ...args] of [...reads, ['hvals'], ['hstrlen', 'plan']]) {
      expect(await servers.scriptsDuring(() => redis[name]('u:1', ...args))).toBeLessThanOrEqual(1);
    }
    expect(await ordinary()).toEqual([]);
    await trustingRoutes(async () => {
      await redis.hset('u:warm', 'a', 1);
      expect(await servers.scriptsDuring(() => redis.hset('u:1', 'plan', 'x'))).toBe(2);
      expect(await servers.scriptsDuring(() => redis.hset('u:1', 'plan', 'y'))).toBe(1);
    });
  });

  test('ten clients count on one key while it is packed again and again', async () => {
    await withUsers(10);
    const clients = await Promise.all(range(10).map(() => routed()));
    const count = async (redis) => {
      const seen = [];
      for (let i = 0; i < 40; i++) {
        seen.push(await redis.hincrby('u:0', 'logins', 1));
        await packNow(redis);
      }
      return seen;
    };
    const seen = (await Promise.all(clients.map(count))).flat();
    expect(seen.sort((a, b) => a - b)).toEqual(range(400, 1));
    expect(await clients[0].hgetall('u:0')).toEqual({ ...user(0), logins: '400' });
  });

  test('no step of a real MULTI, and no command too long for a script, meets a hash that was packed meanwhile', async () => {
    const [redis, packer] = [await withUsers(10), await routed()];
    const many = range(1300).flatMap(() => ['plan', 'long']);
    await redis.rename('u:0', 'u:{u:0}');
    let isOver = false;
    const packing = (async () => {
      while (!isOver) await packer.hsetnx('u:{u:0}', 'name', '').then(() => packNow(packer));
    })();
    for (let i = 1; i <= 40; i++) {
      // A script of the application's cannot run inside another.
      const steps = redis.multi().eval('return 7', 1, '{u:0}').hincrby('u:{u:0}', 'logins', 1);
      expect((await steps.hset('u:{u:0}', many).exec()).flat()).toEqual([null, 7, null, i, null, 0]);
      await packNow(redis);
      expect(await redis.hset('u:{u:0}', many)).toBe(0);
    }
    isOver = true;
    await packing;
    expect(await redis.hgetall('u:{u:0}')).toEqual({ ...user(0), logins: '40', plan: 'long' });
    await until(async () => (await ordinary()).length === 0);
    expect(await servers.keys('*~:*')).toEqual([]);
  });

  test('a job that writes every hash leaves a bounded number unpacked', async () => {
    const redis = await withUsers(3500);
    await withRest(Infinity, async () => {
      for (let from = 0; from < 3500; from += 500) {
        await Promise.all(range(500, from).map((i) => redis.hset(`u:${i}`, 'plan', 'new')));
      }
      await until(async () => (await ordinary()).length <= 2048 + 64);
    });
    expect(await readAll(redis, 3500)).toEqual(range(3500).map((i) => ({ ...user(i), plan: 'new' })));
  });

  test('a new hash is packed even if its write reached the server long after the manifest was read', async () => {
    const redis = await routed();
    await redis.set('u:text', 'a');
    sessionOf(redis).namespace('n').layout.readAt.server -= 60_000;
    await redis.hset('u:late', user(1));
    await until(async () => (await packNow(redis), (await ordinary()).length === 0));
    expect(await redis.hgetall('u:late')).toEqual(user(1));
  });

  test('hashes past the limits, and those with field TTLs, stay ordinary', async () => {
    const redis = await routed();
    const fields = (count) => range(count).flatMap((i) => [`f${i}`, i]);
    await redis.hset('u:fits', fields(128));
    await redis.hset('u:many', fields(129));
    await redis.hset('u:full', 'f', 'x'.repeat(8189));
    await redis.hset('u:long', 'f', 'x'.repeat(8190));
    await redis.hset('u:timed', 'a', 1, 'b', 2);
    const hasFieldTTLs = await redis.call('hexpire', 'u:timed', 500, 'FIELDS', 1, 'b').catch(() => false);
    await packNow(redis);
    expect(await ordinary()).toEqual(['u:long', 'u:many', ...(hasFieldTTLs ? ['u:timed'] : [])]);
    const lengths = ['fits', 'many', 'full', 'long', 'timed'].map((key) => redis.hlen(`u:${key}`));
    expect(await Promise.all(lengths)).toEqual([128, 129, 1, 1, 2]);
  });

  test('a scan finds every hash that goes back and forth between its forms, and none that is gone', async () => {
    const redis = await withUsers();
    await redis.hdel('u:0', ...Object.keys(user(0)));
    await redis.set('u:text', 'a');
    const touch = () => Promise.all(range(30, 1).map((i) => redis.hset(`u:${i}`, 'plan', 'x')));
    const nodes = redis.isCluster ? redis.nodes('master') : [redis];
    const scan = async (...options) => {
      const found = [];
      let calls = 0;
      for (const node of nodes) {
        const step = async (cursor) => {
          await (calls++ % 2 === 0 ? packNow(redis) : touch());
          return node.scan(cursor, 'COUNT', redis.isCluster ? 1000 : 100, ...options);
        };
        found.push(...(await scanAll(step)));
      }
      return [...new Set(found)].sort();
    };
    const hashes = range(599, 1).map((i) => `u:${i}`);
    expect(await scan()).toEqual([...hashes, 'u:text'].sort());
    expect(await scan('TYPE', 'hash')).toEqual(hashes.sort());
    expect(await scan('TYPE', 'string')).toEqual(['u:text']);
    await packNow(redis);
    expect(await redis.packCount('n')).toBe(600);
  });

  test('a scan finds a hash that a transaction replaces after the ordinary keys have been listed', async () => {
    const redis = await withUsers();
    const names = range(600).map((i) => `u:${i}`);
    const found = new Set();
    for (const node of redis.isCluster ? redis.nodes('master') : [redis]) {
      let isReplaced = false;
      const step = async (cursor) => {
        const reply = await node.scan(cursor, 'COUNT', redis.isCluster ? 1000 : 100);
        if (!isReplaced && reply[1].length > 0) {
          await Promise.all(names.map((name) => redis.multi().del(name).hset(name, 'a', 1).exec()));
          isReplaced = true;
        }
        return reply;
      };
      for (const name of await withRest(Infinity, () => scanAll(step))) found.add(name);
      await packNow(redis);
    }
    expect([...found].sort()).toEqual(names.sort());
  });

  test('export, copy and packScan take the hashes that are unpacked for the moment', async () => {
    const redis = await routed();
    await fill(redis, 5);
    await packNow(redis);
    await withRest(Infinity, async () => {
      await redis.multi().hset('u:1', 'plan', 'x').pexpireat('u:1', 4e12).exec();
      await redis.hdel('u:4', ...Object.keys(user(4)));
      expect(await ordinary()).toEqual(['u:1']);
      expect((await scanAll((cursor) => redis.packScan('n', cursor, 'COUNT', 1000))).sort()).toEqual([...'0123']);
      expect(await redis.packCopy('n', 'c')).toMatchObject({ written: 4 });
      expect(await redis.packExport('n', { prefix: 'out:' })).toMatchObject({ written: 4 });
    });
    await redis.packExport('c', { prefix: 'copy:' });
    for (const prefix of ['out:', 'copy:']) {
      expect(await readAll(redis, 5, prefix)).toEqual([user(0), { ...user(1), plan: 'x' }, user(2), user(3), {}]);
      expect((await redis.pttl(`${prefix}1`)) + Date.now()).toBeCloseTo(4e12, -4);
    }
  });

  test('types can be added to a packed route, and its next move packs the hashes', async () => {
    const old = await routed({ start: 'packed' });
    await Promise.all([fill(old, 50), old.set('u:text', 'a')]);
    const redis = await routed();
    await redis.hset('u:0', 'plan', user(0).plan);
    await packNow(redis);
    expect(await ordinary()).toHaveLength(50);
    expect((await redis.packStats('n')).warnings).toContainEqual(expect.objectContaining({ code: 'TYPES_NOT_MOVED' }));

    expect(await redis.packMove('n')).toMatchObject({ moved: 50, state: 'packed' });
    expect(await ordinary()).toEqual([]);
    expect(await readAll(old, 50)).toEqual(range(50).map(user));
    expect((await redis.packStats('n')).route.types).toEqual(['string', 'hash']);
  });

  test('a client without the route that writes hashes stops a move', async () => {
    const [redis, other] = [await routed(HASHES), servers.connect()];
    await fill(redis, 5);
    const timer = setInterval(() => void other.hset('u:1', 'plan', 'x'), 20);
    const refusal = await redis.packMove('n').catch((error) => error);
    clearInterval(timer);
    expect(refusal).toMatchObject(failure('ROUTED_KEY', /no route.*HSET on "u:1"/));
  });

  test('a move back gives ordinary hashes with their TTLs, and leaves no entry', async () => {
    const redis = await withUsers();
    await Promise.all([redis.expire('u:1', 500), redis.hset('u:2', 'plan', user(2).plan)]);
    expect(await redis.packMove('n', { back: true })).toMatchObject({ state: 'plain' });
    const plain = servers.connect();
    expect(await readAll(plain, 600)).toEqual(range(600).map(user));
    expect([await plain.ttl('u:0'), (await plain.ttl('u:1')) > 400]).toEqual([-1, true]);
    expect(await redis.packCount('n')).toBe(0);
  });
});

describe('on one server', () => {
  const { servers, routed, withUsers, ordinary } = useRoutes('standalone');
  const start = useThrowaways();

  test('a reader that follows the format page finds every field, whatever its bytes', async () => {
    const redis = await withUsers(10);
    const odd = [[], [0x1b], [0x1e, 0x1f], [0xf9, 0], [0x1b, 0x5b]].flatMap((bytes) => [bytes, bytes].map(Buffer.from));
    await redis.hset('u:odd', odd);
    await packNow(redis);
    const reader = await openReader(servers.connect(), 'n');
    expect(await reader.fields('odd')).toEqual(odd);
    expect((await reader.fields('7')).map(String)).toEqual(Object.entries(user(7)).flat());
    await redis.hsetnx('u:odd', '', 'x');
    expect(await servers.connect().hkeysBuffer('u:odd')).toEqual(odd.filter((_, i) => i % 2 === 0));
  });

  test('pack commands take a packed hash for a key of another type', async () => {
    const redis = await withUsers(10);
    await expect(redis.packGet('n', '1')).rejects.toThrow(WRONGTYPE);
    await expect(redis.packUpdate('n', '1', () => 'x')).rejects.toThrow(WRONGTYPE);
    await redis.packSet('n', 'text', 'a');
    expect(await redis.packMget('n', '1', 'text')).toEqual([null, 'a']);
    const entries = [];
    for await (const entry of redis.packEntries('n')) entries.push(entry);
    expect(entries).toEqual([['text', 'a']]);
  });

  test('export, copy and compress keep hashes', async () => {
    const redis = await routed();
    await fill(redis, 300);
    await packNow(redis);
    await Promise.all(range(1200, 300).map((i) => redis.hset(`u:${i}`, user(i))));
    await packNow(redis);
    const all = range(1500).map(user);
    expect((await redis.packCompress('n')).rewritten).toBeGreaterThan(250);
    expect(await readAll(redis, 1500)).toEqual(all);

    expect(await redis.packCopy('n', 'c')).toMatchObject({ written: 1500 });
    expect(await redis.packCopy('n', 'c')).toMatchObject({ written: 0, present: 1500 });
    expect((await redis.packStats('c')).format).toBe(3);
    await redis.hset('out:0', 'other', 1);
    expect(await redis.packExport('c', { prefix: 'out:' })).toEqual({ written: 1499, present: 0, different: 1 });
    await redis.packExport('n', { prefix: 'out:', overwrite: true });
    expect(await readAll(redis, 1500, 'out:')).toEqual(all);
  });

  test('the command line prints a hash in either form', async () => {
    const redis = await withUsers(10);
    const url = `redis://${HOST}:${servers.target.port}`;
    const printed = async (...args) => JSON.parse((await inThisProcess([...args, '--json', '--url', url])).stdout);
    expect(await printed('get', 'n', 'u:1')).toEqual({ fields: user(1) });
    expect(await printed('scan', 'n', '--values', '--match', '7')).toEqual([{ key: '7', ttl: -1, fields: user(7) }]);
    await redis.hset('u:1', 'plan', 'x');
    const fields = { ...user(1), plan: 'x' };
    expect(await printed('get', 'n', 'u:1')).toEqual({ fields });
    expect(await printed('scan', 'n', '--values', '--match', '1')).toEqual([{ key: '1', ttl: -1, fields }]);
  });

  test.each([
    ['commands', (i) => [['hset', `u:${i}`, 'a', i]]],
    ['transactions', (i) => [['multi'], ['hset', `u:${i}`, 'a', i], ['exec']]],
  ])('one huge pipeline of %s leaves a bounded number of hashes unpacked', async (_, stepsOf) => {
    const redis = await routed({ ...PACKED, compress: false });
    const pipeline = redis.pipeline();
    for (const [name, ...args] of range(9000).flatMap(stepsOf)) pipeline[name](...args);
    const results = await withRest(Infinity, () => pipeline.eval("return #redis.call('KEYS', 'u:*')", 0).exec());
    expect(results.filter(([error]) => error)).toEqual([]);
    expect(results.at(-1)[1]).toBeLessThan(7500);
    expect(await readAll(redis, 9000)).toEqual(range(9000).map((i) => ({ a: String(i) })));
  });

  test('an export finds a hash that is packed again just after its placeholder was read', async () => {
    const redis = await routed();
    await redis.hset('u:1', 'a', 1);
    await packNow(redis);
    await redis.multi().hset('u:1', 'b', 2).expire('u:1', 500).exec();
    const read = jest.spyOn(Keyspace.prototype, 'read').mockImplementationOnce(async function (...args) {
      await packNow(redis);
      return this.read(...args);
    });
    await withRest(Infinity, () => redis.packExport('n', { prefix: 'out:', force: true })).finally(() =>
      read.mockRestore(),
    );
    expect(await ordinary()).toEqual([]);
    expect([await redis.hgetall('out:1'), (await redis.ttl('out:1')) > 400]).toEqual([{ a: '1', b: '2' }, true]);
  });

  test('the placeholder of a hash that stays ordinary gets a deadline, and the hash does not', async () => {
    const redis = await routed();
    await redis.hset('u:1', 'a', 1);
    await packNow(redis);
    await redis.hset('u:1', 'b', 'x'.repeat(9000));
    await packNow(redis);
    const leaves = (await servers.hashes()).filter(({ key }) => key.startsWith('n:') && key.includes('}'));
    expect(leaves.map(({ size, ttl }) => [size, ttl > 0])).toEqual([[1, true]]);
    expect([await redis.ttl('u:1'), await redis.hlen('u:1')]).toEqual([-1, 2]);
  });

  test('a hash that is written while a move adds an exception is packed afterwards', async () => {
    const redis = await routed();
    let written;
    const onPhase = () => void (written ??= redis.hset('u:1', user(1)));
    // It has rested long before the move ends.
    await withRest(0, () => redis.packMove('n', { except: ['u:lock:*'], onPhase }));
    await until(async () => (await ordinary()).length === 0);
    expect(await redis.hgetall('u:1')).toEqual(user(1));
  });

  test('a pin keeps another client from packing a hash until the command has been answered', async () => {
    const [redis, packer] = [await withUsers(10), await routed()];
    const many = range(1300).flatMap(() => ['plan', 'long']);
    await packer.hset('u:1', 'plan', 'x');
    await redis.hset('u:warm', many);
    // The script that unpacks and pins is answered, but the client does not read the answer yet.
    redis.stream.pause();
    const written = redis.hset('u:1', many);
    await until(async () => (await servers.keys('*~:1')).length > 0, 3000).catch(() => {});
    await packNow(packer);
    redis.stream.resume();
    expect(await written).toBe(0);
    expect(await redis.hgetall('u:1')).toEqual({ ...user(1), plan: 'long' });
  });

  test('a blocked BLMOVE does not put a list in the place of a hash', async () => {
    const [redis, other] = [await routed(), await routed()];
    await other.hset('u:1', user(1));
    const moved = redis.blmove('jobs', 'u:1', 'LEFT', 'LEFT', 20).catch((error) => error.message);
    await until(async () => (await infoNumber(other, 'clients', 'blocked_clients')) === 1);
    await packNow(other);
    const [pin] = await servers.keys('*~:*');
    expect(await servers.connect().ttl(pin)).toBeLessThanOrEqual(30);
    await other.lpush('jobs', 'a');
    expect(await moved).toMatch(WRONGTYPE);
    expect(await other.hgetall('u:1')).toEqual(user(1));
  });

  test('a conditional DELEX fails as in Redis, on a hash in either form', async () => {
    const redis = await routed();
    await redis.hset('u:1', 'a', 1);
    for (let form = 0; form < 2; form++) {
      await expect(redis.call('delex', 'u:1', 'IFEQ', 'a')).rejects.toThrow(/^ERR Key should be of string type/);
      await packNow(redis);
    }
  });

  test('a full server reads hashes and removes fields, refuses a write, and packs again', async () => {
    const redis = await withUsers(10);
    await servers.configure({ maxmemory: 1 });
    expect(await redis.hgetall('u:1')).toEqual(user(1));
    await expect(redis.hset('u:1', 'plan', 'x')).rejects.toThrow(/^OOM/);
    expect(await redis.hdel('u:2', 'plan')).toBe(1);
    await packNow(redis);
    expect(await ordinary()).toEqual([]);
    expect(await readAll(redis, 3)).toEqual([user(0), user(1), { ...user(2), plan: undefined }]);
  });

  test('a replica reads packed hashes', async () => {
    await withUsers(10);
    const replica = await start('standalone', { replicaof: `${HOST} ${servers.target.port}` });
    await until(async () => (await replica.target.admin.exists('n:packhash')) === 1, 20_000);
    const redis = replica.connect();
    await redis.packRoute('n', 'u:*', HASHES);
    expect(await Promise.all([redis.hgetall('u:1'), redis.hlen('u:2'), redis.hgetall('u:none')])).toEqual([
      user(1),
      6,
      {},
    ]);
  });

  test('FT.CREATE is refused over packed hashes, and types that cannot be packed are named', async () => {
    const redis = await routed();
    const index = (prefix) => redis.call('FT.CREATE', 'i', 'ON', 'HASH', 'PREFIX', 1, prefix, 'SCHEMA', 'name', 'TEXT');
    await expect(index('u:')).rejects.toMatchObject(failure('ROUTED_KEY', /FT\.CREATE/));
    expect(await index('v:').catch((error) => error.code)).not.toBe('ROUTED_KEY');
    await expect(async () => redis.packRoute('m', 'v:*', { types: ['string', 'set'] })).rejects.toMatchObject(
      failure('INVALID_OPTION', /types.*'hash'/),
    );
  });
});
