import fc from 'fast-check';
import { trainDictionary } from '../../lib';
import { Codec } from '../../lib/compress/codec';
import { decodeField } from '../../lib/format/field';
import { toBuffer, toKey } from '../../lib/format/data';
import { Dictionary } from '../../lib/format/dictionary';
import { compileGlob } from '../../lib/format/glob';
import { failure, range, SOAK } from '../support/harness';

const check = (property) => fc.assert(property, { seed: 5, numRuns: SOAK ? 200_000 : 2000 });

const record = (i) => JSON.stringify({ kind: 'subscription', status: i % 3 ? 'active' : 'cancelled', seats: i });
const samples = range(200).map(record);
const dictionary = new Dictionary(trainDictionary(samples));
const codec = new Codec(true, [dictionary]);

const bytes = fc.uint8Array().map((array) => Buffer.from(array));
const digits = (alphabet) =>
  fc.string({ unit: fc.constantFrom(...alphabet), minLength: 14, maxLength: 140, size: 'max' });
const id = fc.oneof(fc.uuid(), fc.ulid(), digits('0123456789abcdef'), digits('019afAF-'), digits('0123456789'));
const inAnyCase = id.chain((text) => fc.constantFrom(text, text.toUpperCase(), text.toLowerCase()));
const text = fc.string({ unit: 'binary', maxLength: 4 });
const key = fc.oneof(
  bytes,
  inAnyCase,
  fc.tuple(text, inAnyCase, fc.constantFrom('', '', '\n')).map((parts) => parts.join('')),
);

test('a field gives its key back, so no two keys share one', () => {
  check(fc.property(key, (input) => decodeField(toBuffer(codec.encodeKey(toKey(input)))).equals(toBuffer(input))));
});

test('a key that looks like a compact field gets another field', () => {
  check(
    fc.property(fc.uuid(), (uuid) => {
      const field = codec.encodeKey(uuid);
      return field.length === 17 && !field.equals(toBuffer(codec.encodeKey(toKey(field))));
    }),
  );
});

test('a value comes back, and is never larger than without a dictionary', () => {
  const value = fc.oneof(
    bytes,
    fc.string({ unit: 'grapheme' }),
    fc.nat().map(record),
    bytes.map((start) => Buffer.concat([start, Buffer.alloc(99)])),
  );
  check(
    fc.property(value, (input) => {
      const stored = toBuffer(codec.encodeValue(input));
      return (
        codec.decodeValue(stored).equals(toBuffer(input)) &&
        stored.length <= toBuffer(new Codec(false, []).encodeValue(input)).length
      );
    }),
  );
});

test('no flipped bit after the tag gives wrong text', () => {
  const stored = codec.encodeValue(record(12345));
  const outcomes = range(8 * (stored.length - 1), 8).map((bit) => {
    const damaged = Buffer.from(stored);
    damaged[bit >> 3] ^= 1 << (bit & 7);
    try {
      return codec.decodeValue(damaged).toString();
    } catch (error) {
      return error.code;
    }
  });
  expect(
    outcomes.filter((outcome) => ![record(12345), 'DAMAGED_VALUE', 'UNKNOWN_DICTIONARY'].includes(outcome)),
  ).toEqual([]);
});

test('inflating stops at the value limit', () => {
  expect(codec.decodeValue(dictionary.compress(Buffer.alloc(2 ** 20)))).toHaveLength(2 ** 20);
  expect(() => codec.decodeValue(dictionary.compress(Buffer.alloc(2 ** 20 + 1)))).toThrow(
    expect.objectContaining(failure('DAMAGED_VALUE')),
  );
});

test('training is repeatable, keeps to its size, and helps values that it has not seen', () => {
  expect(trainDictionary(new Set(samples))).toEqual(dictionary.bytes);
  expect(trainDictionary(samples, { size: 50 })).toHaveLength(50);
  expect(trainDictionary(['a'])).toEqual(Buffer.from('a'));
  expect(codec.encodeValue(record(987654)).length).toBeLessThan(record(987654).length / 2);
});

test.each([[[]], [['']], ['text'], [null], [[{}]]])('training refuses %j', (input) => {
  expect(() => trainDictionary(input)).toThrow(expect.objectContaining(failure('INVALID_ARGUMENT')));
});

test('a pattern of many stars does not backtrack without end', () => {
  expect(compileGlob(Buffer.from(`${'a*'.repeat(40)}b`))(Buffer.alloc(5000, 'a'))).toBe(false);
});
