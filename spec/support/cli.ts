// Two ways to run the packhash program. Both resolve to its exit code and its output.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { run } from '../../lib/cli/run';
import { SOAK } from './harness';
import { ROOT } from './setup';

export const MAIN = join(ROOT, 'dist/cli/main.js');

/** Runs the built program with short waits, and with no environment but `env`. */
export function packhash(args, env = {}) {
  const nodeArgs = SOAK ? [] : ['--require', require.resolve('./short-waits-preload')];
  let child;
  const result = new Promise((resolve) => {
    child = execFile(process.execPath, [...nodeArgs, MAIN, ...args], { env }, (error, stdout, stderr) =>
      resolve({ code: error ? error.code : 0, stdout, stderr }),
    );
  });
  return Object.assign(result, { child });
}

/** Gives a property another value, and returns the function that restores it. */
function replace(object, name, value) {
  const before = Object.getOwnPropertyDescriptor(object, name);
  Object.defineProperty(object, name, { value, configurable: true, enumerable: true, writable: true });
  return () => (before ? Object.defineProperty(object, name, before) : delete object[name]);
}

/**
 * Like `packhash`, without the third of a second that a new process takes. Only one can run at a time. With `typed`,
 * its input is a terminal on which that is typed.
 */
export async function inThisProcess(args, env = {}, typed = undefined) {
  const output = { stdout: '', stderr: '' };
  const stdin = Object.assign(new PassThrough().end(typed), { isTTY: typed !== undefined });
  const restorers = [
    replace(process, 'env', env),
    replace(process, 'stdin', stdin),
    ...Object.keys(output).flatMap((name) => [
      replace(process[name], 'isTTY', false),
      replace(process[name], 'write', (chunk) => Boolean((output[name] += chunk) || true)),
    ]),
  ];
  const code = await run(args);
  for (const restore of restorers) restore();
  return { code, ...output };
}

/** The flags that point the program at a deployment, under the keyPrefix `app:`. */
export const flagsFor = ({ target, isCluster }) => [
  '--url',
  target.url,
  '--key-prefix',
  'app:',
  ...(isCluster ? ['--cluster'] : []),
];
