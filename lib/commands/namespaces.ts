import type { PackLayout } from '../namespace/layout';
import { checkPackOptions } from '../namespace/options';
import type { Session } from '../namespace/session';
import { walk } from './walk';

export async function define(session: Session, name: unknown, [options]: unknown[]): Promise<PackLayout> {
  const namespace = session.namespace(name);
  const checked = checkPackOptions(options);
  return (await session.inTurn([namespace], () => namespace.define(checked))).describe();
}

const total = (script: 'count' | 'sweep') => async (session: Session, name: unknown) => {
  let sum = 0;
  await walk(await session.open(session.namespace(name), false), script, (found) => {
    sum += Number(found[0] ?? 0);
  });
  return sum;
};

export const count = total('count');

export const sweep = total('sweep');

/** Deletes the entries. This client's later calls on the namespace wait, so that none of their writes is deleted. */
const erase = (dropManifest: boolean) => (session: Session, name: unknown) => {
  const namespace = session.namespace(name);
  return session.inTurn([namespace], async () => {
    const layout = await namespace.prepareToErase();
    await session.answered();
    await walk(layout, 'clear');
    if (dropManifest) {
      await namespace.forget();
      await namespace.site.run('drop', { keys: [namespace.site.names.manifest], args: [] });
    }
    return 'OK';
  });
};

export const clear = erase(false);

export const drop = erase(true);
