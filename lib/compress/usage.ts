import type { CompressedLayout } from './layout';
import { walk } from '../storage/walk';
import { modelIdOf } from './model/model';

/** Goes through the namespace, and calls `found` with the id of the model of each live entry that has one. */
export async function eachModelUse(
  layout: CompressedLayout,
  found: (id: string) => void,
  skipped?: ReadonlySet<number>,
): Promise<void> {
  const collect = (starts: unknown[]) => starts.forEach((start) => found(modelIdOf(start as Buffer)));
  await walk(layout, 'scan', collect, skipped, 'models');
}

/** Those of these models that no entry needs. If the namespace cannot be read to its end, any of them may be needed. */
export async function unused(layout: CompressedLayout, ids: readonly string[]): Promise<string[]> {
  const left = new Set(ids);
  try {
    await eachModelUse(layout, (id) => {
      if (left.delete(id) && left.size === 0) throw new Error('All are needed, so the walk can stop');
    });
    return [...left];
  } catch {
    return [];
  }
}
