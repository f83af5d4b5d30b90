import type { Call } from '../commands/call';
import type { Command } from '../ioredis/internals';
import { PackStep } from './pack-call';
import type { Anchor, Scripted } from './scripted';

export type Step = Command | PackStep;

const NONE: readonly Anchor[] = [];

/** One of the steps between MULTI and EXEC. */
export class Part {
  /** Undefined for a command that is sent as it is, and for a step whose arguments are wrong. */
  call: Call | undefined;
  /** Set for a native command, unless it is one that routes refuse or record. */
  scripted: Scripted | undefined;
  /** Why the server did not queue it. */
  refusal: Error | undefined;
  /** What stands for it in the reply to EXEC. */
  result: unknown = null;
  hasFailed = false;

  constructor(
    readonly step: Step,
    readonly isNative: boolean,
    private readonly transaction: { partDone(): void },
  ) {}

  /**
   * The routed keys that have to be ordinary keys when it runs. Those of a routed IFEQ or IFNE are among them: only the
   * client can compare a compressed value, and a transaction cannot stop half-way to ask it.
   */
  anchors(): readonly Anchor[] {
    const { step, scripted, call } = this;
    if (scripted || !call || step instanceof PackStep) return scripted?.anchors ?? NONE;
    const [operation] = call.operations ?? [];
    return operation?.condition ? [{ handle: call.handleOf(operation), key: operation.key }] : NONE;
  }

  resolve(result: unknown): void {
    this.result = result;
    this.transaction.partDone();
  }

  reject(error: unknown): void {
    this.hasFailed = true;
    this.resolve(error);
  }
}
