/* global jest */
// Builds a released version from git history, and loads it beside the current one.
const { execFileSync } = require('node:child_process');
const { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } = require('node:fs');
const { dirname, join } = require('node:path');
const { ROOT } = require('./setup');

/** The commit of each release, and the highest format that it writes. */
const RELEASES = { f769dd5: 1, '494f64a': 2, de48e44: 3 };

function sources(commit) {
  try {
    return execFileSync('git', ['archive', commit], { cwd: ROOT, maxBuffer: Infinity, stdio: 'pipe' });
  } catch (cause) {
    throw new Error(
      `Could not read the released commit ${commit} from git. In a shallow clone, run: git fetch --unshallow`,
      { cause },
    );
  }
}

/** Builds once, and returns the folder. The build takes its packages, such as lua-format, from our node_modules. */
function buildReleased(commit) {
  const folder = join(ROOT, 'build', `released-${commit}`);
  if (existsSync(folder)) return folder;
  mkdirSync(dirname(folder), { recursive: true });
  const draft = mkdtempSync(`${folder}-`);
  try {
    execFileSync('tar', ['-x'], { cwd: draft, input: sources(commit) });
    const node = (...args) => execFileSync(process.execPath, args, { cwd: draft, stdio: ['ignore', 2, 2] });
    node('lua/bundle.mjs');
    node(require.resolve('typescript/bin/tsc'), '--noCheck', '--declaration', 'false');
    renameSync(draft, folder);
  } catch (error) {
    // Another process may have finished the same build first.
    if (!existsSync(folder)) throw error;
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
  return folder;
}

/**
 * For Jest: the released exports, with the `Redis` and `Cluster` that they patched. ioredis is loaded a second time
 * for them, so neither version replaces the other's methods. From 2.0 on there is also the release's `timing`.
 */
function loadReleased(commit) {
  const folder = buildReleased(commit);
  let released;
  jest.isolateModules(() => {
    const { Cluster, Redis } = require('ioredis');
    released = { ...require(join(folder, 'dist')), Cluster, Redis };
    if (RELEASES[commit] >= 3) released.timing = require(join(folder, 'dist/timing')).timing;
  });
  return released;
}

/** The release that has to run beside this one, on the same data. */
const PREVIOUS = 'de48e44';

module.exports = { PREVIOUS, RELEASES, buildReleased, loadReleased };
