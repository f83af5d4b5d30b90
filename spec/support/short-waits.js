// Shortens the waits of lib/timing.ts. They keep their proportions, so they relate to each other as in production.
const SPEED_UP = 8;

/** Returns the function that restores them. */
function shorten(timing) {
  const real = { ...timing };
  for (const name of Object.keys(timing)) timing[name] = real[name] / SPEED_UP;
  return () => Object.assign(timing, real);
}

module.exports = { shorten };
