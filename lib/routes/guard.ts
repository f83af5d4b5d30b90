/** Handles commands that need a real string key. They are recorded in the state `plain`, and refused in the others. */
import type { RawCommand } from '../ioredis/internals';
import { encode } from '../ioredis/wire';
import { describe, ignore, PackError } from '../errors';
import type { Data } from '../format/data';
import type { Namespace } from '../namespace/namespace';
import type { Route } from './route';
import type { Router } from './router';
import { patternOf } from './scan';

/** The commands of hashes, lists, sets, sorted sets, streams and channels, which a route does not affect. */
const OF_OTHER_TYPES =
  /^(?!lcs$|.*store$)(?:[hlxz]|b[lrz]|geo|rp[ou]|s(?:add|card|diff|inter|union|m?ismember|members|move|pop|randmember|rem|scan|publish|(?:un)?subscribe))/;

/** A client records this many kinds of key per command, and again after this long. A record lasts a week. */
const KINDS_PER_COMMAND = 16;
const RECORD_AGAIN_MS = 3_600_000;
const RECORD_SECONDS = String(7 * 86_400);

/** Sent in place of a refused command. Redis rejects it, and so discards any transaction that it is in. */
const REFUSED = encode(['exists']);

export class Guard {
  private readonly seen = new WeakSet<RawCommand>();
  private readonly recorded = new Map<string, Set<string>>();
  private recordedSince = performance.now();
  private readonly reading = new Set<Namespace>();
  private readonly failures = new WeakMap<Namespace, unknown>();
  /** The routes in which keys are watched, and how often each had changed its state by then. */
  private readonly watched = new Map<Namespace, [Route, moves: number]>();
  private readonly known: ReadonlySet<string>;

  constructor(private readonly router: Router) {
    this.known = new Set(router.session.connection.client.getBuiltinCommands());
  }

  /** Takes each command of the application that is not routed, before it is sent or added to a pipeline. */
  check(command: RawCommand): void {
    const { router, watched } = this;
    const name = command.name.toLowerCase();
    const isScan = name === 'scan' || name === 'keys';
    if (watched.size > 0 && (name === 'exec' || name === 'discard' || name === 'unwatch'))
      return this.endWatch(command, name);
    if (!(isScan || command.args.some((arg) => router.routeOf(arg))) || this.seen.has(command)) return;
    if (this.known.has(name) && OF_OTHER_TYPES.test(name)) return;
    this.seen.add(command);
    const keys = isScan ? [patternOf(name, command.args)] : this.known.has(name) ? command.getKeys() : command.args;
    for (const route of router.routes) {
      const key = keys.find((own) => (isScan ? route.mayMatch(own.toString()) : route.covers(own)));
      if (key !== undefined) this.decideWhenWritten(command, name, route, key);
    }
  }

  /** A WATCH cannot see a packed write, so a transaction needs to know whether a move has begun. */
  beforeTransaction(): void {
    for (const [namespace, [route]] of this.watched) this.learnState(namespace, route);
  }

  /** Holds back the client's commands while it reads the route's state, unless that has just been read. */
  private learnState(namespace: Namespace, { wishes }: Route): void {
    const { traffic } = this.router.session.connection;
    if (namespace.ready(false, wishes)?.isTrusted || this.reading.has(namespace) || traffic.inTransaction) return;
    const release = traffic.hold();
    this.reading.add(namespace);
    this.failures.delete(namespace);
    void namespace
      .open(false, wishes)
      .catch((error: unknown) => this.failures.set(namespace, error))
      .finally(() => {
        this.reading.delete(namespace);
        release();
      });
  }

  private decideWhenWritten(command: RawCommand, name: string, route: Route, key: Data): void {
    const namespace = this.router.session.namespace(route.namespace);
    const toWritable = command.toWritable.bind(command);
    this.learnState(namespace, route);
    command.toWritable = (socket) => {
      const { state, moves = 0 } = namespace.layout?.manifest.route ?? {};
      if (state === 'plain') {
        if (name === 'watch' && !this.watched.has(namespace)) this.watched.set(namespace, [route, moves]);
        void Promise.resolve()
          .then(() => this.record(namespace, name, key.toString()))
          .catch(ignore);
        return toWritable(socket);
      }
      const reject = command.reject.bind(command);
      command.reject = () =>
        reject((state ? undefined : (this.failures.get(namespace) as Error | undefined)) ?? refusal(name, route, key));
      return REFUSED;
    };
  }

  private endWatch(command: RawCommand, name: string): void {
    const toWritable = command.toWritable.bind(command);
    command.toWritable = (socket) => {
      const hasMoved = [...this.watched].some(([{ layout }, [, moves]]) => layout?.manifest.route?.moves !== moves);
      this.watched.clear();
      if (name !== 'exec' || !hasMoved) return toWritable(socket);
      const resolve = command.resolve.bind(command);
      command.resolve = () => resolve(null);
      return encode(['discard']);
    };
  }

  private async record({ site }: Namespace, name: string, key: string): Promise<void> {
    if (performance.now() - this.recordedSince > RECORD_AGAIN_MS) {
      this.recordedSince = performance.now();
      this.recorded.clear();
    }
    const log = site.names.routeLog;
    const kind = `${name} ${key.slice(0, 200).replace(/[\w.-]*\d[\w.-]*/g, '*')}`;
    const id = `${site.db} ${log} ${name}`;
    const kinds = this.recorded.get(id) ?? new Set();
    if (kinds.has(kind) || kinds.size >= KINDS_PER_COMMAND || !site.connection.isReady) return;
    this.recorded.set(id, kinds.add(kind));
    await Promise.all([
      site.connection.send(site.db, log, 'hset', log, kind, key),
      site.connection.send(site.db, log, 'expire', log, RECORD_SECONDS),
    ]);
  }
}

function refusal(name: string, route: Route, key: Data): PackError {
  const command = name.toUpperCase();
  const where = `the route ${describe(`${route.prefix}*`)} of ${describe(route.namespace)}`;
  return new PackError(
    'ROUTED_KEY',
    name === 'scan' || name === 'keys'
      ? `${command} in a pipeline cannot list the keys that ${where} packs. Call it on the client`
      : `${command} needs a real string key, and ${describe(key.toString())} may be packed by ${where}. ` +
          'Move the keys back, add a pattern for this key to the except option of packRoute, and move them again',
  );
}
