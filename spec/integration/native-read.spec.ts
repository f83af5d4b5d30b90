// A read that shares its script with no other call uses native commands, and has to give what the script would.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import calculateSlot from 'cluster-key-slot';
import {
  expectHolds,
  limits,
  pairs,
  range,
  seeded,
  sleep,
  TOPOLOGIES,
  trustingRoutes,
  useDeployment,
  useShortWaits,
} from '../support/harness';
import { HASHES, packNow } from '../support/hashes';
import { giveModel } from '../support/models';
import { sessions } from '../support/records';
import { useRelays } from '../support/relay';

useShortWaits();

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology, limits(8, 30));

  /** Redis 6.2 has no EVAL_RO, so its clients keep to the script. */
  const readsNatively = async () => (await servers.admins[0].command('INFO', 'eval_ro'))[0] !== null;

  async function routed(options = {}) {
    const redis = servers.connect(options);
    await redis.packRoute('n', '{k}:*', { ...HASHES, start: 'packed', compress: false });
    return redis;
  }

  /** Enough reads that the client has seen the header, and has stopped keeping to the script. */
  async function warm(redis, key = '{k}:a') {
    for (let i = 0; i < 6; i++) await redis.get(key);
  }

  test('hits, misses and hashes take no script', async () => {
    const redis = await routed();
    await Promise.all([redis.set('{k}:a', 'v', 'EX', 100), redis.hset('{k}:h', 'f', 1)]);
    await servers.connect().set('{k}:ordinary', Buffer.of(0xfb, 1));
    await packNow(redis);
    for (const key of ['a', 'none', 'ordinary']) await warm(redis, `{k}:${key}`);
    for (let i = 0; i < 6; i++) await redis.hgetall('{k}:h');
    const scripts = await servers.scriptsDuring(async () => {
      expect([await redis.get('{k}:a'), await redis.get('{k}:none')]).toEqual(['v', null]);
      expect(await redis.getBuffer('{k}:ordinary')).toEqual(Buffer.of(0xfb, 1));
      expect(await redis.hgetall('{k}:h')).toEqual({ f: '1' });
    });
    expect(scripts).toBe((await readsNatively()) ? 0 : 4);
  });

  test('reads follow splits, overflows, twins, expiry and evictions that another client causes', async () => {
    const [reader, writer, pick] = [await routed(), await routed(), seeded(30)];
    const model = new Map();
    await trustingRoutes(async () => {
      for (let step = 0; step < 1500; step++) {
        const [key, kind] = [`{k}:${pick(150)}`, pick(400)];
        const value = `${step}`.padEnd(pick(4) ? 0 : 40, '-');
        if (kind < 280)
          await writer.set(key, value, ...(kind % 2 ? ['EX', 1000] : [])).then(() => model.set(key, value));
        else if (kind < 320) await writer.persist(key);
        else if (kind < 360) await writer.del(key).then(() => model.delete(key));
        else if (kind < 399) await writer.set(key, value, 'PX', 1).then(() => sleep(3).then(() => model.delete(key)));
        else {
          // An evicted header leaves its leaves behind.
          for (const header of (await servers.keys('n:*')).filter((name) => /:\d+(\{\w+\})?$/.test(name)))
            await writer.unlink(header);
          model.clear();
        }
        for (const read of [key, `{k}:${pick(150)}`])
          expect([read, await reader.get(read)]).toEqual([read, model.get(read) ?? null]);
      }
    });
  });

  test("a read does not end the application's WATCH", async () => {
    const redis = await routed();
    await redis.set('{k}:a', 1);
    await warm(redis);
    await redis.watch('{k}watched');
    await servers.connect().set('{k}watched', 1);
    // The read is sent after the transaction has been called.
    const replies = await Promise.all([redis.get('{k}:a'), redis.multi().set('{k}watched', 2).exec()]);
    expect([replies, await redis.get('{k}watched')]).toEqual([['1', null], '1']);
  });

  test('a DISCARD that Redis refuses does not let a read end the WATCH', async () => {
    const redis = await routed();
    await redis.set('{k}:a', 1);
    await warm(redis);
    const node =
      redis.nodes?.('master').find(({ options }) => redis.slots[calculateSlot('k')][0].endsWith(`:${options.port}`)) ??
      redis;
    await node.watch('{k}watched');
    await expect(node.discard()).rejects.toThrow('without MULTI');
    await redis.get('{k}:a');
    await servers.connect().set('{k}watched', 1);
    expect(await node.multi().set('{k}watched', 2).exec()).toBeNull();
  });

  test.each([
    ['a read of an unpacked hash', (client) => client.hgetall('{k}:h')],
    // On a Cluster, a new client's first write waits for the node's limits, and holds up only its own key.
    ...(topology === 'cluster'
      ? []
      : [['a write to a server that lacks the script', (client) => client.set('{k}:a', 2)]]),
  ])('a later command on another key does not pass %s', async (name, add) => {
    const redis = await routed();
    await redis.hset('{k}:h', 'f', 1);
    await warm(redis);
    const client = name.includes('lacks') ? await servers.onAll('script', 'flush').then(() => routed()) : redis;
    await servers.configure({ 'slowlog-log-slower-than': 0 });
    await servers.onAll('slowlog', 'reset');
    await Promise.all([add(client), client.rpush('{k}list', 1)]);
    const logged = (await servers.onAll('slowlog', 'get', 128)).flat().map(([, , , words]) => words);
    await servers.configure({ 'slowlog-log-slower-than': 10_000 });
    // The log has the newest first.
    expect(logged.find((words) => words.some((word) => /^\{k\}/.test(word)))[0]).toBe('rpush');
  });

  test.each([
    ['a full server', () => servers.configure({ maxmemory: 1 })],
    ['a user without MULTI', () => servers.onAll('acl', 'setuser', 'app', '-multi')],
    ['a user without EXEC', () => servers.onAll('acl', 'setuser', 'app', '-exec')],
  ])('reads go on for %s', async (_name, restrict) => {
    await servers.onAll('acl', 'setuser', 'app', 'reset', 'on', '>pw', '~*', '+@all');
    const redis = await routed({ username: 'app', password: 'pw' });
    await redis.set('{k}:a', 'v', 'EX', 100);
    await warm(redis);
    await restrict();
    for (let i = 0; i < 5; i++) expect([await redis.get('{k}:a'), await redis.get('{k}:b')]).toEqual(['v', null]);
  });

  test('a move takes native reads for those of a routed client', async () => {
    const redis = servers.connect();
    await redis.packRoute('n', 'k:*');
    await redis.set('k:a', 1);
    let result;
    const moving = servers
      .connect()
      .packMove('n')
      .then((moved) => (result = moved));
    while (!result) expect((await Promise.all([redis.get('k:a'), Promise.race([moving, sleep(5)])]))[0]).toBe('1');
    expect(result).toMatchObject({ moved: 1, obstacles: [] });
  });

  test('counting one routed key takes few scripts', async () => {
    const redis = await routed();
    await redis.set('{k}:a', 1);
    expect(await servers.scriptsDuring(() => redis.packCount('n'))).toBeLessThan(20);
    expect(await servers.scriptsDuring(() => redis.packStats('n'))).toBeLessThan(40);
  });
});

describe('on one server', () => {
  const servers = useDeployment();
  const relayTo = useRelays();

  test('a read that loses its connection is answered, and so are the commands around it', async () => {
    const relay = await relayTo(servers);
    const redis = relay.connect();
    await redis.packMset('n', pairs(5));
    for (let i = 0; i < 6; i++) await redis.packGet('n', 'k1');
    relay.hold();
    const replies = [redis.echo('before'), redis.packGet('n', 'k1')];
    await sleep(10);
    replies.push(redis.echo('after'));
    relay.switchTo(servers);
    expect(await Promise.all(replies)).toEqual(['before', 'v1', 'after']);
    await expectHolds(redis, 'n', pairs(5));
  });

  test('a read that needs the script after all does not wait for a later BLPOP', async () => {
    const [redis, other] = [servers.connect(), servers.connect()];
    await redis.packSet('n', 'a', 1);
    for (let i = 0; i < 6; i++) await redis.packGet('n', 'a');
    await other.packSet('n', 'a', 2, 'EX', 100);
    const [read, popped] = [redis.packGet('n', 'a'), redis.blpop('list', 0)];
    expect(await read).toBe('2');
    await other.rpush('list', 1);
    await popped;
  });

  test("a new process's first read of a compressed key takes three round trips, and sends little", async () => {
    const { entry } = sessions(300);
    const writer = servers.connect();
    await giveModel(
      writer,
      'n',
      range(300).map((i) => entry(i)[1]),
    );
    await writer.packSet('n', 'a', entry(1)[1]);
    const earlier = servers.connect();
    await earlier.packGet('n', 'a');
    servers.disconnect();

    const relay = await relayTo(servers);
    const redis = relay.connect();
    await once(redis, 'ready');
    const [admin] = servers.admins;
    const hasReadOnlyScripts = (await admin.command('INFO', 'eval_ro'))[0] !== null;
    const [before, counted] = [redis.stream.bytesWritten, relay.countRoundTrips(redis)];
    expect(await redis.packGet('n', 'a')).toBe(entry(1)[1]);
    expect(counted()).toBe(hasReadOnlyScripts ? 3 : 4);
    expect(redis.stream.bytesWritten - before).toBeLessThan(4096);
  });

  test('a value that looks random is stored as it is, and one with a random start is still compressed', async () => {
    const redis = servers.connect();
    const [noise, padded] = [randomBytes(4096), Buffer.concat([randomBytes(300), Buffer.alloc(4000)])];
    await redis.packMset('n', { noise, padded });
    expect(await redis.packMgetBuffer('n', 'noise', 'padded')).toEqual([noise, padded]);
    expect((await redis.packStats('n')).bytes).toBeLessThan(noise.length + padded.length);
  });
});
