/** How the tools define, open and call a namespace. */
import { perform } from '../commands/call';
import { Request, type Step } from '../commands/request';
import type { Layout } from '../namespace/layout';
import type { Namespace } from '../namespace/namespace';
import type { PackOptions } from '../namespace/options';
import type { Session } from '../namespace/session';
import type { Reply } from '../send/connection';
import type { Effect } from '../send/operation';

/** As `packDefine` does. */
export function define(namespace: Namespace, options: PackOptions): Promise<Layout> {
  return namespace.line.inTurn(() => namespace.define(options));
}

/** Opens a namespace for reading, by the manifest that is on the server now. */
export async function openAfresh(session: Session, namespace: Namespace): Promise<Layout> {
  const opened = await session.open(namespace, false);
  return (await namespace.refreshed()) ?? opened;
}

/** Sends steps as one call, and gives a reply for each. */
export async function sendSteps(
  session: Session,
  namespace: Namespace,
  effect: Effect,
  steps: Step[],
): Promise<readonly Reply[]> {
  return steps.length > 0 ? perform(session, namespace, new Request(effect, (replies) => replies, steps)) : [];
}
