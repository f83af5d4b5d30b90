import { hasCode, ignore, isRefusal, PackError, replyError } from '../errors';
import { checkValue, type Data, isTagged, sha1, toBuffer } from '../format/data';
import { hashKey } from '../format/fnv1a';
import { typeOf } from '../format/types';
import type { Reply } from '../ioredis/connection';
import { refusalOf } from '../ioredis/internals';
import { type ReplyType, withType } from '../ioredis/reply-types';
import type { Namespace } from '../namespace/namespace';
import type { OpenOptions } from '../namespace/reconcile';
import { repackQueueOf } from '../namespace/repack-queue';
import type { Session } from '../namespace/session';
import { noteUse } from '../namespace/usage';
import { warnOfConflict } from '../namespace/warnings';
import { MOST_BUCKETS } from '../send/batch';
import { deadlineTooLate, isError, translate } from '../server/failures';
import { type Holder, keyIdOf, type Ticket } from '../send/gate';
import { Condition, Operation, type ParentCall, Sequence } from '../send/operation';
import { listOf } from '../young';
import { address, checkLengths, checkMatch } from './address';
import { decodeLate, mayBeEvicted } from './decode';
import { NamespaceHandle } from './namespace-handle';
import { one, type Reader, type Request } from './request';

const wrongType = () => replyError('Operation against a key holding the wrong kind of value', 'WRONGTYPE');

/** `text`: values come as strings. `binary`: as Buffers. `all binary`: so do replies such as OK. */
export type Form = 'text' | 'binary' | 'all binary';

/** Who gets the result of a call. */
export interface Caller<T = unknown> {
  /** Whether an error reaches the application as that of one command, which `reconnectOnError` may have sent again. */
  readonly isCommand?: boolean;
  resolve(result: T): void;
  reject(error: unknown): void;
}

/** A request under way. Making it starts to open its namespaces, and it is sent by entering it at the gate. */
export class Call<T = unknown> implements Ticket, ParentCall, Reader {
  readonly keys: number[];
  readonly writes: boolean = false;
  /** The operations that are to be sent: none before `prepare` has finished, and none if the call has failed. */
  operations: readonly Operation[] | undefined;
  /** Why one of its namespaces could not be opened. */
  openFailure: Error | undefined;
  /** Whether a full server refuses the plain command. */
  readonly needsRoom: boolean = false;
  private readonly stores: boolean = false;
  private readonly replies: Reply[];
  private left: number;
  private failure: Error | undefined;
  private firstRefusedAt: number | undefined;

  /** A routed command can have keys in several namespaces. Any other call has one namespace. */
  constructor(
    private readonly session: Session,
    private readonly handles: readonly NamespaceHandle[],
    readonly request: Request<T>,
    private readonly form: Form,
    private readonly caller: Caller<T>,
  ) {
    const { operations, isAtomic } = request;
    const sequence = operations.length > 1 ? new Sequence(isAtomic ? 'atomic' : 'bulk') : undefined;
    this.left = operations.length;
    this.replies = new Array<Reply>(this.left);
    this.keys = new Array<number>(this.left);
    let index = 0;
    for (const operation of operations) {
      operation.parent = this;
      operation.sequence = sequence;
      operation.hash = hashKey(operation.key);
      operation.keyId = keyIdOf(
        operation.hash,
        operation.isOutside ? 0 : this.handleOf(operation).namespace.location.names.salt,
      );
      operation.index = index;
      this.keys[index++] = operation.keyId;
      this.writes ||= operation.kind.effect !== 'read';
      this.stores ||= operation.kind.effect === 'store';
      this.needsRoom ||= operation.kind.effect === 'store' && !operation.kind.isRetiming;
    }
    for (const handle of handles) handle.open(this.stores, this);
  }

  prepare(): Promise<unknown> | undefined {
    if (this.operations) return undefined;
    for (const { opening, failure } of this.handles) {
      if (opening) return opening;
      this.openFailure ??= failure;
    }
    try {
      this.operations = this.plan();
    } catch (error) {
      this.operations = listOf();
      this.fail(error);
    }
    return undefined;
  }

  fits(script: Holder, isAllThere: boolean): boolean {
    return this.session.outbox.fits(this.operations ?? [], script, isAllThere);
  }

  pass(script: Holder | undefined, since: number | undefined): undefined {
    this.session.outbox.add(this, this.operations ?? [], script, since);
  }

  /** Sends it past the gate, on behalf of a ticket that holds up later commands there. Its namespaces must be open. */
  sendNow(since?: number): void {
    void this.prepare();
    this.pass(undefined, since);
  }

  fail(error: unknown): void {
    if (this.left === 0) return;
    this.left = 0;
    this.caller.reject(error);
  }

  /** Ends a call in a transaction that was discarded, which is no failure of the call. */
  discard(): void {
    this.left = 0;
    this.caller.resolve(null as T);
  }

  address(operation: Operation): void {
    const handle = this.handleOf(operation);
    if (handle.layout.isStale) handle.layout = handle.namespace.layout ?? handle.layout;
    address(operation, handle.namespace, handle.layout);
  }

  describe(operation: Operation): [string, Data | undefined] {
    if (operation.kind.isKeyless) return [this.request.name, operation.shownKey];
    if (operation.kind.mayUnpack) return [this.request.name, undefined];
    const { stem } = this.handleOf(operation).namespace.location.names;
    return [this.request.name || operation.name, operation.plainName ?? stem + operation.key.toString()];
  }

  resendsAfter(error: Error, operation?: Operation): boolean {
    if (!this.caller.isCommand || this.session.isQuitting || !isRefusal(translate(error))) return false;
    const { connection } = this.session;
    const { name, operations } = this.request;
    const args = operations.slice(0, 1).map(({ plainName, key }) => plainName ?? key);
    const key = operation?.bucket ?? this.handles[0]?.namespace.location.names.manifest ?? '';
    const waited = performance.now() - (this.firstRefusedAt ??= performance.now());
    return (
      connection.reconnectOn(refusalOf({ name, args }, error), key) && waited < (connection.commandTimeout ?? Infinity)
    );
  }

  async reopen(operation: Operation): Promise<void> {
    const handle = this.handleOf(operation);
    const { namespace, options } = handle;
    if (!namespace.layout || operation.layout === namespace.layout) await namespace.open(this.stores);
    handle.layout = namespace.ready(this.stores, options) ?? (await namespace.open(this.stores, options));
  }

  async decode(operation: Operation, stored: Buffer): Promise<void> {
    const { condition, key } = operation;
    const value = await this.decodeLate(this.handleOf(operation).namespace, key, stored);
    if (condition) condition[value?.equals(toBuffer(condition.value)) ? 'equal' : 'different'] = stored;
    else operation.options = [sha1(stored), value ?? '', ...operation.options.slice(2)];
  }

  typeError({ kind, type }: Operation, reply: Reply): Error | undefined {
    const isChecked = kind.givesValue && !kind.skipsOtherTypes && !this.request.isForTool;
    return isChecked && Buffer.isBuffer(reply) && typeOf(reply) !== type ? wrongType() : undefined;
  }

  accept(operation: Operation, reply: Reply): void {
    const { index, kind, key } = operation;
    if (kind.mayUnpack || Array.isArray(reply)) this.noteForm(operation, reply);
    if (!kind.givesValue || !Buffer.isBuffer(reply)) return this.store(index, reply);
    if (typeOf(reply) !== operation.type && !this.request.isForTool) {
      return this.store(index, this.typeError(operation, reply) ?? null);
    }
    if (!isTagged(reply) || this.request.isRaw) return this.store(index, reply);
    const { namespace, layout } = this.handleOf(operation);
    let value: Buffer;
    try {
      value = (namespace.layout ?? layout).codec.decodeValue(reply);
    } catch {
      const store = (late: Reply) => this.store(index, late);
      return void this.decodeLate(namespace, key, reply).then(store, store);
    }
    this.store(index, value);
  }

  value(reply: Reply | undefined): Data | null {
    if (reply === null) return null;
    return this.form === 'text' ? (reply as Buffer).toString() : (reply as Buffer);
  }

  integer(reply: Reply | undefined): number | string {
    const digits = reply as Buffer | number | string;
    if (this.session.connection.stringNumbers) return digits.toString();
    return typeof digits === 'number' ? digits : Number(digits.toString());
  }

  float(reply: Reply | undefined): Data | number | null {
    const { mapsResp3, stringNumbers } = this.session.connection;
    return mapsResp3 && !stringNumbers
      ? Number((reply as Buffer).toString())
      : this.value(this.typed(',', reply as Buffer));
  }

  map(items: Buffer[]): unknown {
    if (!this.session.connection.mapsResp3) return this.typed('%', items);
    return Object.fromEntries(items.flatMap((field, i) => (i % 2 === 0 ? [[field.toString(), items[i + 1]]] : [])));
  }

  status(text: string): Data {
    return this.form === 'all binary' ? this.typed('+', Buffer.from(text)) : text;
  }

  handleOf(operation: Operation): NamespaceHandle {
    return this.handles[operation.handleIndex] as NamespaceHandle;
  }

  private typed<R extends object>(type: ReplyType, reply: R): R {
    return this.session.connection.isProxied ? withType(type, reply) : reply;
  }

  /** Acts on what a script says of a key's form. See lua/includes/unpacking.lua for the size. */
  private noteForm(operation: Operation, reply: Reply): void {
    const { namespace } = this.handleOf(operation);
    const size = typeof reply === 'object' ? NaN : Number(reply);
    if (size < 0 || (operation.name === 'view' && Array.isArray(reply) && reply.length > 2)) {
      warnOfConflict((namespace.shared ?? namespace).location, operation.plainName as Data);
    } else if (size > 0 || (size === 0 && operation.mayLeaveOrdinary)) {
      const written = this.request.operations.at(-1)?.bytes ?? 0;
      repackQueueOf(namespace).note(operation.key, size + written, size > 0);
    }
  }

  private decodeLate(namespace: Namespace, key: Data, stored: Buffer): Promise<Buffer | null> {
    return this.request.isForTool ? decodeLate(namespace, stored) : decodeOrEvict(this.session, namespace, key, stored);
  }

  private plan(): readonly Operation[] {
    if (this.openFailure) throw this.openFailure;
    for (const { namespace, layout, options } of this.handles) if (options?.route) noteUse(namespace, layout);
    const { operations, isAtomic } = this.request;
    for (const operation of operations) {
      this.address(operation);
      const { layout, options } = this.handleOf(operation);
      if (layout.isRouted && !options?.route) checkMatch(layout, operation);
      if (operation.value !== undefined && operation.sequence) checkLengths(layout, operation);
    }
    if (
      isAtomic &&
      operations.length > MOST_BUCKETS &&
      new Set(operations.map(({ bucket }) => bucket)).size > MOST_BUCKETS
    ) {
      throw new PackError(
        'INVALID_ARGUMENT',
        `A call that has to be atomic can have keys in at most ${MOST_BUCKETS} buckets`,
      );
    }
    if (isAtomic && operations.some(({ group }) => group !== operations[0]?.group)) {
      throw replyError("Keys in request don't hash to the same slot", 'CROSSSLOT');
    }
    return operations;
  }

  private store(index: number, reply: Reply): void {
    if (isError(reply)) this.failure ??= translate(reply);
    this.replies[index] = reply;
    if (--this.left !== 0) return;
    if (this.failure) return this.caller.reject(this.failure);
    let result: T;
    try {
      result = this.request.reply(this.replies, this);
    } catch (error) {
      return this.caller.reject(error);
    }
    this.caller.resolve(result);
  }
}

/** Refuses a value or a deadline that is too large to be packed, before anything is sent. Routed commands skip this. */
export function checkSizes<T>(request: Request<T>): Request<T> {
  for (const { value, condition, isTooLong } of request.operations) {
    if (isTooLong) throw deadlineTooLate();
    if (value !== undefined) checkValue(value);
    if (condition && condition.name !== 'STORED') checkValue(condition.value);
  }
  return request;
}

/** Runs a request as a part of a larger call. Values come as Buffers. */
export function perform<T>(
  session: Session,
  namespace: Namespace,
  request: Request<T>,
  options?: OpenOptions,
): Promise<T> {
  return new Promise((resolve, reject) => {
    session.gate.enter(
      new Call(session, [new NamespaceHandle(namespace, options)], request, 'binary', { resolve, reject }),
    );
  });
}

/** For the application's reads. A value whose model was evicted counts as evicted too, so that a cache refills. */
export async function decodeOrEvict(
  session: Session,
  namespace: Namespace,
  key: Data,
  stored: Buffer,
): Promise<Buffer | null> {
  try {
    return await decodeLate(namespace, stored);
  } catch (error) {
    if (!hasCode(error, 'UNKNOWN_MODEL') || !(await mayBeEvicted(namespace, stored))) throw error;
    const removal = new Operation('delex', key, undefined, undefined, new Condition('STORED', stored));
    perform(session, namespace, one(ignore, removal)).catch(ignore);
    return null;
  }
}
