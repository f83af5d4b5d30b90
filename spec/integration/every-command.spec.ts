// Every command of the server that takes a key, on routed keys in every form, against plain keys on the same server.
import { settle } from '../support/commands';
import { Deployment, failure, SOAK, TOPOLOGIES, until, useDeployment, useShortWaits } from '../support/harness';
import { HASHES, packNow } from '../support/hashes';
import { KINDS, REFUSED, SAMPLES, VOLATILE } from '../support/samples';

const [ROUTED, PLAIN] = ['k:', 'p:'];
const LIFETIME = 5_000_000;
const COMPRESSIBLE = 'compresses well. '.repeat(70);

/** What the key under test is. Any other key of the command is an ordinary key of the kind that the command expects. */
const FORMS = ['absent', 'expected kind', 'ordinary string', 'packed', 'compressed', 'packed hash'];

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

const nameOf = (sample) => sample.split(' ')[0];
const kindsOf = (sample) => [...sample.matchAll(/\$(\w+)/g)].map(([, kind]) => kind);

/** The server's commands and subcommands that take keys, as `get` and `object encoding`. */
async function commandsWithKeys(admin) {
  const rows = (await admin.command()).flatMap((row) => (row[9]?.length ? row[9] : [row]));
  const isKey = (spec) => !JSON.stringify(spec).includes('not_key');
  return rows
    .filter(([, , flags, first, , , , , specs]) =>
      specs?.length ? specs.some(isKey) : first > 0 || flags.includes('movablekeys'),
    )
    .map(([name]) => name.toLowerCase().replace('|', ' '));
}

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

/** How to read a key of each type. Other types are compared by their dumps, which for these would hold times. */
const READS = { string: ['get'], hash: ['hgetall'], stream: ['xrange', '-', '+'], vectorset: ['vrange', '-', '+'] };

/** One call of a sample, with one of its keys in one form. */
class Trial {
  constructor(
    public id,
    public sample,
    public position,
    public form,
    public way,
  ) {}

  keys(prefix) {
    return kindsOf(this.sample).map((_, i) => `${prefix}{${this.id % 7}}${this.id}.${i}`);
  }

  command(prefix, fillers) {
    const keys = this.keys(prefix);
    return this.sample.split(' ').map((word) => (word[0] === '$' ? keys.shift() : (fillers[word] ?? word)));
  }

  /** Makes its keys. Only `packer` packs what it writes. */
  create(prefix, plain, packer) {
    return this.keys(prefix).flatMap((key, i) => {
      const form = i === this.position ? this.form : 'expected kind';
      const content = KINDS[kindsOf(this.sample)[i]];
      if (form === 'absent') return [];
      if (form === 'packed hash') {
        const [name, ...args] = KINDS.hash[0].split(' ');
        return [packer.call(name, key, ...args), packer.pexpire(key, LIFETIME)];
      }
      if (form === 'expected kind' && Array.isArray(content)) {
        const commands = content.map((line) => (line.includes('$') ? line : line.replace(' ', ' $ ')).split(' '));
        const run = (words) => plain.call(...words.map((word) => (word === '$' ? key : word)));
        // On a Cluster, ioredis 5 sends XGROUP to any node, so the next command would pass it.
        const made = commands.reduce((before, words) => before.then(() => run(words)), Promise.resolve());
        return made.then(() => plain.pexpire(key, LIFETIME));
      }
      const value = form === 'compressed' ? COMPRESSIBLE : Array.isArray(content) ? KINDS.text : content;
      return (['packed', 'compressed'].includes(form) ? packer : plain).set(key, value, 'PX', LIFETIME);
    });
  }

  contents(prefix, redis) {
    const read = async (key) => {
      const [type, ttl] = await Promise.all([redis.type(key), redis.ttl(key)]);
      const [name, ...args] = READS[type] ?? ['dump'];
      const value = type === 'none' ? null : await redis.callBuffer(name, key, ...args);
      // PFCOUNT caches its result in these bytes of an ordinary key. A read of a packed key keeps nothing.
      if (this.sample.startsWith('pfcount ') && type === 'string' && value.length > 16) value.fill(0, 8, 16);
      return [type, ttl < 0 ? Number(ttl) : Number(ttl).toPrecision(2), comparable('', value)];
    };
    return Promise.all(this.keys(prefix).map(read));
  }
}

const outside = new Deployment();
let available, samples, fillers;

beforeAll(async () => {
  const { admin, host, port } = (await outside.start()).target;
  available = await commandsWithKeys(admin);
  samples = SAMPLES.filter((sample) => available.some((name) => nameOf(name) === nameOf(sample)));
  // A routed key takes these options even where the server does not.
  for (const probe of ['set model 1 IFEQ 1', 'expire model 1 GT']) {
    const option = probe.split(' ')[3];
    await admin
      .call(...probe.split(' '))
      .catch(() => (samples = samples.filter((sample) => !sample.includes(` ${option}`))));
  }
  await admin.set('model', KINDS.text);
  const digest = available.includes('digest') ? await admin.call('digest', 'model') : '0';
  fillers = { '%dump': await admin.dumpBuffer('model'), '%digest': digest, '%host': host, '%port': port, '%empty': '' };
});
afterAll(() => outside.stop());

/** The ways take turns, and each setup starts with another. With SOAK, each form of each key is tried in every way. */
function trialsOf(sample, counter) {
  const names = Object.keys(WAYS);
  return kindsOf(sample).flatMap((_, position) =>
    FORMS.flatMap((form) =>
      names
        .slice(0, SOAK ? names.length : 1)
        .map(() => new Trial(++counter.id, sample, position, form, names[counter.id % names.length])),
    ),
  );
}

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
        const trials = trialsOf(sample, counter);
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
          const [theirs, ours] = [0, 1].map((side) => JSON.stringify([replies[i][side], contents[i][side]]));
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
