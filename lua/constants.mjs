// Gives Lua the constants of lib/format/constants.ts, at no cost to a run: each name is replaced by its value.
import { readFileSync } from 'node:fs';
import ts from 'typescript';
import { parse, rewrite, variablesIn } from './syntax.mjs';

const source = readFileSync(new URL('../lib/format/constants.ts', import.meta.url), 'utf8');
const constants = await import(
  `data:text/javascript,${encodeURIComponent(ts.transpile(source, { target: ts.ScriptTarget.ES2022 }))}`
);

const escaped = (character) => `\\${String(character.charCodeAt(0)).padStart(3, '0')}`;
const literal = (value) => (typeof value === 'number' ? String(value) : `'${value.replace(/\W/g, escaped)}'`);

export function withConstants(lua) {
  const used = variablesIn(parse(lua)).filter(({ name, isLocal }) => !isLocal && name in constants);
  return rewrite(
    lua,
    used.map(({ name, range }) => [range, literal(constants[name])]),
  );
}
