/** The spec files that each value of SUITE runs. */
const SUITES = {
  // These need only Node and one server.
  main: ['**/(unit|integration|cluster)/*.spec.ts'],
  // These need other programs, or the git history.
  interop: ['**/interop/*.spec.ts'],
  // Installing the package needs the registry.
  package: ['**/package/*.spec.ts'],
  // The files that are left out give the same results on every server and with both ioredis majors.
  matrix: ['**/(integration|cluster|interop)/*.spec.ts', '!**/(examples|keyv6|manual|take-over|tls|valkey-9).spec.ts'],
};

const { SUITE = 'main' } = process.env;
if (!SUITES[SUITE]) throw new Error(`Unknown SUITE ${SUITE}. Choose from: ${Object.keys(SUITES).join(', ')}`);

module.exports = {
  roots: ['<rootDir>/spec'],
  testMatch: SUITES[SUITE],
  testEnvironment: '<rootDir>/spec/support/environment.js',
  transform: { '\\.ts$': ['ts-jest', { tsconfig: 'spec/tsconfig.json' }] },
  moduleNameMapper: process.env.IOREDIS === '5' ? { '^ioredis$': 'ioredis5' } : {},
  // Looking up a global is slow in Jest's sandbox, and these are looked up for each key, or each character.
  sandboxInjectedGlobals: ['Array', 'Error', 'Math', 'Number', 'Object', 'String'],
  // Only there to end a hang, so it leaves room for a slow machine.
  testTimeout: process.env.SOAK ? 3_600_000 : 300_000,
  // Much of a test's time is spent waiting for servers, so even two cores keep four workers busy.
  maxWorkers: 4,
};
