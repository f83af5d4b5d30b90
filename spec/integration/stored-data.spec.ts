// Opens data that the released versions stored. spec/fixtures/make.js says what each case holds.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { range, scanAll, TOPOLOGIES, useDeployment, useShortWaits } from '../support/harness';
import { RELEASES } from '../support/released';

useShortWaits();

const CASES = Object.keys(RELEASES).flatMap((commit) =>
  readFileSync(join(__dirname, `../fixtures/${commit}.jsonl`), 'utf8')
    .trim()
    .split('\n')
    .map((line) => ({ commit, ...JSON.parse(line) })),
);

/** A fixture gives bytes as a string with one character for each. */
const bytes = (text) => Buffer.from(`${text}`, 'latin1');
const textOf = (found) => found?.toString('latin1') ?? null;

/** The calls of an application on the namespace `n`, through the pack methods or through its route. */
function application(redis, { route }, hashes) {
  if (!route) {
    const call = (method, key, ...args) => redis[method]('n', bytes(key), ...args);
    return {
      get: (key) => call('packGetBuffer', key),
      pttl: (key) => call('packPttl', key),
      set: (key, value) => call('packSet', key, bytes(value), 'KEEPTTL'),
      del: (key) => call('packDel', key),
      keys: async () => (await scanAll((cursor) => redis.packScanBuffer('n', cursor, 'COUNT', 1000))).map(textOf),
    };
  }
  redis.packRoute('n', route.pattern, { types: route.types });
  const call = (method, key, ...args) => redis[method](bytes(`s:${key}`), ...args);
  return {
    get: (key) => call('getBuffer', key),
    pttl: (key) => call('pttl', key),
    set: (key, value) => call('set', key, bytes(value), 'KEEPTTL'),
    del: (key) => call('del', key),
    hgetall: (key) => call('hgetall', key),
    async keys() {
      const nodes = redis.isCluster ? redis.nodes('master') : [redis];
      const found = await Promise.all(nodes.map((node) => node.keysBuffer('s:*')));
      return found
        .flat()
        .map((key) => textOf(key).slice('s:'.length))
        .filter((key) => !(key in hashes));
    },
  };
}

/** An entry is a key, a value and perhaps a deadline. */
async function expectExactly(app, entries) {
  async function read([key]) {
    const [value, ttl] = await Promise.all([app.get(key), app.pttl(key)]);
    return [key, textOf(value), ttl < 0 ? ttl : Date.now() + ttl];
  }
  expect(await Promise.all(entries.map(read))).toEqual(
    entries.map(([key, value, deadline]) => [key, value, deadline ? expect.closeTo(deadline, -5) : -1]),
  );
  expect((await app.keys()).sort()).toEqual(entries.map(([key]) => key).sort());
}

describe.each(TOPOLOGIES)('%s', (topology) => {
  const servers = useDeployment(topology);

  // Only a route stores its keys differently on a Cluster.
  const cases = CASES.filter((one) => (one.topology ?? topology) === topology);

  test.each(cases)('$commit, $name: every entry is read, and can be written', async (fixture) => {
    const { settings, commands, layout, entries, hashes = {} } = fixture;
    await servers.configure(settings);
    const loader = servers.connect();
    await Promise.all(commands.map(([name, ...args]) => loader.call(name.toLowerCase(), ...args.map(bytes))));

    const open = () => application(servers.connect(), layout, hashes);
    const app = open();
    await expectExactly(app, entries);
    expect(await app.get('expired')).toBeNull();
    for (const [key, fields] of Object.entries(hashes)) expect(await app.hgetall?.(key)).toEqual(fields);
    expect(await loader.packDefine('n')).toMatchObject(layout);
    if (!layout.route) {
      const deadlines = await Promise.all(entries.map(([key]) => loader.packPexpiretime('n', bytes(key))));
      expect(deadlines).toEqual(entries.map(([, , deadline = -1]) => deadline));
    }

    // Of every three entries, one is deleted, one gets another's value, and one is left. New ones split the leaves.
    const deleted = entries.filter((_, i) => i % 3 === 0);
    const changed = entries.flatMap(([key, , deadline], i) =>
      i % 3 === 1 ? [[key, entries[i - 1][1], deadline]] : [],
    );
    const left = entries.filter((_, i) => i % 3 === 2);
    const added = range(layout.grow ? 60 : 4).map((i) => [`new${i}`, entries[i % entries.length][1]]);
    expect(await Promise.all(deleted.map(([key]) => app.del(key)))).toEqual(deleted.map(() => 1));
    await Promise.all([...changed, ...added].map(([key, value]) => app.set(key, value)));
    const now = [...changed, ...left, ...added];
    await expectExactly(open(), now);
    expect(await servers.promoted()).toEqual([]);

    expect(await loader.packDefine('n')).toMatchObject({ format: 3 });

    if (layout.route?.state !== 'plain') {
      if (layout.format < 3 && (await servers.unseparated()).length > 0) {
        await loader.packUpgrade('n');
        await expectExactly(app, now);
      }
      expect(await servers.unseparated()).toEqual([]);
    }

    if (!layout.route) return;
    const back = layout.route.state === 'packed';
    await loader.packMove('n', { back, force: true });
    expect(await servers.keys('s:*')).toHaveLength(back ? now.length + Object.keys(hashes).length : 0);
    await expectExactly(app, now);
  });
});
