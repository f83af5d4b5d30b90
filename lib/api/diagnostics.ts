import { channel } from 'node:diagnostics_channel';
import { COMMAND_ROWS } from '../commands/table';

/**
 * What is published on the channel `ioredis-packhash:call` when a pack call ends. It never holds a key or a value.
 */
export interface PackCallEvent {
  namespace: string;
  /** The plain command in lower case, such as `get`, or the name of a call such as `scan`. */
  command: string;
  /**
   * For a read of values: how many of its keys were found, and how many were not. Else both are 0.
   * A read of a hash's fields or values is one hit if it finds any, and else one miss.
   */
  hits: number;
  misses: number;
  /** In milliseconds. */
  duration: number;
  error?: Error;
}

const calls = channel('ioredis-packhash:call');

export type Trace = (error: unknown, result?: unknown) => void;

const HASH_LOOKUPS = new Set(['hgetall', 'hget', 'hmget', 'hkeys', 'hvals']);

/** What a call has found for each key that it has looked up, with null for a miss. */
function lookupsOf(command: string, result: unknown): unknown[] {
  const isList = typeof result === 'object' && result !== null && !Buffer.isBuffer(result);
  const values: unknown[] = isList ? Object.values(result) : [result];
  if (HASH_LOOKUPS.has(command)) return [values.find((value) => value !== null) ?? null];
  return COMMAND_ROWS.get(command)?.countsHits ? values : [];
}

/** Gives a function to call when the call ends, or undefined if nobody listens. */
export function trace(namespace: unknown, command: string): Trace | undefined {
  if (!calls.hasSubscribers) return undefined;
  const start = performance.now();
  return (error, result) => {
    const values = error ? [] : lookupsOf(command, result);
    const misses = values.filter((value) => value === null).length;
    const event: PackCallEvent = {
      namespace: typeof namespace === 'string' ? namespace : '',
      command,
      hits: values.length - misses,
      misses,
      duration: performance.now() - start,
    };
    calls.publish(error ? { ...event, error } : event);
  };
}
