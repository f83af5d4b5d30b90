// Matching, overlaps and plans, which need no server. spec/integration/patterns.spec.ts compares matching with Redis.
import fc from 'fast-check';
import { compileGlob, overlaps } from '../../lib/format/glob';
import { isOwnName, Names, scratchName } from '../../lib/format/names';
import { namespaceFor, parsePlan } from '../../lib/routes/plan';

const joined = (parts, maxLength) => fc.array(fc.constantFrom(...parts), { maxLength }).map((list) => list.join(''));

test('a string matches exactly if its bytes do', () => {
  const patterns = joined(['a', 'b', ':', 'é', '*', '*', '?', '[a:]', '[^a]', '\\*'], 6);
  fc.assert(
    fc.property(patterns, joined(['a', 'b', ':', 'é', '*', '\ud800'], 6), (pattern, key) => {
      const matches = compileGlob(pattern);
      return matches(key) === matches(Buffer.from(key));
    }),
    { seed: 31, numRuns: 4000 },
  );
});

test.each([30, 31, 32, 33, 63, 64, 100])('a pattern of %i elements tells each of them', (length) => {
  const key = 'ab'.repeat(length).slice(0, length);
  const wrong = [...key].map((_, i) => `${key.slice(0, i)}c${key.slice(i + 1)}`);
  for (const pattern of [key, `${key}*`, `*${key}`, [...key].join('*')]) {
    const matches = compileGlob(pattern);
    expect([key, key.slice(1), ...wrong].filter((text) => matches(Buffer.from(text)))).toEqual([key]);
  }
});

test('two patterns overlap exactly if some key matches both', () => {
  // A shortest common key has no more bytes than the patterns have elements.
  const keys = ['a', 'b', 'c'];
  for (const key of keys) if (key.length < 6) keys.push(`${key}a`, `${key}b`, `${key}c`);
  const pattern = joined(['a', 'b', '*', '*', '?', '[ab]', '[^a]', '[]'], 4).filter((text) => text !== '');
  fc.assert(
    fc.property(pattern, pattern, (one, other) => {
      expect(overlaps(one, other)).toBe(keys.filter(compileGlob(one)).some(compileGlob(other)));
    }),
    { seed: 31, numRuns: 600 },
  );
  expect([overlaps('t:*:sess:*', 't:*:cart:*'), overlaps('*:profile', '*:cart'), overlaps('a:*', 'b:*')]).toEqual([
    true,
    false,
    false,
  ]);
});

test("a namespace's own keys show by their names, but for a numbered bucket", () => {
  for (const scheme of ['numbered', 'own', 'by slot'] as const) {
    const names = new Names('app:', scheme === 'numbered' ? '{u}' : 'u', scheme);
    const bucket = names.bucket(17);
    const own = [names.manifest, names.routeLog, names.model('0d3e5f'), `${bucket}{${bucket}}3~+`];
    expect([...own, `${scratchName(bucket)}:field`].filter((name) => !isOwnName(name))).toEqual([]);
    expect(isOwnName(bucket)).toBe(scheme !== 'numbered');
  }
  expect(['u:17', 'u:17{a}', 'u:{17}:a', 'packhash', 'u:packhashes', 'u:99999{}'].filter(isOwnName)).toEqual([]);
});

test.each([
  ['sess:*', 'packed:sess'],
  ['acme:sess:*', 'packed:acme:sess'],
  ['{app}:cache::*', 'packed:app:cache'],
  ['a\\*b_*', 'packed:a*b_'],
  ['t:*:sess:*', 'packed:t:sess'],
  ['{*}:user-profile', 'packed:user-profile'],
  ['[0-9a-f]???-????', 'packed:keys'],
])('the default namespace of %s is %s', (pattern, namespace) => expect(namespaceFor(pattern)).toBe(namespace));

describe('a plan', () => {
  const plan = {
    sess: { match: 't:*:sess:*', except: ['t:*:cart:*'], types: ['string', 'hash'] },
    cart: { match: 't:*:cart:*' },
  };

  test('is read as editors save it', () => {
    expect(parsePlan(`\uFEFF${JSON.stringify(plan, null, 2).replaceAll('\n', '\r\n')}\r\n`)).toEqual(plan);
  });

  test.each([
    ['{ "mach": "b:*" }', /entry "two": Unknown option "mach". The options are: match, except/],
    ['{ "match": "b:*", "exept": [] }', /entry "two": Unknown option "exept"/],
    ['{}', /entry "two": It needs a pattern/],
    ['"b:*"', /entry "two": It is "b:\*", and must be an object/],
    ['{ "match": "*" }', /entry "two": .* more than \*/],
    ['{ "match": "b:*", "types": ["set"] }', /entry "two": .*\['string'\] or \['string', 'hash'\], not \["set"\]/],
    ['{ "match": "*:b" }', /entry "two": .* overlaps .* Add "except": \["a:\*"\] to the route of "two"/],
    ['{ "match": "a:b:*" }', /entry "two": .* Add "except": \["a:b:\*"\] to the route of "one"/],
    ['{ "match": "a:*", "except": "a:*" }', /entry "two": .* Use one namespace/],
    ['{ "match": "b:*", }', /not valid JSON at or near its entry "two"/],
    ['{ "match": b }', /not valid JSON at or near its entry "two"/],
    ['{ "match": "b:*"', /not valid JSON at or near its entry "two"/],
    ['{ "match": "b:*" }, "one": { "match": "d:*" }', /the entry "one" twice/],
    ['{ "match": "b:*", "except": "b:1", "except": "b:2" }', /entry "two" has "except" twice/],
  ])('with the entry %s is refused', (entry, message) => {
    expect(() => parsePlan(`{ "one": { "match": "a:*" },\n"two": ${entry},\n"three": { "match": "c:*" } }`)).toThrow(
      message,
    );
  });

  test.each(['', '[]', 'null', '{"a":{"match":"a:*"},}'])('cannot be %j', (text) => {
    expect(() => parsePlan(text)).toThrow(/plan (?:is not valid JSON|must be an object)/);
  });
});
