import type { Data } from '../format/data';
import { traitsOf } from '../ioredis/command-table';
import type { Payload } from '../ioredis/connection';
import { listOf } from '../young';
import type { Operation, Target, Tie } from './operation';

/** An operation's place holds its bucket's index below this number, and its hint above. A run's size is split alike. */
const PLACES = 8192;

/** Up to this many buckets, searching the list is quicker than a Map. */
const FEW = 8;

/** The keys and arguments of lua/entries.lua. */
export class EntriesPayload implements Payload {
  readonly keys = listOf<Data>();
  readonly args = listOf<Data>();
  readonly readOnly: boolean = true;
  private indexes: Map<Data, number> | undefined;

  constructor(private readonly operations: readonly Operation[]) {
    const { args } = this;
    const declared = listOf<Data>();
    let stores = false;
    for (const operation of operations) {
      if (operation.target.isStale) operation.owner.address(operation);
      stores ||= operation.value !== undefined;
      this.readOnly &&= operation.kind.effect === 'read';
    }

    let target: Target | undefined;
    let tie: Tie | undefined;
    let [name, width, countAt, count] = ['', 0, 0, 0];
    operations.forEach((operation, at) => {
      const isNewTarget = operation.target !== target && !(target && operation.kind.isKeyless);
      if (isNewTarget || operation.name !== name || operation.tie !== tie || operation.args.length !== width) {
        if (target) args[countAt] = String(count * PLACES + width + 1);
        if (isNewTarget) this.introduce((target = operation.target), at, declared, stores);
        if (operation.tie !== tie) args.push('tie', operation.tie?.kind ?? '');
        ({ name, tie } = operation);
        width = operation.args.length;
        countAt = args.push(name, '') - 1;
        count = 0;
      }
      count++;
      args.push(operation.kind.isKeyless ? '0' : String(this.declare(operation.bucket) + operation.hint * PLACES));
      for (const arg of operation.args) args.push(arg);
      if (operation.declares !== undefined) declared.push(operation.declares);
    });
    args[countAt] = String(count * PLACES + width + 1);
    for (const key of declared) this.declare(key);
  }

  /** A script with one call goes by the name of that call's command. */
  get name(): string {
    const [first, last] = [this.operations[0], this.operations.at(-1)];
    const name = first && first.owner === last?.owner ? first.owner.describe(first)[0] : '';
    // ioredis looks at the names of commands that block, or change the connection.
    const { isKnown, mayBlock, concernsAll } = traitsOf({ name });
    return isKnown && !mayBlock && !concernsAll ? name : 'evalsha';
  }

  /** The keys of one call, or else the command and the key of each operation. It never has a value. */
  describe(): Data[] {
    const isOneCall = this.name !== 'evalsha';
    const described = this.operations.flatMap((operation) => {
      const [command, key] = operation.owner.describe(operation);
      if (key === undefined) return isOneCall || command === '' ? [] : [command];
      return [isOneCall ? key : `${command} ${key.toString()}`];
    });
    return isOneCall ? [...new Set(described)] : described;
  }

  private introduce(target: Target, from: number, declared: Data[], stores: boolean): void {
    const { args, operations } = this;
    if (from > 0) args.push('namespace');
    target.introduce(args, declared, stores ? operations[from]?.bucket : undefined);
    if (!target.isRouted) return;
    const countAt = args.push('') - 1;
    for (let at = from; at < operations.length; at++) {
      const operation = operations[at] as Operation;
      if (operation.kind.isKeyless) continue;
      if (operation.target !== target) break;
      args.push(operation.plainName as Data);
    }
    args[countAt] = String(args.length - countAt - 1);
  }

  /** Gives the key's index in KEYS, which starts at 1. */
  private declare(key: Data): number {
    const { keys } = this;
    if (keys.length === FEW) this.indexes ??= new Map(keys.map((known, i) => [known, i + 1]));
    let index = this.indexes ? this.indexes.get(key) : keys.indexOf(key) + 1;
    if (!index) {
      index = keys.push(key);
      this.indexes?.set(key, index);
    }
    return index;
  }
}
