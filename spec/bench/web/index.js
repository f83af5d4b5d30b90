// What packing costs a web application: the same requests to one copy on plain keys, and to one that was moved.
const { deepStrictEqual } = require('node:assert');
const { execFile } = require('node:child_process');
const { mkdirSync } = require('node:fs');
const { join } = require('node:path');
const { promisify } = require('node:util');
const { distOf, startChild } = require('../builds');
const { interleave, ratioOf, withServer } = require('../measure');
const { ROUTES, USER_ROUTE } = require('./app');
const { makeData, storeData, withUsers } = require('./data');
const { visitorsOf } = require('./visitors');

/** Part load is this share of the rate that plain keys reach at full load. */
const PART_LOAD = 0.25;

/** `move` refuses a route that no client has used, so each copy first gets this many requests. */
const BEFORE_MOVE = 600;

const move = (dist, { url }, namespace) =>
  promisify(execFile)(process.execPath, [join(dist, 'cli/main.js'), 'move', namespace, '--url', url]);

async function checkPacked({ admin }, routes) {
  for (const [, pattern] of routes)
    deepStrictEqual((await admin.keys(pattern)).slice(0, 3), [], `Some keys ${pattern} are not packed`);
}

/** Runs `work` on a copy of the application with a server of its own. The keys of its routes are moved. */
function withApplication({ serverName, data, dist }, routes, work) {
  return withServer(serverName, async (server) => {
    await storeData(server.connect({ enableAutoPipelining: true }), data);
    const job = { url: server.url, routes, hasUsers: 'users' in data };
    const child = startChild(join(__dirname, 'process.js'), job, dist);
    let visitors;
    try {
      visitors = visitorsOf(await child.ready, data);
      await visitors.send(BEFORE_MOVE);
      await Promise.all(routes.map(([namespace]) => move(dist, server, namespace)));
      const result = await work({ server, child, visitors, packsHashes: routes.includes(USER_ROUTE) });
      await visitors.checkWrites();
      await checkPacked(server, routes);
      return result;
    } finally {
      await visitors?.close();
      await child.stop();
    }
  });
}

/** One turn of an application. Its CPU times are in microseconds per request. */
async function turn({ server, child, visitors, packsHashes }, count, rate) {
  const nodeCpu = await child.ask(['cpu']);
  const cpu = await server.cpuSeconds();
  const start = performance.now();
  await visitors.send(count, rate);
  // Otherwise much of this work would fall in the other application's turn.
  if (packsHashes) await child.ask(['packWrittenHashes']);
  const seconds = (performance.now() - start) / 1000;
  return {
    rate: count / seconds,
    nodeCpu: ((await child.ask(['cpu'])) - nodeCpu) / count,
    cpu: (((await server.cpuSeconds()) - cpu) * 1e6) / count,
  };
}

async function compare(plan, plain, routed, targets) {
  const { warmUp, requests, rounds } = plan.web;
  const turns = (count, rate) => ({ plain: () => turn(plain, count, rate), routed: () => turn(routed, count, rate) });

  /** With --keep, both are profiled, so that both bear the profiler's cost. */
  async function phase(name, work) {
    plan.progress(`${plan.section}: ${name}`);
    const profiled = Object.entries(plan.keep ? { plain, routed } : {});
    for (const [, { child }] of profiled) await child.ask(['startProfile']);
    const result = await work();
    for (const [subject, { child }] of profiled)
      await child.ask(['saveProfile', join(plan.keep, `${name}.${subject}.cpuprofile`)]);
    return result;
  }

  await phase('warm-up', () => Promise.all([turn(plain, warmUp), turn(routed, warmUp)]));
  const full = await phase('full-load', () => interleave(turns(requests), rounds));
  const rate = full.plain.rate * PART_LOAD;
  const part = await phase('part-load', () => interleave(turns(Math.ceil(requests * PART_LOAD), rate), rounds));

  const row = (name, { plain, routed }, figure, target) => ({
    name,
    plain: plain[figure],
    routed: routed[figure],
    value: ratioOf(routed, plain, figure),
    ...target,
  });
  return [
    row('Redis CPU per request, µs', full, 'cpu', targets.cpu),
    row('Node CPU per request, µs', full, 'nodeCpu', targets.nodeCpu),
    row('Requests a second', full, 'rate', targets.rate),
    row('Redis CPU per request at part load, µs', part, 'cpu', targets.cpu),
  ];
}

/** Rows of { name, plain, routed, value, least or most }, on the first server. `value` is routed against plain. */
function compareRoutes(plan, data, baselineRoutes, routes, targets) {
  if (plan.keep) mkdirSync(plan.keep, { recursive: true });
  const setting = { serverName: plan.servers[0], data, dist: distOf(plan.build) };
  plan.progress(`${plan.section}: storing and moving ${plan.web.sessions} sessions on ${setting.serverName}`);
  return withApplication(setting, baselineRoutes, (plain) =>
    withApplication(setting, routes, (routed) => compare(plan, plain, routed, targets)),
  );
}

const web = (plan) =>
  compareRoutes(plan, makeData(plan.web.sessions), [], ROUTES, {
    cpu: { most: 1.4 },
    nodeCpu: { most: 1.15 },
    rate: { least: 0.85 },
  });

/** Both copies have their strings packed, and only the second its user hashes. */
const webWithHashes = (plan) =>
  compareRoutes(plan, withUsers(makeData(plan.web.sessions)), ROUTES, [...ROUTES, USER_ROUTE], {
    rate: { least: 0.9 },
  });

module.exports = { web, webWithHashes };
