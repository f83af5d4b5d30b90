// Counts the server's instructions per call with callgrind. Unlike times, the counts repeat on a noisy machine.
const { strictEqual } = require('node:assert');
const { execFileSync } = require('node:child_process');
const { copyFileSync, existsSync, mkdirSync, readFileSync } = require('node:fs');
const { join } = require('node:path');
const { infoNumber, startServer } = require('../support/servers');
const { distOf, serveParent, startChild } = require('./builds');
const { CALLS, HASH_PREFIX, KEYS, PREFIX, UNMOVED_PREFIX, loadStrings } = require('./calls');
const { packWrittenHashes } = require('./hashes');
const { binaryOf, untilIdle } = require('./measure');
const { RELEASED } = require('./plans');

const NAMESPACE = 'packed:users';
const HASH_NAMESPACE = 'packed:hashes';

/** Each row is counted this often, and the median is taken. Now and then a client samples the server for a new model. */
const WINDOWS = 3;

/** At each ECHO, callgrind writes what it has counted to the next of counts.1, counts.2, …, and starts from zero. */
const CALLGRIND = ['valgrind', '--tool=callgrind', '--dump-before=echoCommand', '--callgrind-out-file=counts'];

async function connect(server, { isRouted, packsHashes }, enableAutoPipelining) {
  const redis = server.connect({ enableAutoPipelining, maxRetriesPerRequest: null, retryStrategy: () => 100 });
  await redis.connect();
  if (isRouted) await redis.packRoute(NAMESPACE, `${PREFIX}*`, { start: 'packed' });
  if (isRouted) await redis.packRoute('packed:unmoved', `${UNMOVED_PREFIX}*`);
  if (packsHashes)
    await redis.packRoute(HASH_NAMESPACE, `${HASH_PREFIX}*`, { start: 'packed', types: ['string', 'hash'] });
  return redis;
}

/**
 * Stores the data at full speed, and then restarts the server under callgrind. Both clients write all the strings,
 * because a client samples the server often during its first writes, and those of a running application are long past.
 */
async function prepare(server, job, calls) {
  const [single, merged] = [await connect(server, job, false), await connect(server, job, true)];
  for (const redis of [merged, single]) await loadStrings(redis);
  if (job.isRouted) strictEqual(await merged.packCount(NAMESPACE), KEYS);
  for (const load of new Set(calls.map((row) => row.load))) await load?.(merged);
  if (job.isRouted) await merged.packCompress(NAMESPACE);
  if (job.packsHashes) {
    await packWrittenHashes(merged);
    strictEqual((await server.admin.keys(`${HASH_PREFIX}*`)).length, 0, 'Some hashes are not packed');
    await merged.packCompress(HASH_NAMESPACE);
    // From here on, only a row's `finish` packs a hash, so that the work does not fall in another row's count.
    require(join(process.env.BENCH_DIST, 'timing')).timing.rest = Infinity;
  }
  await untilIdle();
  await server.admin.save();
  server.wrapper = CALLGRIND;
  await server.restart();
  await Promise.all([single.ping(), merged.ping()]);
  return { single, merged };
}

/** Makes the calls numbered from `first`, in groups that each wait for the one before. */
async function makeCalls(redis, job, { call, finish, together = 1 }, first, count) {
  for (let i = first; i < first + count; i += together)
    await Promise.all(Array.from({ length: together }, (_, offset) => call(redis, i + offset)));
  if (job.isRouted) await finish?.(redis);
}

/** In the child: answers with the instructions and the bytes per call of each row, by its id. */
async function countCalls(job, serve) {
  if (job.isRouted) require(process.env.BENCH_DIST);
  const calls = CALLS.filter(({ id }) => job.ids.includes(id));
  // The server's periodic work is counted too, so it runs as rarely as it can.
  const server = await startServer({ hz: 1 }, { binary: binaryOf(job.server) });
  const { single, merged } = await prepare(server, job, calls);

  const received = () => infoNumber(server.admin, 'stats', 'total_net_input_bytes');
  let dumps = 0;
  async function dump() {
    await server.admin.echo('');
    const file = join(server.dir, `counts.${++dumps}`);
    if (!existsSync(file)) throw new Error(`callgrind cannot find echoCommand in ${server.binary}. Is it stripped?`);
    return file;
  }

  const results = {};
  for (const row of calls) {
    const redis = row.together ? merged : single;
    // The first calls load the scripts.
    await makeCalls(redis, job, row, WINDOWS * row.count, 32);
    const windows = [];
    for (let window = 0; window < WINDOWS; window++) {
      const before = await received();
      await dump();
      await makeCalls(redis, job, row, window * row.count, row.count);
      const file = await dump();
      const instructions = Number(/^totals: (\d+)/m.exec(readFileSync(file, 'utf8'))[1]) / row.count;
      windows.push({ file, instructions, bytes: ((await received()) - before) / row.count });
    }
    const { file, ...median } = windows.sort((a, b) => a.instructions - b.instructions)[WINDOWS >> 1];
    results[row.id] = median;
    if (job.keep) copyFileSync(file, join(job.keep, `${row.id}.${job.subject}.callgrind`));
  }
  await serve(results);
}

function needValgrind() {
  try {
    execFileSync('valgrind', ['--version']);
  } catch (cause) {
    throw new Error('Counting instructions needs valgrind on PATH. On Debian: apt-get install valgrind', { cause });
  }
}

/** Rows of { name, unit, most or mostShare, plain, released, own }. The last three are per call, and absent if not measured. */
async function instructions(plan) {
  needValgrind();
  if (plan.keep) mkdirSync(plan.keep, { recursive: true });
  const builds = {
    ...(plan.hasBaselines && { plain: undefined }),
    ...(plan.hasBaselines && !plan.isPublishing && { released: distOf(RELEASED) }),
    own: distOf(plan.build),
  };
  const [server] = plan.servers;
  plan.progress(`instructions: ${plan.calls.map(({ id }) => id).join(', ')} on ${server}`);
  // Sharing the cores does not change a count, so all run at once.
  const children = Object.entries(builds).map(([subject, dist]) => {
    const calls = plan.calls.filter(({ packsHashes }) => !(packsHashes && subject === 'released'));
    const job = { server, subject, ids: calls.map(({ id }) => id), keep: plan.keep, isRouted: subject !== 'plain' };
    return startChild(__filename, { ...job, packsHashes: job.isRouted && calls.some((row) => row.packsHashes) }, dist);
  });
  try {
    const results = await Promise.all(children.map(({ ready }) => ready));
    const each = (figure) => Object.fromEntries(Object.keys(builds).map((subject, i) => [subject, figure(results[i])]));
    const { own } = each((result) => result);
    return plan.calls.flatMap(({ id, name, most, mostBytes, mostOfGet }) => [
      { name, mostShare: most, ...each((result) => result[id]?.instructions / 1000) },
      ...(mostBytes
        ? [{ name: 'The same, in bytes sent', most: mostBytes, unit: 'bytes', ...each((result) => result[id].bytes) }]
        : []),
      ...(mostOfGet && own.get
        ? [
            {
              name: 'The same, against `GET`',
              most: mostOfGet,
              unit: 'times',
              own: own[id].instructions / own.get.instructions,
            },
          ]
        : []),
    ]);
  } finally {
    await Promise.all(children.map((child) => child.stop()));
  }
}

if (require.main === module) serveParent(countCalls);

module.exports = { instructions };
