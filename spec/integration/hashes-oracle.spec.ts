// Bursts of hash, key and string commands from several routed clients, against a server of plain keys. Meanwhile hashes
// are packed as early as can be, keys move in and out, slots move, the server is full, and processes that write hashes
// are killed.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { settle } from '../support/commands';
import {
  Deployment,
  infoNumber,
  range,
  scanAll,
  seeded,
  sleep,
  SOAK,
  TOPOLOGIES,
  useShortWaits,
} from '../support/harness';
import { HASHES, packNow, user } from '../support/hashes';
import { openSlot } from '../support/migration';

useShortWaits();

const RESTING = 1200;

const POLICIES = ['noeviction', 'volatile-ttl'].concat(
  ['lru', 'lfu', 'random'].flatMap((order) => [`allkeys-${order}`, `volatile-${order}`]),
);

const FIELDS = ['name', 'plan', 'logins', '', '__proto__', 'é', Buffer.of(0x1b, 0x1e), Buffer.of(0xfd, 0x1f, 0)];
const VALUES = ['', '7', 'pro', '9007199254740993', '1.5', Buffer.of(0xf9, 0x1e, 0x1f, 0x1b), 'User number 12'];

function stepsFor(random, tag) {
  const pick = (items) => items[random(items.length)];
  const [key, field, value] = [() => `h:${tag}${random(3)}`, () => pick(FIELDS), () => pick(VALUES)];
  const twin = (name) => name + pick(['', 'Buffer']);
  return pick([
    () => ['hset', key(), ...Object.entries(user(random(99))).flat()],
    () => ['hset', key(), field(), value(), field(), value()],
    () => ['hsetnx', key(), field(), value()],
    () => ['hdel', key(), field(), field()],
    () => ['hdel', key(), ...FIELDS, ...Object.keys(user(0))],
    () => ['hincrby', key(), field(), pick([1, -3, 100])],
    () => ['hincrbyfloat', key(), 'logins', 0.5],
    () => [twin('hgetall'), key()],
    () => [twin('hgetall'), key()],
    () => [twin('hget'), key(), field()],
    () => [twin('hmget'), key(), field(), field()],
    () => [twin(pick(['hkeys', 'hvals'])), key()],
    () => [pick(['hexists', 'hstrlen']), key(), field()],
    () => [twin('hscan'), key(), 0],
    () => [pick(['hlen', 'type', 'exists', 'persist', 'get', 'strlen', 'incr', 'getdel', 'del']), key()],
    () => [pick(['expire', 'expire', 'expire', 'append', 'sadd', 'setnx', 'set']), key(), 1e6],
    () => [pick(['rename', 'renamenx', 'copy', 'mget']), key(), key()],
    () => ['getex', key(), 'EX', 1e6],
    () => ['ttl', key()],
    () => ['sadd', `all${tag}`, random(9)],
  ])();
}

const unwrap = (results) =>
  Promise.all(results.map(([error, reply]) => (error ? settle(Promise.reject(error)) : reply)));

const WAYS = [
  (redis, steps) => Promise.all(steps.map(([name, ...args]) => settle(redis[name](...args)))),
  (redis, steps) => redis.pipeline(steps).exec().then(unwrap),
  (redis, steps) => redis.multi(steps).exec().then(unwrap),
  // The application's own script makes it a real MULTI.
  (redis, steps, tag) => redis.multi(steps).eval('return 1', 1, `all${tag}`).exec().then(unwrap),
];

/** As text, so that the order of fields counts. A TTL is only compared with "none" and "no key". */
const shown = (steps, replies) =>
  steps.map(
    (step, i) => `${JSON.stringify(step)}: ${JSON.stringify(step[0] === 'ttl' ? Math.min(replies[i], 1) : replies[i])}`,
  );

test.concurrent.each(TOPOLOGIES)('%s: packed hashes behave as plain ones', async (topology) => {
  const [oracle, servers] = await Promise.all([new Deployment().start(), new Deployment(topology).start()]);
  try {
    await run(oracle, servers);
  } finally {
    await Promise.all([oracle.stop(), servers.stop()]);
  }
});

async function run(oracle, servers) {
  const random = seeded(23);
  const resp3 = process.env.IOREDIS === '5' ? {} : { replyMapping: 'resp3' };
  const kinds = [{}, { enableAutoPipelining: true }, { stringNumbers: true, ...resp3 }];
  const sides = kinds.map((options) => [oracle.connect(options), servers.connect(options)]);
  const [[plain, routed]] = sides;
  sides.push([plain, new Proxy(routed, {})]);
  for (const [, client] of sides) await client.packRoute('n', 'h:*', HASHES);
  for (const redis of [plain, routed]) await Promise.all(range(RESTING).map((i) => redis.hset(`h:rest${i}`, user(i))));
  let [isResharding, timesPacked] = [false, 0];

  async function burst() {
    const tag = `{${random(3)}}`;
    // On a moving slot, ioredis itself fails or reorders its commands, so only routed keys are used then.
    const steps = range(1 + random(8)).map(() => stepsFor(random, tag));
    const sent = steps.filter(([, key]) => !isResharding || key.startsWith('h:'));
    const way = WAYS[random(isResharding ? 3 : 4)];
    if (sent.length === 0) return;
    const [theirs, ours] = await Promise.all(sides[random(sides.length)].map((redis) => way(redis, sent, tag)));
    expect(shown(sent, ours)).toEqual(shown(sent, theirs));
    const packing = Promise.all(sides.map(([, client]) => packNow(client)));
    if (random(2) === 0) await packing;
  }

  const scanned = async (redis) => {
    const nodes = redis.isCluster ? redis.nodes('master') : [redis];
    const step = (node) => (cursor) => node.scan(cursor, 'COUNT', 500, 'TYPE', 'hash');
    return [...new Set((await Promise.all(nodes.map((node) => scanAll(step(node))))).flat())].sort();
  };

  /** Keeps the clients busy until `work` has ended. */
  async function during(work) {
    let isOver = false;
    const result = work.finally(() => (isOver = true));
    const failure = result.then(() => new Promise(() => {}));
    failure.catch(() => {});
    for (let bursts = 0; !isOver || bursts < 60; bursts++) {
      await Promise.race([burst(), failure]);
      if (bursts % 10 === 0) timesPacked += await countPacked();
      await sleep(1);
    }
    expect(await scanned(routed)).toEqual(await scanned(plain));
    return result;
  }

  const countPacked = async () =>
    (await scanned(plain)).filter((key) => key.includes('{')).length - (await servers.keys('h:{*')).length > 0;

  async function reshard() {
    isResharding = true;
    await sleep(50);
    for (const tag of ['{0}', '{1}']) {
      const migration = await openSlot(servers, tag);
      const keys = await migration.keys();
      await migration.move(keys.slice(0, keys.length / 2));
      await sleep(100);
      await migration.finish();
    }
    isResharding = false;
  }

  /** The process adds 1 to a field of each of 50 hashes in turn, and prints a dot for each reply. */
  async function killWriter(field) {
    const { port } = servers.target.masters?.[0] ?? servers.target;
    const script = join(__dirname, '../support/hash-writer.js');
    const child = spawn(process.execPath, [script, port, servers.topology, field], {
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    let answered = 0;
    child.stdout.on('data', ({ length }) => (answered += length) > 120 && child.kill('SIGKILL'));
    await once(child, 'close');
    const hashes = await Promise.all(range(50).map((i) => routed.hgetall(`h:rest${i}`)));
    const sum = hashes.reduce((total, hash) => total + Number(hash[field]), 0);
    expect([answered, answered + 1]).toContain(sum);
    await mover.packSweep('n');
    expect(await servers.keys('h:rest*')).toEqual([]);
    await Promise.all(range(50).map((i) => routed.hdel(`h:rest${i}`, field)));
  }

  /** With `room` bytes free, each hash is written. None is lost, and a refused write unpacks nothing. */
  async function writeWhenFull(policy, room) {
    const keys = range(300).map((i) => `h:rest${i}`);
    for (const admin of servers.admins) {
      await admin.config('SET', 'maxmemory-policy', policy);
      await admin.config('SET', 'maxmemory', room ? (await infoNumber(admin, 'memory', 'used_memory')) + room : 1);
    }
    const write = (redis) => Promise.all(keys.map((key) => redis.hincrby(key, 'logins', 1).catch(String)));
    const replies = await write(routed);
    if (room) expect(replies).toEqual(await write(plain));
    else expect([replies.filter((text) => !/OOM/.test(text)), await servers.keys('h:rest*')]).toEqual([[], []]);
    await packNow(routed);
    await servers.configure({ maxmemory: 0 });
    expect(await scanned(routed)).toEqual(await scanned(plain));
  }

  const mover = servers.connect();
  for (let round = 0; round < (SOAK ? 10 : 1); round++) {
    expect(await during(mover.packMove('n'))).toMatchObject({ state: 'packed' });
    expect(await servers.keys('h:rest*')).toEqual([]);
    if (servers.isCluster) await during(reshard());
    await during(killWriter('writes'));
    await Promise.all(sides.map(([, client]) => packNow(client)));
    await writeWhenFull('noeviction', 0);
    for (const policy of POLICIES) await writeWhenFull(policy, 400_000);
    await during(sleep(SOAK ? 30_000 : 1000));
    expect(await during(mover.packMove('n', { back: true }))).toMatchObject({ state: 'plain' });
    expect(await mover.packCount('n')).toBe(0);
  }
  expect(timesPacked).toBeGreaterThan(3);

  // A client without the route sees all the data again.
  const reads = (await scanned(plain)).flatMap((key) => ['hgetallBuffer', 'ttl'].map((name) => [name, key]));
  const [theirs, ours] = await Promise.all([plain, mover].map((redis) => WAYS[0](redis, reads)));
  expect(shown(reads, ours)).toEqual(shown(reads, theirs));
}
