// Stand-ins for hosted servers: a small proxy whose rules a test sets, and twemproxy itself.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import calculateSlot from 'cluster-key-slot';
import { Cluster, Redis } from 'ioredis';
import { HOST, nextPort, startServer, until } from './servers';

/** What a client needs behind a proxy that knows neither HELLO, CLIENT nor INFO. */
const MODEST = { protocol: 2, enableReadyCheck: false, disableClientInfo: true } as const;

export const HANG_UP = Symbol('hang up');

/** Gives a reply in the server's place, or nothing to pass the command on. It may change `args` first. */
type Rule = (name: string, args: Buffer[]) => Error | typeof HANG_UP | string | readonly unknown[] | undefined | void;

export const isScript = (name: string) => name.startsWith('eval');

/** A rule that puts Lua ahead of every script. The server then knows none by its SHA-1, so all come in full. */
export const prelude =
  (lua: string): Rule =>
  (name, args) => {
    if (name === 'eval' || name === 'eval_ro') args[0] = Buffer.from(`${lua}\n${args[0]}`);
  };

/** A rule under which scripts cannot run this command. */
export const refuseInScripts = (command: 'OBJECT' | 'TIME') =>
  prelude(`local real = redis
    local function call(name, ...) if name == '${command}' then error('not here') end return real.call(name, ...) end
    local redis = setmetatable({ call = call }, { __index = real })`);

/** The first command in `bytes` and the bytes behind it, or undefined if it is not complete yet. */
function readCommand(bytes: Buffer): [Buffer[], Buffer] | undefined {
  let at = 0;
  const length = () => {
    const end = bytes.indexOf('\r\n', at);
    const number = end < 0 ? Infinity : Number(bytes.toString('latin1', at + 1, end));
    at = end + 2;
    return number;
  };
  const items = [];
  for (let count = length(); items.length < count;) {
    const size = count === Infinity ? count : length();
    if (at + size + 2 > bytes.length) return undefined;
    items.push(bytes.subarray(at, at + size));
    at += size + 2;
  }
  return [items, bytes.subarray(at)];
}

function encodeReply(reply): Buffer {
  if (reply === null) return Buffer.from('$-1\r\n');
  if (typeof reply === 'number') return Buffer.from(`:${reply}\r\n`);
  if (Array.isArray(reply)) return Buffer.concat([Buffer.from(`*${reply.length}\r\n`), ...reply.map(encodeReply)]);
  if (reply.message) return Buffer.from(`-${reply.message}\r\n`);
  return Buffer.concat([Buffer.from(`$${Buffer.byteLength(reply)}\r\n`), Buffer.from(reply), Buffer.from('\r\n')]);
}

/** Servers behind one address. */
abstract class Endpoint {
  shards = [];
  protected address: { host: string; port: number } | { path: string };
  protected readonly clients = [];

  connect(options = {}) {
    const client = new Redis({ ...this.address, ...MODEST, retryStrategy: () => 5, ...options });
    this.clients.push(client.on('error', () => {}));
    return client;
  }

  async stop() {
    for (const client of this.clients) client.disconnect();
    await this.close();
    await Promise.all(this.shards.map((shard) => shard.stop()));
  }

  protected abstract close(): Promise<unknown>;
}

/** Sends a command to the shard of its first key, as Envoy does, and one without a key to the first shard. */
class SmallProxy extends Endpoint {
  /** Every command that has arrived. */
  readonly seen: { name: string; args: Buffer[] }[] = [];
  private readonly sockets = new Set<Socket>();
  private readonly listener = createServer({ noDelay: true }, (socket) => this.serve(socket));

  constructor(public rule: Rule) {
    super();
  }

  async start() {
    await once(this.listener.listen(0, HOST), 'listening');
    this.address = { host: HOST, port: (this.listener.address() as AddressInfo).port };
  }

  protected async close() {
    for (const socket of this.sockets) socket.destroy();
    await new Promise((resolve) => this.listener.close(resolve));
  }

  protected shardOf(name: string, args: Buffer[]): number {
    const key = /^(scan|info|config)$/.test(name) ? undefined : args[isScript(name) ? 2 : 0];
    return key ? calculateSlot(key) % this.shards.length : 0;
  }

  /** Gives the function that answers the commands of one connection. */
  protected answerer(upstream): (name: string, args: Buffer[]) => unknown {
    return (name, args) => upstream[this.shardOf(name, args)].callBuffer(name, args).catch((error) => error);
  }

  private serve(socket: Socket) {
    const upstream = this.shards.map(({ port }) =>
      new Redis(port, HOST, { ...MODEST, lazyConnect: true }).on('error', () => {}),
    );
    const answer = this.answerer(upstream);
    let [unread, written]: [Buffer, Promise<unknown>] = [Buffer.alloc(0), Promise.resolve()];
    this.sockets.add(socket);
    socket.on('error', () => {}).on('close', () => upstream.forEach((client) => client.disconnect()));
    socket.on('data', (chunk) => {
      unread = Buffer.concat([unread, chunk]);
      for (let command; (command = readCommand(unread));) {
        const [first, ...args] = command[0];
        const name = first.toString().toLowerCase();
        unread = command[1];
        this.seen.push({ name, args });
        const ruled = this.rule(name, args);
        if (ruled === HANG_UP) return void socket.destroy();
        const reply = ruled ?? answer(name, args);
        written = written.then(async () => socket.write(encodeReply(await reply)));
      }
    });
  }
}

const SLOTS = 16384;

/** The most words that ElastiCache Serverless takes in one command. */
export const MOST_WORDS = 3999;

/** Shows the masters of a Cluster as one node with all the slots, under the restrictions of ElastiCache Serverless. */
class Serverless extends SmallProxy {
  constructor(masters) {
    super((name, args) => {
      if (args.length >= MOST_WORDS) return new Error('ERR too many arguments');
      if (/^(config|object|memory|monitor|keys|client)$/.test(name)) return new Error(`ERR unknown command '${name}'`);
      if (name === 'info') return '# Server\r\nredis_mode:cluster\r\n# Replication\r\nrole:master\r\n';
      if (name !== 'cluster' || !/^slots$/i.test(String(args[0]))) return undefined;
      return [[0, SLOTS - 1, [HOST, (this.address as AddressInfo & { host: string }).port]]];
    });
    // The Cluster outlasts the endpoint.
    this.shards = masters.map(({ port }) => ({ port, stop: () => {} }));
  }

  connectCluster() {
    const client = new Cluster([this.address as { host: string }], { redisOptions: MODEST });
    this.clients.push(client.on('error', () => {}));
    return client;
  }

  protected override shardOf(name: string, args: Buffer[]): number {
    const key = args[isScript(name) ? 2 : 0];
    return key ? Math.floor((calculateSlot(key) * this.shards.length) / SLOTS) : 0;
  }

  protected override answerer(upstream) {
    const pass = super.answerer(upstream);
    let queued: [string, Buffer[]][] | undefined;
    return (name: string, args: Buffer[]) => {
      if (name === 'scan') return this.scan(upstream, args);
      if (name === 'multi') return ((queued = []), 'OK');
      if (!queued) return pass(name, args);
      if (name !== 'exec') {
        queued.push([name, args]);
        return isScript(name) ? new Error('ERR command not supported inside transaction') : 'QUEUED';
      }
      const steps = queued;
      queued = undefined;
      return steps.some(([step]) => isScript(step))
        ? new Error('EXECABORT Transaction discarded because of previous errors.')
        : Promise.all(steps.map((step) => pass(...step)));
    };
  }

  /** The remainder of a cursor says which shard it is for. */
  private async scan(upstream, [cursor, ...filter]: Buffer[]) {
    const { length } = upstream;
    const shard = Number(cursor) % length;
    const [next, names] = await upstream[shard].scanBuffer(Math.floor(Number(cursor) / length), ...filter);
    return [String(Number(next) > 0 ? Number(next) * length + shard : (shard + 1) % length), names];
  }
}

/** A socket's file exists a moment before its server listens. */
function accepts(path: string): Promise<boolean> {
  const socket = connect(path);
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

class Twemproxy extends Endpoint {
  private child;

  async start(hashTags: boolean) {
    const [conf, log, path] = ['yml', 'log', 'sock'].map((kind) => join(this.shards[0].dir, `nutcracker.${kind}`));
    const settings = [`listen: ${path} 0600`, 'redis: true', 'hash: murmur', 'distribution: modula'];
    const servers = this.shards.map(({ port }, i) => `- ${HOST}:${port}:1 shard${i}`);
    if (hashTags) settings.push('hash_tag: "{}"');
    writeFileSync(conf, ['pool:', ...settings, 'servers:', ...servers].join('\n  '));
    this.address = { path };
    // Debian puts it in a folder that only root has on the PATH.
    const env = { PATH: `${process.env.PATH}:/usr/sbin` };
    do {
      writeFileSync(log, '');
      const statistics = ['-a', HOST, '-s', String(nextPort())];
      this.child = spawn('nutcracker', ['-c', conf, '-o', log, ...statistics], { stdio: 'ignore', env });
      await once(this.child, 'spawn');
      await until(() => this.child.exitCode !== null || accepts(path));
    } while (this.child.exitCode !== null && /already in use/.test(readFileSync(log, 'utf8')));
    if (this.child.exitCode !== null) throw new Error(`nutcracker did not start:\n${readFileSync(log, 'utf8')}`);
  }

  protected async close() {
    if (this.child?.kill('SIGKILL')) await once(this.child, 'exit');
  }
}

/** Starts proxies, and the servers behind them, that last for one test. */
export function useProxies() {
  const started: Endpoint[] = [];
  afterEach(() => Promise.all(started.splice(0).map((endpoint) => endpoint.stop())));
  async function withShards<T extends Endpoint>(endpoint: T, count: number) {
    started.push(endpoint);
    endpoint.shards = await Promise.all(Array.from({ length: count }, () => startServer()));
    return endpoint;
  }
  return {
    async small(rule: Rule = () => {}, shards = 1) {
      const proxy = await withShards(new SmallProxy(rule), shards);
      await proxy.start();
      return proxy;
    },
    async serverless(masters) {
      const proxy = new Serverless(masters);
      started.push(proxy);
      await proxy.start();
      return proxy;
    },
    async twemproxy({ shards = 3, hashTags = false } = {}) {
      const proxy = await withShards(new Twemproxy(), shards);
      await proxy.start(hashTags);
      return proxy;
    },
  };
}
