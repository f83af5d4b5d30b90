/** Unpacks keys ahead of a command that cannot do so itself, and keeps their hashes from being packed again too soon. */
import { ignore, PackError } from '../errors';
import { traitsOf } from '../ioredis/command-table';
import type { Command } from '../ioredis/internals';
import { whenWritten } from '../ioredis/wire';
import type { Session } from '../namespace/session';
import { Operation } from '../send/operation';
import { type Anchor, callOf, unpack } from './scripted';

/** How long a pin lasts if its client dies. A command that blocks, such as BLMOVE, may need its key much later. */
const [PIN_MS, BLOCKING_PIN_MS] = [30_000, 30 * 86_400_000];

/** A layout that is not trusted may not show yet that the route has got `types`. */
const mayRepack = ({ handle: { layout } }: Anchor) => layout.manifest.route?.types !== undefined || !layout.isTrusted;

/** Refuses the command if ioredis writes it too late, as after a lost connection. */
function refuseAfter(command: Command, deadline: number): void {
  const { name } = traitsOf(command);
  whenWritten(command, () => {
    if (performance.now() < deadline) return undefined;
    const reject = command.reject.bind(command);
    const message = `${name.toUpperCase()} was held up for so long that its keys may be packed again. Call it again`;
    command.resolve = command.reject = () => reject(new PackError('ROUTED_KEY', message));
    return [name === 'exec' ? 'discard' : 'exists'];
  });
}

/** `command` is the one that needs the keys, or the EXEC of its transaction. Resolves to the failure, if there is one. */
export function unpackAhead(
  session: Session,
  anchors: readonly Anchor[],
  command: Command,
  since: number | undefined,
): Promise<Error | undefined> {
  const pinned = new Set(anchors.filter(mayRepack));
  const lasts = traitsOf(command).mayBlock ? BLOCKING_PIN_MS : PIN_MS;
  const pinTime = (anchor: Anchor) => (pinned.has(anchor) ? String(lasts) : '');
  const unpin = () => {
    const operations = [...pinned].map((anchor) => [new Operation('unpin', anchor.key), anchor] as const);
    const call = callOf(session, operations, ignore, { resolve: ignore, reject: ignore }, { isAtomic: false });
    // At the gate it would wait behind all the rest of a pipeline, and nothing could be packed until its end.
    call.pass(undefined, undefined);
  };
  if (pinned.size > 0) refuseAfter(command, performance.now() + lasts / 2);
  return new Promise((done) => {
    const resolve = () => {
      if (pinned.size > 0) command.promise.then(unpin, unpin);
      done(undefined);
    };
    unpack(session, anchors, { resolve, reject: (error) => done(error as Error) }, pinTime).pass(undefined, since);
  });
}
