/** Decides what becomes of each ordinary command of a client that has routes. */
import type { Check, Routing } from '../api/intake';
import type { CallPlan } from '../api/pending';
import { Call, type Caller, Home } from '../commands/call';
import { COMMAND_ROWS, type CommandRow } from '../commands/table';
import type { Data } from '../format/data';
import { hashKey } from '../format/fnv1a';
import { keysOf, traitsOf } from '../ioredis/command-table';
import { type Client, type Command, wantsText } from '../ioredis/internals';
import type { Session } from '../namespace/session';
import { keyIdOf, type Ticket } from '../send/gate';
import { listOf } from '../young';
import { Guard } from './guard';
import type { Route } from './route';
import { isScan, ScanTicket } from './scan';

/** A command on routed keys, as a pack call. Its other keys may have other routes than the first, or none. */
class RoutedCall implements CallPlan {
  constructor(
    private readonly router: Router,
    private readonly first: Route,
    readonly commandName: string,
    private readonly row: CommandRow,
    private readonly command: Command,
  ) {}

  get namespace(): string {
    return this.first.namespace;
  }

  makeCall(caller: Caller): Call {
    const { router, first, command } = this;
    const { session } = router;
    const request = this.row.parse(command.args, this.commandName);
    const routes = listOf(first);
    for (const operation of request.operations) {
      const route = request.operations.length === 1 ? first : router.routeOf(operation.key);
      if (route) operation.key = route.keyOf(operation.key);
      if (route && !routes.includes(route)) routes.push(route);
      operation.isOutside = !route;
      operation.home = route ? routes.indexOf(route) : 0;
    }
    const homes = routes.map(({ namespace, options }) => new Home(session.namespace(namespace), options));
    return new Call(session, homes, request, wantsText(command) ? 'text' : 'all binary', caller);
  }
}

export class Router implements Routing {
  private readonly guard: Guard = new Guard(this);

  constructor(
    readonly session: Session,
    readonly routes: Route[],
  ) {}

  routeOf(name: Data): Route | undefined {
    for (const route of this.routes) if (route.covers(name)) return route;
    return undefined;
  }

  concerns(command: Command): boolean {
    for (const arg of command.args) if (this.routeOf(arg)) return true;
    return isScan(command) || this.guard.endsWatch(command);
  }

  planOf(command: Command): CallPlan | undefined {
    const { name } = traitsOf(command);
    const row = COMMAND_ROWS.get(name);
    if (!row) return undefined;
    for (const key of keysOf(command)) {
      const route = this.routeOf(key);
      if (route) return new RoutedCall(this, route, name, row, command);
    }
    return undefined;
  }

  ticketOf(command: Command, node: Client): Ticket | undefined {
    return isScan(command) && !this.session.connection.traffic.inTransaction
      ? new ScanTicket(this, command, node)
      : undefined;
  }

  checkOf(command: Command): Check | undefined {
    return this.guard.checkOf(command);
  }

  idOf(key: Data): number | undefined {
    const route = this.routeOf(key);
    return route && keyIdOf(hashKey(route.keyOf(key)), route.names.salt);
  }
}
