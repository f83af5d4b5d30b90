/**
 * Compact keys, version 1. A key that ends in one of these forms is stored as the form's tag, the raw
 * bytes of that ending, and the rest of the key as it is. The field gives the key back exactly, so two
 * keys never share one. The forms and their order are part of the stored format: never change them.
 */
interface Form {
  readonly tag: number;
  /** How many characters at the end of this text have the form, or 0. */
  match(tail: string): number;
  pack(ending: string): Buffer;
  /** How many bytes `pack` wrote at the start of these. */
  packedSize(bytes: Buffer): number;
  unpack(packed: Buffer): string;
}

const UUID_LENGTH = 36;
const ULID_LENGTH = 26;
const MIN_HEX_DIGITS = 16;
const MAX_HEX_DIGITS = 128;
const CROCKFORD = '0123456789ABCDEFGHJKMNPQRSTVWXYZ';

type Case = (text: string) => string;
const lower: Case = (text) => text;
const upper: Case = (text) => text.toUpperCase();

function uuid(tag: number, inCase: Case): Form {
  const digit = `[0-9${inCase('a-f')}]`;
  const pattern = new RegExp(`^${digit}{8}(?:-${digit}{4}){3}-${digit}{12}$`);
  return {
    tag,
    match: (tail) => (pattern.test(tail.slice(-UUID_LENGTH)) ? UUID_LENGTH : 0),
    pack: (ending) => Buffer.from(ending.replaceAll('-', ''), 'hex'),
    packedSize: () => 16,
    unpack: (packed) => inCase(packed.toString('hex')).replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-'),
  };
}

function hex(tag: number, inCase: Case): Form {
  const digits = inCase('0123456789abcdef');
  return {
    tag,
    match(tail) {
      let run = 0;
      while (run < tail.length && digits.includes(tail.charAt(tail.length - 1 - run))) run++;
      const length = run - (run % 2);
      // Decimal numbers stay as they are, since a listpack packs them already.
      return length >= MIN_HEX_DIGITS && /\D/.test(tail.slice(-length)) ? length : 0;
    },
    pack: (ending) => Buffer.concat([Buffer.of(ending.length / 2), Buffer.from(ending, 'hex')]),
    packedSize: (bytes) => 1 + (bytes[0] ?? 0),
    unpack: (packed) => inCase(packed.toString('hex', 1)),
  };
}

function ulid(tag: number): Form {
  const pattern = new RegExp(`^[0-7][${CROCKFORD}]{25}$`);
  return {
    tag,
    match: (tail) => (pattern.test(tail.slice(-ULID_LENGTH)) ? ULID_LENGTH : 0),
    pack(ending) {
      let number = 0n;
      for (const character of ending) number = (number << 5n) | BigInt(CROCKFORD.indexOf(character));
      return Buffer.from(number.toString(16).padStart(32, '0'), 'hex');
    },
    packedSize: () => 16,
    unpack: (packed) =>
      BigInt(`0x${packed.toString('hex')}`)
        .toString(32)
        .padStart(ULID_LENGTH, '0')
        .replace(/./g, (digit) => CROCKFORD.charAt(parseInt(digit, 32))),
  };
}

const FORMS = [uuid(0xf9, lower), uuid(0xfa, upper), ulid(0xfb), hex(0xfc, lower), hex(0xfd, upper)];

/** The field for a key that has a compact form. The form that takes the most characters wins, or else the first. */
export function compact(key: string): Buffer | undefined {
  const tail = key.slice(-MAX_HEX_DIGITS);
  let best: Form | undefined;
  let longest = 0;
  for (const form of FORMS) {
    const length = form.match(tail);
    if (length > longest) [best, longest] = [form, length];
  }
  return (
    best && Buffer.concat([Buffer.of(best.tag), best.pack(key.slice(-longest)), Buffer.from(key.slice(0, -longest))])
  );
}

/** The key that a field stands for, if it is a whole compact field. */
export function expand(field: Buffer): string | undefined {
  const form = FORMS.find(({ tag }) => tag === field[0]);
  if (!form) return undefined;
  const end = 1 + form.packedSize(field.subarray(1));
  return end > field.length ? undefined : field.toString('utf8', end) + form.unpack(field.subarray(1, end));
}
