// Joins each script with its includes, minifies it, and writes them all into one TypeScript module.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import luaFormat from 'lua-format';
import { withConstants } from './constants.mjs';
import { expandInlines } from './inline.mjs';

const OUTPUT = new URL('../lib/ioredis/scripts.generated.ts', import.meta.url);

const read = (path) => withConstants(readFileSync(new URL(path, import.meta.url), 'utf8'));
const include = (name) => expandInlines(read(`includes/${name}.lua`), include);

/** A local is quicker to reach than a global. `require` has its own, because each that it shared would cost every run. */
const ALIASED = ['redis.call', 'redis.pcall', 'string.byte', 'struct.unpack'];
const aliasOf = (name) => name.replace('.', '_');
const localsFor = (names) => `local ${['ARGV', ...names.map(aliasOf)].join(', ')} = ${['ARGV', ...names].join(', ')}`;

function requiredBy(source, found = new Map()) {
  for (const [, name] of source.matchAll(/require\('([\w/]+)'\)/g)) {
    if (found.has(name)) continue;
    found.set(name, include(name));
    requiredBy(found.get(name), found);
  }
  return found;
}

/**
 * Redis has no `require`. This one runs an include at its first use, so an unused one costs nothing.
 * An include ends in its only unindented `return`.
 */
function link(source) {
  const branches = [...requiredBy(source)].map(
    ([name, body]) => `name == '${name}' then\n${body.replace(/^return /m, 'module = ')}`,
  );
  // identify.lua has to run on a server that lacks some of them.
  const body = `${localsFor(ALIASED.filter((name) => source.includes(`${name}(`)))}\n${source}`;
  if (branches.length === 0) return body;
  return `local loaded
local function require(name)
  loaded = loaded or {}
  local module = loaded[name]
  if module then return module end
  ${localsFor(ALIASED)}
  if ${branches.join('\nelseif ')} end
  loaded[name] = module
  return module
end
${body}`;
}

const withLocals = (source) => ALIASED.reduce((text, name) => text.replaceAll(`${name}(`, `${aliasOf(name)}(`), source);

function minify(source) {
  // SolveMath changes the values of constants.
  const minified = luaFormat.Minify(source, { RenameVariables: true, SolveMath: false });
  return minified.replace(/^--\[\[[\s\S]*?\]\]/, '').trim();
}

const scripts = readdirSync(new URL('.', import.meta.url))
  .filter((file) => file.endsWith('.lua'))
  .sort()
  .map((file) => [basename(file, '.lua'), minify(withLocals(link(expandInlines(read(file), include))))]);

writeFileSync(
  OUTPUT,
  `// Built from lua/ by lua/bundle.mjs. Do not edit.
export const SCRIPTS = ${JSON.stringify(Object.fromEntries(scripts), null, 2)};
`,
);
