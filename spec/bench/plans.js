// How much a run measures. `brief` and `thorough` are the rounds of a comparison, and the time of each trial in a round.

const FULL = {
  servers: ['redis-8.8', 'valkey-9.1', 'redis-7.0'],
  keys: 200_000,
  million: 1_000_000,
  lifetime: 10_000,
  requests: 400_000,
  brief: { rounds: 5, milliseconds: 80 },
  thorough: { rounds: 11, milliseconds: 200 },
  web: { sessions: 50_000, warmUp: 10_000, requests: 2000, rounds: 11 },
  database: { sessions: 100_000 },
};

/** Shows that everything runs, and roughly where it stands. The targets are for the full sizes. */
const QUICK = {
  servers: ['default'],
  keys: 20_000,
  million: 20_000,
  lifetime: 2000,
  requests: 100_000,
  brief: { rounds: 3, milliseconds: 15 },
  thorough: { rounds: 9, milliseconds: 80 },
  web: { sessions: 5000, warmUp: 3000, requests: 600, rounds: 5 },
  database: { sessions: 10_000 },
};

/** The servers of a section in a run that publishes. */
const publishedServers = (section) => FULL.servers.slice(0, section === 'memory' ? 2 : 1);

/** The release that the targets for instructions are shares of. */
const RELEASED = '494f64a';

/** The number that a flag was given, or `fallback` if the flag is absent. */
function wholeNumber(flag, text, least, fallback) {
  const number = Number(text ?? fallback);
  if (!Number.isInteger(number) || number < least) throw new Error(`${flag} takes a whole number, ${least} or more`);
  return number;
}

module.exports = { FULL, QUICK, RELEASED, publishedServers, wholeNumber };
