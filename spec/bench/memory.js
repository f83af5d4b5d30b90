// Bytes per entry, and the targets for memory.
const { setTimeout: sleep } = require('node:timers/promises');
const { trainDictionary } = require('../../dist');
const { Codec } = require('../../dist/compress/codec');
const { decodeField } = require('../../dist/format/field');
const { Dictionary } = require('../../dist/format/dictionary');
const records = require('../support/records');
const datasets = require('./datasets');
const { bytesPerEntry, drive, median, withServer } = require('./measure');
const { compressed, fixed, grown, hashesWith, packed, packedWith, plain } = require('./subjects');

const AS_STRINGS = [plain, packed, { ...compressed, rewrites: true }];
const AS_HASHES = [
  hashesWith(plain.name),
  hashesWith(packed.name, { compress: false }),
  { ...hashesWith(compressed.name, {}), rewrites: true },
];

/** The data sets of hashes, each with the largest share of its plain memory that it should take compressed. */
const hashSets = (keys) => [
  { ...datasets.users(keys / 2), most: 1 / 5 },
  { ...datasets.asHashes(datasets.fullCities(keys)), most: 1 / 3 },
];

/** Rows of { server, dataset, subject, used, rss }. The Cluster gets only the first two data sets. */
async function overview({ keys, servers, cluster, isPublishing, progress }) {
  const sessions = { ...records.sessions(keys / 2), ttl: 86_400 };
  const made = [datasets.fullCities, datasets.emoji, datasets.timed, datasets.integers];
  const all = [
    ...[sessions, ...made.map((make) => make(keys))].map((dataset) => [dataset, AS_STRINGS]),
    ...hashSets(keys).map((dataset) => [dataset, AS_HASHES]),
  ];
  const rows = [];
  for (const server of [...servers, cluster]) {
    // A run that publishes has little time, so it treats the later servers in the same way.
    const isBrief = server === cluster || (isPublishing && server !== servers[0]);
    for (const [dataset, subjects] of isBrief ? all.slice(0, 2) : all) {
      progress(`memory: ${dataset.name} on ${server}`);
      for (const subject of subjects) {
        const bytes = await bytesPerEntry(server, subject, dataset);
        rows.push({ server, dataset: dataset.name, subject: subject.name, ...bytes });
      }
    }
  }
  return rows;
}

async function hashTargets({ keys }, server, record) {
  for (const dataset of hashSets(keys)) {
    const bytes = async (subject) => (await bytesPerEntry(server, subject, dataset)).used;
    const share = (await bytes(AS_HASHES.at(-1))) / (await bytes(AS_HASHES[0]));
    record(`${dataset.name}: against plain hashes`, share, { most: Number(dataset.most.toFixed(3)) });
  }
}

const dictionaryFor = (dataset) => trainDictionary(datasets.trainingSample(dataset));
const withDictionary = packedWith('packed with a dictionary', (dataset) => ({
  dictionaries: [dictionaryFor(dataset)],
}));
const compact = packedWith('packed with compact keys', ({ count }) => ({ expectedKeys: count, compactKeys: true }));

async function targets(plan, server, record) {
  const bytes = async (subject, dataset) => (await bytesPerEntry(server, subject, dataset)).used;
  const ratio = async (subject, baseline, dataset) =>
    (await bytes(subject, dataset)) / (await bytes(baseline, dataset));
  const onRedis7 = (target) => (server === 'redis-7.0' ? target : undefined);
  const { keys } = plan;

  record('cities: against plain keys', await ratio(packed, plain, datasets.cities(keys)), onRedis7({ most: 0.52 }));
  record(
    'UUID → 30 bytes, 100 times the estimate: against fixed buckets',
    await ratio(grown, fixed, datasets.uuids(keys)),
    onRedis7({ most: 1.08 }),
  );
  record(
    'UUID → 200 bytes: against plain keys',
    await ratio(packed, plain, datasets.uuids(keys / 2, 200)),
    onRedis7({ most: 1.02 }),
  );
  record('UUID → 30 bytes, 1,000 keys only: against plain keys', await ratio(packed, plain, datasets.uuids(1000)));
  record(
    'a deadline: bytes more per entry',
    (await bytes(packed, datasets.timed(keys))) - (await bytes(packed, datasets.flags(keys))),
    { most: 12 },
  );
  record('UUID → 1, compact keys: against fixed buckets', await ratio(compact, fixed, datasets.flags(plan.million)), {
    most: 0.58,
  });
  record(
    'cities, six fields, dictionary: times smaller than plain keys',
    await ratio(plain, withDictionary, datasets.fullCities(keys)),
    { least: server === 'redis-7.0' ? 3.5 : 3 },
  );
  record(
    'emoji annotations, no dictionary: times smaller than plain keys',
    await ratio(plain, packed, datasets.emoji(keys)),
  );
  record(
    'emoji annotations, dictionary: times smaller than plain keys',
    await ratio(plain, withDictionary, datasets.emoji(keys)),
  );
  const onCities = packedWith('packed with a dictionary', () => ({
    dictionaries: [dictionaryFor(datasets.cities(keys))],
  }));
  record('random bytes, dictionary: against no dictionary', await ratio(onCities, packed, datasets.noise(keys)), {
    most: 1,
  });
}

/** New ids at a steady rate for ten lifetimes, against as many entries that do not expire meanwhile. */
async function stream(plan, serverName, record) {
  const { keys, lifetime } = plan;
  const alone = (await bytesPerEntry(serverName, packed, datasets.timed(keys))).used;
  await withServer(serverName, async (server) => {
    const before = (await server.settledMemory()).used;
    const redis = server.connect({ enableAutoPipelining: true });
    const [start, levels] = [performance.now(), []];
    let sent = 0;
    for (let half = 1; half <= 20; half++) {
      while (performance.now() < start + (half * lifetime) / 2) {
        const due = Math.min(2000, Math.floor(((performance.now() - start) / lifetime) * keys) - sent);
        await Promise.all([
          drive(due, 256, () => redis.packSet('users', datasets.uuid(sent++), 1, 'PX', lifetime)),
          sleep(2),
        ]);
      }
      if (half > 10 && half % 2 === 0)
        levels.push(((await server.usedMemory()) - before) / (await redis.packCount('users')));
    }
    if (sent < keys * 9.5) throw new Error(`The stream fell behind: ${sent} of ${keys * 10} ids`);
    record('a stream of ids with a TTL: highest level against the live entries alone', Math.max(...levels) / alone, {
      most: 1.4,
    });
  });
}

/** Rows of { name, bytes, stored, encode, decode }: mean sizes, and microseconds in the client. */
function codecCosts(plan) {
  const time = (items, work) =>
    median(
      Array.from({ length: 5 }, () => {
        const start = performance.now();
        items.forEach(work);
        return ((performance.now() - start) * 1000) / items.length;
      }),
    );
  const mean = (items) => items.reduce((sum, item) => sum + Buffer.byteLength(item), 0) / items.length;
  const row = (name, items, encode, decode) => {
    const stored = items.map((item) => Buffer.from(encode(item)));
    return {
      name,
      bytes: mean(items),
      stored: mean(stored),
      encode: time(items, encode),
      decode: time(stored, decode),
    };
  };
  const some = ({ count, entry }, part) =>
    Array.from({ length: 3001 }, (_, i) => entry(Math.floor((i * count) / 3001))[part]);
  const keys = new Codec(true, []);
  return [
    row('compact key: UUID', some(datasets.flags(plan.keys), 0), (key) => keys.encodeKey(key), decodeField),
    ...[datasets.cities, datasets.fullCities, datasets.emoji].map((make) => {
      const dataset = make(plan.keys);
      const codec = new Codec(false, [new Dictionary(dictionaryFor(dataset))]);
      return row(
        `dictionary: ${dataset.name}`,
        some(dataset, 1),
        (value) => codec.encodeValue(value),
        (stored) => codec.decodeValue(stored),
      );
    }),
  ];
}

module.exports = { codecCosts, hashTargets, overview, stream, targets };
