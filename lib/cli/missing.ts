/** Says that a name matches nothing, and which name may have been meant. */
import type { Cluster, Redis } from 'ioredis';
import { sessionOf } from '../api/sessions';
import { isRefusal, describe } from '../errors';
import { Keyspace } from '../server/keyspace';
import { belongsTo, findNamespaces, type Namespaces } from '../tools/namespaces';
import { absence } from '../tools/maintain/stats';
import { openLayout } from './action';

/** SCAN gives keys in no order, so the first ones show every common prefix. */
const MOST_KEYS_SEEN = 20_000;

const CHECK = 'Check the name, the database and the key prefix';

/** The Levenshtein distance, ignoring case. */
function distance(from: string, to: string): number {
  const target = to.toLowerCase().split('');
  let row = [0, ...target.map((_, i) => i + 1)];
  for (const character of from.toLowerCase().split('')) {
    const above = row;
    row = [(above[0] ?? 0) + 1];
    for (const [i, other] of target.entries()) {
      row.push(Math.min((above[i] ?? 0) + Number(character !== other), (above[i + 1] ?? 0) + 1, (row[i] ?? 0) + 1));
    }
  }
  return row.at(-1) ?? 0;
}

function nearest(wanted: string, names: Iterable<string>): string | undefined {
  let [best, least]: [string | undefined, number] = [undefined, Infinity];
  for (const name of names) {
    const edits = distance(wanted, name);
    if (edits < least) [best, least] = [name, edits];
  }
  return best;
}

/** A hint is no reason to fail, so there is none where the user may not scan. */
function unlessDenied(error: unknown): never[] {
  if (isRefusal(error)) return [];
  throw error;
}

export function namespacesOf(redis: Redis | Cluster): Promise<Namespaces> {
  const { connection } = sessionOf(redis);
  return findNamespaces(new Keyspace(connection), Buffer.byteLength(connection.prefix));
}

/** The namespace that `name` may stand for: the one whose route it names, or one that is spelled much like it. */
function suggest(name: string, namespaces: Namespaces, keyPrefix: string): string {
  const stem = (text: string) => text.replace(/[:*]+$/, '');
  for (const [other, { routePrefix }] of namespaces) {
    if (routePrefix === undefined || ![name, keyPrefix + name].map(stem).includes(stem(routePrefix))) continue;
    return `The keys ${describe(`${routePrefix}*`)} are routed to the namespace ${describe(other)}`;
  }
  const isAlike = (other: string) =>
    other.includes(name) || name.includes(other) || distance(name, other) <= Math.max(name.length, other.length) / 2;
  const other = nearest(name, [...namespaces.keys()].filter(isAlike));
  return other === undefined ? CHECK : `The nearest is ${describe(other)}`;
}

/** What to tell the user if the namespace has neither a manifest nor data. */
export async function missingNamespace(redis: Redis | Cluster, name: string): Promise<string | undefined> {
  if (!(await absence(await openLayout(redis, name)))) return undefined;
  const namespaces = new Map(await namespacesOf(redis).catch(unlessDenied));
  return `There is no namespace ${describe(name)}. ${suggest(name, namespaces, sessionOf(redis).connection.prefix)}`;
}

/** Each start of a string key that ends in a separator. */
async function prefixesOf(redis: Redis | Cluster): Promise<Set<string>> {
  const { connection } = sessionOf(redis);
  const namespaces = await namespacesOf(redis);
  const prefixes = new Set<string>();
  let seen = 0;
  for await (const page of new Keyspace(connection).scan('*', 'string')) {
    for (const key of page.map((name) => name.toString('utf8', Buffer.byteLength(connection.prefix)))) {
      if (belongsTo(namespaces, key)) continue;
      for (const { index } of key.slice(0, 100).matchAll(/[:/|_.=#-]/g)) prefixes.add(key.slice(0, index + 1));
    }
    if ((seen += page.length) >= MOST_KEYS_SEEN) break;
  }
  return prefixes;
}

/** What to tell the user after an import that found no string key. */
export async function missingKeys(redis: Redis | Cluster, prefix: string, match?: string): Promise<string> {
  const found = `No plain string key starts with ${describe(prefix)}`;
  const other = nearest(prefix, await prefixesOf(redis).catch(unlessDenied));
  const hint = other === undefined ? CHECK : `The nearest prefix is ${describe(other)}`;
  if (match === undefined) return `${found}. ${hint}`;
  const aboutMatch = 'The pattern is compared with the whole key, prefix included';
  return `${found} and matches ${describe(match)}. ${other === prefix || prefix === '' ? aboutMatch : hint}`;
}
