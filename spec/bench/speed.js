// Calls a second, latency and server CPU: the scenarios with their targets, and an overview of every data set.
const { readFileSync } = require('node:fs');
const { cycle, interleave, load, ratioOf, timeCalls, withServer } = require('./measure');
const { CALLS, MODES } = require('./scenarios');
const { fixed, grown, packed, plain } = require('./subjects');

const FIGURES = { rate: 'rate', cpu: 'server CPU', p50: 'p50' };

/** Loads every subject into one server. Resolves to a function that makes a trial of one kind of call for each. */
async function prepare(server, subjects, dataset) {
  const nameOf = (subject) => `users${subjects.indexOf(subject)}`;
  for (const subject of subjects) {
    const { redis } = await load(server, subject, dataset, nameOf(subject));
    // A load may end before there is a model, and reads would then have nothing to decode.
    for (const key of await server.admin.keys(`*${nameOf(subject)}:packhash`)) {
      if (JSON.parse(await redis.get(key)).compress) await redis.packCompress(key.slice(0, -':packhash'.length));
    }
  }
  const next = cycle(dataset);
  return async ({ width, options }, makeCall, milliseconds) => {
    const trials = {};
    for (const subject of subjects) {
      const call = makeCall(await subject.open(server.connect(options), dataset, nameOf(subject)), next);
      trials[subject.name] = () => timeCalls(server, width, milliseconds, call);
    }
    return trials;
  };
}

/** Calls `work` with a fresh server and a trial for each subject, so that no scenario depends on those before it. */
function withTrials(plan, serverName, scenario, subjects, work) {
  plan.progress(`${plan.section}: ${scenario.id} on ${serverName}`);
  return withServer(scenario.cluster ? `${serverName} cluster` : serverName, async (server) => {
    const trialsOf = await prepare(server, subjects, scenario.dataset(plan.keys));
    return work(await trialsOf(scenario.mode, scenario.call, plan.thorough.milliseconds), server);
  });
}

/** Linux's CPU ticks so far: all of them, and those that a hypervisor gave to other machines. */
function ticks() {
  const counts = readFileSync('/proc/stat', 'utf8').split(/\s+/, 9).slice(1).map(Number);
  return { all: counts.reduce((sum, count) => sum + count), stolen: counts[7] };
}

/** Runs the chosen scenarios. `ratios` are figures with targets, and `costs` are the medians of each subject. */
async function targets(plan) {
  const [ratios, costs] = [[], []];
  for (const server of plan.servers) {
    const before = process.platform === 'linux' && ticks();
    for (const scenario of plan.scenarios) {
      const compare = plan.isPublishing ? scenario.compare.slice(0, 1) : scenario.compare;
      const subjects = [...new Set(compare.flatMap(([subject, baseline]) => [subject, baseline]))];
      const results = await withTrials(plan, server, scenario, subjects, (trials) =>
        interleave(trials, plan.thorough.rounds),
      );
      for (const [subject, baseline, figure, target] of compare) {
        const name = `${scenario.name}: ${FIGURES[figure]} of ${subject.name} against ${baseline.name}`;
        const value = ratioOf(results[subject.name], results[baseline.name], figure);
        ratios.push({ name, server, value, ...target });
      }
      const [own, baseline] = scenario.compare[0].slice(0, 2).map(({ name }) => results[name]);
      const shown = scenario.label && { rate: ratioOf(own, baseline, 'rate'), cpu: ratioOf(own, baseline, 'cpu') };
      for (const [subject, figures] of Object.entries(results)) {
        const onPage = figures === own && { label: scenario.label, shown };
        costs.push({ name: `${scenario.id}: ${subject}`, server, ...figures, ...onPage });
      }
    }
    if (!before) continue;
    const after = ticks();
    const value = (after.stolen - before.stolen) / (after.all - before.all);
    ratios.push({ name: 'share of CPU time that the hypervisor took meanwhile', server, value });
  }
  return { ratios, costs };
}

/** Rows of { server, dataset, mode, call, subject, rate, p50, p99, cpu, spread }. */
async function overview(plan) {
  const rows = [];
  for (const serverName of [...plan.servers, plan.cluster]) {
    for (const dataset of plan.datasets) {
      plan.progress(`${plan.section}: ${dataset.name} on ${serverName}`);
      await withServer(serverName, async (server) => {
        const subjects = [plain, fixed, packed, grown].filter(({ lacksTtl }) => !(lacksTtl && dataset.ttl));
        const trialsOf = await prepare(server, subjects, dataset);
        for (const [mode, settings] of Object.entries(MODES)) {
          for (const call of ['get', 'set']) {
            const trials = await trialsOf(settings, CALLS[call], plan.brief.milliseconds);
            for (const [subject, figures] of Object.entries(await interleave(trials, plan.brief.rounds))) {
              rows.push({ server: serverName, dataset: dataset.name, mode, call, subject, ...figures });
            }
          }
        }
      });
    }
  }
  return rows;
}

module.exports = { overview, targets, withTrials };
