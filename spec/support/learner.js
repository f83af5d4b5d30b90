// A process that learns a model for the namespace `n`, and prints what it saw as JSON.
// node learner.js <url> <standalone|cluster> <race|watch> [its number]
const { Cluster, Redis } = require('ioredis');
require('../../dist');
require('./short-waits-preload');
const { sessions } = require('./records');

const [url, topology, job, number] = process.argv.slice(2);

/** Learns at the same moment as the other processes, and then writes 50 entries of its own. */
async function race(redis) {
  await redis.packDefine('n');
  await redis.incr('waiting');
  await redis.blpop('start', 0);
  await redis.packCompress('n');
  const own = sessions(50, { start: Date.UTC(2026, 0, 15) + 1 + Number(number) });
  for (let i = 0; i < own.count; i++) await redis.packSet('n', ...own.entry(i));
  return (await redis.packDefine('n')).models;
}

/** Sets off learning with one write, and keeps calling until there is a model. */
async function watch(redis) {
  const [key, value] = sessions(1).entry(0);
  await redis.packDefine('n');
  await redis.packGet('n', key);

  // On a busy machine the clock runs on while the process does not, and CPU time includes other threads.
  const clocks = () => [performance.now(), (process.cpuUsage().user + process.cpuUsage().system) / 1000];
  const holds = [];
  let last = clocks();
  setInterval(() => {
    const now = clocks();
    holds.push(Math.min(now[0] - last[0], now[1] - last[1]));
    last = now;
  }, 1).unref();

  const resources = new Set();
  let calls = 0;
  await redis.packSet('n', key, value);
  for (; !(await redis.get('n:packhash')).includes('"models"'); calls++) {
    if ((await redis.packGet('n', key)) !== value) throw new Error('A wrong value');
    for (const resource of process.getActiveResourcesInfo()) resources.add(resource);
  }
  return { calls, resources: [...resources], longestHolds: holds.sort((a, b) => b - a).slice(0, 5) };
}

const redis = topology === 'cluster' ? new Cluster([url]) : new Redis(url);
({ race, watch })[job](redis).then((result) => {
  console.log(JSON.stringify(result));
  return redis.quit();
});
