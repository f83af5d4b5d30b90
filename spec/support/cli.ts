// Two ways to run the packhash program. Both resolve to its exit code and its output.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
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

/** Like `packhash`, without the third of a second that a new process takes. Only one can run at a time. */
export async function inThisProcess(args) {
  const output = { stdout: '', stderr: '' };
  const spies = Object.keys(output).map((name) =>
    jest.spyOn(process[name], 'write').mockImplementation((chunk) => Boolean((output[name] += chunk) || true)),
  );
  const code = await run(args);
  for (const spy of spies) spy.mockRestore();
  return { code, ...output };
}
