/** An even sample of a stream of unknown length. */
export class Reservoir<T> {
  readonly items: T[] = [];
  seen = 0;

  constructor(private readonly size: number) {}

  /** `make` is called only if the item is kept. */
  offer(make: () => T): void {
    const place = this.seen < this.size ? this.seen : Math.floor(Math.random() * (this.seen + 1));
    this.seen++;
    if (place < this.size) this.items[place] = make();
  }
}
