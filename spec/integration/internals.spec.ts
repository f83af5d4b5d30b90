// What lib/ioredis/ relies on, and clients that lack it. A failure here names the part that has moved.
import { Cluster, Command, Redis } from 'ioredis';
import Valkey from 'iovalkey';
import { withPack } from '../../lib';
import { callbacksOf } from '../../lib/ioredis/pipelines';
import { failure, useDeployment } from '../support/harness';
import { HOST } from '../support/servers';

const servers = useDeployment();

describe('ioredis still has', () => {
  const PARTS = {
    'scriptsSet, whose scripts have a subclass of Command': (redis) => {
      redis.defineCommand('own', { lua: 'return 1' });
      return Object.getPrototypeOf(redis.scriptsSet.own.Command) === Command;
    },
    '_autoPipelines, a map of the pipelines that are collecting': (redis) =>
      redis.ping() && redis._autoPipelines.get('main').length === 1,
    'the callbacks of an auto-pipeline, under a symbol': (redis) =>
      redis.ping() && callbacksOf(redis._autoPipelines.get('main')).length === 1,
    'condition.select, which changes when SELECT is sent': (redis) => redis.select(2) && redis.condition.select === 2,
    'commandQueue, with the unanswered commands': (redis) =>
      redis.info() && redis.commandQueue.toArray()[0].command.name === 'info',
    '_queue and _transactions on a pipeline': (redis) =>
      redis.multi()._queue[0].name === 'multi' && redis.multi()._transactions === 1,
    'an exec of its own on multi(), and none on pipeline()': (redis) =>
      Object.hasOwn(redis.multi(), 'exec') && !Object.hasOwn(redis.pipeline(), 'exec'),
    'keys on a Command, which getKeys trusts': () =>
      Object.assign(new Command('ping'), { keys: ['a'] }).getKeys()[0] === 'a',
    'toWritable and initPromise on a Command': () =>
      new Command('ping').toWritable({}) === '*1\r\n$4\r\nping\r\n' && 'initPromise' in Command.prototype,
    'no auto-pipelining on a client that says it is a pipeline': (redis) =>
      Object.assign(redis, { isPipeline: true }).ping() && redis._autoPipelines.size === 0,
    'fillResult and replyPending, which settle a pipeline': (redis) => {
      const pipeline = Object.assign(redis.pipeline().ping(), { replyPending: 1, resolve: jest.fn() });
      pipeline.fillResult([null, 'given'], 0);
      return pipeline.resolve.mock.lastCall[0][0][1] === 'given';
    },
    'handleReconnection, which asks reconnectOnError': (redis) => {
      const command = { name: 'get', reject: jest.fn() };
      redis.options.reconnectOnError = jest.fn();
      redis.handleReconnection(new Error('refused'), { command });
      return redis.options.reconnectOnError.mock.calls.length === 1 && command.reject.mock.calls.length === 1;
    },
    'transformed and stringifyArguments on a Command': () =>
      Object(new Command('ping')).transformed === true && 'stringifyArguments' in Command.prototype,
    'flushQueue on both kinds of client': () => 'flushQueue' in Redis.prototype && 'flushQueue' in Cluster.prototype,
    'slots on a Cluster': () => Array.isArray(new Cluster([], { lazyConnect: true }).slots),
  };

  test.each(Object.keys(PARTS))('%s', async (part) => {
    const redis = servers.connect({ enableAutoPipelining: true });
    await redis.ping();
    expect(PARTS[part](redis)).toBe(true);
    await redis.ping();
  });
});

test('withPack on a subclass of iovalkey reaches its duplicates, and routes work there', async () => {
  class Own extends Valkey {}
  const client = servers.adopt(withPack(new Own(servers.target.port, HOST, { enableAutoPipelining: true })));
  client.packRoute('routed', 's:*', { start: 'packed' });
  const twin = servers.adopt(client.duplicate());
  await twin.multi().packSet('n', 'a', 1).set('s:a', 2).ping().exec();
  expect([await client.packGet('n', 'a'), await client.packGet('routed', 'a'), twin instanceof Redis]).toEqual([
    '1',
    '2',
    false,
  ]);
});

describe('withPack on a cluster of iovalkey', () => {
  const cluster = useDeployment('cluster');

  test('reaches its nodes', async () => {
    // A fresh copy, whose Redis class no other test has given to withPack.
    let copy;
    jest.isolateModules(() => void (copy = jest.requireActual('iovalkey')));
    const client = cluster.adopt(withPack(new copy.Cluster([{ host: HOST, port: cluster.admins[0].options.port }])));
    await client.packRoute('routed', 's:*', { start: 'packed' });
    await client.set('s:a', 41);
    const onAll = (call) => Promise.all(client.nodes('master').map((node) => call(node).catch(() => [])));
    expect((await onAll((node) => node.keys('*'))).flat()).toEqual(['s:a']);
    expect((await onAll((node) => node.get('s:a'))).flat()).toContain('41');
  });
});

describe.each([
  ["jest.mock('ioredis')", undefined],
  ['a factory that gives a bare function', () => jest.fn(() => ({ get: jest.fn() }))],
  ['a factory that gives only a default export', () => ({ __esModule: true, default: class {} })],
  ['ioredis-mock', () => jest.requireActual('ioredis-mock')],
])('under %s', (name, factory) => {
  const load = () => {
    let loaded;
    jest.isolateModules(() => {
      jest.doMock('ioredis', factory);
      loaded = { ioredis: jest.requireMock('ioredis'), library: jest.requireActual('../../lib') };
    });
    jest.dontMock('ioredis');
    return loaded;
  };

  test('the import is harmless, and a pack call is refused clearly', async () => {
    const { ioredis, library } = load();
    const client = new (ioredis.default ?? ioredis)();
    expect(library.fnv1a('a')).toBe(0xe40c292c);
    if (name.includes('bare')) return;
    const [route, store] = [client.packRoute('packed', 'a*'), new library.PackHash(client)];
    for (const call of [() => Promise.resolve(route), () => store.get('a')])
      await expect(call()).rejects.toMatchObject(failure('UNSUPPORTED_CALL', /is a mock/));
    await expect(client.packGet('n', 'a')).rejects.toMatchObject(failure('UNSUPPORTED_CALL', /is a mock/));
    if (name === 'ioredis-mock')
      expect([await client.set('a', 1), await client.multi().get('a').exec()]).toEqual(['OK', [[null, '1']]]);
  });
});
