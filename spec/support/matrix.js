// Runs the specs that depend on the server or on ioredis: on every pair of them, or on those given, such as redis-6.2:5.
const { spawnSync } = require('node:child_process');
const { VERSIONS, serverOf } = require('./binaries');
const { ROOT, setup } = require('./setup');

const everyPair = Object.keys(VERSIONS).flatMap((server) => [`${server}:5`, `${server}:6`]);
const pairs = process.argv.length > 2 ? process.argv.slice(2) : everyPair;

setup();
const results = pairs.map((pair, index) => {
  const [SERVER, IOREDIS = '6'] = pair.split(':');
  serverOf(SERVER);
  // npm test has run the client's specs with ioredis 6.
  const SUITE = index === pairs.findIndex((other) => other.endsWith(':5')) ? 'server,client' : 'server';
  console.log(`\n${SERVER}, ioredis ${IOREDIS}`);
  const { status } = spawnSync('npx', ['jest'], {
    cwd: ROOT,
    stdio: 'inherit',
    env: { ...process.env, SERVER, IOREDIS, SUITE },
  });
  return { server: SERVER, ioredis: IOREDIS, passed: status === 0 };
});
console.table(results);
process.exitCode = results.every(({ passed }) => passed) ? 0 : 1;
