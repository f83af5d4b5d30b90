// Needs Node 22.19 or later, which micromamba fetches if the running Node is older.
import { failure, useDeployment } from '../support/harness';
import { testKeyv, under } from '../support/keyv';

const servers = useDeployment();

describe('Keyv 6', () => {
  testKeyv(servers, 6);
});

test.each([
  [5, 6],
  [6, 5],
])('Keyv %i writes what Keyv %i reads', async (writer, reader) => {
  await under(servers, writer, async ({ open }) => {
    await open({ namespace: 'pages' }).set('home', { title: 'Home' }, 600_000);
    await open({}).set('unnamed', ':1');
  });
  const read = await under(servers, reader, async ({ open, entries }) => [
    await open({ namespace: 'pages' }).get('home'),
    await entries(open({})),
  ]);
  expect(read).toEqual([{ title: 'Home' }, { unnamed: ':1' }]);
});

test('one store does not serve both majors', async () => {
  const result = await under(servers, 6, async ({ Keyv5, KeyvPackhash, open, redis, refusal }) => {
    const [first, second] = [new KeyvPackhash(redis), new KeyvPackhash(redis)];
    const owners = [new Keyv5(first, { namespace: 'a' }), open({ namespace: 'a' }, second)];
    await owners[0].set('k', 1);
    const refusals = [refusal(() => open({}, first)), refusal(() => new Keyv5(second))];
    return [...refusals, await owners[0].get('k'), await owners[1].get('k')];
  });
  expect(result).toEqual([failure('INVALID_ARGUMENT', /Keyv 5, not 6/), failure('INVALID_ARGUMENT', /6, not 5/), 1, 1]);
});

test('Keyv 6 keeps a key that starts with its namespace apart, and deletes an entry whose deadline has passed', async () => {
  const result = await under(servers, 6, async ({ open, entries }) => {
    const keyv = open({ namespace: 'a' });
    for (const key of ['k', 'a:k', 'late']) await keyv.set(key, key);
    await keyv.setRaw('late', { value: 'new', expires: 0 });
    return [await keyv.store.has('late'), await entries(keyv)];
  });
  expect(result).toEqual([false, { k: 'k', 'a:k': 'a:k' }]);
});
