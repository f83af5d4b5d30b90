import { Call, type Caller, checkSizes, type Form } from '../commands/call';
import { NamespaceHandle } from '../commands/namespace-handle';
import type { Request } from '../commands/request';
import type { CommandRow } from '../commands/table';
import { type Callback, invoke } from '../ioredis/callbacks';
import type { Command } from '../ioredis/internals';
import { PipelineSlot } from '../ioredis/pipelines';
import type { OpenOptions } from '../namespace/reconcile';
import type { Session } from '../namespace/session';
import { listOf } from '../young';
import type { ParsedCall } from './pending';
import type { Routing } from './routing';

/** A call of a pack command. It reads its arguments at once, because the application may change them afterwards. */
export class PackCall implements ParsedCall {
  private readonly request: Request | undefined;
  private readonly failure: unknown;

  constructor(
    private readonly session: Session,
    readonly namespace: unknown,
    readonly commandName: string,
    row: CommandRow,
    args: unknown[],
    private readonly form: Form,
    private readonly options: OpenOptions | undefined,
  ) {
    try {
      this.request = checkSizes(row.parse(args, commandName));
      this.request.name = commandName;
    } catch (error) {
      this.failure = error;
    }
  }

  makeCall(caller: Caller): Call {
    const { session, request } = this;
    if (!request) throw this.failure;
    const handle = new NamespaceHandle(session.namespace(this.namespace), this.options);
    return new Call(session, listOf(handle), request, this.form, caller);
  }
}

/** A pack command in a pipeline. */
export class PipelinedCall extends PipelineSlot implements Caller {
  constructor(
    pipeline: object,
    private parsed: ParsedCall | undefined,
    private readonly callback: Callback | undefined,
  ) {
    super(pipeline);
  }

  /** An ioredis pipeline lasts until the next full collection, so it must not keep the call. */
  take(): ParsedCall | undefined {
    const { parsed } = this;
    this.parsed = undefined;
    return parsed;
  }

  resolve(result: unknown): void {
    this.report(null, result);
    this.fill([null, result]);
  }

  reject(error: unknown): void {
    this.report(error);
    this.fill([error as Error]);
  }

  /** Calls the step's own callback. */
  report(...outcome: Parameters<Callback>): void {
    const { callback } = this;
    if (callback) void Promise.resolve().then(() => invoke(callback, ...outcome));
  }
}

/** The call that takes the place of what the application has called, unless that is a native command. */
export function parsedCallOf(source: Command | PipelinedCall, routing: Routing | undefined): ParsedCall | undefined {
  return source instanceof PipelinedCall ? source.take() : routing?.parse(source);
}
