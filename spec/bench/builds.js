// Two builds cannot patch one ioredis, so a benchmark that compares them runs each in a child process.
const { execFileSync, fork } = require('node:child_process');
const { on, once } = require('node:events');
const { join } = require('node:path');
const { buildReleased } = require('../support/released');
const { ROOT } = require('../support/setup');

/** The dist/ of a commit, which is built on first use, or with no commit that of the working tree. */
function distOf(commit) {
  if (commit === undefined) return join(ROOT, 'dist');
  const revision = ['rev-parse', '--short=7', '--verify', '--end-of-options', `${commit}^{commit}`];
  return join(buildReleased(execFileSync('git', revision, { cwd: ROOT, encoding: 'utf8' }).trim()), 'dist');
}

/** Runs `file`, which calls `serveParent`, with BENCH_DIST set to `dist`. `ready` is its first answer. */
function startChild(file, job, dist) {
  const child = fork(file, [JSON.stringify(job)], { env: { ...process.env, BENCH_DIST: dist } });
  const exited = once(child, 'exit');
  const failed = exited.then(() => Promise.reject(new Error(`${file} failed on ${JSON.stringify(job)}`)));
  const answer = async () => (await Promise.race([once(child, 'message'), failed]))[0];
  return {
    ready: answer(),
    ask(request) {
      child.send(request);
      return answer();
    },
    stop() {
      if (child.connected) child.disconnect();
      return exited;
    },
  };
}

/** In the child: calls `start(job, serve)`. `serve(first, answer)` sends `first`, and then answers each request. */
function serveParent(start) {
  // Exiting also stops the child's servers.
  process.on('disconnect', () => process.exit());
  void start(JSON.parse(process.argv[2]), async (first, answer) => {
    const requests = on(process, 'message');
    process.send(first);
    for await (const [request] of requests) process.send(await answer(request));
  });
}

module.exports = { distOf, serveParent, startChild };
