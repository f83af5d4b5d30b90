import { ignore } from '../errors';
import type { Data } from '../format/data';
import type { RawCommand, Reply } from '../ioredis/internals';
import type { Request } from './requests';

/** Takes a reply, or the error of a command that has failed. */
export type Answer = (reply: unknown, hasFailed: boolean) => void;

/** A client's request as a command for the plugin. It writes the bytes that came, and no transformer of ioredis sees it. */
class ClientCommand {
  readonly name: string;
  readonly args: Data[];
  private readonly frame: Buffer;
  promise!: Promise<Reply>;
  resolve!: (reply: Reply) => void;
  reject!: (error: Error) => void;
  hasEntered = false;
  isWritten = false;

  /** A stand-in for the command has no `callback`. */
  constructor(
    { name, args, frame }: Request,
    readonly callback: Answer | undefined,
  ) {
    [this.name, this.args, this.frame] = [name, args, frame];
    this.initPromise();
  }

  initPromise(): void {
    this.promise = new Promise((resolve, reject) => {
      this.resolve = (reply) => {
        resolve(reply);
        this.callback?.(reply, false);
      };
      this.reject = (error) => {
        this.promise.catch(ignore);
        reject(error);
        this.callback?.(error, true);
      };
    });
  }

  toWritable(): Buffer {
    return this.frame;
  }
}

/** The plugin uses the other members of an ioredis command only on a Cluster. */
export const commandOf = (request: Request, answer?: Answer) =>
  new ClientCommand(request, answer) as unknown as RawCommand;
