import { setTimeout as sleep } from 'node:timers/promises';
import { describe, PackError } from '../../errors';
import type { Session } from '../../namespace/session';
import { walk } from '../../storage/walk';
import { timing } from '../../timing';
import { openAfresh } from '../access';
import { absence } from './stats';

/** What `packUpgrade` has done. */
export interface UpgradeResult {
  /** The format that the namespace had. */
  from: number;
  /** How many entries with a TTL it has moved to hashes of their own. */
  moved: number;
}

/** Brings all of a namespace to format 3 at once, while it is in use. Version 1 refuses it from then on. */
export async function upgrade(session: Session, given: unknown): Promise<UpgradeResult> {
  const namespace = session.namespace(given);
  const found = await openAfresh(session, namespace);
  const { name } = found.location;
  if (await absence(found)) throw new PackError('INVALID_NAMESPACE', `There is no namespace ${describe(name)}`);
  const result = { from: found.manifest.format, moved: 0 };
  await namespace.whenOpen(true);
  // Until every client has read the manifest, one may still grow a bucket in the old way.
  await sleep(timing.everyoneKnows);
  const layout = await namespace.open(true);
  await walk(layout, 'sweep', ([, , , moved = 0]) => (result.moved += Number(moved)), undefined, 'upgrade');
  return result;
}
