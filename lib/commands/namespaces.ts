/** The calls on a whole namespace. */
import { dropModels } from '../compress/drop';
import { describe, ignore, PackError, someOf } from '../errors';
import { isBookkeeping } from '../format/manifest';
import { SAMPLED_FIELDS } from '../storage/buckets';
import type { Layout } from '../namespace/layout';
import { checkPackOptions } from '../namespace/options';
import { orphans } from '../storage/orphans';
import type { OpenOptions } from '../namespace/reconcile';
import { packUnpacked } from '../namespace/repack-queue';
import type { Session } from '../namespace/session';
import { ALL_FIELDS, Strays } from '../namespace/strays';
import { walk } from '../storage/walk';

/** The form in which a method was called: as its Buffer twin or not, and through which store. */
export interface Manner {
  readonly binary: boolean;
  /** The options of the store that made the call. */
  readonly options: OpenOptions | undefined;
}

/** A call that takes several round trips, so that it cannot be a step of a pipeline. */
export type ClientCall = (session: Session, name: unknown, args: unknown[], manner: Manner) => Promise<unknown>;

function reportStrays(layout: Layout, { names }: Strays, done: string): void {
  if (names.length === 0) return;
  throw new PackError(
    'NAMESPACE_TAKEN',
    `Names of the namespace ${describe(layout.location.name)} hold other data, which was left alone: ${someOf(names)}. ` +
      `${done}. Move that data to other keys`,
  );
}

export const define: ClientCall = async (session, name, [given], { options }) => {
  const namespace = session.namespace(name);
  const checked = { ...options, ...checkPackOptions(given) };
  return (await namespace.define(checked)).describe();
};

const total =
  (script: 'count' | 'sweep', report: (sum: number) => string): ClientCall =>
  async (session, name, _args, { options }) => {
    const layout = await session.open(session.namespace(name), false, options);
    const strays = await new Strays(layout).find(SAMPLED_FIELDS);
    let sum = 0;
    await walk(layout, script, (found) => (sum += Number(found[0] ?? 0)), strays.all);
    if (script === 'sweep') await packUnpacked(session.namespace(name, layout.db), strays.all);
    if (script === 'count') for (const entries of strays.entriesAmong.values()) sum += entries.length;
    reportStrays(layout, strays, report(sum));
    return sum;
  };

export const count = total('count', (sum) => `The namespace has ${sum} entries`);

export const sweep = total('sweep', (sum) => `${sum} expired entries were freed`);

/** The manifest goes after the rest, so that a drop which is cut short can be run again. */
async function dropBookkeeping(layout: Layout, strays: Strays): Promise<void> {
  const { location, manifest } = layout;
  const { names } = location;
  const listed = manifest.models.map(({ id }) => id);
  const hadModels = manifest.compress && (await dropModels(location, listed));
  // Other clients may have written with a model until it went, and would store it again for those entries.
  if (hadModels) await walk(layout, 'clear', undefined, strays.all);
  const keys = [names.sweepLease, names.routeLog];
  // The application may have its own key of that name.
  const { found } = (await location.exchange(names.emptyHeader).catch(ignore)) ?? {};
  if (names.scheme !== 'numbered' && found && isBookkeeping(Buffer.from(names.emptyHeader), found as Buffer))
    keys.push(names.emptyHeader);
  for (const key of new Set([...keys, names.manifest])) await location.run('drop', { keys: [key], args: [] });
  if (hadModels) await location.run('drop', { keys: [names.dropNotice], args: [] });
}

/** Deletes the entries. This client's later calls on the namespace wait, so that none of their writes is deleted. */
const erase =
  (dropsManifest: boolean): ClientCall =>
  async (session, name, _args, { options }) => {
    const namespace = session.namespace(name);
    const settled = session.gate.settled();
    settled.catch(ignore);
    const { layout, strays } = await namespace.alone(async () => {
      await settled;
      const layout = await namespace.openToErase(options);
      const strays = await new Strays(layout).find(ALL_FIELDS);
      await walk(layout, 'clear', undefined, strays.all);
      for (const [index, fields] of strays.entriesAmong) {
        await layout.location.run('drop', { keys: [layout.location.names.bucket(index)], args: fields });
      }
      if (layout.isRouted) await layout.location.run('drop', { keys: [layout.location.names.unpacked], args: [] });
      if (dropsManifest) {
        await orphans(layout, 'delete');
        await namespace.forget();
        await dropBookkeeping(layout, strays);
      }
      return { layout, strays };
    });
    // The search scans the whole database, and later calls have no need to wait for it.
    if (!dropsManifest) await orphans(layout, 'delete');
    reportStrays(layout, strays, 'Everything else was deleted');
    return 'OK';
  };

export const clear = erase(false);

export const drop = erase(true);
