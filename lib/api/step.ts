import type { Call } from '../commands/call';
import { NamespaceHandle } from '../commands/namespace-handle';
import { isRefusal } from '../errors';
import { canonical, type Data } from '../format/data';
import { keysOf, otherDatabaseOf, traitsOf } from '../ioredis/command-table';
import type { Command } from '../ioredis/internals';
import type { Session } from '../namespace/session';
import type { CommandInfo } from '../server/commands';
import type { PipelinedCall } from './pack-call';
import type { Check, Route, Routing } from './routing';

/** A key in a namespace. `isOutside` is as in `Operation`. */
export interface NamespacedKey {
  readonly handle: NamespaceHandle;
  readonly key: Data;
  readonly isOutside?: boolean;
}

/** What the application has called. */
export type Source = Command | PipelinedCall;

const NONE: readonly never[] = [];

/** One command of the application's, and what the planner has to know about it. */
export class Step {
  /** The pack call that takes its place, unless its arguments are wrong. A native command gets one if a script runs it. */
  call: Call | undefined;
  /** Set for a command that cannot work on packed keys, such as EVAL. It is sent as it is, or refused. */
  readonly check: Check | undefined;
  /** Why a namespace could not be opened, or the server could not be asked about the command. */
  failure: Error | undefined;

  // For a native command, `prepare` finds the following.
  /** Undefined if the server is going to refuse the command anyway. */
  info: CommandInfo | undefined;
  keys: readonly Data[] = NONE;
  routed: readonly NamespacedKey[] = NONE;
  /** The routed key that MOVE or COPY writes in another database. */
  readonly inOtherDb: readonly NamespacedKey[] = NONE;

  /** The namespaces of those arguments that may be routed keys, if it has any. */
  private handles: Map<Route, NamespaceHandle> | undefined;
  private asking: Promise<unknown> | undefined;
  private hasAsked = false;
  /** A write may store a placeholder, which needs the server's limits. */
  private opensForWriting = false;

  /** `isNative`: no pack call takes the command's place. Its namespaces then start to open now, in call order. */
  constructor(
    private readonly session: Session,
    private readonly routing: Routing | undefined,
    readonly source: Source,
    readonly isNative: boolean,
  ) {
    if (!isNative || !routing || (this.check = routing.checkOf(this.command))) return;
    this.opensForWriting = !traitsOf(this.command).isReadOnly;
    for (const key of keysOf(this.command)) {
      const route = routing.routeOf(key);
      if (route && !this.handles?.has(route)) (this.handles ??= new Map()).set(route, this.open(route));
    }
    const [db, name = ''] = otherDatabaseOf(this.command) ?? [];
    const route = db === undefined ? undefined : routing.routeOf(name);
    if (route) this.inOtherDb = [{ handle: this.open(route, db), key: route.keyOf(canonical(name)) }];
  }

  /** Only for a native step. */
  get command(): Command {
    return this.source as Command;
  }

  /**
   * Gives a promise while it cannot be planned yet. The server is asked about a command with no routed key only if
   * `mayJoinScript`, because otherwise the answer changes nothing.
   */
  prepare(mayJoinScript: boolean): Promise<unknown> | undefined {
    if (!this.isNative) {
      const opening = this.call?.prepare();
      this.failure = this.call?.openFailure;
      return opening;
    }
    if (this.check) return this.check();
    if (!this.asking && !this.hasAsked && (mayJoinScript || this.handles)) {
      this.asking = this.ask()
        ?.catch((error: unknown) => (this.failure = error as Error))
        .then(() => (this.asking = undefined));
    }
    return this.asking;
  }

  private open({ namespace, options }: Route, db?: number): NamespaceHandle {
    return new NamespaceHandle(this.session.namespace(namespace, db), options).open(this.opensForWriting);
  }

  /** Finds the command's flags and keys. Gives a promise if that takes a round trip, and may then need another call. */
  private ask(): Promise<unknown> | undefined {
    const { command } = this;
    const { commands } = this.session.server;
    // A full server can refuse the probe of its limits, and still run a command such as HDEL.
    if (
      this.opensForWriting &&
      [...(this.handles?.values() ?? [])].some(({ failure }) => failure && isRefusal(failure))
    ) {
      this.opensForWriting = false;
      for (const route of this.handles?.keys() ?? []) this.handles?.set(route, this.open(route));
    }
    const handles = [...(this.handles?.values() ?? []), ...this.inOtherDb.map(({ handle }) => handle)];
    this.failure ??= handles.find(({ failure }) => failure)?.failure;
    if (this.failure) return undefined;
    const awaited = [commands.learn(command), ...handles.map(({ opening }) => opening)].flatMap((one) => one ?? []);
    if (awaited.length > 0) return Promise.all(awaited);

    this.hasAsked = true;
    this.info = commands.infoOf(command);
    const keys = this.info ? commands.keysOf(command, this.info) : [];
    if (!Array.isArray(keys)) return keys.then((found) => this.locate(found));
    this.locate(keys);
    return undefined;
  }

  private locate(keys: Data[]): void {
    this.keys = keys;
    this.routed = keys.map(canonical).flatMap((name) => {
      const route = this.routing?.routeOf(name);
      const handle = route && this.handles?.get(route);
      return handle ? [{ handle, key: route.keyOf(name) }] : [];
    });
  }
}
