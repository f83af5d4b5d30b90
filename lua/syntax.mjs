// Reads and rewrites Lua source.
import luaparse from 'luaparse';

export function parse(source) {
  const { body } = luaparse.parse(source, { ranges: true, scope: true, comments: false, luaVersion: '5.1' });
  return { body };
}

/** Every node below this one, with its ancestors. */
export function* descend(node, ancestors = []) {
  for (const child of Object.values(node).flat()) {
    if (!child?.type) continue;
    yield [child, ancestors];
    yield* descend(child, [...ancestors, child]);
  }
}

/** The nodes that name a variable, and not a field. */
export const variablesIn = (node) =>
  [...descend(node)].flatMap(([child, ancestors]) => {
    const parent = ancestors.at(-1);
    const isField =
      parent?.type === 'TableKeyString' ? parent.key === child : parent?.indexer && parent.identifier === child;
    return child.type === 'Identifier' && !isField ? [child] : [];
  });

/** Applies replacements of `[[from, to], text]`, which must not overlap. */
export function rewrite(source, edits) {
  const lastFirst = edits.toSorted(([a], [b]) => b[0] - a[0]);
  return lastFirst.reduce((text, [[from, to], put]) => text.slice(0, from) + put + text.slice(to), source);
}
