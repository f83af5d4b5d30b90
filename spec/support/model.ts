import { range, seeded } from './harness';

/**
 * Keeps a client busy with sets, gets and deletes that it does not await one by one, and checks each
 * reply against a model in call order. New keys keep coming, so leaves keep splitting.
 */
export function startLoad(redis, namespace, { seed = 1, piped = false } = {}) {
  const random = seeded(seed);
  const model = new Map();
  const problems = [];
  let [keys, calls, stopped] = [300, 0, false];

  function next(key) {
    const before = model.get(key) ?? null;
    const choice = random(10);
    calls++;
    if (choice < 4) return [['packGet', key], before];
    if (choice < 5) return [['packDel', key], model.delete(key) ? 1 : 0];
    const value = `${calls}`.padEnd(random(8) === 0 ? 90 : 10, '.');
    model.set(key, value);
    return [['packSet', key, value, ...(choice === 5 ? ['EX', 3600] : [])], 'OK'];
  }

  async function burst(worker) {
    const key = `w${worker}k${random(4) === 0 ? keys++ : random(keys)}`;
    const steps = range(1 + random(4)).map(() => next(key));
    const commands = steps.map(([[name, ...args]]) => [name, namespace, ...args]);
    const replies = piped
      ? await redis[random(2) ? 'pipeline' : 'multi'](commands)
          .exec()
          .then(
            (results) => results.map(([error, reply]) => error ?? reply),
            (error) => commands.map(() => error),
          )
      : await Promise.all(commands.map(([name, ...args]) => redis[name](...args).catch((error) => error)));
    steps.forEach(
      ([call, expected], i) => replies[i] !== expected && problems.push({ call, expected, got: replies[i] }),
    );
  }

  const workers = range(8).map(async (worker) => {
    while (!stopped && problems.length === 0) await burst(worker);
  });

  return {
    /** Whether `count` more calls have been made, as a check to poll. */
    progress(count) {
      const target = calls + count;
      return () => calls >= target || problems.length > 0;
    },
    async stop() {
      stopped = true;
      await Promise.all(workers);
      return { model, problems };
    },
  };
}
