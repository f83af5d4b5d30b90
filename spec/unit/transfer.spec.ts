import { setImmediate as tick } from 'node:timers/promises';
import { Pager } from '../../lib/tools/pager';
import { COUNT_ONLY, transfer } from '../../lib/tools/transfer/transfer';

/** A source of these pages, which notes each key that it reads. */
const sourceOf = (pages, more = {}) => ({
  reads: [],
  async *pages() {
    yield* pages;
  },
  read(page, write) {
    this.reads.push(...page);
    return write(page);
  },
  ...more,
});

test('counts each outcome, and reports the progress', async () => {
  const onProgress = jest.fn();
  const source = sourceOf([['written', 'present'], ['written']]);
  const counts = await transfer(source, { write: (keys) => keys, isSerial: true }, new Pager({ onProgress }));
  expect([counts, onProgress.mock.calls]).toMatchObject([{ written: 2, present: 1, changed: 0 }, [[2], [3]]]);
  expect(await transfer(source, COUNT_ONLY)).toMatchObject({ written: 3, present: 0 });
});

test('reads a changed key again, five times at most, if the source can', async () => {
  const source = sourceOf([['still', 'twice', 'always']], { relist: (key) => key });
  const changes = { still: 0, twice: 2, always: Infinity };
  const sink = { write: (keys) => keys.map((key) => (changes[key]-- > 0 ? 'changed' : 'written')) };
  expect(await transfer(source, sink)).toMatchObject({ written: 2, changed: 1 });
  expect(Object.keys(changes).map((key) => source.reads.filter((read) => read === key).length)).toEqual([1, 3, 5]);

  const once = sourceOf([['always']]);
  expect([await transfer(once, sink), once.reads]).toMatchObject([{ changed: 1 }, ['always']]);
});

test.each([
  [true, 1],
  [false, 2],
])('with isSerial %s, the most pages under way is %i', async (isSerial, expected) => {
  let [underWay, most] = [0, 0];
  async function write(keys) {
    most = Math.max(most, ++underWay);
    await tick();
    underWay--;
    return keys;
  }
  await transfer(sourceOf([['written'], ['written'], ['written']]), { write, isSerial });
  expect(most).toBe(expected);
});

test('stops at the first page that fails, and fails if the sink does at its end', async () => {
  const source = sourceOf([['a'], ['b']]);
  const fail = () => Promise.reject(new Error('no room'));
  await expect(transfer(source, { write: fail, isSerial: true })).rejects.toThrow('no room');
  expect(source.reads).toEqual(['a']);
  await expect(transfer(source, { ...COUNT_ONLY, end: fail })).rejects.toThrow('no room');
});
