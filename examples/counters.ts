// Counts page views, and limits each visitor to three requests a minute.
import { Redis } from 'ioredis';
import 'ioredis-packhash';
import { run } from './support/run';

async function isAllowed(redis: Redis, visitor: string): Promise<boolean> {
  const results = await redis.multi().packIncr('requests', visitor).packExpire('requests', visitor, 60, 'NX').exec();
  return Number(results?.[0]?.[1]) <= 3;
}

run(async (url) => {
  const redis = new Redis(url);
  for (const page of ['/', '/pricing', '/', '/', '/pricing']) {
    if (await isAllowed(redis, 'visitor-1')) await redis.packIncr('views', page);
    else console.log(`${page} refused for ${await redis.packTtl('requests', 'visitor-1')} s`);
  }
  for await (const [page, views] of redis.packEntries('views')) console.log(`${page} viewed ${views} times`);
  await redis.quit();
});
