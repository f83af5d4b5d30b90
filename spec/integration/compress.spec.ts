// `compress: true` on real servers. spec/unit/model.spec.ts tests the coder, and spec/bench/compress.js the savings.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { trainDictionary } from '../../lib';
import { timing } from '../../lib/timing';
import { openReader, storedValues } from '../support/decoder';
import {
  expectHolds,
  failure,
  infoNumber,
  pairs,
  range,
  SOAK,
  TOPOLOGIES,
  until,
  useDeployment,
  useShortWaits,
  useThrowaways,
} from '../support/harness';
import { evictSomething, modelOf, publish } from '../support/models';
import { useProxies } from '../support/proxies';
import { sessions } from '../support/records';
import { HOST } from '../support/servers';

useShortWaits();

const [MODELLED, DEFLATED, WITH_DICTIONARY, RAW] = [0xfb, 0xfc, 0xfa, '{'.charCodeAt(0)];
const DEADLINE = Date.UTC(2100, 0);

const entriesOf = ({ count, entry }) => new Map<string, string>(range(count).map((i) => entry(i)));
const SESSIONS = entriesOf(sessions(200));
const [[KEY, VALUE], [, OTHER]] = SESSIONS;
const ORDERS = pairs(300, (i) => JSON.stringify({ order: i * 7919, status: 'shipped', carrier: 'Überland Express' }));
const MODEL = modelOf(SESSIONS.values());
const DOCUMENT = `[${[...SESSIONS.values()]}]`;

const modelKey = (id, name = 'n') => `${name}:packhash:model:${id}`;
const listed = async (redis, name = 'n') =>
  (JSON.parse(await redis.get(`${name}:packhash`))?.models ?? []).map(({ id }) => id);
const tagsOf = async (redis, keys, name = 'n') => [
  ...new Set((await storedValues(redis, name, [...keys])).map((stored) => stored[0])),
];

/** Writes the entries uncompressed, so that nothing is learned in the background. */
async function fill(redis, entries = SESSIONS, name = 'n', options = {}) {
  await redis.packDefine(name, { buckets: 4, ...options });
  await redis.packMset(name, entries);
}

/** Gives the namespace SESSIONS under MODEL, with no learning, and resolves to the model's id. */
async function compressed(redis, name = 'n') {
  await redis.packDefine(name, { buckets: 4, compress: true });
  await publish(redis, name, MODEL, { entries: SESSIONS.size, ratio: 0.17 });
  await redis.packDefine(name);
  await redis.packMset(name, SESSIONS);
  return MODEL.id;
}

/** Writes one entry again and again, until it is stored with a model. */
const untilModelled = (redis, name = 'n') =>
  until(async () => (await redis.packSet(name, KEY, VALUE)) && (await tagsOf(redis, [KEY], name))[0] === MODELLED);

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);
  let redis;
  beforeEach(() => {
    redis = servers.connect();
  });

  async function inProcess(...args) {
    const script = require.resolve('../support/learner');
    const { stdout } = await promisify(execFile)(process.execPath, [script, servers.target.url, topology, ...args]);
    return JSON.parse(stdout);
  }

  /** Like `compressed`, by a client that has gone. */
  async function storeCompressed() {
    const writer = servers.connect();
    return compressed(writer).finally(() => writer.disconnect());
  }

  /** Deletes a model and all its copies. */
  const lose = async (id) => Promise.all((await servers.keys(`${modelKey(id)}*`)).map((key) => redis.del(key)));

  describe('learning', () => {
    test('compress chooses the layout of a new namespace, unless options say otherwise', async () => {
      const layout = { format: 3, grow: true, compress: true, dictionaries: [], models: [] };
      expect(await redis.packDefine('n', { compress: true })).toEqual({
        ...layout,
        buckets: servers.isCluster ? 64 : 4,
        compactKeys: true,
      });
      const options = { buckets: 3, compactKeys: false };
      expect(await redis.packDefine('m', { compress: true, ...options })).toEqual({ ...layout, ...options });
      await expect(redis.packDefine('n', { compress: false })).rejects.toMatchObject(failure('LAYOUT_CONFLICT'));
    });

    test('a namespace learns with no options and no call, and again when its values change', async () => {
      await redis.packMset('n', entriesOf(sessions(300)));
      await untilModelled(redis);
      const other = servers.connect();
      await other.packMset('n', SESSIONS);
      expect(await tagsOf(redis, SESSIONS.keys())).toEqual([MODELLED]);

      await until(async () => {
        await redis.packMset('n', ORDERS);
        return (await storedValues(redis, 'n', ['k1']))[0].length < 12;
      });
      expect((await listed(redis)).length).toBeGreaterThan(1);
      await expectHolds(other, 'n', new Map([...SESSIONS, ...ORDERS]));
    });

    test('a model does not learn the secret of a key that is written again and again', async () => {
      await storeCompressed();
      const secret = createHash('shake128', { outputLength: 60 }).digest('base64');
      const versions = range(200).map((seen) => JSON.stringify({ seen, secret }));
      await until(async () => {
        await Promise.all(versions.map((value) => redis.packSet('n', 'busy', value)));
        await redis.packMset('n', ORDERS);
        return (await storedValues(redis, 'n', ['k1']))[0].length < 12;
      });
      await redis.packSet('n', 'busy', versions[0]);
      expect((await storedValues(redis, 'n', ['busy']))[0].length).toBeGreaterThan(60);
    });

    test('learning lets calls through, holds the event loop briefly, and does not keep the process alive', async () => {
      await fill(redis, entriesOf(sessions(400)));
      await redis.packDefine('n', { compress: true });
      const { calls, resources, longestHolds } = await inProcess('watch');
      expect(calls).toBeGreaterThan(20);
      expect(resources.filter((resource) => !/^(TCP|Pipe|Simple|Write)/.test(resource))).toEqual([]);
      // The longest few may be the garbage collector's or the compiler's.
      expect(longestHolds.at(-1)).toBeLessThan(20);
    });

    test('numbers and random bytes are stored as they are, and long values with DEFLATE', async () => {
      await storeCompressed();
      const noise = Buffer.concat([Buffer.of(1), createHash('shake128', { outputLength: 2000 }).digest()]);
      await redis.packMset('n', 'number', '1'.repeat(18), 'noise', noise, 'document', DOCUMENT);
      const [number, stored, document] = await storedValues(redis, 'n', ['number', 'noise', 'document']);
      expect([`${number}`, stored, document[0]]).toEqual(['1'.repeat(18), noise, DEFLATED]);
      expect(await redis.packGet('n', 'document')).toBe(DOCUMENT);
      expect(await redis.packStrlen('n', KEY)).toBe(VALUE.length);
    });

    test('packCompress loses no write and no deadline', async () => {
      await fill(redis);
      const keys = [...SESSIONS.keys()];
      await Promise.all(keys.map((key, i) => redis.packPexpireat('n', key, DEADLINE + i)));
      const [expected, writer] = [new Map(SESSIONS), servers.connect()];
      await writer.packDefine('n');

      // Each change lands after packCompress has read the entry, and before it writes it back.
      const changes = [
        () => writer.packSet('n', keys[0], OTHER, 'KEEPTTL'),
        () => writer.packDel('n', keys[1]),
        () => writer.packPersist('n', keys[2]),
      ];
      const send = redis.sendCommand.bind(redis);
      let changed;
      redis.sendCommand = (command, ...rest) => {
        if (!command.payload?.args.includes('STORED')) return send(command, ...rest);
        changed ??= Promise.all(changes.map((change) => change()));
        changed.then(() => send(command, ...rest));
        return command.promise;
      };
      const progress = [];
      const result = await redis.packCompress('n', { onProgress: (done) => progress.push(done) });

      expect([result.learned, result.entries, result.rewritten, progress.at(-1)]).toEqual([true, 200, 198, 200]);
      expect(result.bytesAfter).toBeLessThan(result.bytesBefore / 4);
      await expectHolds(writer, 'n', expected.set(keys[0], OTHER).set(keys[1], null));
      expect(await Promise.all(keys.map((key) => writer.packPexpiretime('n', key)))).toEqual(
        keys.map((_, i) => [DEADLINE, -2, -1][i] ?? DEADLINE + i),
      );
    });

    test('stats shows the ratio and the models, and when rewriting would pay', async () => {
      const id = await storeCompressed();
      const { models, compression, warnings } = await redis.packStats('n');
      expect([models, compression.modelBytes, warnings]).toEqual([[id], await redis.strlen(modelKey(id)), []]);
      expect(compression.ratio).toBeGreaterThan(4);

      // These entries are written before their namespace has a model.
      await fill(redis, SESSIONS, 'early');
      await redis.packDefine('early', { compress: true });
      await publish(redis, 'early', MODEL, { entries: SESSIONS.size, ratio: 0.17 });
      expect(await redis.packStats('early')).toMatchObject({
        compression: { ratio: 1, ratioIfRewritten: expect.closeTo(compression.ratio, 0) },
        warnings: [{ code: 'REWRITE_WOULD_PAY' }],
      });
      expect(await redis.packCompress('early')).toMatchObject({ learned: false, rewritten: SESSIONS.size });

      await redis.packDefine('long', { compress: true });
      await redis.packSet('long', 'document', DOCUMENT);
      expect((await redis.packStats('long')).compression.ratio).toBeGreaterThan(4);
    });

    test('a 33rd model pushes the oldest off the list, and the values of that one stay readable', async () => {
      const oldest = await storeCompressed();
      const manifest = JSON.parse(await redis.get('n:packhash'));
      const others = range(31, 100_000).map(String);
      manifest.models.push(...others.map((id) => ({ id, entries: 1, ratio: 1 })));
      await redis.set('n:packhash', JSON.stringify(manifest));
      const bystander = servers.connect();
      await bystander.packDefine('n');
      await redis.packMset('n', ORDERS);
      await until(
        async () => (await redis.packSet('n', 'k1', ORDERS.get('k1'))) && (await listed(redis))[0] !== oldest,
      );

      // A client that remembers the oldest does not list it again.
      await bystander.packDefine('n', { compress: true });
      expect(await listed(redis)).toEqual([...others, expect.any(String)]);
      expect((await storedValues(redis, 'n', [KEY]))[0].toString('hex', 1, 4)).toBe(oldest);
      await expectHolds(servers.connect(), 'n', new Map([...SESSIONS, ...ORDERS]));
      await redis.packDrop('n');
      expect(await servers.keys('n:*')).toEqual([]);
    });
  });

  describe('comparing', () => {
    /** The model that coded the values is in no list, so a new client does not hold it. */
    async function unlistModels() {
      await redis.set(
        'n:packhash',
        JSON.stringify({ ...JSON.parse(await redis.get('n:packhash')), models: undefined }),
      );
    }

    const CASES = [
      ['packSet', ['new', 'IFEQ', VALUE], 'OK', 'new'],
      ['packSet', ['new', 'IFEQ', OTHER], null, VALUE],
      ['packSet', ['new', 'IFNE', VALUE], null, VALUE],
      ['packSet', ['new', 'IFNE', OTHER], 'OK', 'new'],
      ['packSet', ['new', 'IFEQ', 'short', 'GET'], VALUE, VALUE],
      ['packDelex', ['IFEQ', VALUE], 1, null],
      ['packDelex', ['IFEQ', OTHER], 0, VALUE],
      ['packDelex', ['IFNE', VALUE], 0, VALUE],
      ['packDelex', ['IFNE', OTHER], 1, null],
    ];

    /** Gives each case the stored bytes of KEY to work on, with a client of its own. */
    async function expectCases(cases, call) {
      const leaves = await Promise.all(
        (await servers.hashes()).map(async ({ key }) => [key, await redis.hgetBuffer(key, KEY)]),
      );
      const [leaf, stored] = leaves.find(([, found]) => found);
      for (const [method, args, reply, after] of cases) {
        const client = servers.connect();
        await client.packDefine('n');
        const ours = [await call(client, method, args), await client.packGet('n', KEY)];
        expect([method, args, ...ours]).toEqual([method, args, reply, after]);
        await redis.hset(leaf, KEY, stored);
      }
    }
    const directly = (client, method, args) => client[method]('n', KEY, ...args);
    const inMultiAfter =
      (...earlier) =>
      async (client, method, args) => {
        const [error, reply] = (await client.multi([...earlier, [method, 'n', KEY, ...args]]).exec()).at(-1);
        return error?.code ?? reply;
      };
    const inMulti = inMultiAfter(['packExpire', 'n', KEY, 100], ['packPersist', 'n', KEY]);

    test('IFEQ and IFNE compare values, not their codes, in and outside MULTI', async () => {
      await storeCompressed();
      await expectCases(CASES, directly);
      await expectCases(CASES, inMulti);
      // No model codes a value this long, so the script has no code to compare.
      await expectCases([['packDelex', ['IFNE', DOCUMENT], 1, null]], directly);
      await expectCases([['packDelex', ['IFNE', DOCUMENT], 'UNDECIDED', VALUE]], inMulti);
    });

    test('under a model that the client lacks they take a second trip, which a MULTI can only until it has changed something', async () => {
      await storeCompressed();
      await unlistModels();
      await expectCases(CASES, directly);
      await expectCases(CASES, inMultiAfter());
      await expectCases(
        CASES.map(([method, args]) => [method, args, 'UNDECIDED', VALUE]),
        inMulti,
      );
    });

    test('they also compare a value stored with DEFLATE, or before there was a model', async () => {
      await fill(redis, new Map([['early', VALUE]]));
      await redis.packDefine('n', { compress: true });
      await redis.packSet('n', 'long', DOCUMENT);
      expect(await redis.packDelex('n', 'long', 'IFEQ', `${DOCUMENT} `)).toBe(0);
      const transaction = (key, value) => redis.multi().packDelex('n', key, 'IFEQ', value).exec();
      expect([await transaction('long', DOCUMENT), await transaction('early', VALUE)]).toEqual([
        [[null, 1]],
        [[null, 1]],
      ]);
    });

    test('packUpdate loses no update while packCompress rewrites the value', async () => {
      await fill(redis);
      const visit = (old) => JSON.stringify({ ...JSON.parse(old), visits: (JSON.parse(old).visits ?? 0) + 1 });
      let [isDone, updates] = [false, 0];
      const updating = range(3).map(async () => {
        const client = servers.connect();
        for (let more = 10; more > 0; more -= Number(isDone), updates++) await client.packUpdate('n', KEY, visit);
      });
      await redis.packCompress('n').finally(() => (isDone = true));
      await Promise.all(updating);
      await redis.packUpdate('n', KEY, visit);
      expect(JSON.parse(await redis.packGet('n', KEY))).toEqual({ ...JSON.parse(VALUE), visits: updates + 1 });
      expect(await tagsOf(redis, [KEY])).toEqual([MODELLED]);
    });
  });

  describe('moving data', () => {
    test('a namespace with a dictionary moves to a model', async () => {
      await fill(redis, SESSIONS, 'n', { dictionaries: [trainDictionary([...ORDERS.values(), VALUE])] });
      expect(await tagsOf(redis, SESSIONS.keys())).toEqual([WITH_DICTIONARY]);
      const other = servers.connect();
      await other.packDefine('n');
      expect(await redis.packCompress('n')).toMatchObject({ learned: true, rewritten: SESSIONS.size });
      expect(await tagsOf(redis, SESSIONS.keys())).toEqual([MODELLED]);
      await expectHolds(other, 'n', SESSIONS);
    });

    test('import and copy learn before they write, and keep deadlines', async () => {
      await Promise.all([...SESSIONS].map(([key, value]) => redis.set(`old:${key}`, value, 'PXAT', DEADLINE)));
      await fill(redis, SESSIONS, 'source');
      await Promise.all([...SESSIONS.keys()].map((key) => redis.packPexpireat('source', key, DEADLINE)));
      const [{ imported }, { written }] = await Promise.all([
        redis.packImport('imported', { prefix: 'old:', compress: true }),
        redis.packCopy('source', 'copied', { compress: true }),
      ]);
      expect([imported, written]).toEqual([200, 200]);
      for (const name of ['imported', 'copied']) {
        expect(await tagsOf(redis, SESSIONS.keys(), name)).toEqual([MODELLED]);
        await expectHolds(servers.connect(), name, SESSIONS);
        expect(await redis.packPexpiretime(name, KEY)).toBe(DEADLINE);
      }
      expect(await redis.packImport('imported', { prefix: 'old:', delete: true })).toMatchObject({ present: 200 });
      expect(await servers.keys('old:*')).toEqual([]);
    });

    test('entries, export and pipelines give the values, and drop leaves no model', async () => {
      await storeCompressed();
      const found = new Map();
      for await (const [key, value] of redis.packEntries('n')) found.set(key, value);
      expect(found).toEqual(SESSIONS);
      expect(await redis.pipeline().packGetdel('n', KEY).packSet('n', KEY, VALUE, 'GET').exec()).toEqual([
        [null, VALUE],
        [null, null],
      ]);
      await redis.packExport('n', { prefix: 'out:' });
      expect(await redis.get(`out:${KEY}`)).toBe(VALUE);
      await redis.packDrop('n');
      expect(await servers.keys('n:*')).toEqual([]);
    });
  });

  describe('nothing becomes unreadable', () => {
    test('of several processes that learn at once, one wins and the others take its model', async () => {
      const racers = range(SOAK ? 8 : 3);
      await fill(redis);
      const results = Promise.all(racers.map((i) => inProcess('race', `${i}`)));
      await Promise.race([results, until(async () => (await redis.get('waiting')) === `${racers.length}`)]);
      await redis.rpush('start', ...racers);
      const held = await results;
      const models = await listed(redis);
      expect([held, await servers.keys(modelKey('[0-9a-f]?????'))]).toEqual([
        racers.map(() => models),
        [modelKey(models[0])],
      ]);
      const own = racers.flatMap((i) => [...entriesOf(sessions(50, { start: Date.UTC(2026, 0, 15) + 1 + i }))]);
      const all = new Map([...SESSIONS, ...own]);
      expect(await tagsOf(redis, all.keys())).toEqual([MODELLED]);
      await expectHolds(servers.connect(), 'n', all);
    });

    test('a learner may stop after any command', async () => {
      const few = new Map([...SESSIONS].slice(0, 60));
      /** Resolves to what the learner left, and how many commands it sent. */
      async function stoppedAfter(most) {
        const name = `after${most}`;
        await fill(redis, few, name, { buckets: 2 });
        const learner = servers.connect();
        await learner.packDefine(name);
        const send = learner.sendCommand.bind(learner);
        let sent = 0;
        learner.sendCommand = (command, ...rest) => {
          if (sent++ < most) return send(command, ...rest);
          command.reject(new Error('Killed'));
          return command.promise;
        };
        await learner.packCompress(name).catch((error) => expect(error.message).toBe('Killed'));
        learner.disconnect();
        await expectHolds(servers.connect(), name, few);
        const [stored, models] = [await servers.keys(modelKey('[0-9a-f]?????', name)), await listed(redis, name)];
        const isRewritten = (await tagsOf(redis, few.keys(), name)).includes(MODELLED);
        await redis.packDrop(name);
        expect(await servers.keys(`${name}:*`)).toEqual([]);
        return { sent, left: `${stored.length} stored, ${models.length} listed${isRewritten ? ', in use' : ''}` };
      }
      // The commands of a client's regular checks would count as the learner's.
      const waits = jest.replaceProperty(timing, 'recheckInterval', 600_000);
      const results = await stoppedAfter(Infinity)
        .then((whole) => Promise.all([whole, ...range(whole.sent).map(stoppedAfter)]))
        .finally(() => waits.restore());
      expect([...new Set(results.map(({ left }) => left))].sort()).toEqual([
        '0 stored, 0 listed',
        '1 stored, 0 listed',
        '1 stored, 1 listed',
        '1 stored, 1 listed, in use',
      ]);
    });

    test('after FLUSHALL, a live client writes without its model, and learns another', async () => {
      await storeCompressed();
      await untilModelled(redis);
      await servers.onAll('flushall');
      await redis.packMset('n', SESSIONS);
      await until(() => redis.exists('n:packhash'));
      expect(await tagsOf(redis, SESSIONS.keys())).toEqual([RAW]);
      await redis.packMset('n', entriesOf(sessions(300)));
      await untilModelled(redis);
      await expectHolds(servers.connect(), 'n', SESSIONS);
    });

    test('a short-lived client does not write with a model that has gone', async () => {
      const id = await storeCompressed();
      await untilModelled(redis);
      await lose(id);
      await redis.packSet('n', KEY, OTHER);
      redis.disconnect();
      const later = servers.connect();
      expect(await later.packGet('n', KEY)).toBe(OTHER);
      // The client's upkeep may have stored the model again before the write.
      const isBack = (await servers.keys(`${modelKey(id)}*`)).length > 0;
      expect(isBack ? [RAW, MODELLED] : [RAW]).toContain((await tagsOf(later, [KEY]))[0]);
    });

    test('a client that has been idle does not trust its model', async () => {
      await storeCompressed();
      await untilModelled(redis);
      await servers.onAll('flushall');
      const now = performance.now.bind(performance);
      const clock = jest.spyOn(performance, 'now').mockImplementation(() => now() + 5000);
      await redis.packSet('n', KEY, OTHER).finally(() => clock.mockRestore());
      redis.disconnect();
      const later = servers.connect();
      await later.packDefine('n', { buckets: 4 });
      expect(await later.packGet('n', KEY)).toBe(OTHER);
    });

    test('with the manifest gone, a new client still reads every value', async () => {
      await redis.packDefine('n', { compress: true });
      await redis.packMset('n', SESSIONS);
      await redis.packCompress('n');
      redis.disconnect();
      const later = servers.connect();
      await later.del('n:packhash');
      await expectHolds(later, 'n', SESSIONS);
      expect(await later.packDefine('n')).toMatchObject({ format: 3, compress: true, compactKeys: true });
    });

    test.each(['allkeys-lru', 'allkeys-lfu', 'allkeys-random'])(
      'under %s, the values of a lost model count as evicted',
      async (policy) => {
        await lose(await storeCompressed());
        await evictSomething(servers, policy);
        const [, second, third] = SESSIONS.keys();
        expect([await redis.packGet('n', KEY), await redis.packSet('n', KEY, OTHER, 'NX')]).toEqual([null, 'OK']);
        expect(await redis.packUpdate('n', second, (old) => `was ${old}`)).toBe('was null');
        expect(await redis.packSet('n', third, 'new', 'IFEQ', SESSIONS.get(third))).toBe(null);
        expect(await servers.connect().packMget('n', KEY, second, third)).toEqual([OTHER, 'was null', null]);
      },
    );

    test.each(['noeviction', 'volatile-lru', 'unknown'])(
      'under the policy %s, a lost model is an error, and nothing is removed',
      async (policy) => {
        const key = modelKey(await storeCompressed());
        const model = await redis.getBuffer(key);
        await lose(key.slice(-6));
        await evictSomething(servers, policy === 'unknown' ? 'allkeys-lru' : policy);
        await servers.onAll('acl', 'setuser', 'blind', 'on', 'nopass', '~*', '+@all', '-info', '-config');
        const blind = { username: 'blind', password: 'any', enableReadyCheck: false };
        const client = servers.connect(policy === 'unknown' ? blind : {});
        const lost = failure('UNKNOWN_MODEL', new RegExp(key.slice(-6)));
        await expect(client.packGet('n', KEY)).rejects.toMatchObject(lost);
        await expect(client.packUpdate('n', KEY, () => 'new')).rejects.toMatchObject(lost);
        await expect(client.packDelex('n', KEY, 'IFNE', VALUE)).rejects.toMatchObject(lost);
        await redis.set(key, model);
        await expectHolds(client, 'n', SESSIONS);
      },
    );

    test('a namespace whose model is lost learns another', async () => {
      const id = await storeCompressed();
      await lose(id);
      await redis.packMset('n', entriesOf(sessions(300)));
      await untilModelled(redis);
      await expectHolds(servers.connect(), 'n', SESSIONS);
    });

    test('a damaged model is an error under any policy', async () => {
      for (const key of await servers.keys(`${modelKey(await storeCompressed())}*`)) await redis.append(key, 'x');
      await evictSomething(servers, 'allkeys-lru');
      await expect(redis.packGet('n', KEY)).rejects.toMatchObject(failure('DAMAGED_VALUE'));
      expect(await redis.packCount('n')).toBe(SESSIONS.size);
    });
  });
});

describe('a learner', () => {
  const proxies = useProxies();

  test('does not delete the model that it has listed, although its client opens the namespace anew just then', async () => {
    let [isListed, reopened] = [false, undefined];
    const proxy = await proxies.small((_name, args) => {
      const text = args.join(' ');
      if (isListed && text.includes(modelKey(''))) reopened ??= redis.packDefine('n', { compress: true });
      isListed ||= text.includes('"models":[{');
    });
    const [redis, { admin }] = [proxy.connect(), proxy.shards[0]];
    await admin.config('SET', 'notify-keyspace-events', 'Kg$');
    const events = [];
    await admin.on('pmessage', (_pattern, _key, event) => events.push(event)).psubscribe(`*:${modelKey('*')}`);

    await fill(redis);
    await redis.packCompress('n');
    expect(await reopened).toMatchObject({ models: [expect.any(String)] });
    await admin.ping();
    expect(events).toEqual(['set']);
  });
});

describe('many namespaces of one client', () => {
  const servers = useDeployment();

  test('are sampled one at a time, and all follow a change', async () => {
    const redis = servers.connect();
    const names = range(3).map((i) => `n${i}`);
    const send = redis.sendCommand.bind(redis);
    const sampling = new Map();
    let most = 0;
    for (const name of names) await compressed(redis, name);
    redis.sendCommand = (command, ...rest) => {
      // Only a sample names the longest value that a model codes.
      if (command.payload?.args.at(-2) === '8192') {
        most = Math.max(most, new Set(sampling.set(command, command.payload.keys[0].split(':')[0]).values()).size);
        // A sample that is still under way when the test ends is rejected.
        const forget = () => sampling.delete(command);
        command.promise.then(forget, forget);
      }
      return send(command, ...rest);
    };
    await until(async () => {
      await Promise.all(names.map((name) => redis.packMset(name, ORDERS)));
      await sleep(200);
      return (await Promise.all(names.map((name) => listed(redis, name)))).every((ids) => ids.length > 1);
    });
    expect(most).toBe(1);
  });

  test('learn although the server of another client hangs', async () => {
    const [stuck, redis] = [servers.connect(), servers.connect()];
    await stuck.packDefine('stuck', { compress: true });
    const send = stuck.sendCommand.bind(stuck);
    let isStuck = false;
    stuck.sendCommand = (command, ...rest) => {
      isStuck ||= command.payload?.args.at(-2) === '8192';
      return isStuck ? command.promise : send(command, ...rest);
    };
    await stuck.packMset('stuck', entriesOf(sessions(300)));
    await until(() => isStuck);
    await redis.packDefine('n', { compress: true });
    await redis.packMset('n', entriesOf(sessions(300)));
    await untilModelled(redis);
    expect([await listed(redis, 'stuck'), await listed(redis)]).toEqual([[], [expect.any(String)]]);
  });
});

describe('in a full cache', () => {
  const servers = useDeployment();

  test.each(['allkeys-lru', 'allkeys-lfu'])('under %s, new clients read what a live one writes', async (policy) => {
    const [redis, [admin]] = [servers.connect({ enableAutoPipelining: true }), servers.admins];
    const id = await compressed(redis);
    const evictions = () => infoNumber(admin, 'stats', 'evicted_keys');
    const before = await evictions();
    const maxmemory = (await infoNumber(admin, 'memory', 'used_memory')) + 500_000;
    await servers.configure({ 'maxmemory-policy': policy, maxmemory });
    const { entry } = sessions(Infinity);
    let hits = 0;
    for (let from = 0; from < 12_000; from += 40) {
      const entries = range(40, from).map(entry);
      await Promise.all(entries.map((pair) => redis.packSet('n', ...pair, 'EX', 3600)));
      if (from % 1000 !== 0) continue;
      const visitor = servers.connect();
      const found = await Promise.all(entries.map(([key]) => visitor.packGet('n', key)));
      visitor.disconnect();
      expect(found.filter((value, i) => value !== null && value !== entries[i][1])).toEqual([]);
      hits += found.filter(Boolean).length;
    }
    expect(await evictions()).toBeGreaterThan(before);
    expect(hits).toBeGreaterThan(12 * 40 * 0.6);
    await until(async () => (await redis.packGet('n', KEY), admin.exists(modelKey(id))));
  });
});

describe('failover', () => {
  const start = useThrowaways();
  const isLinked = async ({ admin }) => (await admin.info('replication')).includes('master_link_status:up');

  test('a replica that never got the model gets no value that needs it, and learns another', async () => {
    const masters = await start();
    const replicas = await start('standalone', { replicaof: `${HOST} ${masters.target.port}` });
    await until(() => isLinked(replicas.target));
    const redis = masters.connect();
    await fill(redis);
    await redis.packDefine('n', { compress: true });
    await redis.wait(1, 0);
    await replicas.onAll('replicaof', 'no', 'one');
    await redis.packCompress('n');

    redis.options.port = replicas.target.port;
    await masters.target.kill();
    await redis.packSet('n', KEY, OTHER);
    expect(await replicas.connect().packGet('n', KEY)).toBe(OTHER);
    await redis.packMset('n', entriesOf(sessions(300)));
    await untilModelled(redis);
    await expectHolds(replicas.connect(), 'n', SESSIONS);
    expect(`${await (await openReader(redis, 'n')).get(KEY)}`).toBe(VALUE);
  });

  if (!TOPOLOGIES.includes('cluster')) return;

  test('on a Cluster, a replica that takes over has a copy of the model beside its values', async () => {
    const servers = await start('cluster', {}, { replicas: 1 });
    const [master, , , replica] = servers.target.servers;
    const redis = servers.connect();
    const id = await compressed(redis);
    const written = await infoNumber(master.admin, 'replication', 'master_repl_offset');
    await until(
      async () =>
        (await isLinked(replica)) && (await infoNumber(replica.admin, 'replication', 'slave_repl_offset')) >= written,
    );
    redis.disconnect();
    await master.kill();
    await replica.admin.cluster('FAILOVER', 'TAKEOVER');
    const follows = async ({ admin }) => (await admin.cluster('SLOTS')).some((slots) => slots[2][1] === replica.port);
    await until(async () => (await Promise.all(servers.target.servers.slice(1).map(follows))).every(Boolean));
    const reader = servers.connect();
    const [copy] = await replica.admin.keys(`${modelKey(id)}{*`);
    for (const { admin } of servers.target.servers.slice(1)) {
      for (const key of await admin.keys(`${modelKey(id)}*`)) if (key !== copy) await admin.del(key);
    }
    await expectHolds(reader, 'n', SESSIONS);
  });
});

describe('a namespace that has outgrown its model', () => {
  const servers = useDeployment();

  test('keeps it if no new one is better, and notes that, so that other clients do not try again', async () => {
    const redis = servers.connect();
    await fill(redis);
    await redis.packCompress('n');
    const manifest = JSON.parse(await redis.get('n:packhash'));
    const [note] = manifest.models;
    await redis.set('n:packhash', JSON.stringify({ ...manifest, models: [{ ...note, entries: 10 }] }));
    redis.disconnect();

    const other = servers.connect();
    expect(await other.packCompress('n')).toMatchObject({ learned: false });
    expect(JSON.parse(await other.get('n:packhash')).models).toEqual([{ ...note, entries: SESSIONS.size }]);
  });
});
