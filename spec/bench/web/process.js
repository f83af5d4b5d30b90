// The application's process. It tells its parent where it listens, and then reports its CPU time and takes profiles.
const { once } = require('node:events');
const { writeFileSync } = require('node:fs');
const { Session } = require('node:inspector/promises');
const { Redis } = require('ioredis');
const { HOST } = require('../../support/servers');
const { serveParent } = require('../builds');
const { packWrittenHashes } = require('../hashes');
const { untilIdle } = require('../measure');
const { createApp } = require('./app');

const inspector = new Session();
let redis;

const ANSWERS = {
  /** In microseconds. It includes the work that the last requests left in the background. */
  async cpu() {
    await untilIdle();
    const { user, system } = process.cpuUsage();
    return user + system;
  },
  packWrittenHashes: () => packWrittenHashes(redis),
  async startProfile() {
    inspector.connect();
    await inspector.post('Profiler.enable');
    return inspector.post('Profiler.start');
  },
  async saveProfile(file) {
    writeFileSync(file, JSON.stringify((await inspector.post('Profiler.stop')).profile));
    inspector.disconnect();
    return file;
  },
};

serveParent(async ({ url, routes, hasUsers }, serve) => {
  if (routes.length > 0) require(process.env.BENCH_DIST);
  redis = new Redis(url);
  for (const route of routes) await redis.packRoute(...route);

  const app = createApp(redis, hasUsers);
  // express-session answers with 200 even if it cannot save or touch the session, so any error has to end the run.
  // eslint-disable-next-line no-unused-vars -- Express knows an error handler by its four parameters.
  app.use((error, req, res, next) => {
    console.error(error);
    process.exit(1);
  });
  const server = app.listen(0, HOST);
  // The connections stay open during the other application's turn.
  server.keepAliveTimeout = 0;
  await once(server, 'listening');
  await serve(`http://${HOST}:${server.address().port}`, ([name, ...args]) => ANSWERS[name](...args));
});
