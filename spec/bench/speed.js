// Calls a second, latency and server CPU, and the targets for speed.
const { readFileSync } = require('node:fs');
const datasets = require('./datasets');
const { cycle, interleave, load, ratioOf, timeCalls, withServer } = require('./measure');
const { dense, fixed, grown, packed, plain, sparse } = require('./subjects');

const MODES = {
  single: { width: 1, options: {} },
  concurrent: { width: 64, options: {} },
  merged: { width: 64, options: { enableAutoPipelining: true } },
};

const CALLS = {
  get: (store, next) => () => store.get(next()[0]),
  set: (store, next) => () => store.set(...next()),
};

/** Loads every subject into one server. Resolves to a function that times one kind of call on some of them. */
async function prepare(server, subjects, dataset, { rounds, milliseconds }) {
  const nameOf = (subject) => `users${subjects.indexOf(subject)}`;
  for (const subject of subjects) await load(server, subject, dataset, nameOf(subject));
  const next = cycle(dataset);
  return async ({ width, options }, makeCall, among = subjects) => {
    const trials = {};
    for (const subject of among) {
      const call = makeCall(await subject.open(server.connect(options), dataset, nameOf(subject)), next);
      trials[subject.name] = () => timeCalls(server, width, milliseconds, call);
    }
    return interleave(trials, rounds);
  };
}

/** Rows of { server, dataset, mode, call, subject, rate, p50, p99, cpu, spread }. */
async function overview(plan) {
  const rows = [];
  for (const serverName of [...plan.servers, plan.cluster]) {
    for (const dataset of plan.datasets) {
      plan.progress(`speed: ${dataset.name} on ${serverName}`);
      await withServer(serverName, async (server) => {
        const subjects = [plain, fixed, packed, grown].filter(({ lacksTtl }) => !(lacksTtl && dataset.ttl));
        const time = await prepare(server, subjects, dataset, plan.brief);
        for (const [mode, settings] of Object.entries(MODES)) {
          for (const [call, makeCall] of Object.entries(CALLS)) {
            for (const [subject, figures] of Object.entries(await time(settings, makeCall))) {
              rows.push({ server: serverName, dataset: dataset.name, mode, call, subject, ...figures });
            }
          }
        }
      });
    }
  }
  return rows;
}

const thousand = (next) => Array.from({ length: 1000 }, next);
const BULK = {
  get(store, next) {
    const batches = Array.from({ length: 50 }, () => thousand(next).map(([key]) => key));
    let at = 0;
    return () => store.mget(batches[at++ % batches.length]);
  },
  set(store, next) {
    const batches = Array.from({ length: 50 }, () => thousand(next).flat());
    let at = 0;
    return () => store.mset(batches[at++ % batches.length]);
  },
};

/** Linux's CPU ticks so far: all of them, and those that a hypervisor gave to other machines. */
function ticks() {
  const counts = readFileSync('/proc/stat', 'utf8').split(/\s+/, 9).slice(1).map(Number);
  return { all: counts.reduce((sum, count) => sum + count), stolen: counts[7] };
}

async function targets(plan, serverName, record) {
  const before = process.platform === 'linux' && ticks();
  await withServer(serverName, async (server) => {
    const time = await prepare(
      server,
      [plain, fixed, packed, grown, sparse, dense],
      datasets.uuids(plan.keys),
      plan.thorough,
    );
    for (const [call, makeCall] of Object.entries(CALLS)) {
      const [one, many] = call === 'get' ? ['packGet', 'packMget'] : ['packSet', 'packMset'];
      let figures = await time(MODES.merged, makeCall);
      const ratio = (subject, baseline, figure) => ratioOf(figures[subject.name], figures[baseline.name], figure);
      record(`${one}, auto-pipelined: rate against plain keys`, ratio(packed, plain, 'rate'), { least: 1.5 });
      record(`${one}, auto-pipelined, grown: rate against plain keys`, ratio(grown, plain, 'rate'), { least: 1.1 });
      record(`${one}, auto-pipelined, loadFactor 0.75: rate against plain keys`, ratio(dense, plain, 'rate'));
      record(`${one}, auto-pipelined, loadFactor 0.125: rate against plain keys`, ratio(sparse, plain, 'rate'));
      record(
        `${one}, auto-pipelined, loadFactor 0.125: server CPU against fixed buckets`,
        ratio(sparse, fixed, 'cpu'),
        { most: 1 },
      );

      figures = await time(MODES.concurrent, makeCall, [fixed, packed, grown]);
      record(`${one}, 64 in flight: rate against fixed buckets`, ratio(packed, fixed, 'rate'), { least: 0.85 });
      record(`${one}, 64 in flight, grown: rate against fixed buckets`, ratio(grown, fixed, 'rate'), { least: 0.85 });

      figures = await time(MODES.single, makeCall, [plain, packed]);
      record(`${one}, 1 in flight: p50 against plain keys`, ratio(packed, plain, 'p50'), { most: 1.3 });

      figures = await time(MODES.single, BULK[call], [plain, fixed, packed]);
      record(`${many}, 1,000 keys: rate against fixed buckets`, ratio(packed, fixed, 'rate'), { least: 10 });
      record(`${many}, 1,000 keys: time against M${call.toUpperCase()}`, ratio(plain, packed, 'rate'), { most: 4 });
    }
  });
  if (!before) return;
  const after = ticks();
  record(
    'share of CPU time that the hypervisor took meanwhile',
    (after.stolen - before.stolen) / (after.all - before.all),
  );
}

module.exports = { CALLS, overview, targets };
