// npm run bench -- [--quick] [--only <sections>] [--servers <names>] [--publish]
const { parseArgs } = require('node:util');
const datasets = require('./datasets');
const memory = require('./memory');
const { migration } = require('./migration');
const { profile } = require('./profile');
const { format, publish, render } = require('./report');
const { longestScript, tenfold } = require('./scale');
const speed = require('./speed');

const FULL = {
  servers: ['redis-7.0', 'redis-8.8', 'valkey-9.1'],
  keys: 200_000,
  million: 1_000_000,
  lifetime: 10_000,
  brief: { rounds: 5, milliseconds: 80 },
  thorough: { rounds: 25, milliseconds: 200 },
};

/** Shows that everything runs, and roughly where it stands. The targets are for the full sizes. */
const QUICK = {
  servers: ['default'],
  keys: 20_000,
  million: 20_000,
  lifetime: 2000,
  brief: { rounds: 3, milliseconds: 15 },
  thorough: { rounds: 3, milliseconds: 60 },
};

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
  'speed-targets': figures([speed.targets]),
  profile: figures([profile]),
  'memory-targets': figures([memory.targets]),
  expiry: figures([], [memory.stream]),
  growth: figures([longestScript]),
  scale: figures([], [tenfold]),
  migration: figures([], [migration]),
  codecs: memory.codecCosts,
  memory: memory.overview,
  speed: speed.overview,
};

async function main() {
  const flag = { type: 'boolean' };
  const { values } = parseArgs({
    options: { quick: flag, publish: flag, only: { type: 'string' }, servers: { type: 'string' } },
  });
  const wanted = values.only?.split(',') ?? Object.keys(SECTIONS);
  const unknown = wanted.find((name) => !SECTIONS[name]);
  if (unknown) throw new Error(`Unknown section ${unknown}. Choose from: ${Object.keys(SECTIONS).join(', ')}`);
  if (values.publish && (values.quick || values.servers)) throw new Error('Only a full run can be published');

  const plan = { ...(values.quick ? QUICK : FULL) };
  plan.servers = values.servers?.split(',') ?? plan.servers;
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
