// Routes whose pattern is more than a prefix, routes that overlap, and plans.
import fc from 'fast-check';
import { compileGlob } from '../../lib/format/glob';
import { failure, pairs, range, TOPOLOGIES, useDeployment, useShortWaits } from '../support/harness';

useShortWaits();

const PACKED = { start: 'packed' };
const HASHES = { types: ['string', 'hash'] };
const UUID = '????????-????-????-????-????????????';
const [SESS, CART, BOTH] = ['t:*:sess:*', 't:*:cart:*', 't:1:sess:x:cart:y'];

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);
  const routed = (plan, options = {}) => {
    const client = servers.connect(options);
    client.packRoute(plan);
    return client;
  };
  const move = (namespace, options = {}, clientOptions = {}) =>
    servers.connect(clientOptions).packMove(namespace, { force: true, ...options });
  const listed = async (client, pattern) =>
    (await Promise.all((client.isCluster ? client.nodes('master') : [client]).map((node) => node.keys(pattern))))
      .flat()
      .sort();

  /** `beside` are the prefixes of the keys that other routes move at the same time. */
  async function moveInAndOut(match, keyPrefix, nameOf, outside, beside = []) {
    const options = { keyPrefix };
    const [redis, other] = [routed({ n: { match, except: nameOf(2), ...HASHES } }, options), servers.connect(options)];
    const names = range(20).map(nameOf);
    const read = (client) => Promise.all(names.map((name, i) => (i % 2 ? client.hget(name, 'f') : client.get(name))));
    const ordinary = async () => (await Promise.all([...names, outside].map((name) => other.exists(name)))).join('');
    const isOurs = (name) => name.startsWith(keyPrefix) && !beside.some((prefix) => name.startsWith(prefix));
    await Promise.all(names.map((name, i) => (i % 2 ? redis.hset(name, 'f', i) : redis.set(name, i, 'EX', 900))));
    await redis.set(outside, 1);

    expect(await move('n', {}, options)).toMatchObject({ moved: 19, state: 'packed', conflicts: [] });
    expect([await ordinary(), await read(redis)]).toEqual(['001000000000000000001', range(20).map(String)]);
    expect((await listed(redis, '*')).filter(isOurs)).toEqual(
      [...names, outside].map((name) => keyPrefix + name).sort(),
    );
    expect(await listed(redis, `*${nameOf(19)}`)).toEqual([keyPrefix + nameOf(19)]);
    expect(await redis.packStats('n')).toMatchObject({ format: 4, entries: 19 });
    await expect(redis.eval('return 1', 1, nameOf(0))).rejects.toMatchObject(failure('ROUTED_KEY'));
    expect(await redis.eval("return redis.call('GET', KEYS[1])", 1, outside)).toBe('1');

    expect(await move('n', { except: nameOf(4) }, options)).toMatchObject({ moved: 1 });
    expect(await move('n', { back: true }, options)).toMatchObject({ moved: 18, state: 'plain' });
    expect([await read(other), await other.ttl(nameOf(0))]).toEqual([range(20).map(String), expect.closeTo(900, -2)]);
  }

  test('strings and hashes move in and out, wherever the wildcards are, and under a keyPrefix', async () => {
    const uuid = 'f47ac10b-58cc-4372-a567-0e02b2c3d4';
    await Promise.all([
      moveInAndOut(SESS, 'app[1]:', (i) => `t:${i}:sess:é${i}`, 't:1:other:1'),
      moveInAndOut(UUID, 'ids:', (i) => uuid + (10 + i), uuid),
      moveInAndOut('*:profile', '', (i) => `${i}:profile`, '1:profiles', ['app[1]:', 'ids:']),
    ]);
  });

  test('a pattern matches the keys that it matches in Redis', async () => {
    const sample = (parts, numRuns) =>
      fc
        .sample(fc.array(fc.constantFrom(...parts), { minLength: 1, maxLength: 5 }), { seed: 31, numRuns })
        .map((list) => list.join(''));
    const [redis, names] = [servers.connect(), [...new Set(sample([...'ab:é*]\\'], 200))].sort()];
    await Promise.all(names.map((name) => redis.set(name, 1)));
    const patterns = sample([...'ab:é**?[]^\\', '[a-b]'], 300);
    const found = await Promise.all(patterns.map(async (pattern) => [pattern, await servers.keys(pattern)]));
    expect(patterns.map((pattern) => [pattern, names.filter(compileGlob(pattern))])).toEqual(found);
  });

  test('a pack call takes the key without the literal start, and refuses one outside the pattern', async () => {
    const [redis, other] = [routed({ n: { match: SESS, ...PACKED } }), servers.connect()];
    await redis.set('t:1:sess:a', 'x');
    expect(await other.packGet('n', '1:sess:a')).toBe('x');
    const refused = failure(
      'INVALID_ARGUMENT',
      /stands for "t:1:cart:a", which its route "t:\*:sess:\*" does not cover/,
    );
    await expect(other.packGet('n', '1:cart:a')).rejects.toMatchObject(refused);
    await expect(redis.packMset('n', { '2:sess:a': 1, '1:cart:a': 1 })).rejects.toMatchObject(refused);
    expect(await redis.packCount('n')).toBe(1);
  });

  test.each(['*:*', 'app:*'])("%s takes none of any namespace's own keys", async (match) => {
    const [other, entries] = [servers.connect(), pairs(700)];
    await other.packDefine('app:sized', { buckets: 3 });
    await other.packDefine('app:grown', { buckets: 1 });
    const filled = ['app:sized', 'app:grown', 'app:own'];
    for (const name of filled) await other.packMset(name, entries);
    const before = await servers.keys('app:*');
    const redis = routed({ n: { match, ...HASHES } });
    await redis.hset('app:1', 'f', 'v');

    expect(await move('n')).toMatchObject({ moved: 1 });
    expect(await move('n')).toMatchObject({ moved: 0 });
    expect(await servers.keys('app:*')).toEqual(before);
    for (const name of filled) expect(await redis.packCount(name)).toBe(700);
    expect([await redis.hget('app:1', 'f'), await redis.get('n:packhash')]).toEqual([
      'v',
      await other.get('n:packhash'),
    ]);
  });

  test('a key that two routes match belongs to the one that the other excepts, in any order', async () => {
    const [sess, cart] = [
      { match: SESS, except: CART, ...PACKED },
      { match: CART, ...PACKED },
    ];
    const [one, other] = [routed({ sess, cart }), routed({ cart, sess })];
    await Promise.all([one.set(BOTH, 1), one.incr(BOTH), one.set('t:1:sess:a', 1), one.set('t:1:cart:a', 1)]);
    expect([await other.get(BOTH), await routed({ cart }).get(BOTH)]).toEqual(['2', '2']);
    expect([await one.packCount('sess'), await one.packCount('cart'), await servers.keys('t:*')]).toEqual([1, 2, []]);
    expect(await listed(other, 't:*')).toEqual(['t:1:cart:a', 't:1:sess:a', BOTH]);
  });

  test('a new route cannot hide what an old one has packed', async () => {
    await routed({ sess: { match: SESS, ...PACKED } }).set(BOTH, 'old');
    const plan = { sess: { match: SESS, except: CART }, cart: { match: CART, ...PACKED } };
    const redis = routed(plan);
    const refused = failure('LAYOUT_CONFLICT', /exception is not stored.* move "sess" --except "t:\*:cart:\*"/);
    await expect(Promise.resolve(redis.packRoute(plan))).rejects.toMatchObject(refused);
    expect(await redis.set('t:1:cart:a', 1)).toBe('OK');
    for (const call of [() => redis.get(BOTH), () => redis.set(BOTH, 'new'), () => redis.append(BOTH, '!')])
      await expect(call()).rejects.toMatchObject(refused);

    await move('sess', { except: CART });
    expect(await redis.get(BOTH)).toBe('old');
  });

  test("a move is refused while another process's route overlaps", async () => {
    await routed({ sess: { match: SESS } }).set(BOTH, 1);
    await routed({ cart: { match: CART } }).get(BOTH);
    await expect(move('cart', { force: false })).rejects.toMatchObject(
      failure(
        'ROUTED_KEY',
        /overlaps the route "t:\*:sess:\*" of "sess".*"except": \["t:\*:sess:\*"\] to the route of "cart"/,
      ),
    );
    await move('sess', { except: CART });
    expect(await move('cart', { force: false })).toMatchObject({ moved: 1 });
  });

  test("a route cannot start packed while another process's route overlaps", async () => {
    const options = { keyPrefix: 'app[1]:' };
    const sess = routed({ sess: { match: SESS, ...PACKED } }, options);
    await sess.set(BOTH, 'first');
    await sess.packDefine('empty', { buckets: 1 });
    const refused = failure('LAYOUT_CONFLICT', /overlaps the route .* of "sess".*"except": \["t:\*:sess:\*"\]/);
    for (const namespace of ['cart', 'empty']) {
      const cart = routed({ [namespace]: { match: CART, ...PACKED } }, options);
      for (const call of [() => cart.set(BOTH, 'second'), () => cart.get(BOTH)])
        await expect(call()).rejects.toMatchObject(refused);
    }
    expect([await sess.get(BOTH), await servers.keys('*cart*')]).toEqual(['first', []]);

    const parted = routed({ cart: { match: CART, except: SESS, ...PACKED } }, options);
    await parted.set('t:1:cart:a', 1);
    const { entries, warnings } = await parted.packStats('cart');
    expect([entries, warnings.filter(({ code }) => code === 'OVERLAP')]).toEqual([1, []]);
  });

  test('after a flush, a route does not start packed again beside one that has come since', async () => {
    const sess = routed({ sess: { match: SESS, ...PACKED } });
    await sess.set(BOTH, 'first');
    await servers.onAll('flushall', 'sync');
    await routed({ cart: { match: CART, ...PACKED } }).set(BOTH, 'second');
    await expect(sess.packDefine('sess')).rejects.toMatchObject(failure('LAYOUT_CONFLICT', /overlaps/));
  });

  test.each([
    ['scan', ['~*', '-scan']],
    ["read the other's manifest", ['~t:*', '~cart:*']],
  ])('a user who may not %s starts packed, and stats reports the overlap', async (_, rules) => {
    await routed({ sess: { match: SESS, ...PACKED } }).set(BOTH, 1);
    await servers.onAll('acl', 'setuser', 'limited', 'reset', 'on', '>pw', '+@all', ...rules);
    const limited = routed({ cart: { match: CART, ...PACKED } }, { username: 'limited', password: 'pw' });
    await limited.set('t:1:cart:a', 1);
    expect(await servers.connect().packStats('cart')).toMatchObject({
      entries: 1,
      warnings: expect.arrayContaining([
        expect.objectContaining({ code: 'OVERLAP', message: expect.stringContaining('of "sess"') }),
      ]),
    });
  });

  test("stats does not count another namespace's buckets as ordinary keys", async () => {
    const other = servers.connect();
    await other.packDefine('sized', { buckets: 3 });
    await other.packMset('sized', pairs(30));
    await other.hset('sized:3', 'f', 'v');
    await other.packRoute('n', '*:[0-9]*', HASHES);
    expect((await other.packStats('n')).ordinary).toMatchObject({ keys: 1 });
  });

  test('a client notices that its namespace now has another pattern', async () => {
    const redis = routed({ n: { match: SESS, ...PACKED } });
    await redis.set(BOTH, 1);
    const stored = await servers.connect().get('n:packhash');
    await servers.connect().set('n:packhash', stored.replace(SESS, CART));
    await expect(
      (async () => {
        // On a Cluster, a script cannot read the manifest, and the client does so at intervals.
        do await redis.set('t:1:sess:a', 1);
        while (servers.isCluster);
      })(),
    ).rejects.toMatchObject(failure('LAYOUT_CONFLICT', /stored with the route "t:\*:cart:\*"/));
  });

  test('a plan adds all of its routes or none, and gives their layouts', async () => {
    const redis = routed({ n: { match: 's:*', ...PACKED } });
    const good = { 'p:a': { match: 'a:*', ...PACKED }, 'p:b': { match: 'b:?', ...PACKED } };
    expect(() => redis.packRoute({ ...good, 'p:c': { match: 'c:*', strat: 'packed' } })).toThrow(
      /entry "p:c": Unknown option/,
    );
    expect(() => redis.packRoute({ ...good, 'p:c': { match: 's:?' } })).toThrow(/"s:\?" of "p:c" overlaps/);
    expect(() => redis.packRoute(good, PACKED)).toThrow(/only argument/);
    const fileName = 'routes.json';
    expect(() => redis.packRoute(fileName)).toThrow('Pass require("./routes.json")');
    await redis.set('a:1', 1);
    expect(await servers.keys('[ab]:*')).toEqual(['a:1']);

    expect(await redis.packRoute(good)).toMatchObject({
      'p:a': { format: 3, route: { pattern: 'a:*', state: 'packed' } },
      'p:b': { format: 4, route: { pattern: 'b:?', state: 'packed' } },
    });
    const twin = servers.adopt(redis.duplicate());
    await twin.set('b:1', 2);
    expect([await redis.get('b:1'), await servers.keys('b:*')]).toEqual(['2', []]);
  });
});
