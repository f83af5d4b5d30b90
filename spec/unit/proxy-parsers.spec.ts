// Fuzzes the proxy's parsers of requests and replies. proxy.spec.ts compares them with the server's own.
import fc from 'fast-check';
import { FrameReader } from '../../lib/proxy/frames';
import { decode, encodeReply } from '../../lib/proxy/replies';
import { ProtocolError, RequestReader } from '../../lib/proxy/requests';
import { frame } from '../support/raw';

const RUNS = { seed: 32, numRuns: 1000 };
const LONGEST_BULK = 1000;

const latin1 = (data) => (typeof data === 'string' ? data : data.toString('latin1'));
const textOf = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 24 });
const anyBytes = textOf(...'*$\r\n\0\xffa 1"\'\\');
const sizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });

/** Gives a reader the text in chunks of these sizes. The result ends with the protocol error, if there is one. */
function readAll(reader, text, chunkSizes = [text.length]) {
  const found = [];
  try {
    for (let at = 0, turn = 0; at < text.length;) {
      reader.input.append(Buffer.from(text.slice(at, (at += chunkSizes[turn++ % chunkSizes.length])), 'latin1'));
      for (let one = reader.next(); one; one = reader.next()) found.push(one);
    }
  } catch (error) {
    if (!(error instanceof ProtocolError)) throw error;
    found.push(error.message);
  }
  return found;
}

/** Turns the requests into text only at the end, when later chunks would have overwritten them if they could. */
const requestsIn = (text, chunkSizes = undefined) =>
  readAll(new RequestReader(LONGEST_BULK), text, chunkSizes).map((one) =>
    one.frame ? { words: [one.name, ...one.args.map(latin1)], frame: latin1(one.frame) } : one,
  );

const commands = fc.array(fc.array(anyBytes, { minLength: 1, maxLength: 5 }), { maxLength: 6 });
const frameOf = (words) => frame(words.map((word) => Buffer.from(word, 'latin1')));

test('requests are read whole, however they are cut', () => {
  const property = fc.property(commands, sizes, (all, chunkSizes) => {
    expect(requestsIn(all.map(frameOf).join(''), chunkSizes)).toEqual(
      all.map((words) => ({ words, frame: frameOf(words) })),
    );
  });
  fc.assert(property, RUNS);
});

test('damaged requests give the same result however they are cut, and each frame means what was read of it', () => {
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(3), textOf(...'*$\r\n-019 "')), { minLength: 1, maxLength: 3 });
  const outcomes = new Set();
  const property = fc.property(commands, edits, sizes, (all, changes, chunkSizes) => {
    let text = all.map(frameOf).join('');
    for (const [place, removed, added] of changes) {
      const at = place % (text.length + 1);
      text = text.slice(0, at) + added.slice(0, 4) + text.slice(at + removed);
    }
    const whole = requestsIn(text);
    expect(requestsIn(text, chunkSizes)).toEqual(whole);
    for (const one of whole) {
      if (one.frame) expect(requestsIn(one.frame)).toEqual([one]);
      else outcomes.add(one.split(',')[0]);
    }
  });
  fc.assert(property, RUNS);
  expect([...outcomes].sort()).toEqual([
    "expected '$'",
    'invalid bulk length',
    'invalid multibulk length',
    'unbalanced quotes in request',
  ]);
});

test.each([
  [`*1\r\n$${LONGEST_BULK + 1}\r\n`, 'invalid bulk length'],
  ['*8388609\r\n', 'invalid multibulk length'],
  ['*1\r\n$'.padEnd(66_000, '1'), 'too big bulk count string'],
  ['"'.padEnd(65_000, '\\\\') + '\n', 'unbalanced quotes in request'],
])('oversized input %# is refused before more of it comes', (text, error) => {
  expect(requestsIn(text, [1000])).toEqual([error]);
});

const line = (mark, texts) => texts.map((text) => `${mark}${text}\r\n`);
const counted = (mark, texts) => texts.map((text) => `${mark}${text.length}\r\n${text}\r\n`);
const listed = (mark, lists, perCount = 1) =>
  lists.map((items) => `${mark}${items.length / perCount}\r\n${items.join('')}`);

function replies(isResp3) {
  const [words, constant] = [textOf(...'a 1*$\xff'), fc.constantFrom];
  const common = [
    line('+', words),
    line('-', words),
    line(':', fc.bigInt(-(2n ** 63n), 2n ** 63n)),
    counted('$', anyBytes),
  ];
  const own = isResp3
    ? [
        constant('_\r\n', '#t\r\n', '#f\r\n', ',inf\r\n', ',1.5e-7\r\n', '(123456789012345678901234567890\r\n'),
        counted(
          '=',
          anyBytes.map((text) => `txt:${text}`),
        ),
        counted('!', anyBytes),
      ]
    : [constant('$-1\r\n', '*-1\r\n')];
  return fc.letrec((tie) => {
    const [items, pairs] = [tie('reply'), fc.tuple(tie('reply'), tie('reply'))].map((item) =>
      fc.array(item, { maxLength: 3 }),
    );
    const lists = [
      listed('*', items),
      ...(isResp3
        ? [
            listed('~', items),
            listed(
              '%',
              pairs.map((all) => all.flat()),
              2,
            ),
          ]
        : []),
    ];
    return { reply: fc.oneof({ maxDepth: 3 }, ...common, ...own, ...lists) };
  }).reply;
}

test.each([2, 3])(
  'RESP%i: replies are found however they are cut, and decoding loses none of their bytes',
  (protocol) => {
    const property = fc.property(fc.array(replies(protocol === 3)), sizes, (all, chunkSizes) => {
      const frames = readAll(new FrameReader(), all.join(''), chunkSizes);
      expect(frames.map(latin1)).toEqual(all);
      expect(frames.map((one) => latin1(encodeReply(decode(one), protocol === 3)))).toEqual(all);
    });
    fc.assert(property, RUNS);
  },
);

test('attributes belong to the reply that follows them', () => {
  const all = ['|1\r\n+a\r\n*1\r\n:1\r\n$1\r\nb\r\n', '>2\r\n$1\r\nc\r\n_\r\n'];
  expect(readAll(new FrameReader(), all.join(''), [3]).map(latin1)).toEqual(all);
});
