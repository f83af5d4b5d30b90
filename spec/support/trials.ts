// The samples of every command, each tried with its keys in every form.
import { SOAK } from './harness';
import { KINDS, SAMPLES } from './samples';

export const [ROUTED, PLAIN] = ['k:', 'p:'];
const LIFETIME = 5_000_000;
export const COMPRESSIBLE = 'compresses well. '.repeat(70);

/** What the key under test is. Any other key of the command is an ordinary key of the kind that the command expects. */
export const FORMS = ['absent', 'expected kind', 'ordinary string', 'packed', 'compressed', 'packed hash'];

export const nameOf = (sample) => sample.split(' ')[0];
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

/** How to read a key of each type. Other types are compared by their dumps, which for these would hold times. */
const READS = { string: ['get'], hash: ['hgetall'], stream: ['xrange', '-', '+'], vectorset: ['vrange', '-', '+'] };

/** One call of a sample, with one of its keys in one form. */
export class Trial {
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
      return [type, ttl < 0 ? Number(ttl) : Number(ttl).toPrecision(2), value];
    };
    return Promise.all(this.keys(prefix).map(read));
  }
}

/** The commands of a server that take keys, the samples that it can run, and what fills them in. */
export async function samplesFor({ admin, host, port }) {
  const available = await commandsWithKeys(admin);
  let samples = SAMPLES.filter((sample) => available.some((name) => nameOf(name) === nameOf(sample)));
  // A routed key takes these options even where the server does not.
  for (const probe of ['set model 1 IFEQ 1', 'expire model 1 GT']) {
    const option = probe.split(' ')[3];
    await admin
      .call(...probe.split(' '))
      .catch(() => (samples = samples.filter((sample) => !sample.includes(` ${option}`))));
  }
  await admin.set('model', KINDS.text);
  const digest = available.includes('digest') ? await admin.call('digest', 'model') : '0';
  const fillers = {
    '%dump': await admin.dumpBuffer('model'),
    '%digest': digest,
    '%host': host,
    '%port': port,
    '%empty': '',
  };
  return { available, samples, fillers };
}

/** The ways take turns, and each setup starts with another. With SOAK, each form of each key is tried in every way. */
export function trialsOf(sample, counter, names) {
  return kindsOf(sample).flatMap((_, position) =>
    FORMS.flatMap((form) =>
      names
        .slice(0, SOAK ? names.length : 1)
        .map(() => new Trial(++counter.id, sample, position, form, names[counter.id % names.length])),
    ),
  );
}
