/** The spec files of each suite. SUITE names one, or several with commas. */
const SUITES = {
  // These need only Node and one server.
  main: ['(unit|integration)/*'],
  // Those of them that have "cluster" in their name, on a Cluster.
  repeats: ['integration/*'],
  // These wait for failovers and resharding, run the examples, or learn a model of each data set.
  slow: ['(cluster|examples)/*', 'unit/model'],
  // These need other programs, or the git history.
  interop: ['interop/*'],
  // Installing the package needs the registry.
  package: ['package/*'],
  // The matrix repeats these on each server. They depend on its commands, its Lua, its encodings or its eviction.
  server: [
    'integration/(analyze|commands|every-command|expiry|faults|format|full-cache|hashes|hosted|move)',
    'integration/(native-read|newer-commands|opening|oracle|proxy|proxy-access|proxy-oracle|reads|repacking)',
    'integration/(routes-oracle|scan|volatile)',
    'cluster/(failover|reshard)',
  ],
  // It repeats these once with ioredis 5. They depend on the private parts of ioredis, or on how it sends.
  client: [
    'integration/(cli-input|client|connection-state|internals|ioredis-features|isolation|native-read|order|proxy-trouble|routes|routes-parity)',
    'cluster/slots',
  ],
};

function filesOf(suite) {
  if (!SUITES[suite]) throw new Error(`Unknown SUITE ${suite}. Choose from: ${Object.keys(SUITES).join(', ')}`);
  return SUITES[suite].map((files) => `**/${files}.spec.ts`);
}

module.exports = {
  roots: ['<rootDir>/spec'],
  testMatch: (process.env.SUITE ?? 'main').split(',').flatMap(filesOf),
  testNamePattern: process.env.SUITE === 'repeats' ? 'cluster' : undefined,
  testEnvironment: '<rootDir>/spec/support/environment.js',
  transform: { '\\.ts$': ['ts-jest', { tsconfig: 'spec/tsconfig.json' }] },
  moduleNameMapper: process.env.IOREDIS === '5' ? { '^ioredis$': 'ioredis5' } : {},
  // Only there to end a hang, so it leaves room for a slow machine.
  testTimeout: process.env.SOAK ? 3_600_000 : 300_000,
  // Much of a test's time is spent waiting for servers, so even two cores keep four workers busy.
  maxWorkers: 4,
};
