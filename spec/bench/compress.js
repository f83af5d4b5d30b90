// The targets of `compress: true`. Memory is the growth of `used_memory`, so the models are counted.
const { createHash } = require('node:crypto');
const { readdirSync, statSync } = require('node:fs');
const { join } = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { setFlagsFromString } = require('node:v8');
const { runInNewContext } = require('node:vm');
const { trainDictionary } = require('../../dist');
const { Codec } = require('../../dist/compress/codec');
const { Dictionary } = require('../../dist/format/dictionary');
const { learn } = require('../../dist/compress/model/learn');
const { Model } = require('../../dist/compress/model/model');
const records = require('../support/records');
const { storedValues } = require('../support/decoder');
const datasets = require('./datasets');
const { drive, median, withServer } = require('./measure');
const { compressed, plain } = require('./subjects');
const { withZstd } = require('./zstd');

const TTL = 86_400;
const MODEL_BYTES = 32 * 1024;

const range = (count) => Array.from({ length: count }, (_, i) => i);
const meanLength = (items) => items.reduce((sum, { length }) => sum + length, 0) / items.length;
const first = (most, { name, count, entry }, ttl) => ({ name, count: Math.min(most, count), entry, ttl });

const noise = (count, outputLength) => ({
  count,
  entry: (i) => [datasets.uuid(i), createHash('shake128', { outputLength }).update(`${i}`).digest()],
});

/** JSON lists of 135 cities each. */
const documents = (count) => ({
  count,
  entry: (i) => [datasets.uuid(i), `[${range(135).map((j) => records.fullCities.entry(i * 135 + j)[1])}]`],
});

const write = (store, { entry }, from, to) => drive(to - from, 256, (i) => store.set(...entry(from + i)));

/** Writes the first `count` entries at 500 a second. */
async function trickle(store, dataset, count) {
  const start = performance.now();
  for (let from = 0; from < count; from += 10) {
    await sleep(Math.max(0, start + 2 * from - performance.now()));
    await write(store, dataset, from, Math.min(from + 10, count));
  }
}

/** Bytes per entry on a fresh server. Fails if the data does not read back. */
function bytesPerEntry(serverName, subject, dataset, { slowly = 0, rewrites = false, namespaces = 1 } = {}) {
  return withServer(serverName, async (server) => {
    const before = await server.settledMemory();
    const redis = server.connect({ enableAutoPipelining: true });
    for (const name of range(namespaces).map((i) => `users${i || ''}`)) {
      const store = await subject.open(redis, dataset, name);
      const slow = Math.min(slowly, dataset.count);
      await trickle(store, dataset, slow);
      await write(store, dataset, slow, dataset.count);
      if (rewrites) await redis.packCompress(name);
      await drive(Math.min(dataset.count, 500), 16, async (i) => {
        const [key, value] = dataset.entry((i * 7919) % dataset.count);
        if ((await store.get(key)) !== value.toString()) throw new Error(`${subject.name} lost ${key}`);
      });
    }
    return ((await server.settledMemory()).used - before.used) / dataset.count / namespaces;
  });
}

/** Gives a function that measures a data set plain and compressed, and records the ratio. */
const comparer = (server, record) =>
  async function (name, dataset, manner, least) {
    const baseline = await bytesPerEntry(server, plain, dataset, { namespaces: manner.namespaces });
    const ratio = baseline / (await bytesPerEntry(server, compressed, dataset, manner));
    // Redis 7.0 has no targets here: its plain keys are larger than those of later servers.
    record(`${name}: times smaller than plain keys`, ratio, server === 'redis-7.0' ? undefined : { least });
  };

const sessionsFor = (keys) => first(keys / 2, records.sessions(100_000), TTL);

/** The targets for the data sets that the section `memory` shows in bytes. */
async function rewritten({ keys }, server, record) {
  const [compare, manner] = [comparer(server, record), { rewrites: true }];
  await compare('cities, six fields, after packCompress', first(keys, records.fullCities), manner, 5.5);
  await compare('cities, three fields, after packCompress', first(keys, records.cities), manner, 3.6);
  await compare('express sessions with TTLs, after packCompress', sessionsFor(keys), manner, 3.2);
}

/** Compression with no call of packCompress, and on data that suits it badly. */
async function memory({ keys }, server, record) {
  const compare = comparer(server, record);
  const [unaided, many] = [{ slowly: 3000 }, { namespaces: keys / 1000 }];
  const [cities, sessions] = [datasets.shuffled(first(keys, records.fullCities)), sessionsFor(keys)];
  await compare('cities, six fields, in random order', cities, unaided, 4.5);
  await compare('express sessions with TTLs', sessions, unaided, 3.2);
  await compare('many namespaces of 100 keys with TTLs, UUID → 1', datasets.timed(100), many, 1);
  await compare('many namespaces of 100 sessions with TTLs', first(100, sessions, TTL), many, 1);
  await compare('the same, after packCompress', first(100, sessions, TTL), { ...many, rewrites: true }, 1);
  await compare('UUID → 48 random bytes', noise(keys / 4, 48), {}, 1);
  await compare('UUID → 200 random bytes', noise(keys / 4, 200), {}, 1);
  await compare('20 KB documents', documents(Math.min(1000, keys / 200)), {}, 1);
}

/** Sessions move on by three months and gain a field. The last ones written are compared with a model of their own. */
function drift(_plan, serverName, record) {
  const later = records.sessions(6000, { start: Date.UTC(2026, 3, 20), extraField: true });
  const lastKeys = range(500).map((i) => later.entry(later.count - 1 - i)[0]);
  return withServer(serverName, async (server) => {
    const redis = server.connect({ enableAutoPipelining: true });
    const stored = async (name) => meanLength(await storedValues(redis, name, lastKeys));
    async function compress(name, dataset) {
      const store = await compressed.open(redis, { ttl: TTL }, name);
      await write(store, dataset, 0, dataset.count);
      await redis.packCompress(name);
      return store;
    }
    await compress('fresh', later);
    const store = await compress('drifting', records.sessions(20_000));
    await drive(lastKeys.length, 64, (i) => store.set(...later.entry(later.count - 1 - i)));
    const name = 'sessions whose dates move on and that gain a field';
    record(
      `${name}: stored bytes against a fresh model, at first`,
      (await stored('drifting')) / (await stored('fresh')),
    );
    await trickle(store, later, later.count);
    record('the same after 6,000 writes in 12 s', (await stored('drifting')) / (await stored('fresh')), {
      most: 1.15,
    });
  });
}

/** How long the first model takes, and what share of its rate a saturated process keeps meanwhile. */
function learning(_plan, serverName, record) {
  const dataset = records.sessions(5000);
  const keys = range(dataset.count).map((i) => dataset.entry(i)[0]);
  return withServer(serverName, async (server) => {
    const redis = server.connect({ enableAutoPipelining: true });
    const read = () => drive(1000, 64, (i) => redis.packGet('other', keys[i]));
    async function fill(name) {
      await redis.packDefine(name, { buckets: 4 });
      await write({ set: (...entry) => redis.packSet(name, ...entry) }, dataset, 0, dataset.count);
    }
    async function timed(isDone, work) {
      const start = performance.now();
      let rounds = 0;
      for (; !(await isDone(performance.now() - start)); rounds++) await work();
      const seconds = (performance.now() - start) / 1000;
      return { seconds, rate: rounds / seconds };
    }
    async function untilLearned(name, work) {
      await redis.packDefine(name, { compress: true });
      await redis.packSet(name, ...dataset.entry(0));
      return timed(async () => (await redis.get(`${name}:packhash`)).includes('"models"'), work);
    }
    const usualRate = async () =>
      (await timed(async (ms) => (await redis.get('other:packhash')) && ms > 700, read)).rate;
    for (const name of ['other', 'idle', 'busy0', 'busy1', 'busy2']) await fill(name);
    const rounds = [];
    let before = await usualRate();
    for (const name of ['busy0', 'busy1', 'busy2']) {
      const { seconds, rate } = await untilLearned(name, read);
      const after = await usualRate();
      rounds.push({ seconds, kept: (2 * rate) / (before + after) });
      before = after;
    }
    const kept = median(rounds.map((round) => round.kept));
    record('a saturated process: share of its rate while a model is learned', kept, { least: 0.9 });
    record('a saturated process: seconds to the first model', median(rounds.map(({ seconds }) => seconds)));
    record('an idle process: seconds to the first model', (await untilLearned('idle', () => sleep(20))).seconds);
  });
}

/** What a client holds while many namespaces wait to learn, beyond what it holds to have them open. */
function waiting({ keys }, serverName, record) {
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc');
  function held() {
    collect();
    collect();
    return process.memoryUsage().heapUsed + process.memoryUsage().arrayBuffers;
  }
  const names = range(Math.min(2000, keys / 100)).map((i) => `tenant${i}`);
  const entries = range(300).map(records.sessions(300).entry);
  return withServer(serverName, async (server) => {
    const redis = server.connect({ enableAutoPipelining: true });
    await drive(names.length, 8, async (i) => {
      await redis.packDefine(names[i], { buckets: 4 });
      await redis.packMset(names[i], new Map(entries));
      await redis.packDefine(names[i], { compress: true });
    });
    const before = held();
    await Promise.all(names.map((name) => redis.packSet(name, ...entries[0])));
    await sleep(3000);
    // The one training that is under way takes about 13 MB of this.
    record(`${names.length} namespaces that wait to learn: MB more in the client`, (held() - before) / 1e6, {
      most: 30,
    });
  });
}

/** Orders with rising ids and dates replace each other as fast as one client can write them. */
function churn({ keys }, serverName, record) {
  const order = (i) => {
    const at = new Date(Date.UTC(2026, 0, 1) + i * 60_000);
    return JSON.stringify({ id: 1e6 + i * 7, user: (i * 7919) % 5000, at, status: ['new', 'paid', 'sent'][i % 3] });
  };
  return withServer(serverName, async (server) => {
    const redis = server.connect({ enableAutoPipelining: true });
    await redis.packDefine('orders', { compress: true });
    await drive(keys, 64, (i) => redis.packSet('orders', i % 10_000, order(i)));
    const { models } = await server.connect().packDefine('orders');
    record('heavy churn with rising ids and dates: models learned', models.length, { most: 4 });
  });
}

/** Mean bytes under zstd 9 with a dictionary of 32 KB, with 2 bytes of framing in place of its 4 of magic. */
function zstdBytes(samples, unseen) {
  return withZstd({ samples, unseen, coded: [] }, (zstd, folder) => {
    zstd('--train', '-r', 'samples', `--maxdict=${MODEL_BYTES}`, '-o', 'dictionary');
    zstd('-D', 'dictionary', '--no-check', '--no-dictID', '-r', 'unseen', '--output-dir-flat', 'coded');
    const sizes = readdirSync(join(folder, 'coded')).map((file) => statSync(join(folder, 'coded', file)).size - 2);
    return sizes.reduce((a, b) => a + b) / sizes.length;
  });
}

function modelOf(samples) {
  const steps = learn(samples, MODEL_BYTES);
  for (let step = steps.next(); ; step = steps.next()) if (step.done) return new Model(step.value);
}

/** The least time that each piece of work took over several rounds in turn. */
function bestTimes(...works) {
  const rounds = range(9).map(() =>
    works.map((work) => {
      const start = performance.now();
      work();
      return performance.now() - start;
    }),
  );
  return works.map((_, i) => Math.min(...rounds.map((round) => round[i])));
}

/** The coder alone, with no server. Even entries are learned from, and odd ones are measured. */
function coding(_plan, _server, record) {
  for (const dataset of records.dataSets) {
    const { name, count, entry } = dataset;
    const size = Math.min(2000, count >> 1);
    const [samples, unseen] = [0, 1].map((odd) =>
      range(size).map((i) => Buffer.from(entry(2 * Math.floor((i * (count >> 1)) / size) + odd)[1])),
    );
    const model = modelOf(samples);
    const modelled = new Codec(true, [], new Map([[model.id, model]]), true);
    const zlib = new Codec(true, [new Dictionary(trainDictionary(samples))]);
    const coded = unseen.map((value) => modelled.encodeValue(value, model));
    const bytes = meanLength(coded);
    record(`${name}, ${Math.round(meanLength(unseen))} bytes: stored bytes`, bytes);
    record(`${name}: against a dictionary`, bytes / meanLength(unseen.map((value) => zlib.encodeValue(value))), {
      most: 0.65,
    });
    record(`${name}: against zstd with a dictionary`, bytes / zstdBytes(samples, unseen), { most: 1 });
    if (dataset !== records.fullCities) continue;
    const texts = unseen.map(String);
    const [baseline, encode, decode] = bestTimes(
      () => texts.forEach((text) => zlib.encodeValue(text)),
      () => texts.forEach((text) => modelled.encodeValue(text, model)),
      () => coded.forEach((stored) => modelled.decodeValue(stored)),
    );
    record(`${name}: time to encode, against a dictionary's`, encode / baseline, { most: 0.2 });
    record(`${name}: time to decode, against a dictionary's to encode`, decode / baseline, { most: 0.2 });
  }
}

module.exports = { churn, coding, drift, learning, memory, rewritten, waiting };
