import { once } from 'node:events';
import keyvTestSuite, { keyvIteratorTests } from '@keyv/test-suite';
import Keyv from 'keyv';
import { KeyvPackhash } from '../../lib/stores/keyv';
import { failure, until, useDeployment, useThrowaways } from '../support/harness';
import { testKeyv } from '../support/keyv';

const servers = useDeployment();
const start = useThrowaways();

/** The suite is written for vitest, which hands each test its `expect`. */
const withExpect = (body) => () => body({ expect });
const vitest = {
  it: (name, body) => test(name, withExpect(body)),
  afterEach: (body) => afterEach(withExpect(body)),
  beforeEach: (body) => beforeEach(withExpect(body)),
};
const store = () => new KeyvPackhash(servers.connect());

/** One iterator test puts two namespaces on one store, which is refused. Here each of its Keyvs gets its own store. */
class KeyvWithOwnStore extends Keyv {
  constructor(options) {
    super({ ...options, store: store() });
  }
}

describe('@keyv/test-suite', () => {
  keyvTestSuite(vitest, Keyv, store);
  keyvIteratorTests(vitest, KeyvWithOwnStore, store);
});

describe.each(['plain', 'packed'])('@keyv/test-suite, with takeOver in the state %s', (start) => {
  keyvTestSuite(vitest, Keyv, () => new KeyvPackhash(servers.connect(), { takeOver: { start } }));
});

test('a store made from a URL takes options, keeps TTLs on the server, and disconnects', async () => {
  const keyv = new Keyv(new KeyvPackhash(servers.target.url, { prefix: 'cache', buckets: 2 }), { namespace: 'pages' });
  await keyv.set('a', { title: 'A' }, 600_000.5);
  expect(await keyv.get('a')).toEqual({ title: 'A' });
  await keyv.set('lasting', 1, Number.MAX_SAFE_INTEGER);
  await keyv.disconnect();
  await keyv.disconnect();
  const redis = servers.connect();
  expect(await redis.packTtl('cache:pages', 'pages:a')).toBeCloseTo(600, -2);
  expect(await redis.packTtl('cache:pages', 'pages:lasting')).toBe(-1);
  expect(await redis.packDefine('cache:pages')).toMatchObject({ buckets: 2 });
});

describe('Keyv 5, in a process of its own', () => {
  testKeyv(servers, 5);
});

test('Keyv 5 without key prefixes still stores its keys as they are', async () => {
  await new Keyv(store(), { namespace: 'a', useKeyPrefix: false }).set('k', 1);
  expect(await servers.connect().packGet('packhash:a', 'k')).toBe('{"value":1}');
});

test.each([
  ['600000', expect.closeTo(600, -2)],
  [' 6e5 ', expect.closeTo(600, -2)],
  ['0', -1],
  ['', -1],
  [Infinity, -1],
  ['-5', -2],
])('Keyv 5: with the TTL %p, the entry expires as it does with that number', async (ttl, seconds) => {
  const [byDefault, byCall] = [new Keyv(store(), { ttl }), new Keyv(store())];
  await Promise.all([byDefault.set('a', 1), byCall.set('b', 1, ttl)]);
  const redis = servers.connect();
  expect(await redis.packTtl('packhash:keyv', 'keyv:a')).toEqual(seconds);
  expect(await redis.packTtl('packhash:keyv', 'keyv:b')).toEqual(seconds);
});

test('Keyv 5: a TTL that is no number is refused, and the earlier value is dropped', async () => {
  const keyv = new Keyv(store(), { throwOnErrors: true });
  await keyv.set('a', 'old');
  await expect(keyv.set('a', 'new', '60s')).rejects.toMatchObject(failure('INVALID_ARGUMENT', /TTL.*"60s"/));
  expect(await keyv.get('a')).toBeUndefined();
});

describe('a store made from a URL', () => {
  /** Counts failed attempts to connect, which a slow machine does not change as it does seconds. */
  async function attemptsUntilFailure(keyv, call) {
    let attempts = 0;
    const count = () => attempts++;
    keyv.store.on('error', count);
    await expect(call()).rejects.toThrow();
    keyv.store.off('error', count);
    return attempts;
  }

  test('fails its calls after two attempts to connect, recovers, and can disconnect from a dead server', async () => {
    const { target } = await start();
    const keyv = new Keyv(new KeyvPackhash(target.url), { throwOnErrors: true });
    try {
      await keyv.set('a', 1);
      await Promise.all([once(keyv.store, 'error'), target.kill()]);
      const unopened = new Keyv(new KeyvPackhash(target.url), { throwOnErrors: true });
      expect(await attemptsUntilFailure(unopened, () => unopened.get('a'))).toBeLessThanOrEqual(2);
      await unopened.disconnect();
      expect(await attemptsUntilFailure(keyv, () => keyv.get('a'))).toBeLessThanOrEqual(2);
      expect(await attemptsUntilFailure(keyv, () => keyv.set('a', 2))).toBeLessThanOrEqual(4);
      await target.restart();
      await until(() => keyv.set('a', 3).catch(() => false));
      expect(await keyv.get('a')).toBe(3);
      await expect(unopened.get('a')).rejects.toThrow(/closed|isn't writeable/);
    } finally {
      await keyv.disconnect();
    }
  });

  test('fails a call to a server that has stopped answering', async () => {
    const { target } = await start();
    const keyv = new Keyv(new KeyvPackhash(target.url), { throwOnErrors: true });
    try {
      await keyv.set('a', 1);
      target.child.kill('SIGSTOP');
      await expect(keyv.get('a')).rejects.toThrow(/timed out/);
    } finally {
      target.child.kill('SIGCONT');
      await keyv.disconnect();
    }
  });
});
