// Move, import and export through the packhash command.
const { deepStrictEqual } = require('node:assert');
const { execFile } = require('node:child_process');
const { join } = require('node:path');
const { promisify } = require('node:util');
const datasets = require('./datasets');
const { drive, withServer } = require('./measure');
const { chunk, inBulk } = require('./scale');
const { plain } = require('./subjects');

const MAIN = join(__dirname, '../../dist/cli/main.js');
const REPORT_MEMORY = 'data:text/javascript,process.on("exit",()=>console.error(process.resourceUsage().maxRSS))';

async function seconds(work) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

function roundTrip(serverName, count) {
  return withServer(serverName, async (server) => {
    const dataset = datasets.uuids(count);
    const redis = server.connect();
    const packhash = async (...args) => {
      let peak;
      const time = await seconds(async () => {
        const command = ['--import', REPORT_MEMORY, MAIN, ...args, '--url', server.url];
        const { stderr } = await promisify(execFile)(process.execPath, command);
        peak = Number(stderr.trim().split('\n').at(-1));
      });
      return { time, peak };
    };

    // Making the entries is no part of packMset's time.
    let mset = 0;
    await inBulk(dataset, async (flat) => (mset += await seconds(() => redis.packMset('alone', flat))));
    await redis.packDrop('alone');

    await inBulk(dataset, plain.open(redis, dataset, 'in').mset);
    const imported = await packhash('import', 'users', '--prefix', 'in:');
    const exported = await packhash('export', 'users', '--prefix', 'out:');
    await drive(count / 1000, 2, async (index) => {
      const flat = chunk(dataset, index);
      const values = await redis.mgetBuffer(flat.filter((_, i) => i % 2 === 0).map((key) => `out:${key}`));
      deepStrictEqual(
        values,
        flat.filter((_, i) => i % 2 === 1).map((value) => Buffer.from(value)),
      );
    });

    await redis.packRoute('packed', 'out:*');
    const moved = await packhash('move', 'packed', '--force');
    deepStrictEqual(
      [await redis.packCount('packed'), await redis.get(`out:${dataset.entry(7)[0]}`)],
      [count, dataset.entry(7)[1]],
    );
    return { mset, imported, exported, moved };
  });
}

async function migration(plan, serverName, record) {
  const [few, many] = [await roundTrip(serverName, plan.million / 10), await roundTrip(serverName, plan.million)];
  record('move of 1M keys, which compresses them: rate against packMset alone', many.mset / many.moved.time, {
    least: 0.5,
  });
  record('import of 1M keys: rate against packMset alone', many.mset / many.imported.time, { least: 0.5 });
  record('export of 1M keys: rate against packMset alone', many.mset / many.exported.time);
  record("move: the command's peak RSS at 1M keys against 100,000", many.moved.peak / few.moved.peak);
  record("import: the command's peak RSS at 1M keys against 100,000", many.imported.peak / few.imported.peak);
  record("export: the command's peak RSS at 1M keys against 100,000", many.exported.peak / few.exported.peak);
}

module.exports = { migration };
