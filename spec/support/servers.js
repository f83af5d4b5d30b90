// Throwaway servers on free loopback ports.
const { spawn } = require('node:child_process');
const { randomInt } = require('node:crypto');
const { once } = require('node:events');
const { mkdtempSync, readFileSync, rmSync, writeFileSync } = require('node:fs');
const { tmpdir } = require('node:os');
const { join } = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { Redis } = require('ioredis');
const { defaultServer } = require('./binaries');

const HOST = '127.0.0.1';
const SLOTS = 16384;

// The ports lie below the ephemeral range, also with the 10,000 that a Cluster's bus port adds.
const FIRST_PORT = 11_000;
const WORKERS = 8;
const PORTS_PER_WORKER = 1250;
let portsTried = randomInt(PORTS_PER_WORKER);

/**
 * Each Jest worker takes ports from its own range, in turn. Otherwise a new server could take the port of one that a
 * test has just killed, and answer that test's clients.
 */
function nextPort() {
  const worker = Number(process.env.JEST_WORKER_ID ?? 0) % WORKERS;
  return FIRST_PORT + worker * PORTS_PER_WORKER + (portsTried++ % PORTS_PER_WORKER);
}

const remove = (dir) => rmSync(dir, { recursive: true, force: true, maxRetries: 5 });

/** The folder of each server process that is running. */
const running = new Map();
process.on('exit', () => {
  for (const [child, dir] of running) {
    child.kill('SIGKILL');
    remove(dir);
  }
});

/** Waits until `check` gives something true, and returns that. */
async function until(check, timeout = 30_000) {
  const deadline = Date.now() + timeout;
  for (;;) {
    const result = await check();
    if (result) return result;
    if (Date.now() > deadline) throw new Error(`Timed out waiting for ${check}`);
    await sleep(20);
  }
}

class Server {
  host = HOST;
  dir = mkdtempSync(join(tmpdir(), 'packhash-'));
  /** A program and its arguments, such as valgrind, under which the next launch runs the server. */
  wrapper = [];

  constructor(binary, args) {
    this.binary = binary;
    this.args = args;
  }

  get url() {
    return `redis://${HOST}:${this.port}`;
  }

  get cli() {
    return this.binary.replace(/-server$/, '-cli');
  }

  connect(options = {}) {
    return new Redis(this.port, HOST, { lazyConnect: true, ...options }).on('error', () => {});
  }

  /** Resolves to false if the port was taken. */
  async launch() {
    const log = join(this.dir, 'log');
    writeFileSync(log, '');
    const [program, ...args] = [...this.wrapper, this.binary, join(this.dir, 'conf'), ...this.args];
    const child = spawn(program, args, { cwd: this.dir, stdio: 'ignore' });
    await once(child, 'spawn');
    this.child = child;
    running.set(child, this.dir);
    child.once('exit', () => running.delete(child));
    // Under callgrind on a busy machine, a server takes minutes to load its data.
    await until(
      () => child.exitCode !== null || /Ready to accept|Sentinel ID/.test(readFileSync(log, 'utf8')),
      240_000,
    );
    if (child.exitCode === null) return true;
    if (/already in use/.test(readFileSync(log, 'utf8'))) return false;
    throw new Error(`${this.binary} did not start:\n${readFileSync(log, 'utf8')}`);
  }

  async kill() {
    if (!running.has(this.child)) return;
    this.child.ref();
    this.child.kill('SIGKILL');
    await once(this.child, 'exit');
  }

  async restart() {
    await this.kill();
    await until(() => this.launch());
  }

  async stop() {
    this.admin?.disconnect();
    await this.kill();
    remove(this.dir);
  }
}

/** `config` is an object of settings, or a function of the port that gives one. */
async function startServer(config = {}, { binary = defaultServer(), args = [] } = {}) {
  const server = new Server(binary, args);
  do {
    server.port = nextPort();
    const own = typeof config === 'function' ? config(server.port) : config;
    const defaults = args.includes('--sentinel') ? {} : { save: '""', 'repl-diskless-sync-delay': 0 };
    const settings = { port: server.port, bind: HOST, logfile: 'log', ...defaults, ...own };
    const lines = Object.entries(settings).map(([name, value]) => `${name} ${value}\n`);
    writeFileSync(join(server.dir, 'conf'), lines.join(''));
  } while (!(await server.launch()));
  server.admin = server.connect();
  return server;
}

/** Three masters, and a replica of each of the first `replicas`. */
async function startCluster(config = {}, { replicas = 0, ...options } = {}) {
  const settings = { 'cluster-enabled': 'yes', ...config };
  const servers = await Promise.all(Array.from({ length: 3 + replicas }, () => startServer(settings, options)));
  const masters = servers.slice(0, 3);
  for (const [i, server] of servers.entries()) {
    server.id = await server.admin.cluster('MYID');
    await server.admin.cluster('SET-CONFIG-EPOCH', i + 1);
    const slots = Array.from({ length: SLOTS }, (_, slot) => slot).filter(
      (slot) => Math.floor((slot * 3) / SLOTS) === i,
    );
    if (slots.length > 0) await server.admin.cluster('ADDSLOTS', ...slots);
  }
  for (const [i, server] of servers.entries()) {
    for (const other of servers.slice(0, i)) await server.admin.cluster('MEET', HOST, other.port);
  }
  const allSay = async (test) => (await Promise.all(servers.map(({ admin }) => test(admin)))).every(Boolean);
  await until(() => allSay(async (admin) => (await admin.cluster('INFO')).includes('cluster_state:ok')));
  await until(() => allSay(async (admin) => (await admin.cluster('SLOTS')).length === masters.length));
  for (const [i, replica] of servers.slice(3).entries()) {
    await replica.admin.cluster('REPLICATE', masters[i].id);
    await until(async () => (await replica.admin.info('replication')).includes('master_link_status:up'));
    await until(() => allSay(async (admin) => (await admin.cluster('NODES')).includes(`slave ${masters[i].id}`)));
  }
  return {
    servers,
    masters,
    url: servers[0].url,
    seeds: servers.map(({ port }) => ({ host: HOST, port })),
    stop: () => Promise.all(servers.map((server) => server.stop())),
  };
}

/** One field of INFO, as a number. */
async function infoNumber(client, section, field) {
  return Number(new RegExp(`^${field}:([\\d.]+)`, 'm').exec(await client.info(section))[1]);
}

module.exports = { HOST, infoNumber, nextPort, startCluster, startServer, until };
