/** Finds the entries that cannot be read because their model is gone. */
import { eachModelUse } from '../compress/usage';
import { describe, hasCode, PackError, someOf } from '../errors';
import type { Layout } from '../namespace/layout';
import type { Namespace } from '../namespace/namespace';

/** A model that entries need, and of which no master has a sound copy. */
export interface LostModel {
  /** The model's id. Its key is `<ns>:packhash:model:<id>`. */
  id: string;
  /** How many entries need it. */
  entries: number;
}

/** Looks at every entry. Any model that entries need and that can still be had is stored on every master again. */
export async function lostModels(
  { models }: Namespace,
  layout: Layout,
  skipped?: ReadonlySet<number>,
): Promise<LostModel[]> {
  if (!layout.manifest.compress) return [];
  const uses = new Map<string, number>();
  await eachModelUse(layout, (id) => uses.set(id, (uses.get(id) ?? 0) + 1), skipped);
  for (const id of uses.keys()) {
    await models.fetch(id).catch((error: unknown) => {
      if (!hasCode(error, 'DAMAGED_VALUE')) throw error;
    });
  }
  await models.sync(layout.manifest.models);
  return [...uses].filter(([id]) => !models.held.has(id)).map(([id, entries]) => ({ id, entries }));
}

export function describeLoss(lost: readonly LostModel[]): string {
  const entries = lost.reduce((sum, model) => sum + model.entries, 0);
  return `${entries} entries cannot be read, because their model is missing or damaged: ${someOf(lost.map(({ id }) => id))}`;
}

export const LOSS_REMEDY = "Restore the model's key from a backup, or delete or overwrite those entries";

/** For a tool that has to read every entry, before it changes anything. */
export async function requireModels(namespace: Namespace, layout: Layout): Promise<void> {
  const lost = await lostModels(namespace, layout);
  if (lost.length === 0) return;
  throw new PackError(
    'UNKNOWN_MODEL',
    `In ${describe(layout.location.name)}, ${describeLoss(lost)}. Nothing was changed. ${LOSS_REMEDY}`,
  );
}
