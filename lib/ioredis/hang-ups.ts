/**
 * Some proxies, such as twemproxy, close the connection when they do not know a command. ioredis then sends
 * all unanswered commands again: ours would close it for ever, and the application's could apply twice.
 */
import type { Redis } from 'ioredis';
import { ignore, ignoreRefusal, isRefusal } from '../errors';
import { Once } from '../once';
import type { RawClient, RawCommand, Reply } from './internals';
import { whenWritten } from './wire';

/** One lost connection may be chance. A command that loses this many without ever being answered is the cause. */
const MOST_WRITES = 2;

/** Whether the server hangs up on an unknown command. The test uses a second connection, to keep the first open. */
async function hangsUpOnUnknown(client: Redis, ping: () => Promise<Reply>): Promise<boolean> {
  // ioredis's ready check is an INFO, which such a proxy does not know either.
  if (client.options.enableReadyCheck !== false || client.options.sentinels) return false;
  // The second connection tries only once, so wait until the first shows that the server is up.
  await ping().catch(ignoreRefusal);
  const spare = client.duplicate({ enableOfflineQueue: true, enableAutoPipelining: false, retryStrategy: null });
  const end = () => spare.disconnect();
  spare.on('error', ignore);
  client.once('end', end);
  let isReached = false;
  try {
    await spare.ping().catch(ignoreRefusal);
    isReached = true;
    await spare.time().catch(ignoreRefusal);
    return false;
  } catch (error) {
    return isReached && (error as Error).message === 'Connection is closed.';
  } finally {
    client.off('end', end);
    if (spare.status !== 'end') end();
  }
}

/** What one client knows of the commands that its server hangs up on. */
export class HangUps {
  private onUnknown = new Once<boolean>();
  /** For each command that has been tried, whether the server hangs up on it. */
  private readonly on = new Map<string, boolean>();

  constructor(
    private readonly client: RawClient,
    private readonly ping: () => Promise<Reply>,
  ) {
    // The next connection may reach another server. `on` stays, because each hang-up ends a connection too.
    client.on('close', () => (this.onUnknown = new Once()));
  }

  /** Sends a command that not every server knows. Gives undefined if the server hangs up on it, or would. */
  async guard(command: RawCommand, send: () => Promise<Reply>): Promise<Reply | undefined> {
    const { name } = command;
    const { on, client } = this;
    const hangsUp = await this.onUnknown.get(() => hangsUpOnUnknown(client as unknown as Redis, this.ping));
    if (hangsUp || on.get(name)) return undefined;
    let writes = 0;
    whenWritten(command, () => {
      if (++writes > MOST_WRITES && !on.has(name)) on.set(name, true);
      return on.get(name) ? ['ping'] : undefined;
    });
    try {
      const reply = await send();
      if (on.get(name)) return undefined;
      on.set(name, false);
      return reply;
    } catch (error) {
      // Under some options, ioredis fails a command instead of sending it again.
      const isLost = !isRefusal(error) && writes > 0 && client.status !== 'ready';
      if (!on.has(name) && (isLost || isRefusal(error))) on.set(name, isLost);
      if (on.get(name)) return undefined;
      throw error;
    }
  }
}
