import { ignore } from '../errors';

/** This many namespaces of a client may keep recent values at once. */
const PLACES = 8;

const backlogs = new WeakMap<object, Backlog>();

/**
 * Bounds what one client holds for learning in the background, however many namespaces it has: the sample of the
 * namespace whose turn it is, and the recent values of a few more. A client whose server hangs holds up no other.
 */
export class Backlog {
  private last: Promise<void> = Promise.resolve();
  private free = PLACES;

  static of(connection: object): Backlog {
    const backlog = backlogs.get(connection) ?? new Backlog();
    backlogs.set(connection, backlog);
    return backlog;
  }

  /** Resolves when all earlier turns have ended, to the function that ends this one. */
  turn(): Promise<() => void> {
    let end: () => void = ignore;
    const ended = new Promise<void>((resolve) => (end = resolve));
    const begun = this.last.then(() => end);
    this.last = ended;
    return begun;
  }

  /** Takes a place for recent values, if one is free. */
  takePlace(): boolean {
    if (this.free === 0) return false;
    this.free--;
    return true;
  }

  leavePlace(): void {
    this.free++;
  }
}
