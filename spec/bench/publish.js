// Puts a section's tables between `<!-- section -->` and `<!-- end -->`, in docs/benchmarks.md and in the README.
const { readFileSync, writeFileSync } = require('node:fs');
const { cpus } = require('node:os');
const { join } = require('node:path');
const prettier = require('prettier');
const { ROOT } = require('../support/setup');
const { HEADLINES, forPage } = require('./report');

const PAGE = join(ROOT, 'docs/benchmarks.md');
const README = join(ROOT, 'README.md');

/** Whether the page has a table for this section. */
const isPublished = (section) => readFileSync(PAGE, 'utf8').includes(`<!-- ${section} -->`);

async function fill(file, marker, markdown) {
  const text = readFileSync(file, 'utf8').replace(
    new RegExp(`(<!-- ${marker} -->)[^]*?(<!-- end -->)`),
    (_, start, end) => `${start}\n\n${markdown}\n\n${end}`,
  );
  writeFileSync(file, await prettier.format(text, { ...(await prettier.resolveConfig(file)), filepath: file }));
}

async function publish(section, results) {
  const versions = `Node ${process.versions.node} and ioredis ${require('ioredis/package.json').version}`;
  await fill(PAGE, 'machine', `Measured on ${cpus().length} cores of ${cpus()[0].model}, with ${versions}.`);
  await fill(PAGE, section, forPage(section, results));
  if (section in HEADLINES) await fill(README, section, HEADLINES[section](results));
}

/** Takes away a section's old figures, which would otherwise pass for those of this run. */
async function publishFailure(section) {
  for (const file of [PAGE, README]) await fill(file, section, 'This benchmark failed to run.');
}

module.exports = { isPublished, publish, publishFailure };
