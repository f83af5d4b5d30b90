/** How many scripts one call keeps in flight on a Cluster. */
export const CLUSTER_CONCURRENCY = 64;

/** Works through `items` with at most `width` under way. After a failure it starts no more, and lets the rest end. */
export async function fanOut<T>(
  items: Iterator<T> | AsyncIterator<T>,
  width: number,
  work: (item: T) => Promise<void>,
): Promise<void> {
  const failures: unknown[] = [];
  const worker = async () => {
    for (let next = await items.next(); !next.done && failures.length === 0; next = await items.next()) {
      await work(next.value);
    }
  };
  await Promise.all(Array.from({ length: width }, () => worker().catch((error: unknown) => failures.push(error))));
  if (failures.length > 0) throw failures[0];
}

/** `[from, to)` ranges of at most `size` that cover `[0, total)`. */
export function* ranges(total: number, size: number): Generator<[from: number, to: number]> {
  for (let from = 0; from < total; from += size) yield [from, Math.min(from + size, total)];
}
