// Parts of key names and values that look random, and are the same in each run.
import { createHash } from 'node:crypto';

export const random = (seed, length) => createHash('shake256', { outputLength: length }).update(String(seed)).digest();
export const uuid = (i) =>
  random(i, 16)
    .toString('hex')
    .replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
export const token = (i) => random(i, 24).toString('base64url');
export const name = (i) => String.fromCharCode(...random(i, 7).map((byte) => 103 + (byte % 20)));

export const user = (i) => ({
  name: name(i),
  email: `${name(i)}@example.com`,
  plan: ['free', 'pro', 'team'][i % 3],
  locale: 'en-GB',
  created: 1.7e9 + i * 977,
  logins: i % 300,
  verified: i % 2,
  theme: i % 5 ? 'light' : 'dark',
  avatar: `https://images.example.com/avatars/large/${uuid(i)}.png`,
});

/** The fields of a job of BullMQ. */
export const job = (i) => ({ name: 'send', data: `{"to":${i}}`, opts: '{"attempts":0}', timestamp: 1.7e12 + i });
