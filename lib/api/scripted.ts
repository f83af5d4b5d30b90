import { Call, type Caller } from '../commands/call';
import { NamespaceHandle } from '../commands/namespace-handle';
import { isScriptable, running } from '../commands/native';
import { type Conversion, Request } from '../commands/request';
import { ignore } from '../errors';
import { canonical, type Data } from '../format/data';
import { slotOf } from '../format/slots';
import { keysOf, otherDatabaseOf, traitsOf } from '../ioredis/command-table';
import type { Command, Reply } from '../ioredis/internals';
import { repackQueueOf } from '../namespace/repack-queue';
import type { Session } from '../namespace/session';
import { Operation } from '../send/operation';
import type { CommandInfo } from '../server/commands';
import type { Route, Routing } from './routing';

/** A key in a namespace. An operation that has no key of its own goes in the script that has this one. */
export interface Anchor {
  readonly handle: NamespaceHandle;
  readonly key: Data;
  readonly isOutside?: boolean;
}

/** A call of operations that each go with an anchor. Its namespaces must be open. */
export function callOf<T>(
  session: Session,
  operations: readonly (readonly [Operation, Anchor])[],
  reply: Conversion<T>,
  caller: Caller<T>,
  { name = '', isAtomic = true } = {},
): Call<T> {
  const handles = [...new Set(operations.map(([, { handle }]) => handle))];
  for (const [operation, { handle, isOutside = false }] of operations) {
    Object.assign(operation, { handleIndex: handles.indexOf(handle), isOutside });
  }
  const request = new Request(
    reply,
    operations.map(([operation]) => operation),
  );
  const call = new Call(session, handles, Object.assign(request, { name, isAtomic }), 'all binary', caller);
  void call.prepare();
  return call;
}

/** For how many milliseconds to pin a key, or '' for no pin. */
type PinTime = (anchor: Anchor) => string;

const unpacking = (anchors: readonly Anchor[], pinTime?: PinTime) =>
  anchors.map((anchor) => [new Operation('unpack', anchor.key, ['', '', pinTime?.(anchor) ?? '']), anchor] as const);

/** The call that makes ordinary keys of these keys, if they are packed. */
export const unpack = (session: Session, anchors: readonly Anchor[], caller: Caller, pinTime?: PinTime) =>
  callOf(session, unpacking(anchors, pinTime), ignore, caller, { isAtomic: false });

/** Counts in a command, or the EXEC of a transaction, that may unpack these keys. Gives a promise if it has to wait. */
export function admit(anchors: readonly Anchor[], { promise }: Command): Promise<unknown> | undefined {
  const namespace = anchors.find(({ handle }) => handle.layout.packs('hash'))?.handle.namespace;
  return (
    namespace &&
    repackQueueOf(namespace).throttle.admit(anchors.length, promise, namespace.location.connection.isCluster)
  );
}

/** A native command that Redis may run inside the entries script, after the script has unpacked its routed keys. */
export class Scripted {
  // The following are set once `prepare` gives nothing.
  failure: Error | undefined;
  /** Undefined if the server is going to refuse the command anyway. */
  info: CommandInfo | undefined;
  keys: Data[] = [];
  /** Its routed keys. */
  anchors: Anchor[] = [];
  /** The routed key that MOVE or COPY writes in another database. */
  readonly abroad: Anchor[] = [];

  private readonly handles = new Map<Route, NamespaceHandle>();
  private pending: Promise<unknown> | undefined;
  private isPrepared = false;

  constructor(
    private readonly session: Session,
    private readonly routing: Routing | undefined,
    readonly command: Command,
  ) {
    for (const key of keysOf(command)) {
      const route = routing?.routeOf(key);
      if (route && !this.handles.has(route)) this.handles.set(route, this.open(route, session.connection.db));
    }
    const [db, name = ''] = otherDatabaseOf(command) ?? [];
    const route = db === undefined ? undefined : routing?.routeOf(name);
    if (route) this.abroad.push({ handle: this.open(route, db as number), key: route.keyOf(canonical(name)) });
  }

  /** Whether any of its arguments that may be keys is routed. */
  get mayBeRouted(): boolean {
    return this.handles.size > 0;
  }

  /** Whether none of its keys can be packed, because no move has begun. */
  get isAllPlain(): boolean {
    const isPlain = ({ handle: { layout } }: Anchor) => layout.manifest.route?.state === 'plain' && layout.isTrusted;
    return this.anchors.every(isPlain) && this.abroad.every(isPlain);
  }

  prepare(): Promise<unknown> | undefined {
    if (this.pending || this.isPrepared) return this.pending;
    const handles = [...this.handles.values(), ...this.abroad.map(({ handle }) => handle)];
    const { commands } = this.session.server;
    const awaited = [commands.learn(this.command), ...handles.map(({ opening }) => opening)].flatMap(
      (one) => one ?? [],
    );
    if (awaited.length > 0) return this.wait(Promise.all(awaited));

    this.isPrepared = true;
    this.failure = handles.find((handle) => handle.failure)?.failure;
    this.info = commands.infoOf(this.command);
    const keys = this.info && !this.failure ? commands.keysOf(this.command, this.info) : [];
    if (!Array.isArray(keys)) return this.wait(keys.then((found) => this.locate(found)));
    this.locate(keys);
    return undefined;
  }

  /** Whether the script that has `bucket`, or else its own first routed key, can run it. */
  canRun(bucket?: string): boolean {
    const { connection, server } = this.session;
    const { info, keys, command } = this;
    const isThere = connection.isCluster
      ? keys.every((key) => slotOf(key) === slotOf(bucket ?? keys[0] ?? ''))
      : server.holdsEverything || this.anchors.length > 0;
    const isOnData = keys.length > 0 || traitsOf(command).name === 'publish';
    return info !== undefined && isThere && isOnData && isScriptable(connection, command, info);
  }

  /** The call that unpacks its keys and runs it. `other` is needed if it has no routed key. */
  run(caller: Caller<Reply>, other?: Anchor): Call<Reply> {
    const { session, command, anchors } = this;
    const [anchor = other as Anchor] = anchors;
    const [operation, convert] = running(session.connection, command, this.info as CommandInfo, anchor.key);
    operation.shownKey = this.keys[0];
    const reply: Conversion<Reply> = (replies) => convert(replies.at(-1) ?? null);
    return callOf(session, [...unpacking(anchors), [operation, anchor]], reply, caller, {
      name: traitsOf(command).name,
    });
  }

  private open({ namespace, options }: Route, db: number): NamespaceHandle {
    return new NamespaceHandle(this.session.namespace(namespace, db), options).open(false);
  }

  private locate(keys: Data[]): void {
    this.keys = keys;
    this.anchors = keys.map(canonical).flatMap((name) => {
      const route = this.routing?.routeOf(name);
      const handle = route && this.handles.get(route);
      return handle ? [{ handle, key: route.keyOf(name) }] : [];
    });
  }

  private wait(work: Promise<unknown>): Promise<unknown> {
    const fail = (error: unknown) => {
      [this.failure, this.isPrepared] = [error as Error, true];
    };
    return (this.pending = work.catch(fail).then(() => (this.pending = undefined)));
  }
}
