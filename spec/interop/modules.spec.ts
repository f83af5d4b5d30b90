// Redis 8.8 has vector sets, which are a module. Needs micromamba, to fetch that server.
import { serverOf } from '../support/binaries';
import { settle } from '../support/commands';
import { Deployment } from '../support/harness';

const servers = new Deployment();
beforeAll(() => servers.start({}, { binary: serverOf('redis-8.8') }));
afterEach(() => servers.disconnect());
afterAll(() => servers.stop());

const stepsOn = (key) => [
  ['call', 'vadd', key, 'VALUES', 2, 0.1, 0.7, 'a'],
  ['call', 'vadd', key, 'VALUES', 2, 0.5, 0.2, 'b'],
  ['call', 'VSIM', key, 'ELE', 'a', 'WITHSCORES', 'WITHATTRIBS'],
  ['call', 'vemb', key, 'a'],
  ['call', 'vsetattr', key, 'a', '{}'],
  ['call', 'vismember', key, 'none'],
  ['call', 'vrem', key, 'b'],
];

test.each([{}, { protocol: 2 }, { replyMapping: 'resp3' }])(
  "a module's replies keep their shape with %j",
  async (options) => {
    const [plain, routed] = [servers.connect(options), servers.connect(options)];
    await routed.packRoute('n', 'k:*', { start: 'packed' });
    const replies = async (redis) => {
      await redis.del('k:a', 'k:b');
      const alone = await Promise.all(stepsOn('k:a').map(([, ...words]) => settle(redis.call(...words))));
      return [alone, await redis.multi(stepsOn('k:b')).exec()];
    };
    const theirs = await replies(plain);
    expect(theirs[0][3]).toHaveLength(2);
    expect(await replies(routed)).toEqual(theirs);
  },
);

// Vector sets answer alike in both protocols. Other modules do not, and a script would ask them in RESP2.
test.each([
  [3, false],
  [2, true],
])("under RESP%d, whether a script runs a module's command is %s", async (protocol, isScripted) => {
  const routed = servers.connect({ protocol });
  await routed.packRoute('n', 'k:*', { start: 'packed' });
  const monitor = servers.adopt(await servers.target.admin.monitor());
  const source = new Promise((resolve) =>
    monitor.on('monitor', (_, [name], from) => /^vrem$/i.test(name) && resolve(from)),
  );
  await routed.call('vrem', 'k:a', 'none');
  expect((await source) === 'lua').toBe(isScripted);
});
