/** Something on its way to the server that later calls on the same keys may have to wait for. */
export interface Turn {
  hashes: number[];
  followers: (() => void)[] | undefined;
}

/** Calls `then` once all of these unfinished turns have been released. */
export function after(turns: ReadonlySet<Turn>, then: () => void): void {
  let left = turns.size;
  if (left === 0) then();
  for (const turn of turns) {
    (turn.followers ??= []).push(() => {
      if (--left === 0) then();
    });
  }
}

/** Small integers need no allocation as Map keys. Two keys that share one merely wait for each other. */
const small = (hash: number) => hash >>> 2;

/** Remembers the latest unfinished turn on each key. */
export class KeyOrder {
  private readonly latest = new Map<number, Turn>();

  holder(hash: number): Turn | undefined {
    return this.latest.get(small(hash));
  }

  holders(items: Iterable<{ readonly hash: number }>): Set<Turn> {
    const found = new Set<Turn>();
    for (const { hash } of items) {
      const turn = this.holder(hash);
      if (turn) found.add(turn);
    }
    return found;
  }

  everyHolder(): Set<Turn> {
    return new Set(this.latest.values());
  }

  claim(turn: Turn, hash: number): void {
    turn.hashes.push(small(hash));
    this.latest.set(small(hash), turn);
  }

  release(turn: Turn): void {
    for (const hash of turn.hashes) if (this.latest.get(hash) === turn) this.latest.delete(hash);
    if (turn.followers) for (const follower of turn.followers) follower();
  }
}
