// The zstd program, which trains the dictionaries that compression is compared with.
const { execFileSync } = require('node:child_process');
const { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } = require('node:fs');
const { tmpdir } = require('node:os');
const { join } = require('node:path');

/** Writes each list of values to a folder of its name, and calls `work` with a function that runs zstd 9 beside them. */
function withZstd(lists, work) {
  const folder = mkdtempSync(join(tmpdir(), 'packhash-zstd-'));
  try {
    for (const [name, values] of Object.entries(lists)) {
      mkdirSync(join(folder, name));
      values.forEach((value, i) => writeFileSync(join(folder, name, `${i}`), value));
    }
    return work((...args) => execFileSync('zstd', ['-q', '-9', ...args], { cwd: folder, stdio: 'pipe' }), folder);
  } catch (cause) {
    if (cause.code !== 'ENOENT') throw cause;
    throw new Error('This comparison needs the zstd program on the PATH', { cause });
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** A dictionary of 32 KB, whose id takes one byte of each frame. */
const trainZstd = (samples) =>
  withZstd({ samples }, (zstd, folder) => {
    zstd('--train', '-r', 'samples', '--maxdict=32768', '--dictID=1', '-o', 'dictionary');
    return readFileSync(join(folder, 'dictionary'));
  });

module.exports = { trainZstd, withZstd };
