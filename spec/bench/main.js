// npm run bench -- [sections] [--only <scenarios>] [--server <names>] [--keys <count>] [--quick] [--publish]
//   instructions also takes [--only <calls>] [--no-baselines] [--build <commit>] [--keep <folder>]
//   web also takes [--build <commit>] [--keep <folder>]
// tune.js measures single scenarios more quickly.
const { parseArgs } = require('node:util');
const { hitRates } = require('./cache');
const { CALLS } = require('./calls');
const compress = require('./compress');
const datasets = require('./datasets');
const { instructions } = require('./instructions');
const memory = require('./memory');
const { migration } = require('./migration');
const { backlog, hotCounter } = require('./order');
const { FULL, QUICK, wholeNumber } = require('./plans');
const { profile } = require('./profile');
const { format, isPublished, publish, render } = require('./report');
const { longestScript, tenfold } = require('./scale');
const { SCENARIOS } = require('./scenarios');
const speed = require('./speed');
const { hitSpeed, storeMemory } = require('./stores');
const upkeep = require('./upkeep');
const { web } = require('./web');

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
  web,
  speed: speed.targets,
  profile,
  instructions,
  'hot-counter': figures([hotCounter]),
  backlog: figures([], [backlog]),
  'memory-targets': figures([memory.targets]),
  compress: figures([compress.memory, compress.drift], [compress.learning, compress.waiting, compress.churn]),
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
const ONLY_FOR = { 'no-baselines': ['instructions'], build: ['instructions', 'web'], keep: ['instructions', 'web'] };

/** The names that were given, each checked, or all that are known. */
function choose(kind, given, known) {
  const unknown = given.find((name) => !known.includes(name));
  if (unknown !== undefined) throw new Error(`Unknown ${kind} "${unknown}". Choose from: ${known.join(', ')}`);
  return given.length > 0 ? given : known;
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
      throw new Error(`--${option} is only for ${sections.join(' and ')}`);
  }
  const [kind, rows] = wanted.join() === 'instructions' ? ['call', CALLS] : ['scenario', SCENARIOS];
  const ids = choose(
    kind,
    values.only?.split(',') ?? [],
    rows.map(({ id }) => id),
  );

  const plan = {
    ...(values.quick ? QUICK : FULL),
    hasBaselines: !values['no-baselines'],
    build: values.build,
    keep: values.keep,
  };
  plan.calls = CALLS.filter(({ id }) => rows !== CALLS || ids.includes(id));
  plan.scenarios = SCENARIOS.filter(({ id, label }) => (values.publish ? label : ids.includes(id)));
  plan.servers = values.server?.split(',') ?? plan.servers;
  plan.keys = wholeNumber('--keys', values.keys, 1000, plan.keys);
  plan.cluster = `${plan.servers[0]} cluster`;
  plan.datasets = [datasets.uuids, datasets.integers, datasets.timed, datasets.cities].map((make) => make(plan.keys));
  const results = {};
  for (const [i, section] of wanted.entries()) {
    const progress = (text) => console.error(`[${i + 1}/${wanted.length}, ${Math.round(process.uptime())} s] ${text}`);
    results[section] = await SECTIONS[section]({ ...plan, section, progress });
    console.log(await format(`## ${section}\n\n${render(results)[section]}`));
    if (values.publish) await publish(results, plan.servers[0]);
  }
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
