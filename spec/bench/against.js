// Runs the speed scenarios on the build of a commit and on dist/, in turns. Each build gets a process and a server of its
// own for each scenario.
const { distOf, serveParent, startChild } = require('./builds');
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
async function runTrials({ id, server, keys, thorough }, serve) {
  const scenario = SCENARIOS.find((each) => each.id === id);
  const plan = { keys, thorough, progress() {} };
  await withTrials(plan, server, scenario, subjectsOf(scenario), async (trials) => {
    await untilIdle();
    await serve('loaded', async (name) => {
      const result = await trials[name]();
      await untilIdle();
      return result;
    });
  });
}

/** `children` are those of the commit and of dist/. They take turns at going first. */
async function compare(children, name, rounds) {
  const [old, own] = [{ runs: [] }, { runs: [] }];
  for (let round = -WARM_UP_ROUNDS; round < rounds; round++) {
    for (const i of round % 2 ? [0, 1] : [1, 0]) {
      const result = await children[i].ask(name);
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
  const dists = [distOf(plan.against), distOf()];
  const rows = [];
  for (const scenario of plan.scenarios) {
    plan.progress(`${scenario.id} against ${plan.against}`);
    const job = { id: scenario.id, server: plan.servers[0], keys: plan.keys, thorough: plan.thorough };
    const children = dists.map((dist) => startChild(__filename, job, dist));
    try {
      await Promise.all(children.map(({ ready }) => ready));
      for (const { name } of subjectsOf(scenario))
        rows.push({ name: `${scenario.id}: ${name}`, ...(await compare(children, name, plan.thorough.rounds)) });
    } finally {
      await Promise.all(children.map((child) => child.stop()));
    }
  }
  return rows;
}

if (require.main === module) serveParent(runTrials);

module.exports = { against };
