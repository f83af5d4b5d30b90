import { fork } from 'node:child_process';
import { once } from 'node:events';
import { nodeForKeyv6 } from './binaries';
import { SOAK } from './harness';

export const session = (user, seconds = 3600) => ({ user, cookie: { expires: new Date(Date.now() + 1000 * seconds) } });

/** Starts processes of store-process.js that last for one test. Each is a function that calls a method of its store. */
export function useStoreProcesses() {
  const running = [];
  afterEach(() => Promise.all(running.splice(0).map((stop) => stop())));

  return function start(servers, store, settings) {
    const setup = { store, url: servers.target.url, isCluster: servers.isCluster, ...settings };
    const child = fork(require.resolve('./store-process'), [JSON.stringify(setup)], {
      execPath: nodeForKeyv6(),
      execArgv: SOAK ? [] : ['--require', require.resolve('./short-waits-preload')],
    });
    const ended = once(child, 'exit');
    const stop = () => (child.kill(), ended);
    running.push(stop);
    const call = async (...request) => {
      child.send(request);
      const [{ result, error }] = await Promise.race([
        once(child, 'message'),
        ended.then(() => [{ error: 'It ended' }]),
      ]);
      if (error) throw new Error(error);
      return result ?? undefined;
    };
    return Object.assign(call, { stop });
  };
}
