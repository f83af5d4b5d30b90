import { hasCode } from '../errors';
import type { Data } from '../format/data';
import { hashKey } from '../format/fnv1a';
import { scratchName } from '../format/names';
import type { Layout } from '../namespace/layout';
import type { Namespace } from '../namespace/namespace';
import type { Session } from '../namespace/session';
import { Effect, Operation, type Receiver } from '../server/batch';
import { entryTooLong, translate } from '../server/failures';
import type { Reply } from '../server/link';
import type { Reader, Request, Step } from './request';

/** Decodes with a layout. Another client may have added a dictionary, so an unknown one is looked for once. */
export function decodeWith<T>(namespace: Namespace, layout: Layout, decode: (layout: Layout) => T): T | Promise<T> {
  try {
    return decode(layout);
  } catch (error) {
    if (!hasCode(error, 'UNKNOWN_DICTIONARY')) throw error;
    return namespace.refreshed().then((fresh) => decode(fresh ?? layout));
  }
}

class Decoder implements Reader {
  constructor(
    private readonly layout: Layout,
    private readonly binary: boolean,
  ) {}

  value(reply: Reply | undefined): Data | null {
    if (reply === null) return null;
    const bytes = this.layout.codec.decodeValue(reply as Buffer);
    return this.binary ? bytes : bytes.toString();
  }

  integer(reply: Reply | undefined): number | string {
    const digits = reply as Buffer | number | string;
    return this.layout.site.link.stringNumbers ? digits.toString() : Number(digits);
  }
}

/** A bulk call spans several scripts, and must fail before the first of them. */
function checkLengths(layout: Layout, field: Data, value: Data): void {
  const limit = layout.limits.bytes;
  if (Buffer.byteLength(field) > limit) throw entryTooLong('key', Buffer.byteLength(field), limit);
  if (Buffer.byteLength(value) > limit) throw entryTooLong('value', Buffer.byteLength(value), limit);
}

/** One call of a command, from its request to its result. */
export class Call<T = unknown> implements Receiver {
  private readonly replies: Reply[];
  private left: number;
  private failure: Error | undefined;
  private layout!: Layout;

  constructor(
    readonly namespace: Namespace,
    private readonly request: Request<T>,
    private readonly binary: boolean,
    private readonly resolve: (result: T) => void,
    readonly reject: (error: unknown) => void,
  ) {
    this.left = request.steps.length;
    this.replies = new Array<Reply>(this.left);
  }

  get stores(): boolean {
    return (this.request.effect & Effect.store) !== 0;
  }

  plan(layout: Layout): Operation[] {
    this.layout = layout;
    return this.request.steps.map((step, index) => this.operation(step, index));
  }

  accept(index: number, reply: Reply): void {
    if (reply instanceof Error) this.failure ??= translate(reply);
    this.replies[index] = reply;
    if (--this.left > 0) return;
    try {
      if (this.failure) throw this.failure;
      const result = decodeWith(this.namespace, this.layout, (layout) =>
        this.request.reply(this.replies, new Decoder(layout, this.binary)),
      );
      if (result instanceof Promise) result.then(this.resolve, this.reject);
      else this.resolve(result);
    } catch (error) {
      this.reject(error);
    }
  }

  private operation(step: Step, index: number): Operation {
    const { codec, manifest, site } = this.layout;
    const { letter } = step;
    const hash = hashKey(step.key);
    const bucket = site.names.bucket(hash % manifest.buckets);
    const field = codec.encodeKey(step.key);
    const value = step.value === undefined ? (step.stored ?? '') : codec.encodeValue(step.value);
    if (!manifest.grow && letter === 's' && this.left > 1) checkLengths(this.layout, field, value);
    const slot = site.link.isCluster ? (site.names.tag ?? bucket) : '';
    // With grow: false, a script touches no key that it has not declared.
    const declares =
      step.declares ?? (!manifest.grow && (letter === 'I' || letter === 'F') ? scratchName(bucket) : undefined);
    return new Operation(step, bucket, slot, hash, field, value, this.request.effect, declares, this, index);
  }
}

function dispatch(session: Session, call: Pick<Call, 'plan' | 'reject'>, layout: Layout): void {
  try {
    const operations = call.plan(layout);
    if (operations[0] && operations.length === 1) session.dispatcher.sendOne(operations[0], layout.route);
    else session.dispatcher.sendMany(operations, layout.route);
  } catch (error) {
    call.reject(error);
  }
}

/** Starts a call: at once if its namespace is open, or else behind the calls that wait for it. */
export function start<T>(
  session: Session,
  namespace: Namespace,
  request: Request<T>,
  binary: boolean,
  resolve: (result: T) => void,
  reject: (error: unknown) => void,
): void {
  const call = new Call(namespace, request, binary, resolve, reject);
  const layout = namespace.tail ? undefined : namespace.ready(call.stores);
  if (layout) {
    dispatch(session, call, layout);
    return;
  }
  const called = namespace.now();
  session
    .inTurn([namespace], async () => {
      dispatch(session, call, await namespace.prepare(call.stores, called));
    })
    .catch(reject);
}

/** A call that is a part of a larger one. Values come as Buffers. */
export function perform<T>(session: Session, namespace: Namespace, request: Request<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    start(session, namespace, request, true, resolve, reject);
  });
}
