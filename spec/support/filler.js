// One of eight processes that race to create a namespace, each with its own estimate. Prints the bucket count.
const { setTimeout: sleep } = require('node:timers/promises');
const { Redis } = require(process.env.IOREDIS === '5' ? 'ioredis5' : 'ioredis');
const { withPack } = require('../../dist');

async function main(url, worker) {
  const redis = withPack(new Redis(url));
  await redis.incr('arrived');
  while ((await redis.get('arrived')) < 8) await sleep(1);
  const { buckets } = await redis.packDefine('n', { expectedKeys: 400 * (Number(worker) + 1) });
  await Promise.all(Array.from({ length: 1500 }, (_, i) => redis.packSet('n', `${worker}:${i}`, 'x'.repeat(i % 80))));
  console.log(buckets);
  await redis.quit();
}

main(...process.argv.slice(2));
