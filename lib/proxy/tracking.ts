import { ignore } from '../errors';
import { toBuffer } from '../format/data';
import { keysOf, traitsOf } from '../ioredis/command-table';
import type { Command, RawCommand } from '../ioredis/internals';
import { withType } from '../ioredis/reply-types';
import type { RouteTable } from '../routes/route-table';
import { encodeReply } from './replies';
import type { Slot } from './reply-queue';
import type { Request } from './requests';
import type { Upstream } from './upstream';

const INVALIDATE = Buffer.from('invalidate');

/**
 * Client-side caching on one connection. The server cannot tell when a packed key changes, so each read of a routed
 * key is followed at once by its invalidation, and the client keeps only other keys.
 */
export class Tracking {
  private invalidates = false;
  /** Whether CLIENT CACHING was the last request. */
  private hasJustAsked = false;

  constructor(
    private readonly upstream: Upstream,
    private readonly table: RouteTable,
  ) {}

  /** Sends a CLIENT TRACKING or a CLIENT CACHING, which has to run alone. */
  async change(command: RawCommand): Promise<void> {
    const { upstream } = this;
    const { session, routes } = this.table;
    const [subcommand, value, ...options] = command.args.map((arg) => arg.toString().toLowerCase());
    // No invalidation can be added for these two, so the routes decide whether they are safe.
    const isGuarded = options.includes('bcast') || options.includes('redirect');
    if (isGuarded) upstream.client.sendCommand(command);
    else upstream.write(command);
    if ((await Promise.allSettled([command.promise]))[0].status === 'rejected') return;

    if (subcommand === 'caching') {
      this.hasJustAsked = upstream.repeatsCaching = value === 'yes';
      return;
    }
    this.reset();
    this.invalidates = value === 'on' && !isGuarded;
    // `move` lets a client track prefixes only if it reads the manifests, which shows that it has the routes.
    session.keepsBeat = value === 'on' && isGuarded;
    if (!session.keepsBeat) return;
    for (const { namespace, options } of routes) session.namespace(namespace).whenOpen(false, options).catch(ignore);
  }

  reset(): void {
    this.invalidates = this.upstream.repeatsCaching = this.table.session.keepsBeat = false;
  }

  /** Called before a request, if all earlier ones have been answered. */
  mayStopRepeating(): void {
    this.upstream.repeatsCaching &&= this.hasJustAsked;
    this.hasJustAsked = false;
  }

  /** Takes each request that may read keys, and the slot in which the client gets their values. */
  note(request: Request, slot: Slot): void {
    if (!this.invalidates || !this.upstream.modes.isResp3 || !traitsOf(request).isReadOnly) return;
    const keys = keysOf(request as unknown as Command);
    if (!keys.some((key) => this.table.routeOf(key))) return;
    // A script reads the request's other keys too, and Redis 6.2 does not track those.
    for (const key of keys) {
      (slot.pushes ??= []).push(encodeReply(withType('>', [INVALIDATE, [toBuffer(key)]]), true));
    }
  }
}
