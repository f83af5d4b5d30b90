// Unchanged ioredis calls from several routed clients, against a server of plain keys, while the keys move in and out.
// Some clients are in wrappers, Buffers are overwritten once their call has returned, and the server fails over.
import fc from 'fast-check';
import { BYTES, commands, ENTRIES, expectSame, settle } from '../support/commands';
import { Deployment, limits, range, scanAll, seeded, sleep, SOAK, TOPOLOGIES, useShortWaits } from '../support/harness';
import { openSlot } from '../support/migration';
import { HOST } from '../support/servers';

useShortWaits();

const record = (i) => JSON.stringify({ user: i, name: `user number ${i}`, roles: ['reader'], seen: 1.7e12 + i * 977 });
const RESTING = 600;

/** On a Cluster, the keys of one call need one slot. Every fourth name is left outside the route. */
function place(name, tag) {
  const bytes = Buffer.from(Buffer.isBuffer(name) ? name : String(name));
  const start = bytes.length % 4 === 3 ? 'other:' : 's:';
  return Buffer.isBuffer(name) ? Buffer.concat([Buffer.from(start + tag), bytes]) : start + tag + name;
}

function located([name, ...args], tag) {
  const isKey = (i) => (name === 'mset' ? i % 2 === 0 : /^(?:del|exists|mget)/.test(name) || i === 0);
  return [name, ...args.map((arg, i) => (isKey(i) ? place(arg, tag) : arg))];
}

const WAYS = {
  calls: (redis, steps) => Promise.all(steps.map(([name, ...args]) => settle(redis[name](...args)))),
  call: (redis, steps) =>
    Promise.all(
      steps.map(([name, ...args]) => {
        const [, command, twin = ''] = /^([a-z]+)(Buffer)?$/.exec(name);
        // On ioredis 5, callBuffer does not work under auto-pipelining.
        return settle(twin ? redis[name](...args) : redis.call(command.toUpperCase(), ...args));
      }),
    ),
  ...Object.fromEntries(
    ['pipeline', 'multi'].map((way) => [
      way,
      async (redis, steps) =>
        Promise.all(
          (await redis[way](steps).exec()).map(([error, reply]) => (error ? settle(Promise.reject(error)) : reply)),
        ),
    ]),
  ),
};

const isRouted = (step) => !step.some((arg) => String(arg).startsWith('other:'));

/** Gives the calls Buffers of their own, and overwrites those of the `chosen` ones as soon as the calls have been made. */
function reusingBuffers(way, redis, steps, chosen) {
  const copies = steps.map((step) => step.map((arg) => (Buffer.isBuffer(arg) ? Buffer.from(arg) : arg)));
  const replies = way(redis, copies);
  for (const arg of copies.filter(chosen).flat()) if (Buffer.isBuffer(arg)) arg.fill('?');
  return replies;
}

const ROUTES = TOPOLOGIES.flatMap((topology) => [
  [topology, 's:*', ''],
  [topology, '*s:?*', 'app:'],
]);

test.concurrent.each(ROUTES)(
  '%s: %s under the keyPrefix %j behaves as plain keys in every state',
  async (topology, pattern, keyPrefix) => {
    const [oracle, servers] = await Promise.all([
      new Deployment().start(),
      new Deployment(topology).start(limits(ENTRIES, BYTES)),
    ]);
    try {
      await run(oracle, servers, pattern, keyPrefix);
    } finally {
      await Promise.all([oracle.stop(), servers.stop()]);
    }
  },
);

async function run(oracle, servers, pattern, keyPrefix) {
  const random = seeded(14);
  const plain = oracle.connect({ keyPrefix });
  const following = { retryStrategy: () => 1, reconnectOnError: ({ message }) => message.startsWith('READONLY') && 2 };
  const clients = [{}, { enableAutoPipelining: true }].map((options) =>
    servers.connect({ keyPrefix, ...following, ...options }),
  );
  for (const client of clients) client.packRoute('n', pattern);
  clients.push(servers.adopt(clients[0].duplicate()), new Proxy(clients[0], {}), Object.create(clients[1]));
  for (const redis of [plain, clients[1]])
    await Promise.all(range(RESTING).map((i) => redis.set(`s:rest${i}`, record(i), 'EX', 9000)));

  const arbitrary = commands(await plain.info('server')).filter((step) => step.length > 1);
  const pool = fc.sample(arbitrary, { seed: 14, numRuns: 4000 });
  let [isResharding, isFailingOver] = [false, false];
  // ioredis itself reads a Buffer late if it has to connect first, or to send the command again. So the Buffers of a
  // command with no route are overwritten only on a lone server, from when all are connected until it fails over.
  let isSteady = !servers.isCluster;
  await Promise.all(clients.map((client) => client.ping()));

  async function burst() {
    const tag = `{${random(3)}}`;
    // In a failover, ioredis itself lets a read pass a write that is sent again, and fails a transaction.
    const steps = range(isFailingOver ? 1 : 1 + random(12)).map(() => located(pool[random(pool.length)], tag));
    const way = Object.values(WAYS)[random(isFailingOver ? 2 : 4)];
    // On a moving slot, ioredis itself fails or reorders its commands, so only routed keys are used then.
    const sent = steps.filter((step) => !isResharding || isRouted(step));
    if (sent.length === 0) return;
    const [theirs, ours] = await Promise.all([
      way(plain, sent),
      reusingBuffers(way, clients[random(clients.length)], sent, (step) => isSteady || isRouted(step)),
    ]);
    sent.forEach((step, i) => expectSame(step, ours[i], theirs[i]));
  }

  const scanned = async (redis) => {
    const nodes = redis.isCluster ? redis.nodes('master') : [redis];
    const found = await Promise.all(nodes.map((node) => scanAll((cursor) => node.scanBuffer(cursor, 'COUNT', 300))));
    return [...new Set(found.flat().map((key) => key.toString('latin1')))].sort();
  };
  const compareScans = async () => expect(await scanned(clients[0])).toEqual(await scanned(plain));

  /** Keeps the clients busy until `work` has ended. */
  async function during(work, withScans = true) {
    let isOver = false;
    const result = work.finally(() => (isOver = true));
    const failure = result.then(() => new Promise(() => {}));
    failure.catch(() => {});
    for (let bursts = 1; !isOver; bursts++) {
      await Promise.race([burst(), failure]);
      if (withScans && bursts % 60 === 0) await compareScans();
      await sleep(4);
    }
    await compareScans();
    return result;
  }

  /** Runs a move, whose client is cut off once it has carried some keys. */
  async function killedMove(options) {
    const mover = servers.connect({ keyPrefix });
    // Once it is disconnected, a Cluster client of ioredis 5 queues commands for ever. Without a queue it rejects them.
    const wouldHang = servers.isCluster && process.env.IOREDIS === '5';
    let isCutOff = false;
    const onProgress = (done) => {
      // A second disconnect() would leave a Cluster client that has ended queueing commands for ever.
      if (done <= RESTING / 4 || isCutOff) return;
      isCutOff = true;
      if (wouldHang) mover.options.enableOfflineQueue = false;
      mover.disconnect();
    };
    await expect(mover.packMove('n', { ...options, rate: 600, onProgress })).rejects.toThrow(
      wouldHang ? /closed|ended|startup nodes|isn't ready/i : /closed|ended|startup nodes/i,
    );
  }

  async function reshard() {
    await sleep(50);
    for (const tag of ['{0}', '{1}']) {
      const migration = await openSlot(servers, tag);
      const keys = await migration.keys();
      await migration.move(keys.slice(0, keys.length / 2));
      await sleep(100);
      await migration.move(keys.slice(keys.length / 2));
      await migration.finish();
    }
  }

  /** Makes the server a replica that has no master, until a client has left it. */
  async function failOver() {
    let onLeft;
    for (const client of clients.slice(0, 3)) client.on('reconnecting', () => onLeft());
    for (let times = 0; times < 5; times++) {
      const left = new Promise((resolve) => (onLeft = resolve));
      await servers.onAll('replicaof', HOST, servers.target.port);
      await left;
      await servers.onAll('replicaof', 'no', 'one');
      await sleep(10);
    }
  }

  const mover = servers.connect({ keyPrefix });
  const restingPlain = async () => (await servers.keys(`${keyPrefix}s:rest*`)).length;
  for (let round = 0; round < (SOAK ? 10 : 1); round++) {
    await during(sleep(300));
    expect([await restingPlain(), await mover.packCount('n')]).toEqual([RESTING, 0]);

    await during(killedMove({}));
    expect(await restingPlain()).toBeGreaterThan(0);
    expect(await during(mover.packMove('n'))).toMatchObject({ state: 'packed' });
    expect(await restingPlain()).toBe(0);
    if (servers.isCluster) {
      isResharding = true;
      await during(reshard(), false);
      isResharding = false;
    } else {
      [isFailingOver, isSteady] = [true, false];
      await during(failOver(), false);
      isFailingOver = false;
    }
    await during(sleep(300));
    expect((await servers.unseparated()).filter((key) => key.startsWith(`${keyPrefix}n:`))).toEqual([]);

    await during(killedMove({ back: true }));
    expect(await during(mover.packMove('n', { back: true }))).toMatchObject({ state: 'plain' });
    expect([await restingPlain(), await mover.packCount('n')]).toEqual([RESTING, 0]);
  }

  // A client without the route sees all the data again.
  const reads = (await plain.keysBuffer('*')).flatMap((key) => [
    ['getBuffer', key.subarray(keyPrefix.length)],
    ['pttl', key.subarray(keyPrefix.length)],
  ]);
  const [theirs, ours] = await Promise.all([WAYS.calls(plain, reads), WAYS.calls(mover, reads)]);
  reads.forEach((step, i) => expectSame(step, ours[i], theirs[i]));
}
