import { listOf } from '../young';
import { Holder } from './gate';
import type { Operation } from './operation';
import { EntriesPayload } from './payload';

/** A bulk call is atomic up to this many keys and bytes. They also bound how long one script holds the server. */
const BATCH_OPERATIONS = 256;
const BATCH_BYTES = 256 * 1024;

/** ElastiCache Serverless takes 3,999 words in a command, and a few of them belong to no operation. */
const BATCH_WORDS = 3990;

/** The most words that payload.ts adds to an operation's arguments: for itself, for a new run, and for a new layout. */
const [OPERATION_WORDS, RUN_WORDS, LAYOUT_WORDS] = [4, 4, 8];

/** The most words that an operation adds to a script, behind `previous`. */
function wordsOf({ args, layout, name, sequence, rights }: Operation, previous: Operation | undefined): number {
  const ofRights = rights === previous?.rights ? 0 : 2 + (rights?.length ?? 0) + RUN_WORDS;
  const words = args.length + OPERATION_WORDS + ofRights;
  if (layout !== previous?.layout) return words + RUN_WORDS + LAYOUT_WORDS;
  const isSameRun = name === previous.name && sequence === previous.sequence && args.length === previous.args.length;
  return isSameRun ? words : words + RUN_WORDS;
}

/** One script names at most this many buckets, because Lua's `unpack` fails near 8,000 items. */
export const MOST_BUCKETS = 3500;

/** A longer bulk write is not atomic anyway. Each of its writes may grow a bucket, so it goes in shorter scripts. */
const LONG_WRITE_OPERATIONS = 64;

/** The operations of one script. */
export class Batch extends Holder {
  /** Those that have no answer yet. */
  operations = listOf<Operation>();
  readonly group: string;
  readonly db: number;
  /** When the first of its calls began to wait, if any had to. */
  since: number | undefined;
  /** A later part of the same call, which is sent when this one has been answered. */
  next: Batch | undefined;
  /** Set by the outbox, and cleared after the one try. */
  mayReadNatively = false;
  private bytes = 0;
  private words = 0;

  /** Makes an empty batch that this operation would fit. */
  constructor({ group, layout }: Operation) {
    super();
    this.group = group;
    this.db = layout.db;
  }

  /** Whether these operations fit behind those that it has. */
  fits(operations: readonly Operation[], most = BATCH_OPERATIONS): boolean {
    let { bytes, words } = this;
    let previous = this.operations.at(-1);
    for (const operation of operations) {
      if (operation.group !== this.group || operation.layout.db !== this.db) return false;
      bytes += operation.bytes;
      words += wordsOf(operation, previous);
      previous = operation;
    }
    return this.operations.length + operations.length <= most && bytes <= BATCH_BYTES && words <= BATCH_WORDS;
  }

  /** Whether it has one operation, whose reply is the entry alone. */
  get isLoneRead(): boolean {
    const [first] = this.operations;
    return this.operations.length === 1 && (first?.name === 'get' || first?.name === 'view') && !first.sequence;
  }

  add(operation: Operation): void {
    this.words += wordsOf(operation, this.operations.at(-1));
    this.operations.push(operation);
    this.bytes += operation.bytes;
  }

  payload(): EntriesPayload {
    groupByNamespace(this.operations);
    return new EntriesPayload(this.operations);
  }
}

/**
 * Each change of namespace costs a script about as much as a call. A script is atomic, so nobody can tell in which
 * order it takes separate calls on different keys.
 */
function groupByNamespace(operations: Operation[]): void {
  const first = operations[0]?.layout.salt;
  if (operations.every(({ layout }) => layout.salt === first)) return;
  if (operations.every(({ sequence }) => !sequence)) operations.sort((a, b) => a.layout.salt - b.layout.salt);
}

/** Cuts the operations of one call into bounded batches, one group to each. */
export function cut(operations: readonly Operation[]): Batch[] {
  const batches: Batch[] = [];
  const filling = new Map<string, Batch>();
  const isLong = operations.length > BATCH_OPERATIONS;
  const one = listOf<Operation>();
  for (const operation of operations) {
    one[0] = operation;
    let batch = filling.get(operation.group);
    if (!batch?.fits(one, isLong && operation.kind.effect === 'store' ? LONG_WRITE_OPERATIONS : BATCH_OPERATIONS)) {
      batch = new Batch(operation);
      filling.set(operation.group, batch);
      batches.push(batch);
    }
    batch.add(operation);
  }
  return batches;
}
