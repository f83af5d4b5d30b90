// The work whose speed is measured, and its targets. The `speed` and `profile` sections run this table.
const datasets = require('./datasets');
const { besideRoute, compressed, dense, expiring, fixed, grown, packed, plain, routed, sparse } = require('./subjects');

/** How many calls are in flight, and the client's options. */
const MODES = {
  single: { width: 1, options: {} },
  concurrent: { width: 64, options: {} },
  merged: { width: 64, options: { enableAutoPipelining: true } },
};

/** Hands out 50 batches of entries, shaped in advance, round and round. */
function batches(next, size, shape) {
  const all = Array.from({ length: 50 }, () => shape(Array.from({ length: size }, next)));
  let at = 0;
  return () => all[at++ % all.length];
}

const keysOf = (entries) => entries.map(([key]) => key);
const inBatches = (method, size, shape) => (store, next) => {
  const batch = batches(next, size, shape);
  return () => store[method](batch());
};

/** Each takes a subject's store and a source of stored entries, and returns the function to time. */
const CALLS = {
  get: (store, next) => () => store.get(next()[0]),
  set: (store, next) => () => store.set(...next()),
  mget: inBatches('mget', 1000, keysOf),
  mset: inBatches('mset', 1000, (entries) => entries.flat()),
  pipeline: inBatches('pipelinedGets', 100, keysOf),
  hit: (store, next) => () => store.hit(next()[0]),
  firstHit(store) {
    let visitors = 0;
    return () => store.hit(`visitor-${visitors++}`);
  },
};

const least = (bound) => ({ least: bound });
const most = (bound) => ({ most: bound });

const [packedEx, plainEx] = [packed, plain].map(expiring);

const withNoOptions = (call, one, many) => [
  {
    id: call,
    label: `\`${one}\``,
    name: `${one}, auto-pipelined`,
    call: CALLS[call],
    compare: [[packed, plain, 'rate', least(1.5)]],
  },
  {
    id: `${call}-layouts`,
    name: `${one} by layout, auto-pipelined`,
    call: CALLS[call],
    compare: [
      [grown, plain, 'rate', least(1.1)],
      [dense, plain, 'rate'],
      [sparse, plain, 'rate'],
      [sparse, fixed, 'cpu', most(1)],
    ],
  },
  {
    id: `${call}-unpipelined`,
    name: `${one}, not pipelined`,
    mode: MODES.concurrent,
    call: CALLS[call],
    compare: [
      [packed, plain, 'rate'],
      [packed, fixed, 'rate', least(0.85)],
      [grown, fixed, 'rate', least(0.85)],
    ],
  },
  {
    id: `${call}-single`,
    label: call === 'get' && '`packGet`, one call at a time',
    name: `${one}, 1 in flight`,
    mode: MODES.single,
    call: CALLS[call],
    compare: [[packed, plain, 'p50', most(1.3)]],
  },
  {
    id: `m${call}`,
    name: `${many} of 1,000 keys`,
    mode: MODES.single,
    call: CALLS[`m${call}`],
    compare: [
      [packed, fixed, 'rate', least(10)],
      [packed, plain, 'rate', least(0.25)],
    ],
  },
];

/** The six fields of a city are 149 bytes of JSON on average. In their own order, by country, they would keep drifting. */
const onRecords = (call, name, shape) => ({
  id: `${call}-records`,
  label: `${name[0].toUpperCase()}${name.slice(1)} of compressed 149-byte records`,
  name: `${name} of 149-byte records, auto-pipelined`,
  dataset: (count) => datasets.shuffled(datasets.fullCities(count)),
  call: CALLS[call],
  compare: [
    [shape(compressed), shape(plain), 'rate', least(0.9)],
    [shape(routed), shape(compressed), 'rate', least(0.85)],
    [shape(besideRoute), shape(plain), 'rate', least(0.95)],
  ],
});

/**
 * To measure something new, add a row here. A new kind of work also needs a line in CALLS, and a new layout one in
 * subjects.js.
 *
 * - `id` is what tune.js and `--only` take.
 * - `label` names its line in docs/benchmarks.md, which shows its first comparison. Without one, it has no line.
 * - `call` is one of CALLS.
 * - `compare` lists [subject, baseline, figure, target]. The figure is `rate`, `cpu` or `p50`. The target may be left out.
 * - `dataset` is stored by every subject before the timing starts. The default is UUID keys with values of 30 bytes.
 * - `mode` defaults to 64 calls in flight, auto-pipelined.
 * - `cluster` runs the work on a Cluster of three nodes.
 */
const SCENARIOS = [
  ...withNoOptions('get', 'packGet', 'packMget'),
  ...withNoOptions('set', 'packSet', 'packMset'),
  {
    id: 'ttl',
    label: '`packSet … EX`',
    name: 'packSet … EX, auto-pipelined',
    call: CALLS.set,
    compare: [
      [packedEx, plainEx, 'rate', least(1)],
      [packedEx, packed, 'cpu', most(2)],
    ],
  },
  {
    id: 'ttl-unpipelined',
    label: '`packSet … EX`, not auto-pipelined',
    name: 'packSet … EX, not pipelined',
    mode: MODES.concurrent,
    call: CALLS.set,
    compare: [
      [packedEx, plainEx, 'rate', least(0.75)],
      [packedEx, packed, 'cpu', most(2)],
    ],
  },
  {
    id: 'cities',
    name: 'packSet of the cities, auto-pipelined',
    dataset: datasets.cities,
    call: CALLS.set,
    compare: [[packed, plain, 'rate', least(1)]],
  },
  {
    id: 'multi',
    label: '`MULTI` of `packIncr`, `packPexpire` and `packPttl`',
    name: 'multi of packIncr, packPexpire NX and packPttl',
    dataset: datasets.timed,
    mode: MODES.concurrent,
    call: CALLS.hit,
    compare: [
      [packed, plain, 'rate', least(0.8)],
      [packed, plain, 'cpu', most(3)],
    ],
  },
  {
    id: 'multi-new',
    label: 'The same `MULTI` on new keys',
    name: 'the same multi on new keys',
    dataset: datasets.timed,
    mode: MODES.concurrent,
    call: CALLS.firstHit,
    compare: [
      [packed, plain, 'rate'],
      [packed, plain, 'cpu'],
    ],
  },
  {
    id: 'pipeline',
    label: 'A pipeline of 100 `packGet`',
    name: 'a pipeline of 100 packGet',
    mode: MODES.concurrent,
    call: CALLS.pipeline,
    compare: [[packed, plain, 'rate', least(0.9)]],
  },
  {
    id: 'cluster',
    label: '`packGet` on a Cluster, with no hash tag',
    name: 'packGet on a 3-node Cluster, no tag, auto-pipelined',
    cluster: true,
    call: CALLS.get,
    compare: [[packed, plain, 'rate', least(0.9)]],
  },
  onRecords('get', 'a read', (subject) => subject),
  onRecords('set', 'a write with EX', expiring),
].map((scenario) => ({ dataset: datasets.uuids, mode: MODES.merged, ...scenario }));

module.exports = { CALLS, MODES, SCENARIOS };
