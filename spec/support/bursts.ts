// Random bursts of commands on a few keys, which are called without waiting for replies, and what plain keys reply.
import { createHash } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { packed, settle } from './commands';
import { range, seeded, sleep } from './harness';

export const ROUTE = ['routed', 'k:*'] as const;

/** Bytes that do not compress. */
export function noise(length) {
  const random = seeded(length);
  return Buffer.from(range(length).map(() => random(256)));
}

/** On a Cluster, one pipeline or transaction keeps to one tag. These two are on different nodes. */
const TAGS = ['{a}', '{b}'];

/** `name` is the plain key. A key with a `namespace` takes pack commands, and one that `isNamed` takes ordinary ones. */
const keysOf = (tag) => [
  ...range(2).map((i) => ({ name: `k:${tag}${i}`, namespace: ROUTE[0], field: `${tag}${i}`, isNamed: true })),
  { name: `plain${tag}:0`, namespace: `unrouted${tag}`, field: '0' },
  { name: `other:${tag}`, isNamed: true },
];

const HOUR = 3600;
const LARGE = [noise(40_000), 'compresses well. '.repeat(2500)];

/** Each command gives its arguments after the key. Lifetimes are whole hours, so that none ends during a test. */
const WRITES = {
  set: ({ value, seconds, pick }) => [value, ...pick([[], [], ['EX', seconds], ['KEEPTTL'], ['NX'], ['XX'], ['GET']])],
  getset: ({ value }) => [value],
  setnx: ({ value }) => [value],
  incrby: ({ number }) => [number],
  mset: ({ value }) => [value],
};
const WITH_PACK_FORM = {
  ...WRITES,
  ...Object.fromEntries(
    ['get', 'getBuffer', 'mget', 'getdel', 'strlen', 'exists', 'del', 'ttl', 'persist'].map((name) => [name, () => []]),
  ),
  expire: ({ seconds }) => [seconds],
};
const ON_REAL_STRINGS = { append: ({ number }) => [number], getrange: () => [-8, -1] };
const ON_OTHER_TYPES = {
  hset: ({ number }) => ['f', number],
  hincrby: ({ number }) => ['f', number],
  hget: () => ['f'],
  rpush: ({ number }) => [number],
  lpop: () => [],
};
const COMMANDS = { ...WITH_PACK_FORM, ...ON_REAL_STRINGS, ...ON_OTHER_TYPES };
const MANY_KEYS = ['mget', 'mset', 'del', 'exists'];

function randomStep(random, tag) {
  const pick = (items) => items[random(items.length)];
  const all = keysOf(tag);
  const key = pick([all[0], all[0], ...all]);
  const isPack = !key.isNamed || (key.namespace && random(4) === 0);
  const kind = isPack
    ? WITH_PACK_FORM
    : pick([WRITES, WITH_PACK_FORM, WITH_PACK_FORM, ON_OTHER_TYPES, ON_REAL_STRINGS]);
  const name = pick(Object.keys(kind));
  const beside = all.filter((other) => (isPack ? other.namespace === key.namespace : other.isNamed));
  const number = 1 + random(999);
  const value = pick([number, number, number, `text ${number}`, ...LARGE]);
  const args = COMMANDS[name]({ pick, number, value, seconds: number * HOUR });
  return { name, isPack, args, keys: MANY_KEYS.includes(name) && random(2) ? [key, pick(beside)] : [key] };
}

/** Mostly none, so that calls are made in one go, but also after earlier ones have left or been answered. */
const PAUSES = { none: undefined, microtask: () => Promise.resolve(), turn: () => nextTurn() };

/** Groups of steps, each made as direct calls, as a pipeline or as a transaction. */
export function randomBurst(random, { enableAutoPipelining }) {
  const pick = (items) => items[random(items.length)];
  const all = ['calls', 'pipeline', 'multi'];
  const allowed = pick([all, all, all, ...all.map((way) => [way])]);
  const ways = range(1 + random(6)).map(() => pick(allowed));
  // In plain ioredis too, a pipeline passes calls that wait in an auto-pipeline. So those calls are made last.
  if (enableAutoPipelining) ways.sort((one, other) => Number(one === 'calls') - Number(other === 'calls'));
  return ways.map((way) => {
    const tag = pick([TAGS[0], ...TAGS]);
    const steps = range(1 + random(5)).map(() => randomStep(random, tag));
    return { way, steps, pause: pick(['none', 'none', 'none', ...Object.keys(PAUSES)]) };
  });
}

/** Turns a step into a method's name and arguments. */
export const asPlain = ({ name, keys, args }) => [name, ...keys.flatMap((key) => [key.name, ...args])];
export const asGiven = (step) => {
  const { name, isPack, keys, args } = step;
  return isPack ? [packed(name), keys[0].namespace, ...keys.flatMap((key) => [key.field, ...args])] : asPlain(step);
};

/** Makes a value fit on one line, without making two values look the same. */
function show(value) {
  if (Array.isArray(value)) return `[${value.map(show).join(', ')}]`;
  if (!(Buffer.isBuffer(value) || typeof value === 'string')) return JSON.stringify(value);
  const text = value.length > 80 ? `${value.length} long, ${digest(value)}` : JSON.stringify(value.toString());
  return Buffer.isBuffer(value) ? `<${text}>` : text;
}

const showTtl = (ttl) => (ttl > 0 ? `${Math.round(ttl / HOUR)} h` : show(ttl));

const digest = (value) => createHash('sha1').update(value).digest('hex').slice(0, 8);

function start(redis, way, calls) {
  if (way === 'calls') return calls.map(([name, ...args]) => redis[name](...args));
  const results = calls.reduce((pipeline, [name, ...args]) => pipeline[name](...args), redis[way]()).exec();
  return calls.map((_, i) => results.then((all) => (all[i][0] ? Promise.reject(all[i][0]) : all[i][1])));
}

const NO_REPLY_MS = 20_000;

/** Makes the calls of a burst, and only then waits for the replies. Resolves to a line for each call, with its reply. */
export async function play(redis, burst, asCall) {
  const timer = new AbortController();
  const late = sleep(NO_REPLY_MS, 'NO REPLY', { signal: timer.signal }).catch(() => {});
  const lines = [];
  for (const [group, { way, steps, pause }] of burst.entries()) {
    const replies = start(redis, way, steps.map(asCall));
    for (const [i, step] of steps.entries()) {
      const line = (reply) => {
        const shown = (step.name === 'ttl' ? showTtl : show)(reply);
        const [name, ...args] = asGiven(step);
        return `${way} ${group}: ${name}(${args.map(show).join(', ')}) -> ${shown}`;
      };
      lines.push(Promise.race([settle(replies[i]), late]).then(line));
    }
    if (PAUSES[pause]) {
      lines.push(`pause for a ${pause}`);
      await PAUSES[pause]();
    }
  }
  return Promise.all(lines).finally(() => timer.abort());
}

/** A line for each key, with its value and its TTL. */
export function contents(redis, asCall) {
  const describe = async (key) => {
    const read = (name, ...args) => {
      const [method, ...rest] = asCall({ name, args, keys: [key], isPack: !key.isNamed });
      return redis[method](...rest);
    };
    const [type, ttl, [string]] = await Promise.all([key.isNamed && read('type'), read('ttl'), read('mgetBuffer')]);
    const value = type === 'hash' ? await read('hgetall') : type === 'list' ? await read('lrange', 0, -1) : string;
    return `${key.name} holds ${show(value)}, TTL ${showTtl(ttl)}`;
  };
  return Promise.all(TAGS.flatMap(keysOf).map(describe));
}
