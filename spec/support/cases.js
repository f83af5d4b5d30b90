/**
 * The cases of a costly test that differ only in their data. `npm test` runs every `step`th, and the other suites run
 * all of them. So a spec file that uses this has to be in one of those too.
 */
const thinned = (cases, step) =>
  process.env.SUITE === undefined && !process.env.SOAK ? cases.filter((_, i) => i % step === 0) : cases;

module.exports = { thinned };
