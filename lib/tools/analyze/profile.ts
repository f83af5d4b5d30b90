/** Reads a sample of a group's keys, and works out their sizes now and in each way of packing them. */
import { Codec, MOST_MODELLED_BYTES } from '../../compress/codec';
import { train } from '../../compress/training';
import { type Data, escape, MAX_KEY_BYTES, toKey } from '../../format/data';
import { SLOTS } from '../../format/slots';
import { DEADLINE_BYTES, type Entry, inListpack, plainBytes, slotTables, sum } from './estimate';
import type { Group, SizeClass } from './grouping';
import { type KeyReader, type Sample, TYPES } from './inspect';
import type { Obstacle } from './obstacle';
import type { Server } from './server';
import { bestSetting, type SettingAdvice } from './settings';

const MOST_SAMPLE_BYTES = 16 * 1024 * 1024;
const BYTES_PER_READ = 1024 * 1024;

/** A smaller share of a group's memory is not worth a change of the server's settings. */
const NOTABLE_SAVING = 0.1;

const [PLAIN_KEYS, COMPACT_KEYS] = [new Codec(false, []), new Codec(true, [])];
const COMPRESSING = new Codec(false, [], new Map(), true);

/** A sample, how many keys it stands for, and either the value that a namespace would be given or why it `stays`. */
type Weighted = Sample & { readonly keys: number; readonly value?: Buffer; readonly stays?: Obstacle };

/** One way to store a group. */
interface Packing {
  readonly entries: Entry[];
  /** The bytes that the entries do not show: the model, and the keys that cannot be packed. */
  readonly extra: number;
}

export interface Profile {
  readonly group: Group;
  readonly count: number;
  /** The memory of the plain keys. */
  readonly bytes: number;
  /** About how many Cluster slots the keys can be in. Hash tags make them fewer. */
  readonly slots: number;
  /** Why the keys' contents show that they need to be real keys. */
  readonly danger: Obstacle | undefined;
  /** Why most of the keys would stay ordinary keys even under a route. */
  readonly stays: Obstacle | undefined;
  readonly setting: SettingAdvice | null;
  /** `strip` is how many bytes of each name, `keyPrefix` included, are not stored. */
  readonly packing: (strip: number, options: { compactKeys: boolean; compress: boolean }) => Packing;
}

async function readClass(reader: KeyReader, group: Group, { names, largest }: SizeClass): Promise<Weighted[]> {
  const samples: Sample[] = [];
  const step = Math.ceil(BYTES_PER_READ / largest);
  for (let at = 0; at < names.items.length && sum(samples, ({ memory }) => memory) < MOST_SAMPLE_BYTES; at += step) {
    const read = await reader.inspect(names.items.slice(at, at + step), group.type, true);
    samples.push(...read.filter(({ type }) => type === group.type));
  }
  const keys = (group.scale * names.seen) / samples.length;
  return samples.map((sample) => {
    const packed = sample.name.length > MAX_KEY_BYTES ? 'oversized' : (TYPES[group.type]?.pack?.(sample) ?? 'type');
    return { ...sample, keys, ...(Buffer.isBuffer(packed) ? { value: packed } : { stays: packed }) };
  });
}

function slotsOf({ names: { items, seen } }: Group): number {
  const tags = new Set(items.map((name) => /^[^{]*\{([^}]+)\}/.exec(name.toString())?.[1] ?? name));
  // If the sample has met each tag several times, it has met nearly all of them.
  return tags.size < items.length / 2 && items.length < seen ? tags.size : SLOTS;
}

/** The sizes of samples with their values stored by `encode`. It keeps no value, so many groups fit in memory. */
function store(samples: Weighted[], encode: (value: Buffer) => Data) {
  return samples.flatMap(({ name, type, value, expires, keys }) => {
    if (!value) return [];
    const [stored, extra] = [encode(value), (TYPES[type]?.tagBytes ?? 0) + (expires ? DEADLINE_BYTES : 0)];
    return { name, expires, keys, value: Buffer.byteLength(stored) + extra, inListpack: inListpack(stored, extra) };
  });
}

type Stored = { readonly sizes: ReturnType<typeof store>; readonly extra: number };

function packingsOf(raw: Stored, compressed: Stored): Profile['packing'] {
  return (strip, { compactKeys, compress }) => {
    const { sizes, extra } = compress ? compressed : raw;
    const entries = sizes.map((size) => {
      const field = (compactKeys ? COMPACT_KEYS : PLAIN_KEYS).encodeKey(toKey(size.name.subarray(strip)));
      return { ...size, field: Buffer.byteLength(field), inListpack: size.inListpack + inListpack(field) };
    });
    return { entries, extra };
  };
}

/** Tries `compress`. A model does best on the values that it learned from, so it is measured on the other half. */
async function compress(classes: Weighted[][], count: number): Promise<Stored> {
  const half = (some: Weighted[], parity: number) => some.filter((_, i) => i % 2 === parity);
  const values = classes
    .flatMap((some) => half(some, 1))
    .flatMap(({ value }) => (value && value.length <= MOST_MODELLED_BYTES ? [value] : []));
  const model = (await train({ values, entries: count }, { codec: COMPRESSING, model: undefined }))?.model;
  const trial = classes.flatMap((some) =>
    half(some, 0).map((one, _, { length }) => ({ ...one, keys: (one.keys * some.length) / length })),
  );
  return { sizes: store(trial, (value) => COMPRESSING.encodeValue(value, model)), extra: model?.bytes.length ?? 0 };
}

export async function profileOf(reader: KeyReader, group: Group, server: Server): Promise<Profile> {
  const classes: Weighted[][] = [];
  for (const sizeClass of group.classes) classes.push(await readClass(reader, group, sizeClass));
  const samples = classes.flat();
  const [count, slots] = [group.names.seen, slotsOf(group)];
  const expiring = sum(samples, ({ expires, keys }) => (expires ? keys : 0));
  const bytes = Math.round(group.bytes + slotTables(count, expiring, slots, server));
  const staying = sum(samples, (one) => (one.value ? 0 : one.keys * plainBytes(one, server)));
  const mostStay = (why: Obstacle) => sum(samples, ({ stays, keys }) => (stays === why ? keys : 0)) > count / 2;
  const compressed = await compress(classes, count);
  return {
    group,
    count,
    bytes,
    slots,
    danger: samples.map((sample) => TYPES[group.type]?.danger?.(sample)).find(Boolean),
    stays: (['field-ttl', 'oversized'] as const).find(mostStay),
    setting: bestSetting(group.type, samples, NOTABLE_SAVING * bytes, server),
    packing: packingsOf(
      { sizes: store(samples, escape), extra: staying },
      { sizes: compressed.sizes, extra: compressed.extra + staying },
    ),
  };
}
