// De-duplicates webhook deliveries: every worker gets every event, and exactly one of them handles it.
import { randomUUID } from 'node:crypto';
import { Redis } from 'ioredis';
import 'ioredis-packhash';
import { run } from './support/run';

const ONE_DAY = 24 * 60 * 60;

run(async (url) => {
  const workers = Array.from({ length: 4 }, () => new Redis(url, { enableAutoPipelining: true }));
  await Promise.all(workers.map((redis) => redis.packDefine('webhooks', { compactKeys: true })));

  const events = Array.from({ length: 1000 }, () => `evt_${randomUUID()}`);
  let handled = 0;
  const deliver = async (redis: Redis, event: string) => {
    if ((await redis.packSet('webhooks', event, 1, 'EX', ONE_DAY, 'NX')) === 'OK') handled++;
  };
  await Promise.all(events.flatMap((event) => workers.map((redis) => deliver(redis, event))));

  console.log(`${events.length * workers.length} deliveries of ${events.length} events, ${handled} handled`);
  await Promise.all(workers.map((redis) => redis.quit()));
});
