import type { Call, Caller } from '../commands/call';
import type { Operation } from '../send/operation';
import { type Callback, invoke } from './callbacks';
import type { Trace } from './diagnostics';
import type { Outcome } from '../ioredis/internals';

/** Makes a step's call, once `exec` has shown which database it is in. It throws if the arguments were wrong. */
export type CallMaker = (db: number, caller: Caller) => Call;

/** One pack call in a pipeline. It stands in ioredis's list of commands until `exec`. */
export class PipelineStep implements Caller {
  readonly name = 'pack';
  outcome: Outcome | undefined;
  call: Call | undefined;
  operations: Operation[] | undefined;
  trace: Trace | undefined;

  constructor(
    readonly makeCall: CallMaker,
    readonly inTransaction: boolean,
    /** For the diagnostics channel. */
    readonly namespace: unknown,
    readonly command: string,
    private readonly callback: Callback | undefined,
    private readonly pipeline: { partDone(): void },
  ) {}

  resolve(result: unknown): void {
    this.settle([null, result]);
  }

  reject(error: unknown): void {
    this.settle(this.inTransaction ? [error as Error, null] : [error as Error]);
  }

  private settle(outcome: Outcome): void {
    if (this.outcome) return;
    const [error, result] = (this.outcome = outcome);
    const { callback } = this;
    this.trace?.(error, result);
    if (callback) void Promise.resolve().then(() => (error ? invoke(callback, error) : invoke(callback, null, result)));
    this.pipeline.partDone();
  }
}
