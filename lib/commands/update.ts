import { setTimeout as sleep } from 'node:timers/promises';
import { describe, PackError } from '../errors';
import { type Data, toBuffer, toKey, toValue } from '../format/data';
import { checkOptions, type Rule, wholeNumber } from '../namespace/options';
import { Condition, Operation } from '../send/operation';
import { FOREVER, KEEP, lifetime } from './arguments';
import { decodeOrEvict, perform } from './call';
import type { ClientCall } from './namespaces';
import { one } from './request';
import { setOperation } from './writes';

const DEFAULT_RETRIES = 100;
const LONGEST_PAUSE_MS = 100;

const TTL: Rule = [
  'a whole number of milliseconds above 0, or null',
  (value) => value === null || (Number.isSafeInteger(value) && (value as number) > 0),
];

/** Reads a value, lets the application change it, and writes it back only if the stored bytes are still the same. */
export const update: ClientCall = async (session, name, [given, change, own], { binary, options }) => {
  const namespace = session.namespace(name);
  const key = toKey(given);
  if (typeof change !== 'function') {
    throw new PackError(
      'INVALID_ARGUMENT',
      `packUpdate needs a function that gives the new value, not ${describe(change)}`,
    );
  }
  const rules = { ttl: TTL, retries: wholeNumber(0) };
  const { ttl, retries = DEFAULT_RETRIES } = checkOptions<{ ttl?: number | null; retries?: number }>(own, rules);
  const life = ttl === undefined ? KEEP : ttl === null ? FOREVER : lifetime('set', 'PX', ttl);
  const inForm = (value: Data | null) => (value === null ? null : binary ? toBuffer(value) : value.toString());
  const run = (operation: Operation) => {
    const request = one(([reply]) => reply, operation);
    request.isRaw = true;
    return perform(session, namespace, request, options);
  };

  for (let conflicts = 0; conflicts <= retries; conflicts++) {
    // A random pause, so that clients which collided do not collide again.
    if (conflicts > 0) await sleep(Math.random() * Math.min(2 ** conflicts, LONGEST_PAUSE_MS));
    const stored = (await run(new Operation('get', key))) as Buffer | null;
    const old = inForm(stored && (await decodeOrEvict(session, namespace, key, stored)));
    const result: unknown = await (change as (old: Data | null) => unknown)(old);
    if (result === undefined || (result === null && old === null)) return old;

    const unchanged = stored && old !== null ? new Condition('STORED', stored) : new Condition('NX');
    const value = result === null ? null : toValue(result);
    const reply = await (value === null
      ? run(new Operation('delex', key, undefined, undefined, unchanged))
      : run(setOperation(key, value, unchanged, life)));
    if (Number(reply) === 1) return inForm(value);
  }
  throw new PackError(
    'TOO_MANY_CONFLICTS',
    `The key ${describe(key)} was changed by others during each of ${retries + 1} tries, and this update was not applied. ` +
      'Raise the retries option, or use a counter command',
  );
};
