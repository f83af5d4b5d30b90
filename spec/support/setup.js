// Makes a fresh clone ready to run: installs the npm packages if they are missing, and builds.
const { execFileSync } = require('node:child_process');
const { existsSync } = require('node:fs');
const { join } = require('node:path');

const ROOT = join(__dirname, '../..');

const npm = (...args) => execFileSync('npm', args, { cwd: ROOT, stdio: ['ignore', 2, 2] });

function setup() {
  const { dependencies, devDependencies } = require('../../package.json');
  const names = Object.keys({ ...dependencies, ...devDependencies });
  if (!names.every((name) => existsSync(join(ROOT, 'node_modules', name)))) {
    console.error('Installing the npm packages.');
    npm('ci', '--ignore-scripts', '--include=dev');
  }
  // Checking the types takes half of the build time, and `npm run lint` does that.
  npm('run', '--silent', 'build', '--', '--noCheck');
  npm('run', '--silent', 'build:examples', '--', '--noCheck');
  require('./binaries').defaultServer();
}

module.exports = { ROOT, setup };

if (require.main === module) setup();
