// Packs the hashes that a client has written at once, as its upkeep would do a few seconds later.
const { join } = require('node:path');

/** A benchmark calls this so that the work falls inside the measurement that caused it. */
function packWrittenHashes(redis) {
  const { sessionOf } = require(join(process.env.BENCH_DIST ?? '../../dist', 'api/sessions'));
  const namespaces = sessionOf(redis).namespaces();
  return Promise.all(namespaces.map(({ resting }) => resting.packAll()));
}

module.exports = { packWrittenHashes };
