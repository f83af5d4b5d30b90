// A reader of formats 1 to 3 that follows docs/format.md, and shares no code with lib/.
// It favours the pages' wording over speed, and expects no writes while it reads.
const { createHash } = require('node:crypto');
const { inflateSync } = require('node:zlib');

const sha1 = (bytes) => createHash('sha1').update(bytes).digest();
const range = (count, from = 0) => Array.from({ length: count }, (_, i) => from + i);

const [END, ESCAPE, DIGITS] = [256, 257, 258];
const LAST_RESORT = range(257).map((symbol) => ({ symbol, weight: 1 }));

/** A context is a string with one character per mark. These two marks differ from every byte. */
const [ANY_DIGIT, START] = ['\u0100', '\u0101'];
const markOf = (symbol) =>
  symbol === DIGITS || (symbol >= 48 && symbol <= 57) ? ANY_DIGIT : String.fromCharCode(symbol);

/** The list of each state, by its context. */
function loadModel(bytes) {
  if (bytes[0] !== 1) throw new Error('Unknown model version');
  const [contexts, lists] = [['', START], new Map()];
  let list = [];
  for (let at = 1; at < bytes.length; at += 2) {
    const word = bytes.readUInt16BE(at);
    const [symbol, level, context] = [word >> 7, word & 63, contexts[lists.size]];
    const weight = (4 + (level & 3)) << (level >> 2);
    if ((word >> 6) & 1) contexts.push(context + markOf(symbol));
    const unlisted = range(10, 48).filter((digit) => !list.some((item) => item.symbol === digit));
    for (const one of symbol === DIGITS ? unlisted : [symbol]) list.push({ symbol: one, weight });
    if (symbol !== ESCAPE) continue;
    lists.set(context, list);
    list = [];
  }
  return lists;
}

function decodeWithModel(lists, bytes) {
  let at = 0;
  const read = () => {
    if (at - bytes.length === 6) throw new Error('Damage: a seventh byte of padding');
    return bytes[at++] ?? 0;
  };
  let width = 2 ** 48;
  let code = range(6).reduce((number) => number * 256 + read(), 0);

  function take(list) {
    const total = list.reduce((sum, { weight }) => sum + weight, 0);
    const unit = Math.floor(width / total);
    if (total === 0 || code >= unit * total) throw new Error('Damage: no such symbol');
    const { symbol } = list.find(({ weight }) => {
      width = unit * weight;
      if (code < width) return true;
      code -= width;
      return false;
    });
    while (width < 2 ** 40) [width, code] = [width * 256, code * 256 + read()];
    return symbol;
  }

  function nextSymbol(history) {
    const excluded = new Set();
    // The state and its fallbacks are the suffixes of the history that are contexts, the longest first.
    const states = range(history.length + 1).flatMap((from) => [lists.get(history.slice(from)) ?? []]);
    for (const list of [...states.filter(({ length }) => length > 0), LAST_RESORT]) {
      const symbol = take(list.filter((item) => !excluded.has(item.symbol)));
      if (symbol !== ESCAPE) return symbol;
      for (const item of list) if (item.symbol !== ESCAPE) excluded.add(item.symbol);
    }
  }

  const value = [];
  for (let history = START, symbol; (symbol = nextSymbol(history)) !== END;) {
    if (value.push(symbol) > 2 ** 20) throw new Error('Damage: too long');
    history = (history + markOf(symbol)).slice(-64);
  }
  const padding = at - bytes.length;
  if (padding < 5 || (padding === 5 && code >= 2 ** 40)) throw new Error('Damage: the code ends wrongly');
  return Buffer.from(value);
}

function fnv1a(key) {
  const text = key.toString();
  const units = Buffer.from(text).equals(key) ? range(text.length).map((i) => text.charCodeAt(i)) : [...key];
  return units.reduce((hash, unit) => Math.imul(hash ^ unit, 0x01000193) >>> 0, 0x811c9dc5);
}

const fromHex = (text) => Buffer.from(text.replaceAll('-', ''), 'hex');
const counted = (text) => Buffer.concat([Buffer.of(text.length / 2), fromHex(text)]);
function fromUlid(text) {
  const digits = [...text].map((digit) => BigInt('0123456789ABCDEFGHJKMNPQRSTVWXYZ'.indexOf(digit)));
  const number = digits.reduce((sum, digit) => sum * 32n + digit);
  return fromHex(number.toString(16).padStart(32, '0'));
}

const COMPACT_FORMS = [
  [0xf9, /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/, fromHex],
  [0xfa, /[\dA-F]{8}(-[\dA-F]{4}){3}-[\dA-F]{12}$/, fromHex],
  [0xfb, /[0-7][\dA-HJKMNP-TV-Z]{25}$/, fromUlid],
  [0xfc, /(?=\d*[a-f])([\da-f]{2}){8,64}$/, counted],
  [0xfd, /(?=\d*[A-F])([\dA-F]{2}){8,64}$/, counted],
];

function fieldOf(key, compactKeys) {
  const text = key.toString();
  const [best] = (compactKeys && Buffer.from(text).equals(key) ? COMPACT_FORMS : [])
    .map(([tag, pattern, pack]) => ({ tag, pack, match: pattern.exec(text) }))
    .filter(({ match }) => match)
    .sort((a, b) => a.match.index - b.match.index);
  if (!best) return key[0] >= 0xf8 ? Buffer.concat([Buffer.of(0xf8), key]) : key;
  return Buffer.concat([Buffer.of(best.tag), best.pack(best.match[0]), Buffer.from(text.slice(0, best.match.index))]);
}

/** The slot that Redis Cluster gives a key: the CRC-16 of its hash tag, or of all of it. */
function slotOf(key) {
  const text = key.toString('latin1');
  let crc = 0;
  for (const byte of Buffer.from(/^[^{]*\{([^}]+)\}/.exec(text)?.[1] ?? text, 'latin1')) {
    crc ^= byte << 8;
    for (let bit = 0; bit < 8; bit++) crc = ((crc << 1) ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff;
  }
  return crc % 16384;
}

const tags = new Map();
let tried = 0;
function tagOf(slot) {
  for (; !tags.has(slot); tried++) {
    const tag = tried.toString(36);
    if (!tags.has(slotOf(tag))) tags.set(slotOf(tag), tag);
  }
  return tags.get(slot);
}

/** Reads the namespace `ns` with ordinary commands. Keys are Buffers or strings. */
async function openReader(redis, ns) {
  const { packhash, buckets, compactKeys, ownNames, dictionaries, route } = JSON.parse(
    await redis.get(`${ns}:packhash`),
  );
  if (packhash > 4 || compactKeys > 1) throw new Error('Unknown format');
  const models = new Map();

  function bucketOf(key) {
    if (!route?.bySlot) return `${ns}:${ownNames ? 'packhash:' : ''}${fnv1a(key) % buckets}`;
    const slot = slotOf(Buffer.concat([Buffer.from(route.prefix), key]));
    return `${ns}:${slot}{${tagOf(slot)}}`;
  }

  async function find(key) {
    const [bucket, field] = [bucketOf(key), fieldOf(key, compactKeys)];
    if ((await redis.type(bucket)) !== 'string') return redis.hgetBuffer(bucket, field);
    const header = await redis.getBuffer(bucket);
    if (!/^ff504b48(0[12]0[0-3]|03[01])/.test(header.toString('hex'))) throw new Error('Unknown header');
    const leaves = header.readUInt32BE(6);
    const span = 2 ** leaves.toString(2).length;
    const index = sha1(field).readUInt32BE(0) % span;
    const leaf = `${bucket}{${bucket}}${index < leaves ? index : index - span / 2}`;
    const flags = header[5];
    const listpacks = [...(flags & 4 ? [`${leaf}~`] : []), ...(flags & 8 ? [] : [leaf])];
    for (const hash of listpacks.flatMap((name) => (flags & 1 ? [name, `${name}+`] : [name]))) {
      const found = await redis.hgetBuffer(hash, field);
      if (found) return found;
    }
    return null;
  }

  /** The stored value without its deadline, or null. */
  async function stored(key) {
    const found = await find(Buffer.from(key));
    if (found?.[0] !== 0xf9) return found;
    const [seconds, microseconds] = await redis.time();
    return seconds * 1000 + Math.floor(microseconds / 1000) > found.readUIntBE(1, 6) ? null : found.subarray(7);
  }

  async function decode(bytes) {
    const [tag, rest] = [bytes[0] ?? 0, bytes.subarray(1)];
    if (tag < 0xf8) return bytes;
    if (tag === 0xf8) return rest;
    if (tag === 0xfc) return inflateSync(rest);
    if (tag === 0xfa) {
      const dictionary = dictionaries
        .map((text) => Buffer.from(text, 'base64'))
        .find((one) => adler32(one) === rest.readUInt32BE(0));
      return inflateSync(Buffer.concat([Buffer.of(0x78, 0xf9), rest]), { dictionary });
    }
    if (tag !== 0xfb) throw new Error('Unknown tag');
    const id = rest.toString('hex', 0, 3);
    if (!models.has(id)) models.set(id, redis.getBuffer(`${ns}:packhash:model:${id}`).then(loadModel));
    return decodeWithModel(await models.get(id), rest.subarray(3));
  }

  async function get(key) {
    const plain = route && (await redis.getBuffer(Buffer.concat([Buffer.from(route.prefix), Buffer.from(key)])));
    return plain ?? stored(key).then((bytes) => bytes && decode(bytes));
  }

  /** The fields and values of a packed hash, in turn. */
  async function fields(key) {
    const found = await stored(key);
    if (found?.[0] !== 0xfd) return [];
    // eslint-disable-next-line no-control-regex
    const [marks, escapes] = [/[\x1e\x1f]/, /\x1b(.)/gs];
    const items = (await decode(found.subarray(1))).toString('latin1').split(marks).slice(0, -1);
    const unescape = (_, next) => String.fromCharCode(next.charCodeAt(0) - 0x40);
    return items.map((item) => Buffer.from(item.replace(escapes, unescape), 'latin1'));
  }

  return { get, stored, fields };
}

function adler32(bytes) {
  const [a, b] = bytes.reduce(([low, high], byte) => [(low + byte) % 65521, (high + low + byte) % 65521], [1, 0]);
  return b * 65536 + a;
}

/** The bytes that these keys' values are stored in, without their deadlines. */
async function storedValues(redis, ns, keys) {
  const { stored } = await openReader(redis, ns);
  return Promise.all(keys.map(stored));
}

module.exports = { openReader, storedValues };
