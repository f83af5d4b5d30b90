import type { Caller } from '../commands/call';
import { traitsOf } from '../ioredis/command-table';
import { callerOf, type Command } from '../ioredis/internals';
import type { Session } from '../namespace/session';
import { listOf } from '../young';
import { Native } from './native';
import { Pending } from './pending';
import type { StepList } from './planned';
import type { Routing } from './routing';
import { Step } from './step';

/** A native command outside a transaction that may have routed keys, as a list of one step. */
export class LoneCommand extends Native implements StepList {
  readonly kind = 'lone';
  readonly steps: readonly Step[];

  constructor(
    session: Session,
    routing: Routing,
    readonly last: Command,
    send: () => void,
  ) {
    super(session, routing, listOf(last), send);
    this.steps = listOf(new Step(session, routing, last, true));
  }

  callerOf({ routed, command }: Step): Caller {
    const namespace = routed[0]?.handle.namespace.location.name;
    return new Pending(this.session, namespace, traitsOf(command).name, callerOf(command), true);
  }

  sendNatively(): void {
    this.pass();
  }
}
