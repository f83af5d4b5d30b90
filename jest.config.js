module.exports = {
  roots: ['<rootDir>/spec'],
  // Installing the package needs the registry, and is the same on every server.
  testMatch: [process.env.PACKAGE ? '**/package/*.spec.ts' : '**/(unit|integration|cluster)/*.spec.ts'],
  transform: { '\\.ts$': ['ts-jest', { tsconfig: 'spec/tsconfig.json' }] },
  moduleNameMapper: process.env.IOREDIS === '5' ? { '^ioredis$': 'ioredis5' } : {},
  testTimeout: process.env.SOAK ? 3_600_000 : 60_000,
  // Much of a test's time is spent waiting for servers, so even two cores keep three workers busy.
  maxWorkers: 3,
};
