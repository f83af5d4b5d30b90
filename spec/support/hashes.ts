import { sessionOf } from '../../lib/api/sessions';
import { repackQueueOf } from '../../lib/namespace/repack-queue';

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
