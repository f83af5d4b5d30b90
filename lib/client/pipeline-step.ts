import { Call } from '../commands/call';
import type { Request } from '../commands/request';
import { scratchName } from '../format/names';
import type { Layout } from '../namespace/layout';
import type { Namespace } from '../namespace/namespace';
import { NO_OPERATIONS, type Operation, payloadOf, type Route } from '../server/batch';
import { slotMoving } from '../server/failures';
import type { Payload, Reply } from '../server/link';
import type { Outcome, RawCommand } from './internals';

/** One pack call in a pipeline: one script command, and one outcome. */
export class PipelineStep {
  readonly result: Promise<unknown>;
  /** Undefined once the step has failed. It then goes out as a script that does nothing. */
  call: Call | undefined;
  operations: Operation[] = [];
  route: Route | undefined;
  private resolve!: (result: unknown) => void;
  private reject!: (error: unknown) => void;

  constructor(
    readonly command: RawCommand,
    readonly inTransaction: boolean,
    readonly name: unknown,
    private readonly binary: boolean,
    private request: Request | undefined,
  ) {
    this.result = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
    // The failure is reported as the step's outcome.
    this.result.catch(() => undefined);
  }

  fail(error: unknown): void {
    this.call = this.request = undefined;
    this.operations = [];
    this.reject(error);
  }

  /** WATCH discarded its transaction. */
  discard(): void {
    this.resolve(null);
  }

  bind(namespace: Namespace): void {
    if (this.request) this.call = new Call(namespace, this.request, this.binary, this.resolve, this.reject);
  }

  plan(layout: Layout): void {
    try {
      this.operations = this.call?.plan(layout) ?? [];
      this.route = layout.route;
    } catch (error) {
      this.fail(error);
    }
  }

  /**
   * On a Cluster a step is all or nothing, so a moving slot turns away every step alike. In a transaction it
   * also declares a name that never exists, which makes Redis turn the whole transaction away.
   */
  payload(isCluster: boolean): Payload {
    const [first] = this.operations;
    if (!first || !this.route) return NO_OPERATIONS;
    const payload = payloadOf(this.operations, this.route, isCluster || this.operations.length > 1);
    return isCluster && this.inTransaction
      ? { ...payload, keys: [...payload.keys, scratchName(first.bucket)] }
      : payload;
  }

  receive(reply: Reply): void {
    this.operations.forEach(({ receiver, index }, i) => {
      const own = Array.isArray(reply) ? reply[i] : reply;
      receiver.accept(index, own === undefined ? slotMoving() : own);
    });
  }

  outcome(): Promise<Outcome> {
    return this.result.then(
      (value) => [null, value],
      (error: unknown) => (this.inTransaction ? [error as Error, null] : [error as Error]),
    );
  }
}
