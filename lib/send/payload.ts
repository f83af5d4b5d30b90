import { PLACES } from '../format/constants';
import type { Data } from '../format/data';
import { traitsOf } from '../ioredis/command-table';
import type { Payload, Reply } from '../ioredis/connection';
import { isError } from '../server/failures';
import { listOf } from '../young';
import type { Operation, ScriptLayout, Sequence } from './operation';

/** Up to this many buckets, searching the list is quicker than a Map. */
const FEW = 8;

/** A Cluster sends a command again that fails with one of these, although a part of this script may have been applied. */
const RESENT = /^(?:MOVED|ASK|TRYAGAIN|CLUSTERDOWN) /;

/** The keys and arguments of lua/entries.lua. */
export class EntriesPayload implements Payload {
  readonly keys = listOf<Data>();
  readonly args = listOf<Data>();
  readonly readOnly: boolean = true;
  /** Set if the command was made to fail because one of these replies is an error. */
  replies: Reply[] | undefined;
  private indexes: Map<Data, number> | undefined;

  constructor(private readonly operations: readonly Operation[]) {
    const { args } = this;
    const declared = listOf<Data>();
    let stores = false;
    for (const operation of operations) {
      if (operation.layout.isStale) operation.parent.address(operation);
      stores ||= operation.value !== undefined;
      this.readOnly &&= operation.kind.effect === 'read';
    }

    let layout: ScriptLayout | undefined;
    let sequence: Sequence | undefined;
    let rights: Operation['rights'];
    let [name, width, countAt, count] = ['', 0, 0, 0];
    operations.forEach((operation, at) => {
      const isNewLayout = operation.layout !== layout && !(layout && operation.kind.isKeyless);
      if (
        isNewLayout ||
        operation.name !== name ||
        operation.sequence !== sequence ||
        operation.rights !== rights ||
        operation.args.length !== width
      ) {
        if (layout) args[countAt] = String(count * PLACES + width + 1);
        if (isNewLayout) this.introduce((layout = operation.layout), at, declared, stores);
        if (operation.sequence !== sequence) args.push('tie', operation.sequence?.kind ?? '');
        if (operation.rights !== rights) {
          args.push('rights', String(operation.rights?.length ?? 0));
          for (const word of operation.rights ?? []) args.push(word);
        }
        ({ name, sequence, rights } = operation);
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
    const name = first && first.parent === last?.parent ? first.parent.describe(first)[0] : '';
    // ioredis looks at the names of commands that block, or change the connection.
    const { isKnown, mayBlock, concernsAll } = traitsOf({ name });
    return isKnown && !mayBlock && !concernsAll ? name : 'evalsha';
  }

  /** The keys of one call, or else the command and the key of each operation. It never has a value. */
  describe(): Data[] {
    const isOneCall = this.name !== 'evalsha';
    const described = this.operations.flatMap((operation) => {
      const [command, key] = operation.parent.describe(operation);
      if (key === undefined) return isOneCall || command === '' ? [] : [command];
      return [isOneCall ? key : `${command} ${key.toString()}`];
    });
    return isOneCall ? [...new Set(described)] : described;
  }

  /** The command fails if one of its operations has, so that a tracer records the error. */
  inspect(reply: Reply): Error | undefined {
    const replies = Array.isArray(reply) ? reply : listOf(reply);
    let failure = replies.find(isError);
    this.operations.forEach(
      (operation, at) => (failure ??= operation.parent.typeError(operation, replies[at] ?? null)),
    );
    if (!failure || RESENT.test(failure.message)) return undefined;
    this.replies = replies;
    return failure;
  }

  private introduce(layout: ScriptLayout, from: number, declared: Data[], stores: boolean): void {
    const { args, operations } = this;
    if (from > 0) args.push('namespace');
    layout.introduce(args, declared, stores ? operations[from]?.bucket : undefined);
    if (!layout.isRouted) return;
    const countAt = args.push('') - 1;
    for (let at = from; at < operations.length; at++) {
      const operation = operations[at] as Operation;
      if (operation.kind.isKeyless) continue;
      if (operation.layout !== layout) break;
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
