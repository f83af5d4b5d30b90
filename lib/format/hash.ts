/** A hash as the bytes of one value. lua/includes/types.lua reads and writes the same form. */

// A mark ends each field and each value. A model predicts a mark far better than a length in front.
const [ESCAPE, VALUE_END, FIELD_END] = [0x1b, 0x1e, 0x1f];

/** Inside a field or a value, each of these three bytes is written as ESCAPE and the byte plus this. */
const SHIFT = 0x40;

export function encodeHash(fieldsAndValues: readonly Buffer[]): Buffer {
  const bytes: number[] = [];
  fieldsAndValues.forEach((item, i) => {
    for (const byte of item) {
      if (byte === ESCAPE || byte === VALUE_END || byte === FIELD_END) bytes.push(ESCAPE, byte + SHIFT);
      else bytes.push(byte);
    }
    bytes.push(i % 2 === 0 ? FIELD_END : VALUE_END);
  });
  return Buffer.from(bytes);
}

function unescaped(item: Buffer): Buffer {
  const bytes: number[] = [];
  for (let i = 0; i < item.length; i++) bytes.push(item[i] === ESCAPE ? (item[++i] ?? 0) - SHIFT : (item[i] as number));
  return Buffer.from(bytes);
}

/** The fields and values in turn. */
export function decodeHash(bytes: Buffer): Buffer[] {
  const items: Buffer[] = [];
  for (let [start, at, isEscaped] = [0, 0, false]; at < bytes.length; at++) {
    const byte = bytes[at];
    isEscaped ||= byte === ESCAPE;
    if (byte !== FIELD_END && byte !== VALUE_END) continue;
    items.push(isEscaped ? unescaped(bytes.subarray(start, at)) : bytes.subarray(start, at));
    [start, isEscaped] = [at + 1, false];
  }
  return items;
}
