/** Makes `except` patterns of keys that stand in the way of a move. */
import { compileGlob, escapeGlob, literalStart } from '../../format/glob';
import type { Keyspace } from '../../server/keyspace';
import { Shape, Vocabulary } from './shapes';

/** The route's other keys show which words are ids. So many are enough, and so many pages of SCAN bound the search. */
const [MOST_NAMES, MOST_PAGES] = [2000, 100];

/**
 * A pattern for the shape of each key, such as `sess:*:lock` for `sess:abc:lock`. It gives nothing if those would leave
 * out the whole route. The route's pattern and the keys have the `keyPrefix`, and the result has not.
 */
export async function exceptionsFor(keyspace: Keyspace, route: string, keys: readonly string[]): Promise<string[]> {
  const own = route.slice(escapeGlob(keyspace.keyPrefix).length);
  const given = literalStart(own).text;
  const restOf = (name: string) => name.slice(keyspace.keyPrefix.length + given.length);
  const names: string[] = [];
  let pages = 0;
  for await (const page of keyspace.scan(own)) {
    if (names.push(...page.map(String)) >= MOST_NAMES || ++pages >= MOST_PAGES) break;
  }
  const vocabulary = new Vocabulary([...names, ...keys].map(restOf));
  const patternOf = (rest: string) => new Shape(given, vocabulary.shapeOf(rest)).patternFor([rest]);
  const patterns = [...new Set(keys.map(restOf).map(patternOf))];
  // A pattern that matches the text of the route's own is as wide as the route.
  return patterns.some((pattern) => compileGlob(pattern)(own)) ? [] : patterns.sort();
}
