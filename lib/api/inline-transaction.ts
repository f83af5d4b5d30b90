import { wrongArity } from '../commands/arguments';
import { ignore, replyError } from '../errors';
import { hasWrongArity, traitsOf } from '../ioredis/command-table';
import { type Command, copyBuffers } from '../ioredis/internals';
import { standInFor } from '../ioredis/pipelines';

/** What Redis says to a MULTI or a WATCH inside a transaction. */
export const notInTransaction = (name: string) =>
  replyError(name === 'multi' ? 'MULTI calls can not be nested' : 'WATCH inside MULTI is not allowed');

/**
 * The commands after `multi({ pipeline: false })` on a client with routes. They are kept here until their EXEC, because
 * a server that is inside a MULTI cannot be asked what a routed command needs to know.
 */
export class InlineTransaction {
  private readonly steps: Command[] = [];

  constructor(multi: Command) {
    this.keep(multi, 'OK');
  }

  /** Answers a command as the server would. At EXEC or DISCARD, it gives the whole transaction instead. */
  take(command: Command): Command[] | undefined {
    const { name } = traitsOf(command);
    if (name === 'exec' || name === 'discard') return [...this.steps, command];
    if (name === 'multi' || name === 'watch') command.reject(notInTransaction(name));
    else this.keep(command, hasWrongArity(command) ? wrongArity(name) : 'QUEUED');
    return undefined;
  }

  private keep(command: Command, answer: string | Error): void {
    copyBuffers(command);
    const standIn = standInFor(command);
    standIn.promise.catch(ignore);
    this.steps.push(standIn);
    if (typeof answer === 'string') command.resolve(Buffer.from(answer));
    else command.reject(answer);
  }
}
