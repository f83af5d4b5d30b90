// Makes a fresh clone ready to run: installs the npm packages if they are missing, and builds what has changed.
const { execFileSync } = require('node:child_process');
const { existsSync, readdirSync, statSync } = require('node:fs');
const { join } = require('node:path');

const ROOT = join(__dirname, '../..');

const npm = (...args) => execFileSync('npm', args, { cwd: ROOT, stdio: ['ignore', 2, 2] });

/** When a file, or anything in a folder, last changed. */
function changedAt(path) {
  const stats = statSync(path, { throwIfNoEntry: false });
  const inside = stats?.isDirectory() ? readdirSync(path).map((name) => changedAt(join(path, name))) : [];
  return Math.max(stats?.mtimeMs ?? 0, ...inside);
}

/** Runs a build script, unless `output` is newer than all its sources. */
function build(script, output, ...sources) {
  const times = [...sources, 'tsconfig.json', 'package-lock.json'].map((source) => changedAt(join(ROOT, source)));
  // Checking the types takes half of the build time, and `npm run lint` does that.
  if (changedAt(join(ROOT, output)) <= Math.max(...times)) npm('run', '--silent', script, '--', '--noCheck');
}

function setup() {
  const { dependencies, devDependencies } = require('../../package.json');
  const names = Object.keys({ ...dependencies, ...devDependencies });
  if (!names.every((name) => existsSync(join(ROOT, 'node_modules', name)))) {
    console.error('Installing the npm packages.');
    npm('ci', '--ignore-scripts', '--include=dev');
  }
  build('build', 'dist/index.js', 'lib', 'lua');
  build('build:examples', 'build/cities.js', 'examples');
  require('./binaries').defaultServer();
}

module.exports = { ROOT, setup };

if (require.main === module) setup();
