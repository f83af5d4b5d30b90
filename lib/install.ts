import type { ClientContext } from 'ioredis';
import * as ioredis from 'ioredis';
import { createMixin } from './api/mixin';
import type { PackCommands } from './api/types';
import { packRoute, WITH_PACK } from './routes/pack-route';
import { describe, PackError } from './errors';
import { TOOLS } from './tools/calls';
import type { PackTools } from './tools/types';

/** One context for all clients, so that overloads still resolve on a `Redis | Cluster`. */
type Kind<Context extends ClientContext> = Context extends { type: 'pipeline' } ? Context : { type: 'default' };

declare module 'ioredis' {
  interface RedisCommander<Context extends ClientContext>
    extends PackCommands<Kind<Context>>, PackTools<Kind<Context>> {}
}

/**
 * A `Redis` or a `Cluster`, of any copy of ioredis.
 *
 * @example
 * const openUsers = (client: PackClient) => new PackHash(client, { namespace: 'users' });
 */
export interface PackClient {
  pipeline(): object;
  defineCommand(name: string, definition: { lua: string }): void;
}

const mixin = createMixin(TOOLS, { packRoute, [WITH_PACK]: (node) => withPack(node as PackClient) });

/** Under a mock of ioredis, some of its classes may be missing. */
const prototypeOf = (Class: unknown) => (Class as { prototype?: object } | undefined)?.prototype ?? {};

for (const Class of [ioredis.default, ioredis.Redis, ioredis.Cluster]) mixin.addToClient(prototypeOf(Class));
mixin.addToPipeline(prototypeOf(ioredis.Pipeline));

/** The prototype of ioredis's own class behind a client, which may be of a subclass. `duplicate()` gives that class. */
function basePrototype(client: object): object {
  let base = Object.getPrototypeOf(client) as object;
  for (let at: object | null = base; at; at = Object.getPrototypeOf(at) as object | null) {
    if (Object.hasOwn(at, 'duplicate')) base = at;
  }
  return base;
}

/**
 * Adds the pack commands to a client of another copy of ioredis, or of iovalkey, and to all other clients of its class.
 * Returns the same client. The ioredis that this package imports does not need it.
 *
 * @example
 * const valkey = withPack(new Valkey());
 * await valkey.packSet('users', 42, 'Ada');
 */
export function withPack<Client extends PackClient>(client: Client): Client & PackCommands & PackTools {
  const given = client as Partial<PackClient & PackCommands> | undefined;
  if (typeof (given?.defineCommand ?? given?.packGet) !== 'function') {
    // connect-redis and rate-limit-redis take their client inside the options.
    const isOptions = ['client', 'sendCommand'].some((name) => Object.hasOwn(given ?? {}, name));
    const hint = isOptions ? '. Pass the client itself as the first argument, and any options after it' : '';
    throw new PackError('INVALID_ARGUMENT', `Expected an ioredis Redis or Cluster, not ${describe(client)}${hint}`);
  }
  const isClass = Object.getPrototypeOf(client) !== Object.prototype;
  mixin.addToClient(isClass ? basePrototype(client) : client);
  if ('scriptsSet' in client) mixin.addToPipeline(Object.getPrototypeOf(client.pipeline()) as object);
  return client as Client & PackCommands & PackTools;
}
