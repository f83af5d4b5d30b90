import { hasCode, ignore, replyError } from '../errors';
import { type Data, isTagged, toBuffer, toValue } from '../format/data';
import { modelIdOf } from '../compress/model/model';
import type { Layout } from '../namespace/layout';
import type { Waiter } from '../namespace/line';
import type { Namespace } from '../namespace/namespace';
import type { Wishes } from '../namespace/reconcile';
import type { Session } from '../namespace/session';
import type { Mode } from '../send/batch';
import type { Reply } from '../send/connection';
import { deadlineTooLate, translate } from '../send/failures';
import { Effect, Operation, type Owner } from '../send/operation';
import { info } from '../server/facts';
import { listOf } from '../young';
import { address, checkLengths } from './address';
import { Condition, one, type Reader, type Request, Step } from './request';

/** `text`: values come as strings. `binary`: as Buffers. `all binary`: so do replies such as OK. */
export type Form = 'text' | 'binary' | 'all binary';

/** Who gets the result of a call. */
export interface Caller<T = unknown> {
  resolve(result: T): void;
  reject(error: unknown): void;
}

/** One call of a command, from its request to its result. */
export class Call<T = unknown> implements Owner, Reader, Waiter {
  readonly stores: boolean;
  /** Further namespaces that its steps are in, each with the options to open it with. */
  others: [Namespace, Wishes][] | undefined;
  private readonly replies: Reply[];
  private left: number;
  private failure: Error | undefined;
  private layout!: Layout;

  constructor(
    private readonly session: Session,
    readonly namespace: Namespace,
    readonly wishes: Wishes | undefined,
    readonly request: Request<T>,
    private readonly form: Form,
    private readonly caller: Caller<T>,
  ) {
    this.stores = (request.effect & Effect.store) !== 0;
    this.left = request.steps.length;
    this.replies = new Array<Reply>(this.left);
  }

  get mode(): Mode {
    return this.request.isAtomic ? 'atomic' : this.request.steps.length > 1 ? 'bulk' : 'merged';
  }

  /** Sends the call at once if its namespace is open, and else queues it behind the calls that wait for the opening. */
  send(): void {
    const layout = this.readyLayout();
    if (layout) this.start(layout);
    else this.namespace.line.add(this);
  }

  readyLayout(): Layout | undefined {
    const { namespace, stores } = this;
    if (this.others?.some(([other, wishes]) => !other.line.isEmpty || !other.ready(stores, wishes))) return undefined;
    return namespace.line.isEmpty ? namespace.ready(stores, this.wishes) : undefined;
  }

  async openLayout(): Promise<Layout> {
    const others = this.others?.map(([other, wishes]) => other.whenOpen(this.stores, wishes)) ?? [];
    return (await Promise.all([this.namespace.whenOpen(this.stores, this.wishes), ...others]))[0];
  }

  start(layout: Layout): void {
    let operations: Operation[];
    try {
      operations = this.plan(layout);
    } catch (error) {
      return this.reject(error);
    }
    this.session.queue.add(operations, this.mode);
  }

  plan(layout: Layout): Operation[] {
    const { steps, effect, isAtomic } = this.request;
    const operations = listOf<Operation>();
    this.layout = layout;
    for (const step of steps) {
      const operation = new Operation(step.name, effect, this, operations.length);
      address(operation, step, step.namespace ?? this.namespace, step.namespace?.layout ?? layout);
      if (!layout.manifest.grow && step.value !== undefined && steps.length > 1) checkLengths(layout, operation);
      operations.push(operation);
    }
    if (isAtomic && operations.some(({ group }) => group !== operations[0]?.group)) {
      throw replyError("Keys in request don't hash to the same slot", 'CROSSSLOT');
    }
    return operations;
  }

  address(operation: Operation): void {
    const step = this.stepAt(operation.index);
    const namespace = step.namespace ?? this.namespace;
    address(operation, step, namespace, namespace.layout ?? this.layout);
  }

  async revise(operation: Operation): Promise<void> {
    const { key, condition, namespace = this.namespace } = this.stepAt(operation.index);
    if (Array.isArray(operation.refusal) && condition) {
      const stored = operation.refusal[1] as Buffer;
      const value = await decodeLate(this.session, namespace, key, stored);
      condition[value?.equals(toBuffer(condition.value)) ? 'equal' : 'different'] = stored;
    } else {
      if (!namespace.layout || operation.target === namespace.layout) await namespace.open(this.stores);
      if (!namespace.ready(this.stores, this.wishes) && this.wishes) await namespace.open(this.stores, this.wishes);
    }
    this.address(operation);
  }

  accept(index: number, reply: Reply): void {
    const { name, key, namespace = this.namespace } = this.stepAt(index);
    let value = reply;
    if (Buffer.isBuffer(reply)) {
      try {
        const isCoded = isTagged(reply) && name.includes('get') && !this.request.isRaw;
        if (isCoded) value = (namespace.layout ?? this.layout).codec.decodeValue(reply);
      } catch {
        const store = (late: Reply) => this.store(index, late);
        return void decodeLate(this.session, namespace, key, reply).then(store, store);
      }
    }
    this.store(index, value);
  }

  reject(error: unknown): void {
    this.caller.reject(error);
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

  status(text: string): Data {
    return this.form === 'all binary' ? Buffer.from(text) : text;
  }

  private stepAt(index: number): Step {
    return this.request.steps[index] as Step;
  }

  private store(index: number, reply: Reply): void {
    if (typeof reply === 'object' && reply && 'message' in reply) this.failure ??= translate(reply);
    this.replies[index] = reply;
    if (--this.left > 0) return;
    if (this.failure) return this.reject(this.failure);
    let result: T;
    try {
      result = this.request.reply(this.replies, this);
    } catch (error) {
      return this.reject(error);
    }
    this.caller.resolve(result);
  }
}

/** Refuses a value or a deadline that is too large to be packed, before anything is sent. Routed commands skip this. */
export function checkSizes<T>(request: Request<T>): Request<T> {
  for (const { value, condition, life } of request.steps) {
    if (life?.isTooLong) throw deadlineTooLate();
    if (value !== undefined) toValue(value);
    if (condition && condition.name !== 'STORED') toValue(condition.value);
  }
  return request;
}

/** Runs a request as a part of a larger call. Values come as Buffers. */
export function perform<T>(session: Session, namespace: Namespace, request: Request<T>, wishes?: Wishes): Promise<T> {
  return new Promise((resolve, reject) => {
    new Call(session, namespace, wishes, request, 'binary', { resolve, reject }).send();
  });
}

/**
 * Decodes a value whose model or dictionary another client may have added. If its model is gone from a server
 * that evicts any key, the value counts as evicted too: this removes it and gives null, so that a cache refills.
 */
export async function decodeLate(
  session: Session,
  namespace: Namespace,
  key: Data,
  stored: Buffer,
): Promise<Buffer | null> {
  const decode = (layout: Layout) => layout.codec.decodeValue(stored);
  const known = namespace.layout ?? (await namespace.open(false));
  try {
    return decode(known);
  } catch (error) {
    if (hasCode(error, 'UNKNOWN_DICTIONARY')) return decode((await namespace.refreshed()) ?? known);
    if (!hasCode(error, 'UNKNOWN_MODEL')) throw error;
  }
  await namespace.models.fetch(modelIdOf(stored));
  try {
    return decode(known);
  } catch (error) {
    const policies = hasCode(error, 'UNKNOWN_MODEL')
      ? await info(session.connection, known.db, 'memory', 'maxmemory_policy')
      : [];
    if (policies.length === 0 || !policies.every((policy) => policy.startsWith('allkeys-'))) throw error;
    const removal = new Step('delex', key, undefined, undefined, new Condition('STORED', stored));
    perform(session, namespace, one(Effect.remove, ignore, removal)).catch(ignore);
    return null;
  }
}
