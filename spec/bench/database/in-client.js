// What an application would store if it compressed each value itself.
const { strictEqual } = require('node:assert');
const { deflateRawSync, inflateRawSync } = require('node:zlib');
const wasm = require('@bokuweb/zstd-wasm');
const { drive } = require('../measure');
const { trainZstd } = require('../zstd');

/** The values that the application's own code can reach. The rate limiter and the queue read theirs in Lua. */
const PATTERNS = ['sess:*', 'cache:product:*', 'cache:page:*', 'token:*', 'user:*', 't:*:key:*', 't:*:cart:*'];

const SAMPLES = 2000;
const ZSTD_MAGIC = Buffer.from('28b52ffd', 'hex');

// A codec takes sample values, and gives `encode` and `decode`. Neither stores a checksum or a magic number.

const deflate = () => ({ encode: (value) => deflateRawSync(value, { level: 9 }), decode: inflateRawSync });

let loaded;

async function zstd(samples) {
  await (loaded ??= wasm.init());
  const [dictionary, encoder, decoder] = [trainZstd(samples), wasm.createCCtx(), wasm.createDCtx()];
  return {
    encode: (value) => Buffer.from(wasm.compressUsingDict(encoder, value, dictionary, 9).subarray(ZSTD_MAGIC.length)),
    decode: (stored) => Buffer.from(wasm.decompressUsingDict(decoder, Buffer.concat([ZSTD_MAGIC, stored]), dictionary)),
  };
}

/** Rewrites every value with a codec made for its kind of key. A hash becomes one string of compressed JSON. */
async function compressValues(redis, makeCodec) {
  for (const pattern of PATTERNS) {
    const keys = await redis.keys(pattern);
    const isHash = (await redis.type(keys[0])) === 'hash';
    const read = async (key) => (isHash ? Buffer.from(JSON.stringify(await redis.hgetall(key))) : redis.getBuffer(key));
    const { encode, decode } = await makeCodec(await Promise.all(keys.slice(0, SAMPLES).map(read)));
    await drive(keys.length, 256, async (i) => {
      const value = await read(keys[i]);
      await redis.set(keys[i], encode(value), 'KEEPTTL');
      if (i % 100 === 0) strictEqual(String(decode(await redis.getBuffer(keys[i]))), String(value));
    });
  }
}

module.exports = { compressValues, deflate, zstd };
