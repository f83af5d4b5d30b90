// Runs the speed scenarios on the build of a commit and on dist/, in turns. Two builds cannot patch one ioredis, so each
// gets a process and a server of its own for each scenario.
const { execFileSync, fork } = require('node:child_process');
const { on, once } = require('node:events');
const { join } = require('node:path');
const { buildReleased } = require('../support/released');
const { ROOT } = require('../support/setup');
const { median, ratioOf, spread, untilIdle } = require('./measure');
const { SCENARIOS } = require('./scenarios');
const { withTrials } = require('./speed');

/** A new process needs these rounds to compile its hot code. */
const WARM_UP_ROUNDS = 2;

/** Plain keys and fixed buckets do not depend on the build. */
function subjectsOf({ compare }) {
  const all = compare.flatMap(([subject, baseline]) => [subject, baseline]).filter(({ usesPlugin }) => usesPlugin);
  return [...new Map(all.map((subject) => [subject.name, subject])).values()];
}

/** In the child: loads the data, and then runs the trial of each subject that the parent names. */
async function serve({ id, server, keys, thorough }) {
  const scenario = SCENARIOS.find((each) => each.id === id);
  const plan = { keys, thorough, progress() {} };
  // Exiting also stops the servers.
  process.on('disconnect', () => process.exit());
  await withTrials(plan, server, scenario, subjectsOf(scenario), async (trials) => {
    const requests = on(process, 'message');
    await untilIdle();
    process.send('loaded');
    for await (const [name] of requests) {
      const result = await trials[name]();
      await untilIdle();
      process.send(result);
    }
  });
}

function startChild(folder, job) {
  const child = fork(__filename, [JSON.stringify(job)], { env: { ...process.env, BENCH_DIST: join(folder, 'dist') } });
  const exited = once(child, 'exit');
  const failed = exited.then(() => Promise.reject(new Error(`${job.id} failed on the build in ${folder}`)));
  const answer = async () => (await Promise.race([once(child, 'message'), failed]))[0];
  return {
    loaded: answer(),
    run(name) {
      child.send(name);
      return answer();
    },
    stop() {
      if (child.connected) child.disconnect();
      return exited;
    },
  };
}

/** `children` are those of the commit and of dist/. They take turns at going first. */
async function compare(children, name, rounds) {
  const [old, own] = [{ runs: [] }, { runs: [] }];
  for (let round = -WARM_UP_ROUNDS; round < rounds; round++) {
    for (const i of round % 2 ? [0, 1] : [1, 0]) {
      const result = await children[i].run(name);
      if (round >= 0) [old, own][i].runs.push(result);
    }
  }
  return {
    ...Object.fromEntries(['rate', 'cpu', 'clientCpu'].map((figure) => [figure, ratioOf(own, old, figure)])),
    spread: spread(own.runs.map(({ rate }, i) => rate / old.runs[i].rate)),
    calls: median(own.runs.map(({ rate }) => rate)),
  };
}

/** Rows of { name, rate, spread, cpu, clientCpu, calls }. The ratios are dist/ against the commit `plan.against`. */
async function against(plan) {
  const revision = ['rev-parse', '--short=7', '--verify', '--end-of-options', `${plan.against}^{commit}`];
  const folder = buildReleased(execFileSync('git', revision, { cwd: ROOT, encoding: 'utf8' }).trim());
  const rows = [];
  for (const scenario of plan.scenarios) {
    plan.progress(`${scenario.id} against ${plan.against}`);
    const job = { id: scenario.id, server: plan.servers[0], keys: plan.keys, thorough: plan.thorough };
    const children = [folder, ROOT].map((each) => startChild(each, job));
    try {
      await Promise.all(children.map(({ loaded }) => loaded));
      for (const { name } of subjectsOf(scenario))
        rows.push({ name: `${scenario.id}: ${name}`, ...(await compare(children, name, plan.thorough.rounds)) });
    } finally {
      await Promise.all(children.map((child) => child.stop()));
    }
  }
  return rows;
}

if (require.main === module) void serve(JSON.parse(process.argv[2]));

module.exports = { against };
