import { sessionOf } from '../../lib/api/sessions';
import { encodeHash } from '../../lib/format/hash';
import { repackQueueOf } from '../../lib/namespace/repack-queue';
import { range } from './harness';
import { giveModel } from './models';

export const HASHES = { types: ['string', 'hash'] };

/** Packs the hashes that a client has written, without waiting for them to rest. */
export const packNow = (client, namespace = 'n') => repackQueueOf(sessionOf(client).namespace(namespace)).packAll();

export const user = (i) => ({
  name: `User number ${i}`,
  email: `user${i}@example.com`,
  plan: ['free', 'pro', 'team'][i % 3],
  locale: 'en-GB',
  logins: String(i % 97),
  created: String(1.7e12 + i * 977),
});

/** Writes the hashes u:0, u:1 and so on through a client that routes them to `n`, and packs them with a stored model. */
export async function packUsers(redis, count) {
  const bytesOf = (i) => encodeHash(Object.entries(user(i)).flatMap((pair) => pair.map((text) => Buffer.from(text))));
  await giveModel(redis, 'n', range(600).map(bytesOf));
  await Promise.all(range(count).map((i) => redis.hset(`u:${i}`, user(i))));
  await packNow(redis);
}
