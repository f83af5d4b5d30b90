import type { Data } from '../format/data';
import type { Payload } from './connection';
import { Effect, type Operation, type Target } from './operation';
import { listOf } from '../young';

/** A bulk call is atomic up to this many keys and bytes. They also bound how long one script holds the server. */
export const BATCH_OPERATIONS = 256;
const BATCH_BYTES = 256 * 1024;

/** A longer bulk write is not atomic anyway. Each of its writes may grow a bucket, so it goes in shorter scripts. */
const LONG_WRITE_OPERATIONS = 64;

/**
 * `merged`: separate calls. `bulk`: keys of one call, which a moving slot turns away together.
 * `atomic`: transactions, none of whose operations is ever sent again by itself.
 */
export type Mode = 'merged' | 'bulk' | 'atomic';

/** The operations of one script. */
export class Batch {
  operations = listOf<Operation>();
  /** Whether more operations may be added. */
  isOpen = true;
  /** Whether later calls on its keys have to wait for its reply, even on one connection. */
  isExclusive = false;
  /** Whether this batch, or an unanswered earlier call on one of its keys, may write. */
  changes = false;
  /** Its place in the order in which batches were written. */
  sequence = 0;
  /** Passed on to the batches that wait for this one: its timeout, and whether it has used up `reshardTimeout`. */
  timeout: Error | undefined;
  hasWaitedOut = false;
  followers: (() => void)[] | undefined;
  /** The keys on which it is, or was, the latest batch. */
  readonly keyIds = listOf<number>();
  /** Set while it has a place in an auto-pipeline. */
  isLastInPipeline: (() => boolean) | undefined;
  private bytes = 0;
  private effects: number = Effect.read;

  constructor(
    readonly mode: Mode,
    readonly group: string,
    readonly db: number,
  ) {}

  static of(mode: Mode, operations: readonly Operation[]): Batch {
    const { group, target } = operations[0] as Operation;
    const batch = new Batch(mode, group, target.db);
    for (const operation of operations) batch.add(operation);
    return batch;
  }

  /** Whether one script can take all these operations. */
  static canHold(operations: readonly Operation[]): boolean {
    const [first] = operations;
    return first !== undefined && new Batch('atomic', first.group, first.target.db).fits(operations);
  }

  /** Whether these operations, in this order, fit behind those that it has. */
  fits(operations: readonly Operation[], most = BATCH_OPERATIONS): boolean {
    let { bytes, effects } = this;
    for (const operation of operations) {
      // A script's first write turns off the maxmemory check, so no store may follow a removal.
      if (effects & Effect.remove && operation.effect & Effect.store) return false;
      if (operation.group !== this.group || operation.target.db !== this.db) return false;
      bytes += operation.bytes;
      effects |= operation.effect;
    }
    return this.operations.length + operations.length <= most && bytes <= BATCH_BYTES;
  }

  add(operation: Operation): void {
    this.operations.push(operation);
    this.bytes += operation.bytes;
    // The keys of one bulk call are stored or refused alike.
    this.effects |= this.mode === 'bulk' && operation.effect === Effect.either ? Effect.store : operation.effect;
    this.changes ||= operation.effect !== Effect.read;
    this.isExclusive ||= operation.mayReturn;
  }

  /** The keys and arguments of lua/entries.lua. */
  payload(): Payload {
    const keys = listOf<Data>();
    const declared = listOf<Data>();
    const args = listOf<Data>(this.mode, '');
    let target: Target | undefined;
    let [name, countAt, count, follows] = ['', 0, 0, ''];
    for (const operation of this.operations) {
      if (operation.target.isStale) operation.owner.address(operation);
      const startsRun = operation.name !== name || (name === 'mset' && operation.index === 0);
      if (startsRun || operation.target !== target) {
        if (target) args[countAt] = String(count);
        if (operation.target !== target) operation.target.introduce(args, declared, (this.effects & Effect.store) > 0);
        ({ name, target } = operation);
        countAt = args.push(name, '', String(operation.args.length)) - 2;
        count = 0;
      }
      count++;
      keys.push(operation.bucket);
      for (const arg of operation.args) args.push(arg);
      if (operation.declares !== undefined) declared.push(operation.declares);
      if (operation.follows) follows += `,${keys.length},`;
    }
    args[1] = follows;
    args[countAt] = String(count);
    for (const key of declared) keys.push(key);
    return new BatchPayload(keys, args, this.effects === Effect.read);
  }
}

/** A class, for the reason given at `listOf`. */
class BatchPayload implements Payload {
  constructor(
    readonly keys: Data[],
    readonly args: Data[],
    readonly readOnly: boolean,
  ) {}
}

/** Cuts operations into bounded batches, one group to each. Operations on one key stay in order. */
export function cut(mode: Mode, operations: readonly Operation[]): Batch[] {
  const batches: Batch[] = [];
  const filling = new Map<string, Batch>();
  const isLong = mode === 'bulk' && operations.length > BATCH_OPERATIONS;
  const one = listOf<Operation>();
  for (const operation of operations) {
    one[0] = operation;
    let batch = filling.get(operation.group);
    if (!batch?.fits(one, isLong && operation.effect & Effect.store ? LONG_WRITE_OPERATIONS : BATCH_OPERATIONS)) {
      batch = new Batch(mode, operation.group, operation.target.db);
      filling.set(operation.group, batch);
      batches.push(batch);
    }
    batch.add(operation);
  }
  return batches;
}
