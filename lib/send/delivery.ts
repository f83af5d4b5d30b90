/** Sends a batch, and hands each operation its reply. What the server turned away is sent again. */
import { isRefusal } from '../errors';
import { PACK_DEFERRED, PACK_STALE, PACK_UNDECIDED } from '../format/constants';
import type { Connection, Reply } from '../ioredis/connection';
import { listOf } from '../young';
import type { Batch } from './batch';
import { codeOf, isError, isFull, isLostScript, isMoving, isReadOnly } from '../server/failures';
import type { Operation, ParentCall } from './operation';
import { type Attempts, retry } from '../server/retry';

/** How often one operation is prepared anew. Each time, another client has changed something meanwhile. */
const MOST_REVISIONS = 32;

/**
 * Redis 8 can report OOM while it still has keys to evict, when its sample of a sparse key table comes up
 * empty. A packed database has few keys, so that is common, and a second or third try nearly always succeeds.
 */
const OOM_RETRIES = 3;

/** A script that stops early ends its replies with a list: the reason, and any details. */
const isStop = (reply: Reply | undefined): reply is [Error, ...Reply[]] => Array.isArray(reply) && isError(reply[0]);

/** Gives each operation its reply, where nothing can be sent again. */
export function answerAll(operations: readonly Operation[], replies: Reply): void {
  operations.forEach((operation, i) => {
    const reply = Array.isArray(replies) ? (replies[Math.min(i, replies.length - 1)] ?? null) : replies;
    operation.parent.accept(operation, isStop(reply) ? reply[0] : reply);
  });
}

export class Delivery implements Attempts<void> {
  readonly reshardTimeout: number | undefined;
  readonly since: number | undefined;
  /** The operation at which the script last stopped, and the values that it wants decoded. */
  private stop: [Operation, Map<Operation, Buffer>] | undefined;
  private timesFull = 0;
  /** The error of an operation that is to be sent again. */
  private setback: Error | undefined;

  /** `done` is called just before the last replies are handed out, with the error if there were none. */
  constructor(
    private readonly connection: Connection,
    private readonly batch: Batch,
    private readonly done: (failure?: Error) => void,
  ) {
    this.reshardTimeout = connection.isCluster ? batch.operations[0]?.layout.reshardTimeout : undefined;
    this.since = batch.since;
  }

  start(): void {
    retry(this).catch((error: unknown) => this.fail(error as Error));
  }

  fail(error: Error): void {
    this.done(error);
    answerAll(this.batch.operations, error);
  }

  async send(inFull: boolean): Promise<void> {
    const { batch } = this;
    const { operations } = batch;
    if (operations.length === 0) {
      this.done();
      return;
    }
    const reading = this.readNatively();
    const found = reading && (await reading);
    if (found !== undefined) {
      this.finish(listOf(found));
      return;
    }

    const payload = batch.payload();
    let reply: Reply;
    try {
      reply = await this.connection.run('entries', batch.db, payload, inFull);
    } catch (error) {
      const isFinal = isRefusal(error) && !isLostScript(error) && !isMoving(error) && !this.mayFindRoom(error);
      if (!payload.replies && !isFinal) throw error;
      reply = payload.replies ?? operations.map(() => error as Error);
    }
    const replies = Array.isArray(reply) ? reply : listOf(reply);
    const last = replies.at(-1);
    if (!isStop(last) && !replies.some(isError)) {
      this.finish(replies);
      return;
    }

    const stopped = isStop(last) ? operations[replies.length - 1] : undefined;
    // A transaction in which the script has stopped has changed nothing, and goes again from its start.
    const startsOver = (operation: Operation) => operation.sequence === stopped?.sequence;
    const reached =
      stopped?.sequence?.kind === 'atomic' ? operations.findIndex(startsOver) : replies.length - (stopped ? 1 : 0);
    const again = this.worthAnotherTry(replies, reached);
    this.addResent(again, replies, reached);
    batch.operations = operations.filter((operation, i) => i >= reached || again.has(operation));
    if (batch.operations.length === 0) this.done();
    operations.slice(0, reached).forEach((operation, i) => {
      if (!again.has(operation)) operation.parent.accept(operation, replies[i] ?? null);
    });
    if (stopped && isStop(last)) {
      const [, own, ...later] = last;
      const coded = new Map(own ? [[stopped, own as Buffer]] : []);
      for (let i = 0; i < later.length; i += 2)
        coded.set(operations[Number(later[i]) - 1] as Operation, later[i + 1] as Buffer);
      this.stop = [stopped, coded];
      throw last[0];
    }
    if (again.size > 0) throw this.setback as Error;
  }

  async cure(refusal: unknown): Promise<boolean> {
    const code = codeOf(refusal);
    if (isFull(refusal)) this.timesFull++;
    if (code === PACK_DEFERRED || isFull(refusal) || refusal === this.setback) return true;
    if (!this.stop || !(code === PACK_STALE || code === PACK_UNDECIDED)) return false;

    const [stopped, coded] = this.stop;
    const { operations } = this.batch;
    const concerned = coded.size > 0 ? [...coded.keys()] : operations.filter(({ layout }) => layout === stopped.layout);
    for (const operation of concerned) {
      const [stored, { parent }] = [coded.get(operation), operation];
      try {
        if (operation === stopped && ++stopped.revisions > MOST_REVISIONS) throw refusal;
        await (stored ? parent.decode(operation, stored) : parent.reopen(operation));
        parent.address(operation);
      } catch (error) {
        this.drop(stored ? [operation] : concerned, error as Error);
        if (!stored) break;
      }
    }
    return true;
  }

  /** A read that shares its script with no other call tries native commands first. */
  private readNatively(): Promise<Reply | undefined> | undefined {
    const only = this.batch.mayReadNatively ? this.batch.operations[0] : undefined;
    this.batch.mayReadNatively = false;
    return only && !only.layout.isStale ? only.layout.nativeReads?.read(only) : undefined;
  }

  private finish(replies: Reply[]): void {
    const { operations } = this.batch;
    this.done();
    answerAll(operations, replies);
    // The gate's maps can keep a finished batch until the next full collection, and it must not keep its calls.
    operations.length = 0;
  }

  private mayFindRoom(error: unknown): boolean {
    return isFull(error) && this.timesFull < OOM_RETRIES;
  }

  /** Adds the operations of the failed calls that `reconnectOnError` wants sent again. An atomic call goes whole. */
  private addResent(again: Set<Operation>, replies: readonly Reply[], reached: number): void {
    const operations = this.batch.operations.slice(0, reached);
    const verdicts = new Map<ParentCall, boolean>();
    operations.forEach((operation, i) => {
      const [reply, { parent }] = [replies[i], operation];
      if (!isError(reply) || again.has(operation) || verdicts.has(parent)) return;
      verdicts.set(parent, parent.resendsAfter(reply, operation));
      if (verdicts.get(parent)) this.setback = reply;
    });
    // A replica has applied nothing. A later EXPIRE there may only have succeeded because the refused SET is missing.
    let takesRest = false;
    operations.forEach((operation, i) => {
      const isUndone = isError(replies[i]) || operation.sequence?.kind === 'atomic';
      const isResent = isUndone && verdicts.get(operation.parent) === true;
      takesRest ||= isResent && isReadOnly(replies[i]);
      if (isResent || takesRest) again.add(operation);
    });
  }

  /** The operations that a full server refused. One stays refused if a later one on its key, or its transaction, went on. */
  private worthAnotherTry(replies: readonly Reply[], reached: number): Set<Operation> {
    const again = new Set<Operation>();
    const usedKeys = new Set<number>();
    for (let i = reached - 1; i >= 0; i--) {
      const [operation, reply] = [this.batch.operations[i] as Operation, replies[i]];
      // A native command may have used any key.
      if (operation.kind.isKeyless && !isError(reply)) break;
      const mayPass = isError(reply) && this.mayFindRoom(reply);
      if (mayPass && operation.sequence?.kind !== 'atomic' && !usedKeys.has(operation.keyId)) {
        again.add(operation);
        this.setback = reply;
      } else {
        usedKeys.add(operation.keyId);
      }
    }
    return again;
  }

  /** Fails these operations, and any that are in a sequence with them. The rest of the batch goes on. */
  private drop(operations: readonly Operation[], error: Error): void {
    const failed = new Set<unknown>(operations.map((operation) => operation.sequence ?? operation));
    const hasFailed = (operation: Operation) => failed.has(operation.sequence ?? operation);
    const all = this.batch.operations;
    this.batch.operations = all.filter((operation) => !hasFailed(operation));
    answerAll(all.filter(hasFailed), error);
  }
}
