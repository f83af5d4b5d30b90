import { listOf } from '../young';

/**
 * What asks to be sent: a call, a native command, a pipeline or a transaction. A key is given as a number. Two keys
 * that share a number merely wait for each other.
 */
export interface Ticket {
  readonly keys: readonly number[];
  /** Whether it also concerns keys that it does not name. It then waits for all that came before it. */
  readonly concernsAll?: boolean | undefined;
  readonly writes: boolean;
  /** Gives a promise if something has to happen first, such as opening a namespace. It is asked again after that. */
  prepare(): Promise<unknown> | undefined;
  /** Whether it is sent as a native command, unless it becomes a part of a script. */
  readonly isNative?: boolean;
  /** Whether it can become a part of this unsent script. `isAllThere`: the script already has each of its keys. */
  fits?(script: Holder, isAllThere: boolean): boolean;
  /**
   * Sends it, as a part of `script` if that is given. `since` tells when it began to wait, if it had to.
   * It gives a promise if it has sent only what has to come first. It then keeps its place, and is asked again.
   */
  pass(script: Holder | undefined, since: number | undefined): Promise<unknown> | undefined;
  fail(error: Error): void;
}

/**
 * A ticket that calls `work` once all that came before it has been sent, and each script among that has been answered.
 * It keeps its place until the work has ended. On a Cluster, later tickets wait for it only if it `writes`.
 */
export function barrier(work: () => Promise<unknown> | undefined, fail: Ticket['fail'], writes = false): Ticket {
  let hasRun = false;
  const pass = () => {
    if (hasRun) return undefined;
    hasRun = true;
    return work();
  };
  return { keys: [], concernsAll: true, writes, prepare: () => undefined, pass, fail };
}

/** Something that tickets can wait for. */
class Awaited {
  followers: Waiter[] | undefined;
}

/** A script that holds its keys until it is answered for good. */
export class Holder extends Awaited {
  /** Whether it is unsent, and may take more operations. */
  isOpen = true;
  readonly held = listOf<number>();

  close(): void {
    this.isOpen = false;
  }
}

/** Either one script that writes the key, or any number that read it. */
class Hold {
  count = 1;

  constructor(
    public latest: Holder,
    public writes: boolean,
  ) {}
}

class Waiter extends Awaited {
  readonly since = performance.now();
  /** How many things it is waiting for. */
  left = 0;
  /** Set once it has waited for the scripts that a ticket on every key has to wait for. */
  hasWaitedForAll = false;
  timer: NodeJS.Timeout | undefined;

  constructor(
    readonly ticket: Ticket,
    readonly lanes: readonly number[],
  ) {
    super();
  }
}

export interface GateSettings {
  /** On a Cluster, a ticket waits only behind those on its own keys, so that one slot cannot hold up the rest. */
  readonly isCluster: boolean;
  /** A ticket fails after it has waited this many milliseconds. */
  readonly commandTimeout: number | undefined;
  /** If this is set, a ticket fails with it instead of waiting. */
  readonly offlineError: Error | undefined;
}

const ONE_LANE = [0];

/** A key's number, given its hash and its namespace's salt. Thirty bits are a small integer to V8, which a Map likes. */
export const keyIdOf = (hash: number, salt: number) => (hash ^ salt) & 0x3fffffff;

/**
 * Keeps the order of one client's commands. A command waits while an earlier script that names one of its keys is
 * unanswered, and later commands wait behind it. So nothing can pass a script, and any script can be sent again.
 *
 * Two reads do not conflict, and neither do calls in one script. The price is a round trip for each conflict.
 */
export class Gate {
  private readonly holds = new Map<number, Hold>();
  private readonly holders = new Set<Holder>();
  private readonly waiters = new Set<Waiter>();
  /** The last waiter in each lane. One server has a single lane, and a Cluster has one for each key. */
  private readonly last = new Map<number, Waiter>();
  /** On a Cluster, the last waiter that may change any key. All later tickets wait behind it. */
  private lastBarrier: Waiter | undefined;
  private readonly due = listOf<Waiter>();

  /** `gather` runs a function that lets tickets pass which have waited, and sends them together. */
  constructor(
    private readonly settings: GateSettings,
    private readonly gather: (letPass: () => void) => void,
  ) {}

  get isIdle(): boolean {
    return this.holders.size === 0 && this.waiters.size === 0;
  }

  enter(ticket: Ticket): void {
    const { keys, concernsAll, writes } = ticket;
    const isFirst = this.waiters.size === 0 && !(concernsAll && this.holders.size > 0);
    const obstacle = isFirst ? this.attempt(ticket, undefined) : undefined;
    if (isFirst && !obstacle) return;

    const { isCluster, commandTimeout, offlineError } = this.settings;
    if (offlineError) return ticket.fail(offlineError);
    const waiter = new Waiter(ticket, isCluster ? keys : ONE_LANE);
    if (isCluster && concernsAll) for (const earlier of this.waiters) follow(waiter, earlier);
    else if (this.lastBarrier) follow(waiter, this.lastBarrier);
    if (isCluster && concernsAll && writes) this.lastBarrier = waiter;
    for (const lane of waiter.lanes) {
      const earlier = this.last.get(lane);
      if (earlier && earlier !== waiter) follow(waiter, earlier);
      this.last.set(lane, waiter);
    }
    this.waiters.add(waiter);
    if (commandTimeout !== undefined) {
      waiter.timer = setTimeout(() => this.fail([waiter], new Error('Command timed out')), commandTimeout);
    }
    if (obstacle) this.await(waiter, obstacle);
    else if (waiter.left === 0) this.advance(waiter, undefined);
  }

  /** Resolves once everything that has entered so far has been sent, and each script among it has been answered. */
  settled(): Promise<void> {
    if (this.isIdle) return Promise.resolve();
    return new Promise((resolve, reject) => {
      const work = (): undefined => {
        resolve();
      };
      this.enter(barrier(work, reject));
    });
  }

  /** Notes that a script which has passed names this key. */
  hold(holder: Holder, key: number, writes: boolean): void {
    if (holder.held.length === 0) this.holders.add(holder);
    const hold = this.holds.get(key);
    if (hold) {
      hold.writes ||= writes;
      if (hold.latest === holder) return;
      hold.latest = holder;
      hold.count++;
    } else {
      this.holds.set(key, new Hold(holder, writes));
    }
    holder.held.push(key);
  }

  /** Holds keys for a native command that may be followed up or sent again. Nothing can join it. */
  holdAll(keys: readonly number[], writes: boolean): Holder {
    const holder = new Holder();
    holder.close();
    for (const key of keys) this.hold(holder, key, writes);
    return holder;
  }

  /** Notes that a script has been answered, and will not be sent again. */
  release(holder: Holder): void {
    if (!this.holders.delete(holder)) return;
    holder.isOpen = false;
    for (const key of holder.held) if (--(this.holds.get(key) as Hold).count === 0) this.holds.delete(key);
    this.wake(holder);
  }

  /** Stops waiting for the scripts that are under way, because none can be sent again. Gives whether there were any. */
  releaseAll(): boolean {
    const holders = [...this.holders];
    for (const holder of holders) this.release(holder);
    return holders.length > 0;
  }

  /** Fails every ticket that is waiting. */
  failAll(error: Error): void {
    this.fail([...this.waiters], error);
  }

  private fail(waiters: readonly Waiter[], error: Error): void {
    for (const waiter of waiters) this.remove(waiter);
    for (const { ticket } of waiters) ticket.fail(error);
    for (const waiter of waiters) this.wake(waiter);
  }

  /** Lets the ticket pass, or gives what it has to wait for. */
  private attempt(ticket: Ticket, since: number | undefined): Promise<unknown> | Holder | undefined {
    const pending = ticket.prepare();
    if (pending) return pending;
    const { keys } = ticket;
    let script: Holder | undefined;
    for (const key of keys) {
      const hold = this.holds.get(key);
      if (!hold) continue;
      if (hold.writes || ticket.writes) {
        if (hold.count > 1 || (script ??= hold.latest) !== hold.latest || !this.holders.has(script))
          return this.holderOf(key, hold);
      }
    }
    if (script) {
      const isAllThere = keys.every((key) => this.holds.get(key)?.latest === script);
      if (!script.isOpen || !ticket.fits?.(script, isAllThere)) return script;
    }
    // A write that joined one of those scripts later would pass this read.
    if (ticket.isNative && !script) for (const key of keys) this.holds.get(key)?.latest.close();
    return ticket.pass(script, since);
  }

  /** Some script that holds the key. Reads can be answered out of order, so the latest may be gone. */
  private holderOf(key: number, { latest }: Hold): Holder {
    if (this.holders.has(latest)) return latest;
    return [...this.holders].find(({ held }) => held.includes(key)) as Holder;
  }

  /** Takes a waiter that nothing is ahead of any more. */
  private advance(waiter: Waiter, since: number | undefined): void {
    if (!this.waiters.has(waiter)) return;
    if (waiter.ticket.concernsAll && !waiter.hasWaitedForAll) {
      waiter.hasWaitedForAll = true;
      for (const holder of this.holders) follow(waiter, holder);
      if (waiter.left > 0) return;
    }
    const obstacle = this.attempt(waiter.ticket, since);
    if (obstacle) return this.await(waiter, obstacle);
    this.remove(waiter);
    this.wake(waiter);
  }

  private await(waiter: Waiter, obstacle: Promise<unknown> | Holder): void {
    if (obstacle instanceof Holder) return follow(waiter, obstacle);
    const awaited = new Awaited();
    const wake = () => this.wake(awaited);
    follow(waiter, awaited);
    obstacle.then(wake, wake);
  }

  private remove(waiter: Waiter): void {
    clearTimeout(waiter.timer);
    this.waiters.delete(waiter);
    if (this.lastBarrier === waiter) this.lastBarrier = undefined;
    for (const lane of waiter.lanes) if (this.last.get(lane) === waiter) this.last.delete(lane);
  }

  /** Loops instead of recursing, because a long line of waiters would overflow the stack. */
  private wake({ followers }: Awaited): void {
    if (!followers) return;
    const { due } = this;
    const isLooping = due.length > 0;
    for (const waiter of followers) if (--waiter.left === 0) due.push(waiter);
    if (isLooping || due.length === 0) return;
    this.gather(() => {
      try {
        for (const waiter of due) this.advance(waiter, waiter.since);
      } finally {
        due.length = 0;
      }
    });
  }
}

function follow(waiter: Waiter, awaited: Awaited): void {
  waiter.left++;
  (awaited.followers ??= listOf()).push(waiter);
}
