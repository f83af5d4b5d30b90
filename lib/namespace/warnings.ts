/** What a client tells its process, once for each namespace, because no call fails with it. */
import { describe } from '../errors';
import type { Data } from '../format/data';
import type { Location } from '../storage/location';

const given = new WeakMap<Location, Set<string>>();

function warnOnce(location: Location, code: string, message: string): void {
  const codes = given.get(location) ?? new Set();
  if (codes.has(code)) return;
  given.set(location, codes.add(code));
  process.emitWarning(message, { type: 'PackWarning', code });
}

export function warnOfConflict(location: Location, name: Data): void {
  warnOnce(
    location,
    'PACKHASH_CONFLICT',
    `A client without the route of ${describe(location.name)} has written ${describe(name.toString())}, which now ` +
      'hides a packed key of that name. Both are kept. Give every client the route or the proxy, and then run npx ioredis-packhash repair',
  );
}

export function warnOfFlush(location: Location): void {
  warnOnce(
    location,
    'PACKHASH_ROUTE_RESET',
    `The data of ${describe(location.name)} is gone, as after a flush, and its route packs nothing until the next ` +
      "npx ioredis-packhash move. To go on packing after a flush, give packRoute the option start: 'packed'",
  );
}
