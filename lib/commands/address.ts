/** Makes the arguments of an operation, by a namespace's layout. */
import { MAX_VALUE_BYTES, MODEL_TAG } from '../format/constants';
import { describe, PackError } from '../errors';
import { type Data, escape, sha1, toBuffer } from '../format/data';
import { leafHint } from '../format/leaf-hint';
import { scratchName } from '../format/names';
import { typed } from '../format/types';
import type { Layout } from '../namespace/layout';
import type { Namespace } from '../namespace/namespace';
import { entryTooLong } from '../server/failures';
import type { Condition, Operation } from '../send/operation';
import { listOf } from '../young';

/** No key has this field, so an operation with it finds only the ordinary key. */
const NO_FIELD = Buffer.of(0xfe);

/** Adds the value and its coded form. Both are sent only if the script may have to store the value uncoded. */
function pushValue(args: Data[], namespace: Namespace, layout: Layout, { type }: Operation, value: Data): void {
  const { codec, manifest } = layout;
  const mayCompress =
    codec.compresses &&
    layout.mayHoldEntries &&
    (value.length * 3 < MAX_VALUE_BYTES || Buffer.byteLength(value) <= MAX_VALUE_BYTES);
  const coded = mayCompress ? codec.compress(value, layout.modelToWrite()) : undefined;
  if (manifest.compress && (manifest.route?.state ?? 'packed') === 'packed')
    namespace.learner.saw(layout, value, coded ?? value);
  if (!coded) args.push(typed(type, escape(value)), '');
  else if (manifest.route || coded[0] === MODEL_TAG) args.push(typed(type, escape(value)), typed(type, coded));
  else args.push(typed(type, coded), '');
}

function pushCondition(args: Data[], { codec }: Layout, { name, value, equal, different }: Condition): void {
  if (name !== 'IFEQ' && name !== 'IFNE') return void args.push(name, value, '');
  const forms = (equal ? [equal, ...codec.formsOf(value)] : codec.formsOf(value)).flatMap((form) => {
    const length = Buffer.allocUnsafe(4);
    length.writeUInt32BE(Buffer.byteLength(form));
    return [length, toBuffer(form)];
  });
  args.push(name, Buffer.concat(forms), different ? sha1(different) : '');
}

export function address(operation: Operation, namespace: Namespace, layout: Layout): void {
  const { key, hash, value, condition } = operation;
  const plainName = operation.isOutside ? key : layout.plainName(key);
  const isOutside = operation.isOutside || (plainName !== undefined && layout.isExcepted(plainName));
  const isPlain = isOutside || operation.staysPlain;
  const args = operation.kind.isKeyless ? listOf<Data>() : listOf(isOutside ? NO_FIELD : layout.codec.encodeKey(key));
  if (value !== undefined && isPlain) args.push(typed(operation.type, escape(value)), '');
  else if (value !== undefined) pushValue(args, namespace, layout, operation, value);
  if (condition) pushCondition(args, layout, condition);
  for (const arg of operation.options) args.push(arg);

  operation.layout = isPlain ? layout.outside : layout;
  operation.plainName = plainName;
  const wantsHint =
    (layout.expectsLeaves || operation.kind.isTimed) && !operation.kind.isKeyless && layout.mayHoldEntries;
  operation.hint = wantsHint ? leafHint(args[0] as Data) : 0;
  operation.bucket = layout.bucketOf(hash, plainName);
  operation.group = layout.groupOf(operation.bucket);
  if (operation.hidesBucket) operation.bucket = scratchName(operation.bucket);
  operation.args = args;
  operation.bytes = plainName?.length ?? 0;
  for (const arg of args) operation.bytes += arg.length;
  // With grow: false, a script touches no key that it has not declared.
  if (!layout.manifest.grow && operation.kind.calculates) operation.declares = scratchName(operation.bucket);
}

/** No ordinary command could reach an entry whose name does not match the pattern of its namespace's route. */
export function checkMatch(layout: Layout, { key, kind, plainName, isOutside }: Operation): void {
  const { prefix = '', match } = layout.manifest.route ?? {};
  if (match === undefined || kind.isKeyless || isOutside || layout.covers(plainName as Data)) return;
  throw new PackError(
    'INVALID_ARGUMENT',
    `The key ${describe(key.toString())} of ${describe(layout.location.name)} stands for ${describe(String(plainName))}, ` +
      `which its route ${describe(match)} does not cover${prefix && `. A pack command takes a key without ${describe(prefix)}`}`,
  );
}

/** With grow: false, a bulk write that spans several scripts has to fail before the first of them. */
export function checkLengths({ limits, manifest }: Layout, { args: [field = '', value = ''] }: Operation): void {
  if (manifest.grow) return;
  if (Buffer.byteLength(field) > limits.bytes) throw entryTooLong('key', Buffer.byteLength(field), limits.bytes);
  if (Buffer.byteLength(value) > limits.bytes) throw entryTooLong('value', Buffer.byteLength(value), limits.bytes);
}
