import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { MAX_VALUE_BYTES } from '../../lib/format/constants';
import { Dictionary } from '../../lib/format/dictionary';
import { learn, MAX_SAMPLE_BYTES, MAX_TOTAL_BYTES } from '../../lib/compress/model/learn';
import { Model, modelIdOf } from '../../lib/compress/model/model';
import { thinned } from '../support/cases';
import { DIGITS, END, ESCAPE, isDigit, MAX_MODEL_BYTES, toWord } from '../../lib/compress/model/words';
import { DEFAULT_DICTIONARY_BYTES, train } from '../../lib/compress/train-dictionary';
import { range, SOAK } from '../support/harness';
import { dataSets, sessions } from '../support/records';

const check = (property, runs = 500) => fc.assert(property, { seed: 12, numRuns: SOAK ? 100 * runs : runs });
const hex = (text) => Buffer.from(text, 'hex');
const noise = (seed, length) => createHash('shake128', { outputLength: length }).update(`${seed}`).digest();
const valuesOf = ({ count, entry }) => range(count).map((i) => Buffer.from(entry(i)[1]));
const meanBytes = (values, encode) => values.reduce((sum, value) => sum + encode(value).length, 0) / values.length;
const meanCoded = (model, values) => meanBytes(values, (value) => model.encode(value, Infinity));

function learned(samples, mostBytes = 32 * 1024) {
  const steps = learn(samples, mostBytes);
  for (;;) {
    const { done, value } = steps.next();
    if (done) return value;
  }
}

/** The message of the DAMAGED_VALUE that `call` throws, if it throws. Any other error fails the test. */
function damage(call) {
  try {
    call();
    return undefined;
  } catch (error) {
    if (error.code !== 'DAMAGED_VALUE') throw error;
    return error.message;
  }
}

const word = (symbol, level = 0) => toWord(symbol, false, level);
const parent = (symbol, level = 0) => toWord(symbol, true, level);
const stored = (words) => Buffer.from([1, ...words.flatMap((one) => [one >> 8, one & 255])]);
const escape = word(ESCAPE);

// Few symbols, so that values meet the contexts of a model.
const LETTERS = [0, 0x30, 0x31, 0x39, 0x61, 0x62, 0xff];
const anyBytes = fc.uint8Array({ maxLength: 200, size: 'max' }).map((array) => Buffer.from(array));
const fewBytes = fc.array(fc.constantFrom(...LETTERS), { maxLength: 60, size: 'max' }).map((all) => Buffer.from(all));
const anyValue = fc.oneof(anyBytes, fewBytes);

const anyLevel = fc.oneof(fc.nat(63), fc.constantFrom(0, 63));
const anyState = fc.tuple(
  fc.uniqueArray(fc.tuple(fc.constantFrom(...LETTERS, END, DIGITS), fc.boolean(), anyLevel), {
    selector: ([symbol]) => symbol,
  }),
  anyLevel,
);

/** Valid models of any shape, most of which learning would never make. */
const anyModel = fc.array(anyState, { maxLength: 40, size: 'max' }).map((states) => {
  const words = [];
  for (let state = 0, declared = 2; state < declared; state++) {
    const [list, escapeLevel] = states[state] ?? [[], 0];
    let digitsListed = false;
    for (const [symbol, wantsChild, level] of list) {
      if (digitsListed && isDigit(symbol)) continue;
      digitsListed ||= symbol === DIGITS;
      const hasChild = wantsChild && symbol !== END && !isDigit(symbol);
      if (hasChild) declared++;
      words.push(toWord(symbol, hasChild, level));
    }
    words.push(word(ESCAPE, escapeLevel));
  }
  return new Model(stored(words));
});

const changes = fc.array(fc.tuple(fc.nat(), fc.integer({ min: 1, max: 255 })), { minLength: 1, maxLength: 3 });
function changed(bytes, edits) {
  const copy = Buffer.from(bytes);
  for (const [at, bits] of edits) copy[at % copy.length] ^= bits;
  return copy;
}

const sessionValues = valuesOf(sessions(400));
const sessionModel = new Model(learned(sessionValues.slice(0, 200), 4096));

describe('the vectors of the format page', () => {
  const page = readFileSync(join(__dirname, '../../docs/format.md'), 'utf8');
  const models = [...page.matchAll(/The model `(\w+)`[^`]*(?:`ESCAPE`[^`]*)?`(\w{6})`/g)];
  const modelOf = (value) => new Model(hex(models.find(([, , id]) => id === modelIdOf(hex(value)))[1]));

  test('values encode to the bytes shown, and back', () => {
    const rows = [...page.matchAll(/^\| (?:`(.+?)`|\(empty\)) +\| `(fb\w+)` +\|$/gm)];
    expect(rows).toHaveLength(14);
    for (const [, value = '', bytes] of rows) {
      expect(modelOf(bytes).encode(value, Infinity).toString('hex')).toBe(bytes);
      expect(modelOf(bytes).decode(hex(bytes)).toString()).toBe(value);
    }
  });

  test('the damaged values are refused, each for its reason', () => {
    const rows = [...page.matchAll(/^\| `(fb\w+)` /gm)];
    expect(rows.map(([, bytes]) => damage(() => modelOf(bytes).decode(hex(bytes))))).toEqual(
      ['ends too soon', 'no symbol', 'bytes follow', 'last byte'].map((reason) => expect.stringContaining(reason)),
    );
  });
});

describe('coding', () => {
  test('any value comes back under any model', () => {
    check(
      fc.property(anyModel, fc.array(anyValue, { minLength: 1 }), (model, values) => {
        const coded = values.map((value) => model.encode(value, Infinity));
        const decoded = coded.map((bytes) => model.decode(bytes));
        return values.every((value, i) => value.equals(decoded[i]) && modelIdOf(coded[i]) === model.id);
      }),
    );
  });

  test('a string is coded as its UTF-8', () => {
    const encode = (value) => sessionModel.encode(value, Infinity);
    check(fc.property(fc.string({ unit: 'binary' }), (text) => encode(text).equals(encode(Buffer.from(text)))));
  });

  test('the limit on the length is exact, and giving up does not affect the next value', () => {
    check(
      fc.property(anyModel, anyValue, fc.nat(20), (model, value, less) => {
        const whole = model.encode(value, Infinity);
        return (
          model.encode(value, whole.length - 1 - less) === undefined && whole.equals(model.encode(value, whole.length))
        );
      }),
    );
  });

  test('a value of the greatest length comes back, and a longer one is not coded', () => {
    const value = Buffer.alloc(MAX_VALUE_BYTES, Buffer.concat([...sessionValues, noise(1, 1000)]));
    expect(sessionModel.decode(sessionModel.encode(value, Infinity)).equals(value)).toBe(true);
    expect(sessionModel.encode(Buffer.alloc(MAX_VALUE_BYTES + 1), Infinity)).toBeUndefined();
  });
});

describe('damage', () => {
  const withCode = (model, code) => Buffer.concat([hex(`fb${model.id}`), code]);

  test('any code is decoded or refused, and does not affect the next value', () => {
    let refused = 0;
    check(
      fc.property(anyModel, anyValue, anyValue, (model, code, value) => {
        const good = model.encode(value, Infinity);
        if (damage(() => model.decode(withCode(model, code)))) refused++;
        return model.decode(good).equals(value);
      }),
      200,
    );
    expect(refused).toBeGreaterThan(100);
  });

  test('most changed or cut values are refused', () => {
    const outcomes = fc.sample(changes, { seed: 12, numRuns: 400 }).flatMap((edits, i) => {
      const good = sessionModel.encode(sessionValues[i], Infinity);
      return [changed(good, edits), good.subarray(0, i % good.length)].map((bad) =>
        damage(() => sessionModel.decode(bad)),
      );
    });
    expect(outcomes.filter(Boolean).length).toBeGreaterThan(0.9 * outcomes.length);
  });

  test('a short code that never ends stops at the value limit', () => {
    const model = new Model(stored([word(0x61, 63), escape, escape]));
    expect(damage(() => model.decode(withCode(model, Buffer.alloc(100))))).toMatch('longer than 1048576 bytes');
  });

  test('an escape from a state that lists every symbol is refused', () => {
    const model = new Model(stored([...range(END + 1).map((symbol) => word(symbol)), word(ESCAPE, 63), escape]));
    expect(damage(() => model.decode(withCode(model, hex('80'))))).toMatch('no symbol');
  });

  test('a value of another model is refused', () => {
    expect(damage(() => sessionModel.decode(hex('fbac2984619e')))).toMatch(`id of model ${sessionModel.id}`);
  });

  const chain = (length) =>
    stored([parent(0x61), escape, escape, ...range(length - 1).flatMap(() => [parent(0x61), escape]), escape]);

  test.each([
    ['it is empty', hex('')],
    ['its version is 2', hex('0280808080')],
    ['longer than 65536 bytes', Buffer.alloc(MAX_MODEL_BYTES + 1, 1)],
    ['ends within a word', hex('018080808080')],
    ['does not end with an escape', stored([])],
    ['does not end with an escape', stored([escape, escape, word(1)])],
    ['unknown symbol 259', stored([word(259), escape, escape])],
    ['symbol 7 twice', stored([word(7), word(7), escape, escape])],
    ['symbol 258 twice', stored([word(DIGITS), word(DIGITS), escape, escape])],
    ['symbol 48 twice', stored([word(DIGITS), word(48), escape, escape])],
    ['48 cannot have a child', stored([parent(48), escape, escape, escape])],
    ['256 cannot have a child', stored([parent(END), escape, escape, escape])],
    ['257 cannot have a child', stored([parent(ESCAPE), escape, escape])],
    ['no word leads to state 2', stored([escape, escape, parent(7), escape])],
    ['1 of its 2 states', stored([escape])],
    ['2 of its 3 states', stored([parent(7), escape, escape])],
    ['longer than 64 symbols', chain(65)],
  ])('a model is refused: %s', (reason, bytes) => {
    expect(damage(() => new Model(bytes))).toMatch(reason);
  });

  test('a context may have 64 symbols', () => {
    const model = new Model(chain(64));
    expect(model.decode(model.encode('a'.repeat(70), Infinity)).toString()).toBe('a'.repeat(70));
  });

  test('a changed model is refused, or codes every value correctly', () => {
    const seen = new Set();
    const models = fc.oneof(anyModel, fc.constant(sessionModel));
    check(
      fc.property(models, changes, fc.oneof(anyValue, fc.constant(sessionValues[0])), ({ bytes }, edits, value) => {
        let model;
        const refused = damage(() => (model = new Model(changed(bytes, edits)))) !== undefined;
        seen.add(refused);
        return refused || model.decode(model.encode(value, Infinity)).equals(value);
      }),
    );
    expect(seen.size).toBe(2);
  });
});

describe('learning', () => {
  test('any samples give a model within the budget that codes them', () => {
    const samples = fc.uniqueArray(anyValue, {
      minLength: 4,
      maxLength: 40,
      size: 'max',
      selector: (one) => one.toString('hex'),
    });
    check(
      fc.property(samples, fc.integer({ min: 9, max: 600 }), (values, budget) => {
        const model = new Model(learned(values, budget));
        return (
          model.bytes.length <= budget && values.every((one) => model.decode(model.encode(one, Infinity)).equals(one))
        );
      }),
      100,
    );
  });

  test('there is no model of too few distinct samples, or in too few bytes', () => {
    expect(learned([])).toBeUndefined();
    expect(learned(range(300).map((i) => sessionValues[i % 3]))).toBeUndefined();
    for (const budget of [NaN, -1, 0, 4]) expect(learned(sessionValues.slice(0, 20), budget)).toBeUndefined();
  });

  test('repeating samples changes nothing', () => {
    const samples = sessionValues.slice(0, 200);
    expect(learned([...samples, ...samples.slice(0, 50)], 4096)).toEqual(sessionModel.bytes);
  });

  test('only the start of a long sample is read', () => {
    const long = range(5).map((i) => Buffer.concat(sessionValues.slice(50 * i, 50 * i + 50)));
    expect(learned(long)).toEqual(learned(long.map((one) => one.subarray(0, MAX_SAMPLE_BYTES))));
  });

  test('of too many samples, the last count as much as the first', () => {
    const count = (1.5 * MAX_TOTAL_BYTES) / 1024;
    const sample = (i) => Buffer.from(`${i}`.padEnd(1024, i < 0.8 * count ? 'early ' : 'LATE_'));
    const model = new Model(learned(range(count).map(sample)));
    expect(model.encode(sample(count), Infinity).length).toBeLessThan(20);
  });

  test('a secret that one value holds is not in the model, however often the value or the secret repeats', () => {
    const modelWith = (secret, holders) => {
      const values = range(holders).map((i) => Buffer.from(`{"user":${i},"token":"${secret.repeat(20)}"}`));
      return learned([...sessionValues, ...range(10).flatMap(() => values)], MAX_MODEL_BYTES);
    };
    // The secrets have no byte in common with each other or the sessions, so any trace would make the models differ.
    const [one, other] = [0x400, 0x450].map((first) => String.fromCharCode(...range(16).map((i) => first + i)));
    expect(modelWith(one, 1)).toEqual(modelWith(other, 1));
    expect(modelWith(one, 4)).not.toEqual(modelWith(other, 4));
  });

  test('a sample still pays for most of its 18-byte secret', () => {
    const [seen, unseen] = [sessionValues.slice(0, 200), sessionValues.slice(200)];
    const model = new Model(learned(seen, MAX_MODEL_BYTES));
    expect(meanCoded(model, seen)).toBeGreaterThan(meanCoded(model, unseen) - 3);
  });

  test('a digit that never varied may change for about a byte, and what follows costs no more', () => {
    const record = (year, i) => Buffer.from(`{"year":${year},"status":"active","plan":"monthly","seats":${i}}`);
    const model = new Model(learned(range(1000).map((i) => record(2026, i))));
    const cost = (year) =>
      meanCoded(
        model,
        range(100).map((i) => record(year, 7 * i)),
      );
    for (const year of [2027, 2036, 2926]) expect(cost(year) - cost(2026)).toBeLessThan(1.5);
  });

  describe.each(thinned(dataSets, 9))('$name', ({ count, entry }) => {
    // Even entries are learned from, and odd ones are measured.
    const spread = (size, odd) =>
      range(size).map((i) => Buffer.from(entry(2 * Math.floor((i * (count >> 1)) / size) + odd)[1]));

    test.each([
      [800, 32 * 1024, 0.65],
      [100, 4096, 0.8],
    ])('%d samples and %d bytes give at most %d of what a dictionary gives', (size, budget, share) => {
      const [samples, unseen] = [spread(size, 0), spread(200, 1)];
      const model = new Model(learned(samples, budget));
      const dictionary = new Dictionary(train(samples, Math.min(budget, DEFAULT_DICTIONARY_BYTES)));
      expect(model.bytes.length).toBeLessThanOrEqual(budget);
      expect(unseen.filter((value) => !model.decode(model.encode(value, Infinity)).equals(value))).toEqual([]);
      expect(meanCoded(model, unseen)).toBeLessThan(share * meanBytes(unseen, (value) => dictionary.compress(value)));
    });
  });
});
