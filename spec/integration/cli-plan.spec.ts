// The command line with a plan of several routes: analyze writes it, and move, stats and the commands on keys follow it.
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { timing } from '../../lib/timing';
import { flagsFor, inThisProcess } from '../support/cli';
import { range, sleep, TOPOLOGIES, until, useDeployment, useShortWaits } from '../support/harness';
import { name, token, uuid } from '../support/keys';

useShortWaits();

const folder = mkdtempSync(join(tmpdir(), 'packhash-plan-'));
const file = join(folder, 'routes.json');
afterEach(() => rmSync(file, { force: true }));
afterAll(() => rmSync(folder, { recursive: true }));

function commandLine(servers) {
  const run = (line) =>
    inThisProcess([...line.split(' ').map((word) => (word === 'FILE' ? file : word)), ...flagsFor(servers)]);
  return { run, json: async (line) => JSON.parse((await run(`${line} --json`)).stdout) };
}

/** Calls `step` again and again until `work` is done. */
async function during(work, step) {
  let isDone = false;
  const result = work.finally(() => (isDone = true));
  for (let i = 0; !isDone; i++) await Promise.all([step(i), sleep(30)]);
  return result;
}

describe('on one server', () => {
  const servers = useDeployment();
  const { run, json } = commandLine(servers);
  const connect = () => servers.connect({ keyPrefix: 'app:' });
  const session = (i) => `t:${name(i % 50)}:sess:${token(i)}`;

  test('the plan of analyze passes its checks under the same traffic, with one watch for all routes', async () => {
    const plain = connect();
    await plain.packDefine('first', { buckets: 1 });
    await plain.mset(range(200).flatMap((i) => [session(i), i, uuid(i), i, `quota:${i}`, i, `stock:${i}`, i]));
    const work = (redis) => async (i) => {
      await Promise.all([redis.get(session(0)), redis.get(uuid(0)), redis.watch('stock:1'), redis.unwatch()]);
      await redis.eval('return redis.call("GET", KEYS[1])', 1, `${session(i)}:busy`);
      await redis.eval('return redis.call("GET", "app:quota:" .. ARGV[1])', 0, i);
    };
    const { stdout } = await during(run('analyze --samples 40 --out FILE'), work(plain));
    expect(stdout).toMatch(/^quota:<id> .* scripts$/m);
    expect(stdout).toMatch(/^stock:<id> .* scripts$/m);
    const text = readFileSync(file, 'utf8');
    expect(Object.values(JSON.parse(text))).toEqual([
      { match: expect.any(String), except: expect.any(Array) },
      { match: expect.any(String), except: expect.any(Array) },
    ]);
    expect(await run('analyze --out FILE')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('already exists'),
    });

    const routed = connect();
    await routed.packRoute(JSON.parse(text));
    writeFileSync(file, `\ufeff${text.replaceAll('\n', '\r\n')}`);
    await servers.onAll('config', 'resetstat');
    const moved = await during(json('move --routes FILE'), work(routed));
    expect(Object.values(moved)).toMatchObject(Array(2).fill({ moved: 200, state: 'packed', obstacles: [] }));
    expect((await servers.onAll('info', 'commandstats')).join()).toContain('cmdstat_monitor:calls=1,');
    expect((await json('stats')).total.entries).toBe(400);
  });

  test('analyze writes no file where no route would pay', async () => {
    await connect().mset(range(200).flatMap((i) => [`k:${i}`, i]));
    const result = await run('analyze --samples 40 --watch 0 --out FILE');
    expect(result).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/No route would pay.*costs\s+Redis\s+once/s),
    });
    expect(existsSync(file)).toBe(false);
  });

  test('a route that is blocked or not deployed says so, and the others move', async () => {
    const plan = { a: { match: 'free:*' }, b: { match: 'sess:*' } };
    writeFileSync(file, JSON.stringify({ ...plan, c: { match: 'new:*' } }));
    const redis = connect();
    await redis.packRoute(plan);
    await Promise.all([redis.set('free:1', 1), ...range(40).map((i) => redis.set(`sess:${name(i)}`, 1))]);
    await redis.eval('return 1', 1, `sess:${name(0)}:busy`);
    await until(async () => (await servers.keys('*:commands')).length > 0);
    const { code, stdout, stderr } = await run('move --routes FILE');
    expect([code, stderr]).toEqual([
      1,
      expect.stringMatching(/2 of 3 routes.*"b", "c". The others have been moved\n$/),
    ]);
    expect(stdout.replace(/\s+/g, ' ')).toMatch(/^a: .*keys moved 1 .* b: .*"sess:\*:busy".* c: .*no namespace/);
    expect((await run('stats')).stdout).toMatch(/^a +1 .*\(packed\)\nb +0 .*\(plain\)\ntotal +1 /ms);
  });

  test('a plan whose exceptions and types are not deployed moves nothing', async () => {
    const redis = connect();
    await redis.packRoute('n', 't:*:sess:*');
    await redis.set('t:1:sess:a:lock', 1);
    writeFileSync(file, JSON.stringify({ n: { match: 't:*:sess:*', except: '*:lock', types: ['string', 'hash'] } }));
    const { code, stdout } = await run('move --routes FILE');
    expect([code, stdout.replace(/\s+/g, ' ')]).toEqual([
      1,
      expect.stringMatching(/lacks the exception "app:\*:lock".*the type hash/),
    ]);
    expect(await connect().get('t:1:sess:a:lock')).toBe('1');
  });

  test.each([
    ['*:p', 'x'],
    ['u:*', 'u:x'],
  ])('an export into the route %s with the prefix %s is refused', async (pattern, prefix) => {
    const redis = connect();
    await redis.packRoute('n', pattern, { start: 'packed' });
    await redis.mset('u:a:p', 'A', 'xu:a:p', 'X', 'u:xa:p', 'X');
    expect(await run(`export n --prefix ${prefix}`)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('are routed to'),
    });
    expect(await redis.mget('xu:a:p', 'u:xa:p')).toEqual(['X', 'X']);
  });

  test('a pattern with a class takes both forms of a key, and del deletes nothing if it refuses one', async () => {
    const redis = connect();
    await redis.packRoute('n', 'user:[0-9]*', { start: 'packed' });
    await redis.set('user:12', 'a');
    expect((await run('del n 12 abc')).code).toBe(1);
    expect([await json('get n user:12'), await json('get n 12')]).toEqual([{ value: 'a' }, { value: 'a' }]);
  });

  test('a short watch waits for a routed client to read its manifest', async () => {
    const redis = connect();
    await redis.packRoute('n', 's:*');
    await redis.set('s:1', 'a');
    // Its scripts go to the server as they are, and it reads the manifest only at each beat.
    const restore = { ...timing };
    Object.assign(timing, { recheckInterval: 1600, routeTrusted: 3200, watch: 4000 });
    const slow = connect();
    await slow.packRoute('n', 's:*');
    const { obstacles } = await during(json('move n --dry-run --watch 1'), () =>
      slow.eval('return 1', 1, 's:1'),
    ).finally(() => Object.assign(timing, restore));
    expect(obstacles.map(({ code }) => code)).not.toContain('UNROUTED_CLIENT');
  });

  test.each([
    ['move', undefined, /either a namespace, or a plan/],
    ['move n --routes FILE', '{"n":{"match":"s:*"}}', /either a namespace, or a plan/],
    ['move --routes FILE --except s:1', '{"n":{"match":"s:*"}}', /cannot be used with/],
    ['move --routes FILE', undefined, /cannot be read/],
    ['move --routes FILE', '{}', /has no routes/],
    ['move --routes FILE', Buffer.from('{"n":{"match":"café:*"}}', 'latin1'), /is not in UTF-8/],
    ['move --routes FILE', Buffer.from('\ufeff{"n":{"match":"a:*"}}', 'utf16le'), /is not in UTF-8/],
    ['move --routes FILE', '{"n":', /routes\.json.*JSON/],
    ['move --routes FILE', '{"n":{"match":"s:*","exept":[]}}', /"n".*exept/],
  ])('%s with the file %s is refused', async (line, contents, message) => {
    if (contents) writeFileSync(file, contents);
    expect(await run(line)).toEqual({ code: 2, stdout: '', stderr: expect.stringMatching(message) });
  });
});

describe.each(TOPOLOGIES)('on a %s', (topology) => {
  const servers = useDeployment(topology);
  const { run, json } = commandLine(servers);

  test('move --routes counts, packs and unpacks every route of a plan', async () => {
    const plan = {
      sess: { match: 't:*:sess:*', except: ['*:cart', '*:lock'] },
      cart: { match: '*:cart', types: ['string', 'hash'] },
      user: { match: 'user:??' },
    };
    writeFileSync(file, JSON.stringify(plan));
    const [redis, plain] = range(2).map(() => servers.connect({ keyPrefix: 'app:' }));
    await redis.packRoute(plan);
    const strings = range(30, 10).flatMap((i) => [`t:${i}:sess:a`, `t:${i}:sess:cart`, `user:${i}`]);
    const hashes = range(30).map((i) => `{${i}}:cart`);
    await Promise.all([
      ...[...strings, 't:1:sess:lock'].map((key) => redis.set(key, key, 'EX', 999)),
      ...hashes.map((key) => redis.hset(key, 'f', key)),
    ]);
    const read = (client) =>
      Promise.all([...strings.map((key) => client.get(key)), ...hashes.map((key) => client.hget(key, 'f'))]);
    const ordinary = async () => (await read(plain)).filter(Boolean).length;
    const outcome = async (flags, state) => {
      const each = (moved) => ({ moved, state, obstacles: [], warnings: [], conflicts: [] });
      const moved = await during(json(`move --routes FILE ${flags}`.trim()), () => redis.get('user:10'));
      expect(moved).toMatchObject({ sess: each(30), cart: each(60), user: each(30) });
      return [await ordinary(), await read(redis)];
    };
    const values = [...strings, ...hashes];

    expect(await outcome('--dry-run', 'plain')).toEqual([120, values]);
    expect(await outcome('', 'packed')).toEqual([0, values]);
    expect(await plain.get('t:1:sess:lock')).toBe('t:1:sess:lock');
    expect(await outcome('--back --dry-run', 'packed')).toEqual([0, values]);
    expect(await outcome('--back', 'plain')).toEqual([120, values]);
    expect(await plain.ttl('user:10')).toBeGreaterThan(900);

    redis.disconnect();
    expect([await run('drop user --yes'), await run('drop --routes FILE --yes')]).toMatchObject([
      { code: 0 },
      { code: 0, stdout: 'Deleted 0 entries of "sess" and its layout, 0 entries of "cart" and its layout\n' },
    ]);
    expect([await ordinary(), await servers.keys('*packhash*')]).toEqual([120, []]);
  });

  test('move --routes finds a client without the routes on any server, and moves the routes that it leaves alone', async () => {
    const plan = { a: { match: 'ka:*' }, b: { match: 'kb:*' }, c: { match: 'kc:*' }, d: { match: 'kd:*' } };
    writeFileSync(file, JSON.stringify(plan));
    const [redis, plain] = range(2).map(() => servers.connect({ keyPrefix: 'app:' }));
    await redis.packRoute(plan);
    // These three tags belong to three different masters.
    const used = ['ka:{a}', 'kb:{b}', 'kc:{c}'];
    await Promise.all([...used, 'kd:1'].map((key) => redis.set(key, 1)));
    const moved = await during(json('move --routes FILE'), () => Promise.all(used.map((key) => plain.get(key))));
    const refused = { error: expect.stringContaining('has no route') };
    expect(moved).toMatchObject({ a: refused, b: refused, c: refused, d: { moved: 1 } });
  });

  test("get, ttl and del take the application's key alone", async () => {
    const redis = servers.connect({ keyPrefix: 'app:' });
    await redis.packRoute({
      a: { match: 't:*:sess:*', except: '*:cart', start: 'packed' },
      b: { match: '*:cart', types: ['string', 'hash'], start: 'packed' },
    });
    await Promise.all([
      redis.set('t:t:sess:1', 'a', 'EX', 999),
      redis.hset('t:x:sess:cart', 'f', 1),
      redis.set('k', 1),
    ]);
    expect([await json('get t:t:sess:1'), await json('get t:x:sess:cart')]).toEqual([
      { value: 'a' },
      { fields: { f: '1' } },
    ]);
    expect((await json('ttl t:t:sess:1')).ttl).toBeGreaterThan(900);
    expect(await run('get 7:cart')).toMatchObject({ code: 1, stderr: expect.stringContaining('has no key "7:cart"') });
    for (const line of ['get k', 'del t:t:sess:1 k']) {
      expect(await run(line)).toMatchObject({ code: 1, stderr: expect.stringContaining('No route covers "k"') });
    }
    expect(await json('del t:t:sess:1 t:x:sess:cart 7:cart')).toEqual({ deleted: 2 });
    expect(await Promise.all(['t:t:sess:1', 't:x:sess:cart', 'k'].map((key) => redis.exists(key)))).toEqual([0, 0, 1]);
  });
});
