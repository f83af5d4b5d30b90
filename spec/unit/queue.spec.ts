// The queue alone. The test plays its sender, so that it decides when each script is answered, and how.
import { Effect, Operation } from '../../lib/send/operation';
import { Queue } from '../../lib/send/queue';
import { range } from '../support/harness';

const tick = () => new Promise((resolve) => setImmediate(resolve));
const [NOSCRIPT, MOVING, OOM] = ['NOSCRIPT No matching script', 'PACK_MOVING slot', 'OOM command not allowed'].map(
  (text) => new Error(text),
);
const EFFECTS = { get: Effect.read, set: Effect.store, del: Effect.remove };

function setUp({ isCluster = false } = {}) {
  const sent = [];
  const results = {};
  const queue = new Queue({
    isCluster,
    autoPipelines: true,
    isCollecting: false,
    together: (send) => send(),
    run: (_script, _db, { args }, inFull) =>
      new Promise((resolve, reject) =>
        sent.push({ labels: args.filter((arg) => arg.includes('#')), inFull, resolve, reject }),
      ),
  });
  const target = { db: 0, reshardTimeout: 1000, isStale: false, introduce() {} };
  const owner = {
    accept: (label, reply) => (results[label] = reply?.code ?? reply?.message?.split(' ')[0] ?? reply),
    revise: jest.fn(),
  };
  /** A label such as 'set a#1' gives the operation, its key, and a number to tell it by. */
  const operation = (label) => {
    const [, name, key] = /(\w+) (\w+)#/.exec(label);
    const group = isCluster ? key : '';
    return Object.assign(new Operation(name, EFFECTS[name], owner, label), {
      target,
      group,
      bucket: key,
      keyId: parseInt(key, 36),
      args: [label],
    });
  };
  return {
    queue,
    sent,
    results,
    owner,
    operation,
    add: async (...labels) => {
      for (const label of labels) queue.add([operation(label)], 'merged');
      await tick();
    },
    answer: async (i, reply = sent[i].labels.map(() => 1)) => {
      (Array.isArray(reply) ? sent[i].resolve : sent[i].reject)(reply);
      await tick();
    },
    scripts: () => sent.map(({ labels }) => labels.join(', ')),
  };
}

test('calls of one turn share a script of at most 256, and each gets its own reply', async () => {
  const { add, answer, sent, results } = setUp();
  await add(...range(300).map((i) => `get k${i}#`));
  await answer(1, range(44, 256));
  expect([sent.map(({ labels }) => labels.length), results['get k299#'], results['get k0#']]).toEqual([
    [256, 44],
    299,
    undefined,
  ]);
});

test('no store follows a removal in one script, where it would pass the memory limit', async () => {
  const { add, scripts } = setUp();
  await add('set a#1', 'del b#2', 'get c#3', 'set d#4');
  expect(scripts()).toEqual(['set a#1, del b#2, get c#3', 'set d#4']);
});

test('on one server a call does not wait for an earlier one on its key', async () => {
  const { add, scripts } = setUp();
  await add('set a#1');
  await add('set a#2');
  expect(scripts()).toEqual(['set a#1', 'set a#2']);
});

test('on a Cluster it does, and calls on other keys go on', async () => {
  const { add, answer, scripts } = setUp({ isCluster: true });
  await add('set a#1');
  await add('set a#2', 'get a#3', 'set b#4');
  expect(scripts()).toEqual(['set a#1', 'set b#4']);
  await answer(0);
  await tick();
  expect(scripts().at(-1)).toBe('set a#2, get a#3');
});

test('scripts that were lost go again in order, and new calls wait for them', async () => {
  const { add, answer, scripts, sent } = setUp();
  await add('set a#1');
  await add('set a#2');
  await answer(0, NOSCRIPT);
  await add('get a#3');
  await answer(1, NOSCRIPT);
  expect([scripts().slice(2), sent[2].inFull]).toEqual([['set a#1'], true]);
  await answer(2);
  await answer(3);
  expect(scripts().slice(2)).toEqual(['set a#1', 'set a#2', 'get a#3']);
});

test('a call that a later one on its key has passed fails, and the others go again', async () => {
  const { add, answer, scripts, results } = setUp();
  await add('set a#1', 'set b#2', 'get c#3');
  await add('get a#4', 'get c#5');
  await answer(0, NOSCRIPT);
  await answer(1);
  expect([results['set a#1'], scripts().at(-1)]).toEqual(['NOSCRIPT', 'set b#2, get c#3']);
});

test('only the operations from a moving slot on go again', async () => {
  const { add, answer, scripts, results } = setUp({ isCluster: true });
  await add('set a#1', 'set a#2', 'get a#3');
  await answer(0, [1, MOVING]);
  expect([results, scripts()[1]]).toEqual([{ 'set a#1': 1 }, 'set a#2, get a#3']);
});

test('a timeout also fails the calls that wait behind it, unsent', async () => {
  const { add, answer, scripts, results } = setUp({ isCluster: true });
  await add('set a#1');
  await add('set a#2');
  await answer(0, new Error('Command timed out'));
  expect([results, scripts()]).toEqual([{ 'set a#1': 'Command', 'set a#2': 'Command' }, ['set a#1']]);
});

test('a write to a full server is tried four times, unless a later call has seen its key', async () => {
  const { add, answer, sent, results } = setUp();
  await add('set a#1', 'get a#2', 'set b#3');
  await answer(0, [OOM, null, OOM]);
  expect(results).toEqual({ 'set a#1': 'OOM', 'get a#2': null });
  for (const i of [1, 2, 3]) await answer(i, OOM);
  expect([results['set b#3'], sent.length]).toEqual(['OOM', 4]);
});

test('a stale transaction is revised and sent again whole, but not if a part of it was applied', async () => {
  const { queue, operation, answer, scripts, results, owner } = setUp();
  const stale = new Error('PACK_STALE manifest');
  queue.add(['set a#1', 'set b#2'].map(operation), 'atomic');
  await tick();
  await answer(0, stale);
  await answer(1, [1, stale]);
  expect([owner.revise.mock.calls.length, scripts().length, results]).toEqual([
    2,
    2,
    { 'set a#1': 1, 'set b#2': 'PACK_STALE' },
  ]);
});

test('answered waits for the calls so far, and no later ones', async () => {
  const { queue, add, answer } = setUp();
  const done = jest.fn();
  await add('set a#1');
  void queue.answered().then(done);
  await add('set b#2');
  expect(done).not.toHaveBeenCalled();
  await answer(0);
  expect(done).toHaveBeenCalled();
});
