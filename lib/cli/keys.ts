/** In the namespace of a route, a key goes by what follows the prefix. Users may also type it as the application does. */
import type { Cluster, Redis } from 'ioredis';
import { sessionOf } from '../api/sessions';
import { compileGlob, literalStart } from '../format/glob';
import { openLayout } from './action';
import { UsageError } from './usage-error';

/** The route's prefix, with or without the `keyPrefix`, if the text starts with it. Otherwise empty. */
async function routePrefixIn(redis: Redis | Cluster, namespace: string, text: string): Promise<string> {
  const whole = (await openLayout(redis, namespace)).manifest.route?.prefix ?? '';
  const forms = [whole, whole.slice(sessionOf(redis).connection.prefix.length)];
  return forms.find((prefix) => text.startsWith(prefix)) ?? '';
}

/** The namespace's name for a key that was typed. */
export async function keyFor(redis: Redis | Cluster, namespace: string, typed: string): Promise<string> {
  const prefix = await routePrefixIn(redis, namespace, typed);
  const short = typed.slice(prefix.length);
  // The prefix may come twice in a key, as in sess:sess:abc.
  if (prefix === '' || !(await redis.packExists(namespace, typed))) return short;
  if (!(await redis.packExists(namespace, short))) return typed;
  const [one, other] = [typed, prefix + typed].map((key) => JSON.stringify(key));
  throw new UsageError(`Both ${one} and ${other} exist. Type ${JSON.stringify(short)} for the first, or ${other}`);
}

/** Tells which of the namespace's keys match a pattern that was typed. */
export async function matcherFor(
  redis: Redis | Cluster,
  namespace: string,
  pattern: string,
): Promise<(key: Buffer) => boolean> {
  const prefix = Buffer.from(await routePrefixIn(redis, namespace, literalStart(pattern).text));
  const matches = compileGlob(Buffer.from(pattern));
  return prefix.length === 0 ? matches : (key) => matches(key) || matches(Buffer.concat([prefix, key]));
}
