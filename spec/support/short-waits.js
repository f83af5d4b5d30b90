// Shortens the waits of lib/timing.ts that tests would otherwise sit through. They keep their proportions.
// All clients of a namespace need the same waits, so a test that runs a released version keeps the real ones.
const WAITS = ['recheckInterval', 'routeTrusted', 'everyoneKnows', 'watch', 'replication', 'rest'];

/** Much shorter waits would lapse between two steps of a test on a busy machine. A soak keeps the real ones. */
const SPEED_UP = process.env.SOAK ? 1 : 4;

/** Returns the function that restores them. */
function shorten(timing) {
  const real = { ...timing };
  for (const name of WAITS) timing[name] = real[name] / SPEED_UP;
  return () => Object.assign(timing, real);
}

module.exports = { shorten };
