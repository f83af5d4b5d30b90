// What a routed client tells the application, and its reconnectOnError, when the master has become a replica.
import { failure, sleep, useDeployment } from '../support/harness';
import { nextPort } from '../support/servers';

const servers = useDeployment();
afterEach(() => servers.onAll('replicaof', 'no', 'one'));

async function routed(start, reconnectOnError) {
  const redis = servers.connect({ reconnectOnError, retryStrategy: () => 5 });
  await redis.packRoute('n', 'k:*', { start });
  await redis.set('k:a', 1);
  return redis;
}

/** The master that it is to follow does not exist, so it keeps its data. */
const demote = async () => servers.onAll('replicaof', '127.0.0.1', await nextPort());

test.each(['plain', 'packed'])('in the state %s, a write that would change nothing is refused', async (start) => {
  const seen = [];
  const redis = await routed(start, ({ message }) => void seen.push(message));
  await demote();
  const calls = [
    ['del', 'k:none'],
    ['getdel', 'k:none'],
    ['expire', 'k:none', 10],
    ['expire', 'k:a', 10, 'XX'],
    ['persist', 'k:a'],
    ['set', 'k:none', 1, 'XX'],
    ['set', 'k:a', 1, 'NX'],
    ['packDel', 'n', 'none'],
  ];
  for (const [name, ...args] of calls) await expect(redis[name](...args)).rejects.toThrow(/^READONLY/);
  expect([seen.length, await redis.get('k:a'), await redis.ttl('k:a')]).toEqual([calls.length, '1', -1]);
});

test('quit ends the resending that the handler asks for', async () => {
  const redis = await routed('packed', () => 2);
  await demote();
  const write = redis.set('k:a', 2).catch((error) => error);
  await sleep(50);
  expect(await redis.quit()).toBe('OK');
  expect((await write).message).toMatch(/READONLY|closed/);
});

test('the handler sees nothing of a command that a route refuses', async () => {
  const handler = jest.fn(() => true);
  const redis = await routed('packed', handler);
  await expect(redis.watch('k:a')).rejects.toMatchObject(failure('ROUTED_KEY'));
  expect(handler).not.toHaveBeenCalled();
});
