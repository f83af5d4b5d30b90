import { channel } from 'node:diagnostics_channel';
import { COMMAND_ROWS } from '../commands/table';

/**
 * What is published on the channel `ioredis-packhash:call` when a pack call ends. It never holds a key or a value.
 */
export interface PackCallEvent {
  namespace: string;
  /** The plain command in lower case, such as `get`, or the name of a call such as `scan`. */
  command: string;
  /** For a read of values: how many of its keys were found, and how many were not. Else both are 0. */
  hits: number;
  misses: number;
  /** In milliseconds. */
  duration: number;
  error?: Error;
}

const calls = channel('ioredis-packhash:call');

export type Trace = (error: unknown, result?: unknown) => void;

/** Gives a function to call when the call ends, or undefined if nobody listens. */
export function trace(namespace: unknown, command: string): Trace | undefined {
  if (!calls.hasSubscribers) return undefined;
  const start = performance.now();
  return (error, result) => {
    const values = error || !COMMAND_ROWS.get(command)?.countsHits ? [] : Array.isArray(result) ? result : [result];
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
