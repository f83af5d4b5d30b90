// How a client keeps up with the manifest and the server, and what it lets go of.
import { once } from 'node:events';
import { sessionOf } from '../../lib/api/sessions';
import { Upkeep } from '../../lib/namespace/upkeep';
import { timing } from '../../lib/timing';
import {
  expectHolds,
  failure,
  limits,
  pairs,
  range,
  sleep,
  until,
  useDeployment,
  useShortWaits,
} from '../support/harness';
import { sessions } from '../support/records';
import { useRelays } from '../support/relay';

useShortWaits();
const [servers, others] = [useDeployment(), useDeployment('standalone', limits(16, 20))];
const relayTo = useRelays();
afterEach(() => jest.restoreAllMocks());

test.each([
  ['a check in the background', false],
  ["the command's own read", true],
])('a manifest that %s gets late does not count as fresh', async (_reader, isOwnRead) => {
  if (isOwnRead) jest.spyOn(Object(Upkeep.prototype), 'beat').mockImplementation(() => {});
  const relay = await relayTo(servers);
  const [slow, mover] = [relay.connect(), servers.connect()];
  for (const redis of [slow, mover]) await redis.packRoute('packed', 'k:*');
  await mover.set('k:a', 41);
  const increment = () => slow.eval("return redis.call('INCR', KEYS[1])", 1, 'k:a').catch((error) => error);

  relay.hold();
  if (isOwnRead) await sleep(timing.routeTrusted);
  const early = isOwnRead ? increment() : undefined;
  await sleep(timing.recheckInterval * 1.5);
  await mover.packMove('packed', { force: true });
  relay.release();
  await slow.ping();
  expect(await (early ?? increment())).toMatchObject(failure('ROUTED_KEY'));
  expect(await mover.get('k:a')).toBe('41');
});

test('a client lets go of the names that it has only read, and keeps the others', async () => {
  const redis = servers.connect();
  const session = sessionOf(redis);
  await redis.packSet('real', 'a', 1);
  await Promise.all(range(50).map((i) => redis.packGet(`absent${i}`, 'a')));
  const [real, absent] = [session.namespace('real'), session.namespace('absent0')];
  await until(() => Object(session).namespaces().length === 1);
  expect([session.namespace('real') === real, session.namespace('absent0') === absent]).toEqual([true, false]);
});

test('nothing piles up behind a command that blocks', async () => {
  const redis = servers.connect();
  await redis.packSet('n', 'a', 1);
  const popped = redis.blpop('list', 0);
  const beat = jest.spyOn(Object(sessionOf(redis)).upkeep, 'beat');
  const waitingAfter = async (beats) => {
    await until(() => beat.mock.calls.length >= beats);
    return redis.commandQueue.toArray().map(({ command }) => command.name);
  };
  const [early, waiting] = [await waitingAfter(6), await waitingAfter(9)];
  await servers.onAll('rpush', 'list', 1);
  await popped;
  expect(waiting.filter((name) => name === 'config')).toHaveLength(1);
  expect(waiting).toEqual(early);
});

describe('after a reconnect to another server', () => {
  async function moved(prepare, options = {}) {
    const relay = await relayTo(servers);
    const redis = relay.connect(options);
    await prepare(redis);
    relay.switchTo(others);
    await once(redis, 'ready');
    return redis;
  }

  test("that server's manifest is followed, and gets nothing from the old one", async () => {
    await others.connect().packDefine('n', { buckets: 3 });
    const before = await others.admins[0].get('n:packhash');
    const redis = await moved((client) => client.packSet('n', 'a', 1));
    await redis.packMset('n', pairs(30));
    await expectHolds(others.connect(), 'n', pairs(30));
    expect(await others.admins[0].get('n:packhash')).toBe(before);
  });

  test('a route holds, although that server has the namespace without it', async () => {
    await others.connect().packDefine('n');
    await others.admins[0].set('k:a', 'there');
    const redis = await moved((client) => client.packRoute('n', 'k:*'));
    expect(await redis.get('k:a')).toBe('there');
  });

  test("that server's limits hold, although it refuses CONFIG", async () => {
    await servers.onAll('acl', 'setuser', 'app', 'on', '>pw', '~*', '+@all');
    await others.onAll('acl', 'setuser', 'app', 'on', '>pw', '~*', '+@all', '-config');
    const redis = await moved((client) => client.packSet('n', 'a', 1), { username: 'app', password: 'pw' });
    await redis.packMset('n', pairs(300));
    expect(await others.promoted()).toEqual([]);
  });

  test("that server's commands are used", async () => {
    await servers.onAll('acl', 'setuser', 'app', 'on', '>pw', '~*', '+@all');
    await others.onAll('acl', 'setuser', 'app', 'on', '>pw', '~*', '+@all', '-@scripting', '+eval', '+evalsha');
    await others.connect().packSet('n', 'a', 'there');
    const redis = await moved((client) => client.packSet('n', 'a', 'here'), { username: 'app', password: 'pw' });
    expect(await redis.packGet('n', 'a')).toBe('there');
  });
});

test('a manifest that is lost along with the connection is restored', async () => {
  const [definer, writer] = [servers.connect(), servers.connect()];
  const value = 'a value that the dictionary has';
  await definer.packDefine('n', { buckets: 100, dictionaries: [Buffer.from(value)] });
  definer.disconnect();
  await writer.packSet('n', 'a', value);
  await servers.admins[0].multi().del('n:packhash').client('KILL', 'TYPE', 'normal').exec();
  await until(() => servers.admins[0].exists('n:packhash'));
  expect(await servers.connect().packGet('n', 'a')).toBe(value);
});

test('checks that overlap a change of the manifest do not undo it', async () => {
  const { count, entry } = sessions(200);
  const redis = servers.connect();
  await redis.packDefine('n', { buckets: 4 });
  await redis.packMset('n', new Map(range(count).map((i) => entry(i))));
  const namespace = sessionOf(redis).namespace('n');
  let isDone = false;
  const compressing = redis.packCompress('n').finally(() => (isDone = true));
  while (!isDone) await Promise.all([namespace.refreshed(), sleep(1)]);
  expect(await compressing).toMatchObject({ learned: true, rewritten: count });
  expect(namespace.layout.model.id).toBe(JSON.parse(await redis.get('n:packhash')).models[0].id);
});

test('an atomic call spans buckets even if the connection was lost while its layout was made', async () => {
  const redis = servers.connect();
  await redis.packRoute('n', 'k:*', { start: 'packed', buckets: 100 });
  const { manifests, layout } = sessionOf(redis).namespace('n');
  redis.disconnect(true);
  await once(redis, 'ready');
  // What a read of the manifest does if its reply has come just before the connection closed.
  Object.assign(manifests, { exists: true }).install(layout.manifest);
  expect(await redis.exists('k:a', 'k:b', 'k:c', 'other')).toBe(0);
});

test('an atomic call spans routes on one server, even if a namespace has a hash tag', async () => {
  const redis = servers.connect();
  await redis.packRoute('{tagged}', 't:*', { start: 'packed' });
  await redis.packRoute('n', 'k:*', { start: 'packed' });
  expect(await redis.exists('t:a', 'k:a')).toBe(0);
});
