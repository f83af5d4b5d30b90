/** The methods of ioredis's classes that the plugin wraps. They change nothing for a client that makes no pack call. */
import { popCallback, withCallback } from './callbacks';
import type { Method, Methods, RawCommand, RawPipeline } from './internals';
import { watchPipelines, watchTransactions } from './pipelines';
import { watchCommands } from './client-state';

/** What the plugin has under way for a client that is being closed. */
interface Closing {
  flush(isFinal: boolean): void;
  whenIdle<T>(quit: () => Promise<T>): Promise<T>;
}

/** A mock may lack the native methods, and its own need no overriding. */
function isReal(prototype: object, method: string): boolean {
  const found = (prototype as Partial<Methods>)[method];
  return found !== undefined && !('_isMockFunction' in found);
}

export function overrideClient(prototype: object, closingOf: (client: object) => Closing | undefined): void {
  if (!isReal(prototype, 'sendCommand')) return;
  const { quit, disconnect, multi, sendCommand } = prototype as Record<
    'quit' | 'disconnect' | 'multi' | 'sendCommand',
    Method
  >;
  const overrides: Methods = {
    sendCommand: watchCommands(sendCommand) as Method,
    multi: watchTransactions(multi),
    quit(...args) {
      const closing = closingOf(this);
      if (!closing) return quit.apply(this, args);
      const callback = popCallback(args);
      return withCallback(
        closing.whenIdle(() => quit.call(this) as Promise<unknown>),
        callback,
      );
    },
    disconnect(...args) {
      closingOf(this)?.flush(!args[0]);
      return disconnect.apply(this, args);
    },
  };
  // Only a Redis has this method, which asks `reconnectOnError` about an error reply.
  const { handleReconnection } = prototype as Partial<Methods>;
  if (handleReconnection) {
    overrides.handleReconnection = function (error, item) {
      const { command } = item as { command: RawCommand };
      if (command.isOwn) command.reject(error as Error);
      else handleReconnection.call(this, error, item);
    };
  }
  Object.assign(prototype, overrides);
}

export function overridePipeline(prototype: object): void {
  const pipeline = prototype as RawPipeline;
  if (isReal(prototype, 'fillResult')) pipeline.exec = watchPipelines(pipeline.exec);
}
