// The stores beside connect-redis and @keyv/redis, each in a process of its own, as during a deployment.
// Needs Node 22.19 or later, which micromamba fetches if the running Node is older.
import { packhash } from '../support/cli';
import { range, useDeployment } from '../support/harness';
import { session, useStoreProcesses } from '../support/stores';

const deployments = { standalone: useDeployment(), cluster: useDeployment('cluster') };

const start = useStoreProcesses();

async function move(servers, ...args) {
  const where = ['--url', servers.target.url, ...(servers.isCluster ? ['--cluster'] : [])];
  const { code, stdout, stderr } = await packhash(['move', ...args, '--json', ...where]);
  expect([code, stderr]).toEqual([0, expect.any(String)]);
  return JSON.parse(stdout).moved;
}

const about = (seconds) => expect.closeTo(seconds, -3);

test.each([
  ['connect-redis 11', 'standalone', undefined, undefined, 'packed:sess'],
  ['connect-redis 11', 'cluster', 'my[app]:', undefined, 'packed:my[app]'],
  ['connect-redis 8', 'standalone', undefined, 'app:', 'packed:sess'],
])(
  'sessions of %s, %s, with the prefix %p and the keyPrefix %p',
  async (library, topology, prefix, keyPrefix, name) => {
    const servers = deployments[topology];
    const redis = servers.connect();
    const stem = (keyPrefix ?? '') + (prefix ?? 'sess:');
    const openOld = () => start(servers, library, { keyPrefix, options: { prefix } });
    const old = openOld();
    const ours = start(servers, 'PackSessionStore', { keyPrefix, options: { takeOver: prefix ? { prefix } : true } });
    const users = async () => (await ours('all')).map(({ id, user }) => `${id} ${user}`).sort();
    const flags = keyPrefix ? ['--key-prefix', keyPrefix] : [];
    await redis.set('other', 'kept');

    for (const i of range(20)) await old('set', `id${i}`, session(`user ${i}`));
    expect([await ours('length'), await ours('get', 'id7')]).toMatchObject([20, { user: 'user 7' }]);
    await ours('set', '-new', session('Zoë'));
    await ours('touch', 'id1', session('', 9000));
    await ours('destroy', 'id2');
    await old('destroy', 'id3');
    expect([await old('get', '-new'), await old('get', 'id2'), await ours('get', 'id3')]).toMatchObject([
      { user: 'Zoë' },
      undefined,
      undefined,
    ]);
    expect([await redis.ttl(`${stem}id1`), await redis.ttl(`${stem}-new`)]).toEqual([about(9000), about(3600)]);

    await old.stop();
    const before = await users();
    expect([before.length, before[0]]).toEqual([19, '-new Zoë']);
    expect(await move(servers, name, ...flags)).toBe(19);
    expect([await users(), await ours('length'), await redis.exists(`${stem}id7`)]).toEqual([before, 19, 0]);
    await ours('set', 'late', session('Late'));

    expect(await move(servers, name, '--back', ...flags)).toBe(20);
    const restored = openOld();
    expect([await restored('get', 'id7'), await restored('get', 'late')]).toMatchObject([
      { user: 'user 7' },
      { user: 'Late' },
    ]);
    expect(await redis.ttl(`${stem}id1`)).toEqual(about(9000));
    await ours('clear');
    expect([await restored('get', 'id7'), await ours('length'), await redis.get('other')]).toEqual([
      undefined,
      0,
      'kept',
    ]);
  },
);

const pages = { namespace: 'pages' };

test.each([
  [5, 'standalone', 'KeyvRedis', {}, {}, 'keyv::keyv:'],
  [5, 'cluster', 'KeyvRedis', { keyvOptions: pages }, pages, 'pages::pages:'],
  [5, 'standalone', 'createKeyv', { options: pages }, { ...pages, useKeyPrefix: false }, 'pages::'],
  [6, 'standalone', 'createKeyv', { options: pages }, pages, 'pages::'],
  [6, 'standalone', 'KeyvRedis', { keyvOptions: pages, options: { namespaceSeparator: '/' } }, pages, 'pages/'],
])('a cache of @keyv/redis %i, %s, made by %s with %j', async (major, topology, made, theirs, keyvOptions, stem) => {
  const servers = deployments[topology];
  const redis = servers.connect();
  const separator = theirs.options?.namespaceSeparator;
  const old = start(servers, made, { major, ...theirs });
  const ours = start(servers, 'KeyvPackhash', {
    major,
    keyvOptions,
    options: { takeOver: separator ? { separator } : true },
  });
  await redis.set('other', 'kept');

  for (const key of ['a', 'b', 'c', 'd']) await old('set', key, { key }, 3_600_000);
  expect([await ours('getMany', ['a', 'absent', 'b']), await ours('has', 'a')]).toEqual([
    [{ key: 'a' }, null, { key: 'b' }],
    true,
  ]);
  await ours('set', 'brief', ':text', 9_000_000);
  await ours('set', 'lasting', 1);
  await ours('deleteMany', ['b', 'c']);
  await old('delete', 'd');
  const contents = { a: { key: 'a' }, brief: ':text', lasting: 1 };
  expect([await old('iterator'), await ours('iterator')]).toEqual([contents, contents]);
  expect([await redis.ttl(`${stem}brief`), await redis.ttl(`${stem}lasting`)]).toEqual([about(9000), -1]);

  await old.stop();
  const name = `packed:${keyvOptions.namespace ?? 'keyv'}`;
  expect(await move(servers, name)).toBe(3);
  expect([await ours('iterator'), await ours('get', 'a'), await servers.keys(`${stem}*`)]).toEqual([
    contents,
    { key: 'a' },
    [],
  ]);
  await ours('clear');
  expect([await ours('iterator'), await redis.packCount(name), await redis.get('other')]).toEqual([{}, 0, 'kept']);
});

test.each([
  [5, { namespace: '', useKeyPrefix: false }],
  [6, {}],
])('Keyv %i with no namespace has no prefix to take over', async (major, keyvOptions) => {
  const ours = start(deployments.standalone, 'KeyvPackhash', { major, keyvOptions, options: { takeOver: true } });
  await expect(ours('set', 'a', 1)).rejects.toThrow(/takeOver needs the namespace/);
});
