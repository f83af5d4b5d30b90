/** Says that a name matches no namespace, and which namespaces there are. */
import type { Cluster, Redis } from 'ioredis';
import { sessionOf } from '../api/sessions';
import { describe, ignoreRefusal, someOf } from '../errors';
import { Keyspace } from '../server/keyspace';
import { absence } from '../tools/maintain/stats';
import { findNamespaces, type Namespaces } from '../storage/namespaces';
import { openLayout } from './action';

export const namespacesOf = (redis: Redis | Cluster) => findNamespaces(new Keyspace(sessionOf(redis).connection));

/** The name may be the pattern of a route, in place of its namespace. */
function hint(name: string, namespaces: Namespaces, keyPrefix: string): string {
  const stem = (text: string) => text.replace(/[:*]+$/, '');
  for (const [other, { routePattern }] of namespaces) {
    if (routePattern === undefined || ![name, keyPrefix + name].map(stem).includes(stem(routePattern))) continue;
    return `The keys ${describe(routePattern)} are routed to the namespace ${describe(other)}`;
  }
  if (namespaces.size === 0) return 'Check the name, the database and the key prefix';
  return `This database has ${someOf([...namespaces.keys()].map(describe))}`;
}

/** What to tell the user if the namespace has neither a manifest nor data. */
export async function missingNamespace(redis: Redis | Cluster, name: string): Promise<string | undefined> {
  if (!(await absence(await openLayout(redis, name)))) return undefined;
  // A hint is no reason to fail, where the user may not scan.
  const namespaces: Namespaces = (await namespacesOf(redis).catch(ignoreRefusal)) ?? new Map();
  return `There is no namespace ${describe(name)}. ${hint(name, namespaces, sessionOf(redis).connection.prefix)}`;
}

/** Doing nothing to a mistyped name must not look like success. */
export async function requireNamespace(redis: Redis | Cluster, name: string): Promise<void> {
  const missing = await missingNamespace(redis, name);
  if (missing) throw new Error(missing);
}
