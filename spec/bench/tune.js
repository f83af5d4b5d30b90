// Measures some scenarios in a few seconds each. It runs dist/, so build first.
//
//   [SERVER=redis-8.8] node spec/bench/tune.js <scenario>... [--profile | --against <commit>] [--keys <count>] [--rounds <count>]
//
// A scenario is an id from scenarios.js, or a part of some ids or names. With none, they are listed, or with
// --against all are run.
const { parseArgs } = require('node:util');
const { against } = require('./against');
const { FULL, QUICK, wholeNumber } = require('./plans');
const { profile } = require('./profile');
const { format, render } = require('./report');
const { SCENARIOS } = require('./scenarios');
const speed = require('./speed');

const LIST = SCENARIOS.map(({ id, name }) => `  ${id.padEnd(18)}${name}`).join('\n');

function matching(filter) {
  const exact = SCENARIOS.filter(({ id }) => id === filter);
  const partial = SCENARIOS.filter(({ id, name }) => `${id} ${name}`.toLowerCase().includes(filter.toLowerCase()));
  if (partial.length === 0) throw new Error(`No scenario matches "${filter}". Choose from:\n${LIST}`);
  return exact.length > 0 ? exact : partial;
}

async function main() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      profile: { type: 'boolean' },
      against: { type: 'string' },
      keys: { type: 'string' },
      rounds: { type: 'string' },
    },
  });
  if (values.profile && values.against) throw new Error('Give either --profile or --against');
  if (positionals.length === 0 && !values.against) throw new Error(`Name a scenario:\n${LIST}`);
  const [section, measure] = values.against
    ? ['against', against]
    : values.profile
      ? ['profile', profile]
      : ['speed', speed.targets];
  const rounds = wholeNumber('--rounds', values.rounds, 1, QUICK.thorough.rounds);
  const plan = {
    section,
    servers: [process.env.SERVER || 'default'],
    // A call costs more in a fuller hash, so only the full number of keys gives figures that the targets apply to.
    // Two builds can be compared on fewer.
    keys: wholeNumber('--keys', values.keys, 1000, (values.against ? QUICK : FULL).keys),
    against: values.against,
    brief: { rounds },
    thorough: { ...QUICK.thorough, rounds },
    scenarios: positionals.length > 0 ? [...new Set(positionals.flatMap(matching))] : SCENARIOS,
    progress: console.error,
  };
  console.log(await format(render(section, await measure(plan))));
}

main().catch((error) => {
  console.error(error.message);
  process.exit(1);
});
