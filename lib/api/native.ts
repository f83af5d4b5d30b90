import { canonical } from '../format/data';
import { hashKey } from '../format/fnv1a';
import { keysOf, traitsOf } from '../ioredis/command-table';
import type { Command } from '../ioredis/internals';
import type { Session } from '../namespace/session';
import { keyIdOf, type Ticket } from '../send/gate';
import { listOf } from '../young';
import type { Routing } from './routing';

/** Native commands at the gate: one alone, or a pipeline that has no others. */
export class Native implements Ticket {
  readonly keys = listOf<number>();
  readonly concernsAll: boolean = false;
  readonly isNative = true;
  readonly writes: boolean = false;
  isSent = false;
  private readonly mayBlock: boolean = false;

  constructor(
    protected readonly session: Session,
    routing: Routing | undefined,
    private readonly commands: readonly Command[],
    private readonly send: () => void,
  ) {
    for (const command of commands) {
      const { name, isReadOnly, mayBlock, concernsAll } = traitsOf(command);
      // A pipeline has the end of its MULTI too, so no script can land between them.
      this.concernsAll ||= concernsAll && !(name === 'multi' && commands.length > 1);
      // A WATCH concerns the next transaction, whatever its keys.
      this.concernsAll ||= session.connection.isCluster && (name === 'watch' || name === 'unwatch');
      // An earlier read may need a second command, which must not land behind one that blocks.
      this.concernsAll ||= mayBlock && !session.connection.isCluster;
      this.writes ||= !isReadOnly;
      this.mayBlock ||= mayBlock;
      for (const key of keysOf(command).map(canonical)) this.keys.push(routing?.idOf(key) ?? keyIdOf(hashKey(key), 0));
    }
  }

  prepare(): undefined {}

  pass(): undefined {
    const { outbox } = this.session;
    // A later call must not join an earlier script, and so be applied before this command has stopped blocking.
    if (this.mayBlock) outbox.flush(true);
    outbox.write(() => {
      this.isSent = true;
      this.send();
    });
  }

  fail(error: Error): void {
    for (const command of this.commands) command.reject(error);
  }
}
