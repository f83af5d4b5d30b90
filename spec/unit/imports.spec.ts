// The imports in lib/ point down the list of folders in docs/contributing.md, and form no circle. Types count too.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const LIB = join(__dirname, '../../lib');
const page = readFileSync(join(LIB, '../docs/contributing.md'), 'utf8');
const FOLDERS = [...page.matchAll(/^- `(\w+)\/`:/gm)].map(([, folder]) => folder);

const files = readdirSync(LIB, { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.ts'));
const imports = new Map(
  files.map((file) => {
    const paths = [...readFileSync(join(LIB, file), 'utf8').matchAll(/from '(\.[^']*)'/g)];
    const targets = paths.map(([, path]) => join(dirname(file), path));
    return [file, targets.map((target) => (files.includes(`${target}.ts`) ? `${target}.ts` : `${target}/index.ts`))];
  }),
);

test('the page lists every folder', () => {
  const folders = files.filter((file) => file.includes('/')).map((file) => file.split('/')[0]);
  expect([...new Set(folders)].sort()).toEqual(FOLDERS.toSorted());
});

test('no import points up the list', () => {
  const rank = (file) => FOLDERS.indexOf(file.split('/')[0]);
  const upward = [...imports].flatMap(([file, targets]) =>
    targets.filter((target) => rank(target) >= 0 && rank(target) < rank(file)).map((target) => `${file} → ${target}`),
  );
  expect(upward).toEqual([]);
});

test('no imports form a circle', () => {
  const [circles, visited] = [[], new Set()];
  const visit = (file, path) => {
    if (path.includes(file)) circles.push([...path.slice(path.indexOf(file)), file].join(' → '));
    else if (!visited.has(file)) for (const target of imports.get(file) ?? []) visit(target, [...path, file]);
    visited.add(file);
  };
  for (const file of files) visit(file, []);
  expect(circles).toEqual([]);
});
