import keyvTestSuite, { keyvIteratorTests } from '@keyv/test-suite';
import Keyv from 'keyv';
import { KeyvPackhash } from '../../lib/keyv';
import { useDeployment } from '../support/harness';

const servers = useDeployment();

/** The suite is written for vitest, which hands each test its `expect`. */
const withExpect = (body) => () => body({ expect });
const vitest = {
  it: (name, body) => test(name, withExpect(body)),
  afterEach: (body) => afterEach(withExpect(body)),
  beforeEach: (body) => beforeEach(withExpect(body)),
};
const store = () => new KeyvPackhash(servers.connect());

describe('@keyv/test-suite', () => {
  keyvTestSuite(vitest, Keyv, store);
  keyvIteratorTests(vitest, Keyv, store);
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
