// npm run bench -- [sections] [--only <scenarios>] [--server <names>] [--keys <count>] [--quick] [--publish]
//   instructions also takes [--only <calls>] [--no-baselines] [--build <commit>] [--keep <folder>]
//   web and web-hashes also take [--build <commit>] [--keep <folder>]
// tune.js measures single scenarios more quickly.
const { parseArgs } = require('node:util');
const { serveParent, startChild } = require('./builds');
const { hitRates } = require('./cache');
const { CALLS } = require('./calls');
const compress = require('./compress');
const { database } = require('./database');
const datasets = require('./datasets');
const { fleet } = require('./fleet');
const { instructions } = require('./instructions');
const memory = require('./memory');
const { migration } = require('./migration');
const { backlog, hotCounter } = require('./order');
const { FULL, QUICK, publishedServers, wholeNumber } = require('./plans');
const { profile } = require('./profile');
const { proxy } = require('./proxy');
const { isPublished, publish, publishFailure } = require('./publish');
const { replication } = require('./replication');
const { format, render } = require('./report');
const { longestScript, tenfold } = require('./scale');
const { SCENARIOS } = require('./scenarios');
const speed = require('./speed');
const { hitSpeed, storeMemory } = require('./stores');
const { uncovered } = require('./uncovered');
const upkeep = require('./upkeep');
const { web, webWithHashes } = require('./web');

/** A section of figures with targets: these measurements, on every server or on the first alone. */
const figures = (onEach, onFirst = []) =>
  async function (plan) {
    const rows = [];
    for (const server of plan.servers) {
      for (const measure of [...onEach, ...(server === plan.servers[0] ? onFirst : [])]) {
        plan.progress(`${plan.section}: ${measure.name} on ${server}`);
        await measure(plan, server, (name, value, target) => rows.push({ name, server, value, ...target }));
      }
    }
    return rows;
  };

const SECTIONS = {
  database,
  fleet,
  web,
  'web-hashes': webWithHashes,
  speed: speed.targets,
  profile,
  instructions,
  'hot-counter': figures([hotCounter]),
  uncovered: figures([], [uncovered]),
  proxy: figures([], [proxy]),
  replication: figures([], [replication]),
  backlog: figures([], [backlog]),
  'memory-targets': figures([memory.targets, compress.rewritten]),
  'hash-targets': figures([memory.hashTargets]),
  compress: figures([compress.memory, compress.drift]),
  learning: figures([], [compress.learning, compress.waiting, compress.churn]),
  coding: figures([], [compress.coding]),
  expiry: figures([], [memory.stream]),
  upkeep: figures([], [upkeep.sessions, upkeep.idleCache, upkeep.idleNamespaces]),
  cache: hitRates,
  stores: figures([storeMemory]),
  'stores-speed': figures([hitSpeed]),
  growth: figures([longestScript]),
  scale: figures([], [tenfold]),
  migration: figures([], [migration]),
  codecs: memory.codecCosts,
  memory: memory.overview,
  'speed-overview': speed.overview,
};

/** The options that only some sections follow. */
const WITH_BUILDS = ['instructions', 'web', 'web-hashes'];
const ONLY_FOR = { 'no-baselines': ['instructions'], build: WITH_BUILDS, keep: WITH_BUILDS };

/** The names that were given, each checked, or all that are known. */
function choose(kind, given, known) {
  const unknown = given.find((name) => !known.includes(name));
  if (unknown !== undefined) throw new Error(`Unknown ${kind} "${unknown}". Choose from: ${known.join(', ')}`);
  return given.length > 0 ? given : known;
}

/** In the child: measures one section. `ids` are those of the chosen calls or scenarios. */
async function measure({ section, step, values, ids, keys, startedAt }, serve) {
  const plan = {
    ...(values.quick ? QUICK : FULL),
    section,
    keys,
    isPublishing: values.publish,
    hasBaselines: !values['no-baselines'],
    build: values.build,
    keep: values.keep,
    progress: (text) => console.error(`[${step}, ${Math.round((Date.now() - startedAt) / 1000)} s] ${text}`),
  };
  plan.calls = CALLS.filter((row) => (values.publish ? row.isPublished : !ids.call || ids.call.includes(row.id)));
  plan.scenarios = SCENARIOS.filter(({ id, label }) => (values.publish ? label : ids.scenario?.includes(id)));
  plan.servers = values.publish ? publishedServers(section) : (values.server?.split(',') ?? plan.servers);
  plan.cluster = `${plan.servers[0]} cluster`;
  plan.datasets = [datasets.uuids, datasets.integers, datasets.timed, datasets.cities].map((make) => make(keys));
  await serve(await SECTIONS[section](plan));
}

/** Each section has a process of its own, so that neither its failure nor its heap affects the next. */
async function runSection(job) {
  const child = startChild(__filename, job);
  try {
    return await child.ready;
  } finally {
    await child.stop();
  }
}

async function main() {
  const [flag, text] = [{ type: 'boolean' }, { type: 'string' }];
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      quick: flag,
      publish: flag,
      only: text,
      server: text,
      keys: text,
      'no-baselines': flag,
      build: text,
      keep: text,
    },
  });
  if (values.publish && Object.keys(values).length > 1)
    throw new Error('--publish takes sections, and no other option');
  const known = Object.keys(SECTIONS).filter((section) => !values.publish || isPublished(section));
  const wanted = values.only && positionals.length === 0 ? ['speed'] : choose('section', positionals, known);
  for (const [option, sections] of Object.entries(ONLY_FOR)) {
    if (option in values && !wanted.every((section) => sections.includes(section)))
      throw new Error(`--${option} is only for ${sections.join(', ')}`);
  }
  const [kind, rows] = wanted.join() === 'instructions' ? ['call', CALLS] : ['scenario', SCENARIOS];
  const chosen = choose(
    kind,
    values.only?.split(',') ?? [],
    rows.map(({ id }) => id),
  );
  const keys = wholeNumber('--keys', values.keys, 1000, (values.quick ? QUICK : FULL).keys);
  const run = { values, ids: { [kind]: chosen }, keys, startedAt: Date.now() };

  const failed = [];
  for (const [i, section] of wanted.entries()) {
    try {
      const results = await runSection({ ...run, section, step: `${i + 1}/${wanted.length}` });
      console.log(await format(`## ${section}\n\n${render(section, results)}`));
      if (values.publish) await publish(section, results);
    } catch (error) {
      console.error(error);
      failed.push(section);
      if (values.publish) await publishFailure(section);
    }
  }
  if (failed.length > 0) throw new Error(`These sections failed: ${failed.join(', ')}`);
}

if (process.send) serveParent(measure);
else
  main().catch((error) => {
    console.error(error);
    process.exit(1);
  });
