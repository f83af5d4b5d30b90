// Every command of the server that takes a key, on routed keys in every form, against plain keys on the same server.
import { settle } from '../support/commands';
import { Deployment, failure, SOAK, TOPOLOGIES, until, useDeployment, useShortWaits } from '../support/harness';
import { HASHES, packNow } from '../support/hashes';
import { REFUSED, VOLATILE } from '../support/samples';
import { COMPRESSIBLE, FORMS, nameOf, PLAIN, ROUTED, samplesFor, Trial, trialsOf } from '../support/trials';

const unwrap = (results) =>
  Promise.all(results.map(([error, reply]) => (error ? settle(Promise.reject(error)) : reply)));

/** Each takes a command, and the name of a spare key in its slot. */
const WAYS = {
  direct: (redis, command) => redis.call(...command),
  pipeline: (redis, command, spare) =>
    redis
      .pipeline()
      .set(spare, 1)
      .call(...command)
      .del(spare)
      .exec()
      .then(unwrap),
  transaction: (redis, command, spare) =>
    redis
      .multi()
      .set(spare, 1)
      .call(...command)
      .del(spare)
      .exec()
      .then(unwrap),
  async watched(redis, command, spare) {
    await redis.watch(`watched:${spare}`);
    return WAYS.transaction(redis, command, spare);
  },
};

/** Gives each key one name for both prefixes, and rounds what depends on the clock. */
function comparable(sample, value) {
  if (Buffer.isBuffer(value)) return { bytes: value.toString('latin1') };
  if (Array.isArray(value)) return value.map((item) => comparable(sample, item));
  if (typeof value === 'object' && value !== null)
    return { entries: comparable(sample, Object.entries(value)), type: value.constructor?.name };
  if (/^\d+$/.test(value) && VOLATILE.test(sample)) return typeof value;
  if (/^\d+$/.test(value) && /^p?(?:ttl|expiretime) /.test(sample)) return [typeof value, Number(value).toPrecision(2)];
  // Valkey 9.1 stores a number as text if a script sets it.
  if (sample.startsWith('object encoding') && value === 'int') return 'embstr';
  // Without stringNumbers, ioredis rounds an integer past 2^53 in its own way.
  if (typeof value === 'number' && Math.abs(value) >= 2 ** 53) return Number(value.toPrecision(12));
  return typeof value === 'string' ? value.replaceAll(`${ROUTED}{`, `${PLAIN}{`) : value;
}

const outside = new Deployment();
let available, samples, fillers;

beforeAll(async () => ({ available, samples, fillers } = await samplesFor((await outside.start()).target)));
afterAll(() => outside.stop());

test('there is a sample that works for every command that takes a key', async () => {
  const { admin } = outside.target;
  // These two fail on any key here: one needs an LFU policy, and the other another server.
  const covered = [...REFUSED, 'object freq ', 'migrate '];
  for (const [id, sample] of samples.entries()) {
    if (nameOf(sample) === 'migrate') continue;
    const trial = new Trial(id, sample);
    await Promise.all(trial.create(PLAIN, admin));
    await admin.call(...trial.command(PLAIN, fillers)).then(
      () => covered.push(sample),
      () => {},
    );
  }
  expect(available.length).toBeGreaterThan(150);
  expect(available.filter((name) => !covered.some((sample) => sample.startsWith(`${name} `)))).toEqual([]);
  expect(samples.some((sample) => nameOf(sample) === 'migrate')).toBe(true);
});

// ioredis 5 has no RESP3.
const SETUPS = [
  ['standalone', 'packed', {}],
  ['standalone', 'packed', { stringNumbers: true }],
  ['cluster', 'packed', {}],
  ...(process.env.IOREDIS === '5' ? [] : [['standalone', 'packed', { replyMapping: 'resp3' }]]),
  ['standalone', 'plain', {}],
];

/** `npm test` leaves the repeats with other client options to the suite `server`, which the matrix runs. */
const isWanted = ([topology, , options]) =>
  TOPOLOGIES.includes(topology) && (process.env.SUITE !== undefined || SOAK || Object.keys(options).length === 0);

describe.each(SETUPS.map((setup, turn) => [...setup, turn]).filter(isWanted))(
  '%s, in the state %s, with %j',
  (topology, start, options, turn) => {
    // A blocked command times out at the server's next tick.
    const servers = useDeployment(topology, { hz: 500 });

    test('replies, errors and data are those of plain keys', async () => {
      const [plain, routed] = [servers.connect(options), servers.connect(options)];
      await routed.packRoute('n', `${ROUTED}*`, { start, ...(!options.stringNumbers && HASHES) });
      const sides = [
        [PLAIN, plain],
        [ROUTED, routed],
      ];
      const counter = { id: turn };
      const differences = [];
      for (const sample of samples) {
        const trials = trialsOf(sample, counter, Object.keys(WAYS));
        await Promise.all(
          trials.flatMap((trial) => sides.flatMap(([prefix, redis]) => trial.create(prefix, plain, redis))),
        );
        await packNow(routed);
        const replies = [];
        for (const trial of trials) {
          const call = ([prefix, redis]) =>
            settle(WAYS[trial.way](redis, trial.command(prefix, fillers), `${trial.keys(prefix)[0]}.spare`));
          replies.push(comparable(sample, await Promise.all(sides.map(call))));
        }
        const contents = await Promise.all(
          trials.map((trial) => Promise.all(sides.map((side) => trial.contents(...side)))),
        );
        trials.forEach(({ position, form, way }, i) => {
          const [theirs, ours] = [0, 1].map((side) =>
            JSON.stringify([replies[i][side], comparable('', contents[i][side])]),
          );
          if (ours !== theirs)
            differences.push(
              `${way}: ${sample}, key ${position} ${form}: ${ours} for ${theirs}`.replaceAll(COMPRESSIBLE, '…'),
            );
        });
      }
      expect(differences).toEqual([]);
    });
  },
);

describe.each(TOPOLOGIES)('%s', (topology) => {
  useShortWaits();
  const servers = useDeployment(topology);

  test('the forms of a key are what they are called', async () => {
    const [plain, routed] = [servers.connect(), servers.connect()];
    await routed.packRoute('n', `${ROUTED}*`, { start: 'packed', ...HASHES });
    const trials = FORMS.map((form, id) => new Trial(id, 'hlen $hash', 0, form));
    await Promise.all(trials.flatMap((trial) => trial.create(ROUTED, plain, routed)));
    await packNow(routed);
    const types = (redis) => Promise.all(trials.map((trial) => redis.type(trial.keys(ROUTED)[0])));
    expect(await types(plain)).toEqual(['none', 'hash', 'string', 'none', 'none', 'none']);
    expect(await types(routed)).toEqual(['none', 'hash', 'string', 'string', 'string', 'hash']);
    const buckets = (await servers.hashes()).filter(({ key }) => key.startsWith('n:'));
    const stored = (await Promise.all(buckets.map(({ key }) => plain.hvalsBuffer(key)))).flat();
    expect(stored.map(({ length }) => length < 100)).toEqual([true, true, true]);
  });

  test('what is refused after a move is listed by the dry run before it', async () => {
    const redis = servers.connect();
    await redis.packRoute('n', `${ROUTED}*`, { start: 'packed' });
    await redis.packRoute('before', 'b:*');
    const refused = REFUSED.filter((sample) => available.includes(nameOf(sample)));
    for (const [id, sample] of refused.entries()) {
      const command = new Trial(id, sample).command(ROUTED, fillers);
      await expect(redis.call(...command)).rejects.toMatchObject(failure('ROUTED_KEY'));
      await settle(redis.call(...command.map((word) => word.replace(ROUTED, 'b:'))));
    }
    const listed = async () => JSON.stringify(await redis.packMove('before', { dryRun: true })).toLowerCase();
    await until(async () => {
      const report = await listed();
      return refused.every((sample) => new RegExp(`"${nameOf(sample)}[ "]`).test(report));
    }, 5000);
  });
});
