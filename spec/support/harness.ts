import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster, Redis } from 'ioredis';
import '../../lib';
import { Namespace } from '../../lib/namespace/namespace';
import { Upkeep } from '../../lib/namespace/upkeep';
import { timing } from '../../lib/timing';
import { HOST, startCluster, startServer, until } from './servers';
import { shorten } from './short-waits';

export { sleep };
export { seeded } from './random';
export { infoNumber, until } from './servers';

export const SOAK = Boolean(process.env.SOAK);

/** `npm test` leaves the repeats on a Cluster to the suite `repeats`, which runs the tests with "cluster" in their name. */
export const TOPOLOGIES = { main: ['standalone'], repeats: ['cluster'] }[process.env.SUITE ?? 'main'] ?? [
  'standalone',
  'cluster',
];

export const limits = (entries, bytes = 64) => ({
  'hash-max-ziplist-entries': entries,
  'hash-max-ziplist-value': bytes,
});

export const range = (count, from = 0) => Array.from({ length: count }, (_, i) => from + i);

/** Entries k0 -> v0 and so on. */
export const pairs = (count, value = (i) => `v${i}`) => new Map(range(count).map((i) => [`k${i}`, value(i)]));

/** Matches a TTL that was set to this many seconds a moment ago. */
export const about = (seconds) => expect.closeTo(seconds, -1);

export const failure = (code, message = /./) => ({ name: 'PackError', code, message: expect.stringMatching(message) });

/** Servers and the clients made for them. */
export class Deployment {
  target;
  clients = [];

  constructor(public topology = 'standalone') {}

  async start(config = {}, options = {}) {
    this.target = await (this.isCluster ? startCluster : startServer)(config, options);
    return this;
  }

  /** Starts as `start` does with no settings, but takes a Cluster from this worker's pool. */
  async borrow() {
    if (!this.isCluster) return this.start();
    const { cluster, giveBack } = await globalThis.borrowCluster();
    // The pool is outside the sandbox, so its clients' replies would not be this file's kind of Array or Error.
    const servers = [...cluster.servers].map((server) =>
      Object.assign(Object.create(server), {
        admin: new Redis(server.port, HOST, { lazyConnect: true }).on('error', () => {}),
      }),
    );
    const stop = () => {
      for (const { admin } of servers) admin.disconnect();
      return giveBack();
    };
    this.target = { ...cluster, servers, masters: servers, stop };
    return this;
  }

  get isCluster() {
    return this.topology === 'cluster';
  }

  get admins() {
    return (this.target.masters ?? [this.target]).map(({ admin }) => admin);
  }

  /** Takes the options of a Redis, and puts each where a Cluster wants it. `ioredis` may be another copy of it. */
  connect(options = {}, ioredis = { Cluster, Redis }) {
    const client = this.isCluster
      ? new ioredis.Cluster(this.target.seeds, {
          ...options,
          redisOptions: { ...options, enableAutoPipelining: false },
        })
      : new ioredis.Redis(this.target.port, HOST, options);
    return this.adopt(client);
  }

  adopt(client) {
    this.clients.push(client.on('error', () => {}));
    return client;
  }

  onAll(...command) {
    return Promise.all(this.admins.map((admin) => admin.call(...command)));
  }

  async configure(settings) {
    for (const [name, value] of Object.entries(settings)) await this.onAll('config', 'set', name, value);
  }

  /** Leaves out the leases of the background sweep, which come and go with the clock. */
  async keys(pattern = '*') {
    const keys = (await this.onAll('keys', pattern)).flat();
    return keys.filter((key) => !key.endsWith(':packhash:sweep')).sort();
  }

  /** Every hash, with its size, encoding and TTL. */
  async hashes() {
    const found = [];
    for (const admin of this.admins) {
      const keys = await admin.keysBuffer('*');
      const ask = (key) => [
        admin.type(key),
        admin.object('ENCODING', key),
        admin.hlen(key).catch(() => 0),
        admin.pttl(key),
      ];
      const answers = await Promise.all(keys.map((key) => Promise.all(ask(key))));
      answers.forEach(
        ([type, encoding, size, ttl], i) => type === 'hash' && found.push({ key: `${keys[i]}`, encoding, size, ttl }),
      );
    }
    return found;
  }

  /** The buckets and leaves that are hash tables. Overflows and the copies of models may be. */
  async promoted() {
    return (await this.hashes()).filter(
      ({ key, encoding }) => encoding === 'hashtable' && !/\+$|:packhash:model:/.test(key),
    );
  }

  /** The hashes that break the rule of format 3: a twin has a TTL and only entries with deadlines, and no other hash has either. */
  async unseparated() {
    const found = [];
    for (const admin of this.admins) {
      for (const key of await admin.keys('*')) {
        const [[, values], [, ttl]] = await admin.multi().hvalsBuffer(key).pttl(key).exec();
        if (!values?.length || key.endsWith(':packhash:commands')) continue;
        const isTwin = /~\+?$/.test(key);
        if (ttl >= 0 !== isTwin || values.some((value) => (value[0] === 0xf9) !== isTwin)) found.push(key);
      }
    }
    return found;
  }

  async scriptsRun() {
    const stats = (await this.onAll('info', 'commandstats')).join('');
    const counts = [...stats.matchAll(/cmdstat_eval(?:sha)?(?:_ro)?:calls=(\d+)/g)];
    return counts.reduce((sum, [, calls]) => sum + Number(calls), 0);
  }

  /** How many scripts the servers ran during `work`. Meanwhile, the clients' upkeep is put off. */
  async scriptsDuring(work) {
    const beat = jest.spyOn(Object(Upkeep.prototype), 'beat').mockImplementation(() => {});
    const check = jest.spyOn(Namespace.prototype, 'check').mockResolvedValue();
    try {
      // The jobs of the last beat may still be at work. They rest for at most 20 ms between their steps.
      await until(async () => {
        await this.onAll('config', 'resetstat');
        await sleep(40);
        return (await this.scriptsRun()) === 0;
      });
      await work();
      return await this.scriptsRun();
    } finally {
      const due = beat.mock.contexts.map(Object);
      beat.mockRestore();
      check.mockRestore();
      for (const upkeep of due) upkeep.beat();
    }
  }

  /**
   * Runs a check that depends on the clock. If it fails while this process or a server stands still for 100 ms, as on a
   * busy machine, it has shown nothing and is run again. The fifth failure counts in any case.
   */
  async onTime(check) {
    for (let tries = 1; ; tries++) {
      let [isOver, hasStalled] = [false, false];
      const checking = check().finally(() => (isOver = true));
      checking.catch(() => {});
      while (!isOver) {
        const began = performance.now();
        await Promise.all([this.onAll('ping'), sleep(10)]);
        hasStalled ||= performance.now() - began > 100;
      }
      try {
        return await checking;
      } catch (error) {
        if (!hasStalled || tries === 5) throw error;
      }
    }
  }

  disconnect() {
    for (const client of this.clients.splice(0)) client.disconnect();
  }

  async stop() {
    this.disconnect();
    await this.target?.stop();
  }
}

/** A deployment for the tests of this block: emptied, and with `config` restored, before each. */
export function useDeployment(topology = 'standalone', config = {}) {
  const deployment = new Deployment(topology);
  const settings = { ...limits(512), maxmemory: 0, 'maxmemory-policy': 'noeviction', ...config };
  beforeAll(async () => (await deployment.borrow()).configure(settings));
  beforeEach(async () => {
    await deployment.configure(settings);
    await deployment.onAll('flushall', 'sync');
  });
  afterEach(() => deployment.disconnect());
  afterAll(() => deployment.stop());
  return deployment;
}

/** Starts deployments that last for one test. */
export function useThrowaways() {
  const started = [];
  afterEach(() => Promise.all(started.splice(0).map((deployment) => deployment.stop())));
  return (topology = 'standalone', config = {}, options = {}) => {
    const deployment = new Deployment(topology);
    started.push(deployment);
    return deployment.start(config, options);
  };
}

/** Shortens the waits of moves and rechecks for the tests of this block. Every client of a namespace has to share them. */
export function useShortWaits() {
  let restore;
  beforeAll(() => void (restore = shorten(timing)));
  afterAll(() => void restore());
}

/** A write makes an ordinary key if the client's reading of the route has grown old. During `work`, none does. */
export async function trustingRoutes(work) {
  const trust = jest.replaceProperty(timing, 'routeTrusted', 60_000);
  await work().finally(() => trust.restore());
}

export async function expectHolds(client, namespace, entries) {
  expect(await client.packMget(namespace, [...entries.keys()])).toEqual([...entries.values()]);
}

export async function scanAll(scan) {
  const keys = [];
  let cursor = '0';
  do {
    const [next, found] = await scan(cursor);
    keys.push(...found);
    cursor = String(next);
  } while (cursor !== '0');
  return keys;
}
