/** In the namespace of a route, a key goes by what follows the prefix. Users may also type it as the application does. */
import type { Cluster, Redis } from 'ioredis';
import { sessionOf } from '../api/sessions';
import { compileGlob, literalStart } from '../format/glob';
import { describe, ignoreRefusal } from '../errors';
import { covers } from '../tools/ordinary-keys';
import { type Context, inNamespace, openLayout, type Output } from './action';
import { namespacesOf } from './missing';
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
  if (prefix === '') return short;
  const layout = await openLayout(redis, namespace);
  const isCovered = (key: string) => layout.covers(layout.plainName(key) ?? key);
  if (!isCovered(typed)) return short;
  if (!isCovered(short)) return typed;
  // The prefix may come twice in a key, as in sess:sess:abc.
  if (!(await redis.packExists(namespace, typed))) return short;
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
  const matches = compileGlob(pattern);
  return prefix.length === 0 ? matches : (key) => matches(key) || matches(Buffer.concat([prefix, key]));
}

/** A key as it was typed, and where its entry is. */
export interface FoundKey {
  readonly typed: string;
  readonly namespace: string;
  readonly key: string;
}

/** Finds the routes of keys that are named as the application names them. A key that has none is left out. */
async function routedKeys(redis: Redis | Cluster, keys: string[]): Promise<FoundKey[]> {
  const found: FoundKey[] = [];
  for (const [namespace, { routePattern }] of (await namespacesOf(redis).catch(ignoreRefusal)) ?? []) {
    if (routePattern === undefined) continue;
    const matches = compileGlob(routePattern);
    for (const typed of keys) {
      const name = sessionOf(redis).connection.prefix + typed;
      if (!matches(Buffer.from(name)) || !covers(await openLayout(redis, namespace), Buffer.from(name))) continue;
      found.push({ typed, namespace, key: name.slice(literalStart(routePattern).text.length) });
    }
  }
  return found;
}

/** Runs a command whose arguments are either a namespace and its keys, or only keys that routes cover. */
export async function withKeys(
  context: Context,
  work: (keys: [FoundKey, ...FoundKey[]]) => Promise<Output>,
  takesMany = false,
) {
  const { redis, args } = context;
  const [first = '', ...rest] = args;
  const mayBeKeys = rest.length === 0 || (takesMany && (await redis.exists(`${first}:packhash`)) === 0);
  const routed = mayBeKeys ? await routedKeys(redis, args) : [];
  const isRouted = (key: string) => routed.some(({ typed }) => typed === key);
  if (rest.length > 0 && !isRouted(first)) {
    return inNamespace(context, async (_, namespace) => {
      const find = async (typed: string) => ({ typed, namespace, key: await keyFor(redis, namespace, typed) });
      return work((await Promise.all(rest.map(find))) as [FoundKey]);
    });
  }
  const stray = args.find((key) => !isRouted(key));
  if (stray === undefined) return work(routed as [FoundKey]);
  throw new Error(
    `No route covers ${describe(stray)}. For an ordinary key use redis-cli, and for a key of a namespace with no route name that namespace first`,
  );
}
