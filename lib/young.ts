/**
 * Makes an array without an array literal. After a burst of calls, V8 takes the objects from a literal
 * to be long-lived, and allocates them in the old heap. There each finished call keeps its data alive,
 * which doubled the client's time per call. So per-call state comes from this function and from classes.
 */
export function listOf<T>(...items: T[]): T[] {
  return items;
}
