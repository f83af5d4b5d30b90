/** Decides what becomes of each ordinary command of a client that has routes. */
import type { Check, Routing } from '../api/routing';
import type { ParsedCall } from '../api/pending';
import { Call, type Caller } from '../commands/call';
import { HASH_READS } from '../commands/hash-reads';
import { MOST_ARGUMENTS, rightsOf } from '../commands/native';
import { NamespaceHandle } from '../commands/namespace-handle';
import { type CheckedRead, checkedReadOf } from '../commands/reads';
import type { Request } from '../commands/request';
import { ignore, isRefusal } from '../errors';
import { COMMAND_ROWS, type CommandRow } from '../commands/table';
import type { Data } from '../format/data';
import { hashKey } from '../format/fnv1a';
import type { KeyType } from '../format/types';
import { hasWrongArity, keysOf, traitsOf } from '../ioredis/command-table';
import { type Client, type Command, wantsText } from '../ioredis/internals';
import { keyIdOf, type Ticket } from '../send/gate';
import { listOf } from '../young';
import { Guard } from './guard';
import type { Route } from './route';
import { RouteTable } from './route-table';
import { isScan, mayListOurs, scanTicket } from './scan';

/** A command on routed keys, as a pack call. Its other keys may have other routes than the first, or none. */
class RoutedCall implements ParsedCall {
  constructor(
    private readonly table: RouteTable,
    private readonly first: Route,
    readonly commandName: string,
    private readonly request: Request | Error,
    private readonly command: Command,
    private readonly ask?: () => Promise<void>,
  ) {}

  get namespace(): string {
    return this.first.namespace;
  }

  makeCall(caller: Caller): Call {
    const { table, first, command, request } = this;
    const { session } = table;
    if (!('operations' in request)) throw request;
    // A plain command is atomic however many keys it has.
    request.isAtomic = request.operations.length > 1;
    request.name = this.commandName;
    const routes = listOf(first);
    // The script uses other commands on other keys, so the server's own checks do not cover this one.
    const rights = session.connection.isProxied ? rightsOf(command, keysOf(command)) : undefined;
    for (const operation of request.operations) {
      operation.rights = rights;
      const route = request.operations.length === 1 ? first : table.routeOver(operation.key);
      if (route) operation.key = route.keyOf(operation.key);
      if (route && !routes.includes(route)) routes.push(route);
      operation.isOutside = !route;
      operation.handleIndex = route ? routes.indexOf(route) : 0;
    }
    const handles = routes.map(
      ({ namespace, options }) => new NamespaceHandle(session.namespace(namespace), options, this.ask),
    );
    return new Call(session, handles, request, wantsText(command) ? 'text' : 'all binary', caller);
  }
}

export class Router extends RouteTable implements Routing {
  private readonly guard = new Guard(this);

  concerns(command: Command, { hasOneKey } = traitsOf(command)): boolean {
    const { args } = command;
    // The commonest commands have one key, and their values need no matching.
    if (hasOneKey) return args.length > 0 && this.routeOf(args[0] as Data) !== undefined;
    for (const arg of args) if (this.routeOf(arg)) return true;
    return isScan(command) || this.guard.concerns(command);
  }

  parse(command: Command): ParsedCall | undefined {
    const { name } = traitsOf(command);
    const row = COMMAND_ROWS.get(name) ?? HASH_READS.get(name);
    if (hasWrongArity(command)) return undefined;
    if (!row) return this.parseRead(command, checkedReadOf(name, command.args));
    let route: Route | undefined;
    for (const key of row.hasManyKeys ? keysOf(command) : listOf(command.args[0] as Data)) route ??= this.routeOf(key);
    if (!route || (HASH_READS.has(name) && !this.mayHavePacked(route, command, 'hash'))) return undefined;
    return this.callOf(route, command, row);
  }

  private callOf(route: Route, command: Command, row: CommandRow | CheckedRead, ask?: () => Promise<void>) {
    const { name } = traitsOf(command);
    try {
      return new RoutedCall(this, route, name, row.parse(command.args, name, this.session), command, ask);
    } catch (error) {
      // What a pack command cannot do, such as IFDEQ, is left to Redis.
      return isRefusal(error) ? new RoutedCall(this, route, name, error as Error, command) : undefined;
    }
  }

  /** A command that the server lacks is left to the server, which then also discards its transaction. */
  private parseRead(command: Command, read: CheckedRead | undefined): ParsedCall | undefined {
    const key = read && command.args[read.keyAt];
    const route = key === undefined ? undefined : this.routeOf(key);
    if (!read || !route || !this.mayHavePacked(route, command, read.type)) return undefined;
    const { connection, server } = this.session;
    const learning = server.commands.learn(command)?.catch(ignore);
    if (!learning && !server.commands.infoOf(command)) return undefined;
    const ask = async () => {
      await Promise.all([learning, read.needsLimits && server.askLimits(connection.db)]);
      // This fails the call with the server's own error.
      if (!server.commands.infoOf(command))
        await connection.send(connection.db, key as Data, command.name, ...command.args);
    };
    const mustAsk = learning !== undefined || (read.needsLimits && !server.limits);
    return this.callOf(route, command, read, mustAsk ? ask : undefined);
  }

  /** Either answer gives the right reply: a read that is no pack call is planned like any other native command. */
  private mayHavePacked({ namespace, options }: Route, { args }: Command, type: KeyType | undefined): boolean {
    const { layout } = this.session.namespace(namespace);
    const { types, state } = layout?.manifest.route ?? options.route;
    const packsType = type !== 'hash' || types !== undefined;
    return packsType && !(state === 'plain' && layout?.isTrusted) && args.length <= MOST_ARGUMENTS;
  }

  scanOf(command: Command, node: Client): Ticket | undefined {
    const isRouted = isScan(command) && !this.session.connection.state.inTransaction && mayListOurs(this, command);
    return isRouted ? scanTicket(this, command, node) : undefined;
  }

  checkOf(command: Command): Check | undefined {
    return this.guard.checkOf(command);
  }

  idOf(key: Data): number | undefined {
    const route = this.routeOver(key);
    return route && keyIdOf(hashKey(route.keyOf(key)), route.names.salt);
  }
}
