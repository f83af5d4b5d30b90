import fc from 'fast-check';
import { Gate, Holder } from '../../lib/send/gate';
import { retry } from '../../lib/server/retry';

/** A gate whose tickets note what becomes of them. A script stays open until `write` is called. */
function setUp(settings = {}) {
  const gate = new Gate({ isCluster: false, ...settings }, (letPass) => letPass());
  const [passed, failed, scripts] = [[], [], new Map()];
  const enter = (name, keys, writes, more = {}) =>
    gate.enter({
      keys,
      writes,
      isNative: true,
      prepare: () => undefined,
      pass: () => void passed.push(name),
      fail: ({ message }) => failed.push(`${name}: ${message}`),
      ...more,
    });
  const script = (name, keys, writes = true, more = {}) =>
    enter(name, keys, writes, {
      isNative: false,
      fits: () => true,
      pass(joined = new Holder()) {
        passed.push(name);
        scripts.set(name, joined);
        for (const key of keys) gate.hold(joined, key, writes);
      },
      ...more,
    });
  const write = () => scripts.forEach((holder) => (holder.isOpen = false));
  return { gate, passed, failed, scripts, enter, script, write, answer: (name) => gate.release(scripts.get(name)) };
}

describe('the gate', () => {
  test('keeps a command back while a script on its key is unanswered, and later ones behind it', () => {
    const { passed, enter, script, answer, gate } = setUp();
    script('del', [1]);
    enter('other key', [2], true);
    enter('hset', [1], true);
    enter('ping', [], false);
    expect(passed).toEqual(['del', 'other key']);
    answer('del');
    expect([passed, gate.isIdle]).toEqual([['del', 'other key', 'hset', 'ping'], true]);
  });

  test('on a Cluster, lets commands on other keys go ahead', () => {
    const { passed, enter, script, answer } = setUp({ isCluster: true });
    script('del', [1]);
    enter('rename', [1, 2], true);
    enter('second key', [2], false);
    enter('third key', [3], true);
    expect(passed).toEqual(['del', 'third key']);
    answer('del');
    expect(passed.slice(2)).toEqual(['rename', 'second key']);
  });

  test('lets reads pass each other, and a write wait for all of them, in whatever order they are answered', () => {
    const { passed, script, write, answer } = setUp();
    script('first', [1], false);
    write();
    script('second', [1], false);
    script('set', [1]);
    answer('second');
    expect(passed).toEqual(['first', 'second']);
    answer('first');
    expect(passed).toEqual(['first', 'second', 'set']);
  });

  test('merges the calls that have waited for one key, also past native commands on other keys', () => {
    const { passed, scripts, enter, script, write, answer } = setUp();
    script('a', [1]);
    write();
    script('b', [1]);
    enter('native', [2], true);
    script('c', [1]);
    answer('a');
    expect(passed).toEqual(['a', 'b', 'native', 'c']);
    expect(scripts.get('c')).toBe(scripts.get('b'));
  });

  test('does not let a write join a script that a native read of its key has come after', () => {
    const { passed, enter, script, answer } = setUp();
    script('get', [1], false);
    enter('hget', [1], false);
    script('del', [1]);
    expect(passed).toEqual(['get', 'hget']);
    answer('get');
    expect(passed.at(-1)).toBe('del');
  });

  test.each([false, true])('makes a command on every key wait for all before it (Cluster: %s)', async (isCluster) => {
    const { passed, enter, script, write, answer } = setUp({ isCluster });
    script('a', [1]);
    write();
    script('b', [1]);
    enter('flushall', [], true, { concernsAll: true });
    enter('later', [2], true);
    answer('a');
    expect(passed).toEqual(['a', 'b']);
    answer('b');
    expect(passed).toEqual(['a', 'b', 'flushall', 'later']);
  });

  test('waits for a namespace to open as it waits for a script', async () => {
    const { passed, enter, script } = setUp();
    let opening: unknown = Promise.resolve().then(() => (opening = undefined));
    script('set', [1], true, { prepare: () => opening });
    enter('publish', [], true);
    expect(passed).toEqual([]);
    await opening;
    expect(passed).toEqual(['set', 'publish']);
  });

  test('fails what has waited for commandTimeout, and only that', () => {
    jest.useFakeTimers();
    const { passed, failed, enter, script } = setUp({ commandTimeout: 100 });
    script('a', [1]);
    enter('b', [1], true);
    jest.advanceTimersByTime(60);
    enter('c', [2], true);
    jest.advanceTimersByTime(60);
    expect([passed, failed, jest.getTimerCount()]).toEqual([['a', 'c'], ['b: Command timed out'], 0]);
    jest.useRealTimers();
  });

  test('fails all that waits when the client gives up, and lets nothing wait that ioredis would refuse', () => {
    const { gate, passed, failed, enter, script } = setUp();
    script('a', [1]);
    enter('b', [1], true);
    enter('c', [2], true);
    gate.failAll(new Error('gave up'));
    expect([passed, failed]).toEqual([['a'], ['b: gave up', 'c: gave up']]);

    const offline = setUp({ offlineError: new Error('offline') });
    offline.script('a', [1]);
    offline.enter('b', [1], true);
    expect(offline.failed).toEqual(['b: offline']);
  });

  test('lets a line of any length pass', () => {
    const { passed, enter, script, answer } = setUp();
    script('a', [1]);
    for (let i = 0; i < 100_000; i++) enter(i, [1], true);
    answer('a');
    expect(passed).toHaveLength(100_001);
  });

  test('never lets a command pass a conflicting one, however scripts are written and answered', () => {
    const keys = fc.uniqueArray(fc.nat(3), { minLength: 1, maxLength: 2 });
    const event = fc.oneof(
      fc.record({ keys, writes: fc.boolean(), isScript: fc.boolean() }),
      fc.record({ answer: fc.nat() }),
    );
    const property = (isCluster, events) => {
      const { gate, passed, scripts, enter, script, write, answer } = setUp({ isCluster });
      const answered = new Set();
      const conflict = (a, b) => (a.writes || b.writes) && a.keys.some((key) => b.keys.includes(key));
      const check = () => {
        for (const later of passed) {
          for (const [earlier, other] of events.slice(0, later).entries()) {
            if (!other.keys || !conflict(other, events[later])) continue;
            expect(passed.slice(0, passed.indexOf(later))).toContain(earlier);
            const holder = scripts.get(earlier);
            expect(!holder || holder === scripts.get(later) || answered.has(holder)).toBe(true);
          }
        }
      };
      const answerOne = (pick) => {
        const open = [...scripts.keys()].filter((name) => !answered.has(scripts.get(name)));
        if (open.length === 0) return false;
        write();
        answered.add(scripts.get(open[pick % open.length]));
        answer(open[pick % open.length]);
        return true;
      };
      for (const [name, one] of events.entries()) {
        if (one.keys) (one.isScript ? script : enter)(name, one.keys, one.writes);
        else answerOne(one.answer);
        check();
      }
      while (answerOne(0)) check();
      expect([passed.length, gate.isIdle]).toEqual([events.filter((one) => one.keys).length, true]);
    };
    fc.assert(fc.property(fc.boolean(), fc.array(event, { maxLength: 14, size: 'max' }), property), {
      seed: 1,
      numRuns: 150,
    });
  });
});

describe('the retry loop', () => {
  const refusing = (...messages) =>
    jest.fn(async () => (messages.length > 0 ? Promise.reject(new Error(messages.shift())) : 'done'));

  test('sends the source after a lost script, and waits out a moving slot', async () => {
    const send = refusing('NOSCRIPT x', 'PACK_MOVING slot', 'TRYAGAIN x');
    expect(await retry({ reshardTimeout: Infinity, send })).toBe('done');
    expect(send.mock.calls.flat()).toEqual([false, true, false, false]);
  });

  test('follows one redirect even when the time for a moving slot is up', async () => {
    expect(await retry({ reshardTimeout: 0, send: refusing('MOVED 1 x') })).toBe('done');
    await expect(retry({ reshardTimeout: 0, send: refusing('ASK 1 x', 'ASK 1 x') })).rejects.toMatchObject({
      code: 'SLOT_MOVING',
    });
  });

  test('gives up on any other refusal that cannot be cured', async () => {
    const cure = async ({ message }) => message === 'curable';
    await expect(retry({ reshardTimeout: undefined, send: refusing('curable', 'MOVED 1 x'), cure })).rejects.toThrow(
      'MOVED',
    );
  });
});
