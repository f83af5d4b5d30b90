/** Follows the state of a connection to the server, by the replies to the commands that change it. */
import type { Command, RawCommand, Reply } from '../ioredis/internals';
import { ARRAY, ERROR, MAP, PUSH, STATUS } from './frames';
import { decode } from './replies';

type Kind = '' | 'p' | 's';

/** The commands that subscribe or unsubscribe, and whether they do so for channels, patterns or shard channels. */
const SUBSCRIPTIONS = new Map(
  (['', 'p', 's'] as const).flatMap((kind): [string, Kind][] => [
    [`${kind}subscribe`, kind],
    [`${kind}unsubscribe`, kind],
  ]),
);

const CHANGE_USER = new Set(['auth', 'hello', 'reset']);

const CHANGE_MODE = new Set([...SUBSCRIPTIONS.keys(), ...CHANGE_USER, 'select', 'monitor']);

export const changesUser = (name: string) => CHANGE_USER.has(name);

export const changesMode = (name: string) => CHANGE_MODE.has(name);

/** A reply that is a list, and starts with a word. */
const FIRST_WORD = /^[*>]\d\r\n\$\d+\r\n([a-z]+)\r\n/;
const firstWordOf = (frame: Buffer) => FIRST_WORD.exec(frame.toString('latin1', 0, 32))?.[1] ?? '';

const databaseOf = ({ args }: Command) => Number(String(args[0]));

const isMonitorLine = (frame: Buffer) => frame[0] === STATUS && /^\+\d+\.\d+ \[/.test(frame.toString('latin1', 0, 32));

export class Modes {
  db = 0;
  isResp3 = false;
  isWatching = false;
  isMonitoring = false;
  private subscriptions: Record<Kind, number> = { '': 0, p: 0, s: 0 };
  private confirmations = 0;
  /** Inside a transaction, for each queued command, its database if it is a SELECT. */
  private queued: (number | undefined)[] | undefined;

  get isQueueing(): boolean {
    return this.queued !== undefined;
  }

  /** Whether the server refuses every command on keys. */
  get refusesKeys(): boolean {
    return this.isMonitoring || (!this.isResp3 && this.isSubscribed);
  }

  private get isSubscribed(): boolean {
    const { '': channels, p: patterns, s: shardChannels } = this.subscriptions;
    return channels + patterns + shardChannels > 0;
  }

  /** Whether a frame is not the reply to `next`, the oldest unanswered command. A subscription has no reply but its error. */
  isPush(frame: Buffer, next: Command): boolean {
    if (frame[0] === PUSH || (this.isMonitoring && isMonitorLine(frame))) return true;
    if (this.isResp3 || frame[0] !== ARRAY) return false;
    return SUBSCRIPTIONS.has(next.name) || (this.isSubscribed && /^[ps]?message$/.test(firstWordOf(frame)));
  }

  /** Takes a push, and gives whether it is the last confirmation that `next` gets. */
  confirms(frame: Buffer, next: Command): boolean {
    const kind = SUBSCRIPTIONS.get(next.name);
    if (kind === undefined || firstWordOf(frame) !== next.name) return false;
    const [{ subscriptions }, { args }] = [this, next];
    // Channels and patterns are counted together.
    const others = kind === 's' ? 0 : subscriptions[kind === 'p' ? '' : 'p'];
    subscriptions[kind] = Number((decode(frame) as Reply[])[2]) - others;
    const isLast = args.length > 0 ? ++this.confirmations === args.length : subscriptions[kind] === 0;
    if (isLast) this.confirmations = 0;
    return isLast;
  }

  /** Takes each command's reply. */
  answered(command: RawCommand, frame: Buffer): void {
    if (this.queued) return this.answeredInTransaction(this.queued, command, frame);
    if (frame[0] === ERROR) return;
    const { name } = command;
    if (name === 'multi') this.queued = [];
    // The plugin goes back to the client's database after each SELECT of its own.
    else if (name === 'select' && !command.isOwn) this.db = databaseOf(command);
    else if (name === 'hello') this.isResp3 = frame[0] === MAP;
    else if (name === 'watch' || name === 'unwatch') this.isWatching = name === 'watch';
    else if (name === 'monitor') this.isMonitoring = true;
    else if (name === 'reset') Object.assign(this, new Modes());
  }

  private answeredInTransaction(queued: (number | undefined)[], command: Command, frame: Buffer): void {
    const { name } = command;
    if (name !== 'exec' && name !== 'discard') {
      if (frame[0] === STATUS) queued.push(name === 'select' ? databaseOf(command) : undefined);
      return;
    }
    // An EXEC ends the transaction even if it is refused.
    if (name === 'discard' && frame[0] === ERROR) return;
    [this.queued, this.isWatching] = [undefined, false];
    const results = frame[0] === ARRAY && queued.some((db) => db !== undefined) && decode(frame);
    if (!Array.isArray(results)) return;
    this.db = queued.findLast((db, i) => db !== undefined && Buffer.isBuffer(results[i])) ?? this.db;
  }
}
