/** SCAN and KEYS on a client with routes. They give packed keys under their plain names, and hide the namespaces' own. */
import { wrongArity } from '../commands/arguments';
import { traitsOf } from '../ioredis/command-table';
import type { Client, Command, Reply } from '../ioredis/internals';
import { barrier, type Ticket } from '../send/gate';
import { replyError } from '../errors';
import { MAX_COUNT, scanKeys } from '../commands/scan';
import type { Data } from '../format/data';
import { compileGlob, overlaps, startingWith } from '../format/glob';
import { isBookkeeping } from '../format/manifest';
import { slotOf } from '../format/slots';
import type { KeyType } from '../format/types';
import type { Layout } from '../namespace/layout';
import { runScript } from '../server/retry';
import type { RouteTable } from './route-table';

/** A cursor holds the number of moves modulo this, so that a scan can start over when a move begins or ends. */
const MOVES = 16n;

const KEYS_PER_STEP = '5000';

function optionOf(args: readonly Data[], name: string): Data | undefined {
  return args.findLast((_, i) => i >= 2 && i % 2 === 0 && args[i - 1]?.toString().toUpperCase() === name);
}

const countOf = (args: readonly Data[]) => Number(optionOf(args, 'COUNT')?.toString() ?? 10);

export const patternOf = (command: string, args: readonly Data[]): Data =>
  (command === 'keys' ? args[0] : optionOf(args, 'MATCH')) ?? '*';

export function isScan(command: Command): boolean {
  const { name } = traitsOf(command);
  return name === 'scan' || name === 'keys';
}

/** Whether its pattern can match a routed key or one of a namespace's own. Otherwise the server's reply is right. */
export function mayListOurs({ routes }: RouteTable, command: Command): boolean {
  const wanted = patternOf(traitsOf(command).name, command.args);
  return routes.some(({ pattern, names }) => overlaps(pattern, wanted) || overlaps(startingWith(names.stem), wanted));
}

/** A SCAN or KEYS at the gate. It takes several round trips, and later commands wait until it has its answer. */
export function scanTicket(table: RouteTable, command: Command, node: Client): Ticket {
  const scan = new RoutedScan(table, node);
  const { args } = command;
  const { name } = traitsOf(command);
  const answer = async (): Promise<Reply> => {
    if (args.length === 0 || (name === 'keys' && args.length > 1)) throw wrongArity(name);
    if (name === 'keys') return scan.all(args[0] as Data);
    const [cursor, keys] = await scan.call(args);
    return [Buffer.from(cursor), keys];
  };
  const fail = (error: unknown) => {
    command.reject(error as Error);
    if (node === table.session.connection.client) table.session.connection.reconnectOn(error as Error, '');
  };
  return barrier(() => answer().then((reply) => command.resolve(reply), fail), fail);
}

/** A scan of one server, or of one node of a Cluster. */
class RoutedScan {
  private readonly db: number;

  constructor(
    private readonly table: RouteTable,
    private readonly node: Client,
  ) {
    this.db = table.session.connection.db;
  }

  /** One SCAN call. It goes on from one part of the keys to the next until it has looked at about COUNT of them. */
  async call([given = '', ...options]: Data[]): Promise<[string, Buffer[]]> {
    const found = new Map<string, Buffer>();
    let cursor = given.toString();
    for (let left = countOf([given, ...options]); ;) {
      const [next, keys, seen] = await this.step([cursor, ...options]);
      for (const key of keys) found.set(key.toString('latin1'), key);
      [cursor, left] = [next, left - seen];
      if (cursor === '0' || !(left > 0)) return [cursor, [...found.values()]];
    }
  }

  /**
   * Gives the next cursor, the keys found, and about how many it has looked at.
   *
   * Keys change their form while a scan runs. Ordinary keys are listed before the packed ones, which finds a key that
   * gets packed. Those under a route are listed again at the end, which finds one that gets unpacked. A hash can do
   * both, and so has a placeholder while it is unpacked.
   */
  private async step([given = '', ...options]: Data[]): Promise<[string, Buffer[], number]> {
    if (!/^\d{1,30}$/.test(given.toString())) throw replyError('invalid cursor');
    const args = [given, ...options];
    const pattern = patternOf('scan', args);
    const type = optionOf(args, 'TYPE')?.toString().toLowerCase();
    const layouts = await this.layouts();
    const packed = layouts.filter(
      ({ manifest: { route } }, i) =>
        [undefined, 'string', ...(route?.types ?? [])].includes(type) &&
        route?.state !== 'plain' &&
        overlaps(this.table.routes[i]?.pattern ?? '', pattern),
    );
    const isMoving = packed.some(({ manifest }) => manifest.route?.state === 'mixed');
    const parts = packed.length > 0 ? [undefined, ...packed, undefined] : [undefined];
    const moves = BigInt(layouts.reduce((sum, { manifest }) => sum + (manifest.route?.moves ?? 0), 0)) % MOVES;
    const width = BigInt(layouts.length + 2);

    const cursor = BigInt(given.toString());
    const place = cursor % MOVES === moves ? cursor / MOVES : 0n;
    const [part, inner] = [Number(place % width), place / width];
    const layout = parts[part];
    const count = countOf(args);
    const [next, keys] = await (layout
      ? this.packedKeys(layout, inner, count, pattern, type as KeyType | undefined)
      : part === 0
        ? this.plainKeys(layouts, inner, options)
        : this.unpackedKeys(layouts, inner, isMoving || type ? options : [...options, 'TYPE', 'string']));
    const seen = next === '0' ? keys.length : Math.min(count, layout ? MAX_COUNT : Infinity);
    const following =
      next !== '0' ? BigInt(next) * width + BigInt(part) : part + 1 < parts.length ? BigInt(part + 1) : undefined;
    return [following === undefined ? '0' : String(following * MOVES + moves), keys, seen];
  }

  async all(pattern: Data): Promise<Buffer[]> {
    const { connection } = this.table.session;
    // A user may have the right to SCAN, which this sends, and not to KEYS.
    if (connection.isProxied) {
      const keys = this.table.routes.slice(0, 1).map(({ names }) => names.manifest);
      await runScript(connection, 'permit', this.db, { keys, args: ['keys', '*'], readOnly: true });
    }
    const found = new Map<string, Buffer>();
    for (let cursor = ''; cursor !== '0';) {
      const [next, keys] = await this.step([cursor || '0', 'MATCH', pattern, 'COUNT', KEYS_PER_STEP]);
      for (const key of keys) found.set(key.toString('latin1'), key);
      cursor = next;
    }
    return [...found.values()];
  }

  private layouts(): Promise<Layout[]> {
    const { session, routes } = this.table;
    return Promise.all(
      routes.map(async ({ namespace: name, options }) => {
        const namespace = session.namespace(name, this.db);
        const layout = namespace.ready(false, options);
        return layout?.isTrusted ? layout : namespace.open(false, options);
      }),
    );
  }

  private async plainKeys(layouts: Layout[], cursor: bigint, options: Data[]): Promise<[string, Buffer[]]> {
    const server = this.table.session.connection.serverAt(this.node, this.db);
    const [next, keys] = (await server('scan', String(cursor), ...options)) as [Buffer, Buffer[]];
    const emptyHeaders = new Set<string>();
    const names = layouts.map(({ location }) => location.names.emptyHeader);
    // The application may have its own key of such a name, so the value decides.
    for (const name of keys.filter((key) => names.includes(String(key)))) {
      const [value] = (await server('mget', name)) as [Buffer | null];
      if (value && isBookkeeping(name, value)) emptyHeaders.add(String(name));
    }
    const isOwn = (key: string) =>
      emptyHeaders.has(key) || layouts.some(({ location, manifest }) => location.names.owns(key, manifest.buckets));
    return [next.toString(), keys.filter((key) => !isOwn(key.toString()))];
  }

  private async unpackedKeys(layouts: Layout[], cursor: bigint, options: Data[]): Promise<[string, Buffer[]]> {
    const [next, keys] = await this.plainKeys(layouts, cursor, options);
    return [next, keys.filter((key) => this.table.routeOf(key))];
  }

  private async packedKeys(
    layout: Layout,
    cursor: bigint,
    count: number,
    pattern: Data,
    type: KeyType | undefined,
  ): Promise<[string, Buffer[]]> {
    const { client } = this.table.session.connection;
    const { names } = layout.location;
    const { host, port } = this.node.options;
    // If the client learned of an earlier resharding half-way, both nodes could leave the moved slots out.
    if (cursor === 0n && this.node !== client) await new Promise((done) => client.refreshSlotsCache(done));
    const serves = (bucket: number) =>
      client.slots[names.bySlot ? bucket : slotOf(names.manifest)]?.includes(`${host}:${port}`) === true;
    const [next, keys] = await scanKeys(
      this.table.session,
      layout,
      cursor,
      count,
      this.node === client ? undefined : serves,
      type,
    );
    return [next, keys.map((key) => layout.plainName(key) as Buffer).filter(compileGlob(pattern))];
  }
}
