/** How the tools open and call a namespace. */
import { perform } from '../commands/call';
import { Request } from '../commands/request';
import type { Layout } from '../namespace/layout';
import type { Namespace } from '../namespace/namespace';
import type { Session } from '../namespace/session';
import type { Reply } from '../ioredis/connection';
import type { Operation } from '../send/operation';

/** Opens a namespace for reading, by the manifest that is on the server now. */
export async function openAfresh(session: Session, namespace: Namespace): Promise<Layout> {
  const opened = await session.open(namespace, false);
  return (await namespace.refreshed()) ?? opened;
}

/** Sends operations as one call, and gives a reply for each. With `isRaw`, values come as they are stored. */
export async function sendOperations(
  session: Session,
  namespace: Namespace,
  operations: Operation[],
  { isRaw = false } = {},
): Promise<readonly Reply[]> {
  if (operations.length === 0) return [];
  const request = new Request((replies) => replies, operations);
  request.isForTool = true;
  request.isRaw = isRaw;
  return perform(session, namespace, request);
}
