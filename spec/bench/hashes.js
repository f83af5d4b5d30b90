// Packs the hashes that a client has written at once, as its upkeep would do a few seconds later.
const { join } = require('node:path');

/** A benchmark calls this so that the work falls inside the measurement that caused it. */
function packWrittenHashes(redis) {
  const load = (name) => require(join(process.env.BENCH_DIST ?? '../../dist', name));
  // Version 2.0, which a benchmark may be compared with, keeps the queue on the namespace.
  const queueOf = (namespace) => namespace.resting ?? load('namespace/repack-queue').repackQueueOf(namespace);
  const namespaces = load('api/sessions').sessionOf(redis).namespaces();
  return Promise.all(namespaces.map((namespace) => queueOf(namespace).packAll()));
}

module.exports = { packWrittenHashes };
